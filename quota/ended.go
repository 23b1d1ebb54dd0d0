package quota

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/quorate/quorate/quota/internal/ids"
)

// An ended call's record stores these by position, so the lists only grow.
var (
	endedStates = []State{Settled, Released, Expired}
	failures    = []Failure{"", NotSent, Timeout, Connection, Cancelled, ErrorReply}
)

var errDamagedRecord = errors.New("the record of an ended call is damaged")

// pack shrinks an ended call to what a repeated step or a late settle needs.
func (c *call) pack(now Instant) ids.Record {
	record := ids.Record{ID: c.ID, Since: int64(now), Until: int64(now.Add(endedKeep))}
	body := appendInts(make([]byte, 0, 96), int64(slices.Index(endedStates, c.State)))
	body = binary.AppendUvarint(body, c.Index)
	if c.terms != nil {
		record.Shared = c.terms.packed
		body = binary.AppendUvarint(body, c.Fingerprint)
		body = append(appendInts(body, int64(len(c.Agent))), c.Agent...)
		body = append(appendInts(body, int64(len(c.Run))), c.Run...)
		body = appendInts(body, c.Estimate.InputTokens, c.Estimate.OutputTokens, c.Estimate.MaxOutputTokens,
			int64(now.Sub(c.GrantedAt)), int64(now.Sub(c.RenewedAt)), int64(c.TTL))
	}
	if u := c.usage; u != nil {
		var assumed int64
		if u.Assumed {
			assumed = 1
		}
		body = appendInts(body, u.InputTokens, u.OutputTokens, u.CachedInputTokens, u.CacheWriteTokens,
			u.CacheWrite1hTokens, int64(u.Cost), int64(slices.Index(failures, u.Failure)), assumed)
	}
	if c.State == Expired {
		// Its caller may have sent it all the same, and must be able to settle.
		record.Firm, record.Until = true, int64(now.Add(max(endedKeep, c.terms.MaxCall)))
	}
	record.Body = body
	return record
}

// unpack reverses pack, but for the terms, which are the record's shared part.
func unpack(record ids.Record) (*call, error) {
	r := ids.Reader{Rest: record.Body}
	c := &call{ID: record.ID, State: pick(&r, endedStates), Index: r.Uint()}
	if record.Shared != "" {
		c.Fingerprint, c.Agent, c.Run = r.Uint(), string(r.Bytes()), string(r.Bytes())
		c.Estimate = Estimate{InputTokens: r.Int(), OutputTokens: r.Int(), MaxOutputTokens: r.Int()}
		c.GrantedAt, c.RenewedAt = Instant(record.Since-r.Int()), Instant(record.Since-r.Int())
		c.TTL = Millis(r.Int())
	}
	if c.State == Settled {
		c.usage = &Usage{
			InputTokens: r.Int(), OutputTokens: r.Int(), CachedInputTokens: r.Int(), CacheWriteTokens: r.Int(),
			CacheWrite1hTokens: r.Int(), Cost: Money(r.Int()), Failure: pick(&r, failures), Assumed: r.Int() == 1,
		}
	}
	if r.Failed || len(r.Rest) > 0 || !c.Estimate.valid() || record.Shared == "" && c.State != Released {
		return nil, errDamagedRecord
	}
	return c, nil
}

// mustUnpack reads a record that pack wrote or that Restore has checked.
func mustUnpack(record ids.Record) *call {
	c, err := unpack(record)
	if err == nil && record.Shared != "" {
		c.terms, err = unpackTerms(record.Shared)
	}
	if err != nil {
		panic(fmt.Sprintf("quota: memory is corrupt at id %q: %v", record.ID, err))
	}
	return c
}

func appendInts(buf []byte, values ...int64) []byte {
	for _, v := range values {
		buf = binary.AppendUvarint(buf, uint64(v))
	}
	return buf
}

func pick[T ~string](r *ids.Reader, options []T) T {
	i := r.Int()
	if i >= int64(len(options)) {
		r.Failed = true
		return ""
	}
	return options[i]
}
