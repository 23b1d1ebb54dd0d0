package agentload

import (
	"fmt"
	"strings"

	"github.com/quorate/quorate/provider/mock"
)

// Model is what every call asks for. In Quorate's policy it is the route over all accounts.
const Model = "claude-sonnet-4-5"

// AsSent is the default cache_ttl of a target in Quorate's policy. It leaves each request's cache lifetime unchanged.
const AsSent = "as_sent"

const cent = mock.Dollar / 100

// Prices are the list prices of Model. Keep them equal to the prices that Accounts.Policy writes.
var Prices = mock.Prices{
	Input: 300 * cent, Cached: 30 * cent, CacheWrite: 375 * cent, CacheWrite1h: 600 * cent, Output: 1500 * cent,
}

// Accounts are mock Anthropic accounts with equal limits, and a prompt cache each.
type Accounts struct {
	Mocks []*mock.Provider
	// InputTPM is each account's limit on input tokens a minute. It is a token bucket, and cache reads are exempt.
	InputTPM int64
}

// NewAccounts returns accounts with all of their quota unspent.
func NewAccounts(count int, inputTPM int64, caching mock.Caching) Accounts {
	accounts := Accounts{InputTPM: inputTPM}
	for range count {
		accounts.Mocks = append(accounts.Mocks, mock.New(mock.Config{
			Dialect: mock.Anthropic, Model: Model, InputTPM: inputTPM, Prices: Prices, Caching: &caching,
		}))
		caching.Seed++
	}
	return accounts
}

// TargetName returns the name that Accounts.Policy gives an account.
func TargetName(account int) string { return fmt.Sprintf("account-%d", account+1) }

// Policy returns the policy file that a user would write for accounts at these addresses.
func (a Accounts) Policy(baseURLs []string, cacheTTL string) string {
	var text strings.Builder
	var names []string
	text.WriteString("targets:\n")
	for i := range a.Mocks {
		names = append(names, TargetName(i))
		fmt.Fprintf(&text, `  %s:
    provider: anthropic
    model: %s
    limits: {itpm: %d}
    price: {input: 3, output: 15, cached_input: 0.30, cache_write: 3.75, cache_write_1h: 6}
`, names[i], Model, a.InputTPM)
		if cacheTTL != AsSent {
			fmt.Fprintf(&text, "    cache_ttl: %s\n", cacheTTL)
		}
		if baseURLs != nil {
			fmt.Fprintf(&text, "    base_url: %s\n", baseURLs[i])
		}
	}
	fmt.Fprintf(&text, "routes:\n  %s: {tiers: [[%s]]}\n", Model, strings.Join(names, ", "))
	return text.String()
}

// Totals sums the mock accounts' statistics and bills.
type Totals struct {
	// Refused is the number of 429s.
	Refused int64
	// Input, Cached and NanoDollars cover the calls that have ended. Input includes Cached.
	Input, Cached, NanoDollars int64
}

func (a Accounts) totals() Totals {
	var sum Totals
	for _, upstream := range a.Mocks {
		bill := upstream.Bill()
		sum.Refused += upstream.Stats().Refused
		sum.Input += bill.Input
		sum.Cached += bill.Cached
		sum.NanoDollars += bill.NanoDollars
	}
	return sum
}

func (t Totals) since(earlier Totals) Totals {
	return Totals{
		Refused: t.Refused - earlier.Refused, NanoDollars: t.NanoDollars - earlier.NanoDollars,
		Input: t.Input - earlier.Input, Cached: t.Cached - earlier.Cached,
	}
}

// isWarm reports whether some account has at least half of a prompt cached.
func (a Accounts) isWarm(c mock.Call) bool {
	for _, upstream := range a.Mocks {
		if 2*upstream.WouldRead(c) >= c.Input {
			return true
		}
	}
	return false
}
