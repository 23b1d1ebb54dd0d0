package bench

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/quorate/quorate/chaos/internal/nodes"
)

// failover times the first answer after kill -9: of the leader, and then of a second node.
func (cfg Config) failover(ctx context.Context) error {
	var grants, failures []float64
	timeAnswer := func(victim, door *nodes.Node, id string) (status int, millis float64, err error) {
		began := time.Now()
		victim.Kill()
		status, err = reserveOnce(door.API, "m", id)
		return status, float64(time.Since(began).Milliseconds()), err
	}
	err := cfg.withCluster(ctx, func(c *nodes.Cluster, leader *nodes.Node) error {
		for trial := range cfg.Failovers {
			rest := c.Except(leader)
			status, millis, err := timeAnswer(leader, rest[0], fmt.Sprint("one-down-", trial))
			if err != nil || status != http.StatusOK {
				return fmt.Errorf("with the leader killed: %w", unexpected(status, err))
			}
			grants = append(grants, millis)

			status, millis, err = timeAnswer(rest[1], rest[0], fmt.Sprint("two-down-", trial))
			if err != nil || status != http.StatusServiceUnavailable && status != http.StatusGatewayTimeout {
				return fmt.Errorf("with no quorum: %w", unexpected(status, err))
			}
			failures = append(failures, millis)

			if leader, err = revive(ctx, c); err != nil {
				return err
			}
		}
		return nil
	})
	if err == nil {
		cfg.report("From kill -9 of the leader to the next grant", "%.0f ms", grants)
		cfg.report("From the loss of the quorum to a 503 or 504", "%.0f ms", failures)
	}
	return err
}
