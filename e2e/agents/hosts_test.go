package agents

import (
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/quorate/quorate/provider/mock"
)

const (
	hostKey   = "made-up-key"
	awsRegion = "us-east-1"
	project   = "acme"
)

var awsKey = mock.AWSKey{ID: "AKIDMADEUP", Secret: "made-up-secret"}

// hostEnv gives the nodes the credentials of every host.
var hostEnv = []string{
	"HOST_KEY=" + hostKey, "AWS_ACCESS_KEY_ID=" + awsKey.ID, "AWS_SECRET_ACCESS_KEY=" + awsKey.Secret,
	"AWS_EC2_METADATA_DISABLED=true",
}

// A host is a strict mock of one model at a vendor or in a cloud, with the policy's target for it.
type host struct {
	*mock.Provider
	name, model, target string

	mu       sync.Mutex
	answered []mock.Request
}

// startHost serves a model. A model with a Listing is priced from the catalog, so that two price lists are compared.
func startHost(t *testing.T, name string, config mock.Config, script func(mock.Request) mock.Script) *host {
	h := &host{name: name, model: config.Model}
	config.Account, config.Caching, config.Strict = mock.NewAccount(hostKey), &mock.Caching{}, true
	config.Account.AddAWSKey(awsKey)
	config.Prices, config.Observe = prices, h.record
	config.Script = func(r mock.Request) mock.Script {
		s := script(r)
		s.Output, s.Reasoning = 40, 10
		return s
	}
	h.Provider = mock.New(config)
	server := httptest.NewServer(mock.Handler(h.Provider))
	t.Cleanup(server.Close)

	url, keys := server.URL, fmt.Sprintf("provider: %s, api_key_env: HOST_KEY", config.Dialect)
	switch {
	case config.Cloud == mock.Vertex:
		file := filepath.Join(t.TempDir(), "gcp.json")
		must(t, os.WriteFile(file, config.Account.ServiceAccount(project, url+mock.TokenPath), 0o600))
		keys = fmt.Sprintf("provider: vertex, project: %s, location: %s, credentials_file: %q",
			project, config.Location, file)
	case config.Cloud != "":
		keys = "provider: bedrock, location: " + config.Location
	case config.ChatOnly:
		url, keys = url+"/v1", keys+", api: chat"
	case config.Dialect == mock.OpenAI:
		url, keys = url+"/v1", keys+", api: responses"
	}
	if config.Listing == nil {
		keys += ", max_output_tokens: 32k, price: " + policyPrices
	}
	h.target = fmt.Sprintf("  %s: {model: %s, base_url: %q, %s}\n", name, config.Model, url, keys)
	return h
}

// chatServer is a model of one's own, behind a server that has only chat completions.
var chatServer = mock.Config{Dialect: mock.OpenAI, Model: "in-house", ChatOnly: true}

func (h *host) record(x mock.Exchange) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if x.Whole {
		h.answered = append(h.answered, x.Request)
	}
}

// requests returns those that the host has answered in full.
func (h *host) requests() []mock.Request {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.answered)
}

func targetsOf(hosts ...*host) string {
	var text strings.Builder
	text.WriteString("targets:\n")
	for _, h := range hosts {
		text.WriteString(h.target)
	}
	return text.String()
}

func billOf(hosts ...*host) mock.Bill {
	var bills []mock.Bill
	for _, h := range hosts {
		bills = append(bills, h.Bill())
	}
	return sumOf(bills)
}
