package quota

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/quorate/quorate/provider/billing"
	"github.com/quorate/quorate/quota/internal/base"
)

// These bound what one batch or operation may hold.
const (
	MaxBatch  = 1000 // operations in a Batch
	MaxGauges = 8    // in a Reply
	// MaxAffinityKeys bounds Op.AffinityKeys, GatewayRequest.Follows and GatewayRequest.Exclude.
	MaxAffinityKeys = 16
)

// Batch is operations that are applied in order, at one instant.
type Batch struct {
	Ops []Op `codec:"1" msgpack:"o"`
	// Atomic grants every reserve or none. Its calls take their slots only as each starts.
	Atomic bool `codec:"2" msgpack:"a,omitempty"`
	// Wait is how long a lone reserve or start, or an atomic batch, may queue. With nil it is the agent's default.
	// The ledger never reads it, and it is not logged.
	Wait *Millis `codec:"-" msgpack:"-"`
	// Basis numbers the policy and pauses under which the leader quoted the batch. Apply answers Requote if it is stale.
	Basis uint64 `codec:"3" msgpack:"-"`
	// QuoteAll makes the leader quote a reserve on all its targets, even where the best one would do.
	QuoteAll bool `codec:"-" msgpack:"-"`
}

// Verb is a step in a reservation's life.
type Verb uint8

// The verbs. Their numbers are stored, so add new ones at the end.
const (
	Reserve Verb = iota + 1
	Start
	Extend
	Settle
	Release
)

// Op is one step for one reservation.
type Op struct {
	Verb Verb   `codec:"1" msgpack:"v"`
	ID   string `codec:"2" msgpack:"i"`
	// Request goes with Reserve.
	Request *Request `codec:"3" msgpack:"r,omitempty"`
	// Report goes with Settle. Without one, the call is charged its estimate.
	Report *Report `codec:"4" msgpack:"s,omitempty"`
	// TTL goes with Extend. Unless it is 0, it replaces the length of the lease.
	TTL Millis `codec:"5" msgpack:"t,omitempty"`
	// Input goes with Extend, as soon as the provider has stated it. It corrects the limits on tokens.
	Input *Input `codec:"6" msgpack:"-"`
	// Began goes with Extend, and says that the reply has begun. An Input implies that.
	Began bool `codec:"7" msgpack:"-"`
	// Owner, if set, is a name or a pattern that the call's agent must match.
	Owner string `codec:"8" msgpack:"n,omitempty"`
	// Takeover goes with Start.
	Takeover *Takeover `codec:"9" msgpack:"p,omitempty"`
	// AffinityKeys go with Extend and Settle. They hash the ids in the reply that a later call may follow up on.
	AffinityKeys []AffinityKey `codec:"10,fixed" msgpack:"m,omitempty"`

	// Only the leader sets the next four fields.

	// Behind goes with Reserve and Start.
	Behind *Behind `codec:"11" msgpack:"b,omitempty"`
	// Waited is how long the call has queued, and is above 0 if it has queued at all. After a provider's wait such calls
	// are released gradually.
	Waited Millis `codec:"12" msgpack:"w,omitempty"`
	// MayWait is how much longer the call can queue. Only quoting reads it.
	MayWait Millis `codec:"-" msgpack:"-"`
	// Quote goes with Reserve, Settle and a Takeover.
	Quote *Quote `codec:"13" msgpack:"-"`

	// Key is the id of the agent's key that sent the operation. It is empty for an admin, for the node itself, and when
	// keys are off.
	Key string `codec:"14" msgpack:"-"`
	// FromGateway says that a node's gateway sent the operation, so its report is trusted. No API request can set it.
	FromGateway bool `codec:"15" msgpack:"-"`
	// Bound holds the labels of the caller's key or token. A reserve carries them, whatever labels it states, and any
	// other step is confined to the calls that carry them.
	Bound Labels `codec:"16" msgpack:"-"`
	// Object goes with the gateway's Extend or Settle, and is what the provider has stored for the call. It binds a job.
	Object *Object `codec:"17" msgpack:"-"`
}

// NeedsVersion2 reports whether the operation would allow too much, or charge wrongly, without what format 1 lacks.
func (op Op) NeedsVersion2() bool {
	return op.isOfJob() || op.Request != nil && op.Request.gateway().Account != ""
}

func (op *Op) isOfJob() bool {
	return op.Request != nil && op.Request.Job != nil || op.Report != nil && op.Report.Results != nil
}

