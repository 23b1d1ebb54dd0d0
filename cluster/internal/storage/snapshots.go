package storage

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"hash/crc64"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"github.com/quorate/quorate/cluster/internal/wire"
)

const (
	// keptSnapshots is one because an older snapshot is no fallback: the entries that followed it are gone.
	keptSnapshots = 1
	// snapshotSyncBytes is how much of a snapshot may be written and not yet synced. Raft syncs only at the end, and the
	// log's appends would then wait behind the whole snapshot.
	snapshotSyncBytes = 512 << 10

	// All these names but ownerFile are those of Raft's file store.
	snapshotDir      = "snapshots"
	stateFile        = "state.bin"
	metaFile         = "meta.json"
	ownerFile        = "owner.json"
	unfinishedSuffix = ".tmp"
)

// Snapshots wraps Raft's file store. It adds the node's id to each new snapshot, and passes damage to Config.Damaged.
// Raft would only log the damage, and a follower would wait for the snapshot for ever.
type Snapshots struct {
	files  raft.SnapshotStore
	folder *Folder
	// readers counts the snapshots that are open for reading.
	readers atomic.Int64
}

// Newest returns the zero value if there is no snapshot.
func (s *Snapshots) Newest() (raft.SnapshotMeta, error) {
	list, err := listSnapshots(s.folder.dir)
	if err != nil || len(list) == 0 {
		return raft.SnapshotMeta{}, s.folder.notifyDamage(err)
	}
	meta, err := list[0].readMeta()
	if err == nil {
		err = list[0].checkOwner(meta, s.folder.Identity().NodeID)
	}
	if err != nil && !s.isNewest(list[0]) {
		return s.Newest()
	}
	return meta.SnapshotMeta, s.folder.notifyDamage(err)
}

// List is part of raft.SnapshotStore. It lists only the newest snapshot.
func (s *Snapshots) List() ([]*raft.SnapshotMeta, error) {
	newest, err := s.Newest()
	if err != nil || newest.ID == "" {
		return nil, err
	}
	return []*raft.SnapshotMeta{&newest}, nil
}

type snapshotReader struct {
	io.ReadCloser
	meta raft.SnapshotMeta
	// done may be called more than once.
	done func()
}

func (r snapshotReader) Close() error {
	defer r.done()
	return r.ReadCloser.Close()
}

// Describe returns the metadata of the snapshot that Raft passed to a state machine's Restore. Raft itself does not
// tell the state machine which index it is restoring.
func Describe(state io.ReadCloser) (raft.SnapshotMeta, error) {
	if wrapper, ok := state.(raft.ReadCloserWrapper); ok {
		state = wrapper.WrappedReadCloser()
	}
	snapshot, ok := state.(snapshotReader)
	if !ok {
		return raft.SnapshotMeta{}, fmt.Errorf("a snapshot of type %T did not come from the data folder", state)
	}
	return snapshot.meta, nil
}

// tidySnapshots adds owner.json to the newest snapshot if need be, and deletes what a crash has left beside it.
func tidySnapshots(folder *Folder, newest snapshotMeta) error {
	dir := filepath.Join(folder.dir, snapshotDir)
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		f := snapshotFolder{path: filepath.Join(dir, entry.Name())}
		switch {
		case entry.Name() == newest.ID && !exists(f.path, ownerFile):
			err = errors.Join(err, f.writeOwner(newest, folder.Identity().NodeID))
		case entry.Name() == newest.ID:
		case strings.HasSuffix(entry.Name(), unfinishedSuffix) || (entry.IsDir() && exists(f.path, metaFile)):
			folder.log.Info("removing an unfinished or older snapshot", "folder", f.path)
			err = errors.Join(err, os.RemoveAll(f.path))
		}
	}
	return err
}

// Create is part of raft.SnapshotStore.
func (s *Snapshots) Create(version raft.SnapshotVersion, index, term uint64, members raft.Configuration,
	membersIndex uint64, transport raft.Transport,
) (raft.SnapshotSink, error) {
	sink, err := s.files.Create(version, index, term, members, membersIndex, transport)
	if err != nil {
		return nil, err
	}
	meta := raft.SnapshotMeta{Index: index, Term: term, Configuration: members, ConfigurationIndex: membersIndex}
	return &snapshotSink{
		SnapshotSink: sink,
		store:        s,
		unfinished:   snapshotFolder{path: filepath.Join(s.folder.dir, snapshotDir, sink.ID()+unfinishedSuffix)},
		nodeID:       s.folder.Identity().NodeID,
		meta:         snapshotMeta{SnapshotMeta: meta},
		stateSum:     newStateSum(),
	}, nil
}

