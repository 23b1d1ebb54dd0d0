package fsm

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/quorate/quorate/quota"
)

// Machine is a raft.FSM. Its methods are safe for concurrent use.
type Machine struct {
	mu    sync.RWMutex // guards state
	state State

	published atomic.Pointer[published]
	hasher    hasher
	events    eventLog
	observer  func(Effects)
}

// State is what a reader sees of the machine. It must not be changed, nor kept after Read returns. The slices that its
// methods return may be kept, because Apply replaces them and never changes them in place.
type State struct {
	Ledger *quota.Ledger
	// Entries counts the entries that this process has applied, and AppliedAt is when it applied the last one.
	// Neither is replicated.
	Entries   uint64
	AppliedAt time.Time

	stored storedState
	tables tables
	keys   *keyStore
	prices Prices
}

// published is the part of the state that every request needs. It can be read without the machine's lock, which the
// leader holds for as long as it takes to build an entry.
type published struct {
	version int
	keys    Keyring
	policy  PolicyLookup
	history quota.UsageManifest
	// now is the ledger time of the last entry, which was applied at appliedAt.
	now       quota.Instant
	appliedAt time.Time
}

// PolicyLookup is the part of the ledger's compiled policy that never changes, and so needs no lock.
type PolicyLookup interface {
	PriorityOf(agent string) quota.Priority
	RoutingCost(route string) int
}

// New returns a machine with no policy. Its ledger has the first version until an entry raises it.
func New() *Machine {
	m := &Machine{state: State{Ledger: quota.New(), AppliedAt: time.Now(), tables: newTables()}}
	m.state.keys, _ = newKeyStore(m.state.tables[keysTable], nil) // An empty table cannot be damaged.
	m.hasher.hashes = map[uint64]uint64{}
	m.publish()
	return m
}

func (m *Machine) publish() {
	ledger, keys, last := m.state.Ledger, m.state.Keys(), m.published.Load()
	if last != nil && last.keys.rows.Sum() == keys.rows.Sum() {
		keys.rows = last.keys.rows
	} else {
		keys.rows = keys.rows.Clone()
	}
	m.published.Store(&published{
		version: ledger.Version(), keys: keys, policy: ledger.Compiled(), now: ledger.Now(), appliedAt: m.state.AppliedAt,
		history: ledger.UsageManifest(),
	})
}

// Version returns the ledger's version, the format that every member must be able to read. It takes no lock.
func (m *Machine) Version() int { return m.published.Load().version }

// Keys returns the keyring as of the last applied entry. It takes no lock.
func (m *Machine) Keys() Keyring { return m.published.Load().keys }

// Now returns ledger time as this node knows it: that of the last applied entry, and the time since. So keys expire
// even on a node that has been cut off. It takes no lock.
func (m *Machine) Now() quota.Instant {
	last := m.published.Load()
	return last.now.Add(quota.Millis(time.Since(last.appliedAt).Milliseconds()))
}

// Policy returns the policy as of the last applied entry. It takes no lock.
func (m *Machine) Policy() PolicyLookup { return m.published.Load().policy }

// Read calls read while no entry is being applied. Admission waits for it, so it must be quick.
func (m *Machine) Read(read func(*State)) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	read(&m.state)
}

// Budgets returns a cheap copy of the names of a label, which may be read while further entries are applied.
func (m *Machine) Budgets(v quota.Viewer, label string) (*quota.BudgetList, *quota.Refusal) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.state.Ledger.Budgets(v, label)
}

// Verify checks a stored entry's checksum, and that this release knows its format.
func (m *Machine) Verify(entry []byte) error {
	_, _, err := entryBody(entry)
	return err
}

// Apply implements raft.FSM. It returns an *Applied, or an error if the entry cannot be read.
func (m *Machine) Apply(log *raft.Log) any {
	entry, format, err := decodeEntry(log.Data)
	if err != nil {
		return fmt.Errorf("log index %d: %w", log.Index, err)
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	s := &m.state
	before := s.Ledger.Now()
	s.Ledger.RaiseVersion(format)
	s.Ledger.Advance(log.Index, entry.Now, entry.Calendars)
	applied := &Applied{Index: log.Index, Outcomes: make([]Outcome, len(entry.Commands))}
	for i, command := range entry.Commands {
		applied.Outcomes[i] = m.applyCommand(command, entry.Calendars)
	}
	if s.Ledger.Version() > quota.FirstVersion {
		s.stored.CreatedAt = s.CreatedAt() // Store it before the policy's history drops its first change.
		s.dropOldKeys()
	}
	m.applyAlerts(entry.Commands)
	s.Entries++
	s.AppliedAt = time.Now()

	events := s.Ledger.Events()
	applied.ExpiredPools = events.ExpiredPools
	applied.HasNotices = len(events.Notices) > 0
	for _, n := range events.Notices {
		if n.Assumed == nil {
			m.emit(Event{Halt: n.Block, Resize: n.Resize, Paused: n.Paused, Resumed: n.Resumed})
		}
	}
	m.publish()
	m.observe(log.Term, entry, applied)
	if hashDue(before, s.Ledger) {
		m.hasher.offer(s.snapshot())
	}
	return applied
}

func (m *Machine) applyCommand(command Command, calendars []quota.Calendar) Outcome {
	s := &m.state
	outcome := Outcome{Now: s.Ledger.Now()}
	switch {
	case command.Batch != nil:
		outcome.Results = s.Ledger.Apply(*command.Batch)
	case command.Policy != nil:
		outcome.Revision, outcome.Refusal = s.changePolicy(command.Policy, calendars)
	case command.Admin != nil:
		outcome.Action, outcome.Refusal = s.applyAdminOnce(command.Admin)
	case command.Reallocation != nil:
		if decision, ok := s.reallocate(command.Reallocation); ok {
			m.emit(Event{Decision: decision})
		}
	case command.Backpressure != nil:
		if s.setBackpressure(command.Backpressure) {
			m.emit(Event{Backpressure: command.Backpressure})
		}
	case command.Election != nil:
		m.emit(Event{Election: command.Election})
	case command.Objects != nil:
		outcome.Refusal = s.Ledger.ChangeObjects(command.Objects)
	case command.Seal != nil:
		s.Ledger.SealUsage(command.Seal)
	}
	return outcome
}
