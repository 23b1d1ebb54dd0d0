package faults

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/quorate/quorate/chaos/internal/damage"
	"github.com/quorate/quorate/chaos/internal/nodes"
	"github.com/quorate/quorate/internal/hook"
)

const (
	// electionTime lets a bare majority elect a leader and overwrite what it lacks, if it is going to.
	electionTime = 2 * time.Second
	// commitTime is enough for one commit, and too little for an election.
	commitTime = 60 * time.Millisecond
)

// startDamaged reports whether a node has refused its folder. Any other exit, such as a panic, is an error.
func (s *scene) startDamaged(n *nodes.Node) (refused bool, err error) {
	logged := len(n.Log())
	if err := n.Start(); err != nil {
		return false, err
	}
	err = nodes.Await(s.ctx, func(ctx context.Context) error {
		refused = !n.Running()
		if refused {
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
	s.killAfterCommit(victim)

	harms := []func(string, *rand.Rand) (string, error){
		damage.FlipLastAppend, damage.FlipLastAppend, damage.EraseLastBlock, damage.EraseLastBlock,
		damage.FlipNewestMeta,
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

// killAfterCommit kills every node, in such a way that clients are most likely told of a follower's last append.
// Under load that append would otherwise be one that is still in flight, and may be lost.
func (s *scene) killAfterCommit(follower *nodes.Node) {
	s.leader.Signal(syscall.SIGSTOP)
	s.wait(commitTime)
	follower.Kill()
	s.leader.Signal(syscall.SIGCONT)
	s.wait(commitTime)
	nodes.Kill(s.Nodes...)
}

// swappedFile offers a node each file of another node or another cluster in turn, and it must refuse them all.
// It then gets an older copy of one of its own files, or the other's list of members.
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
	older, own := filepath.Join(scratch, "older"), filepath.Join(scratch, "own")
	foreign := filepath.Join(scratch, "foreign")
	donor, whose := s.Except(victim)[0], "another node"
	if s.coin() {
		whose = "another cluster"
		donor, err = s.foundStranger(victim.Binary, scratch)
		if err != nil {
			return "", err
		}
	}
	if err := errors.Join(s.copyFolder(victim, older), s.copyFolder(donor, foreign)); err != nil {
		return "", err
	}
	s.wait(s.hold / 2)
	victim.Kill()
	if err := s.copyFolder(victim, own); err != nil {
		return "", err
	}

	for _, name := range ownedFiles(foreign) {
		if err := s.expectRefusal(victim, name, foreign, own); err != nil {
			return s.mend(victim, fmt.Sprintf("put in the %s of %s", name, whose), true, err)
		}
	}
	names := append(ownedFiles(older), damage.Members)
	name, from, what := names[s.random.IntN(len(names))], older, "an older "
	if name == damage.Members {
		from, what = foreign, "the other's "
	}
	if err := damage.Copy(name, from, victim.DataDir); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	refused, err := s.startDamaged(victim)
	what = fmt.Sprintf("each file of %s was refused, and then came %s%s", whose, what, name)
	return s.mend(victim, what, refused, err)
}

// copyFolder tries again if a running node replaces a file meanwhile.
func (s *scene) copyFolder(n *nodes.Node, to string) error {
	return nodes.Await(s.ctx, func(context.Context) error {
		return errors.Join(os.RemoveAll(to), os.CopyFS(to, os.DirFS(n.DataDir)))
	})
}

// ownedFiles lists those that belong to one node. The released binary lacks the last two.
func ownedFiles(dir string) []string {
	names := []string{damage.Identity, damage.Bolt, damage.Journal}
	if _, err := os.Stat(filepath.Join(dir, damage.Manifest)); err == nil {
		names = append(names, damage.Manifest)
	}
	if finished, _ := filepath.Glob(filepath.Join(dir, damage.Snapshots, "*[0-9]", "owner.json")); len(finished) > 0 {
		names = append(names, damage.Snapshots)
	}
	return names
}

// expectRefusal starts a stopped node with a foreign file, and then gives it its own back.
func (s *scene) expectRefusal(n *nodes.Node, name, foreign, own string) error {
	if err := damage.Copy(name, foreign, n.DataDir); err != nil {
		return err
	}
	refused, err := s.startDamaged(n)
	if err != nil {
		return err
	}
	if !refused {
		return fmt.Errorf("%s started with it", n.Name)
	}
	return damage.Copy(name, own, n.DataDir)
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
