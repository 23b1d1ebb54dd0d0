package api

import (
	"encoding/json"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/quorate/quorate/api/wire"
)

// replyBuffers are for replies that hold reservations, of which a batch bounds the size.
var replyBuffers = sync.Pool{New: func() any { return new([]byte) }}

// appendReservation writes what encoding/json would, without reflection. Every step is answered with one.
func appendReservation(buf []byte, r *wire.Reservation) []byte {
	buf = appendString(append(buf, `{"id":`...), r.ID)
	buf = appendString(append(buf, `,"state":`...), string(r.State))
	buf = appendName(buf, `,"agent":`, r.Agent)
	buf = appendName(buf, `,"run":`, r.Run)
	buf = appendName(buf, `,"target":`, r.Target)
	buf = appendName(buf, `,"provider":`, r.Provider)
	buf = appendName(buf, `,"model":`, r.Model)
	buf = appendUnlessZero(buf, `,"tier":`, int64(r.Tier))
	if len(r.Pools) > 0 {
		buf = append(buf, `,"pools":[`...)
		for _, pool := range r.Pools {
			buf = append(appendString(buf, pool), ',')
		}
		buf[len(buf)-1] = ']'
	}
	buf = appendCount(buf, `,"input_tokens":`, r.InputTokens)
	buf = appendCount(buf, `,"output_tokens":`, r.OutputTokens)
	buf = appendCount(buf, `,"max_output_tokens":`, r.MaxOutputTokens)
	buf = appendUnlessZero(buf, `,"cached_input_tokens":`, r.CachedInputTokens)
	buf = appendMoney(buf, r.USD)
	buf = appendInstant(buf, `,"granted_at":`, r.GrantedAt)
	buf = appendInstant(buf, `,"expires_at":`, r.ExpiresAt)
	buf = appendUnlessZero(buf, `,"expires_in_ms":`, r.ExpiresInMillis)
	buf = strconv.AppendUint(append(buf, `,"index":`...), r.Index, 10)
	if r.Usage != nil {
		buf = appendUsage(append(buf, `,"usage":`...), r.Usage)
	}
	if o := r.Outcome; o != nil {
		buf = appendString(append(buf, `,"outcome":{"class":`...), string(o.Class))
		buf = strconv.AppendBool(append(buf, `,"retryable":`...), o.Retryable)
		buf = append(appendUnlessZero(buf, `,"retry_after_ms":`, o.RetryAfterMillis), '}')
	}
	return append(buf, '}')
}

func appendUsage(buf []byte, u *wire.Usage) []byte {
	buf = appendCount(buf, `{"input_tokens":`, u.InputTokens)
	buf = appendCount(buf, `,"output_tokens":`, u.OutputTokens)
	buf = appendUnlessZero(buf, `,"cached_input_tokens":`, u.CachedInputTokens)
	buf = appendUnlessZero(buf, `,"cache_write_tokens":`, u.CacheWriteTokens)
	buf = appendUnlessZero(buf, `,"cache_write_1h_tokens":`, u.CacheWrite1hTokens)
	buf = appendMoney(buf, u.USD)
	buf = appendName(buf, `,"failure":`, string(u.Failure))
	if u.Assumed {
		buf = append(buf, `,"assumed":true`...)
	}
	buf = appendName(buf, `,"prediction":`, string(u.Prediction))
	buf = appendUnlessZero(buf, `,"rewritten_tokens":`, u.RewrittenTokens)
	return append(buf, '}')
}

// appendString leaves all escaping to encoding/json.
func appendString(buf []byte, text string) []byte {
	for i := range len(text) {
		if c := text[i]; c < ' ' || c > '~' || c == '"' || c == '\\' || c == '<' || c == '>' || c == '&' {
			escaped, _ := json.Marshal(strings.Clone(text)) // Without the copy, every reservation would go to the heap.
			return append(buf, escaped...)
		}
	}
	return append(append(append(buf, '"'), text...), '"')
}

func appendName(buf []byte, key, name string) []byte {
	if name == "" {
		return buf
	}
	return appendString(append(buf, key...), name)
}

func appendCount(buf []byte, key string, n int64) []byte {
	return strconv.AppendInt(append(buf, key...), n, 10)
}

func appendUnlessZero(buf []byte, key string, n int64) []byte {
	if n == 0 {
		return buf
	}
	return appendCount(buf, key, n)
}

func appendMoney(buf []byte, amount *wire.USD) []byte {
	if amount == nil {
		return buf
	}
	return append(append(buf, `,"usd":`...), amount.String()...)
}

func appendInstant(buf []byte, key string, at time.Time) []byte {
	if at.IsZero() {
		return buf
	}
	return append(at.AppendFormat(append(append(buf, key...), '"'), time.RFC3339Nano), '"')
}
