package client

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/quorate/quorate/api/wire"
)

// result is a [wire.Result] that holds its reservation, which is empty beside a problem.
type result struct {
	reservation wire.Reservation
	problem     *wire.Problem
}

// decodeResults reads the reply to a batch of n operations.
func decodeResults(body []byte, n int) ([]result, error) {
	results := make([]result, n)
	if scanResults(body, results) {
		return results, nil
	}
	var reply wire.BatchReply
	if err := json.Unmarshal(body, &reply); err != nil {
		return nil, err
	}
	if len(reply.Results) != n {
		return nil, fmt.Errorf("the reply has %d results for %d operations", len(reply.Results), n)
	}
	for i, read := range reply.Results {
		if !results[i].set(read) {
			return nil, fmt.Errorf("result %d is neither a reservation nor a problem", i)
		}
	}
	return results, nil
}

func (r *result) set(read wire.Result) bool {
	if *r = (result{problem: read.Problem}); read.Reservation != nil {
		r.reservation = *read.Reservation
	}
	return r.problem != nil || r.reservation.State != ""
}

// scanResults reads a reply as a node writes it, in one pass. It reports false for any other.
func scanResults(body []byte, into []result) bool {
	s := scanner{rest: body}
	s.expect(`{"results":[`)
	for i := 0; i < len(into) && !s.failed; i++ {
		if i > 0 {
			s.expect(",")
		}
		if start := s.rest; !s.failed && !s.reservation(&into[i].reservation) {
			s.rest, s.failed = start, false
			s.unusual(&into[i])
		}
	}
	s.expect("]}")
	return !s.failed && len(bytes.TrimLeft(s.rest, " \t\r\n")) == 0
}

// unusual leaves a problem, an escape or a field of a later version to the standard decoder.
func (s *scanner) unusual(into *result) {
	var read wire.Result
	decoder := json.NewDecoder(bytes.NewReader(s.rest))
	s.failed = decoder.Decode(&read) != nil || !into.set(read)
	s.rest = s.rest[decoder.InputOffset():]
}

func (s *scanner) reservation(r *wire.Reservation) bool {
	for s.expect("{"); !s.failed; {
		s.reservationField(r, s.key())
		if !s.skip(",") {
			break
		}
	}
	s.expect("}")
	return !s.failed && r.State != ""
}

func (s *scanner) reservationField(r *wire.Reservation, key []byte) {
	switch string(key) {
	case "id":
		r.ID = string(s.text())
	case "state":
		r.State = wire.State(s.name())
	case "agent":
		r.Agent = s.name()
	case "run":
		r.Run = s.name()
	case "target":
		r.Target = s.name()
	case "provider":
		r.Provider = s.name()
	case "model":
		r.Model = s.name()
	case "tier":
		r.Tier = int(s.count())
	case "pools":
		r.Pools = s.names()
	case "input_tokens":
		r.InputTokens = s.count()
	case "output_tokens":
		r.OutputTokens = s.count()
	case "max_output_tokens":
		r.MaxOutputTokens = s.count()
	case "cached_input_tokens":
		r.CachedInputTokens = s.count()
	case "usd":
		r.USD = s.money()
	case "granted_at":
		r.GrantedAt = s.instant()
	case "expires_at":
		r.ExpiresAt = s.instant()
	case "expires_in_ms":
		r.ExpiresInMillis = s.count()
	case "index":
		r.Index = uint64(s.count())
	case "usage":
		s.failed = s.failed || r.Usage != nil
		r.Usage = s.usage()
	case "outcome":
		s.failed = s.failed || r.Outcome != nil
		r.Outcome = s.outcome()
	default:
		s.failed = true
	}
}

func (s *scanner) usage() *wire.Usage {
	u := new(wire.Usage)
	for s.expect("{"); !s.failed; {
		switch string(s.key()) {
		case "input_tokens":
			u.InputTokens = s.count()
		case "output_tokens":
			u.OutputTokens = s.count()
		case "cached_input_tokens":
			u.CachedInputTokens = s.count()
		case "cache_write_tokens":
			u.CacheWriteTokens = s.count()
		case "cache_write_1h_tokens":
			u.CacheWrite1hTokens = s.count()
		case "usd":
			u.USD = s.money()
		case "failure":
			u.Failure = wire.Failure(s.name())
		case "assumed":
			u.Assumed = s.flag()
		case "prediction":
			u.Prediction = wire.Prediction(s.name())
		case "rewritten_tokens":
			u.RewrittenTokens = s.count()
		default:
			s.failed = true
		}
		if !s.skip(",") {
			break
		}
	}
	s.expect("}")
	return u
}

func (s *scanner) outcome() *wire.Outcome {
	o := new(wire.Outcome)
	s.expect(`{"class":`)
	o.Class = wire.Class(s.name())
	s.expect(`,"retryable":`)
	o.Retryable = s.flag()
	if s.skip(`,"retry_after_ms":`) {
		o.RetryAfterMillis = s.count()
	}
	s.expect("}")
	return o
}
