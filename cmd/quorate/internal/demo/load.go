package demo

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/internal/mockprovider"
)

const route = "mock"

// patience is how long after its arrival a call is given up, in either round.
const patience = 20 * time.Second

var limits = mockprovider.Config{
	RPM: 500, TPM: 200_000, Concurrency: 10,
	Meter: mockprovider.Bucket, Counting: mockprovider.OpenAICounting,
}

// An agent fires a burst of calls at fixed intervals.
type agent struct {
	name            string
	priority        wire.Priority
	slots, tpm, rpm int // guaranteed
	burst           int
	every           time.Duration
}

var agents = []*agent{
	{name: "planner", priority: wire.Critical, slots: 2, tpm: 30_000, rpm: 80, burst: 1, every: time.Second},
	{name: "executor", priority: wire.High, slots: 2, tpm: 20_000, rpm: 60, burst: 8, every: 4 * time.Second},
	{name: "critic", priority: wire.Normal, slots: 1, tpm: 10_000, rpm: 40, burst: 8, every: 5 * time.Second},
	{name: "summarizer", priority: wire.Low, slots: 1, tpm: 10_000, rpm: 20, burst: 30, every: 10 * time.Second},
}

// policySource tells Quorate the provider's limits and the agents' shares, and nothing of the load.
func policySource() string {
	var text strings.Builder
	fmt.Fprintf(&text, "targets:\n  %s: {provider: openai, limits: {rpm: %d, tpm: %d, concurrency: %d}}\nagents:\n",
		route, limits.RPM, limits.TPM, limits.Concurrency)
	for _, a := range agents {
		fmt.Fprintf(&text, "  %s: {priority: %s, shares: {%s: {guaranteed: {concurrency: %d, tpm: %d, rpm: %d}, lend: %s}}}\n",
			a.name, a.priority, route, a.slots, a.tpm, a.rpm, a.lend())
	}
	return text.String()
}

// lend keeps a critical agent's idle slots free for it. The others can wait for theirs to return.
func (a *agent) lend() string {
	if a.priority == wire.Critical {
		return "0%"
	}
	return "100%"
}

// A job is one call that an agent wants made.
type job struct {
	agent   *agent
	arrives time.Duration // after the round begins
	call    mockprovider.Call
}

// newLoad returns the calls that arrive within duration. Equal arguments give equal loads.
func newLoad(seed uint64, duration time.Duration) (load []job) {
	random := rand.New(rand.NewPCG(seed, 0))
	between := func(low, high int64) int64 { return low + random.Int64N(high-low+1) }
	for _, a := range agents {
		// Each agent has its own phase, or a round would open with a race between all four.
		phase := time.Duration(between(0, minDuration.Milliseconds()-1)) * time.Millisecond
		for at := phase; at < duration; at += a.every {
			for range a.burst {
				load = append(load, job{a, at, mockprovider.Call{
					Input: between(600, 1800), Output: between(100, 400), MaxOutput: 400,
					Latency: time.Duration(between(500, 1500)) * time.Millisecond,
				}})
			}
		}
	}
	return load
}

func callsOf(a *agent, load []job) (calls int) {
	for _, j := range load {
		if j.agent == a {
			calls++
		}
	}
	return calls
}
