package quota

import "github.com/google/btree"

const treeDegree = 16

// openCalls holds the reserved, started and unknown calls. One that is in it is never changed,
// only replaced, so a snapshot can share it.
type openCalls struct {
	byID  map[string]*call
	byAge *btree.BTreeG[*call]
	byDue *btree.BTreeG[*call]
}

func newOpenCalls() openCalls {
	return openCalls{
		byID: map[string]*call{},
		byAge: btree.NewG(treeDegree, func(a, b *call) bool {
			return a.GrantedAt < b.GrantedAt || a.GrantedAt == b.GrantedAt && a.ID < b.ID
		}),
		byDue: btree.NewG(treeDegree, func(a, b *call) bool {
			return a.Due < b.Due || a.Due == b.Due && a.ID < b.ID
		}),
	}
}

// put adds a call, in the place of any with its id.
func (o openCalls) put(c *call) {
	if old := o.byID[c.ID]; old != nil {
		o.byDue.Delete(old)
	}
	o.byID[c.ID] = c
	o.byAge.ReplaceOrInsert(c)
	o.byDue.ReplaceOrInsert(c)
}

func (o openCalls) remove(id string) {
	if old := o.byID[id]; old != nil {
		delete(o.byID, id)
		o.byAge.Delete(old)
		o.byDue.Delete(old)
	}
}
