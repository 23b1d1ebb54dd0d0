package mock

import (
	"cmp"
	"context"
	"strings"
	"sync"
	"time"
)

// Config describes one model at one provider. A limit of 0 is unlimited.
type Config struct {
	RPM, TPM, Concurrency int64
	InputTPM, OutputTPM   int64
	RPD                   int64 // refills continuously, whatever the Meter
	Meter                 Meter
	Counting              Counting
	Dialect               Dialect
	Model                 string   // without a name, the provider serves any model
	Account               *Account // if nil, the provider gets a new Account that accepts any key
	Prices                Prices
	Caching               *Caching // if nil, only a Call or a Script says what was cached

	// Strict makes a Handler refuse what the real service refuses: unknown fields and betas, malformed tool ids,
	// results without calls, roles and blocks out of order, empty text, and missing or foreign signatures.
	Strict bool
	// ChatOnly makes a server of OpenAI's format that has no Responses API, and that shows its reasoning.
	ChatOnly bool
	// LookAlike makes a server of Anthropic's format that is not Claude. Neither accepts the other's thinking.
	LookAlike bool

	// Cloud is the endpoint that hosts the model. Location and Project, if set, are the only ones that it accepts.
	Cloud             Cloud
	Location, Project string
	// OutputWeight is the quota that an output token takes under BedrockCounting. The default is the model's own on
	// BedrockRuntime, and otherwise 1.
	OutputWeight int64

	// Listing makes a Handler count and bill as a real model does; see Listed. The next three fields need one.
	Listing *Listing
	// DefaultTier and DefaultRegion are the account's settings, for requests that do not choose.
	DefaultTier, DefaultRegion string
	// Greedy makes each call write and bill all that its request allows. A Script then sets only its pace, its faults
	// and its cache reads.
	Greedy bool

	// A Handler calls Script and Observe, if they are set, once for each request and from many goroutines.
	Script  func(Request) Script
	Observe func(Exchange)
}

// slotHint is the wait suggested by a 429 for the concurrency limit. It is fixed, because a real provider cannot know
// when a running call will end.
const slotHint = time.Second

// Stats is what a provider has seen since New.
type Stats struct {
	Served, Refused int64 // calls admitted, finished or not; and calls that a limit refused
	Failed          int64 // calls rejected for an outage, a key, the credit or a script
	Tokens          int64 // tokens charged, by the provider's Counting
	PeakConcurrency int64
	Running, Hung   int64 // calls that are running now; and calls that a Hang holds now
	Stalled         int64 // running calls that their Script stalls now
	Cancelled       int64 // calls whose caller left while they ran or hung
	Outside         Load  // taken by SetOutsideRate and TakeOutside; in no other field
}

// Provider enforces one Config. It is safe for concurrent use.
type Provider struct {
	config     Config
	cacheRules cacheRules // for calls that do not come over HTTP

	mu      sync.Mutex
	cache   *promptCache // nil without Caching
	limits  limits
	stats   Stats
	bill    Bill
	faults  injectedFaults
	headers headerFilter
	outside outsideUser
}

// New returns a provider with all of its quota unspent.
func New(config Config) *Provider {
	config.Counting = cmp.Or(config.Counting, config.Cloud.counting())
	if config.Cloud == BedrockRuntime {
		config.OutputWeight = cmp.Or(config.OutputWeight, runtimeOutputWeight(config.Model))
	}
	if config.Caching != nil && config.Dialect == Anthropic && strings.Contains(config.Model, "3-5-haiku") {
		config.Counting = cmp.Or(config.Counting, MistralCounting) // its cache reads count against the limits
	}
	if config.Dialect != "" {
		config.Counting = cmp.Or(config.Counting, config.Dialect.spec().counting)
	}
	config.Counting = cmp.Or(config.Counting, PlainCounting)
	if config.Account == nil {
		config.Account = NewAccount()
	}
	p := &Provider{config: config, limits: newLimits(config)}
	if config.Caching != nil {
		p.cache = newPromptCache(*config.Caching)
		p.cacheRules = cacheRulesOf(cmp.Or(config.Dialect, OpenAI).spec().format, config.Model)
	}
	return p
}

// Serve blocks for the call's latency, or returns a *RateLimited or a Failure at once. If ctx ends
// first, Serve returns its error, and what has been charged or made so far stays charged.
func (p *Provider) Serve(ctx context.Context, c Call) error {
	active, err := p.arrive(ctx, c)
	if err != nil {
		return err
	}
	if active.refusal != nil {
		return active.refusal.err()
	}
	return active.run(ctx)
}

// Stats returns the totals so far.
func (p *Provider) Stats() Stats {
	p.lock()
	defer p.mu.Unlock()
	stats := p.stats
	stats.Outside = p.outside.taken
	return stats
}

// Bill returns what this model's calls have cost.
func (p *Provider) Bill() Bill {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.bill
}

