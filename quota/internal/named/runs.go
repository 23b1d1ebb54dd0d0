package named

import (
	"slices"
	"strings"
	"time"

	"github.com/quorate/quorate/quota/internal/base"
	"github.com/quorate/quorate/quota/internal/compiled"
)

// A run is a name like any other, with two additions. It ends some time after its last call. And its row says which
// agent used how much, so that run_limits can count one profile's part, however the profiles have been changed since.

const (
	// defaultRunTTL is how long a run without limits is remembered, and how long one is kept in reserve after its end.
	defaultRunTTL = base.Day
	// Beyond maxAgentParts, an agent's use is added to a part for its whole profile. Beyond maxParts, it is added to a
	// part that every profile counts.
	maxAgentParts = 8
	maxParts      = 64
)

// Profiles tells which profiles of the policy stand for the agents of earlier calls.
type Profiles interface {
	// ProfilesOf returns the profile that admits an agent, and the successors of the one that did at an instant.
	ProfilesOf(agent string, at base.Instant) []*compiled.Profile
	// FormerNames returns the names that an agent had before its profile was renamed, at or after an instant.
	FormerNames(agent, profile string, since base.Instant) []string
	// LaterName reverses FormerNames.
	LaterName(agent string, profile *compiled.Profile, at base.Instant) string
}

// DailyRun names the run that an agent's calls of one UTC day share if they state none.
func DailyRun(agent string, at base.Instant) string {
	return "daily:" + agent + "/" + at.Time().Format(time.DateOnly)
}

// AgentOfDailyRun returns the agent whose daily run has this name. It reports false for any other name.
func AgentOfDailyRun(name string) (agent string, isDaily bool) {
	rest, hasPrefix := strings.CutPrefix(name, "daily:")
	slash := strings.LastIndexByte(rest, '/')
	if !hasPrefix || slash < 0 {
		return "", false
	}
	_, err := time.Parse(time.DateOnly, rest[slash+1:])
	return rest[:slash], err == nil
}

// runPart is what one agent, or all the agents of a pattern, have used of a run.
type runPart struct {
	Agent string `codec:"1"`
	// First is the grant of its first call, and Last is when one was last granted or ended.
	First  base.Instant `codec:"2"`
	Last   base.Instant `codec:"3"`
	Tokens int64        `codec:"4"`
	Spend  int64        `codec:"5"`
	// IsPattern says that Agent is a profile's pattern, and not an agent whose name happens to end in a star.
	IsPattern bool `codec:"6"`
}

// profilesOf returns the profiles whose run_limits count a part.
func (rd *reader) profilesOf(p *runPart) []*compiled.Profile {
	found := rd.profiles.ProfilesOf(p.Agent, p.First)
	if !p.IsPattern {
		return found
	}
	isWithin := func(profile *compiled.Profile) bool { return base.Matches(p.Agent, profile.Name) }
	return base.Union(found, base.Filter(rd.policy.Profiles, isWithin))
}

// usedByProfile returns what the profile of a query has used of a run.
func (rd *reader) usedByProfile(r *row, q Query) (used counts) {
	parts := r.Parts
	if q.DailyOf != "" {
		for _, former := range rd.profiles.FormerNames(q.DailyOf, q.Profile, q.At.Midnight()) {
			parts = slices.Concat(parts, rd.stored(rowKey(base.RunLabel, DailyRun(former, q.At))).Parts)
		}
	}
	isAsked := func(profile *compiled.Profile) bool { return profile.Name == q.Profile }
	tokens, spend := &used[positionOf(base.TotalTokens)], &used[positionOf(base.USD)]
	for i := range parts {
		if p := &parts[i]; slices.ContainsFunc(rd.profilesOf(p), isAsked) {
			*tokens, *spend = sum(*tokens, p.Tokens), sum(*spend, p.Spend)
		}
	}
	return used
}

