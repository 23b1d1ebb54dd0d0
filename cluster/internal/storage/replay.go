package storage

import (
	"errors"
	"io"

	"github.com/hashicorp/raft"
)

// A Reader is shown what a folder holds: the snapshot if there is one, then each later command.
type Reader struct {
	Verify  func(command []byte) error
	Restore func(index uint64, snapshot io.ReadCloser) error
	Apply   func(entry *raft.Log) error
}

// Contents is where a folder's history ends.
type Contents struct {
	Identity        Identity
	Servers         []raft.Server
	Term, LastIndex uint64 // of the last entry
	// Loss says what the folder lacks, or may lack, although its node acknowledged it. It is empty if nothing.
	Loss string
}

// Replay reads a stopped node's folder, and writes nothing to it.
func Replay(dir string, r Reader) (Contents, error) {
	c, err := replay(dir, r)
	if err != nil {
		return Contents{}, inFolder(dir, err)
	}
	return c, nil
}

func replay(dir string, r Reader) (c Contents, err error) {
	if exists(dir, readyDir) || exists(dir, placingDir) {
		return c, errors.New("a restore or recovery was interrupted here; start the node, which finishes it")
	}
	found, err := inspect(dir, r)
	defer func() { err = errors.Join(err, found.close()) }()
	if err != nil {
		return c, err
	}
	if found.last.Index == 0 {
		return c, errors.New("it is empty: no node has stored an entry here")
	}
	c = Contents{
		Identity: found.identity, Loss: found.loss().reason,
		Servers: found.snapshot.Configuration.Servers, Term: found.snapshot.Term, LastIndex: found.snapshot.Index,
	}
	err = c.applyThrough(found.log(), found.extent.last(), r.Apply)
	return c, err
}

func (c *Contents) applyThrough(log raft.LogStore, last uint64, apply func(*raft.Log) error) error {
	for c.LastIndex < last {
		var entry raft.Log
		if err := log.GetLog(c.LastIndex+1, &entry); err != nil {
			return entryDamaged(c.LastIndex+1, err)
		}
		if entry.Term < c.Term {
			return nil // a deposed leader's tail, which the snapshot has overruled
		}
		if entry.Type == raft.LogConfiguration {
			c.Servers = raft.DecodeConfiguration(entry.Data).Servers
		}
		if entry.Type == raft.LogCommand {
			if err := apply(&entry); err != nil {
				return err
			}
		}
		c.Term, c.LastIndex = entry.Term, entry.Index
	}
	return nil
}
