package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/quorate/quorate/cluster/internal/gossip"
	"github.com/quorate/quorate/cluster/internal/peer"
	"github.com/quorate/quorate/cluster/internal/quiet"
	"github.com/quorate/quorate/cluster/internal/storage"
	"github.com/quorate/quorate/cluster/internal/transport"
)

// A Node is one member of a cluster. Its methods are safe for concurrent use.
type Node struct {
	cfg           Config
	self          profile
	log           *slog.Logger
	quiet         *quiet.Logger
	lead          func(*Term) Leader
	openedAt      time.Time
	standingSince time.Time // of the last step of founding; only tend uses it

	applier   *applier
	store     *storage.Store
	endpoint  *peer.Endpoint
	gossip    *discovery
	transport *transport.Transport
	raft      *raft.Raft

	views   views
	roster  *roster
	clock   majorityClock
	alarms  alarms
	verdict verdict
	timings timings

	timeouts     timeouts
	supersededBy atomic.Pointer[string] // the id of an older cluster that this one must give way to

	news         signal        // gossip or a peer has said something new
	leaderHungUp signal        // our connection to the leader broke
	office       chan struct{} // held for the whole of a Term, or of a handover
	petitions    chan petition
	damage       chan error // holds the first that the store finds as it runs
	leaving      atomic.Bool
	draining     atomic.Bool // see Drain

	ctx     context.Context // ends when the workers must stop
	cancel  context.CancelFunc
	workers sync.WaitGroup
	stop    func() error
	done    chan struct{}
	finish  sync.Once
	err     error // set before done is closed
}

// Open starts a node, and returns without waiting for a cluster or a leader. It
// refuses a data folder that is damaged, of a newer format or in use, and leaves
// it untouched. lead is called each time the node begins a [Term], possibly before
// Open returns.
func Open(cfg Config, m Machine, lead func(*Term) Leader) (*Node, error) {
	return openWithHooks(cfg, m, lead)
}

func open(cfg Config, m Machine, lead func(*Term) Leader, s seams) (*Node, error) {
	cfg = cfg.withDefaults()
	if err := cfg.check(); err != nil {
		return nil, err
	}
	n := &Node{
		cfg:           cfg,
		log:           cfg.Logger,
		quiet:         quiet.New(cfg.Logger),
		lead:          lead,
		openedAt:      time.Now(),
		standingSince: time.Now(),
		clock:         majorityClock{wall: cfg.WallClock},
		news:          newSignal(),
		leaderHungUp:  newSignal(),
		office:        make(chan struct{}, 1),
		petitions:     make(chan petition),
		damage:        make(chan error, 1),
		done:          make(chan struct{}),
	}
	n.views.current.Store(&view{changed: make(chan struct{})})
	n.timeouts.election.Store(int64(cfg.ElectionTimeout))
	n.applier = newApplier(m, n.fail)
	n.stop = sync.OnceValue(n.shutDown)
	if err := n.acquire(s); err != nil {
		return nil, errors.Join(err, n.release())
	}
	n.ctx, n.cancel = context.WithCancel(context.Background())
	n.start()
	return n, nil
}

// acquire opens the data folder, the ports and Raft.
func (n *Node) acquire(s seams) (err error) {
	n.store, err = storage.Open(storage.Config{
		Dir: n.cfg.DataDir, Verify: n.applier.verify, Restore: n.applier.load, Damaged: n.noteDamage,
		Wrappers: s.stores, Log: n.log, RaftLog: n.quiet.ForRaft(),
	})
	if err != nil {
		return err
	}
	n.applier.store = n.store
	if err := errors.Join(n.checkVersion(), n.loadSuperseded()); err != nil {
		return err
	}
	n.roster = loadRoster(n.store, n.log)
	n.self = profile{
		ID: n.store.Identity().NodeID, Name: n.cfg.Name, Region: n.cfg.Region, Version: n.cfg.Version, APIAddr: n.cfg.APIAdvertise,
		Supports: n.cfg.Supports, Replica: n.cfg.Replica, LeaderRegion: n.cfg.LeaderRegion,
	}

	n.endpoint, err = peer.Listen(peer.Config{
		Address: n.cfg.PeerListen, Self: n.identity, Dial: s.dial, Secrets: n.cfg.Secrets, Timeout: n.peerTimeout,
		Missing: n.missingMember, MetOtherCluster: n.meetOtherCluster, Log: n.quiet,
	})
	if err != nil {
		return err
	}
	if n.self.PeerAddr, err = n.cfg.advertisedPeerAddr(n.endpoint.Addr()); err != nil {
		return err
	}
	n.gossip, err = startDiscovery(gossip.Config{
		ProbeInterval: n.cfg.gossipProbe,
		NodeID:        n.self.ID, PeerAddr: n.self.PeerAddr, Listen: n.cfg.GossipListen, Advertise: n.cfg.GossipAdvertise,
		Seeds:   func() []string { return n.roster.seeds(n.cfg.Join) },
		Changed: n.news.raise, Dial: s.dial, Secrets: n.cfg.Secrets, Log: n.quiet,
	}, s.lookup)
	if err != nil {
		return err
	}
	n.self.GossipAddr = n.gossip.Addr()

	n.transport = transport.New(transport.Config{
		NodeID: n.self.ID, Unfit: n.mustNotStand, MustNotVote: n.mustNotVote,
		Timeout: n.peerTimeout, ElectionTimeout: n.electionTimeout,
		Dial: func(ctx context.Context, id string) (*peer.Conn, error) { return n.dial(ctx, peer.Raft, id) },
	})
	meter := &n.timeouts.meter
	entries, votes := fencedLog{timedLog{n.store, &n.timings, meter}}, timedVotes{n.store, meter}
	n.raft, err = raft.NewRaft(n.raftConfig(), n.applier, entries, votes, n.store.Snapshots(), n.transport)
	if err != nil {
		return fmt.Errorf("start Raft: %w", err)
	}
	n.transport.Attach(n.raft)
	return nil
}

