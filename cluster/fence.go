package cluster

import (
	"encoding/binary"
	"errors"

	"github.com/hashicorp/raft"
)

// Term returns the newest Raft term that this node knows of. A request that names it, and is
// served only by a [Term] of that Number, cannot take effect once a later leader has answered.
func (n *Node) Term() uint64 {
	return n.raft.CurrentTerm()
}

// Number returns the Raft term. After a failed handover, two Terms can have the same one.
func (t *Term) Number() uint64 {
	return t.epoch
}

// fencedEntry names the only Raft term in which data may be appended.
func fencedEntry(data []byte, epoch uint64) raft.Log {
	return raft.Log{Data: data, Extensions: binary.BigEndian.AppendUint64(nil, epoch)}
}

// A fencedLog refuses an entry that was made for another term. Raft stamps an entry
// when it reaches the main loop, by when this node may have lost an election and
// won the next. The fence is neither stored nor replicated.
type fencedLog struct{ raft.LogStore }

func (l fencedLog) StoreLogs(entries []*raft.Log) error {
	for _, entry := range entries {
		if len(entry.Extensions) > 0 && binary.BigEndian.Uint64(entry.Extensions) != entry.Term {
			return errors.New("the entry was made for an earlier term")
		}
	}
	return l.LogStore.StoreLogs(entries)
}
