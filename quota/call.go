package quota

import (
	"cmp"
	"errors"
	"slices"

	"github.com/quorate/quorate/internal/codec"
	"github.com/quorate/quorate/internal/msgpack"
	"github.com/quorate/quorate/provider/billing"
	"github.com/quorate/quorate/quota/internal/base"
	"github.com/quorate/quorate/quota/internal/budgets"
	"github.com/quorate/quorate/quota/internal/config"
	"github.com/quorate/quorate/quota/internal/limits"
	"github.com/quorate/quorate/quota/internal/named"
	"github.com/quorate/quorate/quota/internal/routing"
)

// This file holds every form that a reservation takes. To store a new field of a Request, give it an unused codec
// number in call, endedCall and Reservation, and copy it in newCall, call.reservation, call.ended and endedCall.call.
// Format 1 has a Reservation too, so there the field also needs the tag msgpack:"-".

// State is where a reservation is in its life.
type State string

// The states. The first three are open, and the rest have ended.
const (
	Reserved State = "reserved"
	Started  State = "started"
	Unknown  State = "unknown" // the lease of a started call has passed
	Settled  State = "settled"
	Released State = "released"
	Expired  State = "expired"
)

func (s State) isOpen() bool { return s == Reserved || s == Started || s == Unknown }

// These are stored by position, so add new ones at the end.
var (
	states     = []State{Settled, Released, Expired, Reserved, Started, Unknown}
	priorities = []Priority{Critical, High, Normal, Low}
	failures   = []Failure{"", NotSent, Timeout, Connection, Cancelled, ErrorReply, Unreachable}
)

// Reservation is what callers see of a call. An id that was released before it was ever reserved has only ID, State
// and Index.
type Reservation struct {
	ID       string `codec:"1"`
	State    State  `codec:"2"`
	Agent    string `codec:"3"`
	Run      string `codec:"4"`
	Target   string `codec:"5"`
	Provider string `codec:"6"`
	Model    string `codec:"7"`
	Tier     int    `codec:"8"`
	// Pools belongs to the ledger, so do not change it.
	Pools    []string `codec:"9"`
	Estimate Estimate `codec:"10"`
	// Priced is false when the call cannot be priced, so that the money is unknown rather than 0.
	Priced bool `codec:"11"`
	// Ceiling is the money that is held, which is the most that the call can cost.
	Ceiling   Money   `codec:"12"`
	GrantedAt Instant `codec:"13"`
	// ExpiresAt is when the TTL or the lease passes, or passed. It is 0 once the call is settled or released.
	ExpiresAt Instant `codec:"14"`
	// Index is the log index of the last change.
	Index uint64 `codec:"15"`
	// Usage is set once the call is settled.
	Usage *Usage `codec:"16"`
	// Price holds the plain rates of a settled call, from which Items works out the usual bill.
	Price *Price `codec:"17" msgpack:"-"`
	// Labels are those of the request, with those of its key.
	Labels Labels `codec:"18" msgpack:"-"`
	// Job is set if the reservation is for a batch or a background response. It belongs to the ledger.
	Job *JobPart `codec:"19" msgpack:"-"`
}

// Items returns the items of a settled call's cost.
func (r *Reservation) Items() []billing.Item {
	if r.Usage == nil {
		return nil
	}
	return r.Usage.AppendItems(nil, r.Price)
}

