package report

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/quorate/quorate/internal/codec"
	"github.com/quorate/quorate/node/scratch"
)

// maxScratchBytes bounds the temporary files of all reports.
const maxScratchBytes = 4 << 30

func newScratchDisk(dir string) *scratch.Disk {
	const advice = "ask for fewer days or dimensions, or use another node"
	return &scratch.Disk{Dir: dir, Size: maxScratchBytes, Use: "this report", Advice: advice}
}

// spool holds text, or groups, that are written once and then read. Its user must close it.
type spool struct {
	*scratch.Spool
	encoded []byte
}

var groupCodec = codec.For[group]()

// lengthBytes is the size of the length that precedes each group in a spool.
const lengthBytes = 4

func (s *spool) writeGroup(g *group) error {
	s.encoded = groupCodec.Append(append(s.encoded[:0], make([]byte, lengthBytes)...), g)
	binary.LittleEndian.PutUint32(s.encoded, uint32(len(s.encoded)-lengthBytes))
	_, err := s.Write(s.encoded)
	return err
}

// groupReader reads the groups of a spool.
type groupReader struct {
	from    *bufio.Reader
	encoded []byte
}

func newGroupReader(s *spool) *groupReader {
	return &groupReader{from: bufio.NewReaderSize(s.Reader(), 16<<10)}
}

// next returns io.EOF after the last group.
func (r *groupReader) next() (*group, error) {
	if err := r.read(lengthBytes); err != nil {
		return nil, err
	}
	err := r.read(int(binary.LittleEndian.Uint32(r.encoded)))
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	if err != nil {
		return nil, fmt.Errorf("reading a report's temporary file: %w", err)
	}
	g := new(group)
	return g, groupCodec.Decode(r.encoded, g)
}

func (r *groupReader) read(n int) error {
	r.encoded = slices.Grow(r.encoded[:0], n)[:n]
	_, err := io.ReadFull(r.from, r.encoded)
	return err
}
