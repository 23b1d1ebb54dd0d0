// Package demo sends one load to a mock provider twice, with plain retries and then through a real
// three-node cluster, and compares what it measured.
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

	"github.com/quorate/quorate/api/client"
	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/internal/mockprovider"
)

const (
	minDuration = time.Second
	maxDuration = 5 * time.Minute
	maxRetries  = 100
)

// Options says how to run the demo.
type Options struct {
	Duration time.Duration // for which calls keep arriving, in each round
	Retries  int           // after a 429, in both rounds
	Seed     uint64
	Redraw   bool // whether the output is a terminal, where progress can be drawn over
}

// Run plays both rounds, and writes their progress and results to out.
func Run(ctx context.Context, out io.Writer, options Options) error {
	switch {
	case options.Duration < minDuration || options.Duration > maxDuration:
		return fmt.Errorf("the duration must be from %v to %v, not %v", minDuration, maxDuration, options.Duration)
	case options.Retries < 0 || options.Retries > maxRetries:
		return fmt.Errorf("retries must be from 0 to %d, not %d", maxRetries, options.Retries)
	}
	d := demo{options, out, newLoad(options.Seed, options.Duration)}
	err := d.run(ctx)
	if ctx.Err() != nil {
		return errors.New("the demo was interrupted")
	}
	return err
}

type demo struct {
	Options
	out  io.Writer
	load []job
}

func (d demo) run(ctx context.Context) (err error) {
	fmt.Fprint(d.out, introduction(d.load))
	// The cluster comes first, so that nobody watches a round only to learn that it cannot start.
	nodes, err := startCluster(ctx, policySource())
	if err != nil {
		return fmt.Errorf("starting the cluster: %w", err)
	}
	defer func() { err = errors.Join(err, nodes.close()) }()

	fmt.Fprintf(d.out, "\nRound 1, plain retries: a call obeys Retry-After, up to %d times.\n", d.Retries)
	plain, err := d.play(ctx, directly, nil)
	if err != nil {
		return err
	}
	fmt.Fprint(d.out, "\nRound 2, through Quorate: the same calls ask a three-node cluster first.\n")
	shared, err := d.play(ctx, through(nodes.client), nodes.replaceLeader)
	if err != nil {
		return err
	}
	_, err = fmt.Fprint(d.out, "\n", comparison(plain, shared))
	return err
}

// A way is how an agent gets a call to the provider. It is all that differs between the rounds.
type way func(context.Context, mockprovider.Client, job) (mockprovider.Reply, error)

func directly(ctx context.Context, provider mockprovider.Client, j job) (mockprovider.Reply, error) {
	return provider.Complete(ctx, j.call)
}

func through(quorate *client.Client) way {
	return func(ctx context.Context, provider mockprovider.Client, j job) (reply mockprovider.Reply, err error) {
		request := wire.ReserveRequest{
			Agent: j.agent.name, Route: route, WaitMillis: new(patience.Milliseconds()),
			InputTokens: &j.call.Input, MaxOutputTokens: &j.call.MaxOutput,
		}
		_, err = quorate.Do(ctx, request, func(ctx context.Context, _ wire.Reservation) (wire.SettleRequest, error) {
			var err error
			if reply, err = provider.Complete(ctx, j.call); err != nil {
				return wire.SettleRequest{}, err
			}
			return wire.SettleRequest{InputTokens: &reply.Usage.Input, OutputTokens: &reply.Usage.Output}, nil
		})
		return reply, err
	}
}
