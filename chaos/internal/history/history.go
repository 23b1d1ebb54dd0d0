// Package history is the record of one run: what clients asked and were told, and what was done to
// the cluster meanwhile. It is all that the checkers and the report read.
//
// Every Time counts from Run.Began, on the harness's monotonic clock.
package history

import (
	"time"

	"github.com/quorate/quorate/api/wire"
)

// Time is an instant of a run.
type Time = time.Duration

// History is one whole run.
type History struct {
	Run Run
	Ops []Op // by Call
	// Calls went through the gateway, and Bills are their provider's account of them.
	Calls []GatewayCall // by Call
	Bills []Bill        // by At
}

// Run describes a run apart from its requests.
type Run struct {
	// Command repeats the run.
	Command string `json:"command"`
	Seed    uint64 `json:"seed"`
	// Drill is empty for a run of random faults.
	Drill string `json:"drill,omitempty"`
	// Released says that some nodes, or all, ran the last release, which knows no cache predictions.
	Released bool `json:"released,omitempty"`
	// Nodes are the nodes that bootstrapped the cluster. The run ends with as many.
	Nodes []string `json:"nodes"`
	// Began is by the nodes' wall clocks, which are all set ahead so that Midnight falls within the run.
	Began time.Time `json:"began"`
	// Midnight is when the day ends in the policy's time zone. It means nothing if Released is set.
	Midnight time.Time `json:"midnight,omitzero"`
	// Policy is the policy file that the cluster started with.
	Policy string `json:"policy"`
	// SpenderKinds names the kinds of spender that the run had, if it had any.
	SpenderKinds []string `json:"spender_kinds,omitempty"`
	// WarmedUp is when the first fault could begin, and Ended is when the clients were told to stop.
	WarmedUp Time `json:"calm"`
	Ended    Time `json:"ended"`

	Faults  []Fault  `json:"faults"`
	Leaders []Leader `json:"leaders"`
	Exits   []Exit   `json:"exits,omitempty"`
	// Hashes holds each node's state hash after the run. They are for the same index, if the nodes ever agreed on
	// one.
	Hashes []Hash `json:"hashes"`
	// HashesCompared counts the indexes at which two nodes or more showed a state hash during the run.
	HashesCompared int `json:"hashes_compared"`
	// Alerts holds the messages that the policy's webhook got, in order.
	Alerts []AlertMessage `json:"alerts,omitempty"`
	// Batches went through the gateway. They are not among the history's Calls.
	Batches []Batch `json:"batches,omitempty"`
	// Stalls are when the harness itself was kept from running, as on a machine that is overloaded.
	Stalls []Stall `json:"stalls,omitempty"`
	// Incidents are things that must never happen, such as a node that exits unasked.
	Incidents []string `json:"incidents,omitempty"`
}

// Fault is one fault, from its injection to its heal. Faults may overlap.
type Fault struct {
	Kind  string   `json:"kind"`
	Nodes []string `json:"nodes,omitempty"`
	From  Time     `json:"from"`
	Until Time     `json:"until"`
	// Members are the nodes that must serve after the heal. If it is empty, Run.Nodes must.
	Members []string `json:"members,omitempty"`
	// Harmless marks a fault that honest agents must not notice.
	Harmless bool `json:"harmless,omitempty"`
	// TookEffect says whether the fault was seen to have an effect. Evidence describes that effect, or why there was
	// none.
	TookEffect bool   `json:"took_effect"`
	Evidence   string `json:"evidence"`
}

// Leader is a span in which a node said that it led. That of a deposed leader may overlap its successor's.
type Leader struct {
	Node  string `json:"node"`
	Term  uint64 `json:"term"`
	From  Time   `json:"from"`
	Until Time   `json:"until"`
}

// AlertMessage is one request to the webhook. Taken says that it was answered with success.
type AlertMessage struct {
	Alerts []wire.Alert `json:"alerts"`
	Taken  bool         `json:"taken"`
}

// Stall is a span in which the harness could not run.
type Stall struct {
	From  Time `json:"from"`
	Until Time `json:"until"`
}

// Hash is one node's state hash.
type Hash struct {
	Node  string `json:"node"`
	Index uint64 `json:"index"`
	Hash  string `json:"hash"`
}
