package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/cmd/quorate/internal/demo"
)

func (p process) demoCommand() *cobra.Command {
	options := demo.Options{Redraw: p.canRedraw()}
	var live bool
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Show coding agents sharing three mock accounts, without Quorate and with it",
		Args:  takesNone,
		RunE: func(cmd *cobra.Command, _ []string) error {
			options.Compare, options.Keep = !live, options.Keep || live
			return demo.Run(cmd.Context(), p.stdout, options)
		},
	}
	cmd.Flags().BoolVar(&options.Keep, "keep", false, "go on after the report with a fleet to watch on the dashboard, until Ctrl-C")
	cmd.Flags().BoolVar(&live, "live", false, "skip the comparison, and go straight to that fleet")
	cmd.Flags().DurationVar(&options.Duration, "duration", 20*time.Second, "the length of each of the two rounds")
	cmd.Flags().IntVar(&options.Retries, "retries", 10, "how many `times` a call is retried after a 429")
	cmd.Flags().Uint64Var(&options.Seed, "seed", 1, "the `number` that picks the sessions")
	return cmd
}
