// Package gatewayload is the part of a chaos run that goes through the nodes' gateways. It has the honest agents,
// the mock provider that they reach on loopback, and the misbehaving callers that faults run.
//
// Three honest agents, each with its own key, make five calls a second each through any node, in four APIs. Two
// thirds of the calls are streams of up to half a second, and the caller hangs up on one stream in 20. No call
// waits or is retried. A call's id goes to the provider in a header and to the ledger as its run, so the provider's
// bills and the ledger can be compared call by call.
//
// Spend runs a second group of callers, the spenders. They keep running into a budget of their own, on real models
// whose mock writes and bills all that it is allowed. MakeBatches runs a third, the batchers.
//
// The caller must make a Load with New, and start a cluster whose policy has its ProviderURL and whose nodes have
// its Env. It must then call MakeKeys, SetEndpoints, Begin and Run, in that order, and Close the load before it
// reads the provider's bills.
package gatewayload

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/chaos/internal/history"
	"github.com/quorate/quorate/chaos/internal/model"
	"github.com/quorate/quorate/chaos/internal/workload"
	"github.com/quorate/quorate/provider/mock"
)

const (
	// pace is the time between two calls of one honest agent.
	pace = 200 * time.Millisecond
	// coTenantPace is frequent enough to show when the co-tenant's target is blocked.
	coTenantPace = time.Second
	// maxInFlight bounds one agent's calls, which a frozen node would otherwise gather without end.
	maxInFlight = 10
)

// Load holds the gateway's callers in one run, and their provider.
type Load struct {
	seed      uint64
	provider  *provider
	client    http.Client
	keys      map[string]string // by agent
	endpoints atomic.Pointer[[]workload.Endpoint]
	rec       *history.Recorder
	calls     atomic.Int64
	batchLog  batchLog
}

// New returns the load of a seed.
func New(seed uint64) (*Load, error) {
	provider, err := listen()
	if err != nil {
		return nil, err
	}
	// On a connection of its own, a request is never repeated by the transport.
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true, DisableCompression: true}}
	return &Load{seed: seed, provider: provider, client: client, keys: map[string]string{}}, nil
}

// ProviderURL returns the provider's address, without a path.
func (l *Load) ProviderURL() string { return "http://" + l.provider.listener.Addr().String() }

// Env returns the settings that give a node the provider's key.
func (l *Load) Env() (settings []string) {
	names := slices.Concat(model.IsolatedTargets, []string{model.SpenderPool, model.BatchPool})
	for _, name := range slices.AppendSeq(names, maps.Keys(model.GatewayTargets)) {
		settings = append(settings, model.ProviderKeyVariable(name)+"="+l.provider.key)
	}
	return settings
}

// MakeKeys calls create to make a key for each of the agents.
func (l *Load) MakeKeys(
	ctx context.Context, agents []string, create func(context.Context, wire.KeyRequest) (wire.Key, error),
) error {
	for _, agent := range agents {
		key, err := create(ctx, wire.KeyRequest{Agent: agent})
		if err != nil {
			return fmt.Errorf("cannot make a key for the agent %s: %w", agent, err)
		}
		l.keys[agent] = key.Secret
	}
	return nil
}

// SetEndpoints tells the agents which nodes there are. It may be called while they run.
func (l *Load) SetEndpoints(endpoints []workload.Endpoint) { l.endpoints.Store(&endpoints) }

// Begin starts the provider. From now on calls and bills go to rec.
func (l *Load) Begin(rec *history.Recorder) {
	l.rec = rec
	l.provider.serve(rec)
}

// Close stops the provider. It may be called again.
func (l *Load) Close() { l.provider.close() }

// Run makes the calls of the honest agents and the co-tenant until ctx ends. It returns once their last calls have
// ended by themselves.
func (l *Load) Run(ctx context.Context) {
	var agents sync.WaitGroup
	for i, agent := range model.HonestAgents {
		random := rand.New(rand.NewPCG(l.seed, ^uint64(i)))
		agents.Go(func() { l.keepCalling(ctx, pace, func() request { return l.honestRequest(agent, random) }) })
	}
	ownTarget := chat
	random := rand.New(rand.NewPCG(l.seed, ^uint64(len(model.HonestAgents))))
	ownTarget.target = model.CoTenantTarget
	l.keepCalling(ctx, coTenantPace, func() request { return l.newRequest(model.CoTenant, ownTarget, random) })
	agents.Wait()
}

// keepCalling starts a call at each tick, unless too many are under way.
func (l *Load) keepCalling(ctx context.Context, every time.Duration, next func() request) {
	var calls sync.WaitGroup
	defer calls.Wait()
	inFlight := make(chan struct{}, maxInFlight)
	ticker := time.NewTicker(every)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if len(inFlight) == maxInFlight {
			continue
		}
		inFlight <- struct{}{}
		r := next()
		calls.Go(func() {
			l.call(context.WithoutCancel(ctx), r)
			<-inFlight
		})
	}
}

func (l *Load) honestRequest(agent string, random *rand.Rand) request {
	r := l.newRequest(agent, apis[random.IntN(len(apis))], random)
	r.stream = random.IntN(3) > 0
	r.hangsUp = r.stream && random.IntN(20) == 0
	return r
}

// newRequest returns a call to any node, which its provider answers within half a second.
func (l *Load) newRequest(agent string, a api, random *rand.Rand) request {
	endpoints := *l.endpoints.Load()
	return request{
		agent: agent, endpoint: endpoints[random.IntN(len(endpoints))], api: a,
		prompt: fmt.Sprintf("Task %d. %s", random.Uint32(), strings.Repeat("Say more. ", 10+random.IntN(40))),
		script: mock.Script{
			Output: 20 + random.Int64N(100), Cached: 10 * random.Int64N(3), Chunks: 3,
			Latency: time.Duration(random.IntN(50)) * time.Millisecond,
			Gap:     time.Duration(20+random.IntN(120)) * time.Millisecond,
		},
	}
}
