package cluster

import (
	"cmp"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/quorate/quorate/cluster/internal/slowdown"
)

const (
	// maxTimeoutFactor bounds the election timeout, as a multiple of the configured one.
	maxTimeoutFactor = 16
	// latenessProbe is the timer whose lateness shows how long the node waits for a CPU.
	latenessProbe = 50 * time.Millisecond
	// shrinkInterval is the least time between two halvings of the election timeout.
	shrinkInterval = 500 * time.Millisecond
	minPeerTimeout = 2 * time.Second
)

// timeouts holds the election timeout in force, from which the node's other timeouts follow. It is
// the configured one, doubled as often as a slow node or a slow majority needs.
type timeouts struct {
	meter    slowdown.Meter
	election atomic.Int64
	changing sync.Mutex // held to change Raft's copy
}

// electionTimeout is how long a leader may be silent.
func (n *Node) electionTimeout() time.Duration {
	return time.Duration(n.timeouts.election.Load())
}

// peerTimeout is how long a peer may take over a handshake or a small message before its
// connection is given up.
func (n *Node) peerTimeout() time.Duration {
	return max(minPeerTimeout, 4*n.electionTimeout())
}

// adaptTimeouts lengthens the timeouts at once when they are too short, and shortens them gradually.
func (n *Node) adaptTimeouts() {
	var changedAt time.Time
	for {
		asleepAt := time.Now()
		if !pause(n.ctx, latenessProbe, nil) {
			return
		}
		now := time.Now()
		n.timeouts.meter.TimerFired(now.Sub(asleepAt) - latenessProbe)

		current := n.electionTimeout()
		needed := doubledToCover(n.cfg.ElectionTimeout, max(n.timeouts.meter.Timeout(now), n.majorityNeeds()))
		switch {
		case needed > current:
			n.setElectionTimeout(needed)
			n.quiet.Warn("", "this node or most voters are short of CPU or have slow disks, so a failover will take longer", "election_timeout", needed)
			changedAt = now
		case needed == current:
			changedAt = now
		case now.Sub(changedAt) >= shrinkInterval:
			n.setElectionTimeout(current / 2)
			changedAt = now
		}
	}
}

func doubledToCover(configured, need time.Duration) time.Duration {
	timeout := configured
	for timeout < need && timeout < maxTimeoutFactor*configured {
		timeout *= 2
	}
	return timeout
}

// majorityNeeds returns the election timeout that the quickest majority of the voters last said they
// need. A slow minority is not waited for, so a leader that alone is slow is replaced.
func (n *Node) majorityNeeds() time.Duration {
	var needs []time.Duration
	for _, id := range n.voters() {
		needs = append(needs, n.roster.contact(id).report.NeedsTimeout)
	}
	if len(needs) == 0 {
		return 0
	}
	slices.SortFunc(needs, cmp.Compare)
	return needs[quorumOf(len(needs))-1]
}

func (n *Node) setElectionTimeout(timeout time.Duration) {
	n.timeouts.changing.Lock()
	defer n.timeouts.changing.Unlock()
	n.timeouts.election.Store(int64(timeout))
	setLeaderLease(n.raft, timeout)
	n.reloadRaft(timeout)
}

// reloadRaft sets the timeouts of followers and candidates. The caller holds timeouts.changing.
func (n *Node) reloadRaft(timeout time.Duration) {
	c := n.raft.ReloadableConfig()
	c.HeartbeatTimeout, c.ElectionTimeout = timeout, timeout
	err := n.raft.ReloadConfig(c)
	if err != nil {
		n.quiet.Warn("", "cannot change the election timeout", "error", err)
	}
}

// setLeaderLease sets how long a leader goes on without hearing a majority. Raft reads that afresh
// at each use, but ReloadConfig leaves it out, so this writes to the private field that holds it.
// No answer rests on the lease: every read and write waits for a commit.
func setLeaderLease(r *raft.Raft, lease time.Duration) {
	stored := raftConfigOf(r)
	config := stored.Load().(raft.Config)
	config.LeaderLeaseTimeout = lease
	stored.Store(config)
}

func raftConfigOf(r *raft.Raft) *atomic.Value {
	field := reflect.ValueOf(r).Elem().FieldByName("conf")
	return reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Interface().(*atomic.Value)
}

// timedVotes tells the meter how long it takes to store a term or a vote.
type timedVotes struct {
	raft.StableStore
	meter *slowdown.Meter
}

func (s timedVotes) Set(key, value []byte) error {
	return s.timed(func() error { return s.StableStore.Set(key, value) })
}

func (s timedVotes) SetUint64(key []byte, value uint64) error {
	return s.timed(func() error { return s.StableStore.SetUint64(key, value) })
}

func (s timedVotes) timed(write func() error) error {
	began := time.Now()
	err := write()
	if err == nil {
		s.meter.Wrote(time.Since(began), time.Now())
	}
	return err
}
