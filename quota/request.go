package quota

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/cespare/xxhash/v2"

	"github.com/quorate/quorate/provider/billing"
	"github.com/quorate/quorate/provider/promptcache"
	"github.com/quorate/quorate/quota/internal/base"
	"github.com/quorate/quorate/quota/internal/varint"
)

// DefaultTTL is the life of a grant, and the lease of a started call, when the request names none.
const DefaultTTL = 30 * Second

// Request asks for a reservation. It holds the fields as the caller sent them, so nil and 0 mean absent.
//
// A new field needs an unused codec number, the tag msgpack:"-", and a line in each of check and fingerprint below.
// To store it with the reservation, see call.go.
type Request struct {
	Agent           string `codec:"1" msgpack:"a"`
	Route           string `codec:"2" msgpack:"r"`
	InputTokens     *int64 `codec:"3" msgpack:"i,omitempty"`
	OutputTokens    int64  `codec:"4" msgpack:"o,omitempty"`
	MaxOutputTokens *int64 `codec:"5" msgpack:"m,omitempty"`
	TTL             Millis `codec:"6" msgpack:"t,omitempty"`
	// Start starts the call as it is granted.
	Start bool `codec:"7" msgpack:"s,omitempty"`
	// Priority can lower the agent's priority, and never raises it.
	Priority Priority `codec:"8" msgpack:"p,omitempty"`
	MaxTier  int      `codec:"9" msgpack:"x,omitempty"`
	Region   string   `codec:"10" msgpack:"g,omitempty"`
	Run      string   `codec:"11" msgpack:"u,omitempty"`
	// Attempt is above 1 for a retry.
	Attempt int `codec:"12" msgpack:"n,omitempty"`
	// A call of a Session prefers the target that the session last had. With Pin it takes no other.
	Session string `codec:"13" msgpack:"e,omitempty"`
	Pin     bool   `codec:"14" msgpack:"k,omitempty"`
	// Format rules out the targets that the gateway cannot reach in that format.
	Format  Format          `codec:"15" msgpack:"f,omitempty"`
	Gateway *GatewayRequest `codec:"16" msgpack:"y,omitempty"`
	// CachedInputTokens is the part of InputTokens that the caller expects its session's target to have cached.
	// The gateway sends a Prompt instead, from which the leader predicts that.
	CachedInputTokens *int64              `codec:"17" msgpack:"-"`
	Prompt            *promptcache.Prompt `codec:"18" msgpack:"-"`
	// Model chooses among the models of a target that serves many.
	Model string `codec:"19" msgpack:"-"`
	// USD is the cost that the caller states for the call. At least that is held, and it is charged unless the settle
	// states another.
	USD *Money `codec:"20" msgpack:"-"`
	// Bounds describe the request to the provider, so that the leader can hold the most that it may cost.
	Bounds *billing.Bounds `codec:"21" msgpack:"-"`
	// ServiceTier is the provider's tier that the call will ask for, if Bounds names none.
	ServiceTier string `codec:"22" msgpack:"-"`
	// Labels say on whose behalf the call is made, for budgets and reports.
	Labels Labels `codec:"23" msgpack:"-"`
	// Hash is a hash of the request's content, or 0. A circuit breaker recognises a resent request by it.
	Hash uint64 `codec:"25,fixed" msgpack:"-"`
	// Job is set for a batch or a background response. Only the gateway may set it.
	Job *JobRequest `codec:"26" msgpack:"-"`
}

// GatewayRequest is what the gateway adds to a reserve. The estimate of such a reserve is always calibrated.
type GatewayRequest struct {
	// Exclude names the targets that earlier attempts have tried.
	Exclude []string `codec:"1" msgpack:"x,omitempty"`
	// OpenEnded says that the call has no output ceiling, and MaxOutputTokens is only a default.
	OpenEnded bool `codec:"2" msgpack:"o,omitempty"`
	// Follows names the earlier replies that the request refers to. Unless it is translated, it must go to the
	// account of the first known one.
	Follows []AffinityKey `codec:"3,fixed" msgpack:"f,omitempty"`
	// Continues says that the provider adds that earlier call's input and output to this call's input.
	Continues bool `codec:"4" msgpack:"c,omitempty"`
	// Shape is a hash that is the same for requests which use the same features, whatever their text.
	Shape uint64 `codec:"5,fixed" msgpack:"-"`
	// Translations let the call go to targets that do not speak its API. Skipped rules out targets of any format.
	Translations []Translation `codec:"6" msgpack:"-"`
	Skipped      []Skip        `codec:"7" msgpack:"-"`
	// FollowsModel says that Follows names signatures of a model's thinking, which do not belong to one account. The call
	// then keeps to the targets of that model, if its route has any.
	FollowsModel bool `codec:"8" msgpack:"-"`
	// Account, if set, keeps the call to the targets on one account, because it names an object that is stored there.
	Account Account `codec:"10" msgpack:"-"`
}

var noGateway = new(GatewayRequest)

func (r *Request) gateway() *GatewayRequest { return cmp.Or(r.Gateway, noGateway) }

func (r *Request) estimate() Estimate {
	return Estimate{
		InputTokens: valueOr(r.InputTokens, 0), OutputTokens: r.OutputTokens,
		MaxOutputTokens: valueOr(r.MaxOutputTokens, r.OutputTokens),
	}
}

// Repeats reports whether r equals other in all that fingerprint covers, so that both may have one id.
func (r *Request) Repeats(other *Request) bool { return r.fingerprint() == other.fingerprint() }