func (n *Node) raftConfig() *raft.Config {
	c := raft.DefaultConfig()
	c.LocalID = raft.ServerID(n.self.ID)
	c.Logger = n.quiet.ForRaft()
	c.HeartbeatTimeout = n.cfg.ElectionTimeout
	c.ElectionTimeout = n.cfg.ElectionTimeout
	c.LeaderLeaseTimeout = n.cfg.ElectionTimeout
	c.MaxAppendEntries = transport.MaxEntriesPerAppend
	c.ShutdownOnRemove = false
	c.NoLegacyTelemetry = true
	// The store has restored the snapshot, where Raft would pass over a bad one.
	c.NoSnapshotRestoreOnStart = true
	// Raft counts entries, every few minutes. keepLogShort counts bytes.
	c.SnapshotThreshold = math.MaxUint64
	c.SnapshotInterval = 24 * time.Hour
	c.TrailingLogs = math.MaxUint64
	return c
}

func (n *Node) start() {
	n.log.Info("node started", "name", n.self.Name, "id", n.self.ID, "cluster", n.identity().ClusterID,
		"peer", n.self.PeerAddr, "gossip", n.self.GossipAddr)
	n.endpoint.Serve(n.serveConn)
	for _, work := range []func(){
		n.watchRaft, n.leadWhenElected, n.tend, n.keepMembership, n.followOwnName, n.keepLogShort, n.hastenElections, n.adaptTimeouts,
		n.repairLog, n.stopOnDamage,
	} {
		n.workers.Go(work)
	}
}

func (n *Node) identity() peer.Identity {
	id := n.store.Identity()
	return peer.Identity{ClusterID: id.Cluster(), NodeID: id.NodeID, Name: n.cfg.Name}
}

// unfit returns why this node must not become the leader, or nil.
func (n *Node) unfit() error {
	if n.leaving.Load() {
		return errStopping
	}
	return n.store.Fault()
}

// servers is the latest membership, committed or not.
func (n *Node) servers() []raft.Server {
	return n.raft.GetConfiguration().Configuration().Servers
}

func (n *Node) voters() []string {
	return votersOf(n.servers())
}

// checkVersion stops a member that was started with less support than its cluster needs.
func (n *Node) checkVersion() error {
	if version := n.applier.machine.Version(); version > n.cfg.Supports {
		return fmt.Errorf("this node cannot be a member: %s", tooOld(n.cfg.Supports, version))
	}
	return nil
}

// Done is closed when a fault stops the node, or else once Close has.
func (n *Node) Done() <-chan struct{} {
	return n.done
}

// Err returns the fault that stopped the node, or nil.
func (n *Node) Err() error {
	select {
	case <-n.done:
		return n.err
	default:
		return nil
	}
}

// fail stops the node without waiting, as its caller is among what must stop.
func (n *Node) fail(err error) {
	n.finish.Do(func() {
		n.log.Error("this node must stop", "error", err)
		n.err = err
		close(n.done)
		go func() { _ = n.stop() }() // Close returns the same result
	})
}

// Close lets the entries in flight finish, hands over leadership if it can within
// a few seconds, and stops the node, which stays a member. It may be called more
// than once, but not from a [Leader] or the [Machine].
func (n *Node) Close() error {
	return n.stop()
}

func (n *Node) shutDown() error {
	n.leaving.Store(true)
	n.views.update(func(v *view) { v.pauses++ })
	ctx, cancel := context.WithTimeout(context.Background(), n.peerTimeout())
	defer cancel()
	if err := n.handOver(ctx, ""); err != nil && !errors.Is(err, errNotLeader) && !errors.Is(err, errNoSuccessor) {
		n.log.Warn("stopping without handing over leadership", "error", err)
	}

	// Raft is shut down last, because it never answers for an entry that was
	// waiting to be applied. Cut off, it soon answers for all that are left.
	n.cancel()
	n.transport.Stop()
	n.endpoint.Close()
	n.store.Abandon()
	n.workers.Wait()
	err := errors.Join(n.raft.Shutdown().Error(), n.release())
	n.views.update(func(v *view) { v.leader, v.epoch = "", 0 })
	n.finish.Do(func() { close(n.done) })
	return err
}

// release closes as much as acquire opened.
func (n *Node) release() (err error) {
	if n.gossip != nil {
		err = n.gossip.Close()
	}
	if n.endpoint != nil {
		n.endpoint.Close()
	}
	if n.store != nil {
		err = errors.Join(err, n.store.Close())
	}
	return err
}
