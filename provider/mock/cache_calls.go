package mock

import (
	"cmp"
	"context"
	"net/http"
	"time"
)

// rulesFor returns the rules that a call's HTTP request chose, or else those of the provider's Config.
func (p *Provider) rulesFor(c Call) cacheRules { return cmp.Or(c.cacheRules, p.cacheRules) }

// planCache sets the call's cachePlan and its counts of cached tokens. It fails if the call's breakpoints are invalid.
func (p *Provider) planCache(active *activeCall) error {
	c := &active.call
	if p.cache == nil || len(c.Blocks) == 0 {
		return nil
	}
	rules := p.rulesFor(*c)
	if err := rules.check(c.Blocks); err != nil {
		return err
	}
	var listed int64
	for _, block := range c.Blocks {
		listed += block.Tokens
	}
	active.cachePlan = p.cache.plan(active.began, rules, c.Blocks)
	c.Input = max(c.Input, listed)
	c.Cached = active.cachePlan.read
	c.CacheWrite = active.cachePlan.written
	c.CacheWrite1h = active.cachePlan.writtenLong
	return nil
}

// beginReply makes what the call wrote to the cache readable.
func (active *activeCall) beginReply() {
	if len(active.cachePlan.writes) == 0 {
		return
	}
	active.provider.mu.Lock()
	defer active.provider.mu.Unlock()
	active.provider.cache.write(active.cachePlan)
}

// WouldRead returns how many tokens a call would read from the cache if it arrived now. It changes nothing.
func (p *Provider) WouldRead(c Call) int64 {
	if p.cache == nil {
		return 0
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.cache.plan(time.Now(), p.rulesFor(c), c.Blocks).read
}

// Prewarm fills the cache as if the call had arrived the given time ago. It uses no quota and costs nothing.
func (p *Provider) Prewarm(c Call, ago time.Duration) {
	if p.cache == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cache.write(p.cache.plan(time.Now().Add(-ago), p.rulesFor(c), c.Blocks))
}

// Stream is like Do for a streamed call, but returns a body only for a refusal. For an admitted call, it runs
// onFirstEvent once c.FirstEvent has passed, with the input and cache counts that the provider worked out.
func (p *Provider) Stream(ctx context.Context, c Call, onFirstEvent func(counted Call)) (Response, error) {
	active, err := p.arrive(ctx, c)
	if err != nil {
		return Response{}, err
	}
	dialect := p.config.dialect(OpenAI, "")
	if active.refusal != nil {
		return dialect.refuse(active.refusal, cmp.Or(p.config.Model, defaultModel), active.atArrival), nil
	}
	active.onFirstEvent = onFirstEvent
	if err := active.run(ctx); err != nil {
		return Response{}, err
	}
	return Response{Status: http.StatusOK, Header: dialect.streamHeader(active, dialect.spec().encoder)}, nil
}
