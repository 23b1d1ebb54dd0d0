package quota

import (
	"cmp"
	"slices"

	"github.com/quorate/quorate/quota/internal/hints"
)

const (
	// A session is remembered for sessionKeep after its last call. Unless it is pinned, it matters
	// only for sessionWarm, after which no provider has its prompt cached.
	sessionKeep = 30 * Day
	sessionWarm = Hour
	// sessionTargets is how many targets it remembers, as one session may use several routes.
	sessionTargets = 4
)

// session is the targets that a session has had, latest first.
type session []string

func (r *Request) sessionKey() hints.Key { return hints.Key{Owner: r.Agent, Name: r.Session} }

// past returns the targets that a request's session has had, if they still matter.
func (v view) past(r *Request) session {
	if r.Session == "" {
		return nil
	}
	if target, placed := v.placed[r.sessionKey()]; placed {
		return session{target}
	}
	if known := v.sessions.Get(r.sessionKey()); r.Pin || v.at.Sub(Instant(known.At)) <= sessionWarm {
		return known.Value
	}
	return nil
}

// homeAmong returns the target that a request's conversation last had, on a route with these candidates.
func (v view) homeAmong(candidates []candidate, r *Request) string {
	past := v.past(r)
	if r.Pin && len(past) > 0 || v.placed[r.sessionKey()] != "" {
		return past.home(candidates)
	}
	return cmp.Or(v.homeOf(r), past.home(candidates))
}

// grantedHome is homeAmong without the leader's guess at calls in flight, which can have cached nothing yet.
func (v view) grantedHome(candidates []candidate, r *Request) string {
	v.leader = nil
	return v.homeAmong(candidates, r)
}

// sessionHome is homeAmong for a request that names a session and has a choice of targets. Otherwise it is empty.
func (v view) sessionHome(r *Request) string {
	if r.Session == "" {
		return ""
	}
	route, _ := v.plan.routeFor(r.Route)
	if route == nil || len(route.candidates) == 1 {
		return ""
	}
	return v.homeAmong(route.candidates, r)
}

// home returns the latest of the session's targets that is among the candidates, or is empty.
func (s session) home(candidates []candidate) string {
	for _, name := range s {
		if slices.ContainsFunc(candidates, func(c candidate) bool { return c.Name == name }) {
			return name
		}
	}
	return ""
}

func (l *Ledger) remember(key hints.Key, granted *call) {
	target := granted.terms.Target
	others := slices.DeleteFunc(slices.Clone(l.sessions.Get(key).Value), func(name string) bool { return name == target })
	latest := append(session{target}, others[:min(len(others), sessionTargets-1)]...)
	l.sessions.Put(hints.Hint[hints.Key, session]{Key: key, At: int64(l.now), Value: latest, Holder: granted.Key})
}
