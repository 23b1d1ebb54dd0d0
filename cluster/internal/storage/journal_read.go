package storage

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/hashicorp/raft"

	"github.com/quorate/quorate/cluster/internal/wire"
)

// A journalImage is a journal as it was found on the disk.
type journalImage struct {
	// owner and base are zero if only the first release has written the file.
	owner string
	base  uint64
	// resalted is set if the first release has emptied the journal since the owner was written.
	resalted bool

	entries   []*raft.Log
	corrected int  // frames that had one flipped bit
	brokenEnd bool // the last frame is incomplete or damaged
}

func readJournal(dir string) (j journalImage, err error) {
	data, err := os.ReadFile(filepath.Join(dir, journalFile))
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(data) != journalBytes {
		return j, damaged("%s is missing or cut short", journalFile)
	}
	if err != nil {
		return j, err
	}
	salt, err := j.readHead(data[:sectorBytes])
	if err != nil {
		return j, err
	}
	for at := sectorBytes; at < journalBytes; at += sectorBytes {
		j.readSector(data[at:], salt)
	}
	return j, nil
}

func (j *journalImage) readHead(sector []byte) (salt []byte, err error) {
	salt = j.readFrame(sector)
	if len(salt) != saltBytes {
		return nil, damaged("the head of %s fails its checksum", journalFile)
	}
	label := sector[wire.HeaderBytes+saltBytes:]
	if len(bytes.Trim(label, "\x00")) == 0 {
		return salt, nil
	}
	d := wire.NewDecoder(j.readFrame(label))
	j.resalted, j.owner, j.base = !bytes.Equal(d.Bytes(), salt), string(d.Bytes()), d.Uint()
	if d.Finish() != nil {
		return nil, damaged("the head of %s fails its checksum", journalFile)
	}
	return salt, nil
}

// readSector takes the entries of the frame that begins here, if one does.
func (j *journalImage) readSector(data, salt []byte) {
	found := data[wire.HeaderBytes:][:saltBytes]
	if !bytes.Equal(found, salt) && !differInOneBit(found, salt) {
		return
	}
	body, salted := bytes.CutPrefix(j.readFrame(data), salt)
	entries, whole := decodeAppend(body)
	j.brokenEnd = !salted || !whole
	if !j.brokenEnd {
		j.entries = append(j.entries, entries...)
	}
}

// readFrame returns nil for a frame that is beyond correction.
func (j *journalImage) readFrame(data []byte) []byte {
	body, err := wire.ReadFrame(bytes.NewReader(data), len(data))
	if err == nil {
		return body
	}
	body = correctFrame(data)
	if body != nil {
		j.corrected++
	}
	return body
}

// decodeAppend also checks each entry's own checksum, which would expose a wrong correction of the frame.
func decodeAppend(body []byte) (entries []*raft.Log, whole bool) {
	for len(body) > 0 {
		d := wire.NewDecoder(body)
		e := &raft.Log{
			Index: d.Uint(), Term: d.Uint(), Type: raft.LogType(d.UintUpTo(255)),
			Extensions: d.Bytes(), Data: d.Bytes(),
		}
		body = d.Rest()
		if d.Finish() != nil || !bytes.Equal(e.Extensions, checksum(e.Index, e)) {
			return nil, false
		}
		entries = append(entries, e)
	}
	return entries, true
}

// after returns the entries that follow Bolt's last. A bad frame that is not the last leaves a gap among them.
func (j *journalImage) after(last uint64) (entries []*raft.Log, err error) {
	for _, e := range j.entries {
		switch next := last + uint64(len(entries)) + 1; {
		case e.Index == next:
			entries = append(entries, e)
		case e.Index > next:
			return nil, damaged("%s holds entry %d, and entry %d is lost", journalFile, e.Index, next)
		}
	}
	return entries, nil
}
