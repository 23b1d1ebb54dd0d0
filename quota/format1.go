package quota

import (
	"encoding/binary"
	"fmt"
	"slices"
	"sort"
	"strconv"

	"github.com/quorate/quorate/internal/codec"
	"github.com/quorate/quorate/internal/msgpack"
	"github.com/quorate/quorate/provider/billing"
	"github.com/quorate/quorate/quota/internal/base"
	"github.com/quorate/quorate/quota/internal/budgets"
	"github.com/quorate/quorate/quota/internal/ids"
	"github.com/quorate/quorate/quota/internal/limits"
	"github.com/quorate/quorate/quota/internal/meter"
	"github.com/quorate/quorate/quota/internal/routing"
	"github.com/quorate/quorate/quota/internal/routing/hints"
	"github.com/quorate/quorate/quota/internal/usage"
	"github.com/quorate/quorate/quota/internal/varint"
)

// This file holds what the ledger needs only while its version is 1, and to read what was written then. Released nodes
// compare these bytes with their own, so they must never change. Format 1 names many fields by their msgpack tags.
// A field that it lacks is tagged msgpack:"-".

// AsFormat1 returns the batch without what format 1 lacks, and keeps the fields that are never logged.
// It leaves b as it is.
func (b Batch) AsFormat1() Batch {
	ops := slices.Clone(b.Ops)
	for i, op := range b.Ops {
		if op.NeedsVersion2() {
			ops[i] = Op{ID: op.ID} // Without a verb it is refused, and so never granted without its restriction.
			continue
		}
		ops[i] = Op{
			Verb: op.Verb, ID: op.ID, Report: op.Report.asFormat1(), TTL: op.TTL, Owner: op.Owner,
			AffinityKeys: op.AffinityKeys, Behind: op.Behind, Waited: op.Waited, MayWait: op.MayWait,
		}
		if op.Request != nil {
			ops[i].Request = new(op.Request.AsFormat1())
		}
		if op.Takeover != nil {
			ops[i].Takeover = new(*op.Takeover)
			ops[i].Takeover.Request = nil
		}
	}
	return Batch{Ops: ops, Atomic: b.Atomic, Wait: b.Wait, QuoteAll: b.QuoteAll}
}

func (r *Report) asFormat1() *Report {
	if r == nil {
		return nil
	}
	old := *r
	old.Details, old.OutputUnseen = nil, false
	return &old
}

// AsFormat1 returns the request without what format 1 lacks.
func (r Request) AsFormat1() Request {
	old := Request{
		Agent: r.Agent, Route: r.Route, InputTokens: r.InputTokens, OutputTokens: r.OutputTokens,
		MaxOutputTokens: r.MaxOutputTokens, TTL: r.TTL, Start: r.Start, Priority: r.Priority, MaxTier: r.MaxTier,
		Region: r.Region, Run: r.Run, Attempt: r.Attempt, Session: r.format1Session(), Pin: r.Pin, Format: r.Format,
	}
	if r.Gateway != nil {
		old.Gateway = new(*r.Gateway.withoutTranslations())
		old.Gateway.Shape, old.Gateway.FollowsModel, old.Gateway.Account = 0, false, ""
	}
	return old
}

// format1Session makes a session of a named conversation, since format 1 has no other way to keep one on its target.
func (r *Request) format1Session() string {
	if r.Session == "" && r.Prompt != nil && r.Prompt.Named {
		return strconv.FormatUint(r.Prompt.Conversation, 36)
	}
	return r.Session
}

// format1Page is a page as format 1 has it.
type format1Page struct {
	Head   *head           `msgpack:"head,omitempty"`
	Limits []limits.Stored `msgpack:"limits,omitempty"`
	Calls  *format1Calls   `msgpack:"calls,omitempty"`
	Runs   []*budgets.Run  `msgpack:"runs,omitempty"`
	Ended  *ids.Page       `msgpack:"ended,omitempty"`
	Usage  []byte          `msgpack:"usage,omitempty"`

	Sessions     []*hints.Hint[hints.Name, routing.Session]     `msgpack:"sessions,omitempty"`
	Calibrations []*hints.Hint[hints.Name, routing.Calibration] `msgpack:"calibrations,omitempty"`
	Origins      []*hints.Hint[hints.Name, routing.Origin]      `msgpack:"origins,omitempty"`
}

type format1Calls struct {
	Details [][]byte `msgpack:"terms"`
	// Rows holds for each call its id, the position of its details, and the call.
	Rows []byte `msgpack:"rows"`
}

func (p *page) appendFormat1(buf []byte, now Instant) []byte {
	old := format1Page{Head: p.Head, Limits: p.Limits, Runs: p.Runs, Ended: p.Ended, Usage: encodeFormat1Usage(p.Usage)}
	if p.Calls != nil {
		old.Calls = p.Calls.asFormat1(now)
	}
	old.Sessions = hintsOf[routing.Session](p.Hints, routing.SessionsTable)
	old.Calibrations = hintsOf[routing.Calibration](p.Hints, routing.CalibrationsTable)
	old.Origins = hintsOf[routing.Origin](p.Hints, routing.OriginsTable)
	return msgpack.Append(buf, &old)
}

