package translate

import (
	"fmt"
	"strings"
	"testing"
)

func TestClaudeEnforcesOnlyAsManyStrictToolsAsItCan(t *testing.T) {
	for schema, strict := range map[string]int{
		`{"properties":{"a":{"type":"string"}},"required":["a"]}`:                                         20,
		`{"properties":{"a":{"type":"string"},"b":{"type":"string"}}}`:                                    12,
		`{"properties":{"a":{"type":["string","null"]},"b":{"anyOf":[{}]}},"required":["a","b"]}`:         8,
		`{"properties":{"oneOf":{"type":"string"},"format":{"const":"x"}},"required":["oneOf","format"]}`: 20,
	} {
		var tools []string
		for i := range 30 {
			const tool = `{"type":"function","name":"t%d","strict":true,"parameters":%s}`
			tools = append(tools, fmt.Sprintf(tool, i, schema))
		}
		translation := to(t, Responses, ask(Responses, `"tools":[`+strings.Join(tools, ",")+`],`), opus48)
		want(t, translation.Body, "tools.#", "30", "tools.#(strict==true)#|#", fmt.Sprint(strict),
			"tools.0.strict", "true")
		wantOmitted(t, translation, "strict")
	}
}

func TestOnlyASchemaThatTheTargetCanEnforceIsSentAsStrict(t *testing.T) {
	const definitions = `"$defs":{"leaf":{"type":"string"},"pair":{"items":{"$ref":"#/$defs/leaf"}},` +
		`"x":{"items":{"$ref":"#/$defs/%s"}},"y":{"items":{"$ref":"#/$defs/x"}}},`
	for _, c := range []struct {
		members, property  string
		atClaude, atOpenAI bool
	}{
		{"", `{"type":"string","format":"date"}`, true, true},
		{"", `{"type":"string","format":"uri"}`, true, false},
		{"", `{"type":"string","format":"path"}`, false, false},
		{"", `{"oneOf":[{"type":"string"}]}`, false, false},
		{"", `{"allOf":[{"properties":{"a":{}}},{"properties":{"b":{}}}]}`, false, false},
		{"", `{"type":"array","items":{"$ref":"#"}}`, false, true},
		{fmt.Sprintf(definitions, "pair"), `{"$ref":"#/$defs/y"}`, true, true},
		{fmt.Sprintf(definitions, "y"), `{"$ref":"#/$defs/y"}`, false, true},
	} {
		schema := `{` + c.members + `"type":"object","properties":{"p":` + c.property + `},"required":["p"]}`
		body := ask(Chat, `"response_format":{"type":"json_schema","json_schema":{"strict":true,"schema":`+schema+`}},`)
		want(t, to(t, Chat, body, gpt56).Body, "text.format.strict", fmt.Sprint(c.atOpenAI))
		if c.atClaude {
			accepted(t, Chat, body, opus48)
		} else {
			wantUnsupported(t, Chat, body, opus48, "so complex an output schema")
		}
	}
	list := ask(Messages, `"output_config":{"format":{"type":"json_schema","schema":{"type":"array","items":{}}}},`)
	wantUnsupported(t, Messages, list, gpt56, "an output schema that is not an object's")
}

func TestAChatAtOpenAIGetsOnlyAnEffortThatItTakesWithTools(t *testing.T) {
	const hardest = `"output_config":{"effort":"max"},`
	for _, c := range []struct{ provider, model, members, effort, omitted string }{
		{"openai", "gpt-5.2", hardest + readTool[Messages], `"xhigh"`, ""},
		{"openai", "gpt-5.4", hardest + readTool[Messages], "", "reasoning"},
		{"azure", "gpt-5.6-sol", hardest + readTool[Messages], `"none"`, "reasoning"},
		{"openai", "gpt-5.6-sol", readTool[Messages], `"none"`, ""},
		{"openai", "gpt-6-astra", hardest, `"xhigh"`, ""},
		{"openrouter", "openai/gpt-5.6-sol", hardest + readTool[Messages], `"max"`, ""},
	} {
		translation := to(t, Messages, ask(Messages, c.members), gpt56Chat.at(c.provider, c.model))
		want(t, translation.Body, "reasoning_effort", c.effort)
		wantOmitted(t, translation, c.omitted)
	}
	wantUnsupported(t, Messages, ask(Messages, readTool[Messages]), gpt56Chat.at("openai", "gpt-6-astra"),
		"tools in a chat with this model")
}

func TestALongNamespaceIsNotCopiedForEachOfItsTools(t *testing.T) {
	tools := fmt.Sprintf(`"tools":[{"type":"namespace","name":%q,"tools":[{"type":"function","name":"a"}]}],`,
		strings.Repeat("n", 512))
	wantUnsupported(t, Responses, ask(Responses, tools), opus48, "so long a name of a tool")
}
