package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/chaos/internal/build"
	"github.com/quorate/quorate/provider/mock/agentload"
)

// virtualDefaults holds the defaults that some flags have under --virtual.
var virtualDefaults = map[string]string{"sessions": "300", "max-think": "1h", "warm-up": "1h", "duration": "2h"}

type replayOptions struct {
	Config
	virtual, killLeader, clouds bool
	binary                      string
}

const help = `Replay the same coding-agent sessions twice against mock Anthropic accounts, with plain retries and
through Quorate, and print one table. All traffic stays on loopback. The command fails if a side had no call answered,
a node died unasked, or a recovery did not come or cannot be measured.

With real processes, think times are cut to 1 s, so that 60 sessions fill the quota within two minutes. With
--virtual they may last an hour, so that caches expire as they do in a working day.

With --clouds it compares the sessions on Anthropic with three times as many on Anthropic, Bedrock and Vertex, both
through Quorate and in virtual time. Each cloud has its own cache and counts by its own rules, and only Anthropic sends
rate-limit headers. Bedrock also counts output, and the max_tokens of running calls, and at its runtime endpoint their
cached input too. So its quota is --itpm and the mean of those in the first run, which leaves it the same room for
uncached input. "Quota used" is uncached input as a share of --itpm for each cloud.

A trace is a CSV file with a header and one call a row, up to 2,000,000. Other columns are ignored.
  session         the session's name
  input_tokens    the whole prompt
  output_tokens   the reply
  prefix_tokens   what the prompt shares with the same agent's previous one; may be rounded down to a multiple of 64
  api_time        the provider's seconds, cut to 600; an empty cell is 6
  think_time      the agent's seconds before the call; an empty cell is 0
  t               optional: seconds from the agent's start; orders the calls, and bounds think times
  subagent        optional: a sub-agent's name
  subagent_t      optional: seconds from the session's start to the sub-agent's

Without a trace, sessions are generated. They follow the sizes and times of 710 Claude Code sessions that Callan Fox
recorded for https://github.com/callanjfox/kv-cache-tester.

In the table, a wait lasts from a call's first attempt until an account took it. A call is warm if some account then
had half of its prompt cached. A rewrite is counted input that the same agent had sent before. Money is at the prices
of Claude Sonnet 4.5.`

