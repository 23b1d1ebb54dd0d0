package mock

import (
	"fmt"
	"time"
)

// Call is one request to the model, and how it will turn out.
type Call struct {
	Input, Output, MaxOutput int64
	Latency                  time.Duration
	Cached, CacheWrite       int64  // parts of Input
	Reasoning                int64  // part of Output
	Key                      string // checked by the provider's Account
	Stream                   bool

	// FirstEvent is the part of Latency that passes before the reply begins.
	FirstEvent time.Duration
	// CacheWrite1h is the part of CacheWrite that is kept for an hour.
	CacheWrite1h int64
	// Tier and Region are the service that the call gets from a provider with a Listing, and are otherwise empty.
	Tier, Region string
	// Searches counts the web searches that the provider runs. SearchInput is the part of Input that they cause.
	Searches, SearchInput int64
	// Blocks is the prompt, for a provider with Caching. That provider then works out Cached, CacheWrite
	// and CacheWrite1h itself, and raises Input to the sum of the blocks.
	Blocks     []Block
	cacheRules cacheRules // set for a call that came over HTTP

	outputWeight int64 // as in Config
	cutShort     bool  // the output quota ran out before the answer ended
}

// cutTo returns the call as it turns out if the output quota has only so many tokens left.
func (c Call) cutTo(left int64) Call {
	if c.Output > max(1, left) {
		c = c.upTo(max(1, left))
		c.cutShort = true
	}
	return c
}

// upTo returns the call as if it had been cut off after output tokens.
func (c Call) upTo(output int64) Call {
	c.Output, c.Reasoning = output, min(c.Reasoning, output)
	return c
}

// Load is an amount of requests and tokens, as a provider's limits count them.
type Load struct{ Requests, Input, Output int64 }

func (l Load) tokens() int64 { return l.Input + l.Output }

// Counting is a provider's rule for what a call counts against its token limits.
type Counting string

// The counting rules. The zero Counting means the Dialect's rule, or PlainCounting without a Dialect.
const (
	PlainCounting     Counting = "plain"     // input and output, on arrival
	OpenAICounting    Counting = "openai"    // input and Call.MaxOutput, on arrival; nothing is refunded
	GroqCounting      Counting = "groq"      // as OpenAI, but cached input is free
	AnthropicCounting Counting = "anthropic" // uncached input on arrival, and the output when the call ends
	MistralCounting   Counting = "mistral"   // as Anthropic, but cached input counts
	GeminiCounting    Counting = "gemini"    // input alone
	BedrockCounting   Counting = "bedrock"   // as OpenAI on arrival; corrected to uncached input and output at the end
	// MantleCounting takes uncached input and Call.MaxOutput from the input quota, and returns what the output did not
	// use. A reply is cut short where the output quota ends.
	MantleCounting Counting = "mantle"
)

// costs returns what the limits are charged when call arrives, and the final charge once it has ended. generated is the
// number of output tokens that it produced.
func (c Counting) costs(call Call, generated int64) (onArrival, inAll Load) {
	uncached, ceiling := call.Input-call.Cached, max(call.MaxOutput, call.Output)
	switch c {
	case PlainCounting:
		return Load{1, call.Input, call.Output}, Load{1, call.Input, call.Output}
	case OpenAICounting:
		return Load{1, call.Input, ceiling}, Load{1, call.Input, ceiling}
	case GroqCounting:
		return Load{1, uncached, ceiling}, Load{1, uncached, ceiling}
	case AnthropicCounting:
		return Load{1, uncached, 0}, Load{1, uncached, generated}
	case MistralCounting:
		return Load{1, call.Input, 0}, Load{1, call.Input, generated}
	case GeminiCounting:
		return Load{1, call.Input, 0}, Load{1, call.Input, 0}
	case BedrockCounting:
		return Load{1, call.Input, ceiling}, Load{1, uncached, generated * max(1, call.outputWeight)}
	case MantleCounting:
		return Load{1, uncached + ceiling, 0}, Load{1, uncached + generated, generated}
	}
	panic(fmt.Sprintf("mock: unknown counting %q", c))
}

// Failure is a way for a call to fail. Each Dialect maps it to a status and an error body.
type Failure string

// These are the ways in which a call can fail.
const (
	Limited     Failure = "limited"   // a rate limit that waiting will clear
	TooLarge    Failure = "too large" // the call alone exceeds a whole limit, so waiting cannot help
	NoCredit    Failure = "no credit"
	BadKey      Failure = "bad key"
	Overloaded  Failure = "overloaded"
	ServerError Failure = "server error"
	Invalid     Failure = "invalid"
	TooLong     Failure = "too long" // the prompt exceeds the model's context window
	NotFound    Failure = "not found"
	Hang        Failure = "hang" // for SetOutage only: no reply until the outage ends
)

func (f Failure) Error() string { return "the provider failed the call: " + string(f) }

// RateLimited is a 429. The refused call has cost nothing.
type RateLimited struct {
	Limit      string        // rpm, rpd, tpm, input_tpm, output_tpm or concurrency
	RetryAfter time.Duration // 0 if the call is larger than the limit itself
}

func (e *RateLimited) Error() string {
	if e.RetryAfter == 0 {
		return "429: the call is larger than the " + e.Limit + " limit"
	}
	return fmt.Sprintf("429: %s limit reached; retry after %v", e.Limit, e.RetryAfter)
}

// A refusal is a Failure together with the details that a dialect may put in its error reply.
type refusal struct {
	kind         Failure
	model        string
	code, reason string // if set, these replace the dialect's usual code and message
	inStream     bool   // the reply has begun, so the error is an event

	// These describe the limit that refused the call, and are zero for other failures.
	limit                 string
	size, used, requested int64
	wait                  time.Duration
	hintless              bool // the reply does not give the wait
}

func (r *refusal) err() error {
	if r.limit == "" {
		return r.kind
	}
	return &RateLimited{r.limit, r.wait}
}

func (r *refusal) hinted() bool { return r.wait > 0 && !r.hintless }
