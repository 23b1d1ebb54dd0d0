package cluster

import (
	"fmt"
	"maps"
	"slices"
	"sync"
)

const (
	topicFounding = "founding"
	topicSnapshot = "snapshot"
)

func hashTopic(nodeID string) string { return "hash " + nodeID }

// alarms holds one sentence a topic, for the troubles that Status cannot work out
// afresh each time.
type alarms struct {
	mu     sync.Mutex
	raised map[string]string
}

// set clears the topic if sentence is empty, and reports whether anything changed.
func (a *alarms) set(topic, sentence string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.raised[topic] == sentence {
		return false
	}
	if a.raised == nil {
		a.raised = make(map[string]string)
	}
	if a.raised[topic] = sentence; sentence == "" {
		delete(a.raised, topic)
	}
	return true
}

func (a *alarms) sentences() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Collect(maps.Values(a.raised))
}

// compareHashes judges by the newest index that both nodes have hashed, so an alarm
// stands until the two are seen to agree again.
func (n *Node) compareHashes(theirs report) {
	if theirs.Standing.Cluster() != n.identity().ClusterID {
		return
	}
	ours := n.applier.machine.Hashes()
	var index uint64
	for i := range theirs.Hashes {
		if _, shared := ours[i]; shared {
			index = max(index, i)
		}
	}
	if index == 0 {
		return
	}
	var sentence string
	if ours[index] != theirs.Hashes[index] {
		sentence = fmt.Sprintf("The state hashes of %s and %s differ at index %d: their replicas have diverged.", n.self.Name, theirs.Profile.Name, index)
	}
	if n.alarms.set(hashTopic(theirs.Profile.ID), sentence) && sentence != "" {
		n.log.Error("STATE HASH MISMATCH: two replicas have diverged; the one that differs from the majority cannot be trusted",
			"peer", theirs.Profile.Name, "index", index,
			"ours", fmt.Sprintf("%016x", ours[index]), "theirs", fmt.Sprintf("%016x", theirs.Hashes[index]))
	}
}

// alarmsFor returns every alarm, in a stable order.
func (n *Node) alarmsFor(members []Member, contacts map[string]contact) []string {
	sentences := n.alarms.sentences()
	if err := n.store.Fault(); err != nil {
		sentences = append(sentences, fmt.Sprintf("%s cannot write to its data folder, and will not lead until it can: %v.", n.self.Name, err))
	}
	if n.identity().ClusterID != "" && len(n.servers()) == 0 {
		sentences = append(sentences, "Waiting for the cluster's leader to add this node.")
	}
	for id, c := range contacts {
		if c.connected() && c.report.Unfit != "" {
			sentences = append(sentences, fmt.Sprintf("%s cannot lead: %s.", c.profile.Name, c.report.Unfit))
		}
		if c.refusal != "" {
			sentences = append(sentences, fmt.Sprintf("Cannot talk to %s: %s.", n.nameOf(id), c.refusal))
		}
	}
	for i, m := range members {
		if i > 0 && members[i-1].Name == m.Name {
			sentences = append(sentences, fmt.Sprintf("Nodes %s and %s are both named %s, so only one of them may vote. "+
				"A node whose data folder was wiped is a new node.", members[i-1].ID, m.ID, m.Name))
		}
	}
	slices.Sort(sentences)
	return sentences
}
