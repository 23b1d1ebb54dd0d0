package cluster

import (
	"fmt"
	"slices"
	"strings"
)

// A plan is one change to one node. Its parts are made in order, and each may be missing.
type plan struct {
	id       string
	register *register
	verb     Verb   // what Raft is told; for a Transfer, id is the successor
	done     string // a clause in the past tense
	// stepAside marks a Transfer that only clears the way: the next leader makes the change.
	stepAside bool
	// deferred marks an Add that only allows a node to join.
	deferred bool
}

// chore returns what the leader should do unasked, if anything. It takes a member's place away only
// for the register or a namesake, never for what gossip says.
func (s survey) chore() (plan, bool) {
	for _, id := range s.members() {
		var p plan
		var refusal *Refusal
		switch {
		case s.register.removed(id):
			p, refusal = s.unseat(plan{id: id, verb: Remove, done: "removed a member"})
		case s.isVoter(id) && s.mustNotVote(id):
			p, refusal = s.unseat(plan{id: id, verb: Demote, done: "demoted a member to non-voter"})
		case !s.isVoter(id) && s.whyNonvoter(id) == "":
			p = plan{id: id, verb: Promote, done: "promoted a member to voter"}
		}
		if p.verb != "" && refusal == nil {
			return p, true
		}
	}
	for _, id := range s.applicants() {
		if s.whyOutside(id) == "" {
			return plan{id: id, verb: Add, done: "added a non-voter"}, true
		}
		// Without a voter that is gone, the cluster can take as many failures as with it, or more.
		_, removed := s.register.removal(s.profile(id))
		if old, taken := s.namesake(id); taken && !removed && s.whyUnusable(id) == "" && s.gone(old, id) && s.whyNeeded(old) == "" {
			return plan{id: old, register: s.register.withRemoval(s.profile(old), true), verb: Remove,
				done: "removed a member that is gone, for a new node of its name"}, true
		}
	}
	return plan{}, false
}

// planFor turns an operator's wish into a plan, which is empty if things are so already.
func (s survey) planFor(change MemberChange) (plan, *Refusal) {
	if change.Verb == Transfer && change.Member == "" {
		return s.planAnyTransfer()
	}
	id, refusal := s.find(change)
	switch {
	case refusal != nil:
		return plan{}, refusal
	case change.Verb == Add:
		return s.planAdd(id)
	case change.Verb == Remove:
		return s.planRemove(id)
	case !s.isMember(id):
		return plan{}, refuse("%s is not a member: %s.", s.name(id), s.whyOutside(id))
	case change.Verb == Promote:
		return s.planPromote(id)
	case change.Verb == Demote:
		return s.unseat(plan{id: id, register: s.register.withDemotion(s.profile(id), true), verb: Demote, done: "demoted the member " + s.name(id)})
	default:
		return s.planTransfer(id)
	}
}

// find takes a name for a member's before an outsider's, and for a running node's before a stopped one's.
func (s survey) find(change MemberChange) (string, *Refusal) {
	var removed, replaced []string
	for _, m := range s.register.Removed {
		if m.Replaced {
			replaced = append(replaced, m.ID)
		} else {
			removed = append(removed, m.ID)
		}
	}
	if slices.Contains(replaced, change.Member) {
		return change.Member, nil
	}
	current := keep(s.applicants(), func(id string) bool { return !slices.Contains(replaced, id) })
	for _, group := range [][]string{s.members(), current, removed, s.applicants()} {
		switch ids := keep(group, func(id string) bool { return id == change.Member || s.name(id) == change.Member }); len(ids) {
		case 0:
		case 1:
			return ids[0], nil
		default:
			return "", refuse("Several nodes are named %s: give one of the ids %s.", change.Member, strings.Join(ids, ", "))
		}
	}
	unknown := &Refusal{Unknown: true, Reason: fmt.Sprintf("No node has the name or id %q.", change.Member)}
	if change.Verb == Add {
		unknown.Reason += " Start it with a member's gossip address to join, and it is added by itself."
	}
	return "", unknown
}

func (s survey) planAdd(id string) (plan, *Refusal) {
	p := plan{id: id, done: "added the member " + s.name(id)}
	if _, removed := s.register.removal(s.profile(id)); s.register.removed(id) || (removed && !s.isMember(id)) {
		p.register = s.register.withoutRemoval(s.profile(id))
	}
	switch why := s.whyNotAdmitted(id); {
	case s.isMember(id):
	case !s.contacts[id].connected():
		p.done, p.deferred = fmt.Sprintf("allowed %s to join again once it runs", s.name(id)), true
	case why != "":
		return plan{}, refuse("%s cannot be added: %s.", s.name(id), why)
	default:
		p.verb = Add
	}
	return p, nil
}

func (s survey) planRemove(id string) (plan, *Refusal) {
	_, nameStays := s.namesake(id)
	p := plan{id: id, done: "removed the member " + s.name(id)}
	if m, removed := s.register.removal(s.profile(id)); !removed || (m.ID != id && s.isMember(id)) {
		p.register = s.register.withRemoval(s.profile(id), nameStays)
	}
	if !s.isMember(id) {
		return p, nil
	}
	p.verb = Remove
	return s.unseat(p)
}

// unseat checks a plan that takes a vote away.
func (s survey) unseat(p plan) (plan, *Refusal) {
	if why := s.whyNeeded(p.id); why != "" {
		return plan{}, refuse("Cannot %s %s: %s.", p.verb, s.name(p.id), why)
	}
	if p.id != s.self {
		return p, nil
	}
	p, refusal := s.planAnyTransfer()
	p.stepAside = true
	return p, refusal
}

func (s survey) planPromote(id string) (plan, *Refusal) {
	p := plan{id: id, done: "promoted the member " + s.name(id)}
	if s.register.demoted(s.profile(id)) {
		p.register = s.register.withDemotion(s.profile(id), false)
	}
	if s.isVoter(id) {
		return p, nil
	}
	if why := s.whyNotPromotable(id); why != "" {
		return plan{}, refuse("Cannot promote %s: %s.", s.name(id), why)
	}
	p.verb = Promote
	return p, nil
}

func (s survey) planTransfer(id string) (plan, *Refusal) {
	why := s.whyNotTrusted(id)
	switch {
	case id == s.self:
		return plan{id: id, done: s.transferTo(id).done}, nil
	case !s.isVoter(id) || s.mustNotVote(id):
		why = "it is not a voter"
	case why == "" && !s.inLeaderRegion(id) && slices.ContainsFunc(s.voters(), s.atHome):
		why = fmt.Sprintf("it is not in the leader's region, %s, and would hand leadership straight back", s.leaderRegion())
	}
	if why != "" {
		return plan{}, refuse("Cannot transfer leadership to %s: %s.", s.name(id), why)
	}
	return s.transferTo(id), nil
}

func (s survey) planAnyTransfer() (plan, *Refusal) {
	fit := keep(s.successors(), func(id string) bool { return s.whyUnusable(id) == "" })
	if len(fit) == 0 {
		return plan{}, refuse("%s leads, and no other voter is fit to take over.", s.name(s.self))
	}
	return s.transferTo(fit[0]), nil
}

func (s survey) transferTo(id string) plan {
	return plan{id: id, verb: Transfer, done: "transferred leadership to " + s.name(id)}
}

func refuse(format string, args ...any) *Refusal {
	return &Refusal{Reason: fmt.Sprintf(format, args...)}
}
