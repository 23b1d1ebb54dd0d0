package quota

import "github.com/quorate/quorate/quota/internal/meter"

// Adjustment corrects what one limit of one pool counts now. Its parents are left alone.
type Adjustment struct {
	Pool string `codec:"1" msgpack:"pool"`
	Kind Kind   `codec:"2" msgpack:"kind"`
	// By is added to what is used. Money is in nano-dollars.
	By int64 `codec:"3" msgpack:"by"`
}

// Adjust returns a sentence on what it did. It takes off nothing that an open call has charged,
// since that call's settle will correct it.
func (l *Ledger) Adjust(a Adjustment) (done string, refusal *Refusal) {
	m := l.plan.byID[LimitID{Pool: a.Pool, Kind: a.Kind}]
	switch {
	case m == nil:
		return "", refuse(NotFound, "", "pool %.128q has no limit %.32q; quorate headroom lists them", a.Pool, a.Kind)
	case m.gauge == nil:
		return "", refuse(Invalid, "", "slots cannot be adjusted; settle or release the calls that hold them")
	case a.By == 0 || a.By > int64(MaxMoney) || a.By < -int64(MaxMoney):
		return "", refuse(Invalid, "", "by is 0, or larger than any limit")
	}
	before := m.level(l.now)
	if settled := max(0, m.metered(l.now)-m.unsettled); -a.By > settled {
		return "", refuse(Invalid, "", "pool %q counts only %s of settled calls towards its %s; take off no more than that", a.Pool, m.show(settled), a.Kind)
	}
	if a.By > 0 {
		m.gauge.Charge(int64(l.now), 0, min(a.By, meter.Ceiling-m.metered(l.now)))
	} else {
		m.gauge.Forgive(int64(l.now), -a.By)
	}
	return "the " + string(a.Kind) + " of pool " + a.Pool + " from " + m.show(before) + " to " + m.show(m.level(l.now)) + " used", nil
}

// Doubt tells a ledger that calls may have been granted since its last entry, which it will never
// hear of. Its next entry then finds every limit on requests and tokens as full as they could have made it.
func (l *Ledger) Doubt() { l.doubted = true }

func (l *Ledger) assumeTheWorst(since Instant) {
	l.doubted = false
	for _, m := range l.plan.limits {
		if m.gauge == nil || m.resource == Spend {
			continue
		}
		unknown := m.Amount - m.metered(l.now)
		for _, pace := range l.plan.pools[m.pool.Name].limits {
			// A limit for a minute bounds what a limit for a day can have lost.
			if period := pace.Kind.Period(); pace.resource == m.resource && period < m.Kind.Period() {
				if periods := int64(l.now.Sub(since)/period) + 2; pace.Amount < unknown/periods {
					unknown = pace.Amount * periods
				}
			}
		}
		m.debit(l.now, unknown)
	}
}
