package api

import (
	"cmp"
	"slices"

	"github.com/cespare/xxhash/v2"
	"github.com/tidwall/gjson"

	"github.com/quorate/quorate/api/convert"
	"github.com/quorate/quorate/api/handler"
	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/provider/billing"
	"github.com/quorate/quorate/provider/registry"
	"github.com/quorate/quorate/quota"
)

// This file maps the JSON of a reservation to the ledger's types, in both directions. A new field of a reservation
// goes here, in package wire and in openapi.json, and nowhere else in the API.

// maxOrdinal bounds max_tier and attempt.
const maxOrdinal = 1_000_000

var cacheCountFields = []string{"cached_input_tokens", "cache_write_tokens", "cache_write_1h_tokens"}

// opBody receives the JSON fields of one operation. Each verb uses only some of them.
type opBody struct {
	id      string
	wait    *quota.Millis
	request quota.Request
	ttl     quota.Millis
	input   quota.Input
	report  quota.Report
	details billing.Details
	// response is the provider's reply that a settle passes on, still as JSON.
	response gjson.Result
}

// fields returns the JSON fields of a verb, with readers that store into b. They check only types and ranges. The
// ledger checks names, and that the fields are consistent with each other.
func (b *opBody) fields(verb quota.Verb) []field {
	wait := field{"wait_ms", optionalCount(&b.wait, quota.MaxWait)}
	switch verb {
	case quota.Reserve:
		r := &b.request
		return []field{
			{"id", nonEmptyText(&b.id)},
			{"agent", text(&r.Agent)},
			{"route", text(&r.Route)},
			{"input_tokens", optionalCount(&r.InputTokens, quota.MaxTokens)},
			{"cached_input_tokens", optionalCount(&r.CachedInputTokens, quota.MaxTokens)},
			{"output_tokens", tokens(&r.OutputTokens)},
			{"max_output_tokens", optionalCount(&r.MaxOutputTokens, quota.MaxTokens)},
			{"ttl_ms", count(&r.TTL, 1, quota.MaxLease)},
			{"start", boolean(&r.Start)},
			{"priority", choice(&r.Priority, quota.Critical, quota.High, quota.Normal, quota.Low)},
			{"max_tier", count(&r.MaxTier, 1, maxOrdinal)},
			{"region", text(&r.Region)},
			{"run", text(&r.Run)},
			{"labels", labelPairs(&r.Labels)},
			{"attempt", count(&r.Attempt, 0, maxOrdinal)},
			{"request_hash", hashedText(&r.Hash)},
			{"format", choice(&r.Format, registry.FormatNames[quota.Format]()...)},
			wait,
			{"session", text(&r.Session)},
			{"pin", boolean(&r.Pin)},
			{"model", billingName(&r.Model)},
			{"usd", dollars(&r.USD)},
			{"service_tier", serviceName(&r.ServiceTier)},
			{"bounds", bounds(&r.Bounds)},
		}
	case quota.Start:
		return []field{wait}
	case quota.Extend:
		return []field{
			{"ttl_ms", count(&b.ttl, 1, quota.MaxLease)},
			{"input_tokens", tokens(&b.input.InputTokens)},
			{"cached_input_tokens", tokens(&b.input.CachedInputTokens)},
			{"cache_write_tokens", tokens(&b.input.CacheWriteTokens)},
			{"cache_write_1h_tokens", tokens(&b.input.CacheWrite1hTokens)},
		}
	case quota.Settle:
		r := &b.report
		failures := []quota.Failure{quota.NotSent, quota.Unreachable, quota.Timeout, quota.Connection, quota.Cancelled}
		return []field{
			{"input_tokens", optionalCount(&r.InputTokens, quota.MaxTokens)},
			{"output_tokens", optionalCount(&r.OutputTokens, quota.MaxTokens)},
			{"cached_input_tokens", tokens(&r.CachedInputTokens)},
			{"cache_write_tokens", tokens(&r.CacheWriteTokens)},
			{"cache_write_1h_tokens", tokens(&r.CacheWrite1hTokens)},
			{"usd", dollars(&b.details.Stated)},
			{"model", billingName(&b.details.Model)},
			{"service_tier", serviceName(&b.details.Service.Tier)},
			{"service_region", serviceName(&b.details.Service.Region)},
			{"items", listOf(&b.details.Items, billing.MaxItems, usedQuantity)},
			{"failure", choice(&r.Failure, failures...)},
			{"response", rawValue(&b.response)},
		}
	default:
		return nil
	}
}

