package storage

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc64"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/raft"
)

// A snapshotMeta is the content of meta.json.
type snapshotMeta struct {
	raft.SnapshotMeta
	CRC []byte // of the state
}

// A snapshotFolder is a finished snapshot, whose name is term-index-time.
type snapshotFolder struct {
	path string
	Position
}

func (f snapshotFolder) name() string { return filepath.Base(f.path) }

// file is how messages name one of the snapshot's files.
func (f snapshotFolder) file(name string) string { return filepath.Join(snapshotDir, f.name(), name) }

// listSnapshots returns the newest first, in Raft's order. There is more than one only after a crash.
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

// readState checks the state, and then shows it to restore.
func (f snapshotFolder) readState(meta snapshotMeta, restore func(uint64, io.ReadCloser) error) error {
	state, err := os.Open(filepath.Join(f.path, stateFile))
	if errors.Is(err, fs.ErrNotExist) {
		return damaged("%s is missing", f.file(stateFile))
	}
	if err != nil {
		return err
	}
	defer func() { _ = state.Close() }()
	sum := crc64.New(crc64.MakeTable(crc64.ECMA))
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

// readSnapshot does without Raft's snapshot store, which passes over a damaged snapshot, and writes as it opens.
func (in *inspection) readSnapshot(restore func(uint64, io.ReadCloser) error) error {
	list, err := listSnapshots(in.dir)
	if err != nil || len(list) == 0 {
		return err
	}
	for _, f := range list {
		if o, err := f.readOwner(); err == nil && o.NodeID != in.identity.NodeID {
			return in.foreign(f.file(""), o.NodeID)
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

// firstReleaseRanLast reports whether the snapshot may lack an owner. That release commits to Bolt as it starts,
// without a word to the manifest, and gives the journal a new salt before it appends to it.
func (in *inspection) firstReleaseRanLast() bool {
	if !in.hasManifest || in.journal.resalted {
		return true
	}
	return in.manifest != nil && in.boltMeta.transaction > in.manifest.transaction && len(in.journal.entries) == 0
}
