package quota

import (
	"fmt"
	"slices"

	"github.com/quorate/quorate/provider/catalog"
	"github.com/quorate/quorate/quota/internal/base"
	"github.com/quorate/quorate/quota/internal/budgets"
	"github.com/quorate/quorate/quota/internal/compiled"
	"github.com/quorate/quorate/quota/internal/health"
	"github.com/quorate/quorate/quota/internal/named"
	"github.com/quorate/quorate/quota/internal/objects"
	"github.com/quorate/quorate/quota/internal/routing"
	"github.com/quorate/quorate/quota/internal/usage"
)

// A ledger's version is also the number of the format in which it is logged and stored.
const (
	// FirstVersion is the version of a ledger from New, since a log is replayed from there.
	FirstVersion = 1
	// NewestVersion is the latest that this build has.
	NewestVersion = 2
)

// CheckVersion refuses a version whose behaviour this build does not have.
func CheckVersion(version int) error {
	if version < FirstVersion || version > NewestVersion {
		return fmt.Errorf("the ledger has version %d, and this release knows versions up to %d; run a newer one",
			version, NewestVersion)
	}
	return nil
}

// Ledger is the state of every limit and every remembered call.
type Ledger struct {
	version int
	index   uint64
	now     Instant
	basis   basis
	// assumeLostGrants says that AssumeLostGrants has been called since the last entry.
	assumeLostGrants bool

	policy  *compiled.Policy // with the state of its limits
	pauses  pauses
	calls   *callTable
	health  *health.Tracker
	hints   *routing.Hints
	budgets *budgets.Tracker
	names   *named.Table
	objects *objects.Table
	history *usage.History
	usage   *usage.Format1Table // empty once the history has begun

	lostJobs []LostJob

	catalog func() *catalog.Catalog // nil for the built-in one
	events  Events
}

// Events is what has happened since Advance was last called, apart from the results of Apply.
type Events struct {
	// Notices are in the order in which they happened.
	Notices []Notice
	// Expiries holds the calls that Advance moved to another state: reservations that expired, started calls whose lease
	// passed, and unknown calls that were settled at their estimates.
	Expiries []*Reservation
	// ExpiredPools names the pools and each NamePool of the calls that were due, some more than once. It tells a queue
	// which of its waiters may now fit.
	ExpiredPools []string
	// Levels holds, after each settle, each limit on money that it charged. It is empty unless the policy has alerts.
	Levels []Level
}

// Notice reports a change that no Result shows. Exactly one field is set.
type Notice struct {
	Block           *ProviderBlock
	Resize          *Resize
	Paused, Resumed *Pause
	// Assumed is a call that the ledger has settled at its estimate.
	Assumed *Reservation
}

func (e *Events) notify(n Notice) { e.Notices = append(e.Notices, n) }

// New returns a ledger whose policy names nothing.
func New() *Ledger {
	l := &Ledger{
		version: FirstVersion, policy: compiled.Compile(Policy{}), pauses: pauses{reviewAt: base.EndOfTime},
		calls: newCallTable(), hints: routing.New(), budgets: budgets.New(), objects: objects.New(),
		history: usage.NewHistory(), usage: usage.NewFormat1Table(usage.Format1Rows),
	}
	l.names = named.New(l.calls.nameHolds)
	l.health = health.New(
		func(b *ProviderBlock) { l.events.notify(Notice{Block: b}) },
		func(r *Resize) { l.events.notify(Notice{Resize: r}) },
	)
	return l
}

// Index returns the index of the last entry.
func (l *Ledger) Index() uint64 { return l.index }

// Now returns ledger time.
func (l *Ledger) Now() Instant { return l.now }

// Version returns the number of the behaviour in force.
func (l *Ledger) Version() int { return l.version }

// Policy returns the policy in force. Do not change it.
func (l *Ledger) Policy() Policy { return l.policy.Config }

// Compiled returns the policy in force, indexed for lookups. Do not change it.
func (l *Ledger) Compiled() *compiled.Policy { return l.policy }

// Events returns what has happened since Advance was last called.
func (l *Ledger) Events() Events { return l.events }

// RaiseVersion switches on the behaviour of a version, which must be no later than NewestVersion. It never goes back.
func (l *Ledger) RaiseVersion(version int) {
	l.version = max(l.version, version)
	if l.version > FirstVersion {
		l.basis = max(l.basis, 1) // Entries carry quotes from now on.
	}
}

// Catalog returns the prices by which the leader quotes calls.
func (l *Ledger) Catalog() *catalog.Catalog {
	if l.catalog == nil {
		return catalog.Builtin()
	}
	return l.catalog()
}

// UseCatalog replaces the built-in prices. Apply never reads them, so they are no part of a snapshot, and load may put
// off its work until it is first called. load must be cheap from then on, and safe for concurrent use.
func (l *Ledger) UseCatalog(load func() *catalog.Catalog) { l.catalog = load }

// ExpireQuotes makes every earlier quote stale. Call it from the log entry that changes the catalog.
func (l *Ledger) ExpireQuotes() { l.basis.invalidate() }

// AssumeLostGrants tells a ledger that it may have missed grants, as after a restore from a backup. The next Advance
// then charges every limit on requests and tokens with the most that such grants could have taken.
func (l *Ledger) AssumeLostGrants() { l.assumeLostGrants = true }

// NextDue returns the first instant at which Advance may have something to do, if there is one.
func (l *Ledger) NextDue() (Instant, bool) {
	due := min(l.pauses.reviewAt, l.health.ReviewAt())
	if first := l.calls.firstDue(); first != nil {
		due = min(due, first.Due)
	}
	return due, due < base.EndOfTime
}

// Advance begins the entry at index. Time moves to now, but never backwards, and all that was due by then happens.
func (l *Ledger) Advance(index uint64, now Instant, calendars []Calendar) {
	before := l.now
	l.index = index
	l.now = max(l.now, min(now, base.EndOfTime))
	l.events = Events{}
	l.health.Advance(l.now)
	l.budgets.AdvancePeriods(l.policy, calendars, l.now)
	l.names.Advance(l.now, calendars)
	l.advanceHistory(calendars)
	l.review()
	l.calls.extendGatewayLeases(before, l.now, index)
	l.expireDueCalls()
	if l.assumeLostGrants {
		l.policy.Limits.AssumeFullUse(before, l.now)
		l.assumeLostGrants = false
	}
	l.calls.ended.Forget(int64(l.now), int64(endedMinKeep))
	l.budgets.Age(l.policy, before, l.now)
	l.usage.Age(l.now)
	l.hints.Forget(l.now)
	l.objects.Expire(l.now)
}

// review ends the pauses, provider waits and lowered limits that have expired.
func (l *Ledger) review() {
	if l.now < min(l.pauses.reviewAt, l.health.ReviewAt()) {
		return
	}
	for _, ended := range l.pauses.review(l.now) {
		l.endPause(&ended)
	}
	l.health.Review()
}

// Apply carries out a batch, and answers each of its operations. An operation that is refused changes nothing.
func (l *Ledger) Apply(batch Batch) []Result {
	if batch.Basis != 0 && basis(batch.Basis) != l.basis {
		return slices.Repeat([]Result{{Refusal: quoteAgain()}}, len(batch.Ops))
	}
	results, d := make([]Result, 0, len(batch.Ops)), l.decider(l.now, nil)
	d.decideEach(batch, func(dec decision) { results = append(results, l.execute(&dec)) })
	return results
}
