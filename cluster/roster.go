package cluster

import (
	"bytes"
	"cmp"
	"errors"
	"io/fs"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/quorate/quorate/cluster/internal/calls"
	"github.com/quorate/quorate/cluster/internal/storage"
)

const rosterFile = storage.RosterFile

// A profile is what a node is called and where it is.
type profile struct {
	ID         string `json:"id"`
	Name       string `json:"name"`
	Region     string `json:"region,omitempty"`
	Version    string `json:"version,omitempty"`
	PeerAddr   string `json:"peer_addr"`
	GossipAddr string `json:"gossip_addr"`
	APIAddr    string `json:"api_addr,omitempty"`

	Supports     int    `json:"supports,omitempty"`
	Replica      bool   `json:"replica,omitempty"`
	LeaderRegion string `json:"leader_region,omitempty"`
}

// A contact is all that is known of another node.
type contact struct {
	profile   profile // from its report, or else from the data folder or a third node
	report    report
	heardAt   time.Time     // when report came; zero if none has
	client    *calls.Client // nil unless the node is answering
	refusal   string        // why the last handshake was refused
	refusedAt string        // the address that did so
	local     bool          // it is this node, in a survey

	due            uint64 // what we had applied a few reports ago, and it should have by now
	answeringSince time.Time
	steadySince    time.Time // since when it has been fit and kept up; zero if it is not
}

func (c contact) connected() bool { return c.client != nil || c.local }
func (c contact) fit() bool       { return c.connected() && c.report.Unfit == "" && c.report.Doubt == "" }

// keepsUp is false too for a node that has yet to hear that it was let in.
func (c contact) keepsUp() bool { return c.report.Applied >= max(c.due, 1) && !c.report.Excluded }

// hear takes in a report that came over client.
func (c *contact) hear(r report, client *calls.Client, due uint64) {
	now := time.Now()
	if c.client != client {
		*c = contact{client: client, answeringSince: now}
	}
	c.profile, c.report, c.heardAt, c.due = r.Profile, r, now, due
	switch {
	case !c.fit() || !c.keepsUp():
		c.steadySince = time.Time{}
	case c.steadySince.IsZero():
		c.steadySince = now
	}
}

// A roster holds a contact for each node that this one keeps a link to. It stores
// the members' profiles, so a restarted node can name and dial them without gossip.
type roster struct {
	store *storage.Store
	saved []byte // used only by save

	mu    sync.RWMutex
	nodes map[string]contact
}

// loadRoster does without a file that it cannot read: that holds only hints.
func loadRoster(store *storage.Store, log *slog.Logger) *roster {
	data, readErr := store.ReadFile(rosterFile)
	nodes, err := parseRoster(data, store.Identity().Standing)
	if err != nil && !errors.Is(readErr, fs.ErrNotExist) {
		log.Warn("cannot read the members' names and addresses; they will be learned again",
			"file", rosterFile, "error", cmp.Or(readErr, err))
	}
	delete(nodes, store.Identity().NodeID)
	return &roster{store: store, nodes: nodes, saved: bytes.TrimSpace(data)}
}

// save stores these profiles, if they are not what is stored already.
func (r *roster) save(profiles []profile) error {
	data, err := encodeRoster(profiles, r.store.Identity().ClusterID)
	if err != nil || len(profiles) == 0 || bytes.Equal(data, r.saved) {
		return err
	}
	if err := r.store.WriteFile(rosterFile, data); err != nil {
		return err
	}
	r.saved = data
	return nil
}

func (r *roster) contacts() map[string]contact {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return maps.Clone(r.nodes)
}

func (r *roster) contact(id string) contact {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.nodes[id]
}

func (r *roster) client(id string) *calls.Client {
	return r.contact(id).client
}

func (r *roster) edit(id string, change func(*contact)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	c := r.nodes[id]
	change(&c)
	r.nodes[id] = c
}

func (r *roster) forget(id string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.nodes, id)
}

// learn fills in the nodes that we have never heard from ourselves.
func (r *roster) learn(hearsay []profile) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, p := range hearsay {
		if c, wanted := r.nodes[p.ID]; wanted && c.profile.ID == "" {
			c.profile = p
			r.nodes[p.ID] = c
		}
	}
}

// seeds returns the configured gossip addresses, and those of the known nodes.
func (r *roster) seeds(configured []string) []string {
	seeds := slices.Clone(configured)
	for _, c := range r.contacts() {
		if address := c.profile.GossipAddr; address != "" && !slices.Contains(seeds, address) {
			seeds = append(seeds, address)
		}
	}
	return seeds
}

// memberProfiles returns what is known of the members.
func (n *Node) memberProfiles() []profile {
	var profiles []profile
	for _, server := range n.servers() {
		if string(server.ID) == n.self.ID {
			profiles = append(profiles, n.self)
		} else if p := n.roster.contact(string(server.ID)).profile; p.ID != "" {
			profiles = append(profiles, p)
		}
	}
	return profiles
}

// nameOf falls back on the id.
func (n *Node) nameOf(id string) string {
	if id == n.self.ID {
		return n.self.Name
	}
	return cmp.Or(n.roster.contact(id).profile.Name, id)
}
