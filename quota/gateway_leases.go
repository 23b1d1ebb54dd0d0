package quota

// A gateway's calls end with its process, so their slots return when their leases pass. Without a quorum a living
// gateway cannot renew either, so an outage must not make its calls look dead.
const (
	// outageGap is more time between two entries than a leader lets pass.
	outageGap = 3 * Second
	// outageGrace is how long gateways have, after an outage, to renew their leases.
	outageGrace = 5 * Second
)

// graceGateways has no lease of a gateway pass within outageGrace of an entry that ends an outage.
func (l *Ledger) graceGateways(lastEntry Instant) {
	if l.now.Sub(lastEntry) <= outageGap {
		return
	}
	for _, c := range l.open.byDue.before(l.now.Add(outageGrace)) {
		if c.Gateway && c.State == Started {
			next := c.draft()
			next.renew(max(c.RenewedAt, l.now.Add(min(0, outageGrace-c.TTL))))
			l.store(next)
		}
	}
}

// before returns the calls that are due before an instant, in no particular order.
func (h dueCalls) before(until Instant) (found []*call) {
	var visit func(i int)
	visit = func(i int) {
		if i < len(h) && h[i].Due < until {
			found = append(found, h[i])
			visit(2*i + 1)
			visit(2*i + 2)
		}
	}
	visit(0)
	return found
}
