package wire

import (
	"encoding/binary"
	"fmt"
)

// AppendUints appends each value as a varint.
func AppendUints(dst []byte, values ...uint64) []byte {
	for _, v := range values {
		dst = binary.AppendUvarint(dst, v)
	}
	return dst
}

// AppendBool appends one byte.
func AppendBool(dst []byte, v bool) []byte {
	if v {
		return append(dst, 1)
	}
	return append(dst, 0)
}

// AppendBytes appends v after its length.
func AppendBytes(dst, v []byte) []byte {
	return append(AppendUints(dst, uint64(len(v))), v...)
}

// A Decoder reads fields in the order they were appended. After the first bad
// field it returns zeros, so a message is checked once, by Finish.
type Decoder struct {
	rest []byte
	bad  bool
}

// NewDecoder reads from body, which the results of Bytes and Rest then share.
func NewDecoder(body []byte) *Decoder {
	return &Decoder{rest: body}
}

// Uint reads a varint.
func (d *Decoder) Uint() uint64 {
	v, n := binary.Uvarint(d.rest)
	if n <= 0 {
		d.fail()
		return 0
	}
	d.rest = d.rest[n:]
	return v
}

// UintUpTo reads a varint that may not pass limit.
func (d *Decoder) UintUpTo(limit uint64) uint64 {
	v := d.Uint()
	if v > limit {
		d.fail()
		return 0
	}
	return v
}

// Bool reads what AppendBool wrote.
func (d *Decoder) Bool() bool {
	return d.UintUpTo(1) == 1
}

// Bytes reads what AppendBytes wrote.
func (d *Decoder) Bytes() []byte {
	n := d.Uint()
	if n > uint64(len(d.rest)) {
		d.fail()
		return nil
	}
	v := d.rest[:n:n]
	d.rest = d.rest[n:]
	return v
}

// Rest reads all that is left.
func (d *Decoder) Rest() []byte {
	v := d.rest
	d.rest = nil
	return v
}

// Finish reports whether the fields that were read made up the whole message.
func (d *Decoder) Finish() error {
	if d.bad {
		return fmt.Errorf("%w: a field is missing or out of range", ErrMalformed)
	}
	if len(d.rest) > 0 {
		return fmt.Errorf("%w: %d bytes follow the last field", ErrMalformed, len(d.rest))
	}
	return nil
}

func (d *Decoder) fail() {
	d.rest, d.bad = nil, true
}
