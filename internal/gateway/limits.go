package gateway

import (
	"time"

	"github.com/quorate/quorate/internal/inflight"
	"github.com/quorate/quorate/internal/service"
)

const (
	// upstreamBytes is about what a call's connection to its provider takes, with the buffers of its reply.
	upstreamBytes = 36 << 10
	// Reading a body of costlyBodyBytes or more takes a turn at the processor.
	costlyBodyBytes = 2 << 20
	bodyPatience    = 10 * time.Second
)

func newBodyPool(cfg Config) *inflight.BodyPool {
	largest := int(cfg.MaxBodyBytes) + 1
	return &inflight.BodyPool{
		Size: bodiesInMemory * largest, KeySize: (bodiesInMemory - 3) * largest, Copies: 1,
		Patience: min(bodyPatience, cfg.CallerTimeout/2),
	}
}

// withinLimits serves a call with all that it takes counted against its caller's key.
func (c *call) withinLimits(serve func() error) error {
	key := service.CallerOf(c.r.Context()).Holder()
	ctx, err := inflight.Begin(c.r.Context(), c.w, c.r, key, inflight.Ordinary)
	if err != nil {
		return err
	}
	c.r, c.held = c.r.WithContext(ctx), inflight.Of(ctx)
	defer c.held.End()
	if !c.callsByKey.TryAcquire(key) {
		return busy("this key has its share of the %d calls that a node has under way", maxCalls)
	}
	defer c.callsByKey.Release(key)

	err = c.held.TakeSocket(upstreamBytes)
	if err == nil {
		err = serve()
	}
	if err != nil && c.attempts == 0 {
		c.held.DelayRefusal(ctx, 0)
	}
	return err
}
