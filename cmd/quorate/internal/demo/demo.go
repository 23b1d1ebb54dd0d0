// Package demo plays the same coding-agent sessions twice, with plain retries and then through a real three-node
// cluster, and compares what it measured. It can then keep the cluster at work, for people to watch.
//
// The caller calls Run, and ends its context to stop early. Run listens only on loopback, and has
// closed every port and removed every file when it returns.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"
)

const (
	minDuration = time.Second
	maxDuration = 5 * time.Minute
	maxRetries  = 100
)

// Options says how to run the demo.
type Options struct {
	Duration time.Duration // of each round
	Retries  int           // after a 429, in both rounds
	Seed     uint64
	Redraw   bool // whether the output is a terminal, where progress can be drawn over
	Compare  bool // whether to play the two rounds
	Keep     bool // whether to run the fleet afterwards, until the context ends
}

// Run writes its progress and results to out. To end ctx is an error, unless the fleet is running.
func Run(ctx context.Context, out io.Writer, options Options) error {
	switch {
	case options.Duration < minDuration || options.Duration > maxDuration:
		return fmt.Errorf("the duration must be from %v to %v, not %v", minDuration, maxDuration, options.Duration)
	case options.Retries < 0 || options.Retries > maxRetries:
		return fmt.Errorf("retries must be from 0 to %d, not %d", maxRetries, options.Retries)
	}
	if !options.Compare {
		return withCluster(ctx, fleetPolicy, func(nodes *localCluster) error {
			return watchFleet(ctx, out, nodes, options.Seed)
		})
	}
	fmt.Fprint(out, introduction(), "\n")
	rounds, err := newComparison(options)
	if err != nil {
		return err
	}
	defer rounds.close()
	// The cluster comes first, so that nobody watches a round only to learn that it cannot start.
	return withCluster(ctx, rounds.policy(), func(nodes *localCluster) error {
		fmt.Fprintf(out, "Dashboard: %s/\n", nodes.watched.url)
		err := orInterrupted(ctx, rounds.run(ctx, &progress{out, options.Redraw}, nodes))
		if err != nil || !options.Keep {
			return err
		}
		if err := nodes.mend(ctx, fleetPolicy); err != nil {
			return orInterrupted(ctx, err)
		}
		fmt.Fprint(out, "\nThe stopped node is back, and the policy now has shares and budgets.\n")
		return watchFleet(ctx, out, nodes, options.Seed)
	})
}

func withCluster(ctx context.Context, policy string, use func(*localCluster) error) error {
	nodes, err := startCluster(ctx, policy)
	if err != nil {
		return orInterrupted(ctx, fmt.Errorf("starting the cluster: %w", err))
	}
	return errors.Join(use(nodes), nodes.close())
}

func watchFleet(ctx context.Context, out io.Writer, nodes *localCluster, seed uint64) error {
	fmt.Fprint(out, invitation(nodes))
	return runFleet(ctx, out, nodes.client, seed)
}

// orInterrupted hides the errors that Ctrl-C causes.
func orInterrupted(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return errors.New("the demo was interrupted")
	}
	return err
}
