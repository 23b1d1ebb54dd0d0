package storage

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"

	"github.com/hashicorp/raft"

	"github.com/quorate/quorate/cluster/internal/wire"
)

// The journal is a file of fixed size, so that a sync has no metadata to write. It is a row of
// frames, each of which begins a sector, so that a torn write cannot touch the one before it. The
// first frame is a salt, and each of the others is that salt and the entries of one append. A new
// salt empties the journal. The first sector also holds a label, which the first release ignores:
// the salt again, the node's id, and the transaction of Bolt that the entries follow.
const (
	journalFile  = "raft.journal"
	journalBytes = 512 << 10
	sectorBytes  = 512
	saltBytes    = 8
)

type journal struct {
	file  *os.File
	owner string
	base  uint64 // the transaction in the label
	salt  [saltBytes]byte
	end   int64 // where the next frame goes
	used  bool  // a frame may have been written under this salt
}

// createJournal writes every block, which leaves appends nothing to allocate.
func createJournal(dir string) error {
	data := make([]byte, journalBytes)
	copy(data, wire.AppendFrame(nil, make([]byte, saltBytes)))
	file, err := os.OpenFile(filepath.Join(dir, journalFile), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Sync(), file.Close())
}

// openJournal takes the journal for full, so it must be emptied before the first append.
func openJournal(dir, owner string) (*journal, error) {
	file, err := os.OpenFile(filepath.Join(dir, journalFile), os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	// A process that was killed may have left a frame that can be read, and is not on the disk.
	if err := file.Sync(); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &journal{file: file, owner: owner, end: journalBytes, used: true}, nil
}

// frame returns what append would write, or nil if there is no room for that.
func (j *journal) frame(entries []*raft.Log) []byte {
	body := append(make([]byte, 0, saltBytes+len(entries[0].Data)+entryOverheadBytes), j.salt[:]...)
	for _, e := range entries {
		body = wire.AppendBytes(wire.AppendBytes(wire.AppendUints(body, e.Index, e.Term, uint64(e.Type)), e.Extensions), e.Data)
	}
	if frame := wire.AppendFrame(nil, body); j.end+int64(len(frame)) <= journalBytes {
		return frame
	}
	return nil
}

func (j *journal) append(frame []byte) error {
	j.used = true
	if err := j.write(frame, j.end); err != nil {
		return err
	}
	j.end += (int64(len(frame)) + sectorBytes - 1) / sectorBytes * sectorBytes
	return nil
}

func (j *journal) empty(base uint64) error {
	j.end = journalBytes // After a failure, nobody knows which salt the disk has.
	_, _ = rand.Read(j.salt[:])
	label := wire.AppendUints(wire.AppendBytes(wire.AppendBytes(nil, j.salt[:]), []byte(j.owner)), base)
	if err := j.write(wire.AppendFrame(wire.AppendFrame(nil, j.salt[:]), label), 0); err != nil {
		return err
	}
	j.end, j.used, j.base = sectorBytes, false, base
	return nil
}

func (j *journal) write(frame []byte, at int64) error {
	if _, err := j.file.WriteAt(frame, at); err != nil {
		return err
	}
	return syncData(j.file)
}
