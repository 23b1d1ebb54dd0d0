package wire

// Cluster is the cluster as one node sees it, which may be out of date.
type Cluster struct {
	// Node is the name of the node that answered.
	Node string `json:"node"`
	// Leader is a name, or empty if the node knows of none.
	Leader       string `json:"leader"`
	Term         uint64 `json:"term"`
	AppliedIndex uint64 `json:"applied_index"`
	// LogBytes is the size of the log entries that the node has applied since it started.
	LogBytes int64    `json:"log_bytes"`
	Members  []Member `json:"members"`
	// Alarms are faults that need an operator, such as nodes whose state differs.
	Alarms []string `json:"alarms"`
}

// Member is one node of a cluster.
type Member struct {
	Name    string `json:"name"`
	Role    string `json:"role"`
	Region  string `json:"region"`
	Healthy bool   `json:"healthy"`
}

// Health is the reply of a node that is alive, or ready.
type Health struct {
	// Status is "ok".
	Status string `json:"status"`
}
