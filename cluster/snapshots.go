package cluster

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/hashicorp/raft"

	"github.com/quorate/quorate/cluster/internal/logging"
	"github.com/quorate/quorate/cluster/internal/storage"
	"github.com/quorate/quorate/cluster/internal/wait"
)

const (
	snapshotCheckInterval = 100 * time.Millisecond
	// statePerLog is how many bytes of a large snapshot allow one byte of log before the next.
	statePerLog   = 8
	snapshotRetry = 2 * time.Second
	// earliestSnapshot bounds snapshotter.early.
	earliestSnapshot = 0.5
)

// A snapshotter takes a snapshot and compacts the log whenever enough bytes have been applied since the last snapshot.
type snapshotter struct {
	cfg     *Config
	log     *logging.Logger
	store   *storage.Store
	raft    *raftNode
	applier *applier
	alarms  *alarms

	newest raft.SnapshotMeta // as of the last compaction
	// early is the fraction of the default threshold by which the next snapshot comes early. Each node draws its own, so
	// that the nodes seldom take their snapshots at the same time.
	early float64
}

// run works until ctx ends. A failure raises no alarm once stopping returns true.
func (s *snapshotter) run(ctx context.Context, stopping func() bool) {
	s.drawEarly()
	for wait.Sleep(ctx, snapshotCheckInterval, nil) {
		if !s.due() {
			continue
		}
		err := s.snapshot()
		if err == nil || stopping() {
			s.alarms.set(topicSnapshot, "")
			continue
		}
		alarm := fmt.Sprintf("%s cannot take a snapshot, so its log keeps growing: %v.", s.cfg.Name, err)
		s.alarms.set(topicSnapshot, alarm)
		s.log.WarnThrottled("", "cannot take a snapshot", "error", err)
		wait.Sleep(ctx, snapshotRetry, nil)
	}
}

// due returns whether to take a snapshot. The default threshold grows with the snapshot, so that a large state is not
// rewritten too often. It stays a fraction of it, because a restart takes longer to replay a log than to load a state.
func (s *snapshotter) due() bool {
	usual := max(defaultSnapshotBytes, s.newest.Size/statePerLog)
	threshold := cmp.Or(s.cfg.SnapshotBytes, int64(float64(usual)*(1-s.early)))
	return s.store.Log.BytesBetween(s.newest.Index, s.applier.index.Load()) >= threshold
}

// snapshot takes a snapshot, unless it finds a recent one that came from the leader or from an earlier run.
func (s *snapshotter) snapshot() error {
	if err := s.compact(); err != nil || !s.due() {
		return err
	}
	if err := s.raft.Snapshot().Error(); err != nil {
		return err
	}
	s.drawEarly()
	return s.compact()
}

func (s *snapshotter) drawEarly() { s.early = rand.Float64() * earliestSnapshot }

func (s *snapshotter) compact() error {
	newest, err := s.store.Snapshots.Newest()
	if err != nil {
		return err
	}
	if err := s.store.Log.Compact(newest.Index, s.cfg.trailingBytes); err != nil {
		return err
	}
	s.newest = newest
	return nil
}
