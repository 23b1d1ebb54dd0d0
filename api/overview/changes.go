package overview

import (
	"slices"
	"sync"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/internal/keyshare"
	"github.com/quorate/quorate/quota"
)

// maxChanges bounds a changeBuffer. A buffer that is a quarter full triggers an early sample, so changes are lost only
// if the recorder gets no processor time.
const maxChanges = 65_536

// change is one transition of a reservation. Its strings, pools and usage belong to the ledger and are immutable.
type change struct {
	at            quota.Instant
	transition    quota.Transition
	agent, target string
	pools         []string
	isFallback    bool
	waited        quota.Millis
	estimate      quota.Estimate
	ceiling       quota.Money
	usage         *quota.Usage
	job           *quota.JobPart
}

// charge returns what the change added to the used part of a limit. It is negative for a refund.
func (c *change) charge(rules quota.Rules, kind quota.Kind) (amount int64) {
	t := c.transition
	switch {
	case c.job == nil:
	case kind.Resource() == quota.Spend: // A job's money is only held, until its settle.
		t.WasCharged, t.Charged = false, t.Settled
	case c.job.Kind == quota.BatchObject:
		return 0
	}
	switch {
	case t.Charged && c.usage != nil:
		amount = rules.Charge(kind, c.estimate, c.ceiling, c.usage)
	case t.Charged:
		amount = rules.Charge(kind, withInput(c.estimate, t.Counted), c.ceiling, nil)
	}
	if t.WasCharged {
		amount -= rules.Charge(kind, withInput(c.estimate, t.WasCounted), c.ceiling, nil)
	}
	return amount
}

// withInput returns e with its input replaced by counted, the input that limits now count, unless counted is nil.
func withInput(e quota.Estimate, counted *quota.Input) quota.Estimate {
	if counted != nil {
		e.InputTokens, e.CachedInputTokens = counted.InputTokens, counted.CachedInputTokens
	}
	return e
}

// changeBuffer holds the changes since the last sample. It is the only part of the recorder that requests wait for.
type changeBuffer struct {
	mu      sync.Mutex
	changes []change
	// taken is the slice that take last returned. It is reused, since growing a new one each second is costly.
	taken []change
	// filling is signalled when the next sample should be taken early.
	filling chan struct{}
	// secondHalf counts each key's changes once the buffer is half full, so that one key cannot fill the rest.
	secondHalf keyshare.Tally
}

func (b *changeBuffer) addEntry(entry fsm.Effects) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for op, result := range entry.Results() {
		t := result.Transition
		correctsInput := op.Input != nil && t.Charged
		if t.Granted || t.Settled || t.Charged != t.WasCharged || correctsInput {
			b.add(entry.At, t, result.Reservation, op.Waited)
		}
	}
	for _, notice := range entry.Notices {
		if notice.Assumed != nil {
			b.add(entry.At, quota.Transition{Settled: true, WasCharged: true, Charged: true}, notice.Assumed, 0)
		}
	}
	if len(b.changes) > maxChanges/4 {
		select {
		case b.filling <- struct{}{}:
		default:
		}
	}
}

func (b *changeBuffer) add(at quota.Instant, t quota.Transition, r *quota.Reservation, waited quota.Millis) {
	if len(b.changes) >= maxChanges/2 {
		if !b.secondHalf.Fits(t.Key, 1, maxChanges/2) {
			return
		}
		b.secondHalf.Add(t.Key, 1)
	}
	if len(b.changes) == cap(b.changes) {
		b.changes = slices.Grow(b.changes, len(b.changes)) // append would grow a large slice in small steps.
	}
	b.changes = append(b.changes, change{
		at: at, transition: t, agent: r.Agent, target: r.Target, pools: r.Pools, isFallback: r.Tier > 1,
		waited: waited, estimate: r.Estimate, ceiling: r.Ceiling, usage: r.Usage, job: r.Job,
	})
}

// take empties the buffer. The changes that it returns are valid until it is called again.
func (b *changeBuffer) take() []change {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.changes, b.taken = b.taken[:0], b.changes
	b.secondHalf = keyshare.Tally{}
	return b.taken
}
