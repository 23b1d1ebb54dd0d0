package fsm

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"iter"
	"slices"

	"github.com/quorate/quorate/fsm/alerts"
	"github.com/quorate/quorate/fsm/format1"
	"github.com/quorate/quorate/quota"
)

// Entry is the content of one log entry. It holds everything that applying it reads, apart from the state.
type Entry struct {
	// Now is ledger time, as the leader stamped it.
	Now quota.Instant `codec:"1"`
	// Calendars covers each time zone in which an hour has ended, and every zone of a new policy.
	Calendars []quota.Calendar `codec:"2"`
	Commands  []Command        `codec:"3"`
}

// Command is one request of one caller, or one decision of the leader. Exactly one field is set.
type Command struct {
	Batch  *quota.Batch  `codec:"1" msgpack:"b,omitempty"`
	Policy *PolicyChange `codec:"2" msgpack:"p,omitempty"`
	Admin  *AdminCommand `codec:"3" msgpack:"o,omitempty"`
	// Only the leader makes the commands below.
	Reallocation *Reallocation `codec:"4" msgpack:"r,omitempty"`
	Backpressure *Backpressure `codec:"5" msgpack:"q,omitempty"`
	Election     *Election     `codec:"6" msgpack:"l,omitempty"`
	// Seal replaces frozen segments of usage by their files, which a majority of the voters have stored.
	Seal []quota.UsageFile `codec:"7" msgpack:"-"`
	// Alerts reports a refusal, a delivery or a node's variables. Any node may make it, from ledger version 2 on.
	Alerts *alerts.Command `codec:"9" msgpack:"-"`
	// Objects records what a provider has stored or deleted. Any node may make it, from ledger version 2 on.
	Objects *quota.ObjectChange `codec:"11" msgpack:"-"`
}

// Applied is what Machine.Apply returns for a readable entry.
type Applied struct {
	Index    uint64
	Outcomes []Outcome // one for each command, in order
	// ExpiredPools names the pools in which an expiry has freed room.
	ExpiredPools []string
	// HasNotices says that the ledger has reported a rare change, such as a provider block or a pause.
	HasNotices bool
}

// Outcome answers one Command. Results answers a batch, Action an admin command and Revision a policy change, unless
// Refusal refuses the whole command.
type Outcome struct {
	Now      quota.Instant  `codec:"1"` // ledger time at the answer
	Results  []quota.Result `codec:"2"`
	Action   *Action        `codec:"3"`
	Revision *RevisionInfo  `codec:"4"`
	Refusal  *quota.Refusal `codec:"5"`
}

// Results yields each operation of the entry's batches, with the result that applying the entry gave it.
func (e *Entry) Results(applied *Applied) iter.Seq2[*quota.Op, *quota.Result] {
	return func(yield func(*quota.Op, *quota.Result) bool) {
		for i, outcome := range applied.Outcomes {
			for j := range outcome.Results {
				if !yield(&e.Commands[i].Batch.Ops[j], &outcome.Results[j]) {
					return
				}
			}
		}
	}
}

const checksumBytes = 4

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	entryCodec = format1.NewDualCodec(format1Entry)
)

// Encode returns the bytes to log for a ledger at this version: the format, the fields, and the CRC-32C of both.
//
// The format is the given version or, if a command raises the ledger's version, the new one. Applying an entry raises
// the ledger to the entry's format. So the first byte alone tells a release whether it can apply an entry.
func (e *Entry) Encode(version int) []byte {
	const typicalOpBytes = 80
	ops := 0
	for _, c := range e.Commands {
		if c.Batch != nil {
			ops += len(c.Batch.Ops)
		}
		if c.Admin != nil {
			version = max(version, c.Admin.Version)
		}
	}
	data := append(make([]byte, 0, 16+typicalOpBytes*ops), byte(version))
	data = entryCodec.Append(data, e, version)
	return binary.BigEndian.AppendUint32(data, crc32.Checksum(data, castagnoli))
}

func decodeEntry(data []byte) (e *Entry, format int, err error) {
	format, body, err := entryBody(data)
	if err != nil {
		return nil, 0, err
	}
	e = new(Entry)
	if err := entryCodec.Decode(body, e, format); err != nil {
		return nil, 0, fmt.Errorf("the entry cannot be read: %w", err)
	}
	if slices.ContainsFunc(e.Commands, func(c Command) bool { return c.Admin != nil && c.Admin.Version > format }) {
		return nil, 0, errors.New("the entry raises the ledger's version beyond its own format")
	}
	return e, format, nil
}

// entryBody verifies an entry, and returns the bytes between its format and its checksum.
func entryBody(data []byte) (format int, body []byte, err error) {
	end := len(data) - checksumBytes
	if end < 1 || crc32.Checksum(data[:end], castagnoli) != binary.BigEndian.Uint32(data[end:]) {
		return 0, nil, errors.New("the entry is damaged: its checksum does not match")
	}
	return int(data[0]), data[1:end], checkFormat("entry", int(data[0]))
}

func checkFormat(what string, format int) error {
	if quota.CheckVersion(format) != nil {
		return fmt.Errorf("the %s has format %d, and this release reads formats up to %d; "+
			"run the release that wrote it, or a newer one", what, format, quota.NewestVersion)
	}
	return nil
}
