package agents

import (
	"bytes"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/quorate/quorate/provider/mock"
)

// thinkingTask has the model read a file in each turn but the last, after it has thought and spoken. In the first turn
// it reads that file twice at once.
func thinkingTask(w workspace, turns int, read func(path string) mock.ToolCall) mock.Task {
	task := w.readFiles(turns-1, read)
	for i := range task.Steps {
		task.Steps[i].Thought, task.Steps[i].Text = fmt.Sprintf("File %d is next.", i+1), "I will read a file."
	}
	task.Steps[0].Parallel = []mock.ToolCall{task.Steps[0].Call}
	return task
}

// startClaudesHosts returns Anthropic, both of Bedrock's endpoints, Vertex, and a server of another model.
func startClaudesHosts(t *testing.T, model string, task mock.Task) []*host {
	onBedrock := "anthropic." + model + map[string]string{mock.Sonnet45: "-20250929"}[model]
	oddIDs := func(r mock.Request) mock.Script { // Claude's hosts refuse ids like those that this server makes.
		script := task.Script(r)
		if script.Tool.Name != "" {
			script.Tool.ID = fmt.Sprintf("functions.%s:%d", script.Tool.Name, gjson.GetBytes(r.Body, "messages.#").Int())
		}
		return script
	}
	return []*host{
		startHost(t, "anthropic", mock.Listed(model), task.Script),
		startHost(t, "runtime", mock.ListedOn(mock.BedrockRuntime, awsRegion, "us."+onBedrock), task.Script),
		startHost(t, "mantle", mock.ListedOn(mock.BedrockMantle, awsRegion, onBedrock), task.Script),
		startHost(t, "vertex", mock.ListedOn(mock.Vertex, "global", model), task.Script),
		startHost(t, "chat", chatServer, oddIDs),
	}
}

// Only outages move the route: before each turn, the tiers above the one that is to answer go down.
func TestClaudeCodeFinishesWhileItsRouteFalls(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		model string
		flags []string
		tiers []int // the tier that is to answer each turn
	}{
		"through every host and back": {model: mock.Opus5, tiers: []int{0, 1, 2, 3, 4, 0, 0}},
		// This model thinks within a budget, so it refuses a turn of tool calls that did not begin with its own thinking.
		"after another model began": {
			model: mock.Sonnet45, flags: []string{"--model", mock.Sonnet45}, tiers: []int{4, 1, 0},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorkspace(t)
			w.showErrors = true
			task := thinkingTask(w, len(c.tiers), tool("Read", `{"file_path":%q}`))
			hosts := startClaudesHosts(t, c.model, task)
			cluster := startCluster(t, targetsOf(hosts...)+`routes:
  claude: {match: ["claude-*"], tiers: [[anthropic], [runtime], [mantle], [vertex], [chat]]}
`, hostEnv)
			cluster.mu.Lock()
			cluster.onArrival = func() {
				tier := c.tiers[min(len(cluster.calls), len(c.tiers)-1)]
				for i, h := range hosts {
					h.SetOutage(map[bool]mock.Failure{true: mock.Overloaded}[i < tier])
				}
			}
			cluster.mu.Unlock()
			printed := runClaudeCode(w, cluster.url, append(c.flags, "--output-format", "stream-json", "--verbose")...)

			var models []string
			for _, tier := range c.tiers {
				models = append(models, hosts[tier].model)
			}
			checkNoErrorWasShown(t, printed, task, cluster.received(), models)
			checkThinkingStayedWithClaude(t, hosts, c.tiers)
			checkLedger(t, cluster, billOf(hosts...), true)
		})
	}
}

// checkThinkingStayedWithClaude checks that Claude got back all of its own thinking, whichever host had signed it,
// and that the last host got none of its signatures. The mock has refused any thinking that Claude did not sign.
func checkThinkingStayedWithClaude(t *testing.T, hosts []*host, tiers []int) {
	t.Helper()
	other, signed, seen := len(hosts)-1, 0, map[int]int{}
	for turn, tier := range tiers {
		body := hosts[tier].requests()[seen[tier]].Body
		seen[tier]++
		got, want := bytes.Count(body, []byte(`"signature":`)), signed
		if tier == other {
			want = 0
		} else if gjson.GetBytes(body, "thinking").Exists() {
			signed++
		}
		if got != want {
			t.Errorf("turn %d brought %d signatures to %s, want %d", turn+1, got, hosts[tier].name, want)
		}
	}
}

func TestCodexFinishesOnAMessagesTarget(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.showErrors = true
	task := thinkingTask(w, 4, codexRead)
	claude := startHost(t, "claude", mock.Listed(mock.Sonnet46), func(r mock.Request) mock.Script {
		script := task.Script(r)
		script.Tool = asOffered(r, script.Tool)
		script.Parallel = slices.Clone(script.Parallel)
		for i, call := range script.Parallel {
			script.Parallel[i] = asOffered(r, call)
		}
		return script
	})
	cluster := startCluster(t, targetsOf(claude)+`routes: {codex: {match: ["gpt-*"], tiers: [[claude]]}}`, hostEnv)
	printed := codex.run(w, cluster.url)

	checkNoErrorWasShown(t, printed, task, cluster.received(), slices.Repeat([]string{claude.model}, 4))
	for turn, r := range claude.requests() {
		if got := bytes.Count(r.Body, []byte(`"signature":`)); got != turn {
			t.Errorf("turn %d brought back %d blocks of thinking, want %d", turn+1, got, turn)
		}
	}
	checkLedger(t, cluster, claude.Bill(), false)
	if bill := claude.Bill(); bill.Cached < bill.Input/2 {
		t.Errorf("%d of %d tokens came from the cache, want most", bill.Cached, bill.Input)
	}
}

// asOffered makes a call with free-form input as a model would that knows only the tools of a Messages request.
func asOffered(r mock.Request, call mock.ToolCall) mock.ToolCall {
	for _, offered := range gjson.GetBytes(r.Body, "tools").Array() {
		if name := offered.Get("name").Str; call.Name != "" && strings.HasSuffix(name, call.Name) {
			argument := offered.Get("input_schema.required.0").Str
			return mock.ToolCall{Name: name, Input: fmt.Sprintf("{%q:%q}", argument, call.Input)}
		}
	}
	return call
}

// shownError matches how Claude Code and Codex report an error, a retry or a failed tool.
var shownError = regexp.MustCompile(`.{0,80}(API Error|api_retry|"is_error":true|ERROR|Reconnecting).{0,300}`)

// checkNoErrorWasShown also checks that each turn took one request, and that its reply named the model in models.
func checkNoErrorWasShown(t *testing.T, printed string, task mock.Task, calls []call, models []string) {
	t.Helper()
	if !strings.Contains(printed, task.Answer) || shownError.MatchString(printed) {
		t.Errorf("the client showed %q, and printed:\n%s", shownError.FindAllString(printed, -1), printed)
	}
	var answered []string
	for _, c := range calls {
		answered = append(answered, c.model)
		if c.status != http.StatusOK {
			t.Errorf("a node answered %s with %d", c.path, c.status)
		}
	}
	if !slices.Equal(answered, models) {
		t.Fatalf("the turns were answered by %q, want %q", answered, models)
	}
}
