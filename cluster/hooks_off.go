//go:build !chaos

package cluster

func openWithHooks(cfg Config, m Machine, lead func(*Term) Leader) (*Node, error) {
	return open(cfg, m, lead, realSeams())
}
