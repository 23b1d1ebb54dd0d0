package storage

import (
	"errors"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	bolterrors "go.etcd.io/bbolt/errors"
)

// trackedBolt is Bolt as a running node uses it. Each commit is noted for the manifest, and a page that is damaged
// after the start gives an error and not a panic.
type trackedBolt struct {
	db    *raftboltdb.BoltStore
	store *Store
}

func (b trackedBolt) commit(change func() error) error {
	return guardBolt(func() error {
		if err := b.store.checkTransaction(); err != nil {
			return err
		}
		if err := change(); err != nil {
			return err
		}
		return b.store.noteTransaction()
	})
}

func guarded[T any](read func() (T, error)) (value T, err error) {
	err = guardBolt(func() (err error) {
		value, err = read()
		return err
	})
	return value, err
}

func (b trackedBolt) FirstIndex() (uint64, error) { return guarded(b.db.FirstIndex) }

func (b trackedBolt) LastIndex() (uint64, error) { return guarded(b.db.LastIndex) }

func (b trackedBolt) GetLog(index uint64, entry *raft.Log) error {
	err := guardBolt(func() error { return b.db.GetLog(index, entry) })
	if err == nil || errors.Is(err, raft.ErrLogNotFound) || errors.Is(err, bolterrors.ErrDatabaseNotOpen) {
		return err
	}
	return entryDamaged(index, err)
}

func (b trackedBolt) StoreLog(entry *raft.Log) error { return b.StoreLogs([]*raft.Log{entry}) }

func (b trackedBolt) StoreLogs(entries []*raft.Log) error {
	return b.commit(func() error { return b.db.StoreLogs(entries) })
}

func (b trackedBolt) DeleteRange(from, through uint64) error {
	return b.commit(func() error { return b.db.DeleteRange(from, through) })
}

func (b trackedBolt) Get(key []byte) ([]byte, error) {
	return guarded(func() ([]byte, error) { return b.db.Get(key) })
}

func (b trackedBolt) GetUint64(key []byte) (uint64, error) {
	return guarded(func() (uint64, error) { return b.db.GetUint64(key) })
}

func (b trackedBolt) Set(key, value []byte) error {
	return b.commit(func() error { return b.db.Set(key, value) })
}

func (b trackedBolt) SetUint64(key []byte, value uint64) error {
	return b.commit(func() error { return b.db.SetUint64(key, value) })
}
