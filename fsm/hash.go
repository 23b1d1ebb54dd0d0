package fsm

import (
	"maps"
	"slices"
	"sync"

	"github.com/cespare/xxhash/v2"

	"github.com/quorate/quorate/internal/throttle"
	"github.com/quorate/quorate/quota"
)

const (
	// The state is hashed once per hashInterval of ledger time. Hashing reads every row of the ledger, so another
	// hashInterval is added for each rowsPerInterval rows.
	hashInterval    = 5 * quota.Second
	rowsPerInterval = 20_000
	hashesKept      = 16
)

// hashDue reports whether to hash the state after an entry that has moved ledger time on from before. It reads only
// replicated state, so all replicas hash at the same indexes and can compare the results.
func hashDue(before quota.Instant, ledger *quota.Ledger) bool {
	interval := quota.Instant(hashInterval) * quota.Instant(1+ledger.Rows()/rowsPerInterval)
	return before/interval != ledger.Now()/interval
}

// Hashes returns the most recent state hashes, by log index. A state hash is the XXH64 of a snapshot's bytes, in
// which each of the largest tables stands as its running checksum.
func (m *Machine) Hashes() map[uint64]uint64 {
	m.hasher.mu.Lock()
	defer m.hasher.mu.Unlock()
	return maps.Clone(m.hasher.hashes)
}

// hasher hashes one state at a time in the background. If states come faster, as in a replay, it skips to the newest.
type hasher struct {
	mu      sync.Mutex
	next    *Backup
	running bool
	hashes  map[uint64]uint64
}

func (h *hasher) offer(state Backup) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.next = &state
	if !h.running {
		h.running = true
		go h.run()
	}
}

func (h *hasher) run() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for h.next != nil {
		state := h.next
		h.next = nil

		h.mu.Unlock()
		digest := xxhash.New()
		_ = state.writeToHash(throttle.Writer(digest)) // Writing to a digest cannot fail.
		h.mu.Lock()

		h.hashes[state.Index] = digest.Sum64()
		if len(h.hashes) > hashesKept {
			delete(h.hashes, slices.Min(slices.Collect(maps.Keys(h.hashes))))
		}
	}
	h.running = false
}
