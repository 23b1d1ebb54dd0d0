package gatewaybench

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/chaos/internal/build"
)

// Command returns the command "gateway".
func Command() *cobra.Command {
	var cfg Config
	parts := strings.Join(Parts, ", ")
	cmd := &cobra.Command{
		Use: "gateway", Args: cobra.NoArgs,
		Short: "Measure the gateway on three nodes: added time, overload, a crash, a rolling restart and large files",
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cfg.Only != "" && !slices.Contains(Parts, cfg.Only) {
				return fmt.Errorf("--only %q is unknown; choose one of %s", cfg.Only, parts)
			}
			if cfg.Duration <= 0 || cfg.Streams <= 0 || cfg.StreamLength <= 0 {
				return errors.New("--duration, --streams and --stream-length must be above 0")
			}
			cfg.Out = cmd.OutOrStdout()
			return build.IfUnset(cmd.Context(), &cfg.Binary, build.Plain, func() error { return Run(cmd.Context(), cfg) })
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&cfg.Binary, "binary", "", "the quorate to measure (default: build one)")
	flags.StringVar(&cfg.Only, "only", "", "the one part to run: "+parts+" (default: all)")
	flags.DurationVar(&cfg.Duration, "duration", 2*time.Minute, "length of the overload")
	flags.IntVar(&cfg.Streams, "streams", 200, "how many streams are open during the rolling restart")
	flags.DurationVar(&cfg.StreamLength, "stream-length", time.Minute, "how long each of them lasts")
	flags.Uint64Var(&cfg.Seed, "seed", 1, "decides the prompts and the replies")
	return cmd
}
