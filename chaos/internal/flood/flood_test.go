package flood

import (
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"
)

func TestAFloodStopsAtItsBoundAndCountsEachOperation(t *testing.T) {
	node := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		_, _ = io.WriteString(w, `{"results":[{"state":"reserved"},{"code":"ledger_full"},{"code":"ledger_full"}]}`)
	}))
	defer node.Close()
	cfg := Config{Addrs: []string{node.Listener.Addr().String()}, Route: "m", Duration: time.Minute, MaxRequests: 5}
	untilFull := BlockedIDs.Over(1)
	untilFull.UntilFull = true

	outcomes, err := Run(t.Context(), cfg, OpenCalls, untilFull)
	if err != nil {
		t.Fatal(err)
	}
	if got, want := outcomes[OpenCalls.Name], (Outcomes{OK: 5, "ledger_full": 10}); !maps.Equal(got, want) {
		t.Errorf("five requests gave %v, want %v", got, want)
	}
	if got, want := outcomes[untilFull.Name], (Outcomes{OK: 1, "ledger_full": 2}); !maps.Equal(got, want) {
		t.Errorf("until the ledger was full, it got %v, want %v", got, want)
	}
}

func TestAFloodTakesOnlyLoopbackAddresses(t *testing.T) {
	for _, addr := range []string{"192.0.2.1:7400", "node.example:7400", "127.0.0.1"} {
		if (Config{Addrs: []string{addr}, Duration: time.Second}).check() == nil {
			t.Errorf("%s is accepted", addr)
		}
	}
}
