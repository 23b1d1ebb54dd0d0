package runner

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/quorate/quorate/chaos/internal/faults"
)

const (
	// minDuration leaves room for one fault, and maxDuration ends while the ledger still remembers
	// every id of the run.
	minDuration, maxDuration = 10 * time.Second, 6 * time.Minute
	minHold, maxHold         = time.Second, time.Minute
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
	Faults []string
	// Released makes the run on ReleasedBinary alone, with only the faults that need no hooks.
	Released bool
	// Drill takes the place of Duration and Faults. Its steps linger for Hold.
	// An upgrade goes from ReleasedBinary to Binary, and needs no build tag in either.
	Drill, ReleasedBinary string
	Hold                  time.Duration
	Progress              io.Writer
}

// Check refuses a run that cannot be made.
func (cfg Config) Check() error {
	if cfg.Nodes != 3 && cfg.Nodes != 5 {
		return fmt.Errorf("--nodes must be 3 or 5, not %d", cfg.Nodes)
	}
	if cfg.Drill != "" && (cfg.Hold < minHold || cfg.Hold > maxHold) {
		return fmt.Errorf("--hold must be from %v to %v", minHold, maxHold)
	}
	if cfg.Drill == "" && (cfg.Duration < minDuration || cfg.Duration > maxDuration) {
		return fmt.Errorf("--duration must be from %v to %v; to test for longer, sweep more seeds", minDuration, maxDuration)
	}
	if cfg.Released && (cfg.Binary != "" || cfg.Plant != "") {
		return errors.New("--released takes neither --binary nor --plant; to name its binary, use --released-binary")
	}
	_, err := cfg.steps()
	return err
}

// Command returns the command line that repeats the run.
func (cfg Config) Command() string {
	if cfg.Drill != "" {
		return fmt.Sprintf("quorate-chaos drill %s --seed %d --hold %v", cfg.Drill, cfg.Seed, cfg.Hold)
	}
	command := fmt.Sprintf("quorate-chaos run --nodes %d --seed %d --duration %v", cfg.Nodes, cfg.Seed, cfg.Duration)
	if len(cfg.Faults) > 0 {
		command += " --faults " + strings.Join(cfg.Faults, ",")
	}
	if cfg.Plant != "" {
		command += " --plant " + cfg.Plant
	}
	if cfg.Released {
		command += " --released"
	}
	return command
}

func (cfg Config) hasReleasedNodes() bool { return cfg.Released || cfg.Drill == faults.Upgrade }

func (cfg Config) steps() ([]faults.Step, error) {
	if cfg.Drill != "" {
		return faults.Drill(cfg.Drill, cfg.Seed, cfg.Hold)
	}
	if !cfg.Released {
		return faults.Schedule(cfg.Seed, cfg.Nodes, cfg.Duration, cfg.Faults)
	}
	kinds, err := faults.WithoutHooks(cfg.Faults)
	if err != nil {
		return nil, err
	}
	return faults.Schedule(cfg.Seed, cfg.Nodes, cfg.Duration, kinds)
}
