//go:build chaos

package cluster

import (
	"errors"

	"github.com/quorate/quorate/cluster/internal/hooked"
)

// hookedTrailingBytes is short, so that a node that was cut off for seconds needs a snapshot.
const hookedTrailingBytes = 4 << 10

func openWithHooks(cfg Config, m Machine, lead func(*Term) Leader) (*Node, error) {
	hooks := hooked.New(cfg.Name, cfg.DataDir)
	cfg.WallClock, cfg.trailingBytes = hooks.WallClock, hookedTrailingBytes
	s := realSeams()
	s.dial, s.stores = hooks.Announce(s.dial), hooks.Stores()
	n, err := open(cfg, m, lead, s)
	if err != nil {
		return nil, err
	}
	if err := hooks.Serve(n.transferLeadership); err != nil {
		return nil, errors.Join(err, n.Close())
	}
	return n, nil
}
