package storage

import (
	"sync"

	"github.com/hashicorp/raft"
)

const (
	// maxJournaledBytes is the largest append that is worth writing twice.
	maxJournaledBytes = journalBytes / 8
	// maxJournaledEntries keeps a fold short, since an append waits for it.
	maxJournaledEntries = 128
)

// A journaledLog makes an append cost one sync of one page, where Bolt takes two syncs and several
// pages. The newest entries are in the journal, and move to Bolt together when that is full or
// anything but an append is asked for. Writes must come one at a time.
type journaledLog struct {
	bolt    raft.LogStore
	journal *journal // nil for a log that is only read
	// commit runs each write that ends in a sync.
	commit func(write func() error) error
	// transaction is the newest that Bolt has synced.
	transaction func() uint64

	mu     sync.Mutex
	newest []*raft.Log // They follow Bolt's last entry, which exists if they do.
}

func (l *journaledLog) tail() []*raft.Log {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.newest
}

func (l *journaledLog) setTail(entries []*raft.Log) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.newest = entries
}

func (l *journaledLog) FirstIndex() (uint64, error) { return l.bolt.FirstIndex() }

func (l *journaledLog) LastIndex() (uint64, error) {
	if tail := l.tail(); len(tail) > 0 {
		return tail[len(tail)-1].Index, nil
	}
	return l.bolt.LastIndex()
}

func (l *journaledLog) GetLog(index uint64, entry *raft.Log) error {
	if tail := l.tail(); len(tail) > 0 && index >= tail[0].Index && index <= tail[len(tail)-1].Index {
		*entry = *tail[index-tail[0].Index]
		return nil
	}
	return l.bolt.GetLog(index, entry)
}

func (l *journaledLog) StoreLog(entry *raft.Log) error { return l.StoreLogs([]*raft.Log{entry}) }

func (l *journaledLog) StoreLogs(entries []*raft.Log) error {
	last, err := l.LastIndex()
	if err != nil {
		return err
	}
	if !isSmallAppend(entries, last) {
		return l.inBolt(func() error { return l.bolt.StoreLogs(entries) })
	}
	frame := l.journal.frame(entries)
	if frame == nil || l.foldIsDue() {
		if err := l.fold(); err != nil {
			return err
		}
		frame = l.journal.frame(entries)
	}
	if err := l.commit(func() error { return l.journal.append(frame) }); err != nil {
		return err
	}
	l.setTail(append(l.tail(), entries...))
	return nil
}

// foldIsDue goes by the salt, which is random, so that followers fold at different entries and a
// commit need wait for none of them.
func (l *journaledLog) foldIsDue() bool {
	return len(l.tail()) >= maxJournaledEntries-int(l.journal.salt[0])%(maxJournaledEntries/2)
}

func isSmallAppend(entries []*raft.Log, last uint64) bool {
	size := 0
	for i, entry := range entries {
		if size += len(entry.Data) + entryOverheadBytes; entry.Index != last+uint64(i)+1 {
			return false
		}
	}
	return last > 0 && size > 0 && size <= maxJournaledBytes
}

func (l *journaledLog) DeleteRange(from, through uint64) error {
	return l.inBolt(func() error { return l.bolt.DeleteRange(from, through) })
}

// inBolt empties the journal first, so that no entry of it can come back after the change.
func (l *journaledLog) inBolt(change func() error) error {
	if err := l.fold(); err != nil {
		return err
	}
	return l.commit(change)
}

// fold moves the journal's entries to Bolt. After a crash halfway they are in both, which does no harm.
func (l *journaledLog) fold() error {
	if tail := l.tail(); len(tail) > 0 {
		if err := l.commit(func() error { return l.bolt.StoreLogs(tail) }); err != nil {
			return err
		}
		l.setTail(nil)
	}
	if !l.journal.used {
		return nil
	}
	return l.commit(func() error { return l.journal.empty(l.transaction()) })
}
