package storage

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/quorate/quorate/cluster/internal/wire"
)

const (
	manifestFile  = "raft.manifest"
	manifestBytes = 4096
)

// keyHasManifest is in raft.db once every file of the folder names its owner. The first release wrote none of that.
var keyHasManifest = []byte("QuorateManifest")

// A manifest says what the folder's other files hold at the least. It is rewritten after each of their syncs and
// before the acknowledgement, so whatever it names and they lack was lost to damage, and not to a torn write.
//
// It is itself synced only where that is rare, as for a vote. So it can be behind after a power cut, or after the
// first release has run on the folder, but it is never ahead.
type manifest struct {
	nodeID, clusterID string
	// transaction is Bolt's newest, and journalBase the one that the journal's entries follow.
	transaction, journalBase uint64
	lastIndex                uint64 // of the log, or of the snapshot if that is further
	ballot                   ballot
	doubt                    string // see Store.Doubt
}

// A ballot is what Raft stores about elections.
type ballot struct {
	term, voteTerm uint64
	candidate      string
}

// encode fills one frame, which fits a sector.
func (m manifest) encode() []byte {
	body := wire.AppendUints(nil, m.transaction, m.journalBase, m.lastIndex, m.ballot.term, m.ballot.voteTerm)
	for _, text := range []string{m.ballot.candidate, m.nodeID, m.clusterID, m.doubt} {
		body = wire.AppendBytes(body, []byte(text))
	}
	return wire.AppendFrame(nil, body)
}

// readManifest returns nil if the file is missing or fails its checksum.
func readManifest(dir string) (*manifest, error) {
	data, err := os.ReadFile(filepath.Join(dir, manifestFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	body, _ := wire.ReadFrame(bytes.NewReader(data), manifestBytes) // Without a body, every field is missing.
	d := wire.NewDecoder(body)
	m := &manifest{
		transaction: d.Uint(), journalBase: d.Uint(), lastIndex: d.Uint(),
		ballot: ballot{term: d.Uint(), voteTerm: d.Uint(), candidate: string(d.Bytes())},
		nodeID: string(d.Bytes()), clusterID: string(d.Bytes()), doubt: string(d.Bytes()),
	}
	if d.Finish() != nil {
		m = nil
	}
	return m, nil
}

// A manifestWriter keeps the manifest of an open folder. Store.writing guards all but doubt.
type manifestWriter struct {
	file        *os.File
	transaction uint64
	ballot      ballot
	doubt       atomic.Pointer[string]
}

// createManifest writes the whole file, which leaves later writes nothing to allocate.
func (s *Store) createManifest() (err error) {
	s.manifest.file, err = os.OpenFile(filepath.Join(s.dir, manifestFile), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	data := make([]byte, manifestBytes)
	copy(data, s.currentManifest().encode())
	_, err = s.manifest.file.WriteAt(data, 0)
	return errors.Join(err, s.manifest.file.Sync(), syncDir(s.dir))
}

func (s *Store) currentManifest() manifest {
	id := s.Identity()
	return manifest{
		nodeID: id.NodeID, clusterID: id.Cluster(), transaction: s.manifest.transaction,
		journalBase: s.journaled.journal.base, lastIndex: s.Last().Index, ballot: s.manifest.ballot, doubt: s.Doubt(),
	}
}

func (s *Store) writeManifest(m manifest) error {
	_, err := s.manifest.file.WriteAt(m.encode(), 0)
	return err
}

func (s *Store) syncManifest(m manifest) error {
	return s.journaled.commit(func() error {
		if err := s.writeManifest(m); err != nil {
			return err
		}
		return syncData(s.manifest.file)
	})
}

// noteTransaction must directly follow a commit to Bolt that succeeded. After a failed one, the file can show a
// transaction that is not on the disk.
func (s *Store) noteTransaction() error {
	meta, _, err := readBoltMeta(s.boltFile)
	if err != nil {
		return err
	}
	b, err := readBallot(s.bolt)
	if err != nil {
		return err
	}
	s.manifest.transaction, s.manifest.ballot = meta.transaction, b
	return nil
}

// checkTransaction must precede a commit to Bolt, which would build on a damaged meta page or vote and so hide it.
func (s *Store) checkTransaction() error {
	meta, _, err := readBoltMeta(s.boltFile)
	if err != nil {
		return err
	}
	b, err := readBallot(s.bolt)
	switch {
	case err != nil:
		return err
	case meta.transaction < s.manifest.transaction:
		return damaged("%s has lost its newest changes", logFile)
	case meta.transaction == s.manifest.transaction && b != s.manifest.ballot:
		return errWrongBallot
	}
	return nil
}

// Doubt says why the log may lack entries that this node has acknowledged, or is empty. While it is not, the node's
// own log is no measure of a candidate's. It lasts through restarts, until ClearDoubt.
func (s *Store) Doubt() string {
	return *s.manifest.doubt.Load()
}

// ClearDoubt records that the log again holds all that the node can have acknowledged.
func (s *Store) ClearDoubt() error {
	return s.write(0, func() error {
		m := s.currentManifest()
		m.doubt = ""
		if err := s.syncManifest(m); err != nil {
			return err
		}
		s.manifest.doubt.Store(&m.doubt)
		return nil
	})
}
