package gateway

import (
	"slices"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru"

	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/quota"
)

// This file serves the calls of a server that refuses a member which only the gateway has added, such as
// stream_options. The request is sent again without it, and later calls leave it out from the start.

const (
	// maxQuirks bounds the servers that a node remembers. Each is tried afresh after quirkLifetime, since it may have
	// been upgraded.
	maxQuirks     = 4096
	quirkLifetime = 24 * time.Hour
)

// server is one API of one model at one address. A proxy may pass each of its models on to a different server.
// What one caller's key has found applies only to that key, since a caller has a say in the errors that it draws.
type server struct{ callerKey, provider, baseURL, apiVersion, model, path string }

// quirks remembers which additions each server refuses. It is safe for concurrent use.
type quirks struct{ byServer *lru.Cache }

type quirk struct {
	refused provider.Additions
	until   time.Time
}

func newQuirks() quirks {
	byServer, _ := lru.New(maxQuirks) // It fails only for a size that is not positive.
	return quirks{byServer}
}

func (q quirks) refusedBy(s server, now time.Time) provider.Additions {
	if known, ok := q.byServer.Get(s); ok && now.Before(known.(quirk).until) {
		return known.(quirk).refused
	}
	return 0
}

func (q quirks) remember(s server, refused provider.Additions, now time.Time) {
	q.byServer.Add(s, quirk{refused | q.refusedBy(s, now), now.Add(quirkLifetime)})
}

// refusedAdditions sets m.server for an attempt, and returns what to leave out of its request.
func (m *meteredCall) refusedAdditions(target *quota.Target, model string) provider.Additions {
	u := &target.Upstream
	path := m.caller.outbound().Operation.Path
	m.server = server{m.caller.held.Key(), target.Provider, u.BaseURL, u.APIVersion, model, path}
	return m.suspected | m.gateway.quirks.refusedBy(m.server, time.Now())
}

// shouldResend reports whether an attempt has failed for an addition that the next one would leave out. The node
// remembers that only once such a request has succeeded, because an error may merely quote what its caller has sent.
func (m *meteredCall) shouldResend(a *attempt) bool {
	suspected, failed := m.suspected, a.result.failure
	m.suspected = 0
	if failed == nil && suspected != 0 {
		m.gateway.quirks.remember(m.server, suspected, time.Now())
		m.gateway.cfg.Logger.Info("a target refuses a member that the gateway adds, so it is left out for a day",
			"target", a.target.Name, "model", m.server.model, "member", suspected)
	}
	if failed == nil || failed.reply == nil || failed.reading.Usage != nil || m.caller.hasLeft() {
		return false
	}
	if class := failed.reading.Class; class != provider.Invalid && class != provider.ServerError {
		return false
	}
	if u := &a.target.Upstream; u.BaseURL == "" && !u.IsCloud() { // What a provider's own address takes is known.
		return false
	}
	more := provider.RefusedAdditions(slices.DeleteFunc(a.body.Written, m.mayBeQuoted), failed.reply.body) &^ suspected
	if more != 0 {
		m.suspected = suspected | more
	}
	return more != 0
}

// mayBeQuoted reports whether an error that seems to be about a member may only be quoting the caller's own request.
func (m *meteredCall) mayBeQuoted(member string) bool {
	switch member {
	case "max_tokens": // The error must ask for the other name.
		member = "max_completion_tokens"
	case "ttl": // Many words have these letters.
		member = `"ttl"`
	}
	return strings.Contains(m.caller.request.Body, member) || strings.Contains(m.caller.r.URL.RawQuery, member)
}