func readFormat1Page(data []byte, now Instant) (p page, err error) {
	var old format1Page
	if err := msgpack.Decode(data, &old); err != nil {
		return p, err
	}
	p = page{Head: old.Head, Limits: old.Limits, Runs: old.Runs, Ended: old.Ended}
	switch {
	case old.Calls != nil:
		p.Calls, err = old.Calls.read(now)
	case old.Usage != nil:
		p.Usage, err = readFormat1Usage(old.Usage)
	case old.Sessions != nil:
		p.Hints, err = hintPageOf(old.Sessions, routing.SessionsTable)
	case old.Calibrations != nil:
		p.Hints, err = hintPageOf(old.Calibrations, routing.CalibrationsTable)
	case old.Origins != nil:
		p.Hints, err = hintPageOf(old.Origins, routing.OriginsTable)
	}
	return p, err
}

// hintsOf decodes p if it is a page of the given table of hints. Otherwise it returns nil.
func hintsOf[V any](p *hintPage, table int) (rows []*hints.Hint[hints.Name, V]) {
	if p == nil || p.Table != table {
		return nil
	}
	if err := codec.For[[]*hints.Hint[hints.Name, V]]().Decode(p.Rows, &rows); err != nil {
		panic(fmt.Sprintf("quota: cannot read hints that were just written: %v", err))
	}
	return rows
}

func hintPageOf[V any](rows []*hints.Hint[hints.Name, V], table int) (*hintPage, error) {
	if slices.Contains(rows, nil) {
		return nil, hints.ErrDamaged
	}
	return &hintPage{Table: table, Rows: codec.For[[]*hints.Hint[hints.Name, V]]().Append(nil, &rows)}, nil
}

func (p *callPage) asFormat1(now Instant) *format1Calls {
	const typicalCallBytes = 160
	old := &format1Calls{Rows: make([]byte, 0, typicalCallBytes*len(p.Calls))}
	for _, d := range p.Details {
		old.Details = append(old.Details, []byte(d.encodedFormat1))
	}
	for _, stored := range p.Calls {
		old.Rows = varint.Append(varint.AppendText(old.Rows, stored.Call.ID), int64(stored.Details))
		old.Rows = stored.Call.appendFormat1(old.Rows, now)
	}
	return old
}

func (old *format1Calls) read(now Instant) (*callPage, error) {
	p := new(callPage)
	for _, data := range old.Details {
		d := new(grantDetails)
		if err := msgpack.Decode(data, d); err != nil {
			return nil, err
		}
		p.Details = append(p.Details, d)
	}
	for rows := (&varint.Reader{Rest: old.Rows}); len(rows.Rest) > 0; {
		id, position := rows.Text(), rows.Int()
		c, err := readFormat1Call(rows, id, true, now)
		if err != nil {
			return nil, err
		}
		p.Calls = append(p.Calls, storedCall{Call: c, Details: int(position)})
	}
	return p, nil
}

// appendFormat1 appends a call as a row of varints, without its id and its details. Its past instants count back from
// now, which keeps them short.
func (c *call) appendFormat1(buf []byte, now Instant) []byte {
	buf = binary.AppendUvarint(varint.Append(buf, int64(slices.Index(states, c.State))), c.Index)
	if c.details == nil {
		return buf
	}
	e := c.Estimate
	buf = varint.AppendText(binary.AppendUvarint(buf, c.Fingerprint), c.Agent, c.Run)
	buf = varint.Append(buf, e.InputTokens, e.OutputTokens, e.MaxOutputTokens, base.Bit(e.OpenEnded))
	buf = varint.Append(buf, int64(now.Sub(c.GrantedAt)), int64(now.Sub(c.RenewedAt)), int64(c.TTL))
	if c.isOpen() || c.State == Expired {
		buf = binary.AppendUvarint(binary.AppendUvarint(buf, c.Serial), c.Previous)
	}
	if c.isOpen() {
		buf = varint.AppendText(buf, c.Profile)
		buf = varint.Append(buf, int64(slices.Index(priorities, c.Priority)), base.Bit(c.InRun), int64(c.Due))
		buf = binary.AppendUvarint(buf, c.TakeoverToken)
		buf = varint.Append(buf, int64(now.Sub(c.SentAt)), c.StatedInput, c.StatedOutput, int64(len(c.Claims)))
		for _, claim := range c.Claims {
			buf = varint.Append(buf, int64(claim.Counter), int64(claim.Resource), int64(claim.Phase),
				claim.Amount, claim.Charged, claim.Date, claim.Drawn, claim.Borrowed)
		}
	}
	if u := c.usage; u != nil {
		buf = varint.Append(buf, u.InputTokens, u.OutputTokens, u.CachedInputTokens, u.CacheWriteTokens,
			u.CacheWrite1hTokens, int64(u.Cost), int64(slices.Index(failures, u.Failure)), base.Bit(u.Assumed))
	}
	return buf
}