// lock takes the mutex, charges the load that SetOutsideRate has accrued, and returns the current time.
func (p *Provider) lock() time.Time {
	p.mu.Lock()
	now := time.Now()
	p.outside.catchUp(p.limits, now)
	return now
}

// An activeCall is a call that has arrived. Unless it was refused, end must be called on it exactly once.
type activeCall struct {
	provider  *Provider
	call      Call
	began     time.Time
	refusal   *refusal
	atArrival headerState
	atEnd     headerState
	bill      Bill // set by end

	cachePlan    cachePlan
	onFirstEvent func(Call) // may be nil
}

// arrive admits or refuses a call. It fails only if ctx ends while the provider hangs.
func (p *Provider) arrive(ctx context.Context, c Call) (*activeCall, error) {
	if err := p.waitOutHang(ctx); err != nil {
		return nil, err
	}
	now := p.lock()
	defer p.mu.Unlock()
	c.Latency += p.faults.slowdown
	c.FirstEvent += p.faults.slowdown
	c.outputWeight = p.config.OutputWeight
	if p.config.Cloud.isBedrock() && p.config.Listing != nil {
		c.MaxOutput = cmp.Or(c.MaxOutput, p.config.Listing.MaxOutput)
	}
	active := &activeCall{provider: p, call: c, began: now}
	failure := p.rejection(c.Key)
	if failure != "" {
		active.refusal = &refusal{kind: failure}
		return active, nil
	}
	if err := p.planCache(active); err != nil {
		p.stats.Failed++
		active.refusal = &refusal{kind: Invalid, reason: err.Error()}
		return active, nil
	}
	if p.config.Counting == MantleCounting {
		active.call = active.call.cutTo(p.limits.outputLeft(now))
	}
	cost, _ := p.config.Counting.costs(active.call, 0)
	active.refusal = cmp.Or(p.limits.refusal(now, cost), p.slotRefusal())
	if active.refusal != nil {
		p.stats.Refused++
	} else {
		p.limits.charge(now, cost)
		if p.cache != nil {
			p.cache.renew(now, active.cachePlan)
		}
		p.stats.Running++
		p.stats.Served++
		p.stats.Tokens += cost.tokens()
		p.stats.PeakConcurrency = max(p.stats.PeakConcurrency, p.stats.Running)
	}
	active.atArrival = p.headers.apply(p.limits.read(now))
	return active, nil
}

// arriveFree is arrive for a call that no limit counts.
func (p *Provider) arriveFree(ctx context.Context, key string) (Failure, error) {
	if err := p.waitOutHang(ctx); err != nil {
		return "", err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.rejection(key), nil
}

// rejection returns the outage, bad key or lack of credit that fails a call, or "". It adds a failure to Stats.Failed.
func (p *Provider) rejection(key string) Failure {
	failure := cmp.Or(p.faults.outage, p.config.Account.failure(key))
	if failure != "" {
		p.stats.Failed++
	}
	return failure
}

func (p *Provider) countFailure() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stats.Failed++
}

func (p *Provider) slotRefusal() *refusal {
	slots := p.config.Concurrency
	if slots == 0 || p.stats.Running < slots {
		return nil
	}
	return &refusal{
		kind: Limited, limit: concurrency, size: slots, used: slots, requested: 1, wait: slotHint,
		hintless: p.faults.noSlotHint,
	}
}

// run generates the output evenly over the call's latency, and ends the call.
func (active *activeCall) run(ctx context.Context) error {
	err := sleep(ctx, active.call.FirstEvent)
	if err == nil {
		active.beginReply()
		ends := time.Now().Add(active.call.Latency - active.call.FirstEvent)
		if active.onFirstEvent != nil {
			active.onFirstEvent(active.call)
		}
		err = sleep(ctx, time.Until(ends))
	}
	generated := active.call.Output
	if err != nil {
		progress := float64(time.Since(active.began)) / float64(max(1, active.call.Latency))
		generated = int64(float64(generated) * min(1, progress))
	}
	active.end(generated, err != nil)
	return err
}

// end frees the call's concurrency slot, and corrects the limits and the bill for the output tokens generated.
func (active *activeCall) end(generated int64, cancelled bool) {
	p := active.provider
	now := p.lock()
	defer p.mu.Unlock()
	onArrival, inAll := p.config.Counting.costs(active.call, generated)
	p.limits.correct(now, active.began, onArrival, inAll)
	p.stats.Tokens += inAll.tokens() - onArrival.tokens()
	p.stats.Running--
	if cancelled {
		p.stats.Cancelled++
	}
	used := active.call.upTo(generated)
	cost := p.config.cost(used)
	active.bill.add(used, cost)
	p.bill.add(used, cost)
	p.config.Account.charge(used, cost)
	active.atEnd = p.headers.apply(p.limits.read(now))
	active.atEnd.queryCost = inAll.tokens()
}

func sleep(ctx context.Context, d time.Duration) error {
	if d <= 0 {
		return ctx.Err()
	}
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
