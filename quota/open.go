package quota

import (
	"container/heap"

	"github.com/google/btree"
)

const treeDegree = 16

// openCalls holds the reserved, started and unknown calls. One that is in it is never changed,
// only replaced, so a snapshot can share it.
type openCalls struct {
	byID    map[string]*call
	byAge   *btree.BTreeG[*call]
	byDue   *dueCalls
	inState map[State]int
	// awaited counts, by target, those whose callers have not gone silent.
	awaited map[string]int64
	held    *openHoldings
}

func newOpenCalls() openCalls {
	return openCalls{
		byID: map[string]*call{}, awaited: map[string]int64{}, inState: map[State]int{},
		byAge: btree.NewG(treeDegree, (*call).olderThan), byDue: new(dueCalls),
		held: &openHoldings{terms: map[termsID]sharedTerms{}},
	}
}

// put adds a call, in the place of any with its id.
func (o openCalls) put(c *call) {
	o.held.add(c)
	if old := o.byID[c.ID]; old != nil {
		c.duePlace, (*o.byDue)[old.duePlace] = old.duePlace, c
		heap.Fix(o.byDue, c.duePlace)
		o.inState[old.State]--
		o.await(old, -1)
		o.held.remove(old)
	} else {
		heap.Push(o.byDue, c)
	}
	o.await(c, 1)
	o.byID[c.ID] = c
	o.inState[c.State]++
	o.byAge.ReplaceOrInsert(c)
}

func (o openCalls) remove(id string) {
	if old := o.byID[id]; old != nil {
		delete(o.byID, id)
		o.inState[old.State]--
		o.byAge.Delete(old)
		heap.Remove(o.byDue, old.duePlace)
		o.await(old, -1)
		o.held.remove(old)
	}
}

func (o openCalls) await(c *call, n int64) {
	if c.State == Unknown {
		return
	}
	if o.awaited[c.terms.Target] += n; o.awaited[c.terms.Target] == 0 {
		delete(o.awaited, c.terms.Target)
	}
}

// awaitedBeside counts the other calls of c's target.
func (o openCalls) awaitedBeside(c *call) int64 {
	n := o.awaited[c.terms.Target]
	if held := o.byID[c.ID]; held != nil && held.State != Unknown {
		n--
	}
	return n
}
