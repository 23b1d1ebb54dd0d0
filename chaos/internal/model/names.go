package model

import (
	"fmt"
	"hash/maphash"
	"slices"
	"strings"

	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/chaos/internal/history"
)

// nameAmounts holds an amount for each limit that a name can have, whether it has that limit or not.
type nameAmounts [nameLimitCount]int64

// An account is the state of one name. That of a name never seen has only the name.
type account struct {
	name history.Name
	plan string
	own  NameLimits
	// held is what open calls count. used is what settled calls count, in the period that is running.
	held, used, credit nameAmounts
	// day is the ledger's day for which used and credit stand.
	day int
}

// account returns a name's account, without what belonged to an earlier day.
func (l Ledger) account(name history.Name) account {
	a, _ := l.accounts.find(name.String())
	for k := range nameLimitCount {
		if k.isDaily() && a.day != l.day {
			a.used[k], a.credit[k] = 0, 0
		}
	}
	a.name, a.day = name, l.day
	return a
}

func (l Ledger) withAccount(a account) Ledger {
	before, known := l.accounts.find(a.name.String())
	if known {
		l.hash ^= maphash.Comparable(hashSeed, before)
	}
	l.hash ^= maphash.Comparable(hashSeed, a)
	l.accounts = l.accounts.with(a.name.String(), a)
	return l
}

// limitsOf returns the limits of an account with its credits, and 0 for each that it lacks.
func (l Ledger) limitsOf(a account) NameLimits {
	limits := l.policy.Budgets[a.name.Label].sizes(a.plan, a.own)
	for k, size := range limits {
		if size > 0 {
			limits[k] += a.credit[k]
		}
	}
	return limits
}

// nameCounts returns what a call counts for each of its names. Its most tokens and money are held until the settle. Its
// request is used from the start on, even if it is then given up as not_sent.
func (c call) nameCounts(target Target) (held, used nameAmounts) {
	switch c.state {
	case wire.Reserved, wire.Started:
		tokens, money := c.reserve.Input+c.reserve.MaxOutput, target.hold(c.reserve).total
		held = nameAmounts{Concurrency: 1, RPD: 1, TPD: tokens, Tokens: tokens, USDPerDay: money, USD: money}
	case wire.Settled:
		tokens := c.usage.Input + c.usage.Output
		used = nameAmounts{TPD: tokens, Tokens: tokens, USDPerDay: c.cost, USD: c.cost}
	}
	if c.state == wire.Reserved && c.slotless {
		held[Concurrency] = 0
	}
	if c.state == wire.Started {
		held[RPD] = 0
	}
	used[RPD] = c.requests
	return held, used
}

// withNameCounts returns the ledger after a call has changed. What the change charges belongs to this day.
func (l Ledger) withNameCounts(before, after call) Ledger {
	for _, name := range after.reserve.Names() {
		target := l.policy.Targets[after.target]
		heldBefore, usedBefore := before.nameCounts(target)
		held, used := after.nameCounts(target)
		a := l.account(name)
		for k := range nameLimitCount {
			a.held[k] += held[k] - heldBefore[k]
			a.used[k] += used[k] - usedBefore[k]
		}
		l = l.withAccount(a)
	}
	return l
}

// nameShortages returns the limits of its names that have no room for what a call needs.
func (l Ledger) nameShortages(c call, need nameAmounts) (short []shortage) {
	for _, name := range c.reserve.Names() {
		a := l.account(name)
		if l.beforeIdle != nil { // What the earlier steps of a batch hold still counts.
			for k, givenBack := range l.beforeIdle.account(name).held {
				a.held[k] -= givenBack
			}
		}
		limits := l.limitsOf(a)
		for k := range nameLimitCount {
			if limits[k] > 0 && need[k] > 0 && a.used[k]+a.held[k]+need[k] > limits[k] {
				short = append(short, shortage{name.String(), k.String(), k.refusal(limits[k], a.used[k], need[k])})
			}
		}
	}
	return short
}

// refusal returns the code for a need that a limit has no room for.
func (k NameLimit) refusal(limit, used, need int64) wire.Code {
	switch {
	case need > limit:
		return wire.NeverFits
	case used+need > limit && k.canBeSpent():
		return wire.BudgetExhausted
	default:
		return wire.RateLimited
	}
}

