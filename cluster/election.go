package cluster

import "slices"

// hastenElections shortens the failover from a leader that has crashed. Raft looks
// at its timer only now and then, so a follower notices after one to three election
// timeouts, and a majority must have. A broken connection is reason to look after
// exactly one. If the leader is alive after all, Raft finds that and does nothing.
func (n *Node) hastenElections() {
	for {
		select {
		case <-n.leaderHungUp:
		case <-n.ctx.Done():
			return
		}
		v := n.views.current.Load()
		// Taking turns keeps the followers from splitting the vote.
		followers := slices.DeleteFunc(n.voters(), func(id string) bool { return id == v.leader })
		turn := slices.Index(followers, n.self.ID) + 1
		timeout := n.electionTimeout()
		wait := timeout
		for range turn {
			wait += timeout / 12
		}
		if pause(n.ctx, wait, v.changed) && !isClosed(v.changed) {
			n.checkElectionTimer()
		}
	}
}

// standIfAlone spares a lone voter the wait for a leader that cannot exist.
func (n *Node) standIfAlone() {
	if slices.Equal(n.voters(), []string{n.self.ID}) {
		n.checkElectionTimer()
	}
}

// checkElectionTimer makes a follower look now, which Raft does whenever its
// heartbeat timeout is lowered.
func (n *Node) checkElectionTimer() {
	n.timeouts.changing.Lock()
	defer n.timeouts.changing.Unlock()
	n.reloadRaft(n.electionTimeout() + 1)
	n.reloadRaft(n.electionTimeout())
}
