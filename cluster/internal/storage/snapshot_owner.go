package storage

import (
	"encoding/json"
	"hash"
	"hash/crc32"
	"hash/crc64"
	"os"
	"path/filepath"

	"github.com/hashicorp/raft"

	"github.com/quorate/quorate/cluster/internal/wire"
)

const ownerFile = "owner.json"

// A snapshotOwner ties a snapshot to its node. Its checksum covers meta.json, which has none of its own although it
// holds the membership.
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
	return snapshotOwner{NodeID: nodeID, Checksum: crc32.Checksum(append(fields, nodeID...), castagnoli)}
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

// An owningSink adds the owner's file to a snapshot before Raft moves that into place.
type owningSink struct {
	raft.SnapshotSink
	unfinished snapshotFolder
	nodeID     string
	meta       snapshotMeta
	state      hash.Hash64
	ended      bool // Raft closes a sink that the state machine has closed or cancelled already
}

func newOwningSink(sink raft.SnapshotSink, dir, nodeID string, meta raft.SnapshotMeta) *owningSink {
	return &owningSink{
		SnapshotSink: sink, nodeID: nodeID, meta: snapshotMeta{SnapshotMeta: meta},
		unfinished: snapshotFolder{path: filepath.Join(dir, snapshotDir, sink.ID()+unfinishedSuffix)},
		state:      crc64.New(crc64.MakeTable(crc64.ECMA)),
	}
}

func (s *owningSink) Write(data []byte) (int, error) {
	n, err := s.SnapshotSink.Write(data)
	_, _ = s.state.Write(data[:n])
	return n, err
}

func (s *owningSink) Close() error {
	if s.ended {
		return nil
	}
	s.ended, s.meta.CRC = true, s.state.Sum(nil)
	if err := s.unfinished.writeOwner(s.meta, s.nodeID); err != nil {
		_ = s.SnapshotSink.Cancel() // What it leaves is removed at the next start.
		return err
	}
	return s.SnapshotSink.Close()
}

func (s *owningSink) Cancel() error {
	s.ended = true
	return s.SnapshotSink.Cancel()
}
