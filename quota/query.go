package quota

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/quorate/quorate/quota/internal/ids"
	"github.com/quorate/quorate/quota/internal/limits"
)

// maxScan bounds the calls that one List looks at, and so how long it keeps Apply waiting.
const maxScan = 2000

// Open counts the reservations that are reserved, started or unknown.
func (l *Ledger) Open() int { return len(l.calls.open) }

// OpenIn counts the open reservations in one state.
func (l *Ledger) OpenIn(state State) int { return int(l.calls.inState[state]) }

// Reservation returns the reservation of an id, or a refusal.
func (l *Ledger) Reservation(id string) Result { return l.ReservationOf(Viewer{}, id) }

// ReservationOf is Reservation for a caller who may see only its own calls.
func (l *Ledger) ReservationOf(v Viewer, id string) Result {
	if err := checkID(id); err != nil {
		return Result{Refusal: refuse(Invalid, "", "%v", err)}
	}
	c := l.calls.find(id)
	switch {
	case c == nil:
		return Result{Refusal: notFound(id)}
	case !c.belongsTo(v):
		return Result{Refusal: notYours(id)}
	default:
		return Result{Reservation: c.reservation()}
	}
}

// OriginOf returns the target whose reply had an affinity key, or "" if that is not known.
func (l *Ledger) OriginOf(key AffinityKey) string {
	return l.hints.Sessions.OriginOf([]AffinityKey{key}).Target
}

// Filter selects reservations. An empty field selects all.
type Filter struct {
	States []State
	// Agent may end in a star.
	Agent, Pool, Run string
	// Labels are pairs that a call must all have.
	Labels Labels
	// Jobs selects only the reservations of batches and background responses.
	Jobs bool
	// Viewer is who asks.
	Viewer Viewer
}

func (f Filter) selects(c *call) bool {
	return (len(f.States) == 0 || slices.Contains(f.States, c.State)) &&
		(f.Agent == "" || Matches(f.Agent, c.Agent)) &&
		(f.Viewer.Agent == "" || c.details != nil && c.belongsTo(f.Viewer)) &&
		(f.Run == "" || f.Run == c.Run) && c.Labels.Includes(f.Labels) && (!f.Jobs || c.Job != nil) &&
		(f.Pool == "" || c.details != nil && slices.Contains(c.details.Pools, f.Pool))
}

func (f Filter) wantsEnded() bool {
	return len(f.States) == 0 || slices.ContainsFunc(f.States, func(s State) bool { return !s.isOpen() })
}

// List returns up to most reservations that the filter selects: the open ones, oldest first, and then the ended ones.
// It may return fewer, or none, along with a cursor from which to go on. At the end the cursor is empty.
func (l *Ledger) List(f Filter, cursor string, most int) (found []Reservation, next string, refusal *Refusal) {
	// A cursor names the first call that has not been looked at, as "open.SERIAL" or "ended.POSITION".
	table, digits, _ := strings.Cut(cmp.Or(cursor, "open.0"), ".")
	from, err := strconv.ParseUint(digits, 10, 64)
	if err != nil || table != "open" && table != "ended" {
		return nil, "", refuse(Invalid, "", "cursor is not one that a page gave; leave it out to start again")
	}
	if err := checkPattern(f.Agent); err != nil {
		return nil, "", refuse(Invalid, "", "%v", err)
	}
	scanned := 0
	isDone := func() bool { return len(found) >= most || scanned >= maxScan }
	scan := func(c *call) {
		scanned++
		if f.selects(c) {
			found = append(found, *c.reservation())
		}
	}

	if table == "open" {
		for c := range l.calls.openFrom(from) {
			if isDone() {
				return found, fmt.Sprintf("open.%d", c.Serial), nil
			}
			scan(c)
		}
		from = 0
	}
	if f.wantsEnded() {
		for position, record := range l.calls.ended.From(ids.Position(from)) {
			if isDone() {
				return found, fmt.Sprintf("ended.%d", position), nil
			}
			scan(mustDecodeEnded(record))
		}
	}
	return found, "", nil
}

// Holder is what one agent's open calls have of a limit.
type Holder struct {
	Agent  string `codec:"1" msgpack:"agent"`
	Calls  int    `codec:"2" msgpack:"calls"`
	Amount int64  `codec:"3" msgpack:"amount"`
}

