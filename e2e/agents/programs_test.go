package agents

import (
	"crypto/rand"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/quorate/quorate/provider/mock"
)

// A program is a client, with the settings that the manual gives for it.
type program struct {
	dialect mock.Dialect
	agent   string
	// models lists the models that the client asks for. The coding agents choose their own.
	models []string
	// plan returns what the model is to do, in the order in which requests are matched.
	plan func(w workspace) []conversation
	// run carries out the task through the cluster at this URL, and returns what was printed.
	run func(w workspace, url string) string
}

// tool returns a function that makes a call of the tool for a path.
func tool(name, inputFormat string) func(path string) mock.ToolCall {
	return func(path string) mock.ToolCall {
		return mock.ToolCall{Name: name, Input: fmt.Sprintf(inputFormat, path)}
	}
}

var claudeCode = program{
	dialect: mock.Anthropic, agent: "coder", models: []string{"claude-opus-5-6"},
	plan: func(w workspace) []conversation {
		task := w.readingTask(tool("Read", `{"file_path":%q}`))
		task.Steps[0].Call = mock.ToolCall{Name: "Bash", Input: `{"command":"cat 1.txt"}`}
		return []conversation{{prompt: taskPrompt, Task: task}}
	},
	run: func(w workspace, url string) string { return runClaudeCode(w, url) },
}

func runClaudeCode(w workspace, url string, flags ...string) string {
	flags = append(flags, "--allowedTools", "Bash(cat:*),Read,Agent", "--print", taskPrompt)
	return w.run([]string{
		"ANTHROPIC_BASE_URL=" + url + "/anthropic",
		"ANTHROPIC_AUTH_TOKEN=unused",
		"ANTHROPIC_CUSTOM_HEADERS=Quorate-Agent: coder",
		"DISABLE_TELEMETRY=1", "DISABLE_ERROR_REPORTING=1", "DISABLE_AUTOUPDATER=1",
	}, "node_modules/.bin/claude", flags...)
}

// claudeCodeDelegating leaves the last two files to a sub-agent, which shares its parent's session header.
func claudeCodeDelegating() program {
	p := claudeCode
	p.plan = func(w workspace) []conversation {
		const childPrompt = "Read the second file and the third."
		parent := w.readingTask(tool("Read", `{"file_path":%q}`))
		child := mock.Task{Steps: parent.Steps[1:], Answer: rand.Text()}
		delegate := tool("Agent", `{"description":"Read","prompt":%q,"run_in_background":false}`)
		parent.Steps = []mock.Step{parent.Steps[0], {Call: delegate(childPrompt), Result: child.Answer}}
		return []conversation{{prompt: taskPrompt, Task: parent}, {prompt: childPrompt, Task: child, internal: true}}
	}
	return p
}

const codexConfig = `model_provider = "quorate"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false

[model_providers.quorate]
name = "Quorate"
base_url = "%s/openai/v1"
env_key = "QUORATE_KEY"
http_headers = { "Quorate-Agent" = "coder" }
wire_api = "responses"
`

var codexRead = tool("exec", `text(await tools.exec_command({cmd: "cat %s"}))`)

var codex = program{
	dialect: mock.OpenAI, agent: "coder", models: []string{"gpt-6.3-astra"},
	plan: func(w workspace) []conversation {
		return []conversation{{prompt: taskPrompt, Task: w.readingTask(codexRead)}}
	},
	run: func(w workspace, url string) string {
		w.write(filepath.Join(w.home, ".codex/config.toml"), fmt.Sprintf(codexConfig, url))
		return w.run([]string{"QUORATE_KEY=unused"}, "node_modules/.bin/codex", "exec", "--skip-git-repo-check", taskPrompt)
	},
}

const geminiSettings = `{
  "security": {"auth": {"selectedType": "gemini-api-key"}, "folderTrust": {"enabled": false}},
  "privacy": {"usageStatisticsEnabled": false},
  "telemetry": {"enabled": false},
  "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false}
}`

var geminiCLI = program{
	dialect: mock.Gemini, agent: "coder", models: []string{"gemini-3.8-flash", "gemini-3.5-flash-lite"},
	plan: func(w workspace) []conversation {
		// The CLI first asks the small model how hard the task is.
		rating := mock.Task{Answer: `{"complexity_reasoning":"Three reads.","complexity_score":10}`}
		task := w.readingTask(tool("read_file", `{"file_path":%q}`))
		return []conversation{{prompt: "complexity_score", Task: rating, internal: true}, {prompt: taskPrompt, Task: task}}
	},
	run: func(w workspace, url string) string { return runGeminiCLI(w, url) },
}

// geminiCLIWithOneModel names its model. That skips the call with which the CLI chooses one, and which it would not
// retry after a 429.
var geminiCLIWithOneModel = program{
	dialect: mock.Gemini, agent: "coder", models: geminiCLI.models[:1],
	plan: func(w workspace) []conversation { return geminiCLI.plan(w)[1:] },
	run:  func(w workspace, url string) string { return runGeminiCLI(w, url, "--model", geminiCLI.models[0]) },
}

func runGeminiCLI(w workspace, url string, flags ...string) string {
	w.write(filepath.Join(w.home, ".gemini/settings.json"), geminiSettings)
	return w.run([]string{
		"GOOGLE_GEMINI_BASE_URL=" + url + "/gemini",
		"GEMINI_API_KEY=unused",
		"GEMINI_CLI_CUSTOM_HEADERS=Quorate-Agent: coder",
		"GEMINI_API_HEADERS_TIMEOUT_MS=300000",
	}, "node_modules/.bin/gemini", append(flags, "--prompt", taskPrompt)...)
}

// A language says how to start the program in clients/ that uses its SDKs.
type language struct{ interpreter, script string }

var (
	python     = language{".venv/bin/python", "sdk_task.py"}
	typeScript = language{".node/bin/node", "sdk_task.ts"}
)

func (l language) sdk(api string, dialect mock.Dialect, model string) program {
	// The instructions are long enough for every provider to cache.
	instructions := strings.Repeat("Read each file that the user names, and say when all are read. ", 400)
	return program{
		dialect: dialect, agent: "planner", models: []string{model},
		plan: func(w workspace) []conversation {
			return []conversation{{prompt: instructions, Task: w.readingTask(tool("read_file", `{"path":%q}`))}}
		},
		run: func(w workspace, url string) string {
			w.write(filepath.Join(w.dir, "instructions.txt"), instructions)
			return w.run(nil, l.interpreter, filepath.Join(w.installed, l.script), api, url, model, taskPrompt)
		},
	}
}
