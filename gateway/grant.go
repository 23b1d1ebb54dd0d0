package gateway

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/provider/billing"
	"github.com/quorate/quorate/quota"
)

// This file works out what a grant means for its request, and what the caller is told about it.

const (
	// A follower may get a quick reply before it has applied the grant. It looks again every applyPoll, for maxApplyWait.
	applyPoll    = time.Millisecond
	maxApplyWait = 500 * time.Millisecond
)

// imposedLimit returns the output limit to send in place of the request's own, for all choices together, or 0.
func (m *meteredCall) imposedLimit(held quota.Estimate) int64 {
	// A ledger of version 1 shortens no call, but may give a limit to one that has none.
	isImposed := held.Shortened || m.sent.Gateway.OpenEnded && !held.OpenEnded
	if !isImposed || !m.sent.Bounds.Adjustable {
		return 0
	}
	return max(1, held.MaxOutputTokens)
}

// allowance is what a provider may write in one attempt.
type allowance struct {
	// held is the estimate that was reserved.
	held quota.Estimate
	// output is the output limit for all choices together: the one that is sent, or else the model's.
	output int64
	// hidesOutput says that the provider may bill for more than the text that a stream shows.
	hidesOutput bool
	// media is nil unless the call is for images, audio or documents.
	media *provider.MediaMeter
}

// allowanceOf returns what a grant allows. modelOutput is the most that its model writes, or 0 if that is unknown.
func (m *meteredCall) allowanceOf(grant *quota.Reservation, modelOutput int64) allowance {
	own := *m.sent.MaxOutputTokens
	if m.sent.Gateway.OpenEnded {
		own = cmp.Or(modelOutput, billing.AssumedMaxOutput) * m.caller.outbound().Choices
	}
	return allowance{
		held: grant.Estimate, output: min(cmp.Or(m.imposedLimit(grant.Estimate), own), quota.MaxTokens),
		hidesOutput: m.hidesOutput(grant),
	}
}

// hidesOutput reports whether a call may be billed for reasoning, tools or media that its text does not show.
func (m *meteredCall) hidesOutput(grant *quota.Reservation) bool {
	parsed, bounds := m.caller.outbound(), m.sent.Bounds
	if parsed.Work == nil && parsed.Stream && grant.Estimate.Budgeted && grant.Model != parsed.Model {
		// The request names a route, and it is the target's model that reasons or does not.
		parsed = &provider.Request{Operation: parsed.Operation, Body: parsed.Body, Root: parsed.Root, Model: grant.Model}
		_ = parsed.Operation.Format.Parse(parsed) // It has been parsed without an error before.
	}
	isMedia := func(unit billing.Unit) bool { return strings.HasSuffix(string(unit), "_"+string(billing.Output)) }
	return parsed.HidesOutput || len(bounds.Items)+len(bounds.Steps) > 0 || slices.ContainsFunc(bounds.Units, isMedia)
}

// announce sets the reply's headers that describe a grant, in place of those of an earlier attempt.
func (m *meteredCall) announce(grant *quota.Reservation) {
	header := m.caller.w.Header()
	header.Set(targetHeader, grant.Target)
	header.Set(reservationHeader, grant.ID)
	header.Set(modelHeader, grant.Model)
	header.Del(omittedHeader)
	header.Del(maxToolUsesHeader)
	if grant.Estimate.ToolsOnce {
		header.Set(maxToolUsesHeader, "1")
	}
	header.Del(maxOutputHeader)
	if limit := m.imposedLimit(grant.Estimate); limit > 0 {
		header.Set(maxOutputHeader, strconv.FormatInt(max(1, limit/m.caller.outbound().Choices), 10))
	} else if own, sent := m.caller.request.Ceiling, m.caller.outbound().Ceiling; isLower(sent, own) {
		header.Set(maxOutputHeader, strconv.FormatInt(*sent, 10)) // A translation has chosen it.
	}
}

// announceOmitted names, in a header of the reply, the hints that an attempt's translation or endpoint has left out.
func (a *attempt) announceOmitted() {
	names := a.omitted
	if a.translation != nil {
		names = slices.Concat(a.translation.Omitted, names)
	}
	var list []string
	for _, name := range names {
		// An endpoint names what it does not know, which is the caller's own text.
		if plainName.MatchString(name) && !slices.Contains(list, name) && len(list) < maxOmitted {
			list = append(list, name)
		}
	}
	if len(list) > 0 {
		a.caller.w.Header().Set(omittedHeader, strings.Join(list, ", "))
	}
}

// maxOmitted bounds the names in a header, each of which must be a plainName.
const maxOmitted = 32

var plainName = regexp.MustCompile(`^[\w.:/-]{1,96}$`)

// isLower compares two output limits, of which nil is none.
func isLower(a, b *int64) bool { return a != nil && (b == nil || *a < *b) }

// costOf returns what the ledger will charge for a report, in dollars, or "" if that is not known. It prices the report
// by this node's copy of the ledger, so it needs no commit, and must be called before the settle is sent.
func (m *meteredCall) costOf(grant *quota.Reservation, report *quota.Report) (dollars string) {
	ctx, cancel := context.WithTimeout(m.ctx(), maxApplyWait)
	defer cancel()
	for hasGrant := false; ; {
		m.gateway.node.Reads.Stale(func(state *fsm.State) {
			local := state.Ledger.Reservation(grant.ID).Reservation
			hasGrant = local != nil && local.Index >= grant.Index
			if cost, priced := state.Ledger.Cost(grant.ID, report); hasGrant && priced {
				dollars = cost.String()
			}
		})
		if hasGrant || !sleep(ctx, applyPoll) {
			return dollars
		}
	}
}
