package usage

import (
	"iter"
	"slices"

	"github.com/quorate/quorate/quota/internal/base"
)

const filesPerPage = 1024

// Page is one part of a stored History. Exactly one field is set. The head comes first.
type Page struct {
	Head  *Head  `codec:"1"`
	Files []File `codec:"2"`
	// Rows belong to the segment with the number Of. A page that is only hashed has their checksum in Sum instead.
	Of   uint64 `codec:"3"`
	Rows []byte `codec:"4"`
	Sum  uint64 `codec:"5,fixed"`
}

// Head is all of a History but its files and rows.
type Head struct {
	Open      SegmentID       `codec:"1"`
	DayEnds   base.Instant    `codec:"2"`
	Revision  uint64          `codec:"3"`
	Frozen    []StoredSegment `codec:"4"`
	HeavyKeys []KeyBytes      `codec:"5"`
}

// StoredSegment is a frozen segment without its rows.
type StoredSegment struct {
	SegmentID `codec:"1"`
	Heavy     []KeyBytes `codec:"2"`
}

// Snapshot is a History at one index. That of a History which has not begun has no pages.
type Snapshot struct {
	manifest Manifest
	open     *Segment
	dayEnds  base.Instant
}

// Snapshot returns, in constant time, a copy that may be read while the history moves on.
func (h *History) Snapshot() Snapshot {
	if !h.HasBegun() {
		return Snapshot{}
	}
	return Snapshot{manifest: h.manifest, open: h.cloneOpen(), dayEnds: h.dayEnds}
}

// Manifest returns the closed parts of the history.
func (s Snapshot) Manifest() Manifest { return s.manifest }

// Pages yields the snapshot. With sumsOnly, a checksum stands for each segment's rows.
func (s Snapshot) Pages(sumsOnly bool) iter.Seq[*Page] {
	return func(yield func(*Page) bool) {
		if s.open == nil {
			return
		}
		m, more := s.manifest, true
		emit := func(p Page) bool {
			more = more && yield(&p)
			return more
		}
		head := Head{Open: s.open.SegmentID, DayEnds: s.dayEnds, Revision: m.Revision, HeavyKeys: m.HeavyKeys}
		for _, segment := range m.Frozen {
			head.Frozen = append(head.Frozen, StoredSegment{segment.SegmentID, segment.heavy})
		}
		emit(Page{Head: &head})
		slices.Chunk(m.Files, filesPerPage)(func(files []File) bool { return emit(Page{Files: files}) })
		for _, segment := range append(slices.Clip(m.Frozen), s.open) {
			if sumsOnly {
				emit(Page{Of: segment.Number, Sum: segment.rows.Sum()})
			} else {
				segment.rows.Pages(func(rows []byte) bool { return emit(Page{Of: segment.Number, Rows: rows}) })
			}
		}
	}
}

// Load adds a stored page.
func (h *History) Load(p *Page) error {
	switch {
	case h.HasBegun() == (p.Head != nil):
		return ErrDamaged
	case p.Head != nil:
		return h.loadHead(p.Head)
	case p.Files == nil:
		return h.loadRows(p)
	case slices.ContainsFunc(p.Files, func(f File) bool { return !f.isValid() }):
		return ErrDamaged
	}
	h.manifest.Files = append(h.manifest.Files, p.Files...)
	return nil
}

func (h *History) loadHead(head *Head) error {
	h.open, h.today, h.dayEnds = newSegment(head.Open), head.Open.Day, head.DayEnds
	h.manifest = Manifest{Revision: head.Revision, HeavyKeys: head.HeavyKeys}
	isValid := base.Within(base.EndOfTime, h.today) && h.dayEnds >= 0
	for _, stored := range head.Frozen {
		segment := newSegment(stored.SegmentID)
		segment.heavy = stored.Heavy
		h.manifest.Frozen = append(h.manifest.Frozen, segment)
		isValid = isValid && base.Within(base.EndOfTime, stored.Day) && stored.Number < head.Open.Number
	}
	if !isValid {
		return ErrDamaged
	}
	return nil
}

func (h *History) loadRows(p *Page) error {
	segments := append(slices.Clip(h.manifest.Frozen), h.open)
	i := slices.IndexFunc(segments, func(s *Segment) bool { return s.Number == p.Of })
	if i < 0 {
		return ErrDamaged
	}
	segment, row := segments[i], &h.scratch.row
	err := segment.rows.Load(p.Rows, func(key, value string) error {
		keyID, ok := row.decode(key, value)
		if !ok || !row.isValid() {
			return ErrDamaged
		}
		bytes := rowOverhead + len(key) + len(value)
		segment.bytes += bytes
		if segment == h.open {
			h.countOpen(keyID, bytes)
		}
		return nil
	})
	if err != nil {
		return ErrDamaged
	}
	return nil
}
