package storage

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

// cachedEntries is how many of the newest entries are kept in memory for replication.
const cachedEntries = 512

// Wrappers go directly around the real stores, to inject faults. Each may be nil.
type Wrappers struct {
	Log       func(raft.LogStore) raft.LogStore
	Stable    func(raft.StableStore) raft.StableStore
	Snapshots func(raft.SnapshotStore) raft.SnapshotStore
	// Commit goes around each write of the log that ends in a sync. One change of the log may take several.
	Commit func(write func() error) error
}

// Config says where the data is, and how to check the state machine's part of it.
type Config struct {
	Dir string
	// Open calls Verify with every stored command, and Restore with the snapshot if there is one.
	Verify  func(command []byte) error
	Restore func(index uint64, snapshot io.ReadCloser) error
	// Damaged, unless nil, is called with damage that shows after Open. The node must then stop.
	Damaged  func(error)
	Wrappers Wrappers
	Log      *slog.Logger
	RaftLog  hclog.Logger
}

// A Store is an open data folder.
type Store struct {
	Folder    *Folder
	Writer    *Writer
	Log       *Log
	Stable    *Stable
	Snapshots *Snapshots

	bolt      *trackedBolt
	journaled *journaledLog
	manifest  *manifestWriter
	files     []io.Closer // in the order in which they were opened; nil once they are closed
}

// Open creates the folder if need be. It refuses, and leaves untouched, one that is damaged, too new or in use.
func Open(cfg Config) (*Store, error) {
	s := &Store{Folder: &Folder{dir: cfg.Dir, log: cfg.Log, onDamage: cfg.Damaged}}
	if err := s.open(cfg); err != nil {
		_ = s.closeFiles()
		return nil, inFolder(cfg.Dir, err)
	}
	return s, nil
}

func (s *Store) open(cfg Config) error {
	unlock, err := lockFolder(cfg.Dir)
	if err != nil {
		return err
	}
	defer unlock()
	if err := finishSwap(cfg.Dir); err != nil {
		return err
	}
	found, err := inspect(cfg.Dir, Reader{Verify: cfg.Verify, Restore: cfg.Restore})
	if err := errors.Join(err, found.close()); err != nil {
		return err
	}
	if err := found.refuseLoss(); err != nil {
		return err
	}
	if found.journal.corrected > 0 {
		cfg.Log.Warn("corrected a flipped bit, and lost nothing; check this machine's disk and memory",
			"file", filepath.Join(cfg.Dir, journalFile))
	}
	if err := s.openFiles(found); err != nil {
		return err
	}
	if err := s.tidyFiles(found); err != nil {
		return err
	}
	if err := s.buildRaftStores(cfg, found.extent); err != nil {
		return err
	}
	// A crash may have interrupted the installation of a snapshot, or a bootstrap.
	snapshot := found.snapshot.SnapshotMeta
	return errors.Join(s.Log.DropConflicts(snapshot), s.finishBootstrap(snapshot))
}

// openFiles opens Bolt and the journal for writing, and gives a new folder its identity.
func (s *Store) openFiles(found *inspection) error {
	dir := s.Folder.dir
	db, err := openBolt(dir, false)
	if err != nil {
		return err
	}
	s.files = append(s.files, db)
	boltFile, err := os.Open(filepath.Join(dir, logFile))
	if err != nil {
		return err
	}
	s.files = append(s.files, boltFile)
	s.bolt = &trackedBolt{db: db, file: boltFile}

	if found.identity.NodeID != "" {
		s.Folder.identity.Store(&found.identity)
	} else if err := s.Folder.create(db); err != nil {
		return err
	}
	journal, err := openJournal(dir, s.Folder.Identity().NodeID)
	if err != nil {
		return err
	}
	s.files = append(s.files, journal.file)
	s.journaled = &journaledLog{
		bolt: s.bolt, journal: journal, newest: found.journaled,
		commit:      func(write func() error) error { return write() },
		transaction: func() uint64 { return s.bolt.transaction },
	}
	return nil
}

