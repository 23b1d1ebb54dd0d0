package cluster

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
)

const (
	topicFounding = "founding"
	topicSnapshot = "snapshot"
	topicRepair   = "repair"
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
func (n *Node) alarmsFor(s survey, members []Member) []string {
	sentences := append(n.alarms.sentences(), s.regionAlarms()...)
	if err := n.store.Fault(); err != nil {
		sentences = append(sentences, fmt.Sprintf("%s cannot write to its data folder, and will not lead until it can: %v.", n.self.Name, err))
	}
	if why := n.whyExcluded(); why != "" {
		return append(sentences, fmt.Sprintf("%s is outside the cluster, and serves nothing: %s.", n.self.Name, why))
	}
	if s.clusterID != "" && len(s.servers) == 0 {
		sentences = append(sentences, "Waiting for the cluster's leader to send its log.")
	}
	for _, id := range s.applicants() {
		// A node that an operator removed is no cause for alarm.
		if _, removed := s.register.removal(s.profile(id)); !removed && s.isMember(s.self) && s.whyOutside(id) != "" {
			sentences = append(sentences, fmt.Sprintf("%s (%s) wants to join, and is not let in: %s.", s.name(id), id, s.whyOutside(id)))
		}
	}
	for id, c := range s.contacts {
		if c.local || s.register.removed(id) {
			continue
		}
		if c.connected() && c.report.Unfit != "" {
			sentences = append(sentences, fmt.Sprintf("%s cannot lead: %s.", c.profile.Name, c.report.Unfit))
		}
		if c.connected() && c.report.Doubt != "" {
			sentences = append(sentences, repairAlarm(c.profile.Name, c.report.Doubt))
		}
	}
	sentences = append(sentences, s.refusalAlarms(n.gossip.Disagreements())...)
	for i, m := range members {
		if i > 0 && members[i-1].Name == m.Name && s.isMember(s.self) {
			sentences = append(sentences, fmt.Sprintf("Nodes %s and %s are both named %s, so rename or remove one of them.", members[i-1].ID, m.ID, m.Name))
		}
	}
	slices.Sort(sentences)
	return sentences
}

// refusalAlarms has one sentence for an address, where a wiped node is known by its old id and its
// new one. byHost is what gossip has met of other secrets, and is all that shows of a node that is no member.
func (s survey) refusalAlarms(byHost map[string]error) (sentences []string) {
	var addresses []string
	for _, id := range slices.Concat(s.members(), slices.Sorted(maps.Keys(s.contacts))) { // Members have names.
		if c := s.contacts[id]; c.refusal != "" && !s.register.removed(id) && !slices.Contains(addresses, c.refusedAt) {
			addresses = append(addresses, c.refusedAt)
			sentences = append(sentences, fmt.Sprintf("Cannot talk to %s: %s.", s.name(id), c.refusal))
		}
	}
	said := strings.Join(sentences, "")
	for host, why := range byHost {
		if !strings.Contains(said, why.Error()) {
			sentences = append(sentences, fmt.Sprintf("Cannot talk to a node at %s: %v.", host, why))
		}
	}
	return sentences
}
