package gateway

import (
	"cmp"
	"errors"
	"net/http"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/policy/reach"
	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/provider/catalog"
	"github.com/quorate/quorate/provider/promptcache"
	"github.com/quorate/quorate/provider/reader"
	"github.com/quorate/quorate/provider/tokenizer"
	"github.com/quorate/quorate/quota"
)

const (
	defaultWait = quota.Minute
	// After maxAttempts, a call goes only to targets that it has not tried, up to maxAttemptsOnALongRoute in all.
	maxAttempts             = 4
	maxAttemptsOnALongRoute = 12
	// No retry begins later than maxWait plus retryTime after the call arrived.
	retryTime = time.Minute
)

// meteredCall is a call that runs a model, with what all of its attempts share.
type meteredCall struct {
	*call
	// request is the reserve for each attempt.
	request  quota.Request
	reporter reporter
	// plan says how the call gets to the foreign targets of its route, and takeoverPlan to that of its caller's
	// reservation. sent is request, with the estimate of what the current attempt sends.
	foreign            []reach.Foreign
	plan, takeoverPlan *reach.Plan
	sent               *quota.Request
	// server is where the current attempt goes, and suspected holds the additions that it has just complained of.
	server    server
	suspected provider.Additions
}

func (c *call) serveMetered() error {
	parsed := c.caller.request
	m := &meteredCall{call: c}
	var budgets []quota.Budget
	err := c.gateway.node.Reads.Cached(c.ctx(), func(state *fsm.State) bool {
		parsed.Serving = state.Ledger.Compiled().ModelsOf(parsed.Model)
		budgets = state.Ledger.Policy().Budgets
		m.foreign = c.findForeign(state.Ledger)
		c.noteMixedSignatures(state.Ledger)
		return true
	})
	if err == nil {
		m.plan, err = c.planFor(m.foreign)
	}
	if err != nil {
		return err
	}
	m.request = c.estimate()
	m.plan.AddTo(m.request.Gateway)
	m.followSignatures()
	if c.options.reservation == "" { // A reservation keeps its own labels.
		m.request.Labels, err = c.statedLabels(budgets)
	}
	if err != nil {
		return err
	}
	return m.serve()
}

// serve reserves, forwards and settles, in a bounded number of attempts. No other code retries a call.
func (m *meteredCall) serve() error {
	wait, err := m.maxWait()
	if err != nil {
		return err
	}
	deadline := m.arrived.Add(wait + retryTime)
	reserver := &reserver{
		node: m.gateway.node, settler: m.gateway.settler, request: m.request, waitLeft: wait, asSentUnder: m.planTakeover,
	}

	grant, err := reserver.first(m.ctx(), m.options.reservation)
	if refusal, refused := errors.AsType[*quota.Refusal](err); refused && m.options.reservation == "" {
		grant, err = m.reconsider(reserver, refusal)
	}
	for err == nil {
		failed := m.attempt(grant)
		if failed == nil {
			return nil
		}
		if m.attempts == maxAttemptsOnALongRoute || failed.retry == noRetry || time.Now().After(deadline) {
			return failed
		}
		if errors.Is(failed, errStalePlan) {
			m.planAgain()
		}
		if m.attempts < maxAttempts {
			grant, err = reserver.next(m.ctx(), grant, failed, deadline)
		} else {
			grant, err = reserver.nextUntried(m.ctx(), grant)
		}
		if err != nil && !keepsPlace(err) && !isStopping(err) {
			return failed // The provider's error is more useful to the caller than the failure to reserve a retry.
		}
	}
	return err
}

// estimate counts the request's tokens, and returns the reservation request for them.
func (c *call) estimate() quota.Request {
	defer c.caller.held.ReleaseCPU()
	parsed := c.caller.request
	input := parsed.Estimate(new(tokenizer.Sample))
	if id := conversationID(c.caller.r.Header, parsed); id != "" {
		input.Prompt.Conversation, input.Prompt.Named = xxhash.Sum64String(id), true
	}
	output, ceiling := parsed.OutputTokens()

	r := c.requestFor(parsed.Model)
	r.Start = true
	r.TTL = quota.Millis(c.gateway.cfg.Lease.Milliseconds())
	r.Hash = parsed.Hash()
	r.InputTokens, r.Prompt = &input.Tokens, &input.Prompt
	r.OutputTokens, r.MaxOutputTokens = output, &ceiling
	r.Bounds, r.Job = parsed.Bounds(input), c.job
	r.Gateway = &quota.GatewayRequest{
		OpenEnded: parsed.Ceiling == nil, Shape: parsed.FeatureHash(),
		Follows: affinityKeys(parsed.Follows), Continues: parsed.Continues, Exclude: c.passedOver, Account: c.account,
	}
	return r
}

