package gateway

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/quorate/quorate/provider/mock"
	"github.com/quorate/quorate/quota"
)

// A recordedRequest is a line of testdata/clients: what a real client sent, with filler for its texts.
// To record them again, run: make clients ARGS=-update
type recordedRequest struct {
	Path   string
	Header map[string]string
	Body   json.RawMessage
}

var (
	modelInPath      = regexp.MustCompile(`/models/([^:]+):`)
	encryptedContent = regexp.MustCompile(`"encrypted_content":"[^"]*"`)
)

func (r recordedRequest) model() string {
	if match := modelInPath.FindStringSubmatch(r.Path); match != nil {
		return match[1]
	}
	return gjson.GetBytes(r.Body, "model").Str
}

func readRecording(t *testing.T, path string) (requests []recordedRequest) {
	t.Helper()
	text, err := os.ReadFile(path)
	check(t, err)
	for line := range strings.Lines(string(text)) {
		var request recordedRequest
		check(t, json.Unmarshal([]byte(line), &request))
		// The account that issued it is gone. Without it, only the cache keeps a conversation in place.
		request.Body = encryptedContent.ReplaceAll(request.Body, []byte(`"encrypted_content":null`))
		requests = append(requests, request)
	}
	return requests
}

// twoCachingAccounts returns a policy in which each model of a recording has two accounts in one tier.
// Their limits are near enough that a cold call prefers the one that was used less. They serve the model
// other in its place, unless that is empty.
func twoCachingAccounts(t *testing.T, requests []recordedRequest, other string) string {
	t.Helper()
	dialect := mock.Dialect(strings.Split(requests[0].Path, "/")[1])
	if other != "" {
		dialect = mock.Listed(other).Dialect
	}
	models := map[string]bool{}
	for _, request := range requests {
		models[request.model()] = true
	}
	var lines []string
	routes := "routes:\n"
	for model := range models {
		for _, account := range []string{"a", "b"} {
			url := serveWith(t, mock.Handler(mock.New(mock.Config{Dialect: dialect, Caching: &mock.Caching{}})).ServeHTTP)
			if dialect == mock.OpenAI {
				url += "/v1"
			}
			lines = append(lines, fmt.Sprintf(
				"  %s-%s: {provider: %s, model: %s, base_url: %q, api_key_env: KEY_%s, limits: {itpm: 50k}}\n",
				account, model, dialect, cmp.Or(other, model), url, account))
		}
		routes += fmt.Sprintf("  %s: {tiers: [[a-%s, b-%s]]}\n", model, model, model)
	}
	return targets(lines...) + routes
}

func TestRealClientsLaterTurnsAreWarmAndStayOnTheirAccount(t *testing.T) {
	recordings, _ := filepath.Glob("testdata/clients/*.jsonl")
	if len(recordings) == 0 {
		t.Fatal("testdata/clients has no recordings")
	}
	type replay struct{ path, other string }
	replays := []replay{ // These are translated.
		{"testdata/clients/claude-code.jsonl", mock.GPT41}, {"testdata/clients/codex.jsonl", mock.Sonnet46},
	}
	for _, path := range recordings {
		replays = append(replays, replay{path: path})
	}
	for _, c := range replays {
		t.Run(strings.TrimSpace(filepath.Base(c.path)+" "+c.other), func(t *testing.T) {
			t.Parallel()
			requests := readRecording(t, c.path)
			r := open(t, twoCachingAccounts(t, requests, c.other))
			previous := map[string]quota.Reservation{} // The keys are conversations.
			for i, request := range requests {
				var headers []string
				for name, value := range request.Header {
					headers = append(headers, name, value)
				}
				r.ok(request.Path, string(request.Body), headers...)

				conversation := cmp.Or(request.Header["X-Claude-Code-Agent-Id"], request.model())
				call := r.last()
				before, continues := previous[conversation]
				previous[conversation] = call
				if !continues {
					continue
				}
				if call.Target != before.Target {
					t.Errorf("request %d moved from %s to %s", i+1, before.Target, call.Target)
				}
				expected, read := call.Estimate.CachedInputTokens, call.Usage.CachedInputTokens
				if call.Usage.Prediction != quota.RightWarm || expected < before.Usage.InputTokens*9/10 {
					t.Errorf("request %d was expected to read %d tokens and read %d, after a turn of %d",
						i+1, expected, read, before.Usage.InputTokens)
				}
			}
			if len(requests)-len(previous) < 3 {
				t.Error("the recording has fewer than three turns that continue a conversation")
			}
		})
	}
}
