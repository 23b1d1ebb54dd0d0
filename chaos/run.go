package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/chaos/internal/check"
	"github.com/quorate/quorate/chaos/internal/faults"
	"github.com/quorate/quorate/chaos/internal/history"
	"github.com/quorate/quorate/chaos/internal/nodes"
	"github.com/quorate/quorate/chaos/internal/runner"
)

const defaultOut = "chaos-runs"

func runCommand() *cobra.Command {
	var (
		cfg runner.Config
		out string
	)
	cmd := &cobra.Command{
		Use: "run", Short: "Put a real cluster through faults under load, and check what its clients were told", Args: cobra.NoArgs,
		Long: "Put a real cluster through faults under load, and check what its clients were told.\n\nFaults: " +
			strings.Join(faults.Kinds(), ", ") + ".",
		RunE: func(cmd *cobra.Command, _ []string) error {
			if !cmd.Flags().Changed("seed") {
				cfg.Seed = uint64(rand.Uint32())
			}
			if cfg.Plant != "" {
				bug, err := plantNamed(cfg.Plant)
				if err != nil {
					return err
				}
				if len(cfg.Faults) == 0 {
					cfg.Faults = bug.exposedBy
				}
			}
			if err := cfg.Check(); err != nil {
				return err
			}
			cfg.Progress = cmd.OutOrStdout()
			fmt.Fprintln(cfg.Progress, cfg.Command())
			return withNodes(cmd.Context(), &cfg, func() error { return tryAndShow(cmd, cfg, out) })
		},
	}
	flags := cmd.Flags()
	flags.IntVar(&cfg.Nodes, "nodes", 3, "3 or 5")
	flags.Uint64Var(&cfg.Seed, "seed", 0, "fixes the workload and the schedule of faults (default: a random one)")
	flags.StringVar(&cfg.Plant, "plant", "", "build this bug into the nodes: "+strings.Join(plantNames(), ", "))
	defineRunFlags(cmd, &cfg, &out)
	return cmd
}

// defineRunFlags adds what one run and a sweep of them have in common.
func defineRunFlags(cmd *cobra.Command, cfg *runner.Config, out *string) {
	flags := cmd.Flags()
	flags.DurationVar(&cfg.Duration, "duration", time.Minute, "the least time under load")
	flags.StringSliceVar(&cfg.Faults, "faults", nil, "the kinds of fault to choose from (default: all)")
	flags.StringVar(&cfg.Binary, "binary", "", "a quorate built with -tags chaos (default: build one)")
	flags.BoolVar(&cfg.Released, "released", false, "run the released quorate instead, with the faults that need no hooks")
	flags.StringVar(&cfg.ReleasedBinary, "released-binary", "", "for --released (default: build it from git history)")
	flags.StringVar(out, "out", defaultOut, "the folder in which each run gets one of its own")
}

// withNodes builds the binary that a run's nodes need for the length of use, unless cfg names it.
func withNodes(ctx context.Context, cfg *runner.Config, use func() error) error {
	if cfg.Released {
		return withBuilt(ctx, &cfg.ReleasedBinary, nodes.BuildReleased, use)
	}
	return withBinary(ctx, &cfg.Binary, hookTags(cfg.Plant), use)
}

func hookTags(plant string) []string {
	if plant == "" {
		return []string{"chaos"}
	}
	return []string{"chaos", "plant_" + plant}
}

// trial is a run that has been judged.
type trial struct {
	dir     string
	history *history.History
	verdict check.Verdict
}

func tryAndShow(cmd *cobra.Command, cfg runner.Config, out string) error {
	t, err := try(cmd.Context(), cfg, out)
	if err != nil {
		return err
	}
	return t.show(cmd.OutOrStdout())
}

// try makes a run in a new folder under out, and judges it.
func try(ctx context.Context, cfg runner.Config, out string) (*trial, error) {
	if err := os.MkdirAll(out, 0o755); err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(out, fmt.Sprintf("%s-seed%d-", time.Now().Format("20060102-150405"), cfg.Seed))
	if err != nil {
		return nil, err
	}
	cfg.Dir = dir
	if err := os.WriteFile(filepath.Join(dir, "command.txt"), []byte(cfg.Command()+"\n"), 0o644); err != nil {
		return nil, err
	}
	h, err := runner.Record(ctx, cfg)
	if err != nil {
		return nil, fmt.Errorf("%w (logs are in %s)", err, dir)
	}
	t, err := judge(ctx, dir, h, defaultSearchTime)
	if err == nil && t.verdict.Result == check.Valid {
		err = runner.DropData(dir)
	}
	return t, err
}
