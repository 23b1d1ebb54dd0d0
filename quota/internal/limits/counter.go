package limits

import (
	"github.com/quorate/quorate/quota/internal/base"
	"github.com/quorate/quorate/quota/internal/config"
	"github.com/quorate/quorate/quota/internal/meter"
)

// Counter counts the use of one limit: a pool's Limit, or a profile's guarantee or burst limit on one.
type Counter struct {
	config.Limit
	Pool *config.Pool
	// Profile is the owner of a guarantee or a burst limit. It is empty for a pool's own limit.
	Profile string
	// Number is the counter's position in its Set. Claims and quotes refer to the counter by it.
	Number   int32
	Resource base.Resource
	period   base.Millis

	meter    meter.Meter     // nil for slots, which are only ever held
	calendar *meter.Calendar // the same meter, if it is a calendar
	// held belongs to reserved calls, and running to started ones. Neither refills nor ages.
	held, running int64
	// unsettled is what open calls have charged to the meter, and so the most that they may yet give back.
	unsettled int64
	// history is kept only for a pool's limits on requests and tokens.
	history meter.History
	// historyShared says that a snapshot refers to history, which must then be copied before it changes.
	historyShared bool
}

// Claim is what one call takes of one Counter.
type Claim struct {
	Counter  int32         `codec:"1"`
	Resource base.Resource `codec:"2"`
	Phase    Phase         `codec:"3"`
	Amount   int64         `codec:"4"`
	// Charged is what the meter counts under Date, and so the most that can be refunded. It is below Amount if a
	// part had already aged out when the limit changed its meter.
	Charged int64 `codec:"5"`
	Date    int64 `codec:"6"`
	// Drawn is what the claim took of its profile's allowance.
	Drawn int64 `codec:"7"`
	// Borrowed is the part of the call that a bucket's guarantee could not cover. Only a claim on that guarantee has it.
	Borrowed int64 `codec:"8"`
	// Predicted says that Amount is input without an expected cache hit. It stays held after the call starts.
	Predicted bool `codec:"9"`
}

// Phase says where a claim's amount is counted.
type Phase uint8

// The phases. Their numbers are stored.
const (
	Inactive Phase = iota // a slot that is not taken yet, or has been returned
	Held                  // held for a call that has not started
	Running               // held for a call that has started
	Charged               // charged to the meter
)

// Total returns what the call claimed in all, including what a guarantee did not cover.
func (c *Claim) Total() int64 { return c.Amount + c.Borrowed }

// ownPart returns how much of owed falls on Amount rather than Borrowed. A refund comes out of Borrowed first, and
// usage beyond the total is all added to Amount.
func (c *Claim) ownPart(owed int64) int64 {
	if debt := owed - c.Total(); debt > 0 {
		return c.Amount + debt
	}
	return min(owed, c.Amount)
}

// ID returns the counter's name. A profile's guarantee and its burst limit have the same one.
func (c *Counter) ID() base.LimitID {
	return base.LimitID{Pool: c.Pool.Name, Kind: c.Kind, Profile: c.Profile}
}

// NewClaim returns a claim on the counter, for Set.Hold.
func (c *Counter) NewClaim(what base.Resource, amount int64, predicted bool) Claim {
	return Claim{Counter: c.Number, Resource: what, Phase: Held, Amount: amount, Predicted: predicted}
}

// Counts reports whether a claim on a resource belongs on this counter.
func (c *Counter) Counts(what base.Resource) bool {
	isOutputOnInput := c.Resource == base.InputTokens && what == base.OutputTokens // See Rules.CeilingOnInput.
	return what == c.Resource || c.Resource == base.Tokens && what.IsTokens() || isOutputOnInput
}

// FreesCacheReads reports whether the counter counts input, but not the part that is read from a cache.
func (c *Counter) FreesCacheReads() bool { return c.Resource.HasInput() && c.Pool.Rules.FreeCacheReads }

// Metered returns what the meter still counts.
func (c *Counter) Metered(now base.Instant) int64 {
	if c.meter == nil {
		return 0
	}
	return c.meter.Used(int64(now))
}

// Used returns what the provider may have counted by now.
func (c *Counter) Used(now base.Instant) int64 { return c.Metered(now) + c.running }

// Settled returns what the meter counts, apart from open calls.
func (c *Counter) Settled(now base.Instant) int64 { return max(0, c.Metered(now)-c.unsettled) }

// Open returns what open calls hold or have charged of a budget.
func (c *Counter) Open() int64 { return c.held + c.unsettled }

// ChargedSince returns what calls have been charged since an instant in the last minute, less refunds.
func (c *Counter) ChargedSince(from base.Instant) int64 { return c.history.ChargedSince(int64(from)) }

// CurrentPeriod returns the period that a calendar limit is counting.
func (c *Counter) CurrentPeriod() base.Period {
	from, until := c.calendar.Period()
	return base.Period{From: base.Instant(from), Until: base.Instant(until)}
}

// CarryOver sets the period that a budget is counting, and adds money that was spent in it under an earlier policy.
func (c *Counter) CarryOver(period base.Period, spent int64) {
	c.calendar.Rebase(int64(period.From), int64(period.Until), spent)
}

// Debit charges usage that has already happened, and so cannot be refused.
func (c *Counter) Debit(now base.Instant, amount int64) {
	if amount <= 0 {
		return
	}
	// The provider has seen the call, so a bucket starts to refill at once. A window still ages the charge late.
	var delay base.Millis
	if c.Meter == base.MeterSliding {
		delay = c.Pool.Slack
	}
	c.add(now, delay, amount)
	c.record(now, amount, 0)
}