// exceedsNameLimit is exceedsLimit for a problem that a name's limit caused.
func (l Ledger) exceedsNameLimit(steps []history.Step, p *wire.Problem) bool {
	k, known := NameLimitOf(p.Limit)
	if !known {
		return false
	}
	a := l.account(history.Name{Label: p.Label, Value: p.Name})
	var need int64
	for _, step := range steps {
		var most int64
		for _, target := range l.policy.candidates(step.Route) {
			c := call{reserve: step.Request, state: wire.Reserved, slotless: !step.Start}
			held, _ := c.nameCounts(l.policy.Targets[target])
			most = max(most, held[k])
		}
		if slices.Contains(step.Names(), a.name) {
			need += most
		}
	}
	limit := l.limitsOf(a)[k]
	if p.Code == wire.NeverFits {
		return limit > 0 && need > limit
	}
	return limit > 0 && k.canBeSpent() && a.used[k]+need > limit
}

// RefusesAtOnce reports whether a problem comes from one of a name's limits that no call may wait for.
func RefusesAtOnce(p *wire.Problem) bool {
	k, known := NameLimitOf(p.Limit)
	return p.Label != "" && known && !k.canBeSpent()
}

// describeAccounts describes the names that the latest calls can have had. Names sort by their age.
func (l Ledger) describeAccounts() (parts []string) {
	const mostOfOneLabel = 4
	shown := map[string]int{}
	for _, stored := range slices.Backward(l.accounts.values()) {
		shown[stored.name.Label]++
		if shown[stored.name.Label] <= mostOfOneLabel {
			parts = append(parts, l.balanceOf(stored.name).String())
		}
	}
	return parts
}

// Balance is what a read shows of one name.
type Balance struct {
	Name history.Name
	Plan string
	Own  NameLimits
	// Levels is zero for each limit that the name lacks.
	Levels [nameLimitCount]Level
}

// Level is the state of one limit of a name. ResetsAt is in Unix seconds, and 0 for a limit that never resets.
type Level struct{ Limit, Credit, Used, Held, Available, ResetsAt int64 }

// BalanceIn converts a reply.
func BalanceIn(reply *wire.NamedBudget) (b Balance, err error) {
	b = Balance{Name: history.Name{Label: reply.Label, Value: reply.Name}, Plan: reply.Plan}
	for key, got := range reply.Limits {
		k, known := NameLimitOf(key)
		if !known {
			return b, fmt.Errorf("%v has the limit %q, which nobody gave it", b.Name, key)
		}
		b.Levels[k] = Level{
			Limit: k.Amount(got.Limit), Credit: k.Amount(got.Credit), Used: k.Amount(got.Used), Held: k.Amount(got.Held),
			Available: k.Amount(got.Available), ResetsAt: max(0, got.ResetsAt.Unix()),
		}
	}
	b.Own, err = NameLimitsOf(reply.OwnLimits)
	return b, err
}

func (l Ledger) balanceOf(name history.Name) Balance {
	a := l.account(name)
	return l.balanceUnder(a, l.limitsOf(a))
}

func (l Ledger) balanceUnder(a account, limits NameLimits) Balance {
	b := Balance{Name: a.name, Own: a.own}
	if _, hasPlan := l.policy.Budgets[a.name.Label].Plans[a.plan]; hasPlan {
		b.Plan = a.plan
	}
	for k := range nameLimitCount {
		if limits[k] == 0 {
			continue
		}
		b.Levels[k] = Level{
			Limit: limits[k], Credit: a.credit[k], Used: a.used[k], Held: a.held[k],
			Available: max(0, limits[k]-a.used[k]-a.held[k]),
		}
		if k.isDaily() {
			b.Levels[k].ResetsAt = l.dayEnds.Unix()
		}
	}
	return b
}

// Apply checks every figure of the read against the model's. Under an unknown policy, the limits may be any, and the
// name's plan may have left or come back.
func (e Balance) Apply(l Ledger) (Ledger, bool) {
	a := l.account(e.Name)
	limits := l.limitsOf(a)
	if !l.policyUnknown {
		return l, e == l.balanceUnder(a, limits)
	}
	for k, level := range e.Levels {
		limits[k] = level.Limit
	}
	want := l.balanceUnder(a, limits)
	return l, e.Levels == want.Levels && e.Own == want.Own && (e.Plan == "" || e.Plan == a.plan)
}

func (e Balance) String() string {
	var parts []string
	for k := range nameLimitCount {
		v := e.Levels[k]
		if v.Limit != 0 {
			parts = append(parts, fmt.Sprintf("%v %s used + %s held of %s (%s credited)",
				k, k.Number(v.Used), k.Number(v.Held), k.Number(v.Limit), k.Number(v.Credit)))
		}
	}
	return fmt.Sprintf("%v on the plan %q has %s", e.Name, e.Plan, strings.Join(parts, ", "))
}
