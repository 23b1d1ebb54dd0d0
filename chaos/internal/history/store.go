package history

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"
)

const (
	runFile   = "run.json"
	opsFile   = "history.jsonl"
	callsFile = "gateway.jsonl"
	billsFile = "provider.jsonl"
)

// Recorder collects operations from many clients.
type Recorder struct {
	began time.Time
	mu    sync.Mutex
	ops   []Op
	calls []GatewayCall
	bills []Bill
}

// NewRecorder starts the run's clock.
func NewRecorder() *Recorder { return &Recorder{began: time.Now()} }

// Began returns the wall time at which Now was 0.
func (r *Recorder) Began() time.Time { return r.began.Round(0) }

// Now reads the run's clock.
func (r *Recorder) Now() Time { return time.Since(r.began) }

// At places a reading of time.Now in the run.
func (r *Recorder) At(t time.Time) Time { return t.Sub(r.began) }

// Add records an operation that has returned.
func (r *Recorder) Add(op Op) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ops = append(r.ops, op)
}

// AddCall records a gateway call that has ended.
func (r *Recorder) AddCall(call GatewayCall) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.calls = append(r.calls, call)
}

// AddBill records a request that the provider is done with.
func (r *Recorder) AddBill(bill Bill) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.bills = append(r.bills, bill)
}

// Ops returns the operations so far, by Call.
func (r *Recorder) Ops() []Op { return sorted(r, &r.ops, func(op Op) Time { return op.Call }) }

// Calls returns the gateway calls so far, by Call.
func (r *Recorder) Calls() []GatewayCall {
	return sorted(r, &r.calls, func(call GatewayCall) Time { return call.Call })
}

// Bills returns the provider's bills so far, by At.
func (r *Recorder) Bills() []Bill {
	return sorted(r, &r.bills, func(bill Bill) Time { return bill.At })
}

func sorted[T any](r *Recorder, records *[]T, at func(T) Time) []T {
	r.mu.Lock()
	all := slices.Clone(*records)
	r.mu.Unlock()
	slices.SortStableFunc(all, func(a, b T) int { return cmp.Compare(at(a), at(b)) })
	return all
}

// Save writes a history into a folder that exists.
func (h *History) Save(dir string) error {
	run, err := json.MarshalIndent(h.Run, "", "  ")
	if err != nil {
		return err
	}
	return errors.Join(
		saveLines(dir, opsFile, h.Ops), saveLines(dir, callsFile, h.Calls), saveLines(dir, billsFile, h.Bills),
		os.WriteFile(filepath.Join(dir, runFile), append(run, '\n'), 0o644),
	)
}

func saveLines[T any](dir, file string, records []T) error {
	var lines bytes.Buffer
	encoder := json.NewEncoder(&lines)
	for _, record := range records {
		if err := encoder.Encode(record); err != nil {
			return err
		}
	}
	return os.WriteFile(filepath.Join(dir, file), lines.Bytes(), 0o644)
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
	err = errors.Join(
		loadLines(dir, opsFile, &h.Ops), loadLines(dir, callsFile, &h.Calls), loadLines(dir, billsFile, &h.Bills),
	)
	if err != nil {
		return nil, err
	}
	return &h, nil
}

func loadLines[T any](dir, file string, records *[]T) error {
	lines, err := os.ReadFile(filepath.Join(dir, file))
	if err != nil {
		return err
	}
	for line := range bytes.Lines(lines) {
		var record T
		if err := json.Unmarshal(line, &record); err != nil {
			return fmt.Errorf("%s:%d: %w", file, len(*records)+1, err)
		}
		*records = append(*records, record)
	}
	return nil
}
