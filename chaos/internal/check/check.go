package check

import (
	"slices"
	"time"

	"github.com/quorate/quorate/chaos/internal/history"
)

// Run makes every check. timeout bounds each of the two searches.
func Run(h *history.History, timeout time.Duration) Verdict {
	findings := append(safety(h, timeout), equalHashes(h.Run), liveness(h), noIncidents(h.Run), faultsTookEffect(h.Run))
	if h.Run.Drill != "" {
		findings = append(findings, goClientNeverFails(h))
	}
	return verdictOf(findings)
}

// These name the checks that find the known bugs of the first release.
const (
	LostCheck    = "nothing acknowledged is lost"
	MoneyCheck   = "no money is granted twice"
	UsageCheck   = "usage equals the provider's account"
	ServedCheck  = "honest agents are served"
	CeilingCheck = "the bill stays within the budget"
)

// These name the checks that judge the nodes themselves, and not what clients were told.
const (
	hashesCheck    = "equal state hashes"
	LivenessCheck  = "liveness"
	IncidentsCheck = "no incident"
)

// IsAboutNodes reports whether a check judges something other than the answers to clients.
func IsAboutNodes(check string) bool {
	return check == hashesCheck || check == LivenessCheck || check == IncidentsCheck
}

// An invariant checks a whole history against one guarantee. It returns a summary of what it checked, or else the
// first violation that it found.
type invariant struct {
	name  string
	check func(*indexedHistory) (checked string, violation error)
}

func (inv invariant) finding(e *indexedHistory) Finding {
	checked, violation := inv.check(e)
	if violation != nil {
		return Finding{Check: inv.name, Result: Invalid, Detail: violation.Error()}
	}
	return Finding{Check: inv.name, Result: Valid, Detail: checked}
}

var invariants = []invariant{
	allowedReplies,
	{LostCheck, nothingLost},
	{"nothing is charged twice", nothingTwice},
	{"no_quorum leaves no trace", noTrace},
	{"ledger time tracks real time", clockTracks},
	{"leases pass on time", leasesPassOnTime},
	{"no period over its limit", periodsWithinLimits},
	{"headroom adds up", headroomAddsUp},
	{"no refund mints", noRefundMints},
	{MoneyCheck, noMoneyIsGrantedTwice},
	{"input is held until it is proven", holdsLastUntilProven},
	{"waits end on time", waitsEndOnTime},
	{"guarantees pass the queue", guaranteesPassTheQueue},
	{"providers' replies are read right", outcomesAreRight},
	{"errors stop only their own kind", errorsStayConfined},
	{"pinned sessions never move", pinsHold},
	{"halted targets come back", targetsComeBack},
	{"reports bind their own key", reportsBindTheirKey},
	{"stated usage is bounded", statedUsageIsBounded},
	{"only the gateway ends its calls", onlyTheGatewayEndsItsCalls},
	{"gateway leases pass on time", gatewayLeasesPassOnTime},
	{"nodes agree on decisions", decisionsAgree},
	{"decisions follow on", decisionsFollowOn},
	{"allowances keep their bounds", allowancesKeepBounds},
	{"no deposed leader decides", noDeposedLeaderDecides},
	{UsageCheck, usageEqualsBills},
	reportsByLabel,
	{"alerts arrive, each under one id", alertsArrive},
}

var (
	allowedReplies = invariant{"replies follow the contract", repliesAllowed}
	reportsByLabel = invariant{"reports by label equal the settles", labelReportsAddUp}
)

// safety judges what clients were told. timeout bounds each search.
func safety(h *history.History, timeout time.Duration) []Finding {
	e, err := indexHistory(h)
	if err != nil {
		return []Finding{{Check: linearizabilityCheck, Result: Undecided, Detail: err.Error()}}
	}
	findings := []Finding{linearizability(e, timeout), providerBlocksHold(e, timeout)}
	for _, inv := range invariants {
		findings = append(findings, inv.finding(e))
	}
	findings = slices.Concat(findings, spending(e), batching(e))
	return append(findings, honestAgentsAreServed(e), enoughTraffic(e))
}

// Result is what a check concludes.
type Result string

// These are the results. Only Valid passes.
const (
	Valid   Result = "valid"
	Invalid Result = "invalid"
	// Undecided means that the run shows too little to say: a search ran out of time, traffic was
	// too thin, or a fault did not take effect.
	Undecided Result = "undecided"
)

// Finding is the conclusion of one check.
type Finding struct {
	Check  string `json:"check"`
	Result Result `json:"result"`
	// Detail says what was checked, with counts, or else what is wrong and where.
	Detail string `json:"detail"`
	// View is porcupine's own HTML page of a violation, if there is one.
	View []byte `json:"-"`
}

// Verdict is the conclusion of every check.
type Verdict struct {
	Result   Result    `json:"result"`
	Findings []Finding `json:"findings"`
}

func verdictOf(findings []Finding) Verdict {
	v := Verdict{Result: Valid, Findings: findings}
	for _, f := range findings {
		if f.Result != Valid && v.Result != Invalid {
			v.Result = f.Result
		}
	}
	return v
}
