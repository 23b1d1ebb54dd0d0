package quota

import (
	"cmp"
	"container/heap"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/google/btree"

	"github.com/quorate/quorate/internal/codec"
	"github.com/quorate/quorate/internal/keyshare"
	"github.com/quorate/quorate/quota/internal/base"
	"github.com/quorate/quorate/quota/internal/compiled"
	"github.com/quorate/quorate/quota/internal/ids"
	"github.com/quorate/quorate/quota/internal/named"
	"github.com/quorate/quorate/quota/internal/varint"
)

// caps bound the table of calls. They decide what Apply returns, so changing one needs a new ledger version.
type caps struct {
	open int // reserved, started and unknown calls
	jobs int // those of them that belong to jobs
	ids  int // the open calls, and the ended calls that are remembered
	// keyBytes bounds the memory of one agent key's rows, in all of the ledger's tables together. The default lets a key
	// fill any one table, but not all of them at once, and not with the longest names.
	keyBytes int
}

var defaultCaps = caps{open: 500_000, jobs: MaxJobReservations, ids: 4_000_000, keyBytes: 352 << 20}

const (
	// An ended call is remembered for endedKeep, so that a repeated step gets the same answer. Beyond softIDs ended
	// calls, that is cut to endedMinKeep.
	endedKeep    = 10 * Minute
	endedMinKeep = Minute
	softIDs      = 1_000_000

	// These estimate memory use, without names. They count against caps.keyBytes, so they too decide what Apply returns.
	openCallBytes  = 520
	claimBytes     = 64
	cachePlanBytes = 280
	detailsBytes   = 400
	jobBytes       = 600

	// A leader logs entries more often than outageGap, so a longer gap between two means that the cluster was down.
	outageGap = 3 * Second
	// outageGrace is how long gateways have to renew their leases after an outage.
	outageGrace = 5 * Second
)

// callTable holds the open calls, and a small record of each call that has recently ended.
type callTable struct {
	caps caps

	open    map[string]*call
	byAge   *btree.BTreeG[*call]
	byDue   dueHeap
	inState map[State]int64
	// awaited counts the reserved and started calls of each target.
	awaited map[string]int64
	// held counts each agent key's open calls.
	held      keyshare.Holdings
	jobs      jobIndex
	abandoned abandonedMoney
	nameHolds named.Holds
	ended     *ids.Table

	// usualDetails has the details of each target's last grant to an agent without pools, which the next may share.
	usualDetails map[compiled.Candidate]*grantDetails
	// keyDetails interns grant details for each agent key, so that the key's memory counts equal details once.
	keyDetails map[keyDetailsID]sharedDetails

	// scratch saves allocations for each call that ends. It holds nothing between operations.
	scratch struct {
		call  call
		ended endedCall
		bytes [256]byte
	}
}

type keyDetailsID struct{ key, encoded string }

type sharedDetails struct {
	details *grantDetails
	calls   int
}

func newCallTable() *callTable {
	return &callTable{
		caps: defaultCaps, open: map[string]*call{}, byAge: base.NewTree((*call).olderThan), ended: ids.New(softIDs),
		inState: map[State]int64{}, awaited: map[string]int64{}, abandoned: newAbandonedMoney(), nameHolds: named.Holds{},
		usualDetails: map[compiled.Candidate]*grantDetails{}, keyDetails: map[keyDetailsID]sharedDetails{},
		jobs: jobIndex{parts: map[string][]string{}},
	}
}

// openFrom yields the open calls from a serial number on, oldest first.
func (t *callTable) openFrom(serial uint64) iter.Seq[*call] {
	return func(yield func(*call) bool) { t.byAge.AscendGreaterOrEqual(&call{Serial: serial}, yield) }
}

// find returns the call with an id, open or ended, or nil.
func (t *callTable) find(id string) *call {
	if c := t.open[id]; c != nil {
		return c
	}
	if record, ok := t.ended.Get(id); ok {
		return mustDecodeEnded(record)
	}
	return nil
}

func (t *callTable) newestFirst(yield func(*call) bool) { t.byAge.Descend(yield) }

// firstDue returns the open call that is due first, or nil.
func (t *callTable) firstDue() *call {
	if len(t.byDue) == 0 {
		return nil
	}
	return t.byDue[0]
}