// checkObject refuses an object that is out of range, and what only the gateway may send.
func (op *Op) checkObject() error {
	switch {
	case !op.FromGateway && (op.Object != nil || op.isOfJob()):
		return errors.New("only the gateway handles stored objects, batches and background responses")
	case op.Object != nil:
		return op.Object.Check()
	default:
		return nil
	}
}

// reporter returns the agent key that reported the operation's usage. It is empty for the gateway or an admin.
func (op *Op) reporter() string {
	if op.FromGateway {
		return ""
	}
	return op.Key
}

func (op *Op) sender() Viewer { return Viewer{Key: op.Key, Agent: op.Owner, Bound: op.Bound} }

// Behind names the limits for which other calls are queued ahead. Of those, a call gets only its profile's guarantee.
type Behind struct {
	Limits []LimitID `codec:"1" msgpack:"l"`
	// Position is the place that the call would have in the queue, counting from 1.
	Position int `codec:"2" msgpack:"p"`
}

// Report says how a call ended. A nil count was not reported, and its estimate stands.
type Report struct {
	// InputTokens includes the cache reads and writes, and OutputTokens includes reasoning.
	InputTokens       *int64 `codec:"1" msgpack:"i,omitempty"`
	OutputTokens      *int64 `codec:"2" msgpack:"o,omitempty"`
	CachedInputTokens int64  `codec:"3" msgpack:"c,omitempty"`
	CacheWriteTokens  int64  `codec:"4" msgpack:"w,omitempty"`
	// CacheWrite1hTokens is the part of CacheWriteTokens that is kept for an hour.
	CacheWrite1hTokens int64   `codec:"5" msgpack:"h,omitempty"`
	Failure            Failure `codec:"6" msgpack:"f,omitempty"`
	// Reply is what the provider said, if the caller passed that on.
	Reply *Reply `codec:"7" msgpack:"r,omitempty"`
	// Details are what the reply or the caller says about the bill, beyond the counts.
	Details *billing.Details `codec:"8" msgpack:"-"`
	// OutputUnseen says that the provider may have written more than OutputTokens, up to all that it was allowed.
	OutputUnseen bool `codec:"9" msgpack:"-"`
	// Results is the bill of a job, which a JobMeter has worked out. The counts are then the sums of its requests'.
	Results *Results `codec:"10" msgpack:"-"`
}

// Check refuses an operation that no ledger could accept in any state. A handler calls it so that such an operation
// never travels to the leader, and Apply calls it again.
func (op Op) Check() *Refusal {
	if err := checkID(op.ID); err != nil {
		return refuse(Invalid, "", "%v", err)
	}
	if err := cmp.Or(op.checkFields(), op.checkObject(), op.Bound.Check(MaxLabels)); err != nil {
		return refuse(Invalid, op.ID, "%v", err)
	}
	return nil
}

func checkAtomic(ops []Op) *Refusal {
	seen := make(map[string]bool, len(ops))
	for _, op := range ops {
		if refusal := op.Check(); refusal != nil {
			return refusal
		}
		if op.Verb != Reserve {
			return refuse(Invalid, op.ID, "an atomic batch takes only reserves; send other steps in a plain batch")
		}
		if seen[op.ID] {
			return refuse(Invalid, op.ID, "the id %q stands twice in the batch; give each call its own", op.ID)
		}
		seen[op.ID] = true
	}
	return nil
}

func (op *Op) checkFields() error {
	hasStrayField := (op.Request != nil) != (op.Verb == Reserve) ||
		op.Report != nil && op.Verb != Settle ||
		op.Takeover != nil && op.Verb != Start ||
		(op.TTL != 0 || op.Input != nil || op.Began) && op.Verb != Extend ||
		(len(op.AffinityKeys) > 0 || op.Object != nil) && op.Verb != Extend && op.Verb != Settle
	hasBadTakeover := op.Takeover != nil && (op.Takeover.Token == 0 || !base.Within(MaxLease, op.Takeover.Lease))
	switch {
	case op.Verb < Reserve || op.Verb > Release:
		return errors.New("op must be reserve, start, extend, settle or release")
	case hasStrayField:
		return errors.New("the operation's fields belong to another step")
	case hasBadTakeover || len(op.AffinityKeys) > MaxAffinityKeys:
		return errors.New("the gateway's part of the operation is out of range")
	case op.Request != nil:
		return op.Request.check()
	case op.Report != nil:
		return op.Report.check()
	case op.Takeover != nil && op.Takeover.Request != nil:
		return op.Takeover.Request.check()
	default:
		return cmp.Or(checkRange("ttl_ms", op.TTL, MaxLease), checkInput(op.Input))
	}
}

