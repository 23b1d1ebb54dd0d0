// Package check judges the history of a run. It knows the product only by its manual, and imports
// none of it.
//
// The caller must give Run a whole history, with the audit that ends it.
package check

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/quorate/quorate/chaos/internal/history"
)

// Run makes every check. timeout bounds the search for a linearization.
func Run(h *history.History, timeout time.Duration) Verdict {
	findings := append(safety(h, timeout), equalHashes(h.Run), liveness(h), noIncidents(h.Run), faultsTookEffect(h.Run))
	if h.Run.Drill != "" {
		findings = append(findings, goClientNeverFails(h))
	}
	return verdictOf(findings)
}

// The names of the checks that find the known bugs of the release.
const (
	LostCheck   = "nothing acknowledged is lost"
	MoneyCheck  = "no money is granted twice"
	UsageCheck  = "usage equals the provider's account"
	ServedCheck = "honest agents are served"
)

// The checks that judge the nodes themselves, rather than what clients were told.
const (
	hashesCheck    = "equal state hashes"
	LivenessCheck  = "liveness"
	IncidentsCheck = "no incident"
)

// IsAboutNodes reports whether a check judges something other than the answers to clients.
func IsAboutNodes(check string) bool {
	return check == hashesCheck || check == LivenessCheck || check == IncidentsCheck
}

func equalHashes(run history.Run) Finding {
	f := Finding{Check: hashesCheck}
	var shown []string
	for _, hash := range run.Hashes {
		shown = append(shown, fmt.Sprintf("%s has %s at index %d", hash.Node, hash.Hash, hash.Index))
		for _, other := range run.Hashes {
			if other.Index == hash.Index && other.Hash != hash.Hash {
				f.Result = Invalid
			}
		}
	}
	apart := func(h history.Hash) bool { return h.Index != run.Hashes[0].Index || h.Hash == "" }
	switch {
	case f.Result == Invalid:
		f.Detail = strings.Join(shown, "; ")
	case len(run.Hashes) == 0 || len(run.Hashes) < len(run.Nodes) || slices.ContainsFunc(run.Hashes, apart):
		f.Result, f.Detail = Undecided, "not every node hashed its state at one index: "+strings.Join(shown, "; ")
	default:
		f.Result, f.Detail = Valid, fmt.Sprintf("all %d nodes have %s at index %d; %d indexes were compared on the way",
			len(run.Hashes), run.Hashes[0].Hash, run.Hashes[0].Index, run.HashesCompared)
	}
	return f
}

func noIncidents(run history.Run) Finding {
	if len(run.Incidents) > 0 {
		return Finding{Check: IncidentsCheck, Result: Invalid, Detail: strings.Join(run.Incidents, "; ")}
	}
	return Finding{Check: IncidentsCheck, Result: Valid, Detail: "no node exited unasked or showed another state hash, and every operator's task ended as it should"}
}

func faultsTookEffect(run history.Run) Finding {
	f := Finding{Check: "faults took effect", Result: Undecided, Detail: "no fault was injected"}
	for _, fault := range run.Faults {
		if !fault.TookEffect {
			f.Detail = fmt.Sprintf("%s at %.1f s: %s", fault.Kind, fault.From.Seconds(), fault.Evidence)
			return f
		}
	}
	if len(run.Faults) > 0 {
		f.Result, f.Detail = Valid, fmt.Sprintf("all %d were seen to bite", len(run.Faults))
	}
	return f
}
