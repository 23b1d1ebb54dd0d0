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
}

var errDamaged = errors.New("a page of ended ids is damaged")

// Save returns the table as it is now, without copying a record. Later changes do not show in it.
func (t *Table) Save() []Page {
	var pages []Page
	for name := range laneCount {
		lane := &t.lanes[name]
		if len(lane.chunks) == 0 {
			pages = append(pages, Page{Lane: uint8(name), Number: lane.first})
		}
		for i, c := range lane.chunks {
			page := Page{Lane: uint8(name), Number: lane.first + uint64(i), Shared: c.shared, Data: c.data}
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

	c := chunk{data: slices.Clip(page.Data), shared: slices.Clip(page.Shared)}
	lane.chunks = append(lane.chunks, c)
	lane.numbers = make(map[string]int, len(c.shared))
	for i, shared := range c.shared {
		lane.numbers[shared] = i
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
		offset += s.size
	}
	return nil
}
