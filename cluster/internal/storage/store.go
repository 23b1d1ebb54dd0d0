// Package storage is the data folder: a node's identity, Raft log and snapshots.
//
// Open checks everything before it changes anything. Hand the Store to Raft as its
// log store and stable store, with compaction switched off, and call Compact after
// each snapshot. Call Probe regularly, and keep the node out of elections while
// Fault is not nil or Doubt is not empty. To stop: cut the node off from its peers, call Abandon, shut
// Raft down, and Close.
package storage

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

const (
	logFile       = "raft.db"
	lockTimeout   = time.Second
	cachedEntries = 512
)

var errInUse = errors.New("another process uses this folder; stop it, or give this node a folder of its own")

// Wrappers go directly around the real stores, to inject faults. Each may be nil.
type Wrappers struct {
	Log       func(raft.LogStore) raft.LogStore
	Stable    func(raft.StableStore) raft.StableStore
	Snapshots func(raft.SnapshotStore) raft.SnapshotStore
	// Commit goes around each write of the log that ends in a sync. One change may take several.
	Commit func(write func() error) error
}

// Config says where the data is, and how to check the state machine's part of it.
type Config struct {
	Dir string
	// Verify is shown every stored command, and Restore the snapshot if there is one.
	Verify  func(command []byte) error
	Restore func(index uint64, snapshot io.ReadCloser) error
	// Damaged, which may be nil, is told of damage that shows after Open. The node must then stop.
	Damaged  func(error)
	Wrappers Wrappers
	Log      *slog.Logger
	RaftLog  hclog.Logger
}

// A Store is an open data folder.
type Store struct {
	dir       string
	log       *slog.Logger
	onDamage  func(error)
	bolt      *raftboltdb.BoltStore
	boltFile  *os.File // to read Bolt's meta pages
	journaled *journaledLog
	entries   raft.LogStore
	stable    raft.StableStore
	snapshots raft.SnapshotStore

	identity      atomic.Pointer[Identity]
	last          atomic.Pointer[Position]
	fault         atomic.Pointer[fault]
	appendedBytes atomic.Int64
	abandoned     chan struct{}
	abandon       func()

	writing   sync.Mutex // held across each write to the log; guards the fields below
	manifest  manifestWriter
	extent    extent
	truncated bool // Raft cut the log's tail and has yet to write its replacement
}

// Open creates the folder if need be. It refuses one that is damaged, of a newer
// format or in use, and then leaves it as it was.
func Open(cfg Config) (*Store, error) {
	s := &Store{dir: cfg.Dir, log: cfg.Log, onDamage: cfg.Damaged, abandoned: make(chan struct{})}
	s.abandon = sync.OnceFunc(func() { close(s.abandoned) })
	if err := s.open(cfg); err != nil {
		_ = s.release()
		return nil, inFolder(cfg.Dir, err)
	}
	return s, nil
}

func (s *Store) open(cfg Config) error {
	unlock, err := lockFolder(s.dir)
	if err != nil {
		return err
	}
	defer unlock()
	if err := finishRefounding(s.dir); err != nil {
		return err
	}
	found, err := inspect(s.dir, Reader{Verify: cfg.Verify, Restore: cfg.Restore})
	if err := errors.Join(err, found.close()); err != nil {
		return err
	}
	if err := found.refuseLoss(); err != nil {
		return err
	}
	if found.journal.corrected > 0 {
		s.log.Warn("corrected a flipped bit, and lost nothing; check this machine's disk and memory",
			"file", filepath.Join(s.dir, journalFile))
	}
	if err := s.openFiles(found); err != nil {
		return err
	}
	if err := errors.Join(s.wrapLog(cfg.Wrappers), s.openSnapshots(cfg)); err != nil {
		return err
	}
	return errors.Join(s.Align(found.snapshot.SnapshotMeta), s.finishFounding(found.snapshot.SnapshotMeta))
}

// openFiles opens the folder for writing, and labels whatever the first release has written. A crash may end it
// at any step: a doubt is stored before the journal that shows it is emptied, and raft.db demands labels last.
func (s *Store) openFiles(found *inspection) (err error) {
	s.extent = found.extent
	s.last.Store(&found.last)
	s.manifest.doubt.Store(new(found.loss().reason))
	s.bolt, err = openBolt(s.dir, false)
	if err != nil {
		return err
	}
	s.boltFile, err = os.Open(filepath.Join(s.dir, logFile))
	if err != nil {
		return err
	}
	if err := s.claim(found.identity); err != nil {
		return err
	}
	journal, err := openJournal(s.dir, s.Identity().NodeID)
	if err != nil {
		return err
	}
	s.journaled = &journaledLog{
		bolt: trackedBolt{s.bolt, s}, journal: journal, newest: found.journaled,
		commit:      func(write func() error) error { return write() },
		transaction: func() uint64 { return s.manifest.transaction },
	}
	for _, step := range []func() error{
		func() error { return s.tidySnapshots(found.snapshot) },
		s.noteTransaction, s.createManifest, s.journaled.fold,
		func() error { return trackedBolt{s.bolt, s}.Set(keyHasManifest, []byte{1}) },
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return s.syncManifest(s.currentManifest())
}

// wrapLog is the one place where the log store and the stable store are built.
func (s *Store) wrapLog(wrap Wrappers) (err error) {
	if wrap.Commit != nil {
		s.journaled.commit = wrap.Commit
	}
	s.entries, s.stable = s.journaled, trackedBolt{s.bolt, s}
	if wrap.Log != nil {
		s.entries = wrap.Log(s.entries)
	}
	if wrap.Stable != nil {
		s.stable = wrap.Stable(s.stable)
	}
	s.entries, err = raft.NewLogCache(cachedEntries, checksummed{s.entries})
	return err
}

func openBolt(dir string, readOnly bool) (*raftboltdb.BoltStore, error) {
	db, err := raftboltdb.New(raftboltdb.Options{
		Path: filepath.Join(dir, logFile),
		BoltOptions: &bbolt.Options{
			Timeout:  lockTimeout,
			ReadOnly: readOnly,
			// Compaction frees thousands of pages, whose list every commit would
			// write out again. Bolt rebuilds it when it opens; data is still synced.
			NoFreelistSync: true,
			FreelistType:   bbolt.FreelistMapType,
		},
	})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return nil, errInUse
	}
	if readOnly && showsDamage(err) {
		return nil, damaged("open %s: %w", logFile, err)
	}
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", logFile, err)
	}
	return db, nil
}

// Close releases the folder. It first moves the journal's entries to Bolt, where damage to the last
// of them cannot pass for a torn write. If that fails they are still in the journal.
func (s *Store) Close() error {
	s.Abandon()
	s.writing.Lock()
	defer s.writing.Unlock()
	if s.journaled != nil && s.journaled.fold() == nil {
		_ = s.syncManifest(s.currentManifest()) // A manifest may be behind.
	}
	return s.release()
}

func (s *Store) release() (err error) {
	files := []*os.File{s.boltFile, s.manifest.file}
	if s.journaled != nil {
		files = append(files, s.journaled.journal.file)
	}
	s.boltFile, s.manifest.file, s.journaled = nil, nil, nil
	for _, file := range files {
		if file != nil {
			err = errors.Join(err, file.Close())
		}
	}
	if s.bolt != nil {
		err = errors.Join(err, s.bolt.Close())
	}
	return err
}
