package gateway

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/quorate/quorate/provider/errortest"
	"github.com/quorate/quorate/provider/tokenizer"
)

// BenchmarkCall measures a coding agent's call through the gateway, and the same call straight to its provider. The
// difference is the time that the gateway adds.
func BenchmarkCall(b *testing.B) {
	url := serveWith(b, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, errortest.Answer["anthropic"])
	})
	r := open(b, targets(targetAt("a", "anthropic", url)))
	r.client.Transport = &http.Transport{DialContext: dialLoopback}
	defer r.client.CloseIdleConnections()
	tokenizer.Warm()

	code := strings.Repeat("\tif err := ledger.Reserve(ctx, \"planner\"); err != nil {\n\t\treturn err\n\t}\n", 11)
	message := fmt.Sprintf(`{"role":"user","content":[{"type":"tool_result","tool_use_id":"t","content":%q}]}`, code)
	for _, kilobytes := range []int{1, 400} {
		messages := strings.Repeat(message+",", kilobytes*1000/len(message)-1) + message
		body := `{"model":"a","max_tokens":100,"messages":[` + messages + `]}`
		for _, route := range []struct{ name, url string }{{"direct", url}, {"gateway", messagesURL}} {
			b.Run(fmt.Sprintf("%dKB/%s", kilobytes, route.name), func(b *testing.B) {
				for b.Loop() {
					r.ok(route.url, body)
				}
			})
		}
	}
}

// BenchmarkTranslation measures a call of 400 KB on a route that has only a target of its own API, on one that also has
// a fallback of another API, and on one that must translate it.
func BenchmarkTranslation(b *testing.B) {
	answering := func(format string) string {
		return serveWith(b, func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			canned{contentType: "application/json", body: errortest.Answer[format]}.ServeHTTP(w, r)
		})
	}
	r := open(b, targets(targetAt("a", "anthropic", answering("anthropic")),
		targetAt("b", "openai-compatible", answering("openai")))+aThenB)
	r.client.Transport = &http.Transport{DialContext: dialLoopback}
	defer r.client.CloseIdleConnections()
	tokenizer.Warm()

	code := strings.Repeat("\tif err := ledger.Reserve(ctx, \"planner\"); err != nil {\n\t\treturn err\n\t}\n", 11)
	turn := fmt.Sprintf(`{"role":"user","content":%q},{"role":"assistant","content":"Read."},`, code)
	messages := strings.Repeat(turn, 400_000/len(turn)) + `{"role":"user","content":"Go on."}`
	for _, route := range []struct{ name, model string }{{"own", "a"}, {"fallback", "smart"}, {"translated", "b"}} {
		body := `{"model":"` + route.model + `","max_tokens":100,"messages":[` + messages + `]}`
		b.Run(route.name, func(b *testing.B) {
			for b.Loop() {
				r.ok(messagesURL, body)
			}
		})
	}
}
