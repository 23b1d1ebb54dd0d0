package client

import (
	"bytes"
	"encoding/json"
	"hash/maphash"
	"slices"
	"sync/atomic"
	"time"

	"github.com/quorate/quorate/api/wire"
)

const (
	// Anthropic keeps a prefix for cacheLifetime from the start of the request that last used it, and
	// looks for one within lookbackBlocks of each breakpoint.
	cacheLifetime  = 5 * time.Minute
	lookbackBlocks = 20
	// prefixSlots bounds the prefixes that one transport remembers.
	prefixSlots = 1 << 15
)

var prefixSeed = maphash.MakeSeed()

// prefix is a request in Anthropic's format, from its start to the end of one block.
type prefix struct {
	hash   uint64
	tokens int64
	// lifetime is 0 unless the block is a cache breakpoint.
	lifetime time.Duration
}

type cacheControl struct {
	TTL string `json:"ttl"`
}

func (c *cacheControl) lifetime() time.Duration {
	switch {
	case c == nil:
		return 0
	case c.TTL == "1h":
		return time.Hour
	default:
		return cacheLifetime
	}
}

// prefixes returns one for each block of the request, or none if it has no cache breakpoint.
func (p *prompt) prefixes() (all []prefix) {
	var request struct {
		CacheControl  *cacheControl `json:"cache_control"`
		Tools, System blocks
		Messages      []struct{ Content blocks }
	}
	if !bytes.Contains(p.body, []byte(`"cache_control"`)) || json.Unmarshal(p.body, &request) != nil {
		return nil
	}
	content := slices.Concat(request.Tools, request.System)
	for _, message := range request.Messages {
		content = append(content, message.Content...)
	}
	var hash maphash.Hash
	hash.SetSeed(prefixSeed)
	hash.WriteString(p.model)
	var tokens int64
	for i, block := range content {
		// Each turn moves the breakpoints, which changes nothing of what is cached.
		var control *cacheControl
		_ = json.Unmarshal(block["cache_control"], &control) // It stays nil if the block has none.
		delete(block, "cache_control")
		if control == nil && i == len(content)-1 {
			control = request.CacheControl
		}
		text := encode(block)
		hash.Write(text)
		tokens += tokensIn(text)
		all = append(all, prefix{hash.Sum64(), tokens, control.lifetime()})
	}
	if !slices.ContainsFunc(all, func(p prefix) bool { return p.lifetime > 0 }) {
		return nil
	}
	return all
}

// blocks is a list of content blocks. A string is short for one block of text.
type blocks []map[string]json.RawMessage

// UnmarshalJSON reads either form.
func (b *blocks) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		*b = blocks{{"type": json.RawMessage(`"text"`), "text": bytes.Clone(data)}}
		return nil
	}
	return json.Unmarshal(data, (*[]map[string]json.RawMessage)(b))
}

// cachedPrefixes remembers what the provider has cached, as hashes. A prefix takes the slot of any
// other that it meets, which is then predicted to miss.
type cachedPrefixes [prefixSlots]atomic.Pointer[cachedPrefix]

type cachedPrefix struct {
	hash    uint64
	expires time.Time
}

// store notes the breakpoints of a request that was sent at the given time.
func (c *cachedPrefixes) store(prefixes []prefix, sent time.Time) {
	for _, p := range prefixes {
		if p.lifetime > 0 {
			c[p.hash%prefixSlots].Store(&cachedPrefix{p.hash, sent.Add(p.lifetime)})
		}
	}
}

// predict returns how much of a request's input the provider is expected to read from its cache.
func (c *cachedPrefixes) predict(prefixes []prefix, input int64) int64 {
	reach := 0
	for _, p := range slices.Backward(prefixes) {
		if p.lifetime > 0 {
			reach = lookbackBlocks
		}
		known := c[p.hash%prefixSlots].Load()
		if reach > 0 && known != nil && known.hash == p.hash && time.Now().Before(known.expires) {
			return int64(float64(input) * (float64(p.tokens) / float64(prefixes[len(prefixes)-1].tokens)))
		}
		reach--
	}
	return 0
}

// statedInput reads the usage of Anthropic's message, or of the event that begins one. Its
// input_tokens leaves the cache counts out. The result has no InputTokens if the frame states none.
func statedInput(data []byte) wire.ExtendRequest {
	type usage struct {
		Input    int64 `json:"input_tokens"`
		Reads    int64 `json:"cache_read_input_tokens"`
		Writes   int64 `json:"cache_creation_input_tokens"`
		Creation struct {
			Hour int64 `json:"ephemeral_1h_input_tokens"`
		} `json:"cache_creation"`
	}
	var frame struct {
		Type    string
		Usage   usage
		Message struct{ Usage usage }
	}
	if json.Unmarshal(data, &frame) != nil {
		return wire.ExtendRequest{}
	}
	u := frame.Message.Usage
	if frame.Type == "message" {
		u = frame.Usage
	}
	input := u.Input + u.Reads + u.Writes
	if input == 0 {
		return wire.ExtendRequest{}
	}
	return wire.ExtendRequest{
		InputTokens: &input, CachedInputTokens: u.Reads, CacheWriteTokens: u.Writes, CacheWrite1hTokens: u.Creation.Hour,
	}
}
