package check

import (
	"fmt"

	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/chaos/internal/model"
)

// edition is a version of the policy, and the log index at which it took effect.
type edition struct {
	*model.Policy
	index uint64
}

// editionsOf returns the versions that clients saw, and the newest of them.
func editionsOf(e *evidence) (editions map[uint64]edition, newest uint64, err error) {
	editions, newest = map[uint64]edition{1: {Policy: e.policy}}, 1
	for _, op := range e.Ops {
		if p := op.Policy; p != nil && editions[p.Version].Policy == nil {
			policy, err := model.ParsePolicy(p.Source)
			if err != nil {
				return nil, 0, fmt.Errorf("policy %d: %w", p.Version, err)
			}
			editions[p.Version], newest = edition{policy, p.Index}, max(newest, p.Version)
		}
	}
	return editions, newest, nil
}

// allowancesKeepBounds holds each decision to the policy in force at its index, or else to the one
// before, since a change may have been on its way to the log when the leader decided.
func allowancesKeepBounds(e *evidence) (string, error) {
	editions, newest, err := editionsOf(e)
	if err != nil {
		return "", err
	}
	unjudged := 0
	for _, d := range e.decisions {
		version := newest
		for editions[version].Policy == nil || editions[version].index > d.Index {
			version--
		}
		breach := editions[version].bounds(d.Decision)
		before, after := editions[max(1, version-1)], editions[min(newest, version+1)]
		switch {
		case breach == nil:
		case before.Policy == nil, after.Policy == nil: // it may have gone by a version that nobody saw
			unjudged++
		case before.bounds(d.Decision) != nil:
			return "", fmt.Errorf("under policy %d, %v %w", version, d, breach)
		}
	}
	return fmt.Sprintf("%d decisions; %d more may have gone by a policy that no client saw", len(e.decisions)-unjudged, unjudged), nil
}

// bounds returns the first bound that a decision passes.
func (p edition) bounds(d wire.Decision) error {
	if _, to := allowancesAround(d); len(to) == 0 {
		return nil // the contention is over
	}
	var sum int64
	for _, c := range changesOf(d) {
		share := p.Agents[c.Profile].Shares[d.Pool]
		guaranteed, burst := share.Guaranteed.Named(d.Limit), share.Burst.Named(d.Limit)
		if c.To < min(guaranteed, c.Demand) || c.To > c.Demand || burst > 0 && c.To > burst {
			return fmt.Errorf("gives %s %d, for a demand of %d, a guarantee of %d and a burst of %d", c.Profile, c.To, c.Demand, guaranteed, burst)
		}
		sum += c.To
	}
	if limit := p.Pools[d.Pool].Limits.Named(d.Limit); sum > limit {
		return fmt.Errorf("gives out %d of %d", sum, limit)
	}
	return nil
}
