package cowmap

import (
	"encoding/binary"
	"errors"
	"strings"
)

const (
	pageBytes = 64 << 10
	// loadedLeafBytes leaves room in a leaf from Load, so that not every leaf splits at its first change.
	loadedLeafBytes = leafBytes * 3 / 4
)

var errDamaged = errors.New("a page of a table is damaged")

// Pages yields the rows, encoded for Load. Equal maps give equal pages. A page is valid until the next one.
func (m *Map) Pages(yield func([]byte) bool) {
	var page []byte
	for key, value := range m.All {
		page = append(binary.AppendUvarint(page, uint64(len(key))), key...)
		page = append(binary.AppendUvarint(page, uint64(len(value))), value...)
		if len(page) < pageBytes {
			continue
		}
		if !yield(page) {
			return
		}
		page = page[:0]
	}
	if len(page) > 0 {
		yield(page)
	}
}

// Load adds the next of the pages that Pages yielded, a whole leaf at a time. It calls check with each row, and stops
// at the first error, after which the map must not be used. check must copy what it keeps of a key or value.
func (m *Map) Load(page []byte, check func(key, value string) error) error {
	var last row
	if l, ok := m.tree.Max(); ok {
		for _, r := range l.rows() {
			last = r
		}
	}
	var text strings.Builder
	for rest := string(page); rest != ""; {
		key, afterKey, hasKey := cutText(rest)
		value, afterValue, hasValue := cutText(afterKey)
		r := row{Position(key), key, value}
		if !hasKey || !hasValue || m.rows > 0 && r.compare(last) <= 0 {
			return errDamaged
		}
		if err := check(key, value); err != nil {
			return err
		}
		if text.Len()+r.size() > loadedLeafBytes {
			m.insert(text.String())
			text.Reset()
			text.Grow(loadedLeafBytes)
		}
		r.appendTo(&text)
		m.rows, m.sum = m.rows+1, m.sum+r.checksum()
		last, rest = r, afterValue
	}
	m.insert(text.String())
	return nil
}

// cutText cuts a text that stands after its length from the start of a page.
func cutText(page string) (text, rest string, ok bool) {
	length, n := binary.Uvarint([]byte(page[:min(len(page), binary.MaxVarintLen64)]))
	if n <= 0 || length > uint64(len(page)-n) {
		return "", "", false
	}
	return page[n : n+int(length)], page[n+int(length):], true
}
