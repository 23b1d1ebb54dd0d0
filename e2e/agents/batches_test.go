package agents

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/quorate/quorate/api/client"
	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/provider/mock"
)

const batchPolicy = `
targets:
  claude:
    {provider: anthropic, model: claude-sonnet-4-6, base_url: %q, api_key_env: KEY, limits: {usd_per_month: 10}}
`

// The SDKs fetch a batch's results from its results_url, with their key. The provider puts its own address there, so
// an address that the gateway had not rewritten would take Quorate's key to the provider.
func TestAnthropicsSDKsFetchABatchsResultsThroughTheGateway(t *testing.T) {
	t.Parallel()
	const providerKey, adminKey = "made-up-key", "the-admin-key-of-this-test"
	var agentKey atomic.Pointer[string]
	config := mock.Listed(mock.Sonnet46)
	config.Account, config.Strict = mock.NewAccount(providerKey), true
	config.Script = func(r mock.Request) mock.Script {
		return mock.Script{Text: "re: " + gjson.GetBytes(r.Body, "messages.0.content").Str}
	}
	config.Observe = func(x mock.Exchange) {
		if strings.Contains(fmt.Sprint(x.Request.Header, x.Request.Query), *agentKey.Load()) {
			t.Errorf("%s %s brought Quorate's key to the provider", x.Request.Method, x.Request.Path)
		}
		// A batch ends once somebody has seen it in progress.
		if x.Request.Method == http.MethodGet && gjson.GetBytes(x.Reply.Body, "processing_status").Str == "in_progress" {
			_ = config.Account.EndBatch(gjson.GetBytes(x.Reply.Body, "id").Str) // Two may have seen that at once.
		}
	}
	server := httptest.NewServer(mock.Handler(mock.New(config)))
	t.Cleanup(server.Close)

	env := []string{"KEY=" + providerKey, "QUORATE_ADMIN_KEY=" + adminKey}
	c := startCluster(t, fmt.Sprintf(batchPolicy, server.URL), env)
	admin, err := client.New(client.Config{Addrs: []string{c.nodes[0].String()}, Key: adminKey})
	must(t, err)
	t.Cleanup(admin.Close)
	c.api = admin
	key, err := admin.CreateKey(t.Context(), wire.KeyRequest{Agent: "planner", GatewayOnly: true})
	must(t, err)
	agentKey.Store(&key.Secret)

	for name, run := range map[string]struct{ interpreter, script, baseURL string }{
		"python":                       {python.interpreter, "sdk_batch.py", c.url + "/anthropic"},
		"typescript":                   {typeScript.interpreter, "sdk_batch.ts", c.url + "/anthropic"},
		"typescript at the bare paths": {typeScript.interpreter, "sdk_batch.ts", c.url},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorkspace(t)
			printed := w.run(nil, run.interpreter, filepath.Join(w.installed, run.script), run.baseURL, key.Secret, "claude")
			if printed != "second re: second\nfirst re: first\n" {
				t.Errorf("it printed %q", printed)
			}
		})
	}
	checkLedger(t, c, config.Account.Bill(), false)
}