// call is a reservation as the ledger works with it. A snapshot holds the tagged fields of an open call.
// A call that is in the table of open calls is never changed in place, so that a snapshot can share it.
type call struct {
	ID          string   `codec:"1"`
	Fingerprint uint64   `codec:"2,fixed"`
	State       State    `codec:"3"`
	Agent       string   `codec:"4"`
	Run         string   `codec:"5"`
	Estimate    Estimate `codec:"6"`
	TTL         Millis   `codec:"7"`
	GrantedAt   Instant  `codec:"8"`
	RenewedAt   Instant  `codec:"9"` // the last grant, start or extend, from which TTL counts
	Index       uint64   `codec:"10"`
	// Surcharge is what the call holds beyond the plain price of its estimate, and Held says what all of that is for.
	Surcharge Money `codec:"25"`
	Held      Held  `codec:"28"`
	// StatedCost is the cost that the reserve has stated, or nil.
	StatedCost *Money `codec:"29"`
	// Key is the id of the agent's key that reserved the call, or is empty.
	Key string `codec:"26"`
	// Gateway says that the gateway reserved the call or took it over, and so must extend and settle it.
	Gateway bool   `codec:"27"`
	Labels  Labels `codec:"30"`
	// Job is set for a batch or a background response. Like JobOrigin, it is replaced and never changed in place.
	Job *JobPart `codec:"50"`

	details *grantDetails // nil for an id that was released before it was ever reserved
	usage   *Usage        // nil until the call is settled
	// provisional says that an admin or the ledger settled this gateway call, so the gateway may still raise its counts.
	provisional bool

	// Only an open call has the remaining fields.

	// Due is when the call next times out: it expires, becomes unknown, returns its slots, or is settled at its estimate.
	Due      Instant        `codec:"11"`
	Claims   []limits.Claim `codec:"12"`
	Profile  string         `codec:"13"`
	Priority Priority       `codec:"14"`
	// Serial numbers the call among all grants, and Previous is the Serial of its target's grant before it.
	Serial   uint64 `codec:"16"`
	Previous uint64 `codec:"17"`
	// SentAt is the call's start or, until then, its grant.
	SentAt Instant `codec:"18"`
	// StatedInput and StatedOutput are the estimate before calibration. Each is 0 if calibration must not learn from it.
	StatedInput  int64 `codec:"19"`
	StatedOutput int64 `codec:"20"`
	// TakeoverToken identifies the gateway request that has taken the reservation over, or is 0.
	TakeoverToken uint64 `codec:"21,fixed"`
	// Cache is the call's expected use of the prompt cache, or nil. Augmented says that the provider may add input.
	Cache     *routing.CachePlan `codec:"22"`
	Augmented bool               `codec:"24"`
	// KnownInput is set once an extend has stated the input. InputReporter is the agent key that sent it, or is empty.
	KnownInput    *Input `codec:"23"`
	InputReporter string `codec:"45"`
	// RequestHash, RequestShape and Retry tell a circuit breaker where a failure comes from.
	RequestHash  uint64 `codec:"35,fixed"`
	RequestShape uint64 `codec:"37,fixed"`
	Retry        bool   `codec:"36"`
	// CarriedTo lists the further pools whose budgets count the call. See budgets.Call.
	CarriedTo []string `codec:"40"`
	// InRun says that the table of runs of format 1 counts the call.
	InRun bool `codec:"15"`
	// SlotsAtStart says that the call is of an atomic batch, and takes its names' slots only as it starts.
	SlotsAtStart bool `codec:"41"`
	// JobOrigin is set with Job. HoldsOnlyMoney says that the job is a batch, or has outlasted any live call.
	JobOrigin      *jobOrigin `codec:"51"`
	HoldsOnlyMoney bool       `codec:"52"`

	// accounts are the budgets of names that limit the call. They follow from the policy, and no snapshot reads them.
	accounts []named.Account
	// heapIndex is the call's position in dueHeap. Only it and accounts change in place, and no snapshot reads it.
	heapIndex int
}