// detailsOf returns the details of a grant. isQuoted is false in format 1.
func (t *callTable) detailsOf(g *grant, isQuoted bool) *grantDetails {
	target, model := g.candidate.Target, cmp.Or(g.quote.Model, g.candidate.Model)
	price, isUsual := g.quote.Price, len(g.pools) == len(target.AllPools)
	if last := t.usualDetails[g.candidate]; last != nil && isUsual && last.Model == model {
		samePrice := last.Price == price || last.Price != nil && price != nil && *last.Price == *price
		sameSource := isQuoted == (last.Source != nil) && (!isQuoted || last.Source.Service == g.quote.Service)
		if samePrice && sameSource {
			return last
		}
	}
	d := &grantDetails{
		Target: target.Name, Provider: target.Provider, Model: model, Tier: g.candidate.Tier,
		Price: price, MaxCall: target.MaxCall,
	}
	if isQuoted {
		d.Source = g.priceSource()
	}
	for _, pool := range g.pools {
		d.Pools = append(d.Pools, pool.Name)
	}
	if isUsual {
		t.usualDetails[g.candidate] = d
	}
	return d.encode()
}

// put adds an open call, in the place of any with its id.
func (t *callTable) put(c *call) {
	t.count(c, 1)
	if old := t.open[c.ID]; old != nil {
		t.count(old, -1)
		c.heapIndex = old.heapIndex
		t.byDue[c.heapIndex] = c
		heap.Fix(&t.byDue, c.heapIndex)
	} else {
		heap.Push(&t.byDue, c)
	}
	t.open[c.ID] = c
	t.byAge.ReplaceOrInsert(c)
}

// end removes c from the open calls, if it is there, and remembers it as ended. version selects the record's format.
func (t *callTable) end(c *call, now Instant, version int) {
	if old := t.open[c.ID]; old != nil {
		t.count(old, -1)
		delete(t.open, c.ID)
		t.byAge.Delete(old)
		heap.Remove(&t.byDue, old.heapIndex)
	}
	t.ended.Put(t.encodeEnded(c, now, version))
}

// count adds an open call to the counts, or with a sign of -1 takes it out.
func (t *callTable) count(c *call, sign int) {
	t.inState[c.State] += int64(sign)
	if !c.isAwaited() {
		t.abandoned.count(c, int64(sign))
	} else {
		base.AddCount(t.awaited, c.details.Target, int64(sign))
	}
	t.countNameHolds(c, sign)
	bytes := openCallBytes + claimBytes*len(c.Claims) + len(c.ID) + len(c.Agent) + len(c.Run) + len(c.Labels)
	if c.Cache != nil {
		bytes += cachePlanBytes
	}
	if c.Job != nil {
		t.jobs.count(c, sign)
		bytes += jobBytes + len(c.JobOrigin.Note)
	}
	t.held.Add(c.Key, bytes, sign)
	if c.Key != "" {
		t.countDetails(c, sign)
	}
}

func (t *callTable) countNameHolds(c *call, sign int) {
	if len(c.accounts) > 0 {
		t.nameHolds.Count(c.accounts, c.heldOfNames(), !c.isAwaited(), int64(sign))
	}
}

// recountHolds gives each open call new accounts, and moves what it holds to them.
func (t *callTable) recountHolds(accountsOf func(*call) []named.Account) {
	clear(t.nameHolds)
	for _, c := range t.open { // The holds are sums, so the order cannot matter.
		c.accounts = accountsOf(c)
		t.countNameHolds(c, 1)
	}
}

// countDetails makes a new call share its key's copy of the details, and counts that copy's memory once.
func (t *callTable) countDetails(c *call, sign int) {
	id := keyDetailsID{c.Key, c.details.encoded}
	shared, existed := t.keyDetails[id]
	shared.calls += sign
	if !existed || shared.calls == 0 {
		t.held.Bytes.Add(c.Key, sign*(detailsBytes+3*len(id.encoded))) // the fields, and their encoding in each format
	}
	if shared.calls == 0 {
		delete(t.keyDetails, id)
		return
	}
	shared.details = cmp.Or(shared.details, c.details)
	t.keyDetails[id] = shared
	if sign > 0 {
		c.details = shared.details
	}
}

// othersAwaited counts the reserved and started calls on a call's target, apart from that call.
func (t *callTable) othersAwaited(c *call) int64 {
	own := t.open[c.ID]
	return t.awaited[c.details.Target] - base.Bit(own != nil && own.isAwaited())
}