// fingerprint tells a repeated request from a different one under the same id. It leaves out cache predictions,
// bounds, and the gateway's part, which comes only under an id that its node has just made.
// Fingerprints are stored, so a new field must add bytes only when it is set.
func (r *Request) fingerprint() uint64 {
	buf := varint.AppendText(make([]byte, 0, 128), r.Agent, r.Route, string(r.Priority), r.Region, r.Run)
	buf = varint.Append(buf, valueOr(r.InputTokens, -1)+1, valueOr(r.MaxOutputTokens, -1)+1)
	buf = varint.Append(buf, r.OutputTokens, int64(r.TTL), int64(r.MaxTier), int64(r.Attempt))
	if r.Start {
		buf = append(buf, 's')
	}
	if r.Session != "" {
		buf = varint.Append(varint.AppendText(append(buf, 'e'), r.Session), base.Bit(r.Pin))
	}
	if r.Format != "" {
		buf = varint.AppendText(append(buf, 'f'), string(r.Format))
	}
	if r.Model != "" || r.ServiceTier != "" {
		buf = varint.AppendText(append(buf, 'm'), r.Model, r.ServiceTier)
	}
	if r.USD != nil {
		buf = varint.Append(append(buf, 'u'), int64(*r.USD))
	}
	if r.Labels != "" {
		buf = varint.AppendText(append(buf, 'l'), string(r.Labels))
	}
	if r.Job != nil {
		buf = varint.AppendText(append(buf, 'j'), string(r.Job.Kind), r.Job.ID)
	}
	return xxhash.Sum64(buf)
}

// conversation returns a hash that all calls of a conversation on one route share, or 0 if there is no conversation.
func (r *Request) conversation() uint64 {
	var prompt uint64
	if r.Prompt != nil && r.Session == "" {
		prompt = r.Prompt.Conversation
	}
	if r.Session == "" && prompt == 0 {
		return 0
	}
	return cmp.Or(xxhash.Sum64String(r.Agent+"\x00"+r.Route+"\x00"+r.Session)^prompt, 1)
}

func (r *Request) check() error {
	switch {
	case r.Agent == "":
		return errors.New("agent is missing: say who is calling")
	case r.Route == "":
		return errors.New("route is missing: name a route or a target of the policy")
	case r.Priority != "" && r.Priority.Weight() == 0:
		return errors.New("priority must be critical, high, normal or low")
	case max(len(r.gateway().Exclude), len(r.gateway().Follows)) > MaxAffinityKeys:
		return errors.New("the gateway's part of the request is out of range")
	case r.USD != nil && !base.Within(MaxMoney, *r.USD):
		return fmt.Errorf("usd is %v; it must be between 0 and %v", *r.USD, MaxMoney)
	case !billing.IsName(r.ServiceTier):
		return fmt.Errorf("service_tier must be at most %d printable ASCII characters", billing.MaxNameBytes)
	case !r.Bounds.Valid():
		return fmt.Errorf("bounds is out of range; each of its lists may have %d entries, "+
			"whose names are at most %d printable ASCII characters", billing.MaxItems, billing.MaxNameBytes)
	case r.Pin && r.Session == "":
		return errors.New("pin needs a session: it keeps that session on the target that it last had")
	}
	const maxTierOrAttempt = 1_000_000
	e := r.estimate()
	err := cmp.Or(
		checkName("agent", r.Agent), checkName("route", r.Route), checkName("run", r.Run), checkName("region", r.Region),
		checkName("session", r.Session), checkName("format", string(r.Format)), checkName("model", r.Model),
		checkRange("input_tokens", e.InputTokens, MaxTokens),
		checkRange("output_tokens", e.OutputTokens, MaxTokens),
		checkRange("max_output_tokens", e.MaxOutputTokens, MaxTokens),
		checkRange("ttl_ms", r.TTL, MaxLease),
		checkRange("max_tier", r.MaxTier, maxTierOrAttempt),
		checkRange("attempt", r.Attempt, maxTierOrAttempt),
		r.checkCachedInput(), checkPrompt(r.Prompt), r.Labels.Check(MaxLabels), r.gateway().checkTranslations(),
		r.Job.check(r), checkName("account", string(r.gateway().Account)),
	)
	if err == nil && e.MaxOutputTokens < e.OutputTokens {
		return fmt.Errorf("max_output_tokens (%d) is below output_tokens (%d); "+
			"it is the ceiling, so raise it or expect less", e.MaxOutputTokens, e.OutputTokens)
	}
	return err
}

func (r *Request) checkCachedInput() error {
	switch {
	case r.CachedInputTokens == nil:
		return nil
	case r.InputTokens == nil:
		return errors.New("cached_input_tokens needs input_tokens, which must include it")
	case *r.CachedInputTokens > *r.InputTokens:
		return fmt.Errorf("cached_input_tokens (%d) exceeds input_tokens (%d), which must include it",
			*r.CachedInputTokens, *r.InputTokens)
	default:
		return checkRange("cached_input_tokens", *r.CachedInputTokens, MaxTokens)
	}
}

func checkPrompt(prompt *promptcache.Prompt) error {
	if prompt == nil {
		return nil
	}
	if len(prompt.Prefixes) > promptcache.MaxPrefixes {
		return fmt.Errorf("the prompt has %d prefixes; it may have at most %d",
			len(prompt.Prefixes), promptcache.MaxPrefixes)
	}
	var previous int64
	for i, prefix := range prompt.Prefixes {
		if prefix.Tokens < previous || prefix.Tokens > MaxTokens {
			return fmt.Errorf("prefix %d of the prompt has %d tokens; it must have between %d and %d",
				i, prefix.Tokens, previous, int64(MaxTokens))
		}
		if prefix.Kind > promptcache.LongBreakpoint {
			return fmt.Errorf("prefix %d of the prompt is of the unknown kind %d", i, prefix.Kind)
		}
		previous = prefix.Tokens
	}
	return nil
}
