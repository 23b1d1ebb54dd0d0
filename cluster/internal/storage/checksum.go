package storage

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"

	"github.com/hashicorp/raft"

	"github.com/quorate/quorate/cluster/internal/wire"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// checksummed keeps a checksum in each stored entry's Extensions. Bolt has none
// for its data, and the state machine's covers neither terms nor membership.
type checksummed struct{ raft.LogStore }

func (c checksummed) StoreLog(entry *raft.Log) error {
	return c.StoreLogs([]*raft.Log{entry})
}

func (c checksummed) StoreLogs(entries []*raft.Log) error {
	sealed := make([]*raft.Log, len(entries))
	for i, e := range entries {
		sealed[i] = &raft.Log{Index: e.Index, Term: e.Term, Type: e.Type, Data: e.Data, Extensions: checksum(e.Index, e)}
	}
	return c.LogStore.StoreLogs(sealed)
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
