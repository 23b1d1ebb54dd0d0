package objects

import (
	"errors"
	"iter"
	"math"
	"strings"

	"github.com/google/btree"

	"github.com/quorate/quorate/internal/codec"
	"github.com/quorate/quorate/internal/cowmap"
	"github.com/quorate/quorate/internal/keyshare"
	"github.com/quorate/quorate/quota/internal/base"
)

const (
	// MaxPage bounds the objects of one page of a list.
	MaxPage = 1000
	// A row takes about rowBytes in memory, and twice its encoding, of which the indexes repeat some. That and
	// defaultMaxBytes decide what the ledger refuses, so changing either needs a new ledger version.
	rowBytes        = 160
	defaultMaxBytes = 256 << 20
	// maxExpiriesPerEntry bounds the rows that one Expire drops. Readers pass over the rest.
	maxExpiriesPerEntry = 2000
)

var objectCodec = codec.For[Object]()

// Table holds the objects. Two providers may choose the same id, so a row's key is its id together with its owner.
type Table struct {
	// MaxBytes is the size from which HasRoom reports false.
	MaxBytes int

	rows   *cowmap.Map
	serial uint64 // of the newest object
	// The remaining fields follow from the rows.
	listed   *btree.BTreeG[position]
	expiring *btree.BTreeG[position]
	bytes    keyshare.Tally
}

// position is a row's place in an index: in its owner's list by its serial number, or among all rows by its expiry.
type position struct {
	list string
	rank uint64
	key  string
}

func (a position) before(b position) bool {
	if a.list != b.list {
		return a.list < b.list
	}
	return a.rank < b.rank || a.rank == b.rank && a.key < b.key
}

// New returns an empty table.
func New() *Table {
	return &Table{
		MaxBytes: defaultMaxBytes, rows: cowmap.New(),
		listed: base.NewTree(position.before), expiring: base.NewTree(position.before),
	}
}

// keyOf returns a row's key, whose group is the id. An agent's name has no zero byte.
func keyOf(owner Owner, id string) string {
	return id + "\x00" + owner.Agent + "\x00" + string(owner.Labels)
}

func listOf(owner Owner, kind Kind, format string) string {
	return keyOf(owner, string(kind)+"\x00"+format)
}

// Len counts the objects.
func (t *Table) Len() int { return t.rows.Len() }

// HasRoom reports whether an agent's key may have a provider make another object.
func (t *Table) HasRoom(key string) bool { return t.bytes.Fits(key, rowBytes, t.MaxBytes) }

// Put records an object, which must have passed Check, whether or not there is room. One that is there already keeps
// its Key, and its place in its list.
func (t *Table) Put(o Object, now base.Instant) {
	key := keyOf(o.Owner, o.ID)
	if old := t.get(key); old != nil {
		o.Key, o.CreatedAt, o.Serial = old.Key, old.CreatedAt, old.Serial
		t.remove(key)
	} else {
		t.serial++
		o.CreatedAt, o.Serial = now, t.serial
	}
	row := string(objectCodec.Append(nil, &o))
	t.rows.Put(key, row)
	t.index(&o, len(row), 1)
}

// Delete drops an object, if it is there.
func (t *Table) Delete(owner Owner, id string) { t.remove(keyOf(owner, id)) }

// Expire drops objects that their providers no longer have.
func (t *Table) Expire(now base.Instant) {
	for range maxExpiriesPerEntry {
		first, found := t.expiring.Min()
		if !found || first.rank > uint64(now) {
			return
		}
		t.remove(first.key)
	}
}

func (t *Table) remove(key string) {
	if row, found := t.rows.Get(key); found {
		t.index(mustDecode(row), len(row), -1)
		t.rows.Delete(key)
	}
}

// index adds a row of some size to the indexes, or with a sign of -1 takes it out.
func (t *Table) index(o *Object, size, sign int) {
	change := (*btree.BTreeG[position]).ReplaceOrInsert
	if sign < 0 {
		change = (*btree.BTreeG[position]).Delete
	}
	key := keyOf(o.Owner, o.ID)
	change(t.listed, position{listOf(o.Owner, o.Kind, o.Format), o.Serial, key})
	if o.ExpiresAt != 0 {
		change(t.expiring, position{rank: uint64(o.ExpiresAt), key: key})
	}
	t.bytes.Add(o.Key, sign*(rowBytes+2*(len(key)+size)))
}

func (t *Table) get(key string) *Object {
	if row, found := t.rows.Get(key); found {
		return mustDecode(row)
	}
	return nil
}

// mustDecode reads a row that Put has written, or that Load has checked.
func mustDecode(row string) *Object {
	o := new(Object)
	if err := objectCodec.Decode([]byte(row), o); err != nil {
		panic("objects: memory is corrupt: " + err.Error())
	}
	return o
}

func (o *Object) hasExpired(now base.Instant) bool { return o.ExpiresAt != 0 && o.ExpiresAt <= now }

// Find returns an owner's object, or nil. isForeign then says that another owner has one with that id.
func (t *Table) Find(owner Owner, id string, now base.Instant) (o *Object, isForeign bool) {
	if strings.ContainsRune(id, 0) {
		return nil, false
	}
	if o = t.get(keyOf(owner, id)); o != nil && !o.hasExpired(now) {
		return o, false
	}
	for _, row := range t.rows.Group(id) {
		if mustDecode(row).Owner != owner {
			return nil, true
		}
	}
	return nil, false
}

// List returns a page of objects, and whether more follow. It reports false if q.After is not in the list.
func (t *Table) List(q Query, now base.Instant) (page []Object, hasMore, found bool) {
	from, walk := position{list: listOf(q.Owner, q.Kind, q.Format), rank: math.MaxUint64}, t.listed.DescendLessOrEqual
	if q.OldestFirst {
		from.rank, walk = 0, t.listed.AscendGreaterOrEqual
	}
	if q.After != "" {
		after, _ := t.Find(q.Owner, q.After, now)
		if after == nil || after.Kind != q.Kind || after.Format != q.Format {
			return nil, false, false
		}
		from.rank, from.key = after.Serial, keyOf(q.Owner, q.After)
	}
	limit := max(1, min(q.Limit, MaxPage))
	walk(from, func(at position) bool {
		if at.list != from.list {
			return false
		}
		o := t.get(at.key)
		switch {
		case at == from || o.hasExpired(now):
		case len(page) == limit:
			hasMore = true
		default:
			page = append(page, *o)
		}
		return !hasMore
	})
	return page, hasMore, true
}

// Snapshot is a table at one instant. It may be read while the table moves on.
type Snapshot struct {
	// Serial is that of the newest object there has been, and Sum is a checksum of the Len rows.
	Serial, Sum uint64
	Len         int
	Pages       iter.Seq[[]byte]
}

// Snapshot takes constant time. It counts as a change of the table.
func (t *Table) Snapshot() Snapshot {
	return Snapshot{Serial: t.serial, Sum: t.rows.Sum(), Len: t.rows.Len(), Pages: t.rows.Clone().Pages}
}

// Restore gives an empty table the Serial of a snapshot, before its pages are loaded.
func (t *Table) Restore(serial uint64) { t.serial = serial }

// Load checks and adds the next page of a snapshot.
func (t *Table) Load(page []byte) error {
	return t.rows.Load(page, func(key, row string) error {
		var o Object
		err := objectCodec.Decode([]byte(row), &o)
		if err != nil || o.Check() != nil || key != keyOf(o.Owner, o.ID) || o.Serial == 0 || o.Serial > t.serial {
			return errors.New("a page of stored objects is damaged")
		}
		t.index(&o, len(row), 1)
		return nil
	})
}
