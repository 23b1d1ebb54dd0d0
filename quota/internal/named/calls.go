package named

import (
	"cmp"
	"slices"

	"github.com/quorate/quorate/quota/internal/base"
)

// Call is what the table needs to know about a call.
type Call struct {
	// Key is the id of the agent's key, or is empty. Run is empty if the call names none.
	Agent, Run, Key string
	// Labels include Bound, which are those of its key.
	Labels, Bound base.Labels
	GrantedAt     base.Instant
}

// RunName returns the name of the call's run, which is its agent's daily run if it names none.
func (c *Call) RunName() string {
	if c.Run != "" {
		return c.Run
	}
	return DailyRun(c.Agent, c.GrantedAt)
}

// ShareKey returns the agent key against whose share a new name of the call counts. A name that the key itself binds
// was chosen by an operator, and counts against none.
func (c *Call) ShareKey(label string) string {
	if c.Bound.Get(label) != "" {
		return ""
	}
	return c.Key
}

// AccountsOf returns the accounts that limit a call under the policy in force, which may be newer than the call.
func (t *Table) AccountsOf(c *Call) (accounts []Account) {
	for _, b := range t.policy.Budgets {
		var name string
		switch {
		case !isField(b.Label):
			name = c.Labels.Get(b.Label)
			for _, former := range t.labels.of(b.Label).Formers {
				if c.GrantedAt <= t.labels.of(b.Label).RenamedAt {
					name = cmp.Or(name, c.Labels.Get(former))
				}
			}
		case !b.Covers(c.Agent):
		case b.Label == base.AgentLabel:
			name = c.Agent
		default:
			name = c.RunName()
		}
		if name != "" {
			accounts = append(accounts, Account{Label: b.Label, Name: name})
		}
	}
	if t.policy.LongestRunTTL == 0 {
		return accounts
	}
	for _, profile := range t.profiles.ProfilesOf(c.Agent, c.GrantedAt) {
		if profile.PerRun != nil {
			renamed := Call{Agent: t.profiles.LaterName(c.Agent, profile, c.GrantedAt), Run: c.Run, GrantedAt: c.GrantedAt}
			accounts = append(accounts, Account{base.RunLabel, renamed.RunName(), profile.Name})
		}
	}
	return accounts
}

// Charge is what one step of a call adds to its names.
type Charge struct {
	// Shared counts for everybody. Reported is all that the agent key Reporter has reported, and counts for that key.
	// Without a Reporter the two are equal.
	Shared, Reported Amounts
	Reporter         string
	// OwnsProfile says that no other key speaks for the call's profile, whose run_limits then count Reported.
	OwnsProfile bool
	// IsSettle says that the call's names without a budget are charged too.
	IsSettle bool
}

// Charge adds to the rows of a call, and keeps its run from ending. accounts are those from AccountsOf. It never fails
// for lack of room, except that it leaves out a new name that has no budget.
func (t *Table) Charge(c *Call, accounts []Account, charge *Charge, now base.Instant) {
	// All rows are loaded before any is saved, or a row that takes over another would get the charge twice.
	opened := t.opened[:0]
	open := func(label, name string, isLimited bool) {
		if r, ok := t.open(c, label, name, isLimited, now); ok {
			opened = append(opened, openRow{label, name, r})
		}
	}
	openUnbudgeted := func(label, name string) {
		standsForIt := func(a Account) bool {
			return a.Label == label || a.Name == name && slices.Contains(t.labels.of(a.Label).Formers, label)
		}
		if !slices.ContainsFunc(accounts, standsForIt) {
			open(label, name, false)
		}
	}
	var limitsRun, budgetsRun bool
	for _, a := range accounts {
		if a.Label == base.RunLabel {
			limitsRun, budgetsRun = true, budgetsRun || a.Profile == ""
		} else {
			open(a.Label, a.Name, true)
		}
	}
	if charge.IsSettle {
		openUnbudgeted(base.AgentLabel, c.Agent)
		for label, name := range c.Labels.All() {
			openUnbudgeted(label, name)
		}
	}
	for i := range opened {
		o := &opened[i]
		t.count(&o.row, o.label, o.name, charge, now)
		t.save(o.label, o.name, &o.row, now)
	}
	t.opened = opened
	if limitsRun || charge.IsSettle {
		t.chargeRun(c, charge, limitsRun, budgetsRun, now)
	}
}

type openRow struct {
	label, name string
	row         row
}

// open loads a row that a call is about to change. It reports false for a new name without limits that has no room.
func (t *Table) open(c *Call, label, name string, isLimited bool, now base.Instant) (r row, ok bool) {
	r = t.load(label, name, now)
	isNew := r.stored.size == 0
	if isNew || isLimited && r.Unbudgeted {
		r.Key, r.Unbudgeted = c.ShareKey(label), !isLimited
	}
	return r, !isNew || isLimited || t.sizes[classOf(label, true)].Fits(r.Key, 1, t.Caps.Unbudgeted)
}

// chargeRun charges a call's run. isLimited says that some budget limits the call's run, and inBudget that the policy's
// budget for runs does. That budget counts only the calls of its own agents.
func (t *Table) chargeRun(c *Call, charge *Charge, isLimited, inBudget bool, now base.Instant) {
	name := c.RunName()
	r, ok := t.open(c, base.RunLabel, name, isLimited, now)
	if !ok {
		return
	}
	anybodyCounts := t.policy.Budget(base.RunLabel) == nil
	if inBudget || anybodyCounts {
		t.count(&r, base.RunLabel, name, charge, now)
	}
	if isLimited || anybodyCounts {
		r.ActiveAt = now
	}
	r.HasBegun = r.HasBegun || isLimited
	if c.Run == "" {
		r.EndsAt = c.GrantedAt.Midnight().Add(base.Day)
	}
	used := &charge.Shared
	if charge.OwnsProfile {
		used = &charge.Reported
	}
	t.addToPart(&r, c, used, t.HasRoom(base.RunLabel, c.Key, 1)).Last = now
	t.save(base.RunLabel, name, &r, now)
}

// count adds a charge to a loaded row, and what its key has reported beyond that to the key's own row.
func (t *Table) count(r *row, label, name string, charge *Charge, now base.Instant) {
	b := t.policy.Budget(label)
	limits := r.limits(b)
	r.charge(&charge.Shared, b, &limits)
	if charge.Reported == charge.Shared || r.Unbudgeted {
		return
	}
	excess := charge.Reported
	excess.Add(&charge.Shared, -1)
	own := t.loadExcess(r, label, name, charge.Reporter)
	own.charge(&excess, b, &limits)
	own.Key, own.Due = charge.Reporter, now.Add(base.Day)
	t.put(excessKey(label, name, charge.Reporter), &own)
	r.HasExcess = true
	for i := range kinds {
		if !kinds[i].isBucket {
			r.Excess[i] = sum(r.Excess[i], excess.of(&kinds[i]))
		}
	}
}
