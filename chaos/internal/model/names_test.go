package model

import (
	"cmp"
	"testing"
	"time"

	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/chaos/internal/history"
)

var (
	acme     = history.Name{Label: history.CustomerLabel, Value: "acme"}
	midnight = time.Date(2027, 1, 5, 0, 0, 0, 0, time.UTC)
)

// namesPolicy prices a token at a micro-dollar. So a call holds $0.0002, and a customer's day has room for two.
func namesPolicy(t *testing.T) *Policy {
	t.Helper()
	policy, err := ParsePolicy(`{
		"pools": {"large": {"limits": {"concurrency": 3}}},
		"targets": {"large": {"pools": ["large"], "price": {"input": 1, "output": 1}}},
		"budgets": {
			"customer": {"limits": {"usd_per_day": 0.00045, "concurrency": 5}, "plans": {
				"pro": {"usd_per_day": 1}, "one": {"concurrency": 1}, "few": {"rpd": 1}, "short": {"tpd": 350}}},
			"run": {"limits": {"usd": 0.0007}}}}`)
	if err != nil {
		t.Fatal(err)
	}
	return policy
}

// callFor returns a reserve for a customer and a run.
func callFor(id, agent, customer, run string) history.Request {
	r := reserve(id, Large)
	r.Agent, r.Customer, r.Run = agent, customer, run
	return r
}

func ofAcme(id string) history.Request { return callFor(id, "planner", acme.Value, "") }

func answered(r history.Request, s history.Step) Event {
	s.Request = r
	return Answered{Steps: []history.Step{s}}
}

func grantOf(r history.Request) Event {
	s := on(Large, wire.Reserved)
	s.Reservation.Labels, s.Reservation.Run = r.Labels(), r.Run
	return answered(r, s)
}

// settleOf charges a call this many micro-dollars, and as many tokens.
func settleOf(r history.Request, micros int64) Event {
	s := charged(Large, micros-r.Input, "")
	s.Reservation.Labels, s.Reservation.Run = r.Labels(), r.Run
	return answered(settle(r.ID, micros-r.Input, ""), s)
}

func refusalOf(r history.Request, code wire.Code, by, limit string) Event {
	return answered(r, refusedBy(code, cmp.Or(by, acme.String()), limit))
}

func creditOf(id string, micros int64) Event {
	return NameChange{NameRequest: history.NameRequest{Name: acme, ID: id, Limit: "usd_per_day", Amount: 1000 * micros}}
}

func settingsOf(id, plan string, own wire.Limits) NameChange {
	return NameChange{NameRequest: history.NameRequest{Name: acme, ID: id, Plan: plan, Own: own}}
}

// readOf is a balance of acme without settings, on a day and with open calls. Money is in micro-dollars.
func readOf(day int, credit, used, open int64) Balance {
	b := Balance{Name: acme}
	limit, held := 450+credit, 200*open
	b.Levels[Concurrency] = Level{Limit: 5, Held: open, Available: 5 - open}
	b.Levels[USDPerDay] = Level{
		Limit: 1000 * limit, Credit: 1000 * credit, Used: 1000 * used, Held: 1000 * held,
		Available: 1000 * max(0, limit-used-held), ResetsAt: midnight.AddDate(0, 0, day).Unix(),
	}
	return b
}

// A nameCase is some events, and two that may come next. The model must allow only the right one.
type nameCase struct {
	before       []Event
	right, wrong Event
}

func checkNameCases(t *testing.T, cases map[string]nameCase) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			l := New(namesPolicy(t), []string{Large}, midnight)
			for _, e := range c.before {
				next, ok := e.Apply(l)
				if !ok {
					t.Fatalf("rejected the earlier %v on %v", e, l)
				}
				l = next
			}
			if _, ok := c.right.Apply(l); !ok {
				t.Errorf("rejected %v on %v", c.right, l)
			}
			if _, ok := c.wrong.Apply(l); ok {
				t.Errorf("accepted %v on %v", c.wrong, l)
			}
		})
	}
}

