package chaos

import (
	"errors"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/chaos/internal/bench"
)

func benchCommand() *cobra.Command {
	var cfg bench.Config
	cmd := &cobra.Command{
		Use: "bench", Short: "Measure throughput and failover on three nodes", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if min(cfg.Connections, cfg.Runs, cfg.Failovers) < 1 || cfg.Duration <= 0 {
				return errors.New("--connections, --runs, --failovers and --duration must be above 0")
			}
			self, err := os.Executable()
			if err != nil {
				return err
			}
			cfg.Ceiling, cfg.Out = []string{self, "ceiling"}, cmd.OutOrStdout()
			return withBinary(cmd.Context(), &cfg.Binary, nil, func() error { return bench.Run(cmd.Context(), cfg) })
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&cfg.Binary, "binary", "", "the quorate to measure (default: build one)")
	flags.IntVar(&cfg.Connections, "connections", 64, "connections to the leader")
	flags.DurationVar(&cfg.Duration, "duration", 3*time.Second, "length of each run")
	flags.IntVar(&cfg.Runs, "runs", 5, "runs of each kind")
	flags.IntVar(&cfg.Failovers, "failovers", 10, "times to kill the leader")
	return cmd
}

// ceilingCommand is how bench starts the handler without a ledger.
func ceilingCommand() *cobra.Command {
	return &cobra.Command{
		Use: "ceiling", Hidden: true, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return bench.ServeCeiling(cmd.OutOrStdout()) },
	}
}
