package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/quorate/quorate/cluster/internal/storage"
)

// repairInterval is how often a node whose log is in doubt looks for proof that it is whole.
const repairInterval = 50 * time.Millisecond

var errLogInDoubt = errors.New("the node may have lost entries, and waits to be repaired")

// repairLog runs while the log may lack entries that this node acknowledged. A commit may have counted on them, so
// the node neither stands nor votes as usual: it could elect a leader that lacks the commit too. It still follows
// a leader, since its term and vote are whole.
func (n *Node) repairLog() {
	doubt := n.store.Doubt()
	if doubt == "" {
		return
	}
	if len(n.otherVoters()) == 0 {
		n.acceptLoss(doubt)
	} else {
		n.awaitRepair(doubt)
	}
	for n.ctx.Err() == nil && n.store.ClearDoubt() != nil { // The store raises its own alarm.
		pause(n.ctx, reportInterval, nil)
	}
}

// acceptLoss is for a node that has nobody to ask. Had the loss been certain, it would not have started.
func (n *Node) acceptLoss(doubt string) {
	if n.store.Last().Index == 0 {
		return
	}
	n.log.Error("this node may have lost its newest entries, and no other voter has a copy",
		"folder", n.cfg.DataDir, "why", doubt)
	n.alarms.set(topicRepair, fmt.Sprintf("%s may have lost the last grants and settles before it stopped: %s. "+
		"Compare the spend with the providers' bills, and add what is missing with `quorate adjust`. "+
		"A restart clears this alarm.", n.self.Name, doubt))
}

func (n *Node) awaitRepair(doubt string) {
	n.log.Warn("this node may have lost its newest entries, and stays out of elections until it is repaired",
		"folder", n.cfg.DataDir, "why", doubt)
	n.alarms.set(topicRepair, repairAlarm(n.self.Name, doubt))
	for !n.isRepaired() {
		if !pause(n.ctx, repairInterval, nil) {
			return
		}
	}
	n.alarms.set(topicRepair, "")
	n.log.Info("this node's log is repaired, and it takes part in elections again", "entry", n.store.Last().Index)
}

func repairAlarm(name, doubt string) string {
	return fmt.Sprintf("%s stays out of elections until its log is repaired: %s. That needs a leader, or every voter "+
		"running. If the voters that are missing are gone for good, use `quorate recover`.", name, doubt)
}

func (n *Node) isRepaired() bool {
	if newest, known := n.newestOtherLog(); known && n.store.Last().Compare(newest) >= 0 {
		return true
	}
	// This waits for an entry that the leader makes now, and so for all that it ever sent before.
	ctx, cancel := context.WithTimeout(n.ctx, n.peerTimeout())
	defer cancel()
	return n.CatchUp(ctx) == nil
}

// newestOtherLog is known once every other voter has reported. Whatever was committed with this node's help is on
// at least one of them, and so in the newest of their logs. This is what lets a cluster elect a leader although a
// power cut has left every node in doubt.
func (n *Node) newestOtherLog() (newest storage.Position, known bool) {
	contacts := n.roster.contacts()
	for _, id := range n.otherVoters() {
		last := contacts[id].report.Last
		if last == nil {
			return newest, false
		}
		if last.Compare(newest) > 0 {
			newest = *last
		}
	}
	return newest, true
}

// mustNotVote returns why this node cannot judge a candidate whose log ends there, or nil.
func (n *Node) mustNotVote(lastTerm, lastIndex uint64) error {
	if n.store.Doubt() == "" {
		return nil
	}
	newest, known := n.newestOtherLog()
	if !known || newest.Compare(storage.Position{Term: lastTerm, Index: lastIndex}) > 0 {
		return errLogInDoubt
	}
	return nil
}

func (n *Node) otherVoters() []string {
	return slices.DeleteFunc(n.voters(), func(id string) bool { return id == n.self.ID })
}

// noteDamage may be called before the node has started, and with the store's lock held.
func (n *Node) noteDamage(err error) {
	select {
	case n.damage <- err:
	default:
	}
}

// stopOnDamage ends a node whose files go bad as it runs. As the leader, it would leave a follower behind for ever.
func (n *Node) stopOnDamage() {
	select {
	case err := <-n.damage:
		n.fail(err)
	case <-n.ctx.Done():
	}
}
