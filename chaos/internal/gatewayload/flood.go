package gatewayload

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/quorate/quorate/chaos/internal/flood"
	"github.com/quorate/quorate/chaos/internal/model"
)

const (
	// A node has room for 16 of the largest bodies. They come in waves, so that one of them finds the last of that
	// room while no honest call has any.
	bodyWaves, bodiesPerWave = 5, 16
	betweenWaves             = 130 * time.Millisecond
)

// Flood has one key take what it can of each node's room for bodies until ctx ends, and send a batch of 1,000
// operations at each of the ledger's tables of calls and names. It returns how many of those succeeded.
//
// It does not fill the tables: every node would then snapshot and hash 500,000 calls for the rest of the run.
func (l *Load) Flood(ctx context.Context, addrs []string) (succeeded int, err error) {
	cfg := flood.Config{
		Addrs: addrs, Key: l.keys[model.Flooder+"*"], Agent: model.Flooder, Route: model.GPT, Duration: time.Minute,
	}
	var waves errgroup.Group
	for range bodyWaves {
		waves.Go(func() error {
			_, err := flood.Run(ctx, cfg, flood.UnsentBodies.Over(bodiesPerWave*len(addrs)))
			return err
		})
		pause(ctx, betweenWaves)
	}
	once := cfg
	once.MaxRequests, once.Duration = 1, patience
	for _, behaviour := range []flood.Behaviour{flood.OpenCalls, flood.ExpiredCalls, flood.NewNames} {
		// The waves report a configuration that is refused.
		outcomes, _ := flood.Run(context.WithoutCancel(ctx), once, behaviour)
		succeeded += int(outcomes[behaviour.Name][flood.OK])
	}
	return succeeded, waves.Wait()
}
