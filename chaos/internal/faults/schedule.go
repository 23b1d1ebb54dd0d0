package faults

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

// fault is one kind of harm. inject does it, lets it last, and returns what shows that it bit,
// or else why it did not. Healing is the same for all.
type fault struct {
	kind   string
	inject func(*scene) (evidence string, err error)
	// minNodes is set for a fault that a cluster of three cannot have.
	minNodes int
	// mild faults leave the cluster able to work, and so may accompany another.
	mild bool
	// promised is set for an operator's task, which the product must carry out: its error is an incident.
	promised bool
	// harmless is set for the trouble of one caller, which honest agents must not notice.
	harmless bool
	// onRequest is set for a fault that is played only when it is asked for.
	onRequest bool
}

var catalogue = []fault{
	{kind: "isolate_leader", inject: isolateLeader},
	{kind: "cut_minority", inject: cutMinority},
	{kind: "bridge", inject: bridge},
	{kind: "ring", inject: ring, minNodes: 5},
	{kind: "one_way", inject: oneWay},
	{kind: "flapping", inject: flapping},
	{kind: "delay", inject: delay, mild: true},
	{kind: "resets", inject: resets},
	{kind: "kill_one", inject: killOne},
	{kind: "kill_minority", inject: killMinority},
	{kind: "kill_all", inject: killAll},
	{kind: "freeze_leader", inject: freezeLeader},
	{kind: "clock_forward", inject: stepClock(+1)},
	{kind: "clock_back", inject: stepClock(-1)},
	{kind: "slow_disk", inject: slowDisk},
	{kind: "full_disk", inject: fullDisk},
	{kind: "power_cut", inject: powerCut},
	{kind: "snapshot_crash", inject: snapshotCrash},
	{kind: "install_crash", inject: installCrash},
	{kind: "transfer", inject: transfer},
	{kind: "interrupted_transfer", inject: interruptedTransfer},
	{kind: "swap_member", inject: swapMember, promised: true},
	{kind: "remove_add", inject: removeAndAdd, promised: true},
	{kind: "demote_promote", inject: demoteAndPromote, promised: true},
	{kind: "wipe", inject: wipe, promised: true},
	{kind: "wipe_first", inject: wipeFirst, promised: true},
	{kind: "starve_cpu", inject: starveCPU, promised: true},
	{kind: "flipped_bit", inject: flippedBit, promised: true},
	{kind: "damaged_commit", inject: damagedCommit, promised: true},
	{kind: "swapped_file", inject: swappedFile, promised: true},
	{kind: "move_one", inject: moveOne, promised: true},
	{kind: "move_all", inject: moveAll, promised: true},
	{kind: "rolling_restart", inject: rollingRestart, promised: true},
	{kind: "stop_mid_stream", inject: stopMidStream, promised: true},
	{kind: "stop_without_quorum", inject: stopWithoutQuorum, promised: true},
	{kind: "request_errors", inject: requestErrors, harmless: true},
	{kind: "poison_requests", inject: poisonRequests, harmless: true},
	{kind: "early_endings", inject: earlyEndings, harmless: true},
	{kind: "false_settles", inject: falseSettles, harmless: true},
	{kind: "false_usage", inject: falseUsage, harmless: true},
	{kind: "false_reports", inject: falseReports, harmless: true},
	{kind: "flood", inject: floodNodes, harmless: true},
	{kind: "policy_edits", inject: policyEdits, onRequest: true},
	{kind: "dropped_replies", inject: droppedReplies, mild: true},
}

// Kinds returns the name of every fault.
func Kinds() (kinds []string) {
	for _, f := range catalogue {
		kinds = append(kinds, f.kind)
	}
	return kinds
}

// Step is a fault, and sometimes a mild one that comes with it.
type Step struct {
	faults []fault
	hold   time.Duration
	seed   uint64
}

// stepTime is about what a step takes, with its recovery.
const stepTime = 4 * time.Second

// Schedule returns the steps of a run. It deals the kinds asked for, or else all, like cards:
// none comes again until each has come once.
func Schedule(seed uint64, size int, length time.Duration, kinds []string) ([]Step, error) {
	for _, kind := range kinds {
		if !slices.Contains(Kinds(), kind) {
			return nil, fmt.Errorf("there is no fault %q; there are %s", kind, strings.Join(Kinds(), ", "))
		}
	}
	deck := slices.DeleteFunc(slices.Clone(catalogue), func(f fault) bool {
		wanted := slices.Contains(kinds, f.kind) || len(kinds) == 0 && !f.onRequest
		return size < f.minNodes || !wanted
	})
	if len(deck) == 0 {
		return nil, fmt.Errorf("%s needs more than %d nodes", strings.Join(kinds, ", "), size)
	}
	mild := slices.DeleteFunc(slices.Clone(deck), func(f fault) bool { return !f.mild })

	random := rand.New(rand.NewPCG(seed, 1))
	steps := make([]Step, max(1, length/stepTime))
	for i := range steps {
		if i%len(deck) == 0 {
			random.Shuffle(len(deck), func(a, b int) { deck[a], deck[b] = deck[b], deck[a] })
		}
		step := Step{faults: []fault{deck[i%len(deck)]}, hold: between(random, time.Second, 4*time.Second), seed: random.Uint64()}
		if len(mild) > 0 && !step.faults[0].mild && random.IntN(3) == 0 {
			step.faults = append(step.faults, mild[random.IntN(len(mild))])
		}
		steps[i] = step
	}
	return steps, nil
}

// String names the step's faults.
func (s Step) String() string {
	kinds := make([]string, len(s.faults))
	for i, f := range s.faults {
		kinds[i] = f.kind
	}
	return strings.Join(kinds, " with ")
}

func between(random *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(random.Int64N(int64(most-least)))
}