func tokens(into *int64) valueReader { return count(into, 0, quota.MaxTokens) }

// hashedText stores the hash of a string, or 0 for an empty one.
func hashedText(into *uint64) valueReader {
	return func(value gjson.Result) error {
		err := text(new(string))(value)
		if err == nil && value.Str != "" {
			*into = xxhash.Sum64String(value.Str)
		}
		return err
	}
}

// read parses object with fields, which must come from b.fields, and appends the operation to batch.
func (b *opBody) read(batch *opBatch, verb quota.Verb, object gjson.Result, fields []field) *wire.Problem {
	problem := readFields(object, fields)
	op := quota.Op{Verb: verb, ID: b.id, TTL: b.ttl}
	switch {
	case problem != nil:
	case verb == quota.Reserve:
		op.Request = new(b.request)
		problem = mergeServiceTier(op.Request)
	case verb == quota.Settle:
		op.Report = new(b.report)
		problem = attachDetails(op.Report, b.details)
		if problem == nil && b.response.Exists() {
			problem = batch.addResponse(op, object, b.response)
		}
	case verb == quota.Extend && hasAnyField(object, "input_tokens"):
		op.Input = new(b.input)
	case verb == quota.Extend && hasAnyField(object, cacheCountFields...):
		problem = missingField("input_tokens", "the cache counts are parts of it, so give the whole input too")
	}
	if problem != nil {
		problem.ID = handler.Clip(cmp.Or(b.id, object.Get("id").Str))
		return problem
	}
	batch.Ops = append(batch.Ops, op)
	batch.newerField = cmp.Or(batch.newerField, b.newerField())
	return nil
}

// hasAnyField reports whether object has a value other than null for any of the names.
func hasAnyField(object gjson.Result, names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return object.Get(name).Type != gjson.Null })
}

// wireResult converts the result of the operation with this id. now is the ledger's time, for ExpiresInMillis.
func wireResult(result quota.Result, id string, now quota.Instant) wire.Result {
	if result.Refusal == nil {
		return wire.Result{Reservation: new(wireReservation(result.Reservation, now))}
	}
	problem := handler.Refused(result.Refusal)
	problem.ID = cmp.Or(problem.ID, handler.Clip(id))
	return wire.Result{Problem: problem}
}

func wireReservation(r *quota.Reservation, now quota.Instant) wire.Reservation {
	usd := func(amount quota.Money) *wire.USD {
		if !r.Priced {
			return nil // An unknown cost is left out, rather than called 0.
		}
		return new(wire.USD(amount))
	}
	out := wire.Reservation{
		ID:                r.ID,
		State:             wire.State(r.State),
		Agent:             r.Agent,
		Run:               r.Run,
		Labels:            r.Labels.Map(),
		Target:            r.Target,
		Provider:          r.Provider,
		Model:             r.Model,
		Tier:              r.Tier,
		Pools:             r.Pools,
		InputTokens:       r.Estimate.InputTokens,
		OutputTokens:      r.Estimate.OutputTokens,
		MaxOutputTokens:   r.Estimate.MaxOutputTokens,
		CachedInputTokens: r.Estimate.CachedInputTokens,
		USD:               usd(r.Ceiling),
		Budgeted:          r.Estimate.Budgeted,
		OutputLowered:     r.Estimate.Shortened,
		StandardTier:      r.Estimate.StandardTier,
		ToolsOnce:         r.Estimate.ToolsOnce,
		GrantedAt:         convert.Time(r.GrantedAt),
		ExpiresAt:         convert.Time(r.ExpiresAt),
		ExpiresInMillis:   int64(max(0, r.ExpiresAt.Sub(now))),
		Index:             r.Index,
	}
	if job := r.Job; job != nil {
		out.Job = &wire.Job{ID: job.ID, Kind: wire.JobKind(job.Kind), ProviderID: job.ObjectID, Requests: job.Requests}
	}
	if used := r.Usage; used != nil {
		out.Usage = &wire.Usage{
			InputTokens:        used.InputTokens,
			OutputTokens:       used.OutputTokens,
			CachedInputTokens:  used.CachedInputTokens,
			CacheWriteTokens:   used.CacheWriteTokens,
			CacheWrite1hTokens: used.CacheWrite1hTokens,
			USD:                usd(used.Cost),
			Items:              convert.Items(r.Items()),
			Failure:            wire.Failure(used.Failure),
			Assumed:            used.Assumed,
			Prediction:         convert.Prediction(used.Prediction),
			RewrittenTokens:    used.RewrittenTokens,
		}
	}
	return out
}
