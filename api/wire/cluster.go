package wire

import "time"

// Cluster is the cluster as one node sees it, which may be out of date.
type Cluster struct {
	// ClusterID is empty until the node has founded or joined a cluster.
	ClusterID string `json:"cluster_id"`
	// Node is the name of the node that answered.
	Node string `json:"node"`
	// Leader is a name, or empty if the node knows of none.
	Leader       string `json:"leader"`
	Term         uint64 `json:"term"`
	AppliedIndex uint64 `json:"applied_index"`
	// LogBytes is the size of the log entries that the node has appended since its process started.
	LogBytes int64    `json:"log_bytes"`
	Members  []Member `json:"members"`
	// Alarms are faults that need an operator, such as nodes whose state differs.
	Alarms []string `json:"alarms"`
	// Spare is how many more voters can fail before the quorum is lost. It is negative once it is.
	Spare int `json:"spare"`
	// Outside holds the nodes that were removed, or that want to join and are not let in.
	Outside []Member `json:"outside"`
	// LedgerVersion numbers the behaviour in force. It rises once every member supports the next.
	LedgerVersion int `json:"ledger_version"`
	// LedgerSince is when the ledger began to count. It is zero until there is a policy.
	LedgerSince time.Time `json:"ledger_since,omitzero"`
}

// Member is one node, as it last described itself.
type Member struct {
	// ID belongs to the node's data folder, so a wiped node has a new one.
	ID   string `json:"id"`
	Name string `json:"name"`
	// Role is "leader", "follower" or "nonvoter", and empty for a node that is outside.
	Role   string `json:"role"`
	Region string `json:"region"`
	// Healthy means that it answers, can write and is not stopping.
	Healthy    bool   `json:"healthy"`
	Version    string `json:"version,omitempty"`
	APIAddr    string `json:"api_addr,omitempty"`
	PeerAddr   string `json:"peer_addr,omitempty"`
	GossipAddr string `json:"gossip_addr,omitempty"`

	AppliedIndex uint64 `json:"applied_index"`
	// LastContact is when it last answered, and zero if it never has.
	LastContact time.Time `json:"last_contact,omitzero"`
	// StateHash is 16 hex digits: the hash of its state at StateHashIndex. It is empty until it has one.
	StateHash      string `json:"state_hash,omitempty"`
	StateHashIndex uint64 `json:"state_hash_index,omitempty"`
	// Lag is how many entries it is behind the furthest member.
	Lag uint64 `json:"lag"`
	// Supports is the newest ledger version that it can run, or 0 if it has not said.
	Supports int `json:"supports,omitempty"`
	// Replica means that it is to stay a non-voter.
	Replica bool `json:"replica,omitempty"`
	// Note says what keeps it from voting, or outside.
	Note string `json:"note,omitempty"`
}

// MemberVerb is something that an operator can do to a member.
type MemberVerb string

// The verbs.
const (
	Add      MemberVerb = "add"      // let in a node that is outside
	Remove   MemberVerb = "remove"   // and keep it out
	Promote  MemberVerb = "promote"  // to voter
	Demote   MemberVerb = "demote"   // to non-voter, and keep it one
	Transfer MemberVerb = "transfer" // leadership
)

// TransferRequest hands leadership over.
type TransferRequest struct {
	// Member is a name or an id. Without one, the fittest follower leads.
	Member string `json:"member,omitempty"`
}

// MemberChange answers a change of members or of leader.
type MemberChange struct {
	// Done is a sentence without its subject.
	Done string `json:"done"`
}

// Health is the reply of a node that is alive, or ready.
type Health struct {
	// Status is "ok".
	Status string `json:"status"`
}