// readFormat1Call reverses appendFormat1. The call that it returns has no details, even if hasDetails is set.
func readFormat1Call(r *varint.Reader, id string, hasDetails bool, now Instant) (*call, error) {
	past := func() Instant { return now - Instant(r.Int()) }
	c := &call{ID: id, State: readOneOf(r, states), Index: r.Uint(), GrantedAt: now, RenewedAt: now}
	if hasDetails {
		c.Fingerprint = r.Uint()
		c.Agent, c.Run = r.Text(), r.Text()
		c.Estimate = Estimate{InputTokens: r.Int(), OutputTokens: r.Int(), MaxOutputTokens: r.Int()}
		c.Estimate.OpenEnded = r.Int() == 1
		c.GrantedAt, c.RenewedAt = past(), past()
		c.TTL = Millis(r.Int())
	}
	if c.isOpen() || c.State == Expired {
		c.Serial, c.Previous = r.Uint(), r.Uint()
	}
	if c.isOpen() {
		c.Profile, c.Priority = r.Text(), readOneOf(r, priorities)
		c.InRun = r.Int() == 1
		c.Due = Instant(r.Int())
		c.TakeoverToken = r.Uint()
		c.SentAt = past()
		c.StatedInput, c.StatedOutput = r.Int(), r.Int()
		left := r.Int()
		c.Claims = slices.Grow(c.Claims, int(min(left, int64(len(r.Rest)/8)))) // Each takes eight bytes or more.
		for ; left > 0 && !r.Failed; left-- {
			c.Claims = append(c.Claims, limits.Claim{
				Counter: int32(r.Int()), Resource: Resource(r.Int()), Phase: limits.Phase(r.Int()),
				Amount: r.Int(), Charged: r.Int(), Date: r.Int(), Drawn: r.Int(), Borrowed: r.Int(),
			})
		}
	}
	if c.State == Settled {
		c.usage = &Usage{
			InputTokens: r.Int(), OutputTokens: r.Int(), CachedInputTokens: r.Int(), CacheWriteTokens: r.Int(),
			CacheWrite1hTokens: r.Int(), Cost: Money(r.Int()), Failure: readOneOf(r, failures), Assumed: r.Int() == 1,
		}
	}
	if r.Failed || !c.valid(hasDetails) {
		return nil, errDamagedCall
	}
	return c, nil
}

func readOneOf[T ~string](r *varint.Reader, values []T) T {
	i := r.Int()
	if i >= int64(len(values)) {
		r.Failed = true
		return ""
	}
	return values[i]
}

// format1Counts is how many of the leading fields of Totals format 1 stores.
const format1Counts = 9

func encodeFormat1Usage(rows []*UsageRow) (data []byte) {
	for _, row := range rows {
		data = varint.AppendText(varint.Append(data, int64(row.Day)), row.Agent, row.Target, row.Run)
		counts := row.Counts()
		for _, count := range counts[:format1Counts] {
			data = varint.Append(data, *count)
		}
	}
	return data
}

func readFormat1Usage(data []byte) (rows []*UsageRow, err error) {
	for r := (&varint.Reader{Rest: data}); len(r.Rest) > 0; {
		row := &UsageRow{Key: UsageKey{Day: Instant(r.Int()), Agent: r.Text(), Target: r.Text(), Run: r.Text()}}
		counts := row.Counts()
		for _, count := range counts[:format1Counts] {
			*count = min(r.Int(), meter.MaxAmount)
		}
		if r.Failed {
			return nil, usage.ErrDamaged
		}
		rows = append(rows, row)
	}
	return rows, nil
}

// quoteMoneyAsFormat1 completes o.quote with the target's written price, and the cost of the call's estimate at that.
// An open-ended call keeps its default output limit, or less, once a budget could not pay for eight times as much.
func (rt *router) quoteMoneyAsFormat1(r *Request, who *principal, o *option) {
	const spareCeilings, minCeiling = 8, 64
	e := &o.quote.Estimate
	cost := func(output int64) int64 {
		return int64(o.Price.Cost(billing.Counts{Input: e.InputTokens, Output: output}))
	}
	if r.gateway().OpenEnded {
		free, unspent, limited := rt.checker.budgetsLeft(who, o.pools)
		e.OpenEnded = !limited || rt.checker.view.Idle || cost(spareCeilings*e.MaxOutputTokens) <= max(free, 0)
		if !e.OpenEnded {
			payable := int64(sort.Search(int(e.MaxOutputTokens), func(n int) bool { return cost(int64(n)+1) > unspent }))
			e.MaxOutputTokens = max(payable, min(minCeiling, e.MaxOutputTokens))
			e.OutputTokens = min(e.OutputTokens, e.MaxOutputTokens)
		}
	}
	o.quote.Price, o.quote.Ceiling = o.Price, Money(cost(e.MaxOutputTokens))
}