// endedCall is what a repeated step or a late settle needs of a call that has ended. There may be millions, so the id
// and the grant details are stored beside it, and its instants count back from its end.
type endedCall struct {
	Index        uint64   `codec:"1"`
	Fingerprint  uint64   `codec:"2,fixed"`
	Agent        string   `codec:"3"`
	Estimate     Estimate `codec:"4"`
	SinceGrant   Millis   `codec:"5"`
	TTL          Millis   `codec:"6"`
	Usage        *Usage   `codec:"7"`
	SinceRenewal Millis   `codec:"8"`
	State        uint8    `codec:"9"` // its position in states
	Run          string   `codec:"10"`
	Serial       uint64   `codec:"11"` // Only an expired call keeps Serial and Previous.
	Previous     uint64   `codec:"12"`
	Surcharge    Money    `codec:"13"`
	Gateway      bool     `codec:"14"`
	Provisional  bool     `codec:"20"`
	Labels       Labels   `codec:"15"`
	Job          *JobPart `codec:"23"`
	// Only a call that can still be settled or amended keeps Held and StatedCost.
	Held       Held   `codec:"21"`
	StatedCost *Money `codec:"22"`
}

func newCall(op *Op, g *grant, details *grantDetails, now Instant) *call {
	r := op.Request
	c := &call{
		ID: op.ID, Fingerprint: r.fingerprint(), State: Reserved, Agent: r.Agent, Run: r.Run, Key: op.Key,
		Gateway: op.FromGateway, TTL: cmp.Or(r.TTL, DefaultTTL), GrantedAt: now, SentAt: now,
		Profile: g.who.Profile, Priority: g.who.Priority,
		Estimate: g.quote.Estimate, Cache: g.quote.Cache, Claims: g.claims, details: details,
	}
	if r.Job != nil {
		c.makeJob(op, g.candidate.Target.Target)
	}
	c.renew(now)
	if op.Quote != nil { // Format 1 cannot store these.
		c.setHold(&g.quote)
		c.StatedCost, c.Labels = r.USD, r.Labels.With(op.Bound)
		c.Augmented = op.Quote.Augmented
		c.RequestHash, c.RequestShape = r.Hash, r.gateway().Shape
		c.Retry, c.SlotsAtStart = r.Attempt > 1, g.slotsLater
	}
	if g.who.calibrates {
		c.StatedOutput = r.OutputTokens
		if !c.Augmented && !r.gateway().Continues { // Otherwise the request does not show all its input.
			c.StatedInput = g.statedInput(r)
		}
	}
	return c
}

// setHold records the money of a quote. The call must have the quote's estimate and price already.
func (c *call) setHold(q *TargetQuote) {
	c.Surcharge, c.Held = q.Ceiling-q.Price.Cost(q.Estimate.Most()), q.Held
}

func (c *call) reservation() *Reservation {
	d := c.details
	if d == nil {
		return &Reservation{ID: c.ID, State: c.State, Index: c.Index}
	}
	r := &Reservation{
		ID: c.ID, State: c.State, Index: c.Index, Agent: c.Agent, Run: c.Run, Labels: c.Labels, Job: c.Job,
		Target: d.Target, Provider: d.Provider, Model: d.Model, Tier: d.Tier, Pools: d.Pools,
		Estimate: c.Estimate, Priced: c.isPriced(c.usage), Ceiling: c.ceiling(), GrantedAt: c.GrantedAt, Usage: c.usage,
	}
	if c.usage != nil {
		r.Price = d.Price
	}
	if c.isOpen() || c.State == Expired {
		r.ExpiresAt = c.expiresAt()
	}
	return r
}

// ended returns what is kept of a call that ends now.
func (c *call) ended(now Instant) endedCall {
	state := uint8(slices.Index(states, c.State))
	if c.details == nil {
		return endedCall{State: state, Index: c.Index}
	}
	e := endedCall{
		State: state, Index: c.Index, Fingerprint: c.Fingerprint, Agent: c.Agent, Run: c.Run, Labels: c.Labels,
		Estimate: c.Estimate, Usage: c.usage, Surcharge: c.Surcharge, Gateway: c.Gateway, Provisional: c.provisional,
		SinceGrant: now.Sub(c.GrantedAt), SinceRenewal: now.Sub(c.RenewedAt), TTL: c.TTL, Job: c.Job,
	}
	if c.State == Expired {
		e.Serial, e.Previous = c.Serial, c.Previous
	}
	if c.State != Settled || c.provisional {
		e.Held, e.StatedCost = c.Held, c.StatedCost
	}
	return e
}