// cloneToEnd is like clone, for a call that is about to end. The copy is valid only until the next one is made.
func (t *callTable) cloneToEnd(c *call) *call {
	claims := t.scratch.call.Claims[:0]
	claims = append(claims, c.Claims...)
	t.scratch.call = *c
	t.scratch.call.Claims = claims
	return &t.scratch.call
}

// extendGatewayLeases gives each started gateway call up to outageGrace more of its lease after an outage. Without a
// quorum no gateway can renew a lease, and an expired lease would return the slots of a call that is still running.
func (t *callTable) extendGatewayLeases(lastEntry, now Instant, index uint64) {
	if now.Sub(lastEntry) <= outageGap {
		return
	}
	for _, c := range t.byDue.appendDueBefore(nil, 0, now.Add(outageGrace)) {
		if c.Gateway && c.State == Started && c.Job == nil {
			next := *c
			next.Index = index
			next.renew(max(c.RenewedAt, now.Add(min(0, outageGrace-c.TTL))))
			t.put(&next)
		}
	}
}

var (
	endedCodec     = codec.For[endedCall]()
	errDamagedCall = errors.New("the record of a call is damaged")
)

// encodeEnded returns the record of a call that ends now. It is valid only until the next one is made.
func (t *callTable) encodeEnded(c *call, now Instant, version int) ids.Record {
	record := ids.Record{ID: c.ID, KeyID: c.Key, Since: int64(now), Until: int64(now.Add(endedKeep))}
	if c.State == Expired { // Its caller may have sent it all the same, and must be able to settle it.
		record.Protected = true
		record.Until = int64(now.Add(max(endedKeep, c.details.MaxCall)))
	}
	details, buf := cmp.Or(c.details, noDetails), t.scratch.bytes[:0]
	if version == FirstVersion {
		record.Body, record.Shared = c.appendFormat1(buf, now), details.encodedFormat1
		return record
	}
	t.scratch.ended = c.ended(now)
	record.Body, record.Shared = endedCodec.Append(append(buf, format2Prefix), &t.scratch.ended), details.encoded
	return record
}

var noDetails = new(grantDetails)

// decodeEnded returns the call of a record in either format, without its grant details.
func decodeEnded(record ids.Record) (*call, error) {
	hasDetails, endedAt := record.Shared != "", Instant(record.Since)
	if !isFormat2(record.Body) {
		return readFormat1Call(&varint.Reader{Rest: record.Body}, record.ID, hasDetails, endedAt)
	}
	var e endedCall
	if err := endedCodec.Decode(record.Body[1:], &e); err != nil {
		return nil, fmt.Errorf("%w: %w", errDamagedCall, err)
	}
	if int(e.State) >= len(states) || min(e.SinceGrant, e.SinceRenewal) < 0 {
		return nil, errDamagedCall
	}
	c := e.call(record.ID, record.KeyID, endedAt)
	if !c.valid(hasDetails) {
		return nil, errDamagedCall
	}
	return c, nil
}

// mustDecodeEnded reads a record that this ledger wrote, or that Restore has checked.
func mustDecodeEnded(record ids.Record) *call {
	c, err := decodeEnded(record)
	if err == nil && record.Shared != "" {
		c.details, err = decodeDetails(record.Shared)
	}
	if err != nil {
		panic(fmt.Sprintf("quota: memory is corrupt at id %q: %v", record.ID, err))
	}
	return c
}

// dueHeap orders the open calls by when they are due. A new call is seldom due before the others, and mostly ends soon,
// so adding and removing it cost little however many calls are open.
type dueHeap []*call

func (h dueHeap) Len() int { return len(h) }

func (h dueHeap) Less(i, j int) bool {
	return h[i].Due < h[j].Due || h[i].Due == h[j].Due && h[i].olderThan(h[j])
}

func (h dueHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].heapIndex, h[j].heapIndex = i, j
}

func (h *dueHeap) Push(added any) {
	c := added.(*call)
	c.heapIndex = len(*h)
	*h = append(*h, c)
}

func (h *dueHeap) Pop() any {
	*h = slices.Delete(*h, len(*h)-1, len(*h))
	return nil
}

// appendDueBefore appends the calls at and below position i that are due before an instant.
func (h dueHeap) appendDueBefore(found []*call, i int, until Instant) []*call {
	if i >= len(h) || h[i].Due >= until {
		return found
	}
	found = h.appendDueBefore(append(found, h[i]), 2*i+1, until)
	return h.appendDueBefore(found, 2*i+2, until)
}
