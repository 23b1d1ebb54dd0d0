// Package runner carries out one chaos run, from an empty folder to a saved history.
package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/quorate/quorate/chaos/internal/check"
	"github.com/quorate/quorate/chaos/internal/faults"
	"github.com/quorate/quorate/chaos/internal/history"
	"github.com/quorate/quorate/chaos/internal/nodes"
	"github.com/quorate/quorate/chaos/internal/workload"
)

const (
	// minDuration leaves room for one fault, and maxDuration ends while the ledger still remembers
	// every id of the run.
	minDuration = 10 * time.Second
	maxDuration = 6 * time.Minute

	warmUp = 2 * time.Second
	// patience bounds each wait for a cluster that nothing is troubling.
	patience = 30 * time.Second
)

// Config describes one run.
type Config struct {
	// Binary is a quorate built with the tag "chaos", and with Plant if that is set.
	Binary, Plant string
	// Dir must exist, and takes all that the run leaves.
	Dir      string
	Nodes    int
	Seed     uint64
	Duration time.Duration
	// Faults are the kinds to choose from. With none, all are.
	Faults   []string
	Progress io.Writer
}

// Check refuses a run that cannot be made.
func (cfg Config) Check() error {
	if cfg.Nodes != 3 && cfg.Nodes != 5 {
		return fmt.Errorf("--nodes must be 3 or 5, not %d", cfg.Nodes)
	}
	if cfg.Duration < minDuration || cfg.Duration > maxDuration {
		return fmt.Errorf("--duration must be from %v to %v; to test for longer, sweep more seeds", minDuration, maxDuration)
	}
	_, err := faults.Schedule(cfg.Seed, cfg.Nodes, cfg.Duration, cfg.Faults)
	return err
}

// Command returns the command line that repeats the run.
func (cfg Config) Command() string {
	command := fmt.Sprintf("quorate-chaos run --nodes %d --seed %d --duration %v", cfg.Nodes, cfg.Seed, cfg.Duration)
	if len(cfg.Faults) > 0 {
		command += " --faults " + strings.Join(cfg.Faults, ",")
	}
	if cfg.Plant != "" {
		command += " --plant " + cfg.Plant
	}
	return command
}

type run struct {
	Config
	rig      *faults.Rig
	recorder *history.Recorder
	record   history.Run
}

// Record makes the run, and saves its history in cfg.Dir. No process outlives it.
func Record(ctx context.Context, cfg Config) (*history.History, error) {
	steps, err := faults.Schedule(cfg.Seed, cfg.Nodes, cfg.Duration, cfg.Faults)
	if err != nil {
		return nil, err
	}
	load := workload.New(cfg.Seed, time.Now())
	rig, err := faults.Assemble(nodes.Config{Binary: cfg.Binary, Dir: cfg.Dir, Size: cfg.Nodes, Policy: load.Policy()}, cfg.Seed)
	if err != nil {
		return nil, err
	}
	defer rig.Close()
	if err := patiently(ctx, rig.Start); err != nil {
		return nil, err
	}

	r := &run{Config: cfg, rig: rig, recorder: history.NewRecorder()}
	r.record = history.Run{Command: cfg.Command(), Seed: cfg.Seed, Began: r.recorder.Began(), Policy: load.Policy()}
	var doors []workload.Door
	for _, n := range rig.Nodes {
		r.record.Nodes = append(r.record.Nodes, n.Name)
		doors = append(doors, workload.Door{Name: n.Name, Addr: rig.Fronts[n].API})
	}

	loaded, stopLoad := context.WithCancel(ctx)
	var busy sync.WaitGroup
	watcher := newWatcher(rig.Nodes, r.recorder)
	busy.Go(func() { load.Run(loaded, doors, r.recorder) })
	busy.Go(func() { watcher.watch(loaded) })
	r.inflict(ctx, steps)
	r.record.Ended = r.recorder.Now()
	stopLoad()
	busy.Wait()
	r.record.Leaders, r.record.Stalls = watcher.leaders, watcher.stalls
	r.record.Incidents = append(r.record.Incidents, watcher.alarms...)

	r.audit(ctx, func(ctx context.Context) error { return load.Audit(ctx, doors, r.recorder) })
	if ctx.Err() != nil {
		return nil, errors.New("interrupted; every node has been stopped")
	}
	h := &history.History{Run: r.record, Ops: r.recorder.Ops()}
	return h, h.Save(cfg.Dir)
}

// inflict plays the steps, and lets the cluster recover after each. If it does not, the run ends.
func (r *run) inflict(ctx context.Context, steps []faults.Step) {
	pause(ctx, warmUp)
	r.record.Calm = r.recorder.Now()
	for i, step := range steps {
		r.tell("fault %d of %d: %s", i+1, len(steps), step)
		played, incidents := r.rig.Suffer(ctx, step, r.recorder.Now)
		r.record.Faults, r.record.Incidents = append(r.record.Faults, played...), append(r.record.Incidents, incidents...)
		if len(played) == 0 || ctx.Err() != nil {
			return
		}
		for _, fault := range played {
			r.tell("  %s", strings.TrimPrefix(strings.Join(fault.Nodes, ", ")+": "+fault.Evidence, ": "))
		}
		if !r.awaitRecovery(ctx, played[0].Until) {
			return
		}
	}
	pause(ctx, r.Duration-r.recorder.Now())
}

func (r *run) awaitRecovery(ctx context.Context, healed history.Time) bool {
	for pause(ctx, check.RateWindow); ctx.Err() == nil; pause(ctx, 250*time.Millisecond) {
		now := r.recorder.Now()
		h := &history.History{Run: r.record, Ops: r.recorder.Ops()}
		if after, ok := check.Resumed(h, healed, now); ok {
			r.tell("  healed; grants were back after %d ms; %d operations so far", after.Milliseconds(), len(h.Ops))
			return true
		}
		if now > healed+check.ResumeWithin+check.RateWindow {
			r.tell("  healed, but grants did not come back")
			break
		}
	}
	return false
}

// audit takes the final reads and state hashes. What it cannot get, the checkers will miss.
func (r *run) audit(ctx context.Context, finalReads func(context.Context) error) {
	r.tell("reading the final state")
	exits := r.rig.Exits()
	r.record.Incidents = append(r.record.Incidents, exits...)
	var applied uint64
	for _, n := range r.rig.Nodes {
		if view, err := n.View(ctx); err == nil {
			applied = max(applied, view.AppliedIndex)
		}
	}
	if len(exits) == 0 {
		if err := patiently(ctx, finalReads); err != nil && ctx.Err() == nil {
			r.tell("  the final reads failed: %v", err)
		}
	}
	_ = patiently(ctx, func(ctx context.Context) error {
		members, err := r.rig.AwaitHashes(ctx, applied)
		for _, m := range members {
			r.record.Hashes = append(r.record.Hashes, history.Hash{Node: m.Name, Index: m.StateHashIndex, Hash: m.StateHash})
		}
		return err
	})
}

func (r *run) tell(format string, args ...any) {
	fmt.Fprintf(r.Progress, "%5.1fs  %s\n", r.recorder.Now().Seconds(), fmt.Sprintf(format, args...))
}

// DropData removes the nodes' data folders, which only a failed run has a use for.
func DropData(dir string) error {
	folders, err := filepath.Glob(filepath.Join(dir, "n?-data"))
	for _, folder := range folders {
		err = errors.Join(err, os.RemoveAll(folder))
	}
	return err
}

func patiently(ctx context.Context, wait func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return wait(ctx)
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
