package cluster

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
)

// A view is who leads, as far as this node knows. It is never changed, only replaced.
type view struct {
	leader  string // a node id; empty if unknown
	epoch   uint64 // the Raft term if this node is the leader, and otherwise 0
	term    *Term  // set while this node leads and is ready to serve
	pauses  int    // handovers under way, during which no Term runs
	changed chan struct{}
}

type views struct {
	current atomic.Pointer[view]

	mu       sync.Mutex // held to replace current
	ledUntil time.Time
}

// update replaces the view if edit changes it, and returns the one now current.
// A Term does not outlive the leadership that it began under.
func (vs *views) update(edit func(*view)) *view {
	vs.mu.Lock()
	defer vs.mu.Unlock()
	old := vs.current.Load()
	next := *old
	edit(&next)
	if next.epoch != old.epoch || next.pauses > 0 {
		next.term = nil
	}
	if next == *old {
		return old
	}
	if old.epoch != 0 {
		vs.ledUntil = time.Now()
	}
	next.changed = make(chan struct{})
	vs.current.Store(&next)
	close(old.changed)
	return &next
}

// Changed returns a channel that is closed at the next change of the known leader,
// or of whether this node's [Term] is ready.
func (n *Node) Changed() <-chan struct{} {
	return n.views.current.Load().changed
}

// LastContact is when this node last heard from a leader: now if it is the leader,
// and the zero time if it never has.
func (n *Node) LastContact() time.Time {
	if n.views.current.Load().epoch != 0 {
		return time.Now()
	}
	heard := n.transport.LastHeard()
	n.views.mu.Lock()
	defer n.views.mu.Unlock()
	if n.views.ledUntil.After(heard) {
		return n.views.ledUntil
	}
	return heard
}

// watchRaft keeps the view current. An observation is only a cue to look at Raft's
// state, so a lost or repeated one does no harm; LeaderCh can repeat itself, and
// NotifyCh holds up Raft until it is read.
func (n *Node) watchRaft() {
	cues := make(chan raft.Observation, 1)
	observer := raft.NewObserver(cues, false, func(o *raft.Observation) bool {
		switch o.Data.(type) {
		case raft.LeaderObservation, raft.RaftState:
			return true
		}
		return false
	})
	n.raft.RegisterObserver(observer)
	defer n.raft.DeregisterObserver(observer)
	for {
		n.refreshView()
		select {
		case <-cues:
		case <-n.ctx.Done():
			return
		}
	}
}

func (n *Node) refreshView() {
	raftTerm := n.raft.CurrentTerm()
	_, id := n.raft.LeaderWithID()
	leader, epoch := string(id), uint64(0)
	if leader == n.self.ID {
		if epoch = raftTerm; !n.leadsIn(epoch) {
			leader, epoch = "", 0
		}
	}
	before := n.views.current.Load().leader
	n.views.update(func(v *view) { v.leader, v.epoch = leader, epoch })
	if leader == before || n.unfit() != nil {
		return
	}
	if leader == "" {
		n.log.Info("no leader", "was", n.nameOf(before))
	} else {
		n.log.Info("new leader", "leader", n.nameOf(leader), "term", raftTerm)
	}
}

func (n *Node) leadsIn(epoch uint64) bool {
	return n.raft.State() == raft.Leader && n.raft.CurrentTerm() == epoch
}
