// Package keyshare keeps one key from filling a table, queue or buffer that all keys use.
//
// A key's share shrinks as the table fills: it may hold up to nine times what it leaves free. So a key that
// is alone gets nine tenths, the next gets nine tenths of the rest, and there is room for a newcomer.
// The empty key stands for an admin, for everybody where keys are off, and for entries of format 1.
// It is held only to the size of the table.
package keyshare

const heldPerFree = 9

// Tally counts what each key holds of one table. The zero value is empty. It is not safe for concurrent use.
type Tally struct {
	byKey map[string]int
	total int
}

// Add changes what a key holds by n, which may be negative.
func (t *Tally) Add(key string, n int) {
	t.total += n
	held := t.byKey[key] + n
	switch {
	case held == 0:
		delete(t.byKey, key)
	case t.byKey == nil:
		t.byKey = map[string]int{key: held}
	default:
		t.byKey[key] = held
	}
}

// Of returns what a key holds.
func (t *Tally) Of(key string) int { return t.byKey[key] }

// Total returns what all keys hold.
func (t *Tally) Total() int { return t.total }

// Largest returns the most that any key but the empty one holds.
func (t *Tally) Largest() (most int) {
	for key, held := range t.byKey {
		if key != "" {
			most = max(most, held)
		}
	}
	return most
}

// Fits reports whether a key may take n more of a table of this size.
func (t *Tally) Fits(key string, n, size int) bool { return Fits(key, t.Of(key), n, size-t.total) }

// Fits reports whether a key that holds so much may take n of what is free.
func Fits(key string, held, n, free int) bool {
	return n <= free && (key == "" || held == 0 || held+n <= heldPerFree*(free-n))
}

// IsFull is the rule for a table whose size is given for one key, and that holds twice as much for all.
// It reports whether a key has filled its part. One key that has leaves the next nearly as much.
func (t *Tally) IsFull(key string, perKey int) bool {
	return t.Of(key) >= perKey || !t.Fits(key, 1, 2*perKey)
}

// Holdings counts the rows that each key has in a table, and about how much memory they take.
type Holdings struct{ Rows, Bytes Tally }

// Add counts a row of so many bytes in, or with a sign of -1 out.
func (h *Holdings) Add(key string, bytes, sign int) {
	h.Rows.Add(key, sign)
	if key != "" { // Nothing bounds the bytes of the empty key.
		h.Bytes.Add(key, sign*bytes)
	}
}
