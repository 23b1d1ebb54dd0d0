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
	numbers map[string]int
}

// chunk is records end to end: since, until less since, the number of the shared part, then the
// id and the body, each behind its length. All numbers are unsigned varints.
type chunk struct {
	data   []byte
	shared []string
}

// stored is a record where it lies.
type stored struct {
	since, until int64
	shared       string
	id, body     []byte
	size         int
}

func (s stored) record() Record {
	return Record{ID: string(s.id), Since: s.since, Until: s.until, Shared: s.shared, Body: s.body}
}

func (l *lane) push(r Record) (number uint64, offset int) {
	if len(l.chunks) == 0 || len(l.chunks[len(l.chunks)-1].data) >= chunkBytes {
		l.chunks = append(l.chunks, chunk{data: make([]byte, 0, chunkBytes+1024)})
		l.numbers = map[string]int{}
	}
	last := &l.chunks[len(l.chunks)-1]
	shared, known := l.numbers[r.Shared]
	if !known {
		shared = len(last.shared)
		l.numbers[r.Shared] = shared
		last.shared = append(last.shared, r.Shared)
	}
	offset = len(last.data)
	data := binary.AppendUvarint(last.data, uint64(r.Since))
	data = binary.AppendUvarint(data, uint64(r.Until-r.Since))
	data = binary.AppendUvarint(data, uint64(shared))
	data = append(binary.AppendUvarint(data, uint64(len(r.ID))), r.ID...)
	last.data = append(binary.AppendUvarint(data, uint64(len(r.Body))), r.Body...)
	l.count++
	return l.first + uint64(len(l.chunks)-1), offset
}

func (l *lane) pop(size int) {
	l.count--
	if l.head += size; l.head == len(l.chunks[0].data) {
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
	s.shared, s.size = c.shared[shared], len(c.data)-offset-len(r.Rest)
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
