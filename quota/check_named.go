package quota

import (
	"fmt"

	"github.com/quorate/quorate/quota/internal/base"
	"github.com/quorate/quorate/quota/internal/named"
)

// This file is the part of the admission check that is about the budgets of names.

// addBudgets gives the principal of a reserve its labels and its budgets. It refuses labels that the caller may not
// state, and a call that lacks one.
func (c *checker) addBudgets(op *Op, who *principal) *Refusal {
	r := op.Request
	if !c.policy.HasBudgets() {
		return nil
	}
	if !c.policy.Config.TrackSpend {
		who.budgets = c.format1Budgets(who, r.Run)
		return nil
	}
	if _, isDaily := named.AgentOfDailyRun(r.Run); isDaily {
		return refuse(Invalid, "", "the run %q is that of an agent's calls which name none; choose another", r.Run)
	}
	who.call = named.Call{
		Agent: r.Agent, Run: r.Run, Key: op.Key, Labels: r.Labels.With(op.Bound), Bound: op.Bound, GrantedAt: c.view.At,
	}
	if refusal := checkLabels(c.policy.Config.Budgets, &who.call); refusal != nil {
		return refusal
	}
	who.isGatewayRetry = op.FromGateway && r.Attempt > 1
	who.budgets = c.standingsOf(&who.call, c.names.AccountsOf(&who.call))
	return nil
}

// CheckCallLabels refuses the labels of a call that is never reserved, as a reserve's would be. bound is its key's.
func CheckCallLabels(budgets []Budget, r *Request, bound Labels) *Refusal {
	return checkLabels(budgets, &named.Call{Agent: r.Agent, Labels: r.Labels.With(bound), Bound: bound})
}

func checkLabels(budgets []Budget, call *named.Call) *Refusal {
	for i := range budgets {
		if refusal := checkLabel(&budgets[i], call); refusal != nil {
			refusal.Label = budgets[i].Label
			return refusal
		}
	}
	return nil
}

// checkLabel refuses a call that lacks a budget's label, or states it without the right to.
func checkLabel(b *Budget, call *named.Call) *Refusal {
	isStated, covers := call.Labels.Get(b.Label) != "", b.Covers(call.Agent)
	switch {
	case b.Label == AgentLabel || b.Label == RunLabel || call.Bound.Get(b.Label) != "":
		return nil
	case isStated && b.From == FromKey:
		return refuse(Forbidden, "", "only a key or an identity token can supply the label %q; "+
			"leave it out, and use a key that has it", b.Label)
	case isStated && !covers:
		return refuse(Forbidden, "", "the agent %q may not set the label %q, because it is not among the agents of "+
			"that budget; leave the label out", call.Agent, b.Label)
	case isStated || !covers:
		return nil
	case b.From == FromKey:
		return refuse(Invalid, "", "the calls of agent %q need a key or an identity token with the label %q; "+
			"an operator makes one with: quorate keys create --label %[2]s=NAME", call.Agent, b.Label)
	case b.From == FromUser:
		return refuse(Invalid, "", "the calls of agent %q must carry the label %q; set it in labels, in the header "+
			"Quorate-Labels: %[2]s=NAME, or in the end-user field of a request to the gateway", call.Agent, b.Label)
	default:
		return refuse(Invalid, "", "the calls of agent %q must carry the label %q; set it in labels, "+
			"or in the header Quorate-Labels: %[2]s=NAME", call.Agent, b.Label)
	}
}

// checkMayTakeOver refuses the takeover of another key's call that has a label which only a key can supply, unless the
// caller's key has it too. Otherwise a key without the label could spend that name's budget.
func (c *checker) checkMayTakeOver(reserved *call, op *Op) *Refusal {
	if op.Key == "" || op.Key == reserved.Key {
		return nil
	}
	for _, b := range c.policy.Budgets {
		if b.From == FromKey && reserved.Labels.Get(b.Label) != op.Bound.Get(b.Label) {
			return refuse(Forbidden, reserved.ID, "the reservation %q needs a key with its label %q", reserved.ID, b.Label)
		}
	}
	return nil
}

func (c *checker) standingsOf(call *named.Call, accounts []named.Account) []named.Standing {
	all := make([]named.Standing, len(accounts))
	for i, account := range accounts {
		q := named.Query{Account: account, At: c.view.At, Key: call.Key}
		if account.Label == RunLabel && call.Run == "" {
			q.DailyOf = call.Agent
		}
		all[i] = c.names.Standing(q)
	}
	return all
}

// nameLimit is one limit of one name.
type nameLimit struct {
	*named.Standing
	*named.Balance
}

