// Package replay plays the same coding-agent sessions with plain retries and through Quorate, and compares them.
// Package agentload describes the sessions and the mock accounts. The caller adds Command to its command line.
//
// On both sides a client retries for ever. With plain retries, each attempt goes to an account at random. Quorate's
// policy states the accounts' limits and prices, and has one route over them. A virtual replay runs the real
// admission code on a simulated clock, and Real runs real processes. A virtual replay can also compare one cloud with
// three.
package replay

import (
	"errors"
	"fmt"
	"time"

	"github.com/quorate/quorate/provider/mock"
	"github.com/quorate/quorate/provider/mock/agentload"
)

// Config says what to replay, and against which accounts.
type Config struct {
	// Trace is the path of a CSV file. Without one, sessions are generated.
	Trace    string
	Sessions int
	Accounts int
	// InputTPM is the limit of each account.
	InputTPM         int64
	MaxPrompt        int64
	MaxThink         time.Duration
	WarmUp, Duration time.Duration
	Seed             uint64
	CacheTTL         string
	EvictEarly       float64
	// AgentEach gives each concurrent session an agent name of its own.
	AgentEach bool

	// Bedrock names one of its endpoints, for a replay on three clouds. Tiered puts Anthropic in a better tier than the
	// other two, and SameQuota gives all three the figure of InputTPM. EachAlone also runs the sessions on each cloud.
	Bedrock                      string
	Tiered, SameQuota, EachAlone bool
}

// Comparison holds the results of the two sides.
type Comparison struct {
	Plain, Quorate agentload.Result
	// KilledAt is when the leader was killed, from the end of the warm-up, or 0.
	KilledAt time.Duration
}

// Ratio is Quorate's calls for each of those made with plain retries.
func (c Comparison) Ratio() float64 { return float64(c.Quorate.Calls()) / float64(c.Plain.Calls()) }

// check returns an error if there is nothing to compare.
func (c Comparison) check() error {
	if c.Plain.Calls() == 0 {
		return errors.New("no call was answered with plain retries; try a longer --duration or a higher --itpm")
	}
	if c.Quorate.Calls() == 0 {
		return fmt.Errorf("no call was answered through Quorate; its attempts failed with %v", c.Quorate.Failures)
	}
	return nil
}

// Fleet reads or generates the sessions.
func (c Config) Fleet() (agentload.Fleet, error) {
	sessions, err := agentload.Sessions(c.Trace, c.Seed)
	if err != nil {
		return agentload.Fleet{}, err
	}
	sessions = agentload.Fit(sessions, c.MaxPrompt, c.MaxThink)
	if len(sessions) == 0 {
		return agentload.Fleet{}, fmt.Errorf("every session has a prompt above %d tokens; raise --max-prompt", c.MaxPrompt)
	}
	return agentload.Fleet{
		Sessions: sessions, Slots: c.Sessions, Seed: c.Seed, Resumed: true, WarmUp: c.WarmUp, Duration: c.Duration,
	}, nil
}

func (c Config) newAccounts() agentload.Accounts {
	return agentload.NewAccounts(c.Accounts, c.InputTPM, mock.Caching{EvictEarly: c.EvictEarly, Seed: c.Seed})
}

func (c Config) agentName(call agentload.Call) string {
	if c.AgentEach {
		return fmt.Sprintf("coder-%d", call.Slot+1)
	}
	return "coder"
}
