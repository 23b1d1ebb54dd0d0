package history

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/quorate/quorate/quota"
)

// A file is CSV, compressed with gzip. Its name is DATE.NUMBER.HASH.csv.gz, where HASH is the SHA-256 of the CSV. The
// hash does not cover the compressed bytes, because those may differ between releases.
const fileSuffix = ".csv.gz"

var errDamaged = errors.New("its content does not have the hash in its name")

// Name returns the name of a file in a history folder.
func Name(file quota.UsageFile) string {
	return fmt.Sprintf("%s%x%s", stem(file.Day, file.Number), file.Hash, fileSuffix)
}

// stem returns the part of a name that comes before the hash.
func stem(day quota.Instant, number uint64) string { return fmt.Sprintf("%s.%06d.", date(day), number) }

func date(day quota.Instant) string { return day.Time().Format(time.DateOnly) }

// maxPackedBytes bounds the compressed size of a file. Compression can add a little to content that is random.
func maxPackedBytes(file quota.UsageFile) int { return int(file.Bytes+file.Bytes/64) + 4<<10 }

// pack returns the file of a frozen segment. Equal segments give equal hashes. It calls pause between small steps.
func pack(segment *quota.UsageSegment, pause func()) (file quota.UsageFile, packed []byte) {
	const flushBytes = 64 << 10
	var out bytes.Buffer
	compressor, _ := gzip.NewWriterLevel(&out, gzip.BestSpeed) // Only an unknown level is an error.
	digest, lines := sha256.New(), []byte(header)
	flush := func() {
		_, _ = io.MultiWriter(compressor, digest).Write(lines) // Writing to memory cannot fail.
		file.Bytes += int64(len(lines))
		lines = lines[:0]
	}
	day := date(segment.Day)
	for row := range segment.Sorted(pause) {
		lines = appendLine(lines, day, row)
		file.Rows++
		file.Totals = file.Totals.Plus(row.Totals)
		if len(lines) >= flushBytes {
			flush()
		}
	}
	flush()
	_ = compressor.Close()
	file.SegmentID, file.Hash = segment.SegmentID, string(digest.Sum(nil))
	return file, out.Bytes()
}

// unpack writes a file's content, and fails unless that has the hash in the file's name.
func unpack(name string, packed []byte, content io.Writer) error {
	in, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return errDamaged
	}
	digest := sha256.New()
	_, err = io.Copy(io.MultiWriter(content, digest), io.LimitReader(in, quota.MaxUsageFileBytes+1))
	if err != nil || !strings.HasSuffix(name, fmt.Sprintf(".%x%s", digest.Sum(nil), fileSuffix)) {
		return errDamaged
	}
	return nil
}

// verify is unpack for a caller that needs no content.
func verify(name string) func(packed []byte) error {
	return func(packed []byte) error { return unpack(name, packed, io.Discard) }
}
