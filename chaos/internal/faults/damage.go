package faults

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/quorate/quorate/chaos/internal/damage"
	"github.com/quorate/quorate/chaos/internal/nodes"
	"github.com/quorate/quorate/internal/hook"
)

// electionTime lets a bare majority elect a leader and overwrite what it lacks, if it is going to.
const electionTime = 2 * time.Second

// startDamaged reports whether a node has refused its folder. Any other exit, such as a panic, is an error.
func (s *scene) startDamaged(n *nodes.Node) (refused bool, err error) {
	logged := len(n.Log())
	if err := n.Start(); err != nil {
		return false, err
	}
	err = nodes.Await(s.ctx, func(ctx context.Context) error {
		if refused = !n.Running(); refused {
			return nil
		}
		_, err := n.View(ctx)
		return err
	})
	if err != nil {
		return false, fmt.Errorf("%s neither started nor refused to: %w", n.Name, err)
	}
	said := n.Log()[logged:]
	if refused && (strings.Contains(said, "goroutine ") || !strings.Contains(said, "data folder "+n.DataDir)) {
		firstLine, _, _ := strings.Cut(said, "\n")
		return true, fmt.Errorf("%s died without naming its folder: %s", n.Name, firstLine)
	}
	return refused, nil
}

// mend does what a refusal advises, starts the nodes that are down, and waits until the cluster is whole.
// It does so after an error too, so that the run can go on.
func (s *scene) mend(n *nodes.Node, what string, refused bool, failure error) (string, error) {
	outcome := "came back"
	if refused {
		outcome, failure = "refused its folder, and was rebuilt from an empty one", errors.Join(failure, n.Wipe())
	}
	for _, n := range s.Nodes {
		failure = errors.Join(failure, n.Start())
	}
	_, err := s.awaitWhole()
	if err := errors.Join(failure, err); err != nil {
		return "", fmt.Errorf("%s: %w", what, err)
	}
	return fmt.Sprintf("%s; %s %s", what, s.title(n), outcome), nil
}

// flippedBit spoils one bit anywhere in the folder of a node that has crashed or stopped.
func flippedBit(s *scene) (string, error) {
	if _, err := s.awaitWhole(); err != nil {
		return "", err
	}
	victim := s.choose(1)[0]
	if s.coin() {
		victim.Kill()
	} else if err := s.stop(victim); err != nil {
		return "", err
	}
	what, err := damage.FlipAnyBit(victim.DataDir, s.random)
	if err != nil {
		return "", err
	}
	refused, err := s.startDamaged(victim)
	return s.mend(victim, what, refused, err)
}

// damagedCommit spoils a follower's newest write while a minority is down, so that the commit needed it. That
// follower and the minority are then a majority that lacks the commit, and run without the others for a while.
func damagedCommit(s *scene) (string, error) {
	if _, err := s.awaitWhole(); err != nil {
		return "", err
	}
	s.victims = s.followers[:s.minority()+1]
	victim, behind := s.victims[0], s.victims[1:]
	nodes.Kill(behind...)
	s.wait(s.hold / 2)
	s.leader.Kill() // It goes first, so the victim's last append has most likely been acknowledged.
	nodes.Kill(s.Nodes...)

	harms := []func(string, *rand.Rand) (string, error){
		damage.FlipLastAppend, damage.FlipLastAppend, damage.EraseLastAppend, damage.EraseLastAppend, damage.FlipNewestMeta,
	}
	what, err := harms[s.random.IntN(len(harms))](victim.DataDir, s.random)
	if errors.Is(err, damage.ErrEmptyJournal) {
		what, err = damage.FlipNewestMeta(victim.DataDir, s.random)
	}
	if err != nil {
		return "", err
	}
	refused, err := s.startDamaged(victim)
	for _, n := range behind {
		err = errors.Join(err, n.Start())
	}
	s.wait(electionTime)
	return s.mend(victim, what, refused, err)
}

// swappedFile gives a node a file of another node or another cluster, or an older copy of its own.
func swappedFile(s *scene) (string, error) {
	if _, err := s.awaitWhole(); err != nil {
		return "", err
	}
	victim := s.choose(1)[0]
	scratch, err := os.MkdirTemp(filepath.Dir(victim.DataDir), "swapped")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(scratch)
	donor, whose, err := s.chooseDonor(victim, scratch)
	if err != nil {
		return "", err
	}
	name := chooseFile(donor.DataDir, s.random)
	// A running node may replace its snapshot during the copy.
	err = nodes.Await(s.ctx, func(context.Context) error { return damage.Copy(name, donor.DataDir, scratch) })
	if err != nil {
		return "", err
	}
	s.wait(s.hold / 2)
	victim.Kill()
	if err := damage.Copy(name, scratch, victim.DataDir); err != nil {
		return "", err
	}
	// The members' addresses are only hints, and a folder of snapshots may hold none that is finished.
	finished, _ := filepath.Glob(filepath.Join(scratch, damage.Snapshots, "*[0-9]", "state.bin"))
	mustRefuse := donor != victim && name != damage.Members && (name != damage.Snapshots || len(finished) > 0)
	refused, err := s.startDamaged(victim)
	if err == nil && mustRefuse && !refused {
		err = fmt.Errorf("%s started with it", victim.Name)
	}
	return s.mend(victim, fmt.Sprintf("put in the %s %s", name, whose), refused, err)
}

// chooseFile favours the journal, which holds the newest entries. The released binary writes no manifest.
func chooseFile(dir string, random *rand.Rand) string {
	names := slices.DeleteFunc([]string{
		damage.Journal, damage.Journal, damage.Journal, damage.Bolt, damage.Snapshots,
		damage.Identity, damage.Manifest, damage.Members,
	}, func(name string) bool {
		_, err := os.Stat(filepath.Join(dir, name))
		return err != nil
	})
	return names[random.IntN(len(names))]
}

func (s *scene) chooseDonor(victim *nodes.Node, scratch string) (donor *nodes.Node, whose string, err error) {
	switch s.random.IntN(3) {
	case 0:
		return victim, "that it had earlier", nil
	case 1:
		donor = s.Except(victim)[0]
		return donor, "of " + donor.Name, nil
	default:
		donor, err = s.foundStranger(victim.Binary, scratch)
		return donor, "of another cluster", err
	}
}

// foundStranger returns the only node of a new cluster, killed.
func (s *scene) foundStranger(binary, dir string) (*nodes.Node, error) {
	other, err := nodes.New(nodes.Config{
		Binary: binary, Dir: dir, Size: 1, Policy: "targets: {m: {limits: {rpm: 1}}}", SparePorts: 1,
	})
	if err != nil {
		return nil, err
	}
	defer other.Close()
	stranger := other.Nodes[0]
	stranger.Env, other.Join = append(stranger.Env, hook.AddrVariable+"="+stranger.Spare[0]), nil
	return stranger, other.Start(s.ctx)
}
