package storage

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/hashicorp/raft"
)

// compactionStep is how many entries one transaction deletes. Appends wait for it.
const compactionStep = 512

// A Position is the term and index of an entry.
type Position struct {
	Term  uint64 `json:"term"`
	Index uint64 `json:"index"`
}

// Compare orders the ends of two logs as an election does.
func (p Position) Compare(other Position) int {
	return cmp.Or(cmp.Compare(p.Term, other.Term), cmp.Compare(p.Index, other.Index))
}

// Last is where the log ends, or the snapshot if that is further. It does not wait for the disk.
func (s *Store) Last() Position { return *s.last.Load() }

// FirstIndex is part of raft.LogStore.
func (s *Store) FirstIndex() (uint64, error) { return s.entries.FirstIndex() }

// LastIndex is part of raft.LogStore.
func (s *Store) LastIndex() (uint64, error) { return s.entries.LastIndex() }

// GetLog is part of raft.LogStore.
func (s *Store) GetLog(index uint64, entry *raft.Log) error {
	err := s.entries.GetLog(index, entry)
	if errors.Is(err, raft.ErrLogNotFound) {
		err = s.getMissingLog(index, entry)
	}
	return s.reportDamage(err)
}

// getMissingLog looks again with writes held back, which tells an entry that was deleted from one that is lost.
func (s *Store) getMissingLog(index uint64, entry *raft.Log) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	err := s.entries.GetLog(index, entry)
	mustExist := !s.extent.empty() && s.extent.first <= index && index <= s.extent.last()
	if err != nil && mustExist && s.Fault() == nil { // A deletion that failed may have landed.
		return entryDamaged(index, err)
	}
	return err
}

// StoreLog is part of raft.LogStore.
func (s *Store) StoreLog(entry *raft.Log) error { return s.StoreLogs([]*raft.Log{entry}) }

// StoreLogs is part of raft.LogStore.
func (s *Store) StoreLogs(entries []*raft.Log) error {
	size := 0
	for _, entry := range entries {
		size += len(entry.Data)
	}
	mustLand := false
	appendAll := func() error {
		mustLand = s.truncated
		if err := s.entries.StoreLogs(entries); err != nil {
			return err
		}
		for _, entry := range entries {
			s.extent.add(entry)
			s.last.Store(&Position{Term: entry.Term, Index: entry.Index})
		}
		s.truncated = false
		s.appendedBytes.Add(int64(size))
		return nil
	}
	err := s.write(size, appendAll)
	if err != nil && mustLand {
		// Told of this failure, Raft would go on believing in the tail that it cut,
		// and refuse every later append.
		return s.insist(size, appendAll)
	}
	return err
}

// DeleteRange is part of raft.LogStore. Raft does not compact here, so this is
// always a conflicting tail.
func (s *Store) DeleteRange(from, through uint64) error {
	return s.write(0, func() error {
		last, err := s.positionBefore(from)
		if err != nil {
			return err
		}
		// The manifest must never be ahead of the log, so it is cut first.
		m := s.currentManifest()
		m.lastIndex = last.Index
		if err := s.syncManifest(m); err != nil {
			return err
		}
		if err := s.entries.DeleteRange(from, through); err != nil {
			return err
		}
		s.last.Store(&last)
		s.extent.dropFrom(from)
		s.truncated = true
		return nil
	})
}

func (s *Store) positionBefore(index uint64) (Position, error) {
	snapshot, err := s.NewestSnapshot()
	if err != nil || snapshot.Index+1 >= index {
		return Position{Term: snapshot.Term, Index: snapshot.Index}, err
	}
	var entry raft.Log
	err = s.entries.GetLog(index-1, &entry)
	return Position{Term: entry.Term, Index: entry.Index}, err
}

// AppendedBytes is the size of the entries written since Open.
func (s *Store) AppendedBytes() int64 {
	return s.appendedBytes.Load()
}

// BytesBetween is the stored size of the entries after one index, through another.
func (s *Store) BytesBetween(after, through uint64) int64 {
	s.writing.Lock()
	defer s.writing.Unlock()
	return s.extent.end(through) - s.extent.end(after)
}

// Compact deletes the entries that a snapshot covers, but for the last
// trailingBytes of them.
func (s *Store) Compact(snapshotIndex uint64, trailingBytes int64) error {
	s.writing.Lock()
	cut := s.extent.cut(snapshotIndex, trailingBytes)
	s.writing.Unlock()
	return s.deleteThrough(cut)
}

// Align deletes the entries that a snapshot covers unless the log leads up to it.
// Raft leaves them, though they may never have been committed, and would send
// them to others as leader. Any entries after the snapshot stay for Raft to
// overwrite, as it remembers having them.
func (s *Store) Align(snapshot raft.SnapshotMeta) error {
	var entry raft.Log
	if s.entries.GetLog(snapshot.Index, &entry) == nil && entry.Term == snapshot.Term {
		return nil
	}
	if snapshot.Index >= s.Last().Index {
		s.last.Store(&Position{Term: snapshot.Term, Index: snapshot.Index})
	}
	return s.deleteThrough(snapshot.Index)
}

func (s *Store) deleteThrough(index uint64) error {
	for more := true; more; {
		err := s.write(0, func() error {
			if more = !s.extent.empty() && s.extent.first <= index; !more {
				return nil
			}
			through := min(index, s.extent.first+compactionStep-1)
			if err := s.entries.DeleteRange(s.extent.first, through); err != nil {
				return err
			}
			s.extent.dropThrough(through)
			return nil
		})
		if err != nil {
			return fmt.Errorf("delete old entries: %w", err)
		}
	}
	return nil
}