// conversationID returns the id that a client gives its conversation, or "". A sub-agent of Claude Code has its
// parent's session but a prompt of its own, so it counts as another conversation.
func conversationID(header http.Header, r *provider.Request) string {
	if session := header.Get("X-Claude-Code-Session-Id"); session != "" {
		return session + "\n" + header.Get("X-Claude-Code-Agent-Id")
	}
	return cmp.Or(r.StoredContext, header.Get("Session-Id"), header.Get("Session_id"), r.CacheKey)
}

// maxWait returns how long the call may spend in queues and in backoff, over all its attempts.
func (m *meteredCall) maxWait() (wait time.Duration, err error) {
	if m.options.wait != nil {
		return m.options.wait.Duration(), nil
	}
	err = m.gateway.node.Reads.Cached(m.ctx(), func(state *fsm.State) bool {
		wait = cmp.Or(state.Ledger.DefaultWait(quota.Op{Verb: quota.Reserve, Request: &m.request}), defaultWait).Duration()
		return true
	})
	return wait, err
}

// attempt sends the request under grant, and settles grant. It returns nil if any of the reply has reached the caller.
func (m *meteredCall) attempt(grant *quota.Reservation) *failure {
	g := m.gateway
	m.attempts++
	m.sent = &m.request
	defer m.caller.dropTranslated()
	to, err := m.findTarget(grant)
	if err == nil {
		err = m.translateFor(grant, to.target, to.mayTranslate)
	}
	m.announce(grant)
	var a *attempt
	if err == nil {
		a, err = m.prepareAttempt(grant, to.target)
	}
	if err != nil {
		m.suspected = 0
		g.settler.now(m.ctx(), notSent(grant.ID))
		if errors.Is(err, errStalePlan) {
			return &failure{cause: err, retry: retryLater}
		}
		return &failure{cause: err, retry: retryElsewhere}
	}
	affinity := m.trackAffinity(a, grant, to.hasAlternatives)
	// The parsed request is dropped once the caller has had some of the reply.
	allowed, isBackground := m.allowanceOf(grant, to.sheet.MaxOutput), m.isBackground()
	a.readOn = m.readOnFor(to.target, allowed)
	allowed.media = m.meterMedia(a, grant, to.sheet)

	defer g.renewer.keep(grant.ID)()
	result := a.run(g.drainer)
	if m.shouldResend(a) {
		m.caller.dropTranslated()
		m.attempts-- // The request has cost nothing, so it goes again under the same reservation.
		return m.attempt(grant)
	}
	switch {
	case m.job != nil && m.bindResponse(a, grant, affinity):
		result.finish("")
		return result.failure
	case m.job == nil && isBackground:
		g.stopBackground(a)
	}

	settle := quota.Op{Verb: quota.Settle, ID: grant.ID, Report: m.reporter.report(result, allowed)}
	if affinity != nil && result.failure == nil { // Follow-ups must not be pinned to a target that failed.
		settle.AffinityKeys, settle.Object = affinity.keys, affinity.unrecorded
	}
	var cost string
	if result.whole && !result.streamed {
		cost = m.costOf(grant, settle.Report)
	}
	if result.failure != nil && result.failure.retry != noRetry {
		g.settler.now(m.ctx(), settle) // The next reserve must see what the ledger learns from this reply.
	} else {
		g.settler.later(settle)
	}
	result.finish(cost)
	return result.failure
}

// grantedTarget is what the policy and the price catalog say about the target of a grant.
type grantedTarget struct {
	target *quota.Target
	sheet  *catalog.Sheet
	// hasAlternatives says that another target speaks the same format.
	hasAlternatives bool
	// mayTranslate is false while the ledger has version 1.
	mayTranslate bool
}

func (m *meteredCall) findTarget(grant *quota.Reservation) (to grantedTarget, err error) {
	isUsable := func() bool { return to.target != nil && to.target.Upstream.Format != "" }
	err = m.gateway.node.Reads.Cached(m.ctx(), func(state *fsm.State) bool {
		to.target = state.Ledger.Compiled().Target(grant.Target)
		to.hasAlternatives = state.Ledger.Compiled().CountTargets(m.format()) > 1
		to.mayTranslate = state.Ledger.Version() > quota.FirstVersion
		if isUsable() {
			to.sheet = state.Ledger.Sheet(to.target, grant.Model)
		}
		_, planned := m.planOf(grant).For(grant.Target)
		return isUsable() && to.target.Upstream.Format == m.request.AsTranslated(planned).Format
	})
	if err == nil && !isUsable() {
		err = misconfigured("the policy has just removed target %q", grant.Target)
	}
	return to, err
}

