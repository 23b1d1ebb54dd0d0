package wire

import (
	"bytes"
	"errors"
	"runtime"
	"testing"
)

func TestFramesRoundTrip(t *testing.T) {
	for _, size := range []int{0, 1, firstReadBytes, 5*firstReadBytes + 3} {
		body := bytes.Repeat([]byte{7}, size)
		frame := AppendFrame(nil, body[:size/2], body[size/2:])
		if got, err := ReadFrame(bytes.NewReader(frame), size); err != nil || !bytes.Equal(got, body) {
			t.Errorf("%d bytes came back as %d, with %v", size, len(got), err)
		}
		if _, err := ReadFrame(bytes.NewReader(frame), size-1); !errors.Is(err, ErrMalformed) {
			t.Errorf("%d bytes over the limit gave %v", size, err)
		}
	}
}

func TestEveryFlippedByteIsNoticed(t *testing.T) {
	frame := AppendFrame(nil, []byte("hello"))
	for i := range frame {
		damaged := bytes.Clone(frame)
		damaged[i] ^= 1
		if body, err := ReadFrame(bytes.NewReader(damaged), 100); err == nil {
			t.Errorf("with byte %d flipped, read %q", i, body)
		}
	}
}

func TestAStatedLengthAllocatesLittle(t *testing.T) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := ReadFrame(bytes.NewReader([]byte{0x10, 0, 0, 0, 0, 0, 0, 0}), 1<<30)
	runtime.ReadMemStats(&after)
	if spent := after.TotalAlloc - before.TotalAlloc; err == nil || spent > 1<<20 {
		t.Errorf("a bare header gave %v and cost %d bytes", err, spent)
	}
}

func TestDecoderWantsExactlyItsFields(t *testing.T) {
	whole := AppendBytes(AppendBool(AppendUints(nil, 300), true), []byte("abc"))
	padded := append(bytes.Clone(whole), 0)
	for size := range len(padded) + 1 {
		d := NewDecoder(padded[:size])
		intact := d.Uint() == 300 && d.Bool() && string(d.Bytes()) == "abc"
		if err := d.Finish(); (err == nil && intact) != (size == len(whole)) {
			t.Errorf("%d of %d bytes gave %v", size, len(whole), err)
		}
	}
}
