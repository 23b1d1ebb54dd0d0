package demo

import (
	"slices"
	"testing"
	"time"
)

func TestASeedFixesTheLoad(t *testing.T) {
	if !slices.Equal(newLoad(1, time.Minute), newLoad(1, time.Minute)) || slices.Equal(newLoad(1, time.Minute), newLoad(2, time.Minute)) {
		t.Error("loads must be equal exactly when their seeds are")
	}
}

// The bars and the table divide by an agent's calls.
func TestEveryAgentCallsInTheShortestRound(t *testing.T) {
	for seed := range uint64(1000) {
		for _, a := range agents {
			if calls := callsOf(a, newLoad(seed, minDuration)); calls != a.burst {
				t.Fatalf("seed %d gives %s %d calls", seed, a.name, calls)
			}
		}
	}
}