func (m *meteredCall) prepareAttempt(grant *quota.Reservation, target *quota.Target) (*attempt, error) {
	if err := m.findRefusedSignatures(target, grant.Model, grant.ID); err != nil {
		return nil, err
	}
	held, parsed := grant.Estimate, m.caller.outbound()
	a, err := m.gateway.forwarder.newAttempt(m.caller, m.options.request.Agent, target, provider.Changes{
		Model: grant.Model, Ceiling: m.imposedLimit(held), StreamUsage: true,
		ExtendCache: held.ExtendCache, StandardTier: held.StandardTier, BoundTools: held.Budgeted,
		ToolsOnce: held.ToolsOnce, Translated: m.caller.translated != nil,
	}.Without(m.refusedAdditions(target, grant.Model)))
	if err != nil {
		return nil, err
	}
	a.announceOmitted()
	m.trackSignatures(a, grant)
	a.sent = node.RequestOf(grant)
	a.sent.ServiceTier, a.sent.Grounded, a.sent.ImageModel = parsed.ServiceTier, parsed.Grounded, parsed.ImageModel
	a.announcesCost = grant.Priced
	a.anyShape = m.op.Media != nil && m.isListedAt(target)
	a.estimatedInput, a.pingInterval = held.InputTokens, m.gateway.cfg.PingInterval
	if parsed.Stream && len(m.sent.Prompt.Prefixes) > 0 {
		a.afterChunk = firstEventReporter(grant, a.op.EarlyUsage, m.gateway.settler)
	}
	return a, nil
}

// trackAffinity makes an attempt look for the parts of its reply that later requests can refer to. It returns nil if
// the operation has none.
func (m *meteredCall) trackAffinity(a *attempt, grant *quota.Reservation, hasAlternatives bool) *affinityScanner {
	if m.op.StateMember == "" || a.translation != nil { // The state in a translated reply names its issuer itself.
		return nil
	}
	affinity := newAffinityScanner(m.op.StateMember, m.caller.request.Conversation)
	// Under a budget, a follow-up to a reply that the ledger does not know would hold a whole context window.
	isNeeded := hasAlternatives || grant.Estimate.Budgeted
	objectOf := m.responseObjects(a.target)
	a.onData = func(r *reader.Reader, data []byte) {
		hadID := affinity.hasID
		extend := quota.Op{Verb: quota.Extend, ID: grant.ID, AffinityKeys: affinity.read(r, data)}
		if !hadID && affinity.hasID {
			extend.Object = objectOf(r.Reading().ResponseID)
			affinity.unrecorded = extend.Object
		}
		// The caller may refer to this reply on any node once it has the data, so first record where it is and whose.
		if (len(extend.AffinityKeys) > 0 && isNeeded || extend.Object != nil) && !m.caller.hasLeft() {
			_, err := m.gateway.node.Calls.SubmitAsGateway(m.ctx(), quota.Batch{Ops: []quota.Op{extend}})
			if err == nil && extend.Object != nil {
				affinity.unrecorded = nil
			}
		}
	}
	return affinity
}

// firstEventReporter returns a function that tells the ledger when a stream has begun. That frees the quota which was
// held for input that the provider had cached, and lets calls with the same prefix follow. It returns nil if the prompt
// is too short for either to matter.
func firstEventReporter(grant *quota.Reservation, earlyUsage bool, settler *settler) func(*reader.Reader) {
	e := grant.Estimate
	worthSharing := e.InputTokens-e.CachedInputTokens >= promptcache.WorthSharing
	if e.InputTokens < promptcache.ShortestCached || !earlyUsage && !worthSharing {
		return nil
	}
	reported := false
	return func(r *reader.Reader) {
		if reported {
			return
		}
		reading := r.Reading()
		var stated quota.Report
		node.CompleteReport(&stated, reading)
		op := quota.Op{Verb: quota.Extend, ID: grant.ID, Began: true}
		// Some compatible servers put zeros in the first event, and the counts in the last.
		if earlyUsage && stated.InputTokens != nil && *stated.InputTokens > 0 {
			op.Input = &quota.Input{
				InputTokens: *stated.InputTokens, CachedInputTokens: stated.CachedInputTokens,
				CacheWriteTokens: stated.CacheWriteTokens, CacheWrite1hTokens: stated.CacheWrite1hTokens,
			}
		}
		reported = op.Input != nil || r.Began() && !reading.OnlyError()
		if reported {
			settler.later(op)
		}
	}
}
