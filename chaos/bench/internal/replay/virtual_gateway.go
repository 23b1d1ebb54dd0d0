package replay

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quorate/quorate/chaos/internal/simnode"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/provider/mock"
	"github.com/quorate/quorate/provider/mock/agentload"
	"github.com/quorate/quorate/provider/promptcache"
	"github.com/quorate/quorate/provider/reader"
	"github.com/quorate/quorate/quota"
)

// These copy the real gateway's settings.
const (
	queueWait      = time.Minute
	renewEvery     = 10 * time.Second
	maxAttempts    = 4
	expectedOutput = 500
	lookback       = 20
)

// maxEstimateError is how far a conversation's estimates may be from its true sizes, in thousandths.
const maxEstimateError = 40

// A virtualGateway takes the gateway's steps for a call, without HTTP or a body. It reserves with the prompt's
// prefix hashes, waits up to 60 s, states the input at the first event, renews the lease, and settles with the
// usage and the rate-limit headers. Each conversation's estimates are off by a fixed amount of up to 4%.
type virtualGateway struct {
	config   Config
	node     *simnode.Node
	accounts map[string]*mock.Provider // by target
	load     *workload
	fail     func(error) // ends the run
	ids      atomic.Int64
}

func newVirtualGateway(
	config Config, service *simnode.Node, accounts agentload.Accounts, load *workload, fail func(error),
) *virtualGateway {
	g := &virtualGateway{config: config, node: service, accounts: map[string]*mock.Provider{}, load: load, fail: fail}
	for i, upstream := range accounts.Mocks {
		g.accounts[agentload.TargetName(i)] = upstream
	}
	return g
}

func (*virtualGateway) AsReceived(call agentload.Call) mock.Call { return call.Call }

// Send reserves and forwards, and does both again if the provider refuses.
func (g *virtualGateway) Send(ctx context.Context, call agentload.Call, _ uint64) agentload.Attempt {
	var attempt agentload.Attempt
	deadline := time.Now().Add(queueWait)
	for range maxAttempts {
		reserve := quota.Op{Verb: quota.Reserve, ID: strconv.FormatInt(g.ids.Add(1), 10), Request: g.request(call)}
		result, err := g.node.Submit(ctx, reserve, max(0, time.Until(deadline)))
		if err != nil {
			return agentload.Attempt{Failure: err.Error()}
		}
		refusal := result.Refusal
		if refusal != nil {
			return agentload.Attempt{Failure: string(refusal.Code), RetryAfter: refusal.RetryAfter.Duration()}
		}
		attempt = g.forward(ctx, call.Call, result.Reservation)
		if attempt.Failure == "" {
			g.load.add(call.Call, attempt.Cached)
		}
		if attempt.Failure == "" || ctx.Err() != nil {
			break
		}
	}
	return attempt
}

func (g *virtualGateway) request(call agentload.Call) *quota.Request {
	thousandths := 1000 - maxEstimateError + int64(call.Conversation%(2*maxEstimateError+1))
	prompt := &promptcache.Prompt{Conversation: call.Conversation, Named: true, Ongoing: call.Ongoing()}
	var hash uint64
	var tokens int64
	for i, block := range call.Blocks {
		hash = hash*31 + block.ID
		tokens += block.Tokens
		prefix := promptcache.Prefix{Hash: hash, Tokens: tokens * thousandths / 1000, Kind: promptcache.Lookup}
		if block.Breakpoint != mock.NoBreakpoint {
			prefix.Kind = promptcache.Breakpoint
		}
		if prefix.Kind == promptcache.Breakpoint || i >= len(call.Blocks)-lookback {
			prompt.Prefixes = append(prompt.Prefixes, prefix)
		}
	}
	return &quota.Request{
		Agent: g.config.agentName(call), Route: agentload.Model, Start: true, TTL: quota.DefaultTTL,
		InputTokens: new(tokens * thousandths / 1000), OutputTokens: expectedOutput, MaxOutputTokens: &call.MaxOutput,
		Format: "anthropic", Gateway: &quota.GatewayRequest{}, Prompt: prompt,
	}
}

// forward sends a granted call to its account, states its input at the first event, and settles it.
func (g *virtualGateway) forward(ctx context.Context, call mock.Call, grant *quota.Reservation) agentload.Attempt {
	if grant.Estimate.ExtendCache {
		call.Blocks = forAnHour(call.Blocks)
	}
	stopRenewing := g.renew(ctx, grant.ID)
	var report quota.Report
	attempt, response := stream(ctx, g.accounts[grant.Target], call, func(counted mock.Call) {
		report = quota.Report{
			InputTokens: &counted.Input, OutputTokens: &counted.Output, CachedInputTokens: counted.Cached,
			CacheWriteTokens: counted.CacheWrite, CacheWrite1hTokens: counted.CacheWrite1h,
		}
		g.mustSubmit(ctx, quota.Op{Verb: quota.Extend, ID: grant.ID, Input: &quota.Input{
			InputTokens: counted.Input, CachedInputTokens: counted.Cached,
			CacheWriteTokens: counted.CacheWrite, CacheWrite1hTokens: counted.CacheWrite1h,
		}})
	})
	stopRenewing()
	if ctx.Err() == nil {
		response.Header.Del("Content-Type") // an event stream without events would read as cut short
		node.CompleteReport(&report,
			reader.Read(reader.Request{Provider: grant.Provider}, response.Status, response.Header, response.Body))
		g.mustSubmit(ctx, quota.Op{Verb: quota.Settle, ID: grant.ID, Report: &report})
	}
	return attempt
}

func forAnHour(blocks []mock.Block) []mock.Block {
	blocks = slices.Clone(blocks)
	for i, block := range blocks {
		if block.Breakpoint != mock.NoBreakpoint {
			blocks[i].Breakpoint = mock.LongBreakpoint
		}
	}
	return blocks
}

// renew extends a call's lease until stop is called.
func (g *virtualGateway) renew(ctx context.Context, id string) (stop func()) {
	running, cancel := context.WithCancel(ctx)
	var renewing sync.WaitGroup
	renewing.Go(func() {
		for agentload.Sleep(running, renewEvery) {
			g.mustSubmit(ctx, quota.Op{Verb: quota.Extend, ID: id})
		}
	})
	return func() {
		cancel()
		renewing.Wait()
	}
}

// mustSubmit ends the run if the ledger does not take a step of a call that it has granted.
func (g *virtualGateway) mustSubmit(ctx context.Context, op quota.Op) {
	result, err := g.node.Submit(ctx, op, 0)
	if err == nil && result.Refusal != nil {
		err = result.Refusal
	}
	if err != nil && ctx.Err() == nil {
		g.fail(fmt.Errorf("the ledger refused a step of granted call %s: %w", op.ID, err))
	}
}
