package storage

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/hashicorp/raft"
)

const (
	snapshotDir      = "snapshots"
	stateFile        = "state.bin" // Raft's own names
	metaFile         = "meta.json"
	unfinishedSuffix = ".tmp"

	// keptSnapshots is one because an older snapshot is no fallback: the entries
	// that followed it are gone.
	keptSnapshots = 1
)

// openSnapshots is the one place where the snapshot store is built.
func (s *Store) openSnapshots(cfg Config) error {
	files, err := raft.NewFileSnapshotStoreWithLogger(cfg.Dir, keptSnapshots, cfg.RaftLog)
	if err != nil {
		return err
	}
	s.snapshots = ownedSnapshots{trickling{files, cfg.Dir}, s}
	if cfg.Wrappers.Snapshots != nil {
		s.snapshots = cfg.Wrappers.Snapshots(s.snapshots)
	}
	s.snapshots = labelling{s.snapshots}
	return nil
}

// Snapshots is the store to hand to Raft.
func (s *Store) Snapshots() raft.SnapshotStore {
	return s.snapshots
}

// NewestSnapshot returns the zero value if there is none.
func (s *Store) NewestSnapshot() (raft.SnapshotMeta, error) {
	list, err := s.snapshots.List()
	if err != nil || len(list) == 0 {
		return raft.SnapshotMeta{}, err
	}
	return *list[0], nil
}

// tidySnapshots gives the newest snapshot an owner if it has none, and frees what a crash has left beside it.
func (s *Store) tidySnapshots(newest snapshotMeta) error {
	dir := filepath.Join(s.dir, snapshotDir)
	folders, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, folder := range folders {
		f := snapshotFolder{path: filepath.Join(dir, folder.Name())}
		switch {
		case folder.Name() == newest.ID && !exists(f.path, ownerFile):
			err = errors.Join(err, f.writeOwner(newest, s.Identity().NodeID))
		case folder.Name() == newest.ID:
		case strings.HasSuffix(folder.Name(), unfinishedSuffix) || exists(f.path, metaFile) && folder.IsDir():
			s.log.Info("removing an unfinished or older snapshot", "folder", f.path)
			err = errors.Join(err, os.RemoveAll(f.path))
		}
	}
	return err
}

// ownedSnapshots names the owner of each new snapshot, and reports damage that shows while the node runs. Raft would
// only log that, and a follower would wait for the snapshot for ever.
type ownedSnapshots struct {
	raft.SnapshotStore
	store *Store
}

func (o ownedSnapshots) Create(version raft.SnapshotVersion, index, term uint64, members raft.Configuration,
	membersIndex uint64, transport raft.Transport,
) (raft.SnapshotSink, error) {
	sink, err := o.SnapshotStore.Create(version, index, term, members, membersIndex, transport)
	if err != nil {
		return nil, err
	}
	meta := raft.SnapshotMeta{Index: index, Term: term, Configuration: members, ConfigurationIndex: membersIndex}
	return newOwningSink(sink, o.store.dir, o.store.Identity().NodeID, meta), nil
}

func (o ownedSnapshots) List() ([]*raft.SnapshotMeta, error) {
	folders, err := listSnapshots(o.store.dir)
	if err != nil || len(folders) == 0 {
		return nil, o.store.reportDamage(err)
	}
	meta, err := folders[0].readMeta()
	if err == nil {
		err = folders[0].checkOwner(meta, o.store.Identity().NodeID)
	}
	if err == nil {
		return []*raft.SnapshotMeta{&meta.SnapshotMeta}, nil
	}
	if !o.isNewest(folders[0]) {
		return o.List()
	}
	return nil, o.store.reportDamage(err)
}

func (o ownedSnapshots) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	f := snapshotFolder{path: filepath.Join(o.store.dir, snapshotDir, id)}
	meta, state, err := o.SnapshotStore.Open(id)
	if err == nil {
		return meta, state, nil
	}
	if !showsDamage(err) || !o.isNewest(f) {
		return nil, nil, err
	}
	return nil, nil, o.store.reportDamage(damaged("%s: %w", f.file(stateFile), err))
}

// isNewest is false for a snapshot that Raft may be deleting.
func (o ownedSnapshots) isNewest(f snapshotFolder) bool {
	folders, _ := listSnapshots(o.store.dir)
	return len(folders) > 0 && folders[0].path == f.path
}

// labelling attaches its description to each snapshot that it opens, because Raft
// does not tell a state machine which index it is restoring.
type labelling struct{ raft.SnapshotStore }

type labelled struct {
	io.ReadCloser
	meta raft.SnapshotMeta
}

func (l labelling) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	meta, state, err := l.SnapshotStore.Open(id)
	if err != nil {
		return nil, nil, err
	}
	return meta, labelled{state, *meta}, nil
}

// Describe names the snapshot that Raft passed to a state machine's Restore.
func Describe(state io.ReadCloser) (raft.SnapshotMeta, error) {
	if wrapper, ok := state.(raft.ReadCloserWrapper); ok {
		state = wrapper.WrappedReadCloser()
	}
	snapshot, ok := state.(labelled)
	if !ok {
		return raft.SnapshotMeta{}, fmt.Errorf("a snapshot of type %T did not come from the data folder", state)
	}
	return snapshot.meta, nil
}
