package gateway

import (
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/quorate/quorate/provider/mock"
)

func strictly(model string) mock.Config {
	config := mock.Listed(model)
	config.Strict = true
	return config
}

// thinker is a conversation in Messages, in which the model thinks before each answer.
type thinker struct {
	*fixture
	messages []any
}

// turn asks once more, and returns the target that has answered.
func (c *thinker) turn(route string) string {
	c.Helper()
	c.messages = append(c.messages, object{"role": "user", "content": "Go on"})
	more := object{"messages": c.messages, "thinking": object{"type": "enabled", "budget_tokens": 1024}}
	got, _ := c.served(ask{api: "messages", route: route, limit: 2000, more: more})
	contains(c.TB, got.body, `"signature":"`)
	c.messages = append(c.messages, object{"role": "assistant", "content": gjson.Get(got.body, "content").Value()})
	return got.header.Get(targetHeader)
}

func TestThinkingGoesOnlyWhereItsSignatureIsValid(t *testing.T) {
	t.Parallel()
	thinks := mock.Script{Thought: "Hm", Text: "Yes", Reasoning: 4}
	claude, gpt := listenAs(t, strictly(mock.Sonnet45), thinks), listenAs(t, strictly(mock.GPTTerra), thinks)
	other := listenAs(t, mock.Config{Dialect: mock.Anthropic, Model: "glm", Strict: true, LookAlike: true}, thinks)
	all := targets(claude.listed("claude"), claude.listed("second"), other.listed("glm"), gpt.listed("gpt"))
	r := open(t, all+`routes:
  mixed: {tiers: [[claude], [glm], [gpt]]}
  elsewhere: {tiers: [[second], [claude]]}
`)
	// Claude's signatures tie a conversation to no target, and one that a translation has made never reaches it.
	c := &thinker{fixture: r}
	equal(t, c.turn("claude")+" "+c.turn("elsewhere")+" "+c.turn("gpt")+" "+c.turn("mixed"), "claude second gpt claude")
	equal(t, strings.Count(string(claude.last().Request.Body), `"signature"`), 2)

	// Another model's signatures keep it with that model, or with a translated target, unless the route has neither.
	c = &thinker{fixture: r}
	equal(t, c.turn("glm")+" "+c.turn("mixed"), "glm glm")
	other.SetOutage(mock.ServerError)
	equal(t, c.turn("mixed")+" "+c.turn("claude"), "gpt claude")
	equal(t, strings.Contains(string(claude.last().Request.Body), `"signature"`), false)
	r.ok(messagesURL+"/count_tokens", encode(object{"model": "claude", "messages": c.messages}))
	equal(t, strings.Count(string(claude.last().Request.Body), `"signature"`), 1)
}

func TestEncryptedReasoningDoesNotStopAFallbackByTranslation(t *testing.T) {
	t.Parallel()
	thinks := mock.Script{Thought: "Hm", Text: "Yes", Reasoning: 4}
	home, away := listenAs(t, strictly(mock.GPTTerra), thinks), listenAs(t, strictly(mock.GPTTerra))
	claude := listenAs(t, strictly(mock.Sonnet45), thinks)
	r := open(t, targets(home.listed("home", "breaker: false"), away.listed("away"), claude.listed("claude"))+
		"routes: {smart: {tiers: [[home], [away], [claude]]}}\n")
	var input []any
	turn := func() string {
		input = append(input, object{"role": "user", "content": "Go on"})
		got, _ := r.served(ask{api: "responses", route: "smart", limit: 4000, more: object{
			"input": input, "store": false, "include": []string{"reasoning.encrypted_content"},
			"reasoning": object{"effort": "low"},
		}})
		input = append(input, gjson.Get(got.body, "output").Value().([]any)...)
		return got.header.Get(targetHeader)
	}
	equal(t, turn(), "home")
	home.SetOutage(mock.ServerError)
	equal(t, turn(), "claude")
	home.SetOutage("")
	equal(t, turn(), "home")
	equal(t, gjson.GetBytes(home.last().Request.Body, `input.#(type=="reasoning")#|#`).Int(), 1)
	equal(t, away.calls(), 0)
}
