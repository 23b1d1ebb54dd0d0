package faults

import (
	"fmt"
	"slices"
)

// needHooks are the kinds that only a build with the tag "chaos" can suffer: those that give a node
// orders, and those that spoil the links between nodes, on which such a build says who is calling.
var needHooks = []string{
	"isolate_leader", "cut_minority", "bridge", "ring", "one_way", "flapping", "delay", "resets",
	"clock_forward", "clock_back", "slow_disk", "full_disk", "power_cut", "snapshot_crash", "install_crash",
	"transfer", "interrupted_transfer",
}

// WithoutHooks returns the kinds to play on the released binary: those asked for, or else all that it can suffer.
func WithoutHooks(asked []string) ([]string, error) {
	isHooked := func(kind string) bool { return slices.Contains(needHooks, kind) }
	if len(asked) == 0 {
		return slices.DeleteFunc(Kinds(), isHooked), nil
	}
	if i := slices.IndexFunc(asked, isHooked); i >= 0 {
		return nil, fmt.Errorf("%s needs hooks, which the released binary lacks; leave it out of --faults", asked[i])
	}
	return asked, nil
}