func TestANamesLimitsDecideWithThePools(t *testing.T) {
	a, b, c := ofAcme("a"), ofAcme("b"), ofAcme("c")
	x, y := callFor("x", "planner", "other", "job"), callFor("y", "worker", "third", "job")
	onPlan := func(plan string) []Event { return []Event{settingsOf("s", plan, nil), grantOf(a)} }
	poolIsFull := []Event{grantOf(a), grantOf(x), grantOf(y), refusalOf(b, wire.RateLimited, Large, "concurrency")}
	checkNameCases(t, map[string]nameCase{
		"holds count": {
			[]Event{grantOf(a), grantOf(b)}, refusalOf(c, wire.RateLimited, "", "usd_per_day"), grantOf(c),
		},
		"spend exhausts": {
			[]Event{grantOf(a), settleOf(a, 251)},
			refusalOf(c, wire.BudgetExhausted, "", "usd_per_day"), refusalOf(c, wire.RateLimited, "", "usd_per_day"),
		},
		"to the last dollar": {
			[]Event{grantOf(a), settleOf(a, 250)}, grantOf(c), refusalOf(c, wire.BudgetExhausted, "", "usd_per_day"),
		},
		"names are apart": {
			[]Event{grantOf(a), grantOf(b)}, grantOf(x), refusalOf(x, wire.RateLimited, "customer:other", "usd_per_day"),
		},
		"concurrency":                    {onPlan("one"), refusalOf(b, wire.RateLimited, "", "concurrency"), grantOf(b)},
		"requests":                       {onPlan("few"), refusalOf(b, wire.RateLimited, "", "rpd"), grantOf(b)},
		"tokens":                         {onPlan("short"), refusalOf(b, wire.RateLimited, "", "tpd"), grantOf(b)},
		"a pool's refusal takes nothing": {poolIsFull, readOf(0, 0, 0, 1), readOf(0, 0, 0, 2)},
		"a run spans profiles and days": {
			[]Event{grantOf(x), settleOf(x, 501), Midnight{}},
			refusalOf(y, wire.BudgetExhausted, "run:job", "usd"), grantOf(y),
		},
	})
}

func TestSettingsAndCreditsKeepSpend(t *testing.T) {
	a, b := ofAcme("a"), ofAcme("b")
	spent := func(then ...Event) []Event { return append([]Event{grantOf(a), settleOf(a, 300)}, then...) }
	exhausted := refusalOf(b, wire.BudgetExhausted, "", "usd_per_day")
	withoutPro := namesPolicy(t)
	delete(withoutPro.Budgets[acme.Label].Plans, "pro")
	pro, reset, proLeaves := settingsOf("s", "pro", nil), settingsOf("", "", nil), PolicyChange{2, withoutPro}
	daily := func(size wire.LimitSize) wire.Limits { return wire.Limits{"usd_per_day": size} }
	first, second := creditOf("c", 25), creditOf("d", 25)
	checkNameCases(t, map[string]nameCase{
		"a plan raises a limit": {spent(pro), grantOf(b), exhausted},
		"own limits win":        {spent(settingsOf("s", "pro", daily("0.0004"))), exhausted, grantOf(b)},
		"unlimited":             {spent(settingsOf("s", "", daily(wire.Unlimited))), grantOf(b), exhausted},
		"a reset keeps all":     {spent(creditOf("c", 10), pro, reset), readOf(0, 10, 300, 0), readOf(0, 10, 0, 0)},
		"old settings are old":  {spent(pro, reset, pro), exhausted, grantOf(b)},
		"a plan that has left":  {spent(pro, proLeaves), exhausted, grantOf(b)},
		"cannot be given":       {[]Event{proLeaves}, settingsOf("s", "one", nil), pro},
		"a credit makes room":   {spent(creditOf("c", 50)), grantOf(b), exhausted},
		"once for each id":      {spent(first, first), exhausted, grantOf(b)},
		"ids add up":            {spent(first, second), readOf(0, 50, 300, 0), readOf(0, 25, 300, 0)},
	})
}

func TestMidnightEndsOnlyWhatIsDaily(t *testing.T) {
	a := ofAcme("a")
	checkNameCases(t, map[string]nameCase{
		"spend goes":    {[]Event{grantOf(a), settleOf(a, 300), Midnight{}}, readOf(1, 0, 0, 0), readOf(1, 0, 300, 0)},
		"holds stay":    {[]Event{grantOf(a), Midnight{}}, readOf(1, 0, 0, 1), readOf(1, 0, 0, 0)},
		"a late settle": {[]Event{grantOf(a), Midnight{}, settleOf(a, 300)}, readOf(1, 0, 300, 0), readOf(1, 0, 0, 0)},
		"a credit goes, and its id stays": {
			[]Event{creditOf("c", 10), Midnight{}, creditOf("c", 10)}, readOf(1, 0, 0, 0), readOf(1, 10, 0, 0),
		},
		"the day moves on": {[]Event{Midnight{}}, readOf(1, 0, 0, 0), readOf(0, 0, 0, 0)},
	})
}

func TestAnIdleLedgerStillCountsTheEarlierStepsOfABatch(t *testing.T) {
	l := New(namesPolicy(t), []string{Large}, midnight)
	for _, e := range []Event{grantOf(ofAcme("spent")), settleOf(ofAcme("spent"), 200), grantOf(ofAcme("open"))} {
		l, _ = e.Apply(l)
	}
	steps := []history.Step{{Request: ofAcme("a")}, {Request: ofAcme("b")}}
	if l.grantsAll(steps[:1], true) || !l.idle().grantsAll(steps[:1], true) || l.idle().grantsAll(steps, true) {
		t.Error("want room for one call once the open one has ended, and never for two")
	}
}
