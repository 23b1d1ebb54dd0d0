package bench

import (
	"context"
	"net/http"

	"github.com/quorate/quorate/chaos/internal/nodes"
)

// throughput takes turns between the leader and the same HTTP handler with nothing behind it.
func (cfg Config) throughput(ctx context.Context) error {
	var ledger, ceiling, shares []float64
	for range cfg.Runs {
		var with, without float64
		err := cfg.withCluster(ctx, func(_ *nodes.Cluster, leader *nodes.Node) (err error) {
			with, err = cfg.flood(ctx, leader.API, "m", http.StatusOK)
			return err
		})
		if err == nil {
			without, err = cfg.floodCeiling(ctx)
		}
		if err != nil {
			return err
		}
		ledger, ceiling, shares = append(ledger, with), append(ceiling, without), append(shares, 100*with/without)
	}
	cfg.report("Reserves a second", "%.0f", ledger)
	cfg.report("The same handler with no ledger", "%.0f", ceiling)
	cfg.report("The first as a share of the second", "%.0f%%", shares)
	return nil
}

// refusals floods a spent limit, and watches the log.
func (cfg Config) refusals(ctx context.Context) error {
	var rates, logged []float64
	err := cfg.withCluster(ctx, func(_ *nodes.Cluster, leader *nodes.Node) error {
		if _, err := reserveOnce(leader.API, "scarce", "the-only-one"); err != nil {
			return err
		}
		for range cfg.Runs {
			before, err := leader.View(ctx)
			if err != nil {
				return err
			}
			rate, err := cfg.flood(ctx, leader.API, "scarce", http.StatusTooManyRequests)
			if err != nil {
				return err
			}
			after, err := leader.View(ctx)
			if err != nil {
				return err
			}
			rates, logged = append(rates, rate), append(logged, float64(after.LogBytes-before.LogBytes)/cfg.Duration.Seconds())
		}
		return nil
	})
	if err == nil {
		cfg.report("Refusals a second", "%.0f", rates)
		cfg.report("Entry bytes a second that they add to the log", "%.0f", logged)
	}
	return err
}
