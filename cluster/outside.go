package cluster

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/hashicorp/raft"
)

// A verdict is the newest leader's word on why this node is kept outside. Raft does not tell it:
// a node that is removed simply hears no more.
type verdict struct {
	mu        sync.Mutex
	clusterID string
	term      uint64
	reason    string // empty if it is not
}

// outsiders is the leader's verdict on each node that it does not let in.
func (s survey) outsiders() map[string]string {
	reasons := make(map[string]string)
	for _, id := range s.applicants() {
		reasons[id] = s.whyOutside(id)
	}
	return reasons
}

func (n *Node) hearVerdict(r report) {
	clusterID := n.store.Identity().ClusterID
	if r.Leads == 0 || r.Standing.Cluster() != clusterID {
		return
	}
	v := &n.verdict
	v.mu.Lock()
	defer v.mu.Unlock()
	reason, judged := r.Outside[n.self.ID]
	if (v.clusterID == clusterID && r.Leads < v.term) || (!judged && !r.lists(n.self.ID)) {
		return
	}
	switch reason {
	case v.reason:
	case "":
		n.log.Info("this node is let into the cluster")
	default:
		n.log.Warn("this node is outside the cluster, and serves nothing", "why", reason)
	}
	v.clusterID, v.term, v.reason = clusterID, r.Leads, reason
}

// whyExcluded returns a clause on why this node is kept outside, or "". Until a leader has spoken,
// it goes by its own copy of the register.
func (n *Node) whyExcluded() string {
	if why := n.whySuperseded(); why != "" {
		return why
	}
	n.verdict.mu.Lock()
	clusterID, reason := n.verdict.clusterID, n.verdict.reason
	n.verdict.mu.Unlock()
	if clusterID != "" && clusterID == n.store.Identity().ClusterID {
		return reason
	}
	m, removed := n.applier.register.Load().removal(profile{ID: n.self.ID})
	if removed && !slices.ContainsFunc(n.servers(), func(s raft.Server) bool { return string(s.ID) == n.self.ID }) {
		return m.reason()
	}
	return ""
}

func (n *Node) excluded() error {
	if why := n.whyExcluded(); why != "" {
		return fmt.Errorf("%w: %s", ErrOutside, why)
	}
	return nil
}

// mustNotStand keeps out of elections a removed node that still finds itself in its own log, and one whose log is
// in doubt.
func (n *Node) mustNotStand() error {
	n.verdict.mu.Lock()
	defer n.verdict.mu.Unlock()
	if n.verdict.reason != "" || n.supersededBy.Load() != nil {
		return errors.New("the node is outside the cluster")
	}
	if n.store.Doubt() != "" {
		return errLogInDoubt
	}
	return n.unfit()
}