// Adjust adds an operator's correction to what the meter counts. A negative one must not exceed Settled.
func (c *Counter) Adjust(now base.Instant, by int64) {
	if by > 0 {
		c.add(now, 0, by)
	} else {
		c.meter.Forgive(int64(now), -by)
	}
}

// room returns what a new call may take of Amount. It is negative in debt.
func (c *Counter) room(now base.Instant) int64 { return c.Amount - c.Used(now) - c.held }

// timeUntil returns how long it is until the meter counts no more than goal.
func (c *Counter) timeUntil(now base.Instant, goal int64) base.Millis {
	return base.Millis(c.meter.Wait(int64(now), goal))
}

// load gives the counter a meter in a stored state. Every meter accepts the zero state.
func (c *Counter) load(state meter.State, refill int64) (err error) {
	switch c.Meter {
	case base.MeterBucket:
		c.meter, err = meter.NewBucket(refill, int64(c.period), state)
	case base.MeterSliding:
		c.meter, err = meter.NewWindow(int64(c.period), state)
	case base.MeterCalendar:
		c.calendar, err = meter.NewCalendar(state)
		c.meter = c.calendar
	}
	return err
}

// setRefill changes what a bucket gains in each period. Other meters ignore it.
func (c *Counter) setRefill(now base.Instant, refill int64) {
	if bucket, ok := c.meter.(*meter.Bucket); ok {
		bucket.Resize(int64(now), refill)
	}
}

// add charges the meter with as much of an amount as it can count, and returns that and the charge's date.
func (c *Counter) add(now base.Instant, delay base.Millis, amount int64) (added, date int64) {
	added = min(amount, meter.MaxAmount-c.Metered(now))
	return added, c.meter.Charge(int64(now), int64(delay), added)
}

// record adds to the history what calls were just charged or refunded, and what a header has added.
func (c *Counter) record(now base.Instant, own, outside int64) {
	if c.Profile != "" || c.meter == nil || c.Resource == base.Spend {
		return
	}
	if c.historyShared {
		c.history = c.history.Detached(int64(now))
		c.historyShared = false
	}
	c.history.Record(int64(now), c.Used(now), own, outside)
}

func (c *Counter) hold(claim *Claim) {
	claim.Amount = min(claim.Amount, meter.MaxAmount-c.held)
	claim.Phase = Held
	c.held += claim.Amount
}

// start charges a claim to the meter, or keeps it held as Running if it is a slot, held output or predicted input.
func (c *Counter) start(claim *Claim, now base.Instant) {
	c.unhold(claim)
	if !c.Pool.Rules.HeldWhileRunning(claim.Resource) && !claim.Predicted {
		c.charge(claim, now, claim.Amount)
		return
	}
	claim.Amount = min(claim.Amount, meter.MaxAmount-c.running)
	claim.Phase = Running
	c.running += claim.Amount
	c.record(now, 0, 0)
}

// finish ends a running claim without knowing the usage: a slot returns, and tokens are charged as claimed.
func (c *Counter) finish(claim *Claim, now base.Instant) {
	c.unhold(claim)
	if claim.Resource != base.Slots {
		c.charge(claim, now, claim.Amount)
	}
}

// settle replaces a claim with owed, by a refund or a further charge.
func (c *Counter) settle(claim *Claim, now base.Instant, owed int64) {
	if claim.Phase != Charged {
		c.unhold(claim)
		c.Debit(now, owed)
		return
	}
	c.refund(claim, now, claim.Amount-owed)
	c.Debit(now, owed-claim.Amount)
}

// restate is like settle for a call that is still running: the claim stays open, with owed as its new total.
func (c *Counter) restate(claim *Claim, now base.Instant, owed int64) {
	own := claim.ownPart(owed)
	if claim.Phase == Charged {
		c.settle(claim, now, own)
		claim.Charged = max(0, claim.Charged-max(0, claim.Amount-own)) // Nothing may be refunded twice.
		c.addUnsettled(claim, claim.Charged)
	} else {
		c.unhold(claim)
		c.charge(claim, now, own)
	}
	claim.Drawn = max(0, claim.Drawn+min(0, owed-claim.Amount))
	claim.Amount, claim.Borrowed = own, owed-own
}

func (c *Counter) unhold(claim *Claim) {
	switch claim.Phase {
	case Held:
		c.held -= claim.Amount
	case Running:
		c.running -= claim.Amount
	}
	claim.Phase = Inactive
}

// charge puts a claim on the meter. The meter starts to forget it only after the pool's slack, since the call has yet
// to reach the provider. Budgets are ours and not the provider's, so they have no slack.
func (c *Counter) charge(claim *Claim, now base.Instant, amount int64) {
	delay := c.Pool.Slack
	if c.Resource == base.Spend {
		delay = 0
	}
	claim.Phase = Charged
	claim.Charged, claim.Date = c.add(now, delay, amount)
	c.addUnsettled(claim, claim.Charged)
	c.record(now, claim.Charged, 0)
}

// refund closes a charged claim, and returns as much of unused as the meter still counts.
func (c *Counter) refund(claim *Claim, now base.Instant, unused int64) (returned int64) {
	c.addUnsettled(claim, -claim.Charged)
	unused = min(unused, claim.Charged)
	if unused <= 0 {
		return 0
	}
	returned = c.meter.Refund(int64(now), claim.Date, unused)
	c.record(now, -returned, 0)
	return returned
}

// addUnsettled ignores a claim that was charged in an earlier period of a calendar.
func (c *Counter) addUnsettled(claim *Claim, amount int64) {
	if c.calendar == nil || c.calendar.Counts(claim.Date) {
		c.unsettled = max(0, min(c.unsettled+amount, meter.MaxAmount))
	}
}
