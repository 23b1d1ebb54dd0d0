// Package links carries a cluster's traffic over loopback, and spoils it on order.
//
// The caller must make a Network, Add each node and have it advertise the Fronts that come back,
// change Rules as it likes, and Close. A node must begin each peer or gossip connection with its
// name and a newline, as one built with the tag "chaos" does.
package links

import (
	"context"
	"errors"
	"io"
	"maps"
	"math/rand/v2"
	"net"
	"net/netip"
	"sync"
	"time"
)

// Clients is the name of whoever calls the nodes' APIs.
const Clients = "clients"

// Link is one direction between two names.
type Link struct{ From, To string }

// Rule spoils a link. The zero value leaves it sound.
type Rule struct {
	// Cut holds a stream's bytes back until the link heals, as TCP would, and drops packets.
	Cut bool
	// Each piece arrives after Delay and up to Jitter more. A stream's stay in order.
	Delay, Jitter time.Duration
	// Reset is the chance that a piece of a stream is lost, and its connection reset.
	Reset float64
}

// Tally counts the pieces that rules have spoiled.
type Tally struct{ Blocked, Delayed, Reset int }

// Addrs are the addresses of one node.
type Addrs struct{ API, Peer, Gossip string }

// Network is the links between all nodes, and from clients.
type Network struct {
	ctx     context.Context
	close   context.CancelFunc
	workers sync.WaitGroup

	mu      sync.Mutex
	random  *rand.Rand
	rules   map[Link]Rule
	changed chan struct{}
	tallies map[Link]Tally
	gossips map[netip.AddrPort]*gossipFront // by the node's own address
}

// New returns a network with no nodes.
func New(seed uint64) *Network {
	ctx, cancel := context.WithCancel(context.Background())
	return &Network{
		ctx: ctx, close: cancel, random: rand.New(rand.NewPCG(seed, 0)), changed: make(chan struct{}),
		rules: map[Link]Rule{}, tallies: map[Link]Tally{}, gossips: map[netip.AddrPort]*gossipFront{},
	}
}

// Add listens on fronts, and passes on to a node what arrives there.
func (n *Network) Add(name string, fronts, node Addrs) error {
	return errors.Join(n.AddAPI(name, fronts.API, node.API), n.Move(name, fronts, node))
}

// AddAPI is Add for only the clients' address, which needs nothing of the node.
func (n *Network) AddAPI(name, front, api string) error {
	return n.frontStreams(name, front, api, func(net.Conn) (string, error) { return Clients, nil })
}

// Move is Add for only the peer and gossip addresses. The node's earlier fronts stay as they are.
func (n *Network) Move(name string, fronts, node Addrs) error {
	return errors.Join(
		n.frontStreams(name, fronts.Peer, node.Peer, readName),
		n.frontStreams(name, fronts.Gossip, node.Gossip, readName),
		n.frontPackets(name, fronts.Gossip, node.Gossip),
	)
}

// Change edits the rules of some links.
func (n *Network) Change(edit func(*Rule), links ...Link) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, link := range links {
		rule := n.rules[link]
		edit(&rule)
		n.rules[link] = rule
	}
	close(n.changed)
	n.changed = make(chan struct{})
}

// Heal makes every link sound, and starts its tally again.
func (n *Network) Heal() {
	n.mu.Lock()
	clear(n.rules)
	clear(n.tallies)
	n.mu.Unlock()
	n.Change(nil)
}

// Tally adds up what has happened on some links since the last Heal.
func (n *Network) Tally(links ...Link) (sum Tally) {
	n.mu.Lock()
	tallies := maps.Clone(n.tallies)
	n.mu.Unlock()
	for _, link := range links {
		t := tallies[link]
		sum = Tally{Blocked: sum.Blocked + t.Blocked, Delayed: sum.Delayed + t.Delayed, Reset: sum.Reset + t.Reset}
	}
	return sum
}

// Close ends every connection, and returns when all is quiet.
func (n *Network) Close() {
	n.close()
	n.workers.Wait()
}

// fate is what becomes of one piece.
type fate struct {
	delay time.Duration
	cut   bool
}

func (n *Network) judge(link Link) fate {
	n.mu.Lock()
	defer n.mu.Unlock()
	rule, tally := n.rules[link], n.tallies[link]
	f := fate{cut: rule.Cut, delay: rule.Delay + time.Duration(n.random.Int64N(int64(rule.Jitter)+1))}
	if f.cut {
		tally.Blocked++
	}
	if f.delay > 0 {
		tally.Delayed++
	}
	n.tallies[link] = tally
	return f
}

// awaitOpen waits while a link is cut, and reports false if ctx ends first.
func (n *Network) awaitOpen(ctx context.Context, link Link) bool {
	for {
		n.mu.Lock()
		cut, changed := n.rules[link].Cut, n.changed
		n.mu.Unlock()
		if !cut {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		}
	}
}

// resets draws whether a stream's piece ends its connection.
func (n *Network) resets(link Link) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.random.Float64() >= n.rules[link].Reset {
		return false
	}
	tally := n.tallies[link]
	tally.Reset++
	n.tallies[link] = tally
	return true
}

func closeWith(ctx context.Context, c io.Closer) { context.AfterFunc(ctx, func() { _ = c.Close() }) }
