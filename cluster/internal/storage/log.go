package storage

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"sort"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"github.com/quorate/quorate/cluster/internal/wire"
	"github.com/quorate/quorate/internal/throttle"
)

// These bound what one transaction deletes. They are small because appends wait for the transaction.
const (
	compactionStep      = 512
	compactionStepBytes = 1 << 20
)

// A Position is the term and index of an entry.
type Position struct {
	Term  uint64 `json:"term"`
	Index uint64 `json:"index"`
}

// Compare orders the ends of two logs as an election does.
func (p Position) Compare(other Position) int {
	return cmp.Or(cmp.Compare(p.Term, other.Term), cmp.Compare(p.Index, other.Index))
}

// Log implements raft.LogStore. An entry passes through a cache, gains a checksum, and goes to the journal or to Bolt.
type Log struct {
	raft.LogStore
	folder        *Folder
	writer        *Writer
	manifest      *manifestWriter
	snapshots     *Snapshots
	appendedBytes atomic.Int64

	// The writer's lock guards these.
	extent    extent
	truncated bool // Raft has deleted the log's tail, and has yet to write its replacement.
}

// Last returns where the log ends, or the snapshot if that is further. It does not wait for the disk.
func (l *Log) Last() Position { return *l.manifest.last.Load() }

// SuspectedLoss says why the log may lack entries that this node has acknowledged, or is empty. The node must then not
// vote by comparing a candidate's log with this one. The reason lasts through restarts, until ClearSuspectedLoss.
func (l *Log) SuspectedLoss() string { return *l.manifest.suspectedLoss.Load() }

// ClearSuspectedLoss records that the log again holds all that the node can have acknowledged.
func (l *Log) ClearSuspectedLoss() error {
	return l.writer.write(0, func() error {
		m := l.manifest.current()
		m.suspectedLoss = ""
		if err := l.manifest.sync(m); err != nil {
			return err
		}
		l.manifest.suspectedLoss.Store(new(""))
		return nil
	})
}

// GetLog is part of raft.LogStore.
func (l *Log) GetLog(index uint64, entry *raft.Log) error {
	err := l.LogStore.GetLog(index, entry)
	if errors.Is(err, raft.ErrLogNotFound) {
		err = l.getMissingLog(index, entry)
	}
	return l.folder.notifyDamage(err)
}

// getMissingLog looks for an entry again while no write is running, to tell one that was deleted from one that is lost.
func (l *Log) getMissingLog(index uint64, entry *raft.Log) error {
	l.writer.mu.Lock()
	defer l.writer.mu.Unlock()
	err := l.LogStore.GetLog(index, entry)
	mustExist := !l.extent.empty() && l.extent.first <= index && index <= l.extent.last()
	if err != nil && mustExist && l.writer.Fault() == nil { // A deletion that failed may still have taken effect.
		return entryDamaged(index, err)
	}
	return err
}

// StoreLog is part of raft.LogStore.
func (l *Log) StoreLog(entry *raft.Log) error { return l.StoreLogs([]*raft.Log{entry}) }

// StoreLogs is part of raft.LogStore.
func (l *Log) StoreLogs(entries []*raft.Log) error {
	size := 0
	for _, entry := range entries {
		size += len(entry.Data)
	}
	mustSucceed := false
	appendAll := func() error {
		mustSucceed = l.truncated
		if err := l.LogStore.StoreLogs(entries); err != nil {
			return err
		}
		for _, entry := range entries {
			l.extent.add(entry)
			l.manifest.last.Store(&Position{Term: entry.Term, Index: entry.Index})
		}
		l.truncated = false
		l.appendedBytes.Add(int64(size))
		return nil
	}
	err := l.writer.write(size, appendAll)
	if err != nil && mustSucceed {
		// Raft's cached last index still covers the deleted tail. If this error reached Raft, it would keep that index and
		// refuse every later append.
		return l.writer.writeUntilDone(size, appendAll)
	}
	return err
}

// DeleteRange is part of raft.LogStore. Raft's compaction is switched off, so this always deletes a conflicting tail.
func (l *Log) DeleteRange(from, through uint64) error {
	return l.writer.write(0, func() error {
		last, err := l.positionBefore(from)
		if err != nil {
			return err
		}
		// The manifest must never be ahead of the log, so its index is lowered first.
		m := l.manifest.current()
		m.lastIndex = last.Index
		if err := l.manifest.sync(m); err != nil {
			return err
		}
		if err := l.LogStore.DeleteRange(from, through); err != nil {
			return err
		}
		l.manifest.last.Store(&last)
		l.extent.dropFrom(from)
		l.truncated = true
		return nil
	})
}

func (l *Log) positionBefore(index uint64) (Position, error) {
	snapshot, err := l.snapshots.Newest()
	if err != nil || snapshot.Index+1 >= index {
		return Position{Term: snapshot.Term, Index: snapshot.Index}, err
	}
	var entry raft.Log
	err = l.LogStore.GetLog(index-1, &entry)
	return Position{Term: entry.Term, Index: entry.Index}, err
}

// AppendedBytes returns the size of the entries written since Open.
func (l *Log) AppendedBytes() int64 { return l.appendedBytes.Load() }

// rewriteLastEntry stores the last entry again, to test whether appends work. The caller holds the writer's lock.
func (l *Log) rewriteLastEntry() error {
	if l.extent.empty() {
		return nil
	}
	var last raft.Log
	if err := l.LogStore.GetLog(l.extent.last(), &last); err != nil {
		return err
	}
	return l.LogStore.StoreLog(&last)
}

