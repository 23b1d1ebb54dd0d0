// Package scratch keeps what is too large for a request's memory in temporary files, and bounds the disk that those
// take, for one API key and for all.
//
// The caller must make one Disk for each use, and close each Spool that it gets from it.
package scratch

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/quorate/quorate/internal/keyshare"
	"github.com/quorate/quorate/node/inflight"
)

const (
	// Temporary files share a disk with the Raft log, so they leave minFreeBytes of it free.
	minFreeBytes = 256 << 20
	// BufferBytes is how much a Spool keeps in memory.
	BufferBytes = 1 << 20
)

// Disk counts the bytes that each key has in temporary files. It is safe for concurrent use.
type Disk struct {
	Dir string
	// Size bounds the files of all keys together.
	Size int64
	// Use and Advice complete the message of a refusal, as in "this report" and "use another node".
	Use, Advice string

	mu sync.Mutex
	// held counts in KiB, so that the count fits a 32-bit int.
	held keyshare.Tally
}

// HeldKiB returns the size of all files.
func (d *Disk) HeldKiB() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.held.Total()
}

func (d *Disk) acquire(key string, kib int) error {
	if freeBytes(d.Dir) < minFreeBytes {
		return &inflight.Busy{Detail: "this node's disk is too full for the temporary files of " + d.Use + "; " + d.Advice}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.held.Fits(key, kib, int(d.Size>>10)) {
		return &inflight.Busy{Detail: fmt.Sprintf("%s needs more than is left of this node's %d MiB for "+
			"temporary files, or of this key's share; %s", d.Use, d.Size>>20, d.Advice)}
	}
	d.held.Add(key, kib)
	return nil
}

func (d *Disk) release(key string, kib int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.held.Add(key, -kib)
}

// Spool holds bytes that are written once and then read: in memory if they are few, and otherwise in a temporary file.
type Spool struct {
	disk *Disk
	key  string
	// The first fileBytes are in file, and count as heldKiB. The rest are in buffer.
	file      *os.File
	fileBytes int64
	heldKiB   int
	buffer    []byte
}

// NewSpool returns an empty spool that counts against a key.
func (d *Disk) NewSpool(key string) *Spool { return &Spool{disk: d, key: key} }

// Key returns the key that the spool counts against.
func (s *Spool) Key() string { return s.key }

// Len counts the bytes that have been written.
func (s *Spool) Len() int64 { return s.fileBytes + int64(len(s.buffer)) }

// Write implements [io.Writer]. If the disk has no room, its error is an *inflight.Busy.
func (s *Spool) Write(data []byte) (int, error) {
	s.buffer = append(s.buffer, data...)
	if len(s.buffer) < BufferBytes {
		return len(data), nil
	}
	return len(data), s.flush()
}

// MoveToDisk frees the spool's memory.
func (s *Spool) MoveToDisk() error {
	err := s.flush()
	s.buffer = nil
	return err
}

func (s *Spool) flush() error {
	kib := (len(s.buffer) + 1023) >> 10
	if err := s.disk.acquire(s.key, kib); err != nil {
		return err
	}
	s.heldKiB += kib
	if s.file == nil {
		file, err := os.CreateTemp(s.disk.Dir, "scratch-*.tmp")
		if err != nil {
			return fmt.Errorf("making a temporary file: %w", err)
		}
		// A file without a name cannot outlive a crash. Windows refuses this, so Close tries again.
		_ = os.Remove(file.Name())
		s.file = file
	}
	if _, err := s.file.Write(s.buffer); err != nil {
		return fmt.Errorf("writing a temporary file: %w", err)
	}
	s.fileBytes, s.buffer = s.Len(), s.buffer[:0]
	return nil
}

// Reader returns a new reader of all that has been written. Another goroutine may use it, even after Close, though
// it may then fail.
func (s *Spool) Reader() io.Reader {
	return io.MultiReader(io.NewSectionReader(s.file, 0, s.fileBytes), bytes.NewReader(s.buffer))
}

// Close leaves the spool empty, and fit to be written again.
func (s *Spool) Close() {
	if s.file != nil {
		_ = s.file.Close() // Nobody will read what a failed close has lost.
		_ = os.Remove(s.file.Name())
	}
	s.disk.release(s.key, s.heldKiB)
	*s = Spool{disk: s.disk, key: s.key}
}
