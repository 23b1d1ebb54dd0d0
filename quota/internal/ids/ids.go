// Package ids remembers the ids of ended operations, with a small record for each.
//
// Millions pass through in ten minutes, so records are packed into chunks of bytes that the
// garbage collector need not scan. Chunks only grow, which lets a snapshot share them.
package ids

import (
	"iter"

	"github.com/cespare/xxhash/v2"
)

// Record is what is remembered of one id. Its bytes belong to the table; do not change them.
type Record struct {
	ID string
	// Since is when it ended, and Until when it may be forgotten.
	Since, Until int64
	// Firm asks Put to keep it until then even under load.
	Firm bool
	// Shared is the part that many records have in common. It is stored once in each chunk.
	Shared string
	// Holder is the id of the agent's key that the record counts against, or is empty.
	Holder string
	Body   []byte
}

// laneName picks a queue of records that are forgotten in the order in which they came.
type laneName uint8

// Firm records are split by how long they stay, so that a long one holds back few short ones.
const (
	brief laneName = iota
	firmMinutes
	firmHours
	firmLonger
	// surplus has the brief records of holders that are beyond their own part. A crowd shortens these first.
	surplus
	laneCount
)

func (t *Table) laneFor(r Record) laneName {
	const minute = 60_000
	switch stay := r.Until - r.Since; {
	case !r.Firm && t.holders.surplusOf(r.Holder) > 0:
		return surplus
	case !r.Firm:
		return brief
	case stay <= 15*minute:
		return firmMinutes
	case stay <= 120*minute:
		return firmHours
	default:
		return firmLonger
	}
}

// Position is a record's place in the table. It is the same on every replica, and never reused.
type Position uint64

const (
	offsetBits = 20
	laneShift  = 61
)

func position(lane laneName, chunk uint64, offset int) Position {
	return Position(uint64(lane)<<laneShift | chunk<<offsetBits | uint64(offset))
}

func (p Position) split() (lane laneName, chunk uint64, offset int) {
	return laneName(p >> laneShift), uint64(p) & (1<<laneShift - 1) >> offsetBits, int(p & (1<<offsetBits - 1))
}

// Table maps ids to their newest record.
type Table struct {
	lanes [laneCount]lane
	// index is keyed by a hash of the id, and collided by the ids whose hash another had first.
	index    map[uint64]Position
	collided map[string]Position
	hash     func(string) uint64
	crowd    int
	holders  holders
}

// New returns an empty table. With more records than crowd, it forgets some before their time.
func New(crowd int) *Table {
	return &Table{
		index: map[uint64]Position{}, collided: map[string]Position{}, hash: xxhash.Sum64String,
		crowd: crowd, holders: holders{ownPart: crowd / crowdPerHolder},
	}
}

// Len counts the records held, including those that a newer one has replaced.
func (t *Table) Len() (n int) {
	for i := range t.lanes {
		n += t.lanes[i].count
	}
	return n
}

// Get returns the newest record of id.
func (t *Table) Get(id string) (Record, bool) {
	at, ok := t.locate(id)
	if !ok {
		return Record{}, false
	}
	return t.read(at).record(), true
}

// Put remembers r.
func (t *Table) Put(r Record) {
	into := t.laneFor(r)
	if old, ok := t.locate(r.ID); ok {
		// Queue behind the record replaced. If that one stayed longer, Load would revive it.
		into, _, _ = old.split()
	}
	chunk, offset := t.lanes[into].push(r, &t.holders)
	t.point(r.ID, position(into, chunk, offset))
}

// Forget drops the records whose time has come. From a crowded lane it also drops those that ended
// at least floor ago.
func (t *Table) Forget(now, floor int64) {
	for name := range laneCount {
		lane := &t.lanes[name]
		for lane.count > 0 {
			at := position(name, lane.first, lane.head)
			oldest := t.read(at)
			crowded := t.isCrowded(name) && oldest.since+floor <= now
			if oldest.until > now && !crowded {
				break
			}
			t.unpoint(string(oldest.id), at)
			lane.pop(oldest, &t.holders)
		}
	}
}

// isCrowded leaves every holder's surplus out for the brief lane, so that none can shorten another's stay.
func (t *Table) isCrowded(name laneName) bool {
	return name == surplus && t.Len() > t.crowd || name == brief && t.Len()-t.holders.surplus > t.crowd
}

// From yields the current records from a position on, oldest first within each lane.
func (t *Table) From(from Position) iter.Seq2[Position, Record] {
	return func(yield func(Position, Record) bool) {
		for name := range laneCount {
			for at, stored := range t.lanes[name].from(name, from) {
				if newest, ok := t.locate(string(stored.id)); ok && newest == at && !yield(at, stored.record()) {
					return
				}
			}
		}
	}
}

func (t *Table) read(at Position) stored {
	name, chunk, offset := at.split()
	lane := &t.lanes[name]
	s, _ := lane.chunks[chunk-lane.first].read(offset)
	return s
}

func (t *Table) locate(id string) (Position, bool) {
	if at, ok := t.index[t.hash(id)]; ok && string(t.read(at).id) == id {
		return at, true
	}
	at, ok := t.collided[id]
	return at, ok
}

func (t *Table) point(id string, at Position) {
	hash := t.hash(id)
	if other, taken := t.index[hash]; taken && string(t.read(other).id) != id {
		t.collided[id] = at
		return
	}
	t.index[hash] = at
	delete(t.collided, id)
}

func (t *Table) unpoint(id string, at Position) {
	if newest, ok := t.locate(id); !ok || newest != at {
		return
	}
	if _, ok := t.collided[id]; ok {
		delete(t.collided, id)
	} else {
		delete(t.index, t.hash(id))
	}
}
