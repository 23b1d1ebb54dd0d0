package quota

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/quorate/quorate/internal/codec"
	"github.com/quorate/quorate/quota/internal/ids"
)

// format2Mark begins each page, record and terms of format 2. Nothing of format 1 begins with it, so
// records of both formats can share the table of ended ids.
const format2Mark = 0xc1

func isFormat2(data []byte) bool { return len(data) > 0 && data[0] == format2Mark }

var (
	endedCodec = codec.For[endedCall]()
	termsCodec = codec.For[terms]()

	errDamagedCall = errors.New("the record of a call is damaged")
)

// These are stored by position, so the lists only grow.
var (
	states     = []State{Settled, Released, Expired, Reserved, Started, Unknown}
	priorities = []Priority{Critical, High, Normal, Low}
	failures   = []Failure{"", NotSent, Timeout, Connection, Cancelled, ErrorReply, Unreachable}
)

// endedCall is what a repeated step or a late settle needs of a call. There may be millions, so
// its id and terms are kept beside it, and its instants count back from its end.
type endedCall struct {
	Index       uint64   `codec:"1"`
	Fingerprint uint64   `codec:"2,fixed"`
	Agent       string   `codec:"3"`
	Estimate    Estimate `codec:"4"`
	SinceGrant  Millis   `codec:"5"`
	TTL         Millis   `codec:"6"`
	Usage       *Usage   `codec:"7"`
	// SinceRenewal is counted from its last sign of life.
	SinceRenewal Millis `codec:"8"`
	State        uint8  `codec:"9"` // its position in states
	Run          string `codec:"10"`
	// Only an expired call keeps these.
	Serial   uint64 `codec:"11"`
	Previous uint64 `codec:"12"`

	Surcharge   Money `codec:"13"`
	Gateway     bool  `codec:"14"`
	Provisional bool  `codec:"20"`
}

func (c *call) ended(now Instant) endedCall {
	e := endedCall{State: uint8(slices.Index(states, c.State)), Index: c.Index}
	if c.terms == nil {
		return e
	}
	e.Fingerprint, e.Agent, e.Run, e.Estimate, e.Usage = c.Fingerprint, c.Agent, c.Run, c.Estimate, c.usage
	e.SinceGrant, e.SinceRenewal, e.TTL = now.Sub(c.GrantedAt), now.Sub(c.RenewedAt), c.TTL
	e.Surcharge, e.Gateway, e.Provisional = c.Surcharge, c.Gateway, c.Provisional
	if c.State == Expired {
		e.Serial, e.Previous = c.Serial, c.Previous
	}
	return e
}

// call reverses ended, but for the terms.
func (e *endedCall) call(id string, endedAt Instant) *call {
	return &call{
		ID: id, State: states[e.State], Index: e.Index, Fingerprint: e.Fingerprint, Agent: e.Agent, Run: e.Run,
		Estimate: e.Estimate, usage: e.Usage, Serial: e.Serial, Previous: e.Previous, Surcharge: e.Surcharge,
		GrantedAt: endedAt - Instant(e.SinceGrant), RenewedAt: endedAt - Instant(e.SinceRenewal), TTL: e.TTL,
		Gateway: e.Gateway, Provisional: e.Provisional,
	}
}

// recordBuffer spares each call that ends two allocations. It holds nothing between operations.
type recordBuffer struct {
	call  endedCall
	bytes [256]byte
}

// record returns the entry in the id table of a call that ends now. It is valid until the next.
func (l *Ledger) record(c *call) ids.Record {
	record := ids.Record{ID: c.ID, Holder: c.Key, Since: int64(l.now), Until: int64(l.now.Add(endedKeep))}
	if c.State == Expired {
		// Its caller may have sent it all the same, and must be able to settle.
		record.Firm, record.Until = true, int64(l.now.Add(max(endedKeep, c.terms.MaxCall)))
	}
	buf := l.packing.bytes[:0]
	if l.version == FirstVersion {
		record.Body, record.Shared = c.format1Record(buf, l.now)
		return record
	}
	l.packing.call = c.ended(l.now)
	record.Body = endedCodec.Append(append(buf, format2Mark), &l.packing.call)
	if c.terms != nil {
		record.Shared = c.terms.packed
	}
	return record
}

// unpack returns the call of a record in either format, without its terms.
func unpack(record ids.Record) (*call, error) {
	hasTerms, endedAt := record.Shared != "", Instant(record.Since)
	if !isFormat2(record.Body) {
		return readFormat1Call(&ids.Reader{Rest: record.Body}, record.ID, hasTerms, endedAt)
	}
	var e endedCall
	if err := endedCodec.Decode(record.Body[1:], &e); err != nil {
		return nil, fmt.Errorf("%w: %w", errDamagedCall, err)
	}
	if int(e.State) >= len(states) || min(e.SinceGrant, e.SinceRenewal) < 0 {
		return nil, errDamagedCall
	}
	c := e.call(record.ID, endedAt)
	c.Key = record.Holder
	if !c.valid(hasTerms) {
		return nil, errDamagedCall
	}
	return c, nil
}

// mustUnpack reads a record that this ledger wrote or that Restore has checked.
func mustUnpack(record ids.Record) *call {
	c, err := unpack(record)
	if err == nil && record.Shared != "" {
		c.terms, err = unpackTerms(record.Shared)
	}
	if err != nil {
		panic(fmt.Sprintf("quota: memory is corrupt at id %q: %v", record.ID, err))
	}
	return c
}

// valid reports whether a call that was read from bytes could be true.
func (c *call) valid(hasTerms bool) bool {
	return (hasTerms || c.State == Released) && (c.usage != nil) == (c.State == Settled) &&
		c.Cache.valid() && c.ProvenInput.check() == nil && max(c.Surcharge, -c.Surcharge) <= MaxMoney+1 &&
		c.Estimate.valid() && c.TTL >= 0 && c.TTL <= MaxLease &&
		min(c.GrantedAt, c.RenewedAt, c.SentAt, c.Due) >= 0 && max(c.GrantedAt, c.RenewedAt, c.SentAt) <= endOfTime &&
		min(c.StatedInput, c.StatedOutput) >= 0 && max(c.StatedInput, c.StatedOutput) <= MaxTokens &&
		max(len(c.ID), len(c.Agent), len(c.Run)) <= MaxNameBytes
}

// sealed encodes the terms, which must not change afterwards.
func (t *terms) sealed() *terms {
	t.packed = string(termsCodec.Append([]byte{format2Mark}, t))
	t.packedFormat1 = packFormat1Terms(t)
	return t
}

// unpackTerms reads either format.
func unpackTerms(packed string) (t *terms, err error) {
	t = new(terms)
	if data := []byte(packed); isFormat2(data) {
		err = termsCodec.Decode(data[1:], t)
	} else {
		err = readFormat1Terms(data, t)
	}
	if err != nil {
		return nil, err
	}
	if err := validateBilling(t.Price, t.MaxCall); err != nil {
		return nil, err
	}
	return t.sealed(), nil
}

func appendInts(buf []byte, values ...int64) []byte {
	for _, v := range values {
		buf = binary.AppendUvarint(buf, uint64(v))
	}
	return buf
}

func bit(set bool) int64 {
	if set {
		return 1
	}
	return 0
}

func appendText(buf []byte, text string) []byte {
	return append(binary.AppendUvarint(buf, uint64(len(text))), text...)
}
