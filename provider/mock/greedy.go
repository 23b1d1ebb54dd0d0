package mock

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

const (
	// unboundedSearches is how often a greedy model searches if the request sets no bound.
	unboundedSearches = 200
	// searchResultTokens is the size of one search's results.
	searchResultTokens = 8000
	// toolPromptTokens is the system prompt that Anthropic adds to a request with tools.
	toolPromptTokens = 346
	// shortAnswer is how many tokens a greedy model shows, where it need not show them all.
	shortAnswer = 64
)

// plannedCall returns how a request turns out, by its script and the provider's Config.
func (x *exchange) plannedCall(q parsedRequest) (Call, error) {
	config, c := x.provider.config, x.script.call(q)
	l := config.Listing
	if l == nil || q.endpoint.encoder.stream == nil {
		return x.addPromptBlocks(c, q)
	}
	if q.ceiling > l.MaxOutput {
		return c, fmt.Errorf("%s must be at most %d for %s", q.endpoint.ceilings[0], l.MaxOutput, config.Model)
	}
	c, err := config.withService(c, q)
	if err != nil {
		return c, err
	}
	c.Input = c.Input * l.TokenPercent / 100
	if q.endpoint.format == Anthropic && len(q.body.Get("tools").Array()) > 0 {
		c.Input += toolPromptTokens
	}
	if config.Greedy {
		return config.takeAll(c, q)
	}
	c, err = x.addPromptBlocks(c, q)
	for i := range c.Blocks {
		c.Blocks[i].Tokens = c.Blocks[i].Tokens * l.TokenPercent / 100
	}
	return c, err
}

// takeAll returns the call at the most that its request allows.
func (config Config) takeAll(c Call, q parsedRequest) (Call, error) {
	l := config.Listing
	c.MaxOutput = cmp.Or(q.ceiling, l.MaxOutput)
	c.Output, c.Reasoning = c.MaxOutput, 0
	if l.reasonsFor(q) {
		c.Reasoning = max(0, c.Output-shortAnswer)
	}
	room := l.Window - c.Output
	if q.storedFiles > 0 {
		c.Input = room
	}
	if c.Input > room {
		return c, fmt.Errorf("the prompt and the output limit exceed the context window of %d tokens", l.Window)
	}
	c.Searches = min(allowedSearches(q), (room-c.Input)/searchResultTokens)
	c.SearchInput = c.Searches * searchResultTokens
	if q.endpoint.format == Anthropic {
		// The model runs again after each search, and is billed again for the prompt and for all results so far.
		c.SearchInput = c.Searches*c.Input + c.SearchInput*(c.Searches+1)/2
	}
	c, err := config.writeCache(c, q)
	c.Input += c.SearchInput
	return c, err
}

func (l *Listing) reasonsFor(q parsedRequest) bool {
	switch {
	case q.endpoint.format == Anthropic && q.body.Get("thinking.type").Exists():
		return q.body.Get("thinking.type").Str != "disabled"
	case firstSet(q.body, "reasoning.effort", "reasoning_effort").Str == "none":
		return false
	}
	return l.Reasons
}

// allowedSearches returns how many web searches a request to the Messages or the Responses API allows.
func allowedSearches(q parsedRequest) int64 {
	tools := q.body.Get("tools").Array()
	i := slices.IndexFunc(tools, func(tool gjson.Result) bool {
		return strings.HasPrefix(tool.Get("type").Str, "web_search")
	})
	if i < 0 {
		return 0
	}
	bound := q.body.Get("max_tool_calls")
	if q.endpoint.format == Anthropic {
		bound = tools[i].Get("max_uses")
	}
	if bound.Type != gjson.Number {
		return unboundedSearches
	}
	return max(0, bound.Int())
}

// writeCache bills all of the prompt that was not read from the cache as written to it, for the longest lifetime that
// the request has. From GPT-5.6 on, a request has a breakpoint without asking for one.
func (config Config) writeCache(c Call, q parsedRequest) (Call, error) {
	prompt, err := q.withBlocks(Call{}, config.Model)
	longest := NoBreakpoint
	for _, block := range prompt.Blocks {
		longest = max(longest, block.Breakpoint)
	}
	c.CacheWrite = 0
	if longest != NoBreakpoint && !prompt.cacheRules.automatic && c.Input >= prompt.cacheRules.minTokens {
		c.CacheWrite = c.Input - c.Cached
	}
	if longest == LongBreakpoint {
		c.CacheWrite1h = c.CacheWrite
	}
	return c, err
}

// outlivesCaller reports whether the provider finishes and bills a call whose caller has left. No provider stops a
// call that is not streamed. OpenRouter's manual lists Google among those that do not stop a stream either.
func (x *exchange) outlivesCaller(c Call) bool {
	return x.background || x.provider.config.Greedy && (!c.Stream || x.dialect.spec().format == Gemini)
}

// workContext returns the context whose end stops the work on a call.
func (x *exchange) workContext(ctx context.Context, c Call) context.Context {
	if x.outlivesCaller(c) {
		return context.WithoutCancel(ctx)
	}
	return ctx
}

// generatedAtDisconnect returns the output for which a stream is billed if its caller leaves. sent is the output that
// was sent, and unsent are the other frames. A greedy model has already made the next piece, with its reasoning.
func (x *exchange) generatedAtDisconnect(c Call, sent int64, unsent []frame) int64 {
	if x.outlivesCaller(c) {
		return c.Output
	}
	next := slices.IndexFunc(unsent, func(f frame) bool { return f.outputSoFar > 0 })
	if !x.provider.config.Greedy || next < 0 {
		return sent
	}
	return unsent[next].outputSoFar
}
