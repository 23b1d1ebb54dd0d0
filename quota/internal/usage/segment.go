package usage

import (
	"encoding/binary"
	"iter"
	"slices"
	"strings"
	"unsafe"

	"github.com/quorate/quorate/internal/cowmap"
	"github.com/quorate/quorate/provider/billing"
	"github.com/quorate/quorate/quota/internal/base"
	"github.com/quorate/quorate/quota/internal/varint"
)

// rowOverhead is about what a row takes in memory beyond its encoding. It decides when a segment is full, and so what
// Apply does.
const rowOverhead = 80

// SegmentID identifies a segment, and later its file. Segments are numbered from 1, in the order in which they began.
type SegmentID struct {
	Number uint64       `codec:"1"`
	Day    base.Instant `codec:"2"`
}

// Segment holds some or all of one day's rows in memory. One that is frozen, or is part of a View, never changes.
type Segment struct {
	SegmentID
	// rows maps an encoded Key, without its day, to the id of the agent key that began the row, the totals and the items.
	rows  *cowmap.Map
	bytes int
	// heavy lists the agent keys that began a large part of a frozen segment.
	heavy []KeyBytes
}

func newSegment(id SegmentID) *Segment { return &Segment{SegmentID: id, rows: cowmap.New()} }

// Len counts the rows.
func (s *Segment) Len() int { return s.rows.Len() }

// All yields the rows. A row and its Items are valid until the next one.
func (s *Segment) All(yield func(*Row) bool) {
	row := &Row{Key: Key{Day: s.Day}}
	for key, value := range s.rows.All {
		row.decode(key, value)
		if !yield(row) {
			return
		}
	}
}

// Sorted is like All, but keeps the rows of one agent, target and model together, so that they compress well. Equal
// segments give the same order. It calls pause between small steps of its work.
func (s *Segment) Sorted(pause func()) iter.Seq[*Row] {
	const comparisonsPerPause = 256
	return func(yield func(*Row) bool) {
		pairs := make([][2]string, 0, s.Len())
		for key, value := range s.rows.All {
			pairs = append(pairs, [2]string{key, value})
		}
		comparisons := 0
		slices.SortFunc(pairs, func(a, b [2]string) int {
			comparisons++
			if comparisons%comparisonsPerPause == 0 {
				pause()
			}
			return strings.Compare(a[0], b[0])
		})
		row := &Row{Key: Key{Day: s.Day}}
		for _, pair := range pairs {
			pause()
			row.decode(pair[0], pair[1])
			if !yield(row) {
				return
			}
		}
	}
}

// scratch is memory that is reused from one settle to the next.
type scratch struct {
	row Row
	buf []byte
}

// add adds a row's totals and items. It returns the agent key that began the row, and by how much the row has grown.
func (s *Segment) add(added *Row, keyID string, tmp *scratch) (owner string, grown int) {
	buf := varint.AppendText(tmp.buf[:0],
		added.Agent, added.Target, added.Model, string(added.Pools), string(added.Labels), added.Run)
	keyBytes, sum := len(buf), &tmp.row
	old, existed := s.rows.Get(unsafe.String(&buf[0], keyBytes)) // Get does not keep the key.
	if existed {
		keyID, _ = sum.decodeValue(old)
		grown = -rowOverhead - keyBytes - len(old)
	} else {
		sum.Totals, sum.Items = Totals{}, sum.Items[:0]
	}
	sum.Add(added)
	tmp.buf = sum.appendValue(buf, keyID)
	both := string(tmp.buf) // The key and the value share one allocation.
	s.rows.Put(both[:keyBytes], both[keyBytes:])
	grown += rowOverhead + len(both)
	s.bytes += grown
	return keyID, grown
}

func (r *Row) appendValue(buf []byte, keyID string) []byte {
	buf = varint.AppendText(buf, keyID)
	for _, count := range r.Counts() {
		buf = binary.AppendUvarint(buf, uint64(*count))
	}
	for i := range r.Items {
		item := &r.Items[i]
		buf = varint.AppendText(buf, string(item.Unit), item.Model)
		buf = varint.Append(buf, item.Quantity, int64(item.Cost), base.Bit(item.Unpriced))
	}
	return buf
}

// decode sets all of r but its day, and reports whether the encoding is well formed.
func (r *Row) decode(key, value string) (keyID string, ok bool) {
	in := readerOf(key)
	r.Agent, r.Target, r.Model = in.text(), in.text(), in.text()
	r.Pools, r.Labels, r.Run = Pools(in.text()), base.Labels(in.text()), in.text()
	keyID, ok = r.decodeValue(value)
	return keyID, ok && !in.Failed && len(in.Rest) == 0
}

func (r *Row) decodeValue(value string) (keyID string, ok bool) {
	in := readerOf(value)
	keyID = in.text()
	for _, count := range r.Counts() {
		*count = in.Int()
	}
	for r.Items = r.Items[:0]; len(in.Rest) > 0; {
		r.Items = append(r.Items, billing.Item{
			Unit: billing.Unit(in.text()), Model: in.text(), Quantity: in.Int(), Cost: base.Money(in.Int()),
			Unpriced: in.Int() != 0,
		})
	}
	return keyID, !in.Failed
}

// stringReader reads a string, and returns parts of it without copying them. That is safe since it only reads.
type stringReader struct{ varint.Reader }

func readerOf(s string) stringReader {
	return stringReader{varint.Reader{Rest: unsafe.Slice(unsafe.StringData(s), len(s))}}
}

func (r *stringReader) text() string {
	data := r.Bytes()
	if len(data) == 0 {
		return ""
	}
	return unsafe.String(&data[0], len(data))
}
