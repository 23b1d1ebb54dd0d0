package routing

import (
	"crypto/sha256"
	"encoding/binary"

	"github.com/quorate/quorate/quota/internal/base"
	"github.com/quorate/quorate/quota/internal/objects"
	"github.com/quorate/quorate/quota/internal/routing/hints"
)

var responseSchema = hints.ByHash(250_000, 30*base.Day, func(r storedResponse) bool {
	return len(r.Account) <= base.MaxNameBytes
})

// Responses remembers the owners of the responses that providers store by default. Every call may add one, which is
// too many for package objects, so a key's oldest are forgotten. Its owner then loses a response, and nobody gains it,
// as long as the gateway refuses an id that is not known.
//
// Origins cannot do this job: a caller can plant their keys in a reply, and can find collisions of their hash.
type Responses struct {
	table *hints.Table[uint64, storedResponse]
}

type storedResponse struct {
	Owner   uint64          `codec:"1,fixed"`
	Account objects.Account `codec:"2"`
}

func strongHash(text string) uint64 {
	sum := sha256.Sum256([]byte(text))
	return binary.BigEndian.Uint64(sum[:])
}

func hashOfOwner(o objects.Owner) uint64 { return strongHash(o.Agent + "\x00" + string(o.Labels)) }

// Put notes a response's owner and account.
func (r Responses) Put(o *objects.Object, now base.Instant) {
	r.table.Put(strongHash(o.ID), storedResponse{hashOfOwner(o.Owner), o.Account}, o.Key, now)
}

// Find returns what is known of an owner's response, or nil. isForeign then says that another owner has it.
func (r Responses) Find(owner objects.Owner, id string) (o *objects.Object, isForeign bool) {
	found := r.table.Get(strongHash(id))
	if found.Value.Account == "" || found.Value.Owner != hashOfOwner(owner) {
		return nil, found.Value.Account != ""
	}
	return &objects.Object{
		ID: id, Kind: objects.Response, Owner: owner, Account: found.Value.Account, Key: found.KeyID, CreatedAt: found.At,
	}, false
}

// Delete forgets a response, if it is the owner's.
func (r Responses) Delete(owner objects.Owner, id string) {
	if o, _ := r.Find(owner, id); o != nil {
		r.table.Delete(strongHash(id))
	}
}
