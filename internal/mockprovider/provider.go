package mockprovider

import (
	"context"
	"fmt"
	"sync"
	"time"
)

// Counting is what a call costs a provider's token limit.
type Counting string

// The ways to count. The zero Counting is PlainCounting.
const (
	PlainCounting     Counting = "plain"     // input and output, on arrival
	OpenAICounting    Counting = "openai"    // input and the most output allowed, on arrival; none returns
	AnthropicCounting Counting = "anthropic" // input on arrival, and the output made when the call ends
)

// split returns what a call costs when it arrives, and what more if it runs to its end.
func (c Counting) split(call Call) (onArrival, atEnd int64) {
	switch c {
	case PlainCounting, "":
		return call.Input + call.Output, 0
	case OpenAICounting:
		return call.Input + max(call.MaxOutput, call.Output), 0
	case AnthropicCounting:
		return call.Input, call.Output
	}
	panic(fmt.Sprintf("mockprovider: unknown counting %q", c))
}

// Config is a provider's limits. A limit of 0 is unlimited.
type Config struct {
	RPM, TPM, Concurrency int64
	Meter                 Meter
	Counting              Counting
}

// Call is one request to the model, and how it will turn out.
type Call struct {
	Input, Output, MaxOutput int64
	Latency                  time.Duration
}

// RateLimited is a 429. The refused call has cost nothing.
type RateLimited struct {
	Limit      string        // rpm, tpm or concurrency
	RetryAfter time.Duration // 0 if the call is larger than the limit itself
}

func (e *RateLimited) Error() string {
	if e.RetryAfter == 0 {
		return "429: the call is larger than the " + e.Limit + " limit"
	}
	return fmt.Sprintf("429: %s limit reached; retry after %v", e.Limit, e.RetryAfter)
}

// slotHint is the wait suggested when all slots are taken. A real provider cannot know when a
// running call will end, so this one does not tell.
const slotHint = time.Second

// Stats is what a provider has seen since New.
type Stats struct {
	Served, Refused int64 // calls let in, finished or not; and 429s
	Tokens          int64 // charged, by the provider's Counting
	PeakConcurrency int64
}

// Provider enforces one Config. It is safe for concurrent use.
type Provider struct {
	config Config

	mu               sync.Mutex
	requests, tokens limit
	running          int64
	stats            Stats
}

// New returns a provider with all of its quota unspent.
func New(config Config) *Provider {
	return &Provider{
		config:   config,
		requests: newLimit("rpm", config.RPM, config.Meter),
		tokens:   newLimit("tpm", config.TPM, config.Meter),
	}
}

// Serve blocks for the call's latency, or returns a *RateLimited at once. If ctx ends first, Serve
// returns its error, and what has been charged or made so far stays charged.
func (p *Provider) Serve(ctx context.Context, c Call) error {
	_, err := p.serve(ctx, c)
	return err
}

// Stats returns the totals so far.
func (p *Provider) Stats() Stats {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.stats
}

// A standing is the state of the rate limits just after a call was let in or refused.
type standing struct{ requests, tokens reading }

func (p *Provider) serve(ctx context.Context, c Call) (standing, error) {
	onArrival, atEnd := p.config.Counting.split(c)
	after, refusal := p.admit(onArrival)
	if refusal != nil {
		return after, refusal
	}
	began := time.Now()
	select {
	case <-time.After(c.Latency):
		p.finish(atEnd)
		return after, nil
	case <-ctx.Done():
		made := min(1, float64(time.Since(began))/float64(max(1, c.Latency)))
		p.finish(int64(made * float64(atEnd)))
		return after, ctx.Err()
	}
}

func (p *Provider) admit(tokens int64) (standing, *RateLimited) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	refusal := p.refusal(now, tokens)
	if refusal != nil {
		p.stats.Refused++
	} else {
		p.requests.charge(now, 1)
		p.tokens.charge(now, tokens)
		p.running++
		p.stats.Served++
		p.stats.Tokens += tokens
		p.stats.PeakConcurrency = max(p.stats.PeakConcurrency, p.running)
	}
	return standing{p.requests.read(now), p.tokens.read(now)}, refusal
}

// refusal names the first limit that has no room, as providers do: its hint ignores the others.
func (p *Provider) refusal(now time.Time, tokens int64) *RateLimited {
	if refusal := p.tokens.refusal(now, tokens); refusal != nil {
		return refusal
	}
	if refusal := p.requests.refusal(now, 1); refusal != nil {
		return refusal
	}
	if p.config.Concurrency > 0 && p.running >= p.config.Concurrency {
		return &RateLimited{Limit: "concurrency", RetryAfter: slotHint}
	}
	return nil
}

func (p *Provider) finish(tokens int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.running--
	if tokens > 0 {
		p.tokens.charge(time.Now(), tokens)
		p.stats.Tokens += tokens
	}
}
