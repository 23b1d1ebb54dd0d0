package report

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"math"

	"github.com/cespare/xxhash/v2"

	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/internal/codec"
	"github.com/quorate/quorate/quota"
)

// maxPageBytes bounds the JSON of a page's rows. A page of very long names ends before its limit of rows.
const maxPageBytes = 24 << 20

// ErrBadCursor is the error for a cursor that no page of this report gave.
var ErrBadCursor = errors.New("is not one that a page with this grouping and order gave: leave it out to start again")

// cursor names the first row of a page. It holds the row's key and not its position, so that in order of name, rows
// which are added between two pages cause no repeats or gaps.
type cursor struct {
	// Sorting is a hash of the columns and the order, without which Key and Cost mean nothing.
	Sorting uint64      `codec:"1,fixed"`
	Key     string      `codec:"2"`
	Cost    quota.Money `codec:"3"`
	// ReadAhead is the id under which the node that made the cursor may still have the page.
	ReadAhead string `codec:"4"`
}

var cursorCodec = codec.For[cursor]()

func (q *Query) sorting() uint64 { return xxhash.Sum64(fmt.Append(nil, Columns(q.By), q.DearestFirst)) }

func parseCursor(q *Query, text string) (c cursor, err error) {
	if text == "" {
		return cursor{Cost: math.MaxInt64}, nil // In either order, no group comes before this.
	}
	encoded, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil || cursorCodec.Decode(encoded, &c) != nil || c.Sorting != q.sorting() {
		return c, ErrBadCursor
	}
	return c, nil
}

// page collects rows until it is full.
type page struct {
	grouping     grouping
	limit, bytes int
	rows         []wire.UsageRow
	// next is the first group that did not fit.
	next *group
}

func (p *page) add(g *group) {
	// JSON may write one byte of a name as six.
	const rowBytes, columnBytes, itemBytes, escaped = 600, 40, 120, 6
	p.bytes += rowBytes + columnBytes*len(p.grouping.columns) + escaped*len(g.Key)
	for _, item := range g.Items {
		p.bytes += itemBytes + escaped*(len(item.Unit)+len(item.Model))
	}
	if len(p.rows) == p.limit || p.bytes > maxPageBytes {
		p.next = g
	} else {
		p.rows = append(p.rows, p.grouping.wireRow(g))
	}
}

// Page returns up to limit rows from a cursor on, which is empty for the first page. It fails with [ErrBadCursor], an
// [*UnknownLabelError], an [*inflight.Busy], or an error of the history.
//
// Adding up one page means adding up all, so the node keeps the following ones for a short while. They are then as of
// the same log index as the first.
func (r *Reporter) Page(ctx context.Context, source *Source, q *Query, at string, limit int) (wire.UsageReport, error) {
	start, err := parseCursor(q, at)
	if err != nil {
		return wire.UsageReport{}, err
	}
	j, err := r.begin(ctx, r.pages)
	if err != nil {
		return wire.UsageReport{}, err
	}
	defer j.end()

	p := &page{grouping: grouping{columns: Columns(q.By)}, limit: limit, rows: []wire.UsageRow{}}
	// The query includes what the caller may see, so a cursor gives no access to another's rows.
	question := fmt.Sprintf("%#v", *q)
	ahead := r.readAheads.take(start.ReadAhead, question)
	if ahead != nil {
		err = ahead.fill(j, p)
	} else {
		ahead = &readAhead{question: question, spool: j.newSpool()}
		err = ahead.sum(j, source, q, start, p)
	}
	if err != nil {
		ahead.spool.Close()
		return wire.UsageReport{}, err
	}

	report := ahead.summary
	report.Rows = p.rows
	if p.next != nil {
		next := cursor{Sorting: q.sorting(), Key: p.next.Key, Cost: p.next.Totals.Cost, ReadAhead: rand.Text()}
		report.NextCursor = base64.RawURLEncoding.EncodeToString(cursorCodec.Append(nil, &next))
		ahead.id, ahead.first = next.ReadAhead, p.next
	}
	if p.next != nil && (ahead.left > 0 || !ahead.isCut) {
		r.readAheads.put(ahead)
	} else {
		ahead.spool.Close()
	}
	return report, nil
}
