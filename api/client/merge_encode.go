package client

import (
	"strconv"

	"github.com/quorate/quorate/api/wire"
)

// object is an operation of a batch as it is being written. It says what [wire.Op] would, without
// the reflection and the second scan that would be much of a merged step's cost.
type object []byte

func beginOp(buffer []byte, verb wire.Verb, id string) object {
	return object(append(append(append(buffer, `{"op":"`...), verb...), '"')).text("id", id)
}

func (o object) end() []byte { return append(o, '}') }

func (o object) key(name string) object { return append(append(append(o, `,"`...), name...), `":`...) }

func (o object) text(name, value string) object {
	if value == "" {
		return o
	}
	for i := range len(value) {
		if !isPlain(value[i]) {
			return append(o.key(name), encode(value)...)
		}
	}
	return append(append(append(o.key(name), '"'), value...), '"')
}

// isPlain reports whether a byte stands for itself in a JSON string.
func isPlain(b byte) bool { return ' ' <= b && b <= '~' && b != '"' && b != '\\' }

func (o object) stated(name string, value *int64) object {
	if value == nil {
		return o
	}
	return strconv.AppendInt(o.key(name), *value, 10)
}

func (o object) count(name string, value int64) object {
	if value == 0 {
		return o
	}
	return o.stated(name, &value)
}

func (o object) flag(name string, value bool) object {
	if !value {
		return o
	}
	return append(o.key(name), "true"...)
}

// reserveOp leaves the wait out, as a plain batch has none.
func reserveOp(buffer []byte, r *wire.ReserveRequest) []byte {
	return beginOp(buffer, wire.Reserve, r.ID).
		text("agent", r.Agent).
		text("route", r.Route).
		stated("input_tokens", r.InputTokens).
		stated("cached_input_tokens", r.CachedInputTokens).
		count("output_tokens", r.OutputTokens).
		stated("max_output_tokens", r.MaxOutputTokens).
		count("ttl_ms", r.TTLMillis).
		flag("start", r.Start).
		text("priority", string(r.Priority)).
		count("max_tier", int64(r.MaxTier)).
		text("region", r.Region).
		text("run", r.Run).
		count("attempt", int64(r.Attempt)).
		text("request_hash", r.RequestHash).
		text("session", r.Session).
		flag("pin", r.Pin).
		text("format", r.Format).
		end()
}

func extendOp(buffer []byte, id string, r wire.ExtendRequest) []byte {
	return beginOp(buffer, wire.Extend, id).
		count("ttl_ms", r.TTLMillis).
		stated("input_tokens", r.InputTokens).
		count("cached_input_tokens", r.CachedInputTokens).
		count("cache_write_tokens", r.CacheWriteTokens).
		count("cache_write_1h_tokens", r.CacheWrite1hTokens).
		end()
}

func settleOp(buffer []byte, id string, r *wire.SettleRequest) []byte {
	o := beginOp(buffer, wire.Settle, id).
		stated("input_tokens", r.InputTokens).
		stated("output_tokens", r.OutputTokens).
		count("cached_input_tokens", r.CachedInputTokens).
		count("cache_write_tokens", r.CacheWriteTokens).
		count("cache_write_1h_tokens", r.CacheWrite1hTokens).
		text("failure", string(r.Failure))
	if r.Response != nil {
		o = append(o.key("response"), encode(r.Response)...)
	}
	return o.end()
}