// BytesBetween returns the stored size of the entries whose indexes are in (after, through].
func (l *Log) BytesBetween(after, through uint64) int64 {
	l.writer.mu.Lock()
	defer l.writer.mu.Unlock()
	return l.extent.end(through) - l.extent.end(after)
}

// Compact deletes the entries that a snapshot covers, except for the last trailingBytes of them.
func (l *Log) Compact(snapshotIndex uint64, trailingBytes int64) error {
	l.writer.mu.Lock()
	through := l.extent.compactionPoint(snapshotIndex, trailingBytes)
	l.writer.mu.Unlock()
	return l.deleteThrough(through)
}

// DropConflicts deletes the entries that a snapshot covers, unless the log leads up to the snapshot. Raft leaves them,
// though they may never have been committed, and would send them to others if it became the leader. Any entries after
// the snapshot stay for Raft to overwrite, because it remembers having them.
func (l *Log) DropConflicts(snapshot raft.SnapshotMeta) error {
	var entry raft.Log
	if l.LogStore.GetLog(snapshot.Index, &entry) == nil && entry.Term == snapshot.Term {
		return nil
	}
	if snapshot.Index >= l.Last().Index {
		l.manifest.last.Store(&Position{Term: snapshot.Term, Index: snapshot.Index})
	}
	return l.deleteThrough(snapshot.Index)
}

func (l *Log) deleteThrough(index uint64) error {
	pace := throttle.New()
	for more := true; more; pace.Pause() {
		err := l.writer.write(0, func() error {
			more = !l.extent.empty() && l.extent.first <= index
			if !more {
				return nil
			}
			through := min(index, l.extent.first+compactionStep-1)
			for through > l.extent.first && l.extent.end(through)-l.extent.offsets[0] > compactionStepBytes {
				through--
			}
			if err := l.LogStore.DeleteRange(l.extent.first, through); err != nil {
				return err
			}
			l.extent.dropThrough(through)
			return nil
		})
		if err != nil {
			return fmt.Errorf("delete old entries: %w", err)
		}
	}
	return nil
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// checksummed keeps a CRC-32C of each stored entry's index, term, type and data in its Extensions. Bolt has no checksum
// for its data, and the state machine's checksum covers neither terms nor configurations.
type checksummed struct{ raft.LogStore }

func (c checksummed) StoreLog(entry *raft.Log) error { return c.StoreLogs([]*raft.Log{entry}) }

func (c checksummed) StoreLogs(entries []*raft.Log) error {
	stored := make([]*raft.Log, len(entries))
	for i, e := range entries {
		stored[i] = &raft.Log{Index: e.Index, Term: e.Term, Type: e.Type, Data: e.Data, Extensions: checksum(e.Index, e)}
	}
	return c.LogStore.StoreLogs(stored)
}

func (c checksummed) GetLog(index uint64, entry *raft.Log) error {
	if err := c.LogStore.GetLog(index, entry); err != nil {
		return err
	}
	if entry.Index != index || !bytes.Equal(entry.Extensions, checksum(index, entry)) {
		return entryDamaged(index, errors.New("the entry fails its checksum"))
	}
	entry.Extensions = nil
	return nil
}

func checksum(index uint64, e *raft.Log) []byte {
	sum := crc32.Checksum(wire.AppendUints(nil, index, e.Term, uint64(e.Type)), castagnoli)
	return binary.BigEndian.AppendUint32(nil, crc32.Update(sum, castagnoli, e.Data))
}

// entryOverheadBytes is about what Bolt adds to each entry. Counting it also bounds a log of tiny entries.
const entryOverheadBytes = 128

// An extent knows which entries the log holds, and their sizes.
type extent struct {
	first uint64
	// offsets[i] is where entry first+i starts, in bytes from an arbitrary origin. A final offset ends the last entry.
	offsets []int64
}

func (x *extent) empty() bool { return len(x.offsets) == 0 }

func (x *extent) last() uint64 {
	if x.empty() {
		return 0
	}
	return x.first + uint64(len(x.offsets)) - 2
}

// add records an entry, which replaces any at or after its index.
func (x *extent) add(entry *raft.Log) {
	x.dropFrom(entry.Index)
	if x.empty() {
		x.first, x.offsets = entry.Index, []int64{0}
	}
	x.offsets = append(x.offsets, x.offsets[len(x.offsets)-1]+int64(len(entry.Data))+entryOverheadBytes)
}

func (x *extent) dropFrom(index uint64) {
	switch {
	case index <= x.first:
		*x = extent{}
	case index <= x.last():
		x.offsets = x.offsets[:index-x.first+1]
	}
}

func (x *extent) dropThrough(index uint64) {
	switch {
	case index >= x.last():
		*x = extent{}
	case index >= x.first:
		x.first, x.offsets = index+1, x.offsets[index+1-x.first:]
	}
}

// end returns the offset just past an entry. An index beyond either end of the log counts as that end.
func (x *extent) end(index uint64) int64 {
	if x.empty() {
		return 0
	}
	return x.offsets[min(max(index+1, x.first), x.last()+1)-x.first]
}

// compactionPoint returns the last entry that must be deleted if at most keepBytes are to stay at or before index. It
// is below x.first if no entry must be deleted.
func (x *extent) compactionPoint(index uint64, keepBytes int64) uint64 {
	if x.empty() {
		return 0
	}
	from := x.end(index) - keepBytes
	return x.first + uint64(sort.Search(len(x.offsets), func(i int) bool { return x.offsets[i] >= from })) - 1
}