// pool returns what stands for the name where a pool's name is expected.
func (l nameLimit) pool() string { return NamePool(l.Label, l.Name) }

// NamePool returns the name that the limits of a label's name go by, in the place of a pool's name.
func NamePool(label, name string) string { return label + ":" + name }

// nameLimits yields each limit of each of the principal's budgets that applies to its call.
func (p *principal) nameLimits(yield func(nameLimit) bool) {
	for i := range p.budgets {
		s := &p.budgets[i]
		for j := range s.Balances {
			if p.takes(s.Balances[j].Kind.Resource()) && !yield(nameLimit{s, &s.Balances[j]}) {
				return
			}
		}
	}
}

func (p *principal) accounts() (all []named.Account) {
	for i := range p.budgets {
		all = append(all, p.budgets[i].Account)
	}
	return all
}

// heldFor returns what a call holds of its names from its grant.
func heldFor(e Estimate, ceiling Money, isGatewayRetry bool) named.Amounts {
	return named.Amounts{
		Requests: base.Bit(!isGatewayRetry), // The gateway's attempts are one request to their caller.
		Slots:    1, Spend: ceiling,
		Input: e.InputTokens, Output: e.OutputTokens, Tokens: e.InputTokens + e.MaxOutputTokens,
	}
}

// checkNames checks an option's quote against the limits of its names.
func (c *checker) checkNames(who *principal, o *option) {
	need := heldFor(o.quote.Estimate, o.quote.Ceiling, who.isGatewayRetry)
	for limit := range who.nameLimits {
		if limit.Kind != Concurrency || !o.slotsLater || limit.Limit == 0 {
			c.note(new(c.checkName(limit, need.Of(limit.Kind), &o.quote)), o.Name, &o.worst)
		}
	}
}

// checkName checks an amount against one limit of a name.
func (c *checker) checkName(limit nameLimit, amount int64, quote *TargetQuote) shortfall {
	s, isMoney := shortfall{name: limit}, limit.Kind.Resource() == Spend
	if isMoney && quote.isUnpriced() {
		s.Grade = base.NoPrice
		return s
	}
	ahead, inBatch := c.ahead.ofName(limit), c.batch.ofName(limit)
	free, _ := limit.Left()
	s.Need, s.InBatch = amount+inBatch, inBatch > 0
	s.Most, s.Room = limit.Limit, free-ahead
	switch {
	case isMoney && quote.Price.Free(), limit.Kind.Resource() == Requests && amount == 0:
	case isMoney && limit.Limit == 0 && limit.Label != RunLabel: // Such a name lives on credits, and has none.
		s.Grade = base.Spent
	case s.Need > limit.Limit || limit.Limit == 0:
		s.Grade = base.TooLarge
	case !c.view.Idle:
		s.Verdict = limit.Check(s.Need, ahead, c.view.At)
		s.Final = s.Grade == base.Spent && s.Wait == 0 && c.policy.Config.TrackSpend // Format 1 ranks by the wait alone.
	}
	return s
}

// checkNameCapacity refuses a call with a new name, if the table of names or its key's share of that is full. It allows
// for one more in each of the earlier grants of the call's atomic batch.
func (c *checker) checkNameCapacity(who *principal, earlier int) *Refusal {
	for i := range who.budgets {
		s := &who.budgets[i]
		key := who.call.ShareKey(s.Label)
		switch {
		case !s.IsNew:
		case !c.policy.Config.TrackSpend:
			return c.checkFormat1Runs(earlier)
		case !c.names.HasRoom(s.Label, key, earlier+1):
			return c.refuseNewName(s.Account, key, c.names.HasRoom(s.Label, "", earlier+1))
		}
	}
	return nil
}

// refuseNewName refuses a name for which there is no room or, if othersHaveRoom, none in the share of an agent key.
func (c *checker) refuseNewName(name named.Account, key string, othersHaveRoom bool) *Refusal {
	rows := "names"
	advice := "a name is dropped after a calendar month without calls, unless it has a plan or a limit that never resets"
	if name.Label == RunLabel {
		rows, advice = "runs", "use a run that has begun, or shorten run_ttl in the policy"
	}
	most := c.names.CapOf(name.Label)
	held := fmt.Sprintf("its limit of %d %s", most, rows)
	if othersHaveRoom {
		held = fmt.Sprintf("%d %s of this key, which is its share of %d", c.names.SizeOf(name.Label, key), rows, most)
	}
	r := refuse(LedgerFull, "", "the %s %q is new, and the ledger remembers %s; %s", name.Label, name.Name, held, advice)
	r.Label, r.Name = name.Label, name.Name
	return r
}
