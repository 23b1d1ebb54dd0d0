package quota

import (
	"fmt"
	"strings"
	"time"
)

// Instant is a point in ledger time, in milliseconds since the Unix epoch.
type Instant int64

// Millis is a span of ledger time.
type Millis int64

// Spans of ledger time.
const (
	Second Millis = 1000
	Minute        = 60 * Second
	Hour          = 60 * Minute
	Day           = 24 * Hour
)

// Add returns the instant d after t.
func (t Instant) Add(d Millis) Instant { return t + Instant(d) }

// Sub returns the span from u to t.
func (t Instant) Sub(u Instant) Millis { return Millis(t - u) }

// day returns the midnight, in UTC, that began t's day.
func (t Instant) day() Instant { return t - t%Instant(Day) }

// Time returns t in UTC.
func (t Instant) Time() time.Time { return time.UnixMilli(int64(t)).UTC() }

// Duration converts d.
func (d Millis) Duration() time.Duration { return time.Duration(d) * time.Millisecond }

// Money is a whole number of nano-dollars.
type Money int64

// Dollar is one US dollar.
const Dollar Money = 1_000_000_000

// String returns m as an exact decimal number of dollars, such as "0.013".
func (m Money) String() string {
	sign, nanos := "", uint64(m)
	if m < 0 {
		sign, nanos = "-", -nanos
	}
	exact := fmt.Sprintf("%s%d.%09d", sign, nanos/uint64(Dollar), nanos%uint64(Dollar))
	return strings.TrimSuffix(strings.TrimRight(exact, "0"), ".")
}

// Bounds on what a policy or a caller may state. They keep every sum inside an int64.
const (
	MaxTokens    = 1_000_000_000_000     // one count of one call
	MaxCount     = 1_000_000_000_000_000 // a limit on requests, tokens or slots
	MaxMoney     = 1_000_000_000 * Dollar
	MaxRate      = 100_000 * Dollar // a price for a million tokens
	MaxWeight    = 100 * UnitWeight
	MaxSlack     = Minute
	MaxLease     = Day // a call's ttl, and a target's max_call
	MaxWait      = Hour
	MaxPause     = Day // a provider's wait, a breaker's cooldown, and a latency target
	MaxGauges    = 8   // in one Reply
	MaxRunTTL    = 366 * Day
	MaxWaiters   = 100_000 // in all, and so in one pool
	MaxNameBytes = 128
	MaxBatch     = 1000 // operations in one Batch
)