// Open is part of raft.SnapshotStore. The reader carries the snapshot's metadata, for Describe.
func (s *Snapshots) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	f := snapshotFolder{path: filepath.Join(s.folder.dir, snapshotDir, id)}
	s.readers.Add(1)
	done := sync.OnceFunc(func() { s.readers.Add(-1) })
	meta, state, err := s.files.Open(id)
	if err != nil {
		done()
	}
	if showsDamage(err) && s.isNewest(f) {
		return nil, nil, s.folder.notifyDamage(damaged("%s: %w", f.file(stateFile), err))
	}
	if err != nil {
		return nil, nil, err
	}
	return meta, snapshotReader{state, *meta, done}, nil
}

// isNewest lets callers ignore a read error on a snapshot that Raft is deleting in favour of a newer one.
func (s *Snapshots) isNewest(f snapshotFolder) bool {
	list, _ := listSnapshots(s.folder.dir)
	return len(list) > 0 && list[0].path == f.path
}

// A snapshotSink syncs a snapshot while it is written, and adds owner.json before Raft moves the snapshot into place.
type snapshotSink struct {
	raft.SnapshotSink
	store         *Snapshots
	unfinished    snapshotFolder
	nodeID        string
	meta          snapshotMeta
	stateSum      hash.Hash64
	unsyncedBytes int
	ended         bool // Raft calls Close even after the state machine has called Close or Cancel.
}

func (s *snapshotSink) Write(data []byte) (int, error) {
	n, err := s.SnapshotSink.Write(data)
	_, _ = s.stateSum.Write(data[:n])
	s.unsyncedBytes += n
	if err != nil || s.unsyncedBytes < snapshotSyncBytes {
		return n, err
	}
	s.unsyncedBytes = 0
	file, err := os.Open(filepath.Join(s.unfinished.path, stateFile))
	if err != nil {
		return n, err
	}
	return n, errors.Join(syncData(file), file.Close())
}

func (s *snapshotSink) Close() error {
	if s.ended {
		return nil
	}
	s.ended = true
	s.meta.CRC = s.stateSum.Sum(nil)
	if err := s.unfinished.writeOwner(s.meta, s.nodeID); err != nil {
		_ = s.SnapshotSink.Cancel() // Whatever this leaves is removed at the next start.
		return err
	}
	return s.store.replaceNewest(s.SnapshotSink.Close)
}

func (s *snapshotSink) Cancel() error {
	s.ended = true
	return s.SnapshotSink.Cancel()
}

// newStateSum returns the checksum that Raft computes over state.bin.
func newStateSum() hash.Hash64 { return crc64.New(crc64.MakeTable(crc64.ECMA)) }

// A snapshotMeta is the content of meta.json.
type snapshotMeta struct {
	raft.SnapshotMeta
	CRC []byte // of the state
}

// A snapshotFolder is one snapshot, in snapshots/TERM-INDEX-TIME. state.bin holds the state, meta.json its CRC-64 and
// the membership, and owner.json the node's id and a checksum of meta.json.
type snapshotFolder struct {
	path string
	Position
}

func (f snapshotFolder) name() string { return filepath.Base(f.path) }

// file returns the path of one of the snapshot's files within the data folder, for messages.
func (f snapshotFolder) file(name string) string { return filepath.Join(snapshotDir, f.name(), name) }

