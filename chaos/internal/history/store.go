package history

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"
)

const (
	runFile = "run.json"
	opsFile = "history.jsonl"
)

// Recorder collects operations from many clients.
type Recorder struct {
	began time.Time
	mu    sync.Mutex
	ops   []Op
}

// NewRecorder starts the run's clock.
func NewRecorder() *Recorder { return &Recorder{began: time.Now()} }

// Began returns the wall time at which Now was 0.
func (r *Recorder) Began() time.Time { return r.began.Round(0) }

// Now reads the run's clock.
func (r *Recorder) Now() Time { return time.Since(r.began) }

// Add records an operation that has returned.
func (r *Recorder) Add(op Op) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ops = append(r.ops, op)
}

// Ops returns the operations so far, by Call.
func (r *Recorder) Ops() []Op {
	r.mu.Lock()
	ops := slices.Clone(r.ops)
	r.mu.Unlock()
	slices.SortStableFunc(ops, func(a, b Op) int { return cmp.Compare(a.Call, b.Call) })
	return ops
}

// Save writes a history into a folder that exists.
func (h *History) Save(dir string) error {
	run, err := json.MarshalIndent(h.Run, "", "  ")
	if err != nil {
		return err
	}
	var lines bytes.Buffer
	encoder := json.NewEncoder(&lines)
	for _, op := range h.Ops {
		if err := encoder.Encode(op); err != nil {
			return err
		}
	}
	if err := os.WriteFile(filepath.Join(dir, opsFile), lines.Bytes(), 0o644); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, runFile), append(run, '\n'), 0o644)
}

// Load reads what Save wrote.
func Load(dir string) (*History, error) {
	run, err := os.ReadFile(filepath.Join(dir, runFile))
	if err != nil {
		return nil, fmt.Errorf("%s is not the folder of a run: %w", dir, err)
	}
	var h History
	if err := json.Unmarshal(run, &h.Run); err != nil {
		return nil, fmt.Errorf("%s: %w", runFile, err)
	}
	lines, err := os.ReadFile(filepath.Join(dir, opsFile))
	if err != nil {
		return nil, err
	}
	for line := range bytes.Lines(lines) {
		var op Op
		if err := json.Unmarshal(line, &op); err != nil {
			return nil, fmt.Errorf("%s:%d: %w", opsFile, len(h.Ops)+1, err)
		}
		h.Ops = append(h.Ops, op)
	}
	return &h, nil
}
