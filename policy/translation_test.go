package policy_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/quorate/quorate/policy"
	"github.com/quorate/quorate/policy/reach"
	"github.com/quorate/quorate/provider/translate"
	"github.com/quorate/quorate/quota"
)

func TestTheAPIsThatATargetIsSent(t *testing.T) {
	// Each answer is for callers in Messages, Chat, Responses and Gemini. An equals sign stands for no translation.
	for keys, want := range map[string]string{
		"provider: anthropic":             "= [messages] [messages] []",
		"provider: gemini":                "[gemini] [gemini] [gemini] =",
		"provider: openai":                "[responses chat] = = []",
		"provider: openai, api: chat":     "[chat] = [chat] []",
		"provider: groq":                  "[chat] = = []",
		"provider: groq, api: responses":  "[responses] [responses] = []",
		"provider: mistral":               "[chat] = [chat] []",
		"provider: azure":                 "[] [] [] []",
		`base_url: "https://llm.example"`: "[chat] = = []",
	} {
		resolved := &mustParse(t, target(keys)).Policy.Targets[0]
		var got []string
		for _, from := range reach.APIs {
			if reach.Speaks(resolved, from) {
				got = append(got, "=")
			} else {
				got = append(got, fmt.Sprint(append([]translate.API{}, reach.TranslatedTo(resolved, from)...)))
			}
		}
		wantEqual(t, keys+": "+strings.Join(got, " "), keys+": "+want)
	}
}

func TestAPIRefusals(t *testing.T) {
	for keys, want := range map[string]string{
		"provider: anthropic, api: chat": "in OpenAI's format",
		"api: chat":                      "its base_url",
		"provider: openai, api: respons": `did you mean "responses"`,
	} {
		wantOne(t, keys, mustRefuse(t, target(keys)), want)
	}
	chatOnly := target("provider: openai, api: chat")
	_, err := policy.Parser{LedgerVersion: quota.FirstVersion}.Parse("p.yaml", []byte(chatOnly))
	if err == nil || !strings.Contains(err.Error(), "api cannot apply until every node is upgraded") {
		t.Errorf("got %v in mid-upgrade", err)
	}
	wantEqual(t, mustParse(t, chatOnly).Policy.KeyBeyondFormat1(), "api")
}

func TestWarningsOfTargetsThatSomeCallersCannotReach(t *testing.T) {
	const targets = `targets:
  claude: {provider: anthropic, limits: {rpm: 1}}
  gpt: {provider: openai, limits: {rpm: 1}}
  gemini: {provider: gemini, limits: {rpm: 1}}
  local: {limits: {rpm: 1}}
  search: {limits: {rpm: 1}}
routes: {smart: {tiers: `
	for tiers, want := range map[string]string{
		"[[claude], [gpt]]":         "",
		"[[local], [search]]":       "",
		"[[claude], [local]]":       `calls through the gateway never use target "local" of route "smart"`,
		"[[gemini], [claude, gpt]]": `calls in the gemini format never use targets "claude", "gpt" of route "smart"`,
	} {
		warnings := mustParse(t, targets+tiers+"}}").Warnings
		if want == "" {
			wantEqual(t, len(warnings), 0)
		} else {
			wantOne(t, tiers, warnings, want)
		}
	}
	old, err := policy.Parser{LedgerVersion: quota.FirstVersion}.Parse("p.yaml", []byte(targets+"[[claude], [gpt]]}}"))
	if err != nil {
		t.Fatal(err)
	}
	wantOne(t, "in mid-upgrade", old.Warnings, `calls in the anthropic format never use target "gpt"`)
	wantOne(t, "in mid-upgrade", old.Warnings, `also, calls in the openai format never use target "claude"`)
}
