package api

import (
	"cmp"
	"net/http"

	"github.com/quorate/quorate/api/convert"
	"github.com/quorate/quorate/api/handler"
	"github.com/quorate/quorate/api/overview"
	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/node/admission"
	"github.com/quorate/quorate/quota"
)

// explainHandler serves a dry run of a reserve. It accepts and ignores id and wait_ms, so any reserve's body is valid.
type explainHandler struct {
	queries *node.Queries
	reads   *node.Reader
	// overview supplies the targets' recent cache figures. It may be nil.
	overview *overview.Recorder
}

func (h explainHandler) serve(w http.ResponseWriter, r *http.Request) error {
	batch, call, err := readExplain(w, r)
	if err != nil {
		return err
	}
	if err := batch.checkVersion(r.Context(), h.reads); err != nil {
		return err
	}
	plan, offers, gaps, err := h.plan(r.Context(), batch.Ops[0].Request, call)
	if err != nil {
		return err
	}
	e, err := h.queries.Explain(r.Context(), *batch.Ops[0].Request)
	if err != nil {
		return err
	}
	reply := wire.Explanation{
		At:                 e.Now.Time(),
		Profile:            e.Profile,
		Priority:           wire.Priority(e.Priority),
		Standing:           standings[e.Standing],
		Target:             e.Target,
		ExpectedWaitMillis: int64(e.ExpectedWait),
		Candidates:         convert.Map(e.Candidates, wireCandidate),
		Warnings:           gaps,
	}
	models := map[string]string{}
	for _, offer := range offers {
		models[offer.Target.Name] = offer.Model
	}
	for i, candidate := range reply.Candidates {
		reply.Candidates[i].Model = models[candidate.Target]
		addTranslation(&reply.Candidates[i], plan)
	}
	if h.overview != nil {
		caches := h.overview.Caches()
		for i, candidate := range reply.Candidates {
			reply.Candidates[i].Cache = caches[candidate.Target]
		}
	}
	if e.Refusal != nil {
		reply.Refusal = handler.Refused(e.Refusal)
		reply.Refusal.ID = handler.Clip(batch.Ops[0].ID)
	}
	return writeJSON(w, reply)
}

var standings = map[quota.Standing]wire.Standing{
	quota.Guaranteed: wire.Guaranteed,
	quota.Allowed:    wire.Allowed,
	quota.Borrowing:  wire.Borrowing,
}

func wireCandidate(c admission.Candidate) wire.Candidate {
	out := wire.Candidate{
		Target: c.Target, Rating: wireRating(c.Rating), Fits: c.Fits, ExpectedWaitMillis: int64(c.ExpectedWait),
		Limits: convert.Map(c.Needs, wireNeed),
	}
	var unit wire.Unit
	if c.Binding != nil {
		out.Binding = new(wireNeed(*c.Binding))
		unit = out.Binding.Unit
	}
	out.Holders = convert.Map(c.Holders, func(h quota.Holder) wire.Holder {
		return wire.Holder{Agent: h.Agent, Calls: h.Calls, Amount: convert.Amount(h.Amount, unit)}
	})
	out.Ahead = convert.Map(c.Ahead, func(q admission.ProfileQueue) wire.Waiting {
		amount := convert.Amount(q.Amount, unit)
		return wire.Waiting{Profile: q.Profile, Priority: wire.Priority(q.Priority), Calls: q.Calls, Amount: amount}
	})
	return out
}

// exclusions explain why a target cannot take the call at all. Such a target has no score.
var exclusions = map[quota.Reason]string{
	quota.OtherFormat:  "The gateway cannot reach it in the call's format, even by translation.",
	quota.Unsupported:  "The request uses something that it cannot take.",
	quota.OtherModel:   "It does not serve the call's model.",
	quota.OtherRegion:  "It is not in the call's region.",
	quota.AboveMaxTier: "Its tier is beyond the call's max_tier.",
	quota.OnPause:      "An operator has paused it.",
	quota.NotPinned:    "The session is pinned to another target.",
	quota.Blocked:      "Its provider's replies have stopped it.",
	quota.NoRoom:       "It has no room for the call now.",
}

// preferences explain why another target was chosen over one that could take the call.
var preferences = map[quota.Reason]string{
	quota.NotSession: "The session stays on the target that it last had.",
	quota.NotCached:  "Another target has more of the prompt cached.",
	quota.WorseTier:  "A better tier has room.",
	quota.NotOwnAPI:  "Another target of its tier needs no translation.",
	quota.NotProbe:   "Another target needs the call as its probe.",
	quota.WouldFill:  "At its present rate it would be full within 30 s, and another of its tier would not.",
	quota.LowerScore: "Another target of its tier scores at least as well.",
}

func wireRating(r quota.Rating) wire.Rating {
	out := wire.Rating{
		Tier: r.Tier, Filling: r.Filling, CachedInputTokens: r.CachedInputTokens,
		PassedOver: wire.Reason(r.PassedOver), Why: cmp.Or(exclusions[r.PassedOver], preferences[r.PassedOver]),
	}
	if exclusions[r.PassedOver] == "" {
		ratio := func(score int64) float64 { return float64(score) / quota.FullScore }
		out.Score = new(ratio(r.Score))
		out.Parts = &wire.ScoreParts{
			Tokens: ratio(r.Tokens), Requests: ratio(r.Requests), Cost: ratio(r.Cost), Latency: ratio(r.Latency),
		}
	}
	if r.Block != nil {
		out.Halt = new(convert.Halt(*r.Block))
	}
	return out
}

func wireNeed(n quota.Need) wire.Need {
	unit := convert.Unit(n.Kind)
	return wire.Need{
		Pool:            n.Pool,
		Limit:           string(n.Kind),
		Label:           n.Label,
		Name:            n.Name,
		BurstOf:         n.Profile,
		Unit:            unit,
		Needs:           convert.Amount(n.Amount, unit),
		Room:            convert.Amount(n.Room, unit),
		Of:              convert.Amount(n.Limit, unit),
		KeptForOthers:   convert.Amount(n.Guaranteed, unit),
		CriticalReserve: convert.Amount(n.Withheld, unit),
		Standing:        standings[n.Standing],
		Short:           n.Short,
		Hopeless:        n.Hopeless,
		WaitMillis:      int64(n.Wait),
	}
}
