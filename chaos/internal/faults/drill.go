package faults

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// Upgrade is the drill that needs a rig from AssembleReleased.
const Upgrade = "upgrade"

// drills are what an operator does to a cluster of three, in order.
var drills = map[string][]fault{
	"operate": {
		{kind: "grow", inject: grow, promised: true},
		{kind: "replace_dead", inject: replaceDead, promised: true},
		{kind: "shrink", inject: shrink, promised: true},
		{kind: "rolling_restart", inject: rollingRestart, promised: true},
		{kind: "rotate_secret", inject: rotateSecret, promised: true},
	},
	Upgrade: {
		{kind: "upgrade_held", inject: upgradeHeld, promised: true},
		{kind: "go_back", inject: goBack, promised: true},
		{kind: "upgrade_all_but_one", inject: upgradeAllButOne, promised: true},
		{kind: "upgrade_last", inject: upgradeLast, promised: true},
		{kind: "old_member", inject: oldMember, promised: true},
		{kind: "old_newcomer", inject: oldNewcomer, promised: true},
	},
}

// Drills returns the name of every drill.
func Drills() []string { return slices.Sorted(maps.Keys(drills)) }

// Drill returns the steps of a drill. hold is how long a step stays in its awkward state.
func Drill(name string, seed uint64, hold time.Duration) (steps []Step, err error) {
	if drills[name] == nil {
		return nil, fmt.Errorf("there is no drill %q; there are %s", name, strings.Join(Drills(), ", "))
	}
	for i, f := range drills[name] {
		steps = append(steps, Step{faults: []fault{f}, hold: hold, seed: seed + uint64(i)})
	}
	return steps, nil
}
