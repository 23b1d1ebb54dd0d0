package storage

import (
	"bytes"
	"errors"
	"time"

	"github.com/hashicorp/raft"
)

const (
	insistPause = 100 * time.Millisecond

	// probeMarginBytes keeps a disk with a few free pages from passing for healthy.
	probeMarginBytes = 256 << 10
)

var (
	keyCurrentTerm   = []byte("CurrentTerm") // Raft's own keys
	keyVoteTerm      = []byte("LastVoteTerm")
	keyVoteCandidate = []byte("LastVoteCand")
	keyProbe         = []byte("QuorateProbe")

	errAbandoned = errors.New("the node is stopping")
)

type fault struct {
	err       error
	sizeBytes int
}

// Fault is why the log could not be written, until Probe finds that it can again.
func (s *Store) Fault() error {
	if f := s.fault.Load(); f != nil {
		return f.err
	}
	return nil
}

// Probe clears the fault, if there is one and the disk now takes a write as large
// as the one that failed.
func (s *Store) Probe() {
	f := s.fault.Load()
	if f == nil {
		return
	}
	// A failure is recorded as the fault, which is all that callers look at.
	_ = s.write(f.sizeBytes, func() error {
		if err := s.rewriteLastEntry(); err != nil {
			return err
		}
		for _, size := range []int{f.sizeBytes + probeMarginBytes, 0} {
			if err := s.stable.Set(keyProbe, make([]byte, size)); err != nil {
				return err
			}
		}
		s.fault.Store(nil)
		s.log.Info("the data folder can be written again")
		return nil
	})
}

// rewriteLastEntry tries the path that appends take, and changes nothing.
func (s *Store) rewriteLastEntry() error {
	if s.extent.empty() {
		return nil
	}
	var last raft.Log
	if err := s.entries.GetLog(s.extent.last(), &last); err != nil {
		return err
	}
	return s.entries.StoreLog(&last)
}

// Abandon releases a Raft that is waiting for the disk, and fails all later
// writes. The node must be cut off from its peers first.
func (s *Store) Abandon() {
	s.abandon()
}

// write runs one change to the log or the vote, and records it in the manifest, or else records its failure.
func (s *Store) write(sizeBytes int, change func() error) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	select {
	case <-s.abandoned:
		return errAbandoned
	default:
	}
	err := s.reportDamage(change())
	if err != nil {
		s.setFault(err, sizeBytes)
		return err
	}
	// The change has landed whatever becomes of the manifest, so Raft must not be told otherwise.
	if err := s.writeManifest(s.currentManifest()); err != nil {
		s.setFault(err, 0)
	}
	return nil
}

func (s *Store) setFault(err error, sizeBytes int) {
	if s.fault.Swap(&fault{err, sizeBytes}) == nil {
		s.log.Error("cannot write to the data folder; this node will not lead until it can", "folder", s.dir, "error", err)
	}
}

// insist repeats a write until it lands or the store is abandoned.
func (s *Store) insist(sizeBytes int, change func() error) error {
	for s.write(sizeBytes, change) != nil {
		select {
		case <-time.After(insistPause):
		case <-s.abandoned:
			return errAbandoned
		}
	}
	return nil
}

// Get is part of raft.StableStore.
func (s *Store) Get(key []byte) ([]byte, error) { return s.stable.Get(key) }

// GetUint64 is part of raft.StableStore.
func (s *Store) GetUint64(key []byte) (uint64, error) { return s.stable.GetUint64(key) }

// Set is part of raft.StableStore. Raft uses it for the candidate, which is the last part of a vote.
func (s *Store) Set(key, value []byte) error {
	return s.write(len(value), func() error { return s.syncBallot(s.stable.Set(key, value)) })
}

// syncBallot follows a write of the term or the vote. No leader can give those back, so their loss must show even
// after a power cut.
func (s *Store) syncBallot(writeErr error) error {
	if writeErr != nil {
		return writeErr
	}
	return s.syncManifest(s.currentManifest())
}

// SetUint64 is part of raft.StableStore. Raft panics if it cannot save its term,
// so that write waits for the disk, and Raft with it, as if paused.
func (s *Store) SetUint64(key []byte, value uint64) error {
	set := func() error { return s.stable.SetUint64(key, value) }
	if !bytes.Equal(key, keyCurrentTerm) {
		// This is a vote. A node that cannot append casts none, even for itself: a
		// leader that needed its vote would need its log too.
		if err := s.Fault(); err != nil {
			return err
		}
		return s.write(0, set)
	}
	// Raft saves its term unchanged as it starts, when nothing could release it.
	if stored, _ := s.stable.GetUint64(key); stored == value {
		return nil
	}
	// Once abandoned, a term that was not saved does no harm: the node can
	// neither write nor tell anyone.
	_ = s.insist(0, func() error { return s.syncBallot(set()) })
	return nil
}
