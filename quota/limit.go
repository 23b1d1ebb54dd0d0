package quota

import (
	"errors"

	"github.com/quorate/quorate/quota/internal/health"
	"github.com/quorate/quorate/quota/internal/meter"
)

// limit is the state of one Limit of one pool.
type limit struct {
	Limit
	number   int32 // its place in plan.limits
	pool     *Pool
	resource Resource

	gauge    meter.Meter     // nil for slots, which are only ever held
	calendar *meter.Calendar // the gauge again, if it is one
	// held belongs to reserved calls, and running to started ones. Neither refills nor ages.
	held, running int64
	// unsettled is what open calls have charged, and so the most that they may yet give back.
	unsettled int64

	// A whole has these from its provider's replies, which cut so much off Amount.
	heard heard
	slots health.Slots
	cut   int64
	trail meter.Trail // of requests or tokens
	// trailShared says that a snapshot has the trail as it stands.
	trailShared bool
	// readings and overruns are what single keys have reported of a whole, and bind only those keys.
	readings []reading
	overruns []overrun // by key

	// A guarantee or a ceiling is a part of a whole, and belongs to a profile.
	whole   *limit
	profile string

	// A whole has these, if it is shared.
	stated     map[string]Share // by profile
	shares     map[string]*share
	guaranteed []*share
	promised   int64            // the guarantees that are not lent, in all
	allowances []allowance      // by profile; only while it is contended
	inUse      map[string]int64 // slots, by profile
}

func (m *limit) id() LimitID { return LimitID{Pool: m.pool.Name, Kind: m.Kind, Profile: m.profile} }

// claim is what one call takes of one limit.
type claim struct {
	Limit    int32    `codec:"1"`
	Resource Resource `codec:"2"`
	Phase    phase    `codec:"3"`
	Amount   int64    `codec:"4"`
	// Charged and Date are the meter's receipt. Charged is below Amount if a part was already
	// forgotten when the limit changed meter.
	Charged int64 `codec:"5"`
	Date    int64 `codec:"6"`
	// Drawn is what it took of its profile's allowance, and Beyond what a guarantee did not cover.
	Drawn  int64 `codec:"7"`
	Beyond int64 `codec:"8"`
	// Predicted marks input that leaves out an expected cache hit. It stays held after the start.
	Predicted bool `codec:"9"`
}

// phase is where a claim's amount is counted. The numbers are stored.
type phase uint8

const (
	nowhere phase = iota // a slot that is not taken yet, or has returned
	onHold
	running
	charged
)

func (m *limit) load(state meter.State) (err error) {
	switch period := int64(m.Kind.Period()); m.Meter {
	case MeterBucket:
		m.gauge, err = meter.NewBucket(m.refill(), period, state)
	case MeterSliding:
		m.gauge, err = meter.NewWindow(period, state)
	case MeterCalendar:
		m.calendar, err = meter.NewCalendar(state)
		m.gauge = m.calendar
	case MeterSlots:
	default:
		err = errors.New("unknown meter")
	}
	return err
}

// metered returns what the meter still counts.
func (m *limit) metered(now Instant) int64 {
	if m.gauge == nil {
		return 0
	}
	return m.gauge.Used(int64(now))
}

// level returns what the provider may have counted by now.
func (m *limit) level(now Instant) int64 { return m.metered(now) + m.running }

// room returns what a new call may take of Amount. It is negative in debt.
func (m *limit) room(now Instant) int64 { return m.Amount - m.level(now) - m.held }

// record adds a charge, or a refund, to the trail.
func (m *limit) record(now Instant, amount int64) {
	if m.whole == nil && m.gauge != nil && m.resource != Spend {
		m.mark(now, amount, 0)
	}
}

func (m *limit) mark(now Instant, own, outside int64) {
	if m.trailShared {
		m.trail, m.trailShared = m.trail.Detached(int64(now)), false
	}
	m.trail.Record(int64(now), m.level(now), own, outside)
}

// transit returns how long a call that starts now may take to count at the provider.
// Spend limits are ours, not the provider's, so they know no delay.
func (m *limit) transit() Millis {
	if m.resource == Spend {
		return 0
	}
	return m.pool.Slack
}

// hold counts a claim for a call that has not started.
func (m *limit) hold(c *claim) {
	c.Amount = min(c.Amount, meter.Ceiling-m.held)
	c.Phase = onHold
	m.held += c.Amount
}

// start counts a claim for a call that starts now.
func (m *limit) start(c *claim, now Instant) {
	m.unhold(c)
	if !m.pool.Rules.lasts(c.Resource) && !c.Predicted {
		m.charge(c, now, c.Amount)
		return
	}
	c.Amount = min(c.Amount, meter.Ceiling-m.running)
	c.Phase = running
	m.running += c.Amount
	m.record(now, 0)
}

// finish ends a running claim whose call is presumed over: a slot returns, and output is charged.
func (m *limit) finish(c *claim, now Instant) {
	m.unhold(c)
	if c.Resource != Slots {
		m.charge(c, now, c.Amount)
	}
}

// settle replaces a claim with what the call turned out to owe.
func (m *limit) settle(c *claim, now Instant, owed int64) {
	if c.Phase != charged {
		m.unhold(c)
		m.debit(now, owed)
		return
	}
	m.refund(c, now, c.Amount-owed)
	m.debit(now, owed-c.Amount)
}

func (m *limit) unhold(c *claim) {
	switch c.Phase {
	case onHold:
		m.held -= c.Amount
	case running:
		m.running -= c.Amount
	}
	c.Phase = nowhere
}

func (m *limit) charge(c *claim, now Instant, amount int64) {
	c.Phase, c.Charged = charged, min(amount, meter.Ceiling-m.metered(now))
	c.Date = m.gauge.Charge(int64(now), int64(m.transit()), c.Charged)
	m.expect(c, 1)
	m.record(now, c.Charged)
}

// refund closes a charged claim, and returns as much of unused as the meter still counts.
func (m *limit) refund(c *claim, now Instant, unused int64) (returned int64) {
	m.expect(c, -1)
	if unused = min(unused, c.Charged); unused <= 0 {
		return 0
	}
	returned = m.gauge.Refund(int64(now), c.Date, unused)
	m.record(now, -returned)
	return returned
}

// expect adds a charged claim to unsettled, or with a sign of -1 takes it out.
func (m *limit) expect(c *claim, sign int64) {
	if m.calendar == nil || m.calendar.Counts(c.Date) {
		m.unsettled = max(0, min(m.unsettled+sign*c.Charged, meter.Ceiling))
	}
}

// debit charges usage that is already a fact, and so is never refused.
func (m *limit) debit(now Instant, amount int64) {
	if amount <= 0 {
		return
	}
	// The provider has seen the call, so a bucket refills at once. A window ages every charge late.
	var delay Millis
	if m.Meter == MeterSliding {
		delay = m.transit()
	}
	m.gauge.Charge(int64(now), int64(delay), min(amount, meter.Ceiling-m.metered(now)))
	m.record(now, amount)
}
