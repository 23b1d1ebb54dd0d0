package ids

import (
	"encoding/binary"
	"iter"
	"slices"
)

// chunkBytes is the size past which a chunk takes no more records.
const chunkBytes = 64 << 10

// lane is a queue of chunks.
type lane struct {
	chunks []chunk
	first  uint64 // the number of chunks[0]
	head   int    // the offset of the oldest record in chunks[0]
	count  int
	// numbers finds a shared part in the last chunk.
	numbers map[part]int
}

// part is what many records have in common.
type part struct{ shared, holder string }

// chunk is records end to end: since, until less since, the number of the shared part, then the
// id and the body, each behind its length. All numbers are unsigned varints.
type chunk struct {
	data []byte
	// These are the two halves of each shared part.
	shared, holders []string
}

func (c chunk) part(number int) part { return part{c.shared[number], c.holders[number]} }

// stored is a record where it lies.
type stored struct {
	part
	since, until int64
	id, body     []byte
	size         int
}

func (s stored) record() Record {
	return Record{ID: string(s.id), Since: s.since, Until: s.until, Shared: s.shared, Holder: s.holder, Body: s.body}
}

func (l *lane) push(r Record, counts *holders) (number uint64, offset int) {
	if len(l.chunks) == 0 || len(l.chunks[len(l.chunks)-1].data) >= chunkBytes {
		l.chunks = append(l.chunks, chunk{data: make([]byte, 0, chunkBytes+1024)})
		l.numbers = map[part]int{}
	}
	last := &l.chunks[len(l.chunks)-1]
	common := part{r.Shared, r.Holder}
	shared, known := l.numbers[common]
	if !known {
		shared = len(last.shared)
		l.numbers[common] = shared
		last.shared, last.holders = append(last.shared, r.Shared), append(last.holders, r.Holder)
		counts.countShared(common, 1)
	}
	offset = len(last.data)
	data := binary.AppendUvarint(last.data, uint64(r.Since))
	data = binary.AppendUvarint(data, uint64(r.Until-r.Since))
	data = binary.AppendUvarint(data, uint64(shared))
	data = append(binary.AppendUvarint(data, uint64(len(r.ID))), r.ID...)
	last.data = append(binary.AppendUvarint(data, uint64(len(r.Body))), r.Body...)
	l.count++
	counts.count(r.Holder, len(last.data)-offset, 1)
	return l.first + uint64(len(l.chunks)-1), offset
}

func (l *lane) pop(oldest stored, counts *holders) {
	l.count--
	l.head += oldest.size
	counts.count(oldest.holder, oldest.size, -1)
	if l.head == len(l.chunks[0].data) {
		for i := range l.chunks[0].shared {
			counts.countShared(l.chunks[0].part(i), -1)
		}
		l.chunks[0] = chunk{}
		l.chunks, l.first, l.head = l.chunks[1:], l.first+1, 0
	}
}

// from yields the lane's records from a position on. It ends early at one that cannot be read.
func (l *lane) from(name laneName, from Position) iter.Seq2[Position, stored] {
	return func(yield func(Position, stored) bool) {
		for i, c := range l.chunks {
			number, offset := l.first+uint64(i), 0
			if i == 0 {
				offset = l.head
			}
			if position(name, number, len(c.data)) <= from {
				continue
			}
			for offset < len(c.data) {
				s, ok := c.read(offset)
				if at := position(name, number, offset); !ok || at >= from && !yield(at, s) {
					return
				}
				offset += s.size
			}
		}
	}
}

func (c chunk) read(offset int) (s stored, ok bool) {
	r := Reader{Rest: c.data[offset:]}
	s.since = r.Int()
	s.until = s.since + r.Int()
	shared := r.Int()
	s.id, s.body = r.Bytes(), r.Bytes()
	if r.Failed || shared >= int64(len(c.shared)) {
		return stored{}, false
	}
	s.part, s.size = c.part(int(shared)), len(c.data)-offset-len(r.Rest)
	return s, true
}

// Reader takes unsigned varints, and bytes behind their length, off the front of Rest.
// After a fault it sets Failed and returns zeros.
type Reader struct {
	Rest   []byte
	Failed bool
}

// Uint reads a number.
func (r *Reader) Uint() uint64 {
	value, size := binary.Uvarint(r.Rest)
	if size <= 0 {
		r.Rest, r.Failed = nil, true
		return 0
	}
	r.Rest = r.Rest[size:]
	return value
}

// Int reads a number that leaves room to add another.
func (r *Reader) Int() int64 {
	value := r.Uint()
	if value >= 1<<62 {
		r.Rest, r.Failed = nil, true
		return 0
	}
	return int64(value)
}

// Bytes reads a length, and that many bytes.
func (r *Reader) Bytes() []byte {
	length := r.Int()
	if length > int64(len(r.Rest)) {
		r.Rest, r.Failed = nil, true
		return nil
	}
	value := slices.Clip(r.Rest[:length])
	r.Rest = r.Rest[length:]
	return value
}
