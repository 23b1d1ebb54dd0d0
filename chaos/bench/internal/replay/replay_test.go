package replay

import (
	"strings"
	"testing"
	"time"

	"github.com/quorate/quorate/provider/mock/agentload"
)

// compare runs a third of the standard comparison's sessions and quota, for a shorter time.
func compare(t *testing.T, change func(*Config)) Comparison {
	t.Helper()
	if testing.Short() {
		t.Skip("an hour of virtual time takes seconds of CPU")
	}
	config := Config{
		Sessions: 100, Accounts: 1, InputTPM: 270_000, MaxPrompt: 130_000, MaxThink: time.Hour,
		WarmUp: 20 * time.Minute, Duration: 40 * time.Minute, Seed: 1, CacheTTL: agentload.AsSent,
	}
	change(&config)
	fleet, err := config.Fleet()
	if err != nil {
		t.Fatal(err)
	}
	comparison, err := virtual(t, config, fleet)
	if err != nil {
		t.Fatal(err)
	}
	var table strings.Builder
	comparison.Print(&table)
	t.Log("\n", table.String())
	if comparison.Plain.RefusedShare() < 1 {
		t.Error("the load is too light to show anything")
	}
	return comparison
}

func TestQuorateKeepsUpWithPlainRetriesWithoutA429(t *testing.T) {
	c := compare(t, func(*Config) {})
	warm, cold := agentload.Percentile(c.Quorate.WarmWaits, 99), agentload.Percentile(c.Quorate.ColdWaits, 100)
	if c.Ratio() < 0.95 || c.Quorate.Refused > 0 || warm >= 10*time.Second || cold > 30*time.Minute {
		t.Error("want 95% of the calls, no 429, warm calls within 10 s at p99, and cold ones within 30 minutes")
	}
}

func TestQuorateGetsMoreFromSeveralAccounts(t *testing.T) {
	c := compare(t, func(c *Config) { c.Accounts, c.InputTPM, c.Sessions = 4, 135_000, 200 })
	if c.Ratio() < 1.5 || c.Quorate.Refused > 0 {
		t.Error("want 1.5 times the calls, and no 429")
	}
}

// At this size the sessions want fewer calls than the quota then allows, so the ratio says little.
func TestLongerCachesEndRewritesForNoMoreMoney(t *testing.T) {
	c := compare(t, func(c *Config) { c.CacheTTL = "auto" })
	if c.Ratio() < 1 || c.Quorate.RewriteShare() > 0.1 || c.Quorate.DollarsPerCall() > c.Plain.DollarsPerCall() {
		t.Error("want more calls, under a tenth of the quota on rewrites, and no more money a call")
	}
}

func TestThreeCloudsMakeThreeTimesTheCalls(t *testing.T) {
	if testing.Short() {
		t.Skip("an hour of virtual time takes seconds of CPU")
	}
	config := Config{
		Sessions: 100, InputTPM: 270_000, MaxPrompt: 130_000, MaxThink: time.Hour, Bedrock: "runtime",
		WarmUp: 30 * time.Minute, Duration: 30 * time.Minute, Seed: 1, CacheTTL: agentload.AsSent,
	}
	fleet, err := config.Fleet()
	if err != nil {
		t.Fatal(err)
	}
	s, err := scale(t, config, fleet)
	if err != nil {
		t.Fatal(err)
	}
	var table strings.Builder
	s.Print(&table)
	t.Log("\n", table.String())
	if s.one().QuotaUsed() < 0.95 {
		t.Error("the quota is not what limits the sessions")
	}
	if s.Ratio() < 2.7 || s.three().RefusedShare() > 0.005 {
		t.Error("want 2.7 times the calls, and a 429 for at most one call in 200")
	}
}

func TestRecoveryIsMeasuredAgainstPlainRetries(t *testing.T) {
	const s = time.Second
	// steady returns a result of two minutes in which a call ends at every step, except during an outage.
	steady := func(step, from, until time.Duration) agentload.Result {
		result := agentload.Result{Duration: 2 * time.Minute}
		for at := time.Duration(0); at < result.Duration; at += step {
			if at < from || at >= until {
				result.Ended = append(result.Ended, at)
			}
		}
		return result
	}
	for _, c := range []struct {
		step, from, until time.Duration
		want              string
	}{
		{s / 5, 60 * s, 61 * s, "from 0s"},
		{s / 5, 60 * s, 75 * s, "from 13s"},
		{s / 5, 100 * s, 120 * s, "not back"},
		{s / 5, 60 * s, 110 * s, "not back"},
		{s, 0, 0, "cannot be measured"},
	} {
		var out strings.Builder
		err := Comparison{steady(c.step, 0, 0), steady(c.step, c.from, c.until), time.Minute}.PrintRecovery(&out)
		if err != nil {
			out.WriteString(err.Error())
		}
		if !strings.Contains(out.String(), c.want) || (err == nil) != strings.HasPrefix(c.want, "from") {
			t.Errorf("%+v: %s", c, out.String())
		}
	}
}
