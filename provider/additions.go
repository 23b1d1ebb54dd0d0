package provider

import (
	"regexp"
	"slices"
	"strings"
)

// Additions is a set of the members that [Changes] adds to a request, and that a call can do without. The bounds on
// tools are not among them, because a budget relies on those.
type Additions uint8

// The additions.
const (
	UsageOption   Additions = 1 << iota // This is stream_options, which asks a chat's stream for its usage.
	TierOption                          // This asks for the standard service tier.
	CacheLifetime                       // This is the ttl of a cache breakpoint.
	CeilingName                         // This is the usual one of a chat's two names for its ceiling.
)

// unknownMember matches the ways in which servers say that they do not know a member, as opposed to its value.
var unknownMember = regexp.MustCompile(`(?i)unknown|unrecogni[sz]ed|unexpected|unsupported (param|field|arg)|` +
	`extra[ _](input|field|forbidden)|additional ?propert`)

var additions = []struct {
	addition Additions
	// members are the names under which it is written, and refusal matches an error that is about it.
	members []string
	refusal *regexp.Regexp
	// boundsCost says that it may be left out only at a server that does not know it at all.
	boundsCost bool
}{
	{
		UsageOption, []string{"stream_options", "include_usage"},
		regexp.MustCompile(`(?i)stream.?options|include.?usage`), false,
	},
	{CacheLifetime, []string{"ttl"}, regexp.MustCompile(`\bttl\b`), false},
	{TierOption, []string{"service_tier", "serviceTier"}, regexp.MustCompile(`(?i)service_?tier`), true},
	{CeilingName, []string{"max_completion_tokens"}, regexp.MustCompile(`max_completion_tokens`), true},
	// A server that does not ask for the newer name might ignore it, and then write without a limit.
	{CeilingName, []string{"max_tokens"}, regexp.MustCompile(`(?i)use \W{0,6}max_completion_tokens`), true},
}

// RefusedAdditions returns the additions that the body of an error complains of. written lists the members that were
// set in the request.
func RefusedAdditions(written []string, errorBody []byte) (refused Additions) {
	const maxSearchedBytes = 16 << 10
	text := errorBody[:min(len(errorBody), maxSearchedBytes)]
	for _, row := range additions {
		wasAdded := slices.ContainsFunc(row.members, func(name string) bool { return slices.Contains(written, name) })
		if wasAdded && row.refusal.Match(text) && (!row.boundsCost || unknownMember.Match(text)) {
			refused |= row.addition
		}
	}
	return refused
}

// Without returns the changes for a server that refuses some additions.
func (c Changes) Without(refused Additions) Changes {
	c.StreamUsage = c.StreamUsage && refused&UsageOption == 0
	c.StandardTier = c.StandardTier && refused&TierOption == 0
	c.ExtendCache = c.ExtendCache && refused&CacheLifetime == 0
	c.OtherCeilingName = refused&CeilingName != 0
	return c
}

// String names the additions for a log.
func (a Additions) String() string {
	var names []string
	for i, name := range []string{"stream_options", "service_tier", "ttl", "max_tokens or max_completion_tokens"} {
		if a&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return strings.Join(names, ", ")
}
