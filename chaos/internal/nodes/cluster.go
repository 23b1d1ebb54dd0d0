// Package nodes runs real quorate processes on loopback.
//
// The caller must get a binary, as from Build; lay out a Cluster with New; adjust each Node's
// Flags and Env if it likes; Start it; and Close it, which kills whatever still runs.
package nodes

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/quorate/quorate/api/wire"
)

// Config describes a cluster.
type Config struct {
	Binary string
	// Dir takes the policy file, and each node's log and data folder.
	Dir    string
	Size   int
	Policy string
	// Flags are given to every node.
	Flags []string
	// SparePorts is how many more addresses each node gets, for the caller to use.
	SparePorts int
}

// Cluster is nodes that were founded together.
type Cluster struct {
	Nodes []*Node
	// Join is the gossip addresses that a node is given when it starts.
	Join  []string
	ports net.Listener
}

// New lays out a cluster, and starts nothing.
func New(cfg Config) (*Cluster, error) {
	policy := filepath.Join(cfg.Dir, "policy.yaml")
	if err := os.WriteFile(policy, []byte(cfg.Policy), 0o600); err != nil {
		return nil, err
	}
	each := 3 + cfg.SparePorts
	guard, addrs, err := claimPorts(each * cfg.Size)
	if err != nil {
		return nil, err
	}
	c := &Cluster{ports: guard}
	for i := range cfg.Size {
		name, own := "n"+strconv.Itoa(i+1), addrs[each*i:each*(i+1)]
		n := &Node{
			Name: name, API: own[0], Peer: own[1], Gossip: own[2], Spare: own[3:],
			DataDir: filepath.Join(cfg.Dir, name+"-data"), LogPath: filepath.Join(cfg.Dir, name+".log"),
			Flags:  append([]string{"--policy", policy, "--bootstrap-expect", strconv.Itoa(cfg.Size)}, cfg.Flags...),
			binary: cfg.Binary, cluster: c,
		}
		if n.Client, err = clientOf(n); err != nil {
			return nil, errors.Join(err, guard.Close())
		}
		c.Nodes, c.Join = append(c.Nodes, n), append(c.Join, n.Gossip)
	}
	return c, nil
}

// Start starts the nodes that are not running, and waits until all are ready.
func (c *Cluster) Start(ctx context.Context) error {
	for _, n := range c.Nodes {
		if err := n.Start(); err != nil {
			return err
		}
	}
	return c.AwaitReady(ctx)
}

// AwaitReady waits until every running node can get a commit.
func (c *Cluster) AwaitReady(ctx context.Context) error {
	for _, n := range c.Running() {
		if err := Await(ctx, n.Client.Ready); err != nil {
			return fmt.Errorf("%s is not ready: %w\n%s", n.Name, err, n.LogTail())
		}
	}
	return nil
}

// Running returns the nodes that have a process.
func (c *Cluster) Running() (running []*Node) {
	for _, n := range c.Nodes {
		if n.Running() {
			running = append(running, n)
		}
	}
	return running
}

// Except returns the nodes other than those given.
func (c *Cluster) Except(left ...*Node) []*Node {
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(n *Node) bool { return slices.Contains(left, n) })
}

// Leader waits for a node that says that it leads, and that can get a commit.
func (c *Cluster) Leader(ctx context.Context) (leader *Node, err error) {
	err = Await(ctx, func(ctx context.Context) error {
		for _, leader = range c.Running() {
			if view, err := leader.View(ctx); err == nil && view.Leader == leader.Name {
				return leader.Client.Ready(ctx)
			}
		}
		return errors.New("no node leads")
	})
	return leader, err
}

// AwaitHashes waits until every running node's newest state hash is of one index, past after.
// It returns what each last said of itself, even if ctx ends first.
func (c *Cluster) AwaitHashes(ctx context.Context, after uint64) (members []wire.Member, err error) {
	err = Await(ctx, func(ctx context.Context) error {
		var latest []wire.Member
		for _, n := range c.Running() {
			self, err := n.Self(ctx)
			if err != nil {
				return err
			}
			latest = append(latest, self)
		}
		members = latest
		for _, m := range members {
			if m.StateHashIndex <= after || m.StateHashIndex != members[0].StateHashIndex {
				return fmt.Errorf("%s last hashed its state at index %d", m.Name, m.StateHashIndex)
			}
		}
		return nil
	})
	return members, err
}

// Close kills every node.
func (c *Cluster) Close() {
	for _, n := range c.Nodes {
		n.Kill()
		n.Client.Close()
	}
	_ = c.ports.Close()
}

// Await repeats try until it succeeds. If ctx ends first, it returns what try last said.
func Await(ctx context.Context, try func(context.Context) error) error {
	for last := context.Cause(ctx); ; {
		err := try(ctx)
		if err == nil {
			return nil
		}
		if ctx.Err() == nil || last == nil {
			last = err
		}
		select {
		case <-ctx.Done():
			return last
		case <-time.After(20 * time.Millisecond):
		}
	}
}
