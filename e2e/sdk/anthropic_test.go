package sdk

import (
	"fmt"
	"strings"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"

	"github.com/quorate/quorate/provider/mock"
)

// anthropicAt returns an SDK client of the gateway at url, with the SDK's default retries.
func anthropicAt(url string) *anthropic.Client {
	return new(anthropic.NewClient(option.WithBaseURL(url+"/anthropic"), option.WithAPIKey(callerKey)))
}

func messageParams(model string) anthropic.MessageNewParams {
	question := anthropic.NewUserMessage(anthropic.NewTextBlock(prompt))
	return anthropic.MessageNewParams{Model: model, MaxTokens: 50, Messages: []anthropic.MessageParam{question}}
}

// useAnthropic has a conversation with a tool call, plain and then streamed, and calls the SDK's other endpoints. The
// model must follow the awkward script, and be the only one that the client can list.
func useAnthropic(t *testing.T, client *anthropic.Client, model string, listed []string) {
	for _, streamed := range []bool{false, true} {
		params := messageParams(model)
		params.Tools = []anthropic.ToolUnionParam{{OfTool: &anthropic.ToolParam{Name: toolName}}}
		first := askAnthropic(t, client, params, streamed)
		call := first.Content[0].AsToolUse()
		equal(t, call.Name+string(call.Input), toolCall)
		equal(t, first.StopReason, anthropic.StopReasonToolUse)

		result := anthropic.NewUserMessage(anthropic.NewToolResultBlock(call.ID, "found", false))
		params.Messages = append(params.Messages, first.ToParam(), result)
		second := askAnthropic(t, client, params, streamed)
		equal(t, second.Content[0].Text, said)
		u := second.Usage
		counts := [4]int64{u.InputTokens, u.CacheReadInputTokens, u.CacheCreationInputTokens, u.OutputTokens}
		equal(t, counts, [4]int64{60, 30, 10, 20})
	}

	toCount := anthropic.MessageCountTokensParams{Model: model, Messages: messageParams(model).Messages}
	count, err := client.Messages.CountTokens(t.Context(), toCount)
	check(t, err)
	equal(t, count.InputTokens, awkward.Input)
	models, err := client.Models.List(t.Context(), anthropic.ModelListParams{})
	check(t, err)
	var ids []string
	for _, m := range models.Data {
		ids = append(ids, m.ID)
	}
	equal(t, strings.Join(ids, " "), strings.Join(listed, " "))
}

func askAnthropic(t *testing.T, c *anthropic.Client, p anthropic.MessageNewParams, streamed bool) *anthropic.Message {
	if !streamed {
		reply, err := c.Messages.New(t.Context(), p)
		check(t, err)
		return reply
	}
	var reply anthropic.Message
	events := c.Messages.NewStreaming(t.Context(), p)
	check(t, drain(events, func() { check(t, reply.Accumulate(events.Current())) }))
	return &reply
}

func TestAnthropicSDKAcceptsTheMock(t *testing.T) {
	u := serveMock(t, mock.Anthropic)
	client := anthropic.NewClient(option.WithBaseURL(u.URL), option.WithAPIKey(providerKey), option.WithMaxRetries(0))
	useAnthropic(t, &client, upstreamModel, []string{upstreamModel})

	overloaded := option.WithHeader(mock.ScriptHeader, mock.Script{ErrorEvent: mock.Overloaded}.String())
	err := drain(client.Messages.NewStreaming(t.Context(), messageParams(upstreamModel), overloaded), func() {})
	equal(t, strings.Contains(fmt.Sprint(err), "overloaded_error"), true)
	expectBill(t, u, 4)
}