// call rebuilds the call that call.ended reduced to e, except for its grant details.
func (e *endedCall) call(id, key string, endedAt Instant) *call {
	return &call{
		ID: id, Key: key, State: states[e.State], Index: e.Index, Fingerprint: e.Fingerprint, Agent: e.Agent, Run: e.Run,
		Estimate: e.Estimate, usage: e.Usage, Surcharge: e.Surcharge, Gateway: e.Gateway, provisional: e.Provisional,
		GrantedAt: endedAt.Add(-e.SinceGrant), RenewedAt: endedAt.Add(-e.SinceRenewal), TTL: e.TTL,
		Serial: e.Serial, Previous: e.Previous, Held: e.Held, StatedCost: e.StatedCost, Labels: e.Labels, Job: e.Job,
	}
}

// maxLabelsBytes bounds the labels of a request and of its key together.
const maxLabelsBytes = 2 * MaxLabels * (MaxLabelBytes + MaxLabelNameBytes + 2)

// valid reports whether a call that was read from bytes is in range.
func (c *call) valid(hasDetails bool) bool {
	return (hasDetails || c.State == Released) && (c.usage != nil) == (c.State == Settled) &&
		c.Estimate.Valid() && c.Cache.Valid() && checkInput(c.KnownInput) == nil && c.Held.valid() &&
		base.Within(MaxMoney, *cmp.Or(c.StatedCost, new(Money))) && (c.usage == nil || c.usage.Bill.Valid()) &&
		base.Within(MaxTokens, c.StatedInput, c.StatedOutput) && max(c.Surcharge, -c.Surcharge) <= billing.MaxCost &&
		c.Job.valid() && (c.JobOrigin != nil) == (c.Job != nil && c.isOpen()) &&
		base.Within(batchTTL, c.TTL) && base.Within(base.EndOfTime, c.GrantedAt, c.RenewedAt, c.SentAt) && c.Due >= 0 &&
		max(len(c.ID), len(c.Agent), len(c.Run)) <= MaxNameBytes && len(c.Labels) <= maxLabelsBytes
}

func (c *call) forBudgets() budgets.Call {
	return budgets.Call{
		ID: c.ID, Agent: c.Agent, Key: c.Key, Target: c.details.Target, Pools: c.details.Pools, CarriedTo: c.CarriedTo,
		GrantedAt: c.GrantedAt, SentAt: c.SentAt, HasStarted: c.isCharged() && c.Job == nil,
		Ceiling: int64(c.ceiling()), Free: c.details.Price.Free(),
	}
}

func (c *call) forCaches() routing.Call {
	return routing.Call{
		Plan: c.Cache, Agent: c.Agent, KeyID: c.Key, Target: c.details.Target,
		Estimate: c.Estimate, SentAt: c.SentAt, Augmented: c.Augmented,
	}
}

func (c *call) isOpen() bool { return c.State.isOpen() }

// isAwaited reports whether an open call is expected to end soon, so that other calls may wait for it.
func (c *call) isAwaited() bool { return c.State != Unknown && !c.HoldsOnlyMoney }

// isCharged reports whether the call has been started or settled, and so counts as usage. It accepts a nil call.
func (c *call) isCharged() bool {
	return c != nil && (c.State == Started || c.State == Unknown || c.State == Settled)
}

// belongsTo reports whether a viewer may see and move the call. An id that was never granted belongs to everybody.
func (c *call) belongsTo(v Viewer) bool {
	hasLabels := c.Labels.Includes(v.Bound) || v.Key != "" && v.Key == c.Key // A token's claims may change in mid-call.
	return c.details == nil || hasLabels && (v.Agent == "" || Matches(v.Agent, c.Agent))
}

