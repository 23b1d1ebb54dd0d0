//go:build clouds

package sdk

import (
	"testing"

	"cloud.google.com/go/auth/credentials"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/bedrock"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/responses"
	"google.golang.org/genai"

	"github.com/quorate/quorate/provider/mock"
)

func gptOnBedrock(t *testing.T, c *cloud, withKey bool) {
	config := bedrock.Config{Endpoint: bedrock.EndpointMantle, AWSRegion: awsRegion, BaseURL: c.URL + "/openai/v1"}
	if c.config.Cloud == mock.BedrockRuntime {
		config.Endpoint = bedrock.EndpointRuntime
	}
	if withKey {
		config.APIKey = providerKey
	} else {
		config.AWSAccessKeyID, config.AWSSecretAccessKey = awsKey.ID, awsKey.Secret
		config.AWSSessionToken = awsKey.SessionToken
	}
	useGPT(t, new(must(bedrock.NewClient(t.Context(), config, option.WithMaxRetries(0)))), c.config.Model)
}

func gptThrough(t *testing.T, _ *cloud, url, model string) {
	useGPT(t, openAIAt(url+"/openai/v1"), model)
}

// useGPT has the conversation of lookUps in Chat, and asks for its first turn in Responses, whole and then streamed.
func useGPT(t *testing.T, client *openai.Client, model string) {
	for _, streamed := range []bool{false, true} {
		params := chatParams(model)
		params.Tools = []openai.ChatCompletionToolUnionParam{
			openai.ChatCompletionFunctionTool(openai.FunctionDefinitionParam{Name: toolName}),
		}
		ask := func() openai.ChatCompletionMessage {
			if !streamed {
				return must(client.Chat.Completions.New(t.Context(), params)).Choices[0].Message
			}
			params.StreamOptions.IncludeUsage = openai.Bool(true)
			return must(streamChat(t, client, params)).Choices[0].Message
		}
		first := ask()
		calls, result := first.ToolCalls, lookUps.Steps[0].Result
		equal(t, first.Content+calls[0].Function.Arguments+calls[1].Function.Arguments, preamble+`{"n":1}{"n":2}`)
		params.Messages = append(params.Messages, first.ToParam(),
			openai.ToolMessage(result, calls[0].ID), openai.ToolMessage(result, calls[1].ID))
		equal(t, ask().Content, answer)
	}

	params := responseParams(model)
	whole := must(client.Responses.New(t.Context(), params))
	events := client.Responses.NewStreaming(t.Context(), params)
	check(t, drain(events, func() {}))
	for _, reply := range []responses.Response{*whole, events.Current().AsResponseCompleted().Response} {
		equal(t, reply.OutputText()+reply.Output[3].AsFunctionCall().Arguments, preamble+`{"n":2}`)
	}
}

// geminiOnVertex asks for v1, as the SDK does by default of the Gemini API, because the gateway keeps that choice.
func geminiOnVertex(t *testing.T, c *cloud, _ bool) {
	account := must(credentials.NewCredentialsFromFile(credentials.ServiceAccount, c.keyFile, &credentials.DetectOptions{
		Scopes: []string{cloudScope}, Client: loopbackClient(t),
	}))
	useGeminiWithThoughts(t, must(genai.NewClient(t.Context(), &genai.ClientConfig{
		Backend: genai.BackendVertexAI, Project: project, Location: c.config.Location, Credentials: account,
		HTTPOptions: genai.HTTPOptions{BaseURL: c.URL, APIVersion: "v1"},
	})), c.config.Model)
}

func geminiThrough(t *testing.T, _ *cloud, url, model string) {
	useGeminiWithThoughts(t, geminiAt(t, url), model)
}

// useGeminiWithThoughts has the conversation of lookUps, whole and then streamed, and counts tokens.
func useGeminiWithThoughts(t *testing.T, client *genai.Client, model string) {
	config := &genai.GenerateContentConfig{
		Tools:          []*genai.Tool{{FunctionDeclarations: []*genai.FunctionDeclaration{{Name: toolName}}}},
		ThinkingConfig: &genai.ThinkingConfig{IncludeThoughts: true},
	}
	for _, streamed := range []bool{false, true} {
		ask := func(contents []*genai.Content) (reply *genai.Content, text string) {
			if !streamed {
				reply = must(client.Models.GenerateContent(t.Context(), model, contents, config)).Candidates[0].Content
			} else {
				reply = &genai.Content{Role: genai.RoleModel}
				for chunk, err := range client.Models.GenerateContentStream(t.Context(), model, contents, config) {
					check(t, err)
					reply.Parts = append(reply.Parts, chunk.Candidates[0].Content.Parts...)
				}
			}
			for _, part := range reply.Parts {
				text += part.Text
			}
			return reply, text
		}
		first, text := ask(genai.Text(prompt))
		equal(t, text, thought+preamble)
		result := genai.NewPartFromFunctionResponse(toolName, object{"output": lookUps.Steps[0].Result})
		_, text = ask(append(genai.Text(prompt), first, genai.NewContentFromParts([]*genai.Part{result, result}, "user")))
		equal(t, text, answer)
	}
	equal(t, must(client.Models.CountTokens(t.Context(), model, genai.Text(prompt), nil)).TotalTokens, 100)
}
