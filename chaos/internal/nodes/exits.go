package nodes

import (
	"slices"
	"time"
)

// Exit is the end of one of a node's processes.
type Exit struct {
	Node string
	At   time.Time
	// Clean says that it exited with 0.
	Clean bool
}

// PastExits returns how each process has ended so far, also those of dropped nodes, oldest first.
func (c *Cluster) PastExits() []Exit {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.exits)
}

func (c *Cluster) noteExit(n *Node, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.exits = append(c.exits, Exit{Node: n.Name, At: time.Now(), Clean: err == nil})
}
