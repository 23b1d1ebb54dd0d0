package quota

import (
	"iter"

	"github.com/quorate/quorate/quota/internal/base"
	"github.com/quorate/quorate/quota/internal/named"
)

// This file keeps the budgets of names in step with a call's life.

func (c *call) forNames() *named.Call {
	return &named.Call{Agent: c.Agent, Run: c.Run, Key: c.Key, Labels: c.Labels, GrantedAt: c.GrantedAt}
}

// heldOfNames returns what an open call holds of each of its accounts.
func (c *call) heldOfNames() named.Amounts {
	held := heldFor(c.Estimate, c.ceiling(), c.isGatewayRetry())
	switch {
	case c.isBatch():
		held = named.Amounts{Spend: held.Spend}
	case c.Job != nil && c.HoldsOnlyMoney:
		held = named.Amounts{Spend: held.Spend, Tokens: held.Tokens}
	case c.State == Reserved:
		held.Slots = base.Bit(!c.SlotsAtStart)
	case c.State == Started:
		held.Requests = 0
	default: // The call may stay unknown for a day, which is no reason to stop its name's rates for that long.
		held.Requests, held.Input, held.Output = 0, 0, 0
		held.Slots = base.Bit(c.Due < c.givenUpAt())
	}
	return held
}

func (c *call) isGatewayRetry() bool { return c.Gateway && c.Retry && c.TakeoverToken == 0 }

// beginInNames enters a granted or started call in the rows of its names. A request counts from its start.
func (l *Ledger) beginInNames(c *call, bound Labels) {
	if len(c.accounts) > 0 {
		call := c.forNames()
		request := named.Amounts{Requests: base.Bit(c.isCharged() && !c.isGatewayRetry() && !c.isBatch())}
		call.Bound = bound
		l.names.Charge(call, c.accounts, &named.Charge{Shared: request, Reported: request}, l.now)
	}
}

// settleInNames charges a call's usage to its names. c must still have the state that it had before the settle.
func (l *Ledger) settleInNames(c *call, charge named.Charge) {
	if c.isBatch() {
		charge.Shared = named.Amounts{Spend: charge.Shared.Spend}
		charge.Reported = charge.Shared
	}
	if !l.policy.Config.TrackSpend {
		l.leaveFormat1Run(c, &charge.Shared)
		return
	}
	charge.IsSettle = true
	l.names.Charge(c.forNames(), c.accounts, &charge, l.now)
	if len(l.policy.Config.Alerts) > 0 && charge.Reported.Spend > 0 {
		l.noteLevels(c, charge.Reported.Spend)
	}
}

// releaseInNames keeps the run of a call that ends without usage from ending before its time.
func (l *Ledger) releaseInNames(c *call) {
	if !l.policy.Config.TrackSpend {
		l.leaveFormat1Run(c, nil)
	} else if len(c.accounts) > 0 {
		l.names.Charge(c.forNames(), c.accounts, new(named.Charge), l.now)
	}
}

// findAccounts gives each open call the accounts that limit it under the policy in force.
func (l *Ledger) findAccounts() {
	l.calls.recountHolds(func(c *call) []named.Account {
		if !l.policy.Config.TrackSpend {
			return nil
		}
		return l.names.AccountsOf(c.forNames())
	})
}

// NamePools yields the NamePool of each name that a reservation may count against.
func (r *Reservation) NamePools() iter.Seq[string] {
	return func(yield func(string) bool) {
		call := named.Call{Agent: r.Agent, Run: r.Run, GrantedAt: r.GrantedAt}
		more := yield(NamePool(AgentLabel, r.Agent)) && yield(NamePool(RunLabel, call.RunName()))
		for label, name := range r.Labels.All() {
			more = more && yield(NamePool(label, name))
		}
	}
}

// Level is how much of one limit on money has been spent in its period, without what open calls hold.
type Level struct {
	// Pool is set for a pool's limit, and Label and Name for a name's.
	Pool, Label, Name string
	Kind              Kind
	// Period is all of ledger time for a limit that never resets.
	Period       Period
	Limit, Spent Money
	// Profile is set for a run's limit that comes from that profile's run_limits.
	Profile string
	// Charged is what the settle added to Spent. It is set only for a name, and only in Events.
	Charged Money
}

// noteLevels adds the limits on money that a settle has charged to the entry's events.
func (l *Ledger) noteLevels(c *call, charged Money) {
	for _, claim := range c.Claims {
		if m := l.policy.Limits.LimitAt(claim.Counter); m != nil && m.Resource == Spend {
			level, _ := l.LevelOf(m.Pool.Name, "", "", m.Kind)
			l.events.Levels = append(l.events.Levels, level)
		}
	}
	for _, account := range c.accounts {
		s := l.names.Standing(named.Query{Account: account, At: l.now}) // No key's excess may use up the alerts.
		for _, balance := range s.Balances {
			if balance.Kind.Resource() == Spend {
				level := l.levelOfName(account, balance)
				level.Charged = charged
				l.events.Levels = append(l.events.Levels, level)
			}
		}
	}
}

// LevelOf returns the level of a name's limit on money or, if label is empty, of a pool's. It reports false if there is
// no such limit. Of a run that several budgets limit, it returns the fullest.
func (l *Ledger) LevelOf(pool, label, name string, kind Kind) (level Level, found bool) {
	if kind.Resource() != Spend {
		return level, false
	}
	if label == "" {
		m := l.policy.Limits.Limit(LimitID{Pool: pool, Kind: kind})
		if m == nil {
			return level, false
		}
		limit, spent := Money(m.Amount), Money(m.Settled(l.now))
		return Level{Pool: pool, Kind: kind, Period: m.CurrentPeriod(), Limit: limit, Spent: spent}, true
	}
	if !l.policy.Config.TrackSpend {
		return level, false
	}
	for _, s := range l.names.Standings(label, name, l.now) {
		for _, balance := range s.Balances {
			other := l.levelOfName(s.Account, balance)
			if balance.Kind == kind && (!found || other.Limit-other.Spent < level.Limit-level.Spent) {
				level, found = other, true
			}
		}
	}
	return level, found
}

func (l *Ledger) levelOfName(account named.Account, b Balance) Level {
	return Level{
		Label: account.Label, Name: account.Name, Kind: b.Kind, Period: l.names.PeriodOf(account.Label, b.Kind),
		Limit: Money(b.Limit), Spent: Money(b.Used), Profile: account.Profile,
	}
}
