package node

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/provider/billing"
	"github.com/quorate/quorate/provider/reader"
	"github.com/quorate/quorate/quota"
)

// Reply is a provider's HTTP response to the call that reservation ID covers. It is never replicated or forwarded.
type Reply struct {
	ID     string
	Status int
	Header http.Header
	Body   []byte
	// ServiceTier is the tier that the request asked for, or empty if the caller does not say.
	ServiceTier string
}

// ReadReplies parses each reply by the rules of its reservation's provider. If the ledger does not know the id, it
// infers the format from the reply. It commits nothing.
func (s *Submitter) ReadReplies(ctx context.Context, replies []Reply) ([]provider.Reading, error) {
	requests := make([]reader.Request, len(replies))
	var now time.Time
	// A reservation never changes its provider, so any copy of the ledger that has it will do.
	err := s.reads.Cached(ctx, func(state *fsm.State) (foundAll bool) {
		now = state.Ledger.Now().Time().Add(time.Since(state.AppliedAt))
		found := 0
		for i, reply := range replies {
			if reservation := state.Ledger.Reservation(reply.ID).Reservation; reservation != nil {
				requests[i] = RequestOf(reservation)
				found++
			}
		}
		return found == len(replies)
	})
	if err != nil {
		return nil, err
	}
	readings := make([]provider.Reading, len(replies))
	for i, reply := range replies {
		requests[i].ServiceTier, requests[i].Received = reply.ServiceTier, now
		readings[i] = reader.Read(requests[i], reply.Status, reply.Header, reply.Body)
	}
	return readings, nil
}

// RequestOf returns the facts about a reservation's request that reader.Read needs.
func RequestOf(r *quota.Reservation) reader.Request {
	uncached := r.Estimate.InputTokens - r.Estimate.CachedInputTokens
	return reader.Request{Provider: r.Provider, Model: r.Model, InputTokens: uncached}
}

// CompleteReport fills in a caller's usage report from the provider's reply. It keeps the counts that the caller
// stated, and clamps the reply's counts to fit them, so a report that passed [quota.Op.Check] still does. The report's
// failure must not be [quota.NotSent].
func CompleteReport(report *quota.Report, reading provider.Reading) {
	statesOutput := report.OutputTokens != nil
	if reading.Usage != nil {
		mergeUsage(report, *reading.Usage)
	}
	lacksOutput := reading.Usage == nil || reading.Usage.Output == nil
	if !statesOutput && (reading.Cut || reading.Class == provider.OK && lacksOutput) {
		report.OutputUnseen = true
	}
	report.Details = mergeDetails(report.Details, reading.Details)
	report.Failure = cmp.Or(report.Failure, failureOf(reading))
	report.Reply = &quota.Reply{
		Class:     quota.Class(reading.Class),
		Wait:      min(max(0, quota.Millis(reading.RetryAfter.Milliseconds())), quota.MaxPause),
		Daily:     reading.Daily,
		RequestID: reading.RequestID,
		Gauges:    gaugesOf(reading.Limits),
	}
	switch {
	case reading.Isolated: // Like an invalid request, this failure says nothing about other calls.
		report.Reply = &quota.Reply{Class: quota.ClassInvalid, RequestID: reading.RequestID}
	case reading.Class == provider.ServerError:
		report.Reply.Wait = 0 // One bad request can cause a 5xx, so its Retry-After must not block other calls.
	}
}

// mergeDetails returns the reply's details, with the cost and whatever else the caller has stated in their place.
func mergeDetails(said, read *billing.Details) *billing.Details {
	if said == nil || read == nil {
		return cmp.Or(said, read)
	}
	merged := *read
	merged.Stated, merged.Model = cmp.Or(said.Stated, read.Stated), cmp.Or(said.Model, read.Model)
	merged.Service.Tier = cmp.Or(said.Service.Tier, read.Service.Tier)
	merged.Service.Region = cmp.Or(said.Service.Region, read.Service.Region)
	if len(said.Items) > 0 {
		merged.Items = said.Items
	}
	return &merged
}

func mergeUsage(r *quota.Report, used provider.Usage) {
	if r.OutputTokens == nil && used.Output != nil {
		r.OutputTokens = new(clamp(*used.Output, quota.MaxTokens))
	}
	statedCache := r.CachedInputTokens + r.CacheWriteTokens
	if r.InputTokens == nil && used.Input != nil && statedCache <= quota.MaxTokens {
		r.InputTokens = new(max(clamp(*used.Input, quota.MaxTokens), statedCache))
	}
	input := *cmp.Or(r.InputTokens, new(int64(quota.MaxTokens)))
	// Cache writes cost the most, so if the counts exceed the input, cache reads are cut first.
	r.CacheWriteTokens = cmp.Or(r.CacheWriteTokens, clamp(used.CacheWrite, input-r.CachedInputTokens))
	r.CacheWrite1hTokens = cmp.Or(r.CacheWrite1hTokens, clamp(used.CacheWrite1h, r.CacheWriteTokens))
	r.CachedInputTokens = cmp.Or(r.CachedInputTokens, clamp(used.CachedInput, input-r.CacheWriteTokens))
}

func clamp(count, most int64) int64 { return max(0, min(count, most)) }

// failureOf returns the failure that decides the charge. A stream that broke off may be billed for more than it
// showed, so it costs at least its estimate. A call that the provider refused costs only a request.
func failureOf(reading provider.Reading) quota.Failure {
	switch {
	case reading.Class == provider.OK && reading.Cut:
		return quota.Cancelled
	case reading.Class == provider.OK:
		return ""
	case reading.Cut && (reading.OutputBytes > 0 || reading.Usage != nil):
		return quota.Connection
	default:
		return quota.ErrorReply
	}
}

var resources = map[provider.Dimension]quota.Resource{
	provider.Requests:     quota.Requests,
	provider.Tokens:       quota.Tokens,
	provider.InputTokens:  quota.InputTokens,
	provider.OutputTokens: quota.OutputTokens,
}

var limitKinds = quota.Kinds()

// gaugesOf converts the rate-limit headers that correspond to a quota.Kind. It drops values that are out of range or
// inconsistent, because the ledger would refuse the whole settle for them.
func gaugesOf(reported []provider.LimitStatus) (gauges []quota.Gauge) {
	for _, g := range reported {
		i := slices.IndexFunc(limitKinds, func(k quota.Kind) bool {
			return k.Resource() == resources[g.Dimension] && k.Period().Duration() == g.Period
		})
		inRange := min(g.Limit, g.Remaining, g.Step) >= 0 && max(g.Limit, g.Remaining, g.Step) <= quota.MaxCount
		isConsistent := g.Limit == 0 || g.Remaining <= g.Limit
		if i >= 0 && inRange && isConsistent && !g.Derived && len(gauges) < quota.MaxGauges {
			gauge := quota.Gauge{Kind: limitKinds[i], Limit: g.Limit, Remaining: g.Remaining, Rounding: g.Step}
			gauges = append(gauges, gauge)
		}
	}
	return gauges
}
