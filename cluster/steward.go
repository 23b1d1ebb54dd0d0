package cluster

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

// A steward changes the membership while its node leads. It is one goroutine, so Raft need not be
// told which membership a change follows; GetConfiguration always gives that index as 0.
type steward struct {
	*Node
	// unsure is the last change that Raft reported as failed.
	unsure plan
	homing homing
}

// A petition is an operator's change, on its way to the steward.
type petition struct {
	ctx    context.Context
	change MemberChange
	answer func(ruling, error)
}

func (n *Node) keepMembership() {
	st := &steward{Node: n}
	tick := time.NewTicker(reportInterval)
	defer tick.Stop()
	for {
		select {
		case p := <-n.petitions:
			p.answer(st.decide(p.ctx, p.change))
		case <-tick.C:
			st.doChore()
		case <-n.ctx.Done():
			return
		}
	}
}

func (st *steward) decide(ctx context.Context, change MemberChange) (ruling, error) {
	s, epoch, err := st.confirmedSurvey(ctx)
	if err != nil {
		return ruling{}, fmt.Errorf("%w: %w", ErrNotSent, err)
	}
	p, refusal := s.planFor(change)
	if refusal != nil {
		return ruling{Refusal: refusal}, nil //nolint:nilerr // a refusal is an answer, and travels as one
	}
	if err := st.carryOut(p, epoch); err != nil {
		return ruling{}, fmt.Errorf("%w: %w", ErrOutcomeUnknown, err)
	}
	return ruling{Changed: Changed{Done: p.done, Name: s.name(p.id), Deferred: p.deferred}, AskAgain: p.stepAside}, nil
}

func (st *steward) doChore() {
	term := st.views.current.Load().term
	if term == nil {
		return
	}
	next := func(s survey) (plan, bool) {
		if p, due := s.chore(); due && (p.verb != Transfer || st.homing.rested(s)) {
			return p, true
		}
		return st.homing.plan(s, term.began)
	}
	if _, due := next(st.survey()); !due && st.unsure.verb == "" {
		return
	}
	s, epoch, err := st.confirmedSurvey(st.ctx)
	if err != nil {
		return
	}
	p, due := next(s)
	if !due {
		return
	}
	if p.verb == Transfer {
		st.homing.tried(s)
	}
	if err := st.carryOut(p, epoch); err != nil {
		st.quiet.Warn(p.id, "cannot change the membership yet", "member", s.name(p.id), "error", err)
	}
}

// confirmedSurvey rests on answers and a commit that came after the call. A node that has just
// fallen silent would otherwise pass for healthy, and a leader that has just lost its quorum would
// tie new nodes to a cluster that is lost.
func (st *steward) confirmedSurvey(ctx context.Context) (_ survey, epoch uint64, err error) {
	v := st.views.current.Load()
	if v.term == nil {
		return survey{}, 0, errNotReady
	}
	if err := st.raft.Barrier(st.peerTimeout()).Error(); err != nil {
		return survey{}, 0, err
	}
	if err := st.repeatUnsure(); err != nil {
		return survey{}, 0, err
	}
	answers := st.callRoll(ctx)
	if !st.leadsIn(v.epoch) {
		return survey{}, 0, errNotLeader
	}
	s := st.survey()
	for id, c := range s.contacts {
		if r, answered := answers[id]; answered {
			c.report = r
		} else {
			c.client = nil
		}
		s.contacts[id] = c
	}
	return s, v.epoch, ctx.Err()
}

func (st *steward) callRoll(ctx context.Context) map[string]report {
	ctx, cancel := context.WithTimeout(ctx, st.peerTimeout()/2)
	defer cancel()
	var (
		mu    sync.Mutex
		calls sync.WaitGroup
	)
	answers := make(map[string]report)
	for id, c := range st.roster.contacts() {
		if !c.connected() {
			continue
		}
		calls.Go(func() {
			if r, err := st.fetchReport(ctx, c.client); err == nil {
				mu.Lock()
				defer mu.Unlock()
				answers[id] = r
			}
		})
	}
	calls.Wait()
	return answers
}

// repeatUnsure writes a change that Raft adopted although it may not have stored it. Otherwise the
// next could be two steps away from the stored membership.
func (st *steward) repeatUnsure() error {
	s, p := st.survey(), st.unsure
	nonvoter := s.isMember(p.id) && !s.isVoter(p.id)
	adopted := map[Verb]bool{Add: nonvoter, Demote: nonvoter, Promote: s.isVoter(p.id), Remove: !s.isMember(p.id)}
	if adopted[p.verb] {
		return st.tellRaft(p)
	}
	st.unsure = plan{}
	return nil
}

func (st *steward) carryOut(p plan, epoch uint64) error {
	name := st.nameOf(p.id)
	if p.register != nil {
		if err := st.raft.ApplyLog(fencedEntry(p.register.encode(), epoch), st.peerTimeout()).Error(); err != nil {
			return err
		}
	}
	var err error
	switch p.verb {
	case "":
		return nil
	case Transfer:
		err = st.transfer(st.ctx, p.id)
	default:
		err = st.tellRaft(p)
	}
	if err == nil {
		st.log.Info(p.done, "member", name, "id", p.id)
	}
	return err
}

func (st *steward) tellRaft(p plan) error {
	id, address, timeout := raft.ServerID(p.id), raft.ServerAddress(p.id), st.peerTimeout()
	var future raft.IndexFuture
	switch p.verb {
	case Add:
		future = st.raft.AddNonvoter(id, address, 0, timeout)
	case Promote:
		future = st.raft.AddVoter(id, address, 0, timeout)
	case Demote:
		future = st.raft.DemoteVoter(id, 0, timeout)
	default:
		future = st.raft.RemoveServer(id, 0, timeout)
	}
	if err := future.Error(); err != nil {
		st.unsure = p
		return err
	}
	st.unsure = plan{}
	return nil
}
