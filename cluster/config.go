package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/quorate/quorate/cluster/internal/gossip"
	"github.com/quorate/quorate/cluster/internal/peer"
	"github.com/quorate/quorate/cluster/internal/storage"
	"github.com/quorate/quorate/cluster/membership"
)

const (
	defaultListen          = "127.0.0.1:0"
	defaultElectionTimeout = 250 * time.Millisecond
	minElectionTimeout     = 20 * time.Millisecond
	defaultStabilization   = 3 * time.Second
	defaultSnapshotBytes   = 32 << 20
	defaultTrailingBytes   = 16 << 20

	// roundTripsPerElection lets a candidate open a TLS connection and be answered within one election timeout.
	roundTripsPerElection = 5
	// maxRoundTrip is the longest round trip with which a handshake still finishes in time.
	maxRoundTrip = 400 * time.Millisecond
)

// Config describes one node. Addresses are host:port, and may use DNS names.
type Config struct {
	// Name should be unique, but the node's id comes from DataDir. Version appears only in [Status].
	Name, Region, Version, DataDir string

	// A listen address may have port 0, and defaults to a free port on loopback. An advertised address defaults to the
	// bound one, and its port 0 stands for the bound port. It must be set to listen on all interfaces.
	PeerListen, PeerAdvertise, GossipListen, GossipAdvertise string

	// APIAdvertise is only passed to the other nodes and shown in [Status].
	APIAdvertise string

	// BootstrapExpect is how many nodes with empty data folders must see each other to bootstrap a cluster. With 0 the
	// node only joins one. It is ignored once the node has a cluster.
	BootstrapExpect int

	// Join lists gossip addresses, and may include the node's own. They are tried for as long as the node runs.
	Join []string

	// ElectionTimeout is how long a leader may be silent. The default is 250 ms plus five RoundTrips. The node lengthens
	// it while the node itself or a majority is short of CPU or has a slow disk.
	ElectionTimeout time.Duration

	// RoundTrip is the longest round trip between any two nodes, at most 400 ms. It stretches the timeouts that have not
	// been set, to suit a wide-area network. 0 stands for one data centre.
	RoundTrip time.Duration

	// LeaderRegion is where the leader should be, whenever a voter there is fit to lead.
	LeaderRegion string

	// Replica keeps the node a non-voter. A replica never bootstraps a cluster, whatever BootstrapExpect says.
	Replica bool

	// Secrets, unless nil, returns the secrets that authenticate and encrypt both ports. The node uses the first, and
	// accepts any. It is called repeatedly, must be quick, and must return at least one.
	Secrets func() []string

	// Files, unless nil, are the files that the Machine's state refers to.
	Files Files

	// Supports is the highest [Machine] version that this node can run.
	Supports int

	// SnapshotBytes is the log size between snapshots. It defaults to 16 to 32 MiB, and more for a very large state.
	SnapshotBytes int64

	// Logger also gets the libraries' logs, mostly at debug level. The default is slog.Default.
	Logger *slog.Logger

	// WallClock is used only for [Term.MajorityTime]. The default is time.Now.
	WallClock func() time.Time

	// Only tests and the chaos build set the fields below.

	// stabilization is how long a node must have been healthy before the leader promotes it or hands over to it.
	stabilization time.Duration
	// trailingBytes is how much log is kept before a snapshot. A follower that is further behind is sent the snapshot.
	trailingBytes int64
	// gossipProbe is memberlist's probe interval, which decides how soon gossip gives up on a silent node.
	gossipProbe time.Duration

	dial   peer.DialFunc     // makes every outgoing TCP connection, peer or gossip
	lookup gossip.LookupFunc // resolves the node's own name
	stores storage.Wrappers
}

func (c Config) withDefaults() Config {
	c.PeerListen = cmp.Or(c.PeerListen, defaultListen)
	c.GossipListen = cmp.Or(c.GossipListen, defaultListen)
	c.Join = slices.Clone(c.Join)
	c.ElectionTimeout = cmp.Or(c.ElectionTimeout, defaultElectionTimeout+roundTripsPerElection*c.RoundTrip)
	c.stabilization = cmp.Or(c.stabilization, defaultStabilization)
	if c.Replica {
		c.BootstrapExpect = 0
	}
	c.trailingBytes = cmp.Or(c.trailingBytes, defaultTrailingBytes)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	if c.Files == nil {
		c.Files = noFiles{}
	}
	if c.WallClock == nil {
		c.WallClock = time.Now
	}
	if c.dial == nil {
		c.dial = peer.DialTCP
	}
	if c.lookup == nil {
		c.lookup = net.DefaultResolver.LookupNetIP
	}
	return c
}

func (c Config) validate() error {
	longestLabel := max(len(c.Name), len(c.Region), len(c.LeaderRegion), len(c.Version), len(c.APIAdvertise))
	switch {
	case c.Name == "":
		return errors.New("a node needs a name")
	case c.DataDir == "":
		return errors.New("a node needs a data folder")
	case longestLabel > membership.MaxLabelBytes:
		return fmt.Errorf("a node's name, regions, version and API address may each be up to %d bytes long",
			membership.MaxLabelBytes)
	case c.BootstrapExpect < 0 || c.BootstrapExpect > membership.MaxMembers:
		return fmt.Errorf("the number of initial members must be from 0 to %d, not %d",
			membership.MaxMembers, c.BootstrapExpect)
	case c.RoundTrip < 0 || c.RoundTrip > maxRoundTrip:
		return fmt.Errorf("the round trip must be from 0 to %v, not %v", maxRoundTrip, c.RoundTrip)
	case c.RoundTrip > 0 && c.ElectionTimeout < 3*c.RoundTrip:
		return fmt.Errorf("an election timeout of %v is less than three round trips of %v; "+
			"leave it unset to have it derived", c.ElectionTimeout, c.RoundTrip)
	case c.ElectionTimeout < minElectionTimeout:
		return fmt.Errorf("the election timeout must be at least %v, not %v", minElectionTimeout, c.ElectionTimeout)
	case c.SnapshotBytes < 0 || c.trailingBytes < 0:
		return errors.New("the snapshot and trailing log sizes cannot be negative")
	}
	addresses := append([]string{c.PeerListen, c.GossipListen}, c.Join...)
	addresses = append(addresses, cmp.Or(c.PeerAdvertise, c.PeerListen), cmp.Or(c.GossipAdvertise, c.GossipListen))
	for _, address := range addresses {
		_, port, err := net.SplitHostPort(address)
		if err == nil {
			_, err = strconv.ParseUint(port, 10, 16)
		}
		if err != nil {
			return fmt.Errorf("the address %q is not of the form host:port", address)
		}
	}
	return nil
}

// advertisedPeerAddr returns the address for other nodes to dial. A DNS name is kept, to be resolved at each dial.
func (c Config) advertisedPeerAddr(bound string) (string, error) {
	host, port, err := net.SplitHostPort(cmp.Or(c.PeerAdvertise, bound))
	if err == nil && port == "0" {
		_, port, err = net.SplitHostPort(bound)
	}
	if err != nil {
		return "", err
	}
	address := net.JoinHostPort(host, port)
	if host == "" || net.ParseIP(host).IsUnspecified() {
		return "", fmt.Errorf("other nodes cannot reach %s: set a peer address to advertise", address)
	}
	return address, nil
}

// peerPortIsRandom returns whether the system picks the peer port, so that no other node can know it beforehand.
func (c Config) peerPortIsRandom() bool { return strings.HasSuffix(c.PeerListen, ":0") }
