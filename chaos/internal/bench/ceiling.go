package bench

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/quorate/quorate/api"
	"github.com/quorate/quorate/chaos/internal/nodes"
	"github.com/quorate/quorate/internal/service"
	"github.com/quorate/quorate/quota"
)

// ServeCeiling serves the product's HTTP handler with no ledger behind it, and prints its address.
func ServeCeiling(out io.Writer) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	fmt.Fprintln(out, listener.Addr())
	return api.NewServer(noLedger{}, slog.Default()).Serve(listener)
}

// noLedger grants every reserve, with a reply as large as a real one. It serves no other route.
type noLedger struct{ api.Backend }

var poolsOfM = []string{"m", "org"}

func (noLedger) Submit(_ context.Context, batch quota.Batch) (service.Answer, error) {
	op, now := batch.Ops[0], quota.Instant(time.Now().UnixMilli())
	return service.Answer{Now: now, Results: []quota.Result{{Reservation: &quota.Reservation{
		ID: op.ID, State: quota.Started, Agent: op.Request.Agent, Target: "m", Model: "m", Tier: 1, Pools: poolsOfM,
		Estimate: quota.Estimate{InputTokens: 1200, OutputTokens: 400, MaxOutputTokens: 400},
		Priced:   true, Ceiling: 7_000_000, GrantedAt: now, ExpiresAt: now.Add(quota.DefaultTTL), Index: 1000,
	}}}}, nil
}

// floodCeiling runs the handler in a process of its own, as a node is.
func (cfg Config) floodCeiling(ctx context.Context) (float64, error) {
	cmd := nodes.Command(cfg.Ceiling[0], cfg.Ceiling[1:]...)
	output, err := cmd.StdoutPipe()
	if err != nil {
		return 0, err
	}
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	defer func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}()
	addr, err := bufio.NewReader(output).ReadString('\n')
	if err != nil {
		return 0, fmt.Errorf("the handler without a ledger did not start: %w", err)
	}
	return cfg.flood(ctx, strings.TrimSpace(addr), "m", http.StatusOK)
}
