package chaos

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/chaos/internal/replay"
)

func replayCommand() *cobra.Command {
	var config replay.Config
	var virtual bool
	cmd := &cobra.Command{
		Use: "replay", Short: "Replay coding-agent sessions with plain retries and through Quorate", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := checkReplay(config); err != nil {
				return err
			}
			fleet, err := config.Fleet()
			if err != nil {
				return err
			}
			replay.Describe(cmd.OutOrStdout(), config, fleet)
			comparison, err := replay.Virtual(cmd.Context(), config, fleet)
			if err != nil {
				return err
			}
			comparison.Print(cmd.OutOrStdout())
			return nil
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&config.Trace, "trace", "", "a CSV `file` of recorded calls (default: generate sessions)")
	flags.BoolVar(&virtual, "virtual", true, "run the admission code in virtual time")
	flags.IntVar(&config.Sessions, "sessions", 300, "sessions at once")
	flags.IntVar(&config.Accounts, "accounts", 1, "accounts at the provider")
	flags.Int64Var(&config.InputTPM, "itpm", 800_000, "input tokens a minute of each account")
	flags.Int64Var(&config.MaxPrompt, "max-prompt", 200_000, "leave out sessions with a prompt of more `tokens`")
	flags.DurationVar(&config.MaxThink, "max-think", time.Hour, "cut longer think times to this")
	flags.DurationVar(&config.WarmUp, "warm-up", time.Hour, "time before the measured part")
	flags.DurationVar(&config.Duration, "duration", 2*time.Hour, "length of the measured part")
	flags.Uint64Var(&config.Seed, "seed", 1, "decides the sessions and their order")
	flags.StringVar(&config.CacheTTL, "cache-ttl", "as_sent", "the targets' cache_ttl: as_sent, 1h or auto")
	flags.Float64Var(&config.EvictEarly, "evict-early", 0, "the `share` of cache entries that the provider loses, from 0 to 1")
	flags.BoolVar(&config.AgentEach, "agent-each", false, "give each session an agent name of its own")
	return cmd
}

func checkReplay(config replay.Config) error {
	validShare := config.EvictEarly >= 0 && config.EvictEarly <= 1
	switch {
	case config.Sessions < 1 || config.Sessions > 5000:
		return errors.New("--sessions must be from 1 to 5000")
	case config.Accounts < 1 || config.Accounts > 16:
		return errors.New("--accounts must be from 1 to 16")
	case config.InputTPM < 1 || config.InputTPM > 1e9:
		return errors.New("--itpm must be from 1 to 1000000000")
	case config.MaxPrompt < 1 || config.MaxPrompt > config.InputTPM:
		return fmt.Errorf("--max-prompt must be from 1 to the %d of --itpm: no account could take a larger prompt", config.InputTPM)
	case config.MaxThink < 0 || config.WarmUp < 0:
		return errors.New("--max-think and --warm-up must not be negative")
	case config.Duration <= 0 || config.Duration > 24*time.Hour-config.WarmUp:
		return errors.New("--duration must be above 0, and with --warm-up at most 24h")
	case !slices.Contains([]string{"as_sent", "1h", "auto"}, config.CacheTTL):
		return fmt.Errorf("--cache-ttl %q is unknown; choose as_sent, 1h or auto", config.CacheTTL)
	case !validShare:
		return errors.New("--evict-early must be from 0 to 1, as in 0.1 for a tenth")
	}
	return nil
}
