package check

import (
	"fmt"
	"net/http"
	"slices"

	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/chaos/internal/history"
	"github.com/quorate/quorate/chaos/internal/model"
)

func batching(e *indexedHistory) []Finding {
	if !e.policy.HasBatchers() {
		return nil
	}
	return []Finding{
		invariant{"batches are held, and charged once", batchesAreHeldAndChargedOnce}.finding(e),
		invariant{"objects stay with their owners", objectsStayWithTheirOwners}.finding(e),
		batchersTestedTheLedger(e),
	}
}

// BatchesOwed returns the IDs of the batches that the ledger must show as ended: those that their provider has ended or
// never had, unless their gateway may have died before it could tell the ledger what the provider had answered.
func BatchesOwed(h *history.History) map[string]bool {
	g, owed := gatewaysOf(h), map[string]bool{}
	for _, b := range h.Run.Batches {
		isOver := len(b.Taken) == 0 && b.Ending == history.ErrorStatus && b.Status < http.StatusInternalServerError ||
			b.ProviderID != "" && len(b.Taken) > 0 && b.Taken[0].Ended
		if isOver && !g.mayHaveLost(b.GatewayCall) {
			owed[b.ID] = true
		}
	}
	return owed
}

// A ledgerBatch adds up the reservations of one batch in the final list.
type ledgerBatch struct {
	open, settled, assumed int
	// ceiling is the hold of the open and the settled ones, and held that of the open ones.
	ceiling, held wire.USD
	charged       sums
	providerIDs   []string
}

func ledgerBatchOf(listed []*wire.Reservation, run string) (l ledgerBatch) {
	for _, r := range listed {
		if r.Run != run || r.Job == nil || r.USD == nil || r.State == wire.Released {
			continue
		}
		l.ceiling += *r.USD
		l.providerIDs = append(l.providerIDs, r.Job.ProviderID)
		u := r.Usage
		if u == nil || u.USD == nil {
			l.open, l.held = l.open+1, l.held+*r.USD
			continue
		}
		l.settled++
		if u.Assumed {
			l.assumed++
		}
		l.charged = l.charged.plus(sums{0, u.InputTokens, u.CachedInputTokens, u.OutputTokens, *u.USD})
	}
	return l
}

// batchesAreHeldAndChargedOnce compares each batch in the final list with its provider's record, to the nano-dollar. A
// batch that the provider has taken holds at least its bill until it is charged just that bill. Only one whose id may
// have been lost with its gateway may be charged its hold instead. The budget and the usage must equal the list.
func batchesAreHeldAndChargedOnce(e *indexedHistory) (string, error) {
	if e.listedAt == never {
		return "there is no final list to compare", nil
	}
	listed, owed := gatewayReservations(e), BatchesOwed(e.History)
	var open, charged int
	var held wire.USD
	byAgent, requests := map[string]sums{}, map[string]int64{}
	for _, b := range e.Run.Batches {
		l := ledgerBatchOf(listed, b.ID)
		if wrong := wrongBatch(b, l, owed[b.ID]); wrong != "" {
			return "", fmt.Errorf("the batch of %v %s. It ended as %s %s; the provider has %+v, and the ledger %+v",
				b.GatewayCall, wrong, b.Ending, b.Error, b.Taken, l)
		}
		held, byAgent[b.Agent] = held+l.held, byAgent[b.Agent].plus(l.charged)
		open, charged = open+min(1, l.open), charged+min(1, l.settled)
		if l.settled > 0 && l.assumed == 0 {
			requests[b.Agent] += b.Taken[0].Requests
		}
	}
	for _, read := range finalReads(e, listed) {
		if err := batchTotalsAgree(read, held, byAgent, requests); err != nil {
			return "", err
		}
	}
	return fmt.Sprintf("of %d batches, %d were charged and %d are still held", len(e.Run.Batches), charged, open), nil
}

// wrongBatch describes what is wrong with a batch, or returns "". isOwed says that it must have ended in the ledger.
func wrongBatch(b history.Batch, l ledgerBatch, isOwed bool) string {
	switch {
	case len(b.Taken) > 1:
		return "reached its provider twice"
	case isOwed && l.open > 0:
		return "is still held, though it is over and its gateway lived"
	case l.open > 0 && l.settled > 0:
		return "is settled in part"
	case len(b.Taken) == 0 && l.settled > l.assumed:
		return "was charged, though it was never sent"
	case len(b.Taken) == 0:
		return ""
	}
	taken := b.Taken[0]
	isOthers := func(id string) bool { return id != "" && id != taken.ID }
	switch {
	case b.TooDear:
		return "was sent, though it could cost more than the budget"
	case l.open+l.settled == 0:
		return "is neither held nor charged"
	case l.ceiling < taken.USD:
		return "was billed more than it held"
	case slices.ContainsFunc(l.providerIDs, isOthers):
		return "is bound to another's id"
	case l.open > 0, l.assumed > 0 && !isOwed && l.charged.USD == l.ceiling:
		return ""
	case !taken.Ended:
		return "was settled before it had ended"
	case l.charged != sums{0, taken.Input, taken.Cached, taken.Output, taken.USD}:
		return "was not charged its bill"
	}
	return ""
}

