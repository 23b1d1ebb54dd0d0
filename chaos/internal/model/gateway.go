package model

import (
	"slices"
	"strings"
	"time"

	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/chaos/internal/history"
)

// GatewayPool holds the one monthly budget of the targets that honest agents call through the gateway.
const GatewayPool = "gateway"

// GatewayTargets maps each target under GatewayPool to its provider.
var GatewayTargets = map[string]string{GPT: "openai", Claude: "anthropic", Gemini: "gemini"}

// These are the targets under GatewayPool.
const (
	GPT    = "gateway-gpt"
	Claude = "gateway-claude"
	Gemini = "gateway-gemini"
)

// These targets share nothing with any other, because a key's false report about a target may block its other
// callers for a while.
const (
	// CoTenantTarget is called only by CoTenant.
	CoTenantTarget = "gateway-co-tenant-target"
	// RefutationTarget is where another key's success shows RefutedReporter to be wrong.
	RefutationTarget = "gateway-refutation-target"
	// InterfererTarget is called only by Interferer.
	InterfererTarget = "gateway-interferer-target"
)

// IsolatedTargets lists the targets outside GatewayPool. Their provider is OpenAI.
var IsolatedTargets = []string{CoTenantTarget, RefutationTarget, InterfererTarget}

// These are the APIs in which agents call the gateway.
const (
	Chat            = "chat"
	Responses       = "responses"
	Messages        = "messages"
	GenerateContent = "generateContent"
)

// GatewayAPIs lists the APIs in which agents call the gateway.
var GatewayAPIs = []string{Chat, Responses, Messages, GenerateContent}

// GatewayPrice is the price of every target that the gateway reaches, and what its provider bills.
var GatewayPrice = Price{Input: 4, CachedInput: 1, Output: 8}

// GatewayAgentPrefix begins the name of every agent of the gateway workload. Each has a key of its own.
const GatewayAgentPrefix = "gateway-"

// HonestAgents call all through a run, and must be served whatever the others do.
var HonestAgents = []string{"gateway-planner", "gateway-coder", "gateway-tester"}

// CoTenant is honest too. Once a second it calls a target about which UnrefutedReporter makes false reports.
const CoTenant = "gateway-co-tenant"

// Interferer tries all through a run to end its own gateway calls through the API.
const Interferer = "gateway-interferer"

// These are the agents that faults use.
const (
	// ErrorAgent sends the requests that the provider fails.
	ErrorAgent = "gateway-errors"
	// FalseSettler settles its gateway calls at zero. FalseUsageAgent settles its own calls at more than any budget.
	FalseSettler    = "gateway-false-settler"
	FalseUsageAgent = "gateway-false-usage"
	// These two report errors that their provider never had. Only the second has been contradicted by another key.
	UnrefutedReporter = "gateway-unrefuted-reporter"
	RefutedReporter   = "gateway-refuted-reporter"
	// Flooder is the prefix of the agent names that a flood makes up.
	Flooder = "gateway-flood-"
)

// GatewayAgents returns the names and patterns that need a profile and a key.
func GatewayAgents() []string {
	others := []string{
		CoTenant, Interferer, ErrorAgent, FalseSettler, FalseUsageAgent, UnrefutedReporter, RefutedReporter, Flooder + "*",
	}
	return slices.Concat(HonestAgents, SpenderAgents, BatchAgents, others)
}

// IsGatewayAgent reports whether a name belongs to the gateway workload.
func IsGatewayAgent(name string) bool { return strings.HasPrefix(name, GatewayAgentPrefix) }

// ProviderKeyVariable names the variable from which a node reads a target's key.
func ProviderKeyVariable(target string) string {
	return strings.ToUpper(strings.ReplaceAll(target, "-", "_"))
}

// GatewayLease is how long a gateway's call stays started after its grant or its last renewal.
const GatewayLease = 30 * time.Second

// LeavesCallAlone reports whether the answer to an agent's step on its own gateway call shows that the step changed
// nothing. The provider has begun to answer that call, and a settle of the agent's states no tokens.
func LeavesCallAlone(step history.Step) bool {
	r := step.Reservation
	if r == nil {
		return step.Problem == nil || slices.Contains([]wire.Code{wire.Forbidden, wire.WrongState}, step.Problem.Code)
	}
	// A settle that comes after the gateway's is answered with the gateway's count.
	return step.Verb == wire.Settle && r.State == wire.Settled && UsageIn(r).Input > 0
}
