package cowmap

import (
	"cmp"
	"encoding/binary"
	"iter"
	"strings"
)

// A leaf is split once it has more than leafBytes. Each change of a row copies its leaf.
const leafBytes = 1024

// rowHeader is the size of what stands before each row in a leaf: its Position, and the lengths of its key and value.
const rowHeader = 8 + 4 + 4

// row is one key and its value.
type row struct {
	position   uint64
	key, value string
}

func (r row) compare(other row) int {
	if r.position != other.position {
		return cmp.Compare(r.position, other.position)
	}
	return strings.Compare(r.key, other.key)
}

func (r row) size() int { return rowHeader + len(r.key) + len(r.value) }

func (r row) appendTo(text *strings.Builder) {
	var header [rowHeader]byte
	binary.LittleEndian.PutUint64(header[:], r.position)
	binary.LittleEndian.PutUint32(header[8:], uint32(len(r.key)))
	binary.LittleEndian.PutUint32(header[12:], uint32(len(r.value)))
	text.Write(header[:])
	text.WriteString(r.key)
	text.WriteString(r.value)
}

func firstRow(text string) row {
	header := []byte(text[:rowHeader])
	keyEnd := rowHeader + int(binary.LittleEndian.Uint32(header[8:]))
	end := keyEnd + int(binary.LittleEndian.Uint32(header[12:]))
	return row{binary.LittleEndian.Uint64(header), text[rowHeader:keyEnd], text[keyEnd:end]}
}

// leaf holds neighbouring rows, in order, in one string. So the garbage collector visits one object for all of them.
type leaf struct {
	// position is that of the first row. The tree is ordered by the first rows.
	position uint64
	text     string
}

// leafOf returns the leaf of a text, which must have a row.
func leafOf(text string) leaf { return leaf{firstRow(text).position, text} }

// less orders leaves by their first rows. A leaf without text, which is only searched for, is the last of its position.
func (l leaf) less(other leaf) bool {
	if l.position != other.position {
		return l.position < other.position
	}
	return l.text != "" && (other.text == "" || firstRow(l.text).key < firstRow(other.text).key)
}

// rows yields each row with its offset in the text.
func (l leaf) rows() iter.Seq2[int, row] {
	return func(yield func(int, row) bool) {
		for at := 0; at < len(l.text); {
			r := firstRow(l.text[at:])
			if !yield(at, r) {
				return
			}
			at += r.size()
		}
	}
}

// find returns the offset at which a row stands or belongs, and the row that has its key.
func (l leaf) find(wanted row) (offset int, existing row, found bool) {
	for at, r := range l.rows() {
		if order := r.compare(wanted); order >= 0 {
			return at, r, order == 0
		}
	}
	return len(l.text), row{}, false
}

// middle returns the offset of the first row in the second half of a leaf that is too large, or else 0.
func (l leaf) middle() (offset int) {
	if len(l.text) <= leafBytes {
		return 0
	}
	for offset = range l.rows() {
		if offset >= len(l.text)/2 {
			break
		}
	}
	return offset
}
