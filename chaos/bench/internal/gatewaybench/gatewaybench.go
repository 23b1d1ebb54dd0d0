// Package gatewaybench measures the gateway on three real nodes, in front of mock providers on loopback. The nodes
// have fsync on and default settings, and share the machine's cores with the mocks and the load. Each part's
// function states its method. The caller adds Command to its command line.
package gatewaybench

import (
	"context"
	"fmt"
	"io"
	"runtime"
	"time"

	"github.com/quorate/quorate/chaos/bench/internal/tempcluster"
	"github.com/quorate/quorate/chaos/internal/nodes"
)

// Config says what to measure, and for how long.
type Config struct {
	Binary string
	// Only names the one part to run. If it is empty, all run.
	Only string
	// Duration is the length of the overload.
	Duration time.Duration
	// Streams are kept open through the rolling restart, each for StreamLength.
	Streams      int
	StreamLength time.Duration
	Seed         uint64
	Out          io.Writer
}

// Parts names the measurements, in the order in which they run.
var Parts = []string{"latency", "overload", "crash", "restart", "files"}

// Run takes the measurements, and prints each as it ends.
func Run(ctx context.Context, cfg Config) error {
	fmt.Fprintf(cfg.Out, "3 nodes, the mock and the load on %d cores\n", runtime.NumCPU())
	for i, measure := range []func(context.Context) error{cfg.latency, cfg.overload, cfg.crash, cfg.restart, cfg.files} {
		if cfg.Only != "" && cfg.Only != Parts[i] {
			continue
		}
		fmt.Fprintln(cfg.Out)
		if err := measure(ctx); err != nil {
			return fmt.Errorf("%s: %w", Parts[i], err)
		}
	}
	return nil
}

func (cfg Config) withCluster(ctx context.Context, policy string, use func(*nodes.Cluster, *nodes.Node) error) error {
	return tempcluster.With(ctx, nodes.Config{Binary: cfg.Binary, Policy: policy}, use)
}

// baseURL is what an OpenAI SDK is given to reach a node's gateway.
func baseURL(n *nodes.Node) string { return "http://" + n.API + "/openai/v1" }
