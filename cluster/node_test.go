package cluster

import (
	"slices"
	"testing"
)

func TestLoneNodeKeepsItsStateAndIdentity(t *testing.T) {
	t.Parallel()
	n := startCluster(t, 1).nodes[0]
	n.put("a")
	n.put("b")
	before := n.Status()
	n.close()
	n.start()

	if got := n.read(); !slices.Equal(got, []string{"a", "b"}) {
		t.Errorf("words after a restart: %v", got)
	}
	after := n.Status()
	if after.ClusterID != before.ClusterID || after.Members[0].ID != before.Members[0].ID {
		t.Errorf("identity changed from %+v to %+v", before, after)
	}
	if after.Leader != "n1" || after.Members[0].Role != roleLeader || len(after.Alarms) > 0 || before.LogBytes == 0 {
		t.Errorf("status: %+v", after)
	}
}

func TestAcknowledgedWritesSurviveCrashes(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	c.leader().put("first")
	c.leader().crash()
	c.running()[0].put("second")
	for _, n := range c.nodes {
		n.crash()
	}
	for _, n := range c.nodes {
		n.start()
	}
	if got := slices.Compact(slices.Clone(c.awaitSameWords())); !slices.Equal(got, []string{"first", "second"}) {
		t.Errorf("words: %v", got)
	}
}
