package mock

import (
	"bytes"
	"io"
	"os"
)

// spoolMemory is the most bytes that a spool keeps in memory.
const spoolMemory = 1 << 20

// A spool holds the content of a stored file, in memory while it is small and otherwise on disk. The file on disk has
// no name, so it is freed when the spool is collected. A spool may be read concurrently once it has been written.
type spool struct {
	small []byte
	large *os.File
	size  int64
}

func (s *spool) Write(data []byte) (int, error) {
	if s.large == nil && len(s.small)+len(data) <= spoolMemory {
		s.small = append(s.small, data...)
		s.size += int64(len(data))
		return len(data), nil
	}
	if s.large == nil {
		file, err := os.CreateTemp("", "mock-file-")
		if err != nil {
			return 0, err
		}
		_ = os.Remove(file.Name()) // where an open file cannot be removed, it stays in the temporary folder
		if _, err := file.Write(s.small); err != nil {
			return 0, err
		}
		s.small, s.large = nil, file
	}
	written, err := s.large.Write(data)
	s.size += int64(written)
	return written, err
}

func (s *spool) reader() *io.SectionReader {
	if s.large != nil {
		return io.NewSectionReader(s.large, 0, s.size)
	}
	return io.NewSectionReader(bytes.NewReader(s.small), 0, s.size)
}
