package cluster

import (
	"maps"
	"slices"

	"github.com/hashicorp/raft"
)

// A membershipChange gives one node a place in the cluster. Nothing here takes one
// away, whatever gossip says of a node.
type membershipChange struct {
	id    string
	voter bool
}

// admitMembers, on the leader, adds each node that has joined as a non-voter, and
// promotes it once it has caught up.
func (n *Node) admitMembers() {
	var (
		change *membershipChange
		// A report may be one interval old, so it is held to our index of two ago.
		older, newer uint64
	)
	for pause(n.ctx, reportInterval, nil) {
		caughtUp := older
		older, newer = newer, n.applier.index.Load()
		if n.views.current.Load().term == nil {
			continue
		}
		// Raft adopts a change even if it could not write it. Repeating one that
		// failed keeps the next from being two steps away from the stored membership.
		if change == nil {
			change = n.nextChange(caughtUp)
		}
		if change != nil && n.changeMembership(*change) {
			change = nil
		}
	}
}

func (n *Node) nextChange(caughtUp uint64) *membershipChange {
	servers, contacts, clusterID := n.servers(), n.roster.contacts(), n.identity().ClusterID
	for _, id := range slices.Sorted(maps.Keys(contacts)) {
		c := contacts[id]
		if !c.fit() || c.report.Standing.Cluster() != clusterID {
			continue
		}
		switch i := slices.IndexFunc(servers, func(s raft.Server) bool { return string(s.ID) == id }); {
		case i < 0 && len(servers) < maxMembers:
			return &membershipChange{id: id}
		case i >= 0 && servers[i].Suffrage != raft.Voter && c.report.Applied >= max(caughtUp, 1) && n.nameIsFree(c.profile.Name):
			return &membershipChange{id: id, voter: true}
		}
	}
	return nil
}

// nameIsFree reports whether no voter has this name, or an unknown one. A second
// node of one name is most likely the first with its folder wiped, and a vote for
// each would raise the quorum while adding no machine.
func (n *Node) nameIsFree(name string) bool {
	return !slices.ContainsFunc(n.voters(), func(id string) bool {
		taken := n.nameOf(id)
		return taken == name || taken == id
	})
}

// changeMembership passes no previous index to Raft, whose GetConfiguration always
// gives 0 for it. None is needed while one goroutine makes every change.
func (n *Node) changeMembership(c membershipChange) bool {
	add, msg := n.raft.AddNonvoter, "added a non-voter"
	if c.voter {
		add, msg = n.raft.AddVoter, "promoted a member to voter"
	}
	if err := add(raft.ServerID(c.id), raft.ServerAddress(c.id), 0, n.cfg.peerTimeout()).Error(); err != nil {
		n.quiet.Warn(c.id, "cannot change the membership yet", "member", n.nameOf(c.id), "error", err)
		return false
	}
	n.log.Info(msg, "member", n.nameOf(c.id), "id", c.id)
	return true
}