// listSnapshots returns the finished snapshots, newest first. There are several only briefly, or after a crash.
func listSnapshots(dir string) (list []snapshotFolder, err error) {
	found, err := os.ReadDir(filepath.Join(dir, snapshotDir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range found {
		f := snapshotFolder{path: filepath.Join(dir, snapshotDir, entry.Name())}
		_, nameErr := fmt.Sscanf(entry.Name(), "%d-%d-", &f.Term, &f.Index)
		switch {
		case !entry.IsDir() || strings.HasSuffix(entry.Name(), unfinishedSuffix):
		case nameErr == nil:
			list = append(list, f)
		case exists(f.path, metaFile):
			return nil, damaged("%s is a snapshot under a name that the node did not give it", f.file(""))
		}
	}
	slices.SortFunc(list, func(a, b snapshotFolder) int {
		return cmp.Or(b.Compare(a.Position), cmp.Compare(b.path, a.path))
	})
	return list, err
}

func (f snapshotFolder) readMeta() (meta snapshotMeta, err error) {
	data, err := os.ReadFile(filepath.Join(f.path, metaFile))
	if err != nil && !showsDamage(err) {
		return meta, err
	}
	err = json.Unmarshal(data, &meta)
	fitsName := meta.ID == f.name() && meta.Term == f.Term && meta.Index == f.Index
	if err != nil || !fitsName || meta.Version != raft.SnapshotVersionMax {
		return meta, damaged("%s is unreadable or wrong", f.file(metaFile))
	}
	return meta, nil
}

func (f snapshotFolder) readState(meta snapshotMeta, restore func(uint64, io.ReadCloser) error) error {
	state, err := os.Open(filepath.Join(f.path, stateFile))
	if errors.Is(err, fs.ErrNotExist) {
		return damaged("%s is missing", f.file(stateFile))
	}
	if err != nil {
		return err
	}
	defer func() { _ = state.Close() }()
	sum := newStateSum()
	size, err := io.Copy(sum, state)
	if err != nil {
		return damaged("%s cannot be read: %w", f.file(stateFile), err)
	}
	if size != meta.Size || !bytes.Equal(sum.Sum(nil), meta.CRC) {
		return damaged("%s fails the checksum or the size in its %s", f.file(stateFile), metaFile)
	}
	if err := restore(meta.Index, io.NopCloser(io.NewSectionReader(state, 0, size))); err != nil {
		return fmt.Errorf("snapshot %s: %w", f.name(), err)
	}
	return nil
}

// readSnapshot checks and restores the newest snapshot. It does not use Raft's snapshot store, which passes over a
// damaged snapshot, and writes to the folder when it is opened.
func (in *inspection) readSnapshot(restore func(uint64, io.ReadCloser) error) error {
	list, err := listSnapshots(in.dir)
	if err != nil || len(list) == 0 {
		return err
	}
	for _, f := range list {
		if o, err := f.readOwner(); err == nil && o.NodeID != in.identity.NodeID {
			return in.wrongOwner(f.file(""), o.NodeID)
		}
	}
	newest := list[0]
	in.snapshot, err = newest.readMeta()
	if err != nil {
		return err
	}
	if exists(newest.path, ownerFile) || !in.firstReleaseRanLast() {
		if err := newest.checkOwner(in.snapshot, in.identity.NodeID); err != nil {
			return err
		}
	}
	in.last, in.servers = newest.Position, in.snapshot.Configuration.Servers
	return newest.readState(in.snapshot, restore)
}

// firstReleaseRanLast returns whether Quorate's first release, which writes no owner.json, was the last to run on the
// folder. That release commits to Bolt as it starts without updating the manifest, and gives the journal a new salt
// before it appends.
func (in *inspection) firstReleaseRanLast() bool {
	if !in.requiresManifest || in.journal.resalted {
		return true
	}
	return in.manifest != nil && in.boltMeta.transaction > in.manifest.transaction && len(in.journal.entries) == 0
}

// A snapshotOwner is the content of owner.json, and ties a snapshot to its node. Its checksum covers meta.json, which
// holds the membership and which Raft does not checksum.
type snapshotOwner struct {
	NodeID   string `json:"node_id"`
	Checksum uint32 `json:"checksum"`
}

func ownerOf(meta snapshotMeta, nodeID string) snapshotOwner {
	fields := wire.AppendBytes(wire.AppendUints(nil, meta.Index, meta.Term, meta.ConfigurationIndex), meta.CRC)
	for _, server := range meta.Configuration.Servers {
		fields = wire.AppendBytes(wire.AppendUints(fields, uint64(server.Suffrage)), []byte(server.ID))
		fields = wire.AppendBytes(fields, []byte(server.Address))
	}
	return snapshotOwner{NodeID: nodeID, Checksum: wire.Checksum(append(fields, nodeID...))}
}

func (f snapshotFolder) writeOwner(meta snapshotMeta, nodeID string) error {
	data, err := json.Marshal(ownerOf(meta, nodeID))
	if err != nil {
		return err
	}
	return replaceFile(f.path, ownerFile, data)
}

func (f snapshotFolder) readOwner() (o snapshotOwner, err error) {
	data, err := os.ReadFile(filepath.Join(f.path, ownerFile))
	if err == nil {
		err = json.Unmarshal(data, &o)
	}
	return o, err
}

func (f snapshotFolder) checkOwner(meta snapshotMeta, nodeID string) error {
	o, err := f.readOwner()
	if showsDamage(err) {
		return damaged("%s is missing or unreadable, so the snapshot may come from another folder", f.file(ownerFile))
	}
	if err != nil {
		return err
	}
	if o != ownerOf(meta, nodeID) {
		return damaged("%s fails the checksum in its %s", f.file(metaFile), ownerFile)
	}
	return nil
}