// runEnds returns when each part of a run ends, and when its other counts and its settings do. While a call is open
// under one of its limits, that limit's end is after now.
func (rd *reader) runEnds(r *row, name string, now base.Instant) (parts []base.Instant, runEnd base.Instant) {
	endOf := func(b *compiled.Budget, last base.Instant) base.Instant {
		if rd.holds[Account{base.RunLabel, name, b.Profile}].calls > 0 {
			last = now
		}
		return last.Add(b.RunTTL)
	}
	if b := rd.policy.Budget(base.RunLabel); b != nil {
		runEnd = endOf(b, r.ActiveAt)
	}

	// A profile's part of a run lasts as long as any of its agents calls.
	counting, last := make([][]*compiled.Profile, len(r.Parts)), map[*compiled.Profile]base.Instant{}
	for i := range r.Parts {
		counting[i] = rd.profilesOf(&r.Parts[i])
		for _, profile := range counting[i] {
			last[profile] = max(last[profile], r.Parts[i].Last)
		}
	}
	parts = make([]base.Instant, len(r.Parts))
	for i, p := range r.Parts {
		for _, profile := range counting[i] {
			if profile.PerRun != nil {
				parts[i] = max(parts[i], endOf(profile.PerRun, last[profile]))
				runEnd = max(runEnd, endOf(profile.PerRun, r.ActiveAt))
			}
		}
		if parts[i] == 0 {
			parts[i] = p.Last.Add(defaultRunTTL)
		}
	}
	if runEnd == 0 || !r.HasBegun { // The run has no limits, or has been given its amount and has not begun.
		runEnd = max(runEnd, r.ActiveAt.Add(max(defaultRunTTL, rd.policy.LongestRunTTL)))
	}
	return parts, runEnd
}

// forgetEnded clears what has ended of a run, so that its id can be used again.
func (rd *reader) forgetEnded(r *row, name string, now base.Instant) {
	if r.stored.size == 0 || r.EndsAt != 0 {
		return
	}
	ends, runEnd := rd.runEnds(r, name, now)
	var parts []runPart
	for i, p := range r.Parts {
		if now < ends[i] {
			parts = append(parts, p)
		}
	}
	if now >= runEnd {
		*r = row{Key: r.Key, Unbudgeted: r.Unbudgeted, stored: r.stored}
	}
	r.Parts = parts
}

// addToPart adds to what a call's agent has used of a run, and returns that part. With mayGrow unset, the row
// gains no part for one agent.
func (t *Table) addToPart(r *row, c *Call, used *Amounts, mayGrow bool) *runPart {
	part := runPart{Agent: c.Agent, First: c.GrantedAt}
	find := func() int {
		isSame := func(p runPart) bool { return p.Agent == part.Agent && p.IsPattern == part.IsPattern }
		return slices.IndexFunc(r.Parts, isSame)
	}
	if find() < 0 && len(r.Parts) > 0 && (len(r.Parts) >= maxAgentParts || !mayGrow) {
		part.Agent = "*"
		if profile := t.policy.FindProfile(c.Agent); profile != nil && profile.Name != "" {
			part.Agent = profile.Name
		}
		part.IsPattern = strings.HasSuffix(part.Agent, "*")
	}
	if find() < 0 && len(r.Parts) >= maxParts {
		part.Agent, part.IsPattern = "*", true
	}
	i := find()
	if i < 0 {
		i, r.Parts = len(r.Parts), append(r.Parts, part)
	}
	p := &r.Parts[i]
	p.First = min(p.First, c.GrantedAt)
	p.Tokens, p.Spend = sum(p.Tokens, used.Tokens), sum(p.Spend, int64(used.Spend))
	return p
}

// FormerRun is what one agent or profile had used of a run when the ledger began to keep this table.
type FormerRun struct {
	// Name is empty for the agent's daily run.
	Name, Agent string
	// Last is the run's last call.
	Last base.Instant
	Used Amounts
}

// Import adds a run from before the table.
func (t *Table) Import(run FormerRun, now base.Instant) {
	c := &Call{Agent: run.Agent, Run: run.Name, GrantedAt: min(run.Last, now)}
	r, ok := t.open(c, base.RunLabel, c.RunName(), t.policy.ProfileOrDefault(run.Agent).PerRun != nil, now)
	if !ok {
		return
	}
	r.charge(&run.Used, nil, &compiled.NoLimits)
	p := t.addToPart(&r, c, &run.Used, true)
	p.IsPattern = p.IsPattern || strings.HasSuffix(p.Agent, "*")
	p.Last, r.ActiveAt = max(p.Last, run.Last), max(r.ActiveAt, run.Last)
	r.HasBegun = !r.Unbudgeted
	if run.Name == "" {
		r.EndsAt = now.Midnight().Add(base.Day)
	}
	t.save(base.RunLabel, c.RunName(), &r, now)
}