// batchTotalsAgree compares a final read of the headroom or of the usage with the sums of the batches. requests counts
// those that the provider has billed, of each agent's batches that were settled from their results.
func batchTotalsAgree(read *history.Op, held wire.USD, byAgent map[string]sums, requests map[string]int64) error {
	if read.Usage != nil {
		for _, agent := range model.BatchAgents {
			var reported sums
			for _, row := range read.Usage.Rows {
				if row.Agent == agent {
					reported = sums{row.Calls - row.Assumed, row.InputTokens, row.CachedInputTokens, row.OutputTokens, row.Cost}
				}
			}
			if want := byAgent[agent].plus(sums{Calls: requests[agent]}); reported != want {
				return fmt.Errorf("%v reports %+v for %s, whose batches add up to %+v", read, reported, agent, want)
			}
		}
		return nil
	}
	var charged wire.USD
	for _, sum := range byAgent {
		charged += sum.USD
	}
	budget, rate := levelOf(read, model.BatchPool, "usd_per_month"), levelOf(read, model.BatchPool, "rpm")
	if wire.USD(budget.Used) != charged || wire.USD(budget.Held) != held || rate.Used+rate.Held != 0 {
		return fmt.Errorf("%v saw $%v used, $%v held and %d requests, where the batches were charged $%v and hold $%v",
			read, wire.USD(budget.Used), wire.USD(budget.Held), rate.Used+rate.Held, charged, held)
	}
	return nil
}

// objectsStayWithTheirOwners checks that no agent reaches another's file or batch, and that an owner is never told that
// its own does not exist. A batch is exempt from the latter, at first or if its gateway has died, because a gateway
// without a quorum passes the provider's answer on before it can record the id.
func objectsStayWithTheirOwners(e *indexedHistory) (string, error) {
	g, hidden, found := gatewaysOf(e.History), 0, 0
	for _, b := range e.Run.Batches {
		for _, l := range b.Lookups {
			isOwn, isMissing := l.Agent == b.Agent, l.Status == http.StatusNotFound
			mayBeUnrecorded := l.IsOfBatch && (l.Call < e.Run.Ended || g.mayHaveLost(b.GatewayCall))
			switch {
			case !isOwn && l.Status != 0 && l.Code == "":
				return "", fmt.Errorf("%v got the provider's %d for an object of %s", l, l.Status, b.Agent)
			case isOwn && isMissing && !mayBeUnrecorded:
				return "", fmt.Errorf("%v was told that its own object does not exist", l)
			case !isOwn && isMissing:
				hidden++
			case isOwn && l.Status == http.StatusOK:
				found++
			}
		}
	}
	return fmt.Sprintf("%d lookups by the owner succeeded, and %d by another agent found nothing", found, hidden), nil
}

// batchersTestedTheLedger makes a run undecided unless it has had each of the cases that the checks above judge.
func batchersTestedTheLedger(e *indexedHistory) Finding {
	const stayedOpen, refusal, foreign = "a batch that stayed open", "a refusal for money", "a lookup of another's object"
	seen := map[string]bool{}
	for _, b := range e.Run.Batches {
		seen[refusal] = seen[refusal] || b.TooDear && b.Code == wire.NeverFits
		for _, taken := range b.Taken {
			seen[stayedOpen] = seen[stayedOpen] || !taken.Ended
			seen[b.API] = seen[b.API] || taken.USD > 0 && b.ProviderID != ""
		}
		for _, l := range b.Lookups {
			seen[foreign] = seen[foreign] || l.Agent != b.Agent && l.Status == http.StatusNotFound
		}
	}
	f := Finding{Check: "batchers tested the ledger", Result: Valid}
	f.Detail = fmt.Sprintf("%d batches", len(e.Run.Batches))
	for _, needed := range []string{model.Messages, model.Chat, stayedOpen, refusal, foreign} {
		if !seen[needed] {
			f.Result, f.Detail = Undecided, fmt.Sprintf("none of %d batches shows %q", len(e.Run.Batches), needed)
		}
	}
	return f
}
