package faults

import (
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/chaos/internal/nodes"
)

// The ledger's versions in the released build and in this one.
const oldVersion, nextVersion = 1, 2

// holdVersion is the setting that keeps an upgrade open to being undone.
var holdVersion = fmt.Sprint("QUORATE_MAX_LEDGER_VERSION=", oldVersion)

// These are the words in which the released build refuses newer data, and in which a cluster refuses that build.
const (
	tooNew = "this release reads format 1"
	tooOld = "versions up to 1"
)

// refusal finds the clause around either.
var refusal = regexp.MustCompile(`\w[^:"\n]*(` + tooNew + `|` + tooOld + `)[^"\n]*`)

// expectVersion asks every running node. A version never falls, so one look covers the time before it.
func (s *scene) expectVersion(want int) error {
	for _, n := range s.Running() {
		view, err := n.Client.Cluster(s.ctx)
		if err != nil {
			return err
		}
		if view.LedgerVersion != want {
			return fmt.Errorf("%s has ledger version %d, not %d", n.Name, view.LedgerVersion, want)
		}
	}
	return nil
}

// hashesAfter waits until the nodes have hashed their states at one index later than a view's,
// and demands that they agree.
func (s *scene) hashesAfter(view wire.Cluster) (string, error) {
	members, err := s.AwaitHashes(s.ctx, view.AppliedIndex)
	if err != nil {
		return "", err
	}
	first := members[0]
	for _, m := range members {
		if m.StateHash != first.StateHash {
			return "", fmt.Errorf("at index %d %s hashed to %s, and %s to %s", m.StateHashIndex, first.Name, first.StateHash, m.Name, m.StateHash)
		}
	}
	return fmt.Sprintf("equal hashes at index %d", first.StateHashIndex), nil
}

// replace restarts a node on a binary, and waits until the cluster is whole.
func (s *scene) replace(n *nodes.Node, binary string) (wire.Cluster, error) {
	if err := s.stop(n); err != nil {
		return wire.Cluster{}, err
	}
	return s.startAs(n, binary)
}

// rollHeld moves every node to a binary as the manual says: one at a time, the leader last, and with
// the version held or not. The mixed cluster serves for a while after each, and the version must stay.
func (s *scene) rollHeld(binary string, held bool) (string, error) {
	s.victims = s.cast()
	var view wire.Cluster
	for _, n := range s.victims {
		n.Env = slices.DeleteFunc(n.Env, func(setting string) bool { return setting == holdVersion })
		if held {
			n.Env = append(n.Env, holdVersion)
		}
		var err error
		view, err = s.replace(n, binary)
		if err != nil {
			return "", err
		}
		s.wait(s.hold)
	}
	hashes, err := s.hashesAfter(view)
	return fmt.Sprintf("each was replaced in turn, and the version stayed %d; %s", oldVersion, hashes),
		errors.Join(err, s.expectVersion(oldVersion))
}

func upgradeHeld(s *scene) (string, error) { return s.rollHeld(s.binary, true) }

// goBack has the released build read the log and the snapshots that this one has written.
func goBack(s *scene) (string, error) { return s.rollHeld(s.releasedBinary, false) }

// upgradeAllButOne leaves one node old, and has each build lead the other.
func upgradeAllButOne(s *scene) (string, error) {
	s.victims = s.followers
	for _, n := range s.victims {
		if _, err := s.replace(n, s.binary); err != nil {
			return "", err
		}
	}
	for _, leader := range []*nodes.Node{s.leader, s.followers[0]} {
		if err := s.change(wire.Transfer, leader); err != nil {
			return "", err
		}
		s.wait(s.hold)
	}
	view, err := s.awaitView(func(view wire.Cluster) error {
		for _, m := range view.Members {
			if (m.Supports == oldVersion) != (m.Name == s.leader.Name) {
				return fmt.Errorf("%s supports version %d, where only %s should be old", m.Name, m.Supports, s.leader.Name)
			}
		}
		return nil
	})
	if err != nil {
		return "", err
	}
	hashes, err := s.hashesAfter(view)
	return fmt.Sprintf("the version stayed %d under the old %s and the new %s; %s", oldVersion, s.leader.Name, view.Leader, hashes),
		errors.Join(err, s.expectVersion(oldVersion))
}

// upgradeLast keeps the last old member down for a while, in which it must still hold the version back.
func upgradeLast(s *scene) (string, error) {
	i := slices.IndexFunc(s.Nodes, func(n *nodes.Node) bool { return n.Binary != s.binary })
	last := s.Nodes[i]
	s.victims = []*nodes.Node{last}
	if err := s.stop(last); err != nil {
		return "", err
	}
	s.wait(s.hold)
	if err := s.expectVersion(oldVersion); err != nil {
		return "", err
	}
	if _, err := s.startAs(last, s.binary); err != nil {
		return "", err
	}
	view, err := s.awaitView(func(wire.Cluster) error { return s.expectVersion(nextVersion) })
	if err != nil {
		return "", err
	}
	s.wait(s.hold) // The policy is resolved again meanwhile.
	hashes, err := s.hashesAfter(view)
	return fmt.Sprintf("the version stayed %d while it was down, and then rose to %d on every node; %s", oldVersion, nextVersion, hashes), err
}

// oldMember takes one member back to the old build, which must stop and say why.
func oldMember(s *scene) (string, error) {
	victim := s.choose(1)[0]
	if err := s.stop(victim); err != nil {
		return "", err
	}
	victim.Binary = s.releasedBinary
	if err := s.awaitLogged(s.victims, tooNew, victim.Start); err != nil {
		return "", err
	}
	if err := victim.Wait(s.ctx); err == nil || victim.Running() {
		return "", errors.Join(fmt.Errorf("%s did not exit with an error on the old build", victim.Name), err)
	}
	_, err := s.startAs(victim, s.binary)
	return "stopped on the old build: " + refusal.FindString(victim.Log()), err
}

// oldNewcomer starts a fresh node on the old build, which must be kept outside and be told why.
func oldNewcomer(s *scene) (string, error) {
	n, err := s.enlist()
	if err != nil {
		return "", err
	}
	s.victims = []*nodes.Node{n}
	defer s.retire(n)
	if err := s.awaitLogged(s.victims, tooOld, n.Start); err != nil {
		return "", err
	}
	_, err = s.awaitView(func(view wire.Cluster) error {
		if _, found := named(view.Outside, n); !found {
			return fmt.Errorf("%s does not list %s as outside", view.Node, n.Name)
		}
		return nil
	})
	return "kept outside: " + refusal.FindString(n.Log()), err
}
