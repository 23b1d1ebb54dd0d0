// Package bench measures three real nodes, with fsync on, on this machine.
package bench

import (
	"context"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"time"

	"github.com/quorate/quorate/chaos/internal/nodes"
)

// Config says what to measure, and for how long.
type Config struct {
	Binary string
	// Ceiling is a command that calls ServeCeiling.
	Ceiling     []string
	Connections int
	Duration    time.Duration // of each run
	Runs        int
	Failovers   int
	Out         io.Writer
}

// policy makes each reserve take requests, tokens, slots and money, through a parent pool.
const policy = `
pools:
  org: {limits: {tpd: 1000000M, usd_per_month: 100M}}
targets:
  m: {parent: org, limits: {rpm: 1000M, tpm: 100000M, concurrency: 1000M}, price: {input: 2.5, output: 10}}
  scarce: {limits: {rph: 1}}
`

// Run takes every measurement, and prints each as it ends.
func Run(ctx context.Context, cfg Config) error {
	fmt.Fprintf(cfg.Out, "3 nodes and the load on %d cores, %d connections; medians, with the range\n\n", runtime.NumCPU(), cfg.Connections)
	for _, measure := range []func(context.Context) error{cfg.throughput, cfg.refusals, cfg.failover} {
		if err := measure(ctx); err != nil {
			return err
		}
	}
	return nil
}

// withCluster gives measure a new cluster, so that no run inherits another's reservations.
func (cfg Config) withCluster(ctx context.Context, measure func(c *nodes.Cluster, leader *nodes.Node) error) error {
	dir, err := os.MkdirTemp("", "quorate-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	c, err := nodes.New(nodes.Config{Binary: cfg.Binary, Dir: dir, Size: 3, Policy: policy})
	if err != nil {
		return err
	}
	defer c.Close()
	leader, err := revive(ctx, c)
	if err != nil {
		return err
	}
	return measure(c, leader)
}

func revive(ctx context.Context, c *nodes.Cluster) (leader *nodes.Node, err error) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	if err := c.Start(ctx); err != nil {
		return nil, err
	}
	return c.Leader(ctx)
}

func (cfg Config) report(what, format string, samples []float64) {
	sorted := slices.Sorted(slices.Values(samples))
	median := (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
	fmt.Fprintf(cfg.Out, "%-50s %8s  (%s to %s, %d runs)\n", what, fmt.Sprintf(format, median),
		fmt.Sprintf(format, sorted[0]), fmt.Sprintf(format, sorted[len(sorted)-1]), len(sorted))
}
