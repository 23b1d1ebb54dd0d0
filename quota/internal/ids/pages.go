package ids

import (
	"errors"
	"slices"
)

// Page is one chunk as it is stored. A lane's first page may be empty: it only numbers the chunks.
type Page struct {
	Lane   uint8    `codec:"1" msgpack:"lane"`
	Number uint64   `codec:"2" msgpack:"number"`
	Head   int      `codec:"3" msgpack:"head,omitempty"`
	Shared []string `codec:"4" msgpack:"shared,omitempty"`
	Data   []byte   `codec:"5" msgpack:"data,omitempty"`
	// Holders has one for each of Shared, or in format 1 none.
	Holders []string `codec:"6" msgpack:"-"`
}

var errDamaged = errors.New("a page of ended ids is damaged")

// Save returns the table as it is now, without copying a record. Later changes do not show in it.
func (t *Table) Save() []Page {
	var pages []Page
	for name := range laneCount {
		lane := &t.lanes[name]
		if name == surplus && lane.first == 0 && len(lane.chunks) == 0 {
			continue // Format 1 has no such lane.
		}
		if len(lane.chunks) == 0 {
			pages = append(pages, Page{Lane: uint8(name), Number: lane.first})
		}
		for i, c := range lane.chunks {
			page := Page{Lane: uint8(name), Number: lane.first + uint64(i), Shared: c.shared, Holders: c.holders, Data: c.data}
			if i == 0 {
				page.Head = lane.head
			}
			pages = append(pages, page)
		}
	}
	return pages
}

// Load adds the next of the pages that Save returned, and lets check reject any of its records.
func (t *Table) Load(page Page, check func(Record) error) error {
	name := laneName(page.Lane)
	if name >= laneCount || page.Number >= 1<<(laneShift-offsetBits-1) || len(page.Data) >= 1<<offsetBits {
		return errDamaged
	}
	lane := &t.lanes[name]
	if len(lane.chunks) == 0 {
		lane.first, lane.head = page.Number, page.Head
	} else if page.Head != 0 || page.Number != lane.first+uint64(len(lane.chunks)) {
		return errDamaged
	}
	if len(page.Data) == 0 && page.Head == 0 {
		return nil
	}
	if page.Head < 0 || page.Head >= len(page.Data) {
		return errDamaged
	}

	if len(page.Holders) == 0 {
		page.Holders = make([]string, len(page.Shared))
	}
	if len(page.Holders) != len(page.Shared) {
		return errDamaged
	}

	c := chunk{data: slices.Clip(page.Data), shared: slices.Clip(page.Shared), holders: slices.Clip(page.Holders)}
	lane.chunks = append(lane.chunks, c)
	lane.numbers = make(map[part]int, len(c.shared))
	for i := range c.shared {
		lane.numbers[c.part(i)] = i
		t.holders.countShared(c.part(i), 1)
	}
	for offset := page.Head; offset < len(c.data); {
		s, ok := c.read(offset)
		if !ok {
			return errDamaged
		}
		record := s.record()
		if err := check(record); err != nil {
			return err
		}
		t.point(record.ID, position(name, page.Number, offset))
		lane.count++
		t.holders.count(s.holder, s.size, 1)
		offset += s.size
	}
	return nil
}