// Holders returns, for each wanted limit, its largest holders, up to most. It looks at the newest 20,000 open calls.
func (l *Ledger) Holders(wanted []LimitID, most int) map[LimitID][]Holder {
	tallies := map[*limits.Counter]*holderTally{}
	for _, id := range wanted {
		if counter := l.policy.Limits.Counter(id); counter != nil {
			tallies[counter] = &holderTally{positions: map[string]int{}}
		}
	}
	scanned := 0
	for c := range l.calls.newestFirst {
		if len(tallies) == 0 || scanned == 10*maxScan {
			break
		}
		scanned++
		for counter, claim := range l.policy.Limits.Each(c.Claims) {
			if tally := tallies[counter]; tally != nil && claim.Phase != limits.Inactive && claim.Amount > 0 {
				tally.add(c, claim.Amount)
			}
		}
	}
	holders := map[LimitID][]Holder{}
	for counter, tally := range tallies {
		slices.SortStableFunc(tally.holders, func(a, b Holder) int { return cmp.Compare(b.Amount, a.Amount) })
		holders[counter.ID()] = tally.holders[:min(len(tally.holders), most)]
	}
	return holders
}

type holderTally struct {
	holders   []Holder
	positions map[string]int // of each agent in holders
	last      *call          // A call may have several claims on a limit, and counts once.
}

func (t *holderTally) add(c *call, amount int64) {
	if _, seen := t.positions[c.Agent]; !seen {
		t.positions[c.Agent] = len(t.holders)
		t.holders = append(t.holders, Holder{Agent: c.Agent})
	}
	holder := &t.holders[t.positions[c.Agent]]
	holder.Amount += amount
	if c != t.last {
		holder.Calls++
	}
	t.last = c
}

// Headroom returns what is left of the named pool, or of every pool if the name is empty.
func (l *Ledger) Headroom(name string) ([]PoolHeadroom, *Refusal) {
	if pool := l.policy.Limits.Pool(name); pool != nil {
		return []PoolHeadroom{pool.Headroom(l.now)}, nil
	}
	if name != "" {
		return nil, l.CheckPool(nil, name)
	}
	all := make([]PoolHeadroom, len(l.policy.Config.Pools))
	for i, pool := range l.policy.Config.Pools {
		all[i] = l.policy.Limits.Pool(pool.Name).Headroom(l.now)
	}
	return all, nil
}

// Sharing describes how profiles share a limit. It reports false for an unknown limit or a calendar limit.
func (l *Ledger) Sharing(id LimitID) (Sharing, bool) {
	if m := l.policy.Limits.Limit(id); m != nil && m.Divisible() {
		return m.Sharing(), true
	}
	return Sharing{}, false
}

// Contended returns the limits that the leader has divided into allowances.
func (l *Ledger) Contended() (contended []LimitID) {
	for _, m := range l.policy.Limits.All() {
		if m.Contended() {
			contended = append(contended, m.ID())
		}
	}
	return contended
}

// Health is what the ledger knows about its providers.
type Health struct {
	Targets []TargetHealth
	// Limits holds each adaptive limit, and each that a provider has lowered. Their From is 0.
	Limits []Resize
	// Pauses are the operators', oldest first. The slice belongs to the ledger, so do not change it.
	Pauses []Pause
}

// TargetHealth is the state of one target. The target takes calls if it is not Paused and has no Blocks.
type TargetHealth struct {
	Name, Provider, Model, Region string
	Paused                        bool
	Blocks                        []ProviderBlock
	// Latency is the moving average of the length of its successful calls, or 0 if it has had none recently.
	Latency Millis
	// DistrustsHints says that recent cache predictions have all missed, so no call counts on a hit.
	DistrustsHints bool
}

// Health returns what the ledger knows about its providers.
func (l *Ledger) Health() Health {
	h := Health{Pauses: l.pauses.all}
	for _, t := range l.policy.Targets {
		h.Targets = append(h.Targets, TargetHealth{
			Name: t.Name, Provider: t.Provider, Model: t.Model, Region: t.Region,
			Paused: l.pauses.onTarget(t) != nil || l.pauses.byScope[Scope{Kind: Everything}] != nil,
			Blocks: l.health.BlocksOn(t), Latency: l.health.Latency(t).Usual(l.now),
			DistrustsHints: l.hints.Caches.DistrustsHints(t.Name, l.now),
		})
	}
	for _, m := range l.policy.Limits.All() {
		h.Limits = append(h.Limits, m.Resizes(l.now)...)
	}
	return h
}

// Excesses returns, by agent key, the last day's reported usage beyond what the key's calls could have used.
func (l *Ledger) Excesses() []Excess { return l.health.Reporters.Excesses(l.now) }