func checkInput(in *Input) error {
	if in == nil {
		return nil
	}
	report := Report{
		InputTokens: &in.InputTokens, CachedInputTokens: in.CachedInputTokens,
		CacheWriteTokens: in.CacheWriteTokens, CacheWrite1hTokens: in.CacheWrite1hTokens,
	}
	return report.check()
}

func (r *Report) check() error {
	input, output := valueOr(r.InputTokens, 0), valueOr(r.OutputTokens, 0)
	if err := cmp.Or(
		checkRange("input_tokens", input, MaxTokens),
		checkRange("output_tokens", output, MaxTokens),
		checkRange("cached_input_tokens", r.CachedInputTokens, MaxTokens),
		checkRange("cache_write_tokens", r.CacheWriteTokens, MaxTokens),
		checkRange("cache_write_1h_tokens", r.CacheWrite1hTokens, MaxTokens),
	); err != nil {
		return err
	}
	cache := r.CachedInputTokens + r.CacheWriteTokens
	switch {
	case !slices.Contains(failures, r.Failure):
		return errors.New("failure must be not_sent, unreachable, timeout, connection or cancelled")
	case r.InputTokens != nil && cache > input:
		return fmt.Errorf("cached_input_tokens and cache_write_tokens (%d together) exceed input_tokens (%d), "+
			"which must include them", cache, input)
	case r.CacheWrite1hTokens > r.CacheWriteTokens:
		return errors.New("cache_write_1h_tokens exceeds cache_write_tokens, which must include it")
	case r.Failure.Unsent() && input+output+cache > 0:
		return fmt.Errorf("failure is %s, but tokens are reported; leave out one or the other", r.Failure)
	case r.Failure.Unsent() && r.Reply != nil:
		return fmt.Errorf("failure is %s, but there is a response; leave out one or the other", r.Failure)
	case r.Failure.Unsent() && r.Details != nil && (r.Details.Stated != nil || len(r.Details.Items) > 0):
		return fmt.Errorf("failure is %s, but a cost is reported; leave out one or the other", r.Failure)
	case !r.Details.Valid():
		return fmt.Errorf("usd, model, service_tier or items is out of range; a settle may have %d items, "+
			"whose names are at most %d printable ASCII characters", billing.MaxItems, billing.MaxNameBytes)
	case !r.Results.valid() || r.Results != nil && r.Failure != "":
		return errors.New("the results of the job are out of range")
	case r.Reply != nil && !isValidReply(r.Reply):
		return errors.New("the reading of the response is out of range")
	}
	return nil
}

var classes = []Class{
	ClassOK, ClassRateLimited, ClassTooLarge, ClassQuotaExhausted, ClassOverloaded, ClassAuth, ClassInvalid,
	ClassServerError,
}

func isValidReply(r *Reply) bool {
	for _, g := range r.Gauges {
		isRate := g.Kind.Resource() == Requests || g.Kind.Resource().IsTokens() && g.Kind != TotalTokens
		if !isRate || !base.Within(MaxCount, g.Limit, g.Remaining, g.Rounding) || g.Limit > 0 && g.Remaining > g.Limit {
			return false
		}
	}
	return slices.Contains(classes, r.Class) && base.Within(MaxPause, r.Wait) && len(r.Gauges) <= MaxGauges
}

func checkID(id string) error {
	valid := id != "" && len(id) <= MaxNameBytes
	for i := 0; valid && i < len(id); i++ {
		c := id[i]
		isAlphanumeric := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9'
		valid = isAlphanumeric || i > 0 && strings.IndexByte("._:-", c) >= 0
	}
	if !valid {
		return errors.New("id must be 1 to 128 letters, digits and any of . _ : -, and begin with a letter or digit")
	}
	return nil
}

func checkRange[T ~int | ~int64](field string, value, most T) error {
	if value < 0 || value > most {
		return fmt.Errorf("%s is %d; it must be between 0 and %d", field, value, most)
	}
	return nil
}

func checkName(field, name string) error {
	if len(name) > MaxNameBytes || !base.IsPrintable(name) {
		return fmt.Errorf("%s must be at most %d bytes of printable text", field, MaxNameBytes)
	}
	return nil
}

// checkPattern refuses a star that Matches would take for an ordinary character.
func checkPattern(pattern string) error {
	if strings.Contains(strings.TrimSuffix(pattern, "*"), "*") {
		return errors.New("an agent's pattern may have one star, at its end")
	}
	return nil
}

func valueOr(count *int64, absent int64) int64 {
	if count == nil {
		return absent
	}
	return *count
}
