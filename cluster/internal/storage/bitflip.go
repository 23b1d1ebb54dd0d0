package storage

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"math/bits"

	"github.com/quorate/quorate/cluster/internal/wire"
)

// correctFrame returns the body of a frame in which exactly one bit has flipped, or nil. At the journal's sizes
// CRC-32C tells every such bit from every other, and from any two.
func correctFrame(data []byte) []byte {
	size, sum := binary.BigEndian.Uint32(data), binary.BigEndian.Uint32(data[4:])
	rest := data[wire.HeaderBytes:]
	fits := func(size uint32) bool { return size >= saltBytes && int64(size) <= int64(len(rest)) }
	for bit := range 32 {
		if other := size ^ 1<<bit; fits(other) && crc32.Checksum(rest[:other], castagnoli) == sum {
			return rest[:other]
		}
	}
	if !fits(size) {
		return nil
	}
	body := bytes.Clone(rest[:size])
	difference := crc32.Checksum(body, castagnoli) ^ sum
	if bits.OnesCount32(difference) == 1 {
		return body // The bit is in the checksum.
	}
	// The last bit changes the checksum by the polynomial, and each earlier one by a further step of the division.
	effect := uint32(crc32.Castagnoli)
	for bit := 8*len(body) - 1; bit >= 0; bit-- {
		if effect == difference {
			body[bit/8] ^= 1 << (bit % 8)
			return body
		}
		effect = effect>>1 ^ (effect&1)*crc32.Castagnoli
	}
	return nil
}

// differInOneBit compares slices of equal length.
func differInOneBit(a, b []byte) bool {
	count := 0
	for i := range a {
		count += bits.OnesCount8(a[i] ^ b[i])
	}
	return count == 1
}
