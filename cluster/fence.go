package cluster

// Term returns the newest Raft term that this node knows of. A request that names it, and is
// served only by a [Term] of that Number, cannot take effect once a later leader has answered.
func (n *Node) Term() uint64 {
	return n.raft.CurrentTerm()
}

// Number returns the Raft term. After a failed handover, two Terms can have the same one.
func (t *Term) Number() uint64 {
	return t.epoch
}
