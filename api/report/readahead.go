package report

import (
	"slices"
	"sync"
	"time"

	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/quota"
)

const (
	// A node keeps up to readAheadPages following pages of a report, in up to readAheadBytes, for readAheadTime after
	// each page. It does so for maxReadAheads reports, of which one key may have half.
	readAheadPages = 500
	readAheadBytes = 128 << 20
	readAheadTime  = time.Minute
	maxReadAheads  = 16
)

// readAhead holds the rows that follow a page. It belongs either to the cache or to one job.
type readAhead struct {
	// id is in the cursor of the next page, and question describes the query.
	id, question string
	summary      wire.UsageReport
	// first is the first group of the next page. After it come the left groups that reader has not yet taken from spool.
	first  *group
	spool  *spool
	reader *groupReader
	left   int
	// isCut means that the report has more groups than were kept.
	isCut  bool
	expiry *time.Timer
}

// sum adds up a whole report. It fills p with the groups from start on, and keeps those that follow.
func (a *readAhead) sum(j *job, source *Source, q *Query, start cursor, p *page) error {
	s, err := newSummation(j, source, q)
	if err != nil {
		return err
	}
	compare, first := q.order(), &group{Key: start.Key, Totals: quota.Totals{Cost: start.Cost}}
	emit := func(g *group) error {
		switch {
		case compare(g, first) < 0:
		case p.next == nil:
			p.add(g)
		default:
			a.keep(g, readAheadPages*p.limit)
		}
		return nil
	}
	for _, days := range q.periods(source) {
		if err := s.sum(days, emit); err != nil {
			return err
		}
	}
	a.summary, a.reader = s.summary(), newGroupReader(a.spool)
	return nil
}

// keep stores a group, unless most are stored or there is no room. A later page then adds up the report again.
func (a *readAhead) keep(g *group, most int) {
	a.isCut = a.isCut || a.left == most || a.spool.Len() >= readAheadBytes
	if a.isCut {
		return
	}
	if err := a.spool.writeGroup(g); err != nil {
		a.isCut = true
		return
	}
	a.left++
}

// fill fills p with the groups that were kept. If those were cut short, the last of them only begins the next page.
func (a *readAhead) fill(j *job, p *page) error {
	p.add(a.first)
	for p.next == nil && a.left > 0 {
		if err := j.step(); err != nil {
			return err
		}
		g, err := a.reader.next()
		if err != nil {
			return err
		}
		a.left--
		if a.left == 0 && a.isCut {
			p.next = g
		} else {
			p.add(g)
		}
	}
	return nil
}

// readAheadCache holds the read-aheads that wait for a caller. It is safe for concurrent use.
type readAheadCache struct {
	mu sync.Mutex
	// waiting is in order of age, oldest first.
	waiting []*readAhead
}

// put makes room by dropping the oldest read-ahead: of the same key, if that has its share.
func (c *readAheadCache) put(a *readAhead) {
	c.mu.Lock()
	defer c.mu.Unlock()
	own := slices.DeleteFunc(slices.Clone(c.waiting), func(b *readAhead) bool { return b.spool.Key() != a.spool.Key() })
	if len(own) >= maxReadAheads/2 {
		c.removeLocked(own[0].id, own[0].question).spool.Close()
	} else if len(c.waiting) >= maxReadAheads {
		c.removeLocked(c.waiting[0].id, c.waiting[0].question).spool.Close()
	}
	id, question := a.id, a.question
	a.expiry = time.AfterFunc(readAheadTime, func() {
		if expired := c.take(id, question); expired != nil {
			expired.spool.Close()
		}
	})
	c.waiting = append(c.waiting, a)
}

// take removes and returns a read-ahead, or returns nil.
func (c *readAheadCache) take(id, question string) *readAhead {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.removeLocked(id, question)
}

func (c *readAheadCache) removeLocked(id, question string) *readAhead {
	at := slices.IndexFunc(c.waiting, func(a *readAhead) bool { return a.id == id && a.question == question })
	if at < 0 {
		return nil
	}
	found := c.waiting[at]
	found.expiry.Stop()
	c.waiting = slices.Delete(c.waiting, at, at+1)
	return found
}
