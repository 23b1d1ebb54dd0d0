package fsm

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/quorate/quorate/fsm/alerts"
	"github.com/quorate/quorate/internal/codec"
	"github.com/quorate/quorate/internal/msgpack"
	"github.com/quorate/quorate/internal/throttle"
	"github.com/quorate/quorate/quota"
)

// storedState is all the replicated state outside the ledger, and is the first page of a snapshot. Its slices are
// replaced and never changed in place, so a plain copy of the struct is a snapshot of it.
type storedState struct {
	Policy    policyHistory  `codec:"1" msgpack:"policies"`
	Sharing   sharingState   `codec:"2" msgpack:"sharing"`
	Keys      []Key          `codec:"3" msgpack:"keys,omitempty"` // only while a snapshot of format 1 is read or written
	Actions   []Action       `codec:"4" msgpack:"actions,omitempty"`
	CreatedAt quota.Instant  `codec:"5" msgpack:"-"`
	Catalog   *StoredCatalog `codec:"6" msgpack:"-"`
	// RoutineActions counts all that there have been.
	RoutineActions uint64       `codec:"11" msgpack:"-"`
	Alerts         alerts.State `codec:"9" msgpack:"-"`
}

var storedStateCodec = codec.For[storedState]()

// appendBounded returns a copy of items with item appended, without the oldest items beyond limit.
func appendBounded[T any](items []T, item T, limit int) []T {
	return append(slices.Clip(items[max(0, len(items)+1-limit):]), item)
}

// Backup is the whole replicated state at one log index. It is cheap to take, and is written out without a lock while
// further entries are applied. It implements raft.FSMSnapshot.
type Backup struct {
	Index  uint64
	At     quota.Instant
	stored storedState
	tables tables
	ledger *quota.Snapshot
}

func (s *State) snapshot() Backup {
	return Backup{
		Index: s.Ledger.Index(), At: s.Ledger.Now(), stored: s.stored,
		tables: s.tables.clone(), ledger: s.Ledger.Snapshot(),
	}
}

// Backup returns the state as of the last applied entry.
func (m *Machine) Backup() Backup {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.state.snapshot()
}

// Snapshot implements raft.FSM.
func (m *Machine) Snapshot() (raft.FSMSnapshot, error) { return m.Backup(), nil }

// Write writes the bytes that Machine.Restore reads.
func (b Backup) Write(to io.Writer) error { return b.write(to, b.ledger.Pages(), b.tables.pages) }

// writeToHash is like Write, but has only a checksum for each table that keeps one.
func (b Backup) writeToHash(to io.Writer) error {
	return b.write(to, b.ledger.PagesToHash(), b.tables.sums)
}

func (b Backup) write(to io.Writer, ledger, tables iter.Seq[[]byte]) error {
	format := b.ledger.Version()
	if format == quota.FirstVersion {
		b.stored.Keys = format1Keys(b.tables[keysTable])
		return writePages(to, format, msgpack.Append(nil, &b.stored), ledger)
	}
	return writePages(to, format, storedStateCodec.Append(nil, &b.stored), ledger, tables)
}

// Persist implements raft.FSMSnapshot.
func (b Backup) Persist(sink raft.SnapshotSink) error {
	if err := b.Write(throttle.Writer(sink)); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	return sink.Close()
}

// Release implements raft.FSMSnapshot.
func (Backup) Release() {}

// Restore implements raft.FSM. Readers see the old state until the new one has been read in full, and keep seeing it if
// the snapshot turns out to be damaged. It reads nothing beyond the end of the snapshot.
func (m *Machine) Restore(from io.ReadCloser) error {
	defer from.Close()
	var stored storedState
	tables := newTables()
	ledger, err := readSnapshot(from, &stored, tables)
	if err != nil {
		return fmt.Errorf("cannot restore the snapshot: %w", err)
	}
	keys, err := newKeyStore(tables[keysTable], stored.Keys)
	if err != nil {
		return fmt.Errorf("cannot restore the snapshot: %w", err)
	}
	stored.Keys = nil
	m.mu.Lock()
	defer m.mu.Unlock()
	m.state = State{Ledger: ledger, Entries: m.state.Entries, AppliedAt: time.Now(), stored: stored, tables: tables}
	m.state.keys = keys
	m.state.useStoredCatalog()
	m.publish()
	m.events.dropAll()
	return nil
}

func readSnapshot(from io.Reader, stored *storedState, tables tables) (*quota.Ledger, error) {
	r := &pageReader{in: from}
	format, err := r.readHeader()
	if err != nil {
		return nil, err
	}
	first, err := r.next()
	if err != nil {
		return nil, err
	}
	if format == quota.FirstVersion {
		err = msgpack.Decode(first, stored)
	} else {
		err = storedStateCodec.Decode(first, stored)
	}
	if err != nil {
		return nil, err
	}
	ledger, err := quota.Restore(tables.loadFrom(r.remaining))
	if err == nil && ledger.Version() != format {
		err = fmt.Errorf("it has format %d, and its ledger has version %d", format, ledger.Version())
	}
	return ledger, err
}

// PrepareRecovery turns a machine that may have missed entries into the first state of a new cluster, and records that
// in the audit log. The machine must not be running.
func (m *Machine) PrepareRecovery(by string, recovery Recovery) {
	m.state.Ledger.AssumeLostGrants()
	m.state.record(Action{By: by, Detail: &Detail{Recovery: &recovery}})
}