// Command returns the command "replay".
func Command() *cobra.Command {
	var o replayOptions
	cmd := &cobra.Command{
		Use: "replay", Short: "Replay coding-agent sessions with plain retries and through Quorate", Args: cobra.NoArgs,
		Long: help,
		RunE: func(cmd *cobra.Command, _ []string) error {
			o.virtual = o.virtual || o.clouds
			for name, value := range virtualDefaults {
				if o.virtual && !cmd.Flags().Changed(name) {
					_ = cmd.Flags().Set(name, value) // each is valid
				}
			}
			return o.run(cmd.Context(), cmd.OutOrStdout())
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&o.Trace, "trace", "", "a CSV `file` of recorded calls (default: generate sessions)")
	flags.BoolVar(&o.virtual, "virtual", false, "run the admission code in virtual time, and no processes")
	flags.StringVar(&o.binary, "binary", "", "the quorate to measure (default: build one)")
	flags.BoolVar(&o.killLeader, "kill-leader", false, "kill the leader halfway, and measure the recovery")
	flags.IntVar(&o.Sessions, "sessions", 60, "sessions at once: up to 600, or 5000 in virtual time")
	flags.IntVar(&o.Accounts, "accounts", 1, "accounts at the provider, each with its own cache: up to 16")
	flags.Int64Var(&o.InputTPM, "itpm", 800_000, "input tokens a minute of each account")
	flags.Int64Var(&o.MaxPrompt, "max-prompt", 200_000, "leave out sessions with a prompt of more `tokens`")
	flags.DurationVar(&o.MaxThink, "max-think", time.Second, "cut longer think times to this")
	flags.DurationVar(&o.WarmUp, "warm-up", 0, "time before the measured part")
	flags.DurationVar(&o.Duration, "duration", 2*time.Minute,
		"length of the measured part; with the warm-up at most 3h, or 24h in virtual time")
	flags.Uint64Var(&o.Seed, "seed", 1, "decides the sessions, their order, and which cache entries are lost")
	flags.StringVar(&o.CacheTTL, "cache-ttl", agentload.AsSent, "the targets' cache_ttl: as_sent, 1h or auto")
	flags.Float64Var(&o.EvictEarly, "evict-early", 0, "the `share` of cache entries that the provider loses, from 0 to 1")
	flags.BoolVar(&o.AgentEach, "agent-each", false, "give each session its own agent name (default: all are one agent)")
	flags.BoolVar(&o.clouds, "clouds", false, "compare one cloud with three, in virtual time")
	flags.StringVar(&o.Bedrock, "bedrock", "runtime", "with --clouds, Bedrock's `endpoint`: runtime or mantle")
	flags.BoolVar(&o.Tiered, "tiered", false, "with --clouds, put Anthropic in a better tier than the other two")
	flags.BoolVar(&o.SameQuota, "same-quota", false, "with --clouds, give Bedrock only --itpm, whatever it counts")
	flags.BoolVar(&o.EachAlone, "each-alone", false, "with --clouds, also replay the sessions on each cloud alone")
	for name, value := range virtualDefaults {
		flags.Lookup(name).Usage += "; " + value + " with --virtual"
	}
	return cmd
}

func (o replayOptions) run(ctx context.Context, out io.Writer) error {
	if err := cmp.Or(checkReplay(o.Config), o.checkMode()); err != nil {
		return err
	}
	fleet, err := o.Fleet()
	if err != nil {
		return err
	}
	Describe(out, o.Config, fleet)
	if o.clouds {
		scaling, err := inVirtualTime(ctx, o.Config, fleet, scale)
		if err == nil {
			scaling.Print(out)
		}
		return err
	}
	comparison, err := o.compare(ctx, fleet)
	if err != nil {
		return err
	}
	comparison.Print(out)
	if !o.killLeader {
		return nil
	}
	return comparison.PrintRecovery(out)
}

func (o replayOptions) compare(ctx context.Context, fleet agentload.Fleet) (comparison Comparison, err error) {
	if o.virtual {
		return inVirtualTime(ctx, o.Config, fleet, virtual)
	}
	err = build.IfUnset(ctx, &o.binary, build.Plain, func() error {
		comparison, err = Real(ctx, o.Config, fleet, o.binary, o.killLeader)
		return err
	})
	return comparison, err
}

func (o replayOptions) checkMode() error {
	switch {
	case o.clouds && (o.killLeader || o.Accounts > 1 || o.Sessions > 1666):
		return errors.New("--clouds takes one account at each cloud, at most 1666 --sessions, and no --kill-leader")
	case !o.clouds && (o.Tiered || o.SameQuota || o.EachAlone):
		return errors.New("--tiered, --same-quota and --each-alone need --clouds")
	case bedrocks[o.Bedrock].name == "":
		return fmt.Errorf("--bedrock %q is unknown; choose runtime or mantle", o.Bedrock)
	case o.virtual && o.killLeader:
		return errors.New("--kill-leader needs real processes; leave out --virtual")
	case o.killLeader && o.Duration < time.Minute:
		return errors.New("--kill-leader needs a --duration of at least 1m")
	case !o.virtual && (o.Sessions > 600 || o.WarmUp+o.Duration > 3*time.Hour):
		return errors.New("real processes take at most 600 --sessions and 3h; for more, add --virtual")
	}
	return nil
}

func checkReplay(config Config) error {
	validShare := config.EvictEarly >= 0 && config.EvictEarly <= 1
	switch {
	case config.Sessions < 1 || config.Sessions > 5000:
		return errors.New("--sessions must be from 1 to 5000")
	case config.Accounts < 1 || config.Accounts > 16:
		return errors.New("--accounts must be from 1 to 16")
	case config.InputTPM < 1 || config.InputTPM > 1e9:
		return errors.New("--itpm must be from 1 to 1000000000")
	case config.MaxPrompt < 1 || config.MaxPrompt > config.InputTPM:
		return fmt.Errorf("--max-prompt must be from 1 to the %d of --itpm: no account could take a larger prompt",
			config.InputTPM)
	case config.MaxThink < 0 || config.WarmUp < 0:
		return errors.New("--max-think and --warm-up must not be negative")
	case config.Duration <= 0 || config.Duration > 24*time.Hour-config.WarmUp:
		return errors.New("--duration must be above 0, and with --warm-up at most 24h")
	case !slices.Contains([]string{agentload.AsSent, "1h", "auto"}, config.CacheTTL):
		return fmt.Errorf("--cache-ttl %q is unknown; choose as_sent, 1h or auto", config.CacheTTL)
	case !validShare:
		return errors.New("--evict-early must be from 0 to 1, as in 0.1 for a tenth")
	}
	return nil
}