// tidyFiles writes the manifest, empties the journal, and adds the node's id to any file from before manifests. A crash
// may end it at any step, so the order matters. A suspected loss is stored in the manifest before the journal that
// shows it is emptied, and keyHasManifest is set only once every file has the id.
func (s *Store) tidyFiles(found *inspection) error {
	if err := tidySnapshots(s.Folder, found.snapshot); err != nil {
		return err
	}
	if err := s.bolt.recordTransaction(); err != nil {
		return err
	}
	file, err := os.OpenFile(filepath.Join(s.Folder.dir, manifestFile), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	s.files = append(s.files, file)
	s.manifest = &manifestWriter{file: file, folder: s.Folder, bolt: s.bolt, journaled: s.journaled}
	s.manifest.last.Store(&found.last)
	s.manifest.suspectedLoss.Store(new(found.loss().reason))
	if err := s.manifest.allocate(); err != nil {
		return err
	}
	if err := s.journaled.flush(); err != nil {
		return err
	}
	if err := s.bolt.Set(keyHasManifest, []byte{1}); err != nil {
		return err
	}
	return s.manifest.sync(s.manifest.current())
}

func (s *Store) buildRaftStores(cfg Config, extent extent) error {
	wrappers := cfg.Wrappers
	if wrappers.Commit != nil {
		s.journaled.commit = wrappers.Commit
	}
	cache, err := raft.NewLogCache(cachedEntries, checksummed{wrap(wrappers.Log, raft.LogStore(s.journaled))})
	if err != nil {
		return err
	}
	files, err := raft.NewFileSnapshotStoreWithLogger(cfg.Dir, keptSnapshots, cfg.RaftLog)
	if err != nil {
		return err
	}
	s.Writer = &Writer{folder: s.Folder, manifest: s.manifest}
	s.Writer.running, s.Writer.stop = context.WithCancel(context.Background())
	s.Snapshots = &Snapshots{files: wrap(wrappers.Snapshots, raft.SnapshotStore(files)), folder: s.Folder}
	s.Stable = &Stable{wrap(wrappers.Stable, raft.StableStore(s.bolt)), s.Writer, s.manifest}
	s.Log = &Log{
		LogStore: cache, folder: s.Folder, writer: s.Writer, manifest: s.manifest, snapshots: s.Snapshots, extent: extent,
	}
	return nil
}

func wrap[T any](wrapper func(T) T, store T) T {
	if wrapper == nil {
		return store
	}
	return wrapper(store)
}

// InitialConfiguration is the first entry in the log of every initial member. A node's Raft address is its id, so a
// network address can change, or pass to a new node, without a change of membership.
func InitialConfiguration(initialMembers []string) (c raft.Configuration) {
	for _, id := range initialMembers {
		server := raft.Server{Suffrage: raft.Voter, ID: raft.ServerID(id), Address: raft.ServerAddress(id)}
		c.Servers = append(c.Servers, server)
	}
	return c
}

// finishBootstrap writes the first entry for an initial member that crashed before it could. raft.BootstrapCluster
// writes the term and then the entry, and refuses to run again once the term is stored.
func (s *Store) finishBootstrap(snapshot raft.SnapshotMeta) error {
	id := s.Folder.Identity()
	if !id.Joined || len(id.InitialMembers) == 0 || snapshot.Index > 0 || !s.Log.extent.empty() {
		return nil
	}
	if term, _ := s.Stable.GetUint64(keyCurrentTerm); term == 0 {
		setTerm := func() error { return s.Stable.StableStore.SetUint64(keyCurrentTerm, 1) }
		if err := s.Writer.write(0, setTerm); err != nil {
			return err
		}
	}
	data := raft.EncodeConfiguration(InitialConfiguration(id.InitialMembers))
	return s.Log.StoreLog(&raft.Log{Index: 1, Term: 1, Type: raft.LogConfiguration, Data: data})
}

// Probe clears the Writer's fault, if the disk now accepts a write that is probeMarginBytes larger than the failed one.
func (s *Store) Probe() {
	f := s.Writer.fault.Load()
	if f == nil {
		return
	}
	// write records a failure as the Writer's new fault.
	_ = s.Writer.write(f.sizeBytes, func() error {
		if err := s.Log.rewriteLastEntry(); err != nil {
			return err
		}
		for _, sizeBytes := range []int{f.sizeBytes + probeMarginBytes, 0} {
			if err := s.Stable.StableStore.Set(keyProbe, make([]byte, sizeBytes)); err != nil {
				return err
			}
		}
		s.Writer.fault.Store(nil)
		s.Folder.log.Info("the data folder can be written again")
		return nil
	})
}

// Close releases the folder. It first moves the journal's entries to Bolt, so that damage to the last entry cannot be
// mistaken for a torn write. If that fails, they are still in the journal.
func (s *Store) Close() error {
	s.Writer.Stop()
	s.Writer.mu.Lock()
	defer s.Writer.mu.Unlock()
	if s.files != nil && s.journaled.flush() == nil {
		_ = s.manifest.sync(s.manifest.current()) // A manifest is allowed to be behind.
	}
	return s.closeFiles()
}

func (s *Store) closeFiles() (err error) {
	for _, file := range slices.Backward(s.files) {
		err = errors.Join(err, file.Close())
	}
	s.files = nil
	return err
}
