package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/api/client"
	"github.com/quorate/quorate/api/wire"
)

const defaultTimeout = 30 * time.Second

// operation is one run of a command that talks to a cluster.
type operation struct {
	args   []string
	client *client.Client
	out    *output
}

// operator gives cmd the flags that every operator command has, and run as its work.
func (p process) operator(cmd *cobra.Command, run func(context.Context, operation) error) *cobra.Command {
	addrs := cmd.Flags().StringSlice("addr", []string{"http://" + defaultListen}, "the nodes' `URLs`, with commas")
	timeout := cmd.Flags().Duration("timeout", defaultTimeout, "give up after this long")
	out := p.outputOf(cmd)
	if cmd.Args == nil {
		cmd.Args = takesNone
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *timeout <= 0 {
			return misuse(cmd, errors.New("--timeout must be above 0"))
		}
		// One pass over the nodes is enough: each rides out an election, and a person is waiting.
		c, err := client.New(client.Config{Addrs: *addrs, RetryFor: -1})
		if err != nil {
			return fmt.Errorf("--addr: %w", err)
		}
		defer c.Close()
		ctx, cancel := context.WithTimeoutCause(cmd.Context(), *timeout, fmt.Errorf("the --timeout of %v passed", *timeout))
		defer cancel()

		err = run(ctx, operation{args: args, client: c, out: out})
		if isUnanswered(err) {
			err = fmt.Errorf("%w\nIs a node running at %s? Start one with \"quorate serve\", or name another with --addr", err, strings.Join(*addrs, " or "))
		}
		return out.fail(err)
	}
	return cmd
}

// isUnanswered tells the client's own no_quorum from a node's.
func isUnanswered(err error) bool {
	problem, ok := errors.AsType[*wire.Problem](err)
	return ok && strings.HasPrefix(problem.Detail, "no node answered")
}