func (c *call) olderThan(other *call) bool {
	return c.Serial < other.Serial || c.Serial == other.Serial && c.ID < other.ID
}

func (c *call) clone() *call {
	next := *c
	next.Claims = slices.Clone(c.Claims)
	return &next
}

func (c *call) renew(now Instant) {
	c.RenewedAt = now
	c.Due = c.expiresAt()
	if c.Job != nil {
		c.Due = c.jobDue()
	}
}

func (c *call) expiresAt() Instant { return c.RenewedAt.Add(c.TTL) }

// givenUpAt returns when the ledger settles a call that stays unknown.
func (c *call) givenUpAt() Instant { return c.expiresAt().Add(unknownKeep) }

// presumedOver returns when a call that is never extended or settled must have ended. A gateway renews its leases while
// it lives, so its calls end with their lease. A job counts as running for as long as a live call could.
func (c *call) presumedOver() Instant {
	if c.Job != nil {
		return c.SentAt.Add(c.details.MaxCall)
	}
	if c.Gateway {
		return c.expiresAt()
	}
	return c.RenewedAt.Add(max(c.TTL, c.details.MaxCall))
}

// ceiling returns the money that is held for the call.
func (c *call) ceiling() Money { return c.details.Price.Cost(c.Estimate.Most()) + c.Surcharge }

func hasPhase(claims []limits.Claim, phase limits.Phase) bool {
	return slices.ContainsFunc(claims, func(c limits.Claim) bool { return c.Phase == phase })
}

// countedInput returns the input that the limits count for an open call: what an extend has stated, or else the
// prediction with its allowance for a miss. It returns nil if the plain estimate stands, or for a nil call.
func (c *call) countedInput() *Input {
	if c == nil {
		return nil
	}
	if c.KnownInput != nil {
		return c.KnownInput
	}
	for _, claim := range c.Claims {
		if input := c.Estimate.InputTokens; claim.Predicted {
			return &Input{InputTokens: input, CachedInputTokens: max(0, input-claim.Total())}
		}
	}
	return nil
}

// grantDetails are the target, pools and price that a call was granted with. They outlive any change of policy.
// Many calls share one value, which never changes.
type grantDetails struct {
	Target   string   `codec:"1" msgpack:"target"`
	Provider string   `codec:"2" msgpack:"provider,omitempty"`
	Model    string   `codec:"3" msgpack:"model"`
	Tier     int      `codec:"4" msgpack:"tier"`
	Pools    []string `codec:"5" msgpack:"pools,omitempty"`
	Price    *Price   `codec:"6" msgpack:"price,omitempty"`
	MaxCall  Millis   `codec:"7" msgpack:"max_call"`
	// Source is nil for a call that was granted in format 1, whose Price is all that there is to its bill.
	Source *priceSource `codec:"8" msgpack:"-"`

	// encoded and encodedFormat1 hold the fields above in each format, so that they are encoded only once.
	encoded, encodedFormat1 string
}

var detailsCodec = codec.For[grantDetails]()

func (d *grantDetails) encode() *grantDetails {
	d.encoded = string(detailsCodec.Append([]byte{format2Prefix}, d))
	d.encodedFormat1 = string(msgpack.Append(nil, d))
	return d
}

// decodeDetails reads and checks grant details in either format.
func decodeDetails(encoded string) (*grantDetails, error) {
	d, data := new(grantDetails), []byte(encoded)
	var err error
	if isFormat2(data) {
		err = detailsCodec.Decode(data[1:], d)
	} else {
		err = msgpack.Decode(data, d)
	}
	if d.Source != nil && (!d.Source.Terms.Valid() || !d.Source.Service.Valid()) {
		err = errors.New("a call's price is out of range")
	}
	return d.encode(), cmp.Or(err, config.ValidateBilling(d.Price, d.MaxCall))
}
