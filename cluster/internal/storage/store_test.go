package storage

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/quorate/quorate/cluster/internal/bootstrap"
)

func testConfig(dir string) Config {
	return Config{
		Dir: dir, Log: slog.New(slog.DiscardHandler), RaftLog: hclog.NewNullLogger(),
		Verify:  func([]byte) error { return nil },
		Restore: func(uint64, io.ReadCloser) error { return nil },
	}
}

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func mustOpen(t *testing.T, cfg Config) *Store {
	t.Helper()
	s, err := Open(cfg)
	must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

const payload = "a recognisable payload"

func entries(from, through, term uint64) (list []*raft.Log) {
	for index := from; index <= through; index++ {
		list = append(list, &raft.Log{Index: index, Term: term, Data: []byte(payload)})
	}
	return list
}

func addSnapshot(t *testing.T, s *Store, index, term uint64) {
	t.Helper()
	_, transport := raft.NewInmemTransport("")
	sink, err := s.Snapshots.Create(1, index, term, raft.Configuration{}, 1, transport)
	must(t, err)
	_, err = io.WriteString(sink, "state")
	must(t, err, sink.Close())
}

func wantRange(t *testing.T, s *Store, wantFirst, wantLast uint64) {
	t.Helper()
	first, _ := s.Log.FirstIndex()
	last, _ := s.Log.LastIndex()
	if first != wantFirst || last != wantLast || s.Log.extent.first != first || s.Log.extent.last() != last {
		t.Errorf("the log runs from %d to %d (extent: %d to %d), want %d to %d",
			first, last, s.Log.extent.first, s.Log.extent.last(), wantFirst, wantLast)
	}
}

func readFolder(t *testing.T, dir string) map[string]string {
	files := make(map[string]string)
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		files[path] = string(data)
		return err
	}))
	return files
}

func TestBadFoldersAreRefusedAndLeftAlone(t *testing.T) {
	type damage func(*testing.T, *Config)
	edit := func(pattern string, change func([]byte) []byte) damage {
		return func(t *testing.T, cfg *Config) {
			paths, _ := filepath.Glob(filepath.Join(cfg.Dir, pattern))
			data, err := os.ReadFile(paths[0])
			must(t, err, os.WriteFile(paths[0], change(data), 0o600))
		}
	}
	replace := func(pattern, from, to string) damage {
		return edit(pattern, func(b []byte) []byte { return bytes.ReplaceAll(b, []byte(from), []byte(to)) })
	}
	remove := func(name string) damage {
		return func(t *testing.T, cfg *Config) { must(t, os.RemoveAll(filepath.Join(cfg.Dir, name))) }
	}
	newerFormat := func([]byte) []byte { return []byte(`{"format": 2}`) }
	zeroDataPages := func(b []byte) []byte { clear(b[2*os.Getpagesize():]); return b }
	newer := errors.New("newer than this build")
	newerEntry := func(_ *testing.T, cfg *Config) { cfg.Verify = func([]byte) error { return newer } }
	newerSnapshot := func(_ *testing.T, cfg *Config) { cfg.Restore = func(uint64, io.ReadCloser) error { return newer } }
	for want, spoil := range map[string]damage{
		"entry 4: the entry fails its checksum": replace(logFile, payload, strings.ToUpper(payload)),
		"raft.db cannot be read":                edit(logFile, zeroDataPages),
		"raft.db":                               edit(logFile, func(b []byte) []byte { return b[:2*os.Getpagesize()] }),
		"open raft.db":                          edit(logFile, func(b []byte) []byte { clear(b); return b }),
		"raft.db is missing":                    remove(logFile),
		"raft.journal is missing":               remove(journalFile),
		"identity.json is missing":              remove(identityFile),
		"identity.json fails its checksum":      replace(identityFile, "false", "true"),
		"has format 2":                          edit(identityFile, newerFormat),
		"state.bin fails the checksum":          replace("snapshots/*/state.bin", "state", "stale"),
		"meta.json is unreadable":               replace("snapshots/*/meta.json", "{", "["),
		"unreadable or wrong":                   replace("snapshots/*/meta.json", `"Index":5`, `"Index":6`),
		"entries 1 to 3 are in neither":         remove(snapshotDir),
		"entry 4: newer than":                   newerEntry,
		": newer than this build":               newerSnapshot,
		"another process uses this folder":      func(t *testing.T, cfg *Config) { mustOpen(t, *cfg) },
	} {
		t.Run(want, func(t *testing.T) {
			cfg := testConfig(t.TempDir())
			s := mustOpen(t, cfg)
			must(t, s.Stable.SetUint64(keyCurrentTerm, 1), s.Log.StoreLogs(entries(1, 8, 1)))
			addSnapshot(t, s, 5, 1)
			must(t, s.Log.deleteThrough(3), s.Close())

			spoil(t, &cfg)
			before := readFolder(t, cfg.Dir)
			if _, err := Open(cfg); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("Open gave %v", err)
			}
			if !maps.Equal(before, readFolder(t, cfg.Dir)) {
				t.Error("Open changed the folder")
			}
		})
	}
}

func TestCompactionCountsBytes(t *testing.T) {
	const entryBytes = int64(len(payload) + entryOverheadBytes)
	s := mustOpen(t, testConfig(t.TempDir()))
	must(t, s.Log.StoreLogs(entries(1, 2000, 1)))
	if got := s.Log.BytesBetween(10, 5000); got != 1990*entryBytes {
		t.Errorf("1,990 entries count as %d bytes", got)
	}
	must(t, s.Log.Compact(5, 10*entryBytes))
	wantRange(t, s, 1, 2000)
	must(t, s.Log.Compact(1500, 10*entryBytes+1))
	wantRange(t, s, 1491, 2000)
	must(t, s.Log.DeleteRange(1900, 2000), s.Log.StoreLogs(entries(1900, 1901, 2)))
	wantRange(t, s, 1491, 1901)
	must(t, s.Log.Compact(1901, 0))
	wantRange(t, s, 0, 0)
}

func TestOpenFinishesAnInterruptedInstall(t *testing.T) {
	for name, tc := range map[string]struct{ index, term, first, last uint64 }{
		"the log leads up to the snapshot": {5, 1, 1, 8},
		"the log ends before it":           {20, 2, 0, 0},
		"the log conflicts with it":        {5, 2, 6, 8},
	} {
		t.Run(name, func(t *testing.T) {
			cfg := testConfig(t.TempDir())
			s := mustOpen(t, cfg)
			must(t, s.Log.StoreLogs(entries(1, 8, 1)))
			addSnapshot(t, s, tc.index, tc.term)
			unfinished := filepath.Join(cfg.Dir, snapshotDir, "9-99-1.tmp")
			must(t, s.Close(), os.Mkdir(unfinished, 0o700))

			wantRange(t, mustOpen(t, cfg), tc.first, tc.last)
			if _, err := os.Stat(unfinished); err == nil {
				t.Error("the unfinished snapshot is still there")
			}
		})
	}
}

func TestOpenFinishesAnInterruptedBootstrap(t *testing.T) {
	for _, savedTerm := range []uint64{0, 1, 3} {
		cfg := testConfig(t.TempDir())
		s := mustOpen(t, cfg)
		proposal := bootstrap.Proposal{ClusterID: "c", InitialMembers: []string{s.Folder.Identity().NodeID, "other"}}
		must(t, s.Folder.SetBootstrapState(bootstrap.State{Proposal: proposal, Joined: true}))
		must(t, s.Stable.SetUint64(keyCurrentTerm, savedTerm), s.Close())

		s = mustOpen(t, cfg)
		var first raft.Log
		must(t, s.Log.GetLog(1, &first))
		term, _ := s.Stable.GetUint64(keyCurrentTerm)
		if servers := raft.DecodeConfiguration(first.Data).Servers; len(servers) != 2 || term != max(savedTerm, 1) {
			t.Errorf("from term %d: term %d and members %v", savedTerm, term, servers)
		}
	}
}

func TestOpenFinishesAnInterruptedFirstStart(t *testing.T) {
	cfg := testConfig(t.TempDir())
	must(t, mustOpen(t, cfg).Close(), os.Remove(filepath.Join(cfg.Dir, identityFile)))
	if id := mustOpen(t, cfg).Folder.Identity(); id.NodeID == "" || id.Joined {
		t.Errorf("identity: %+v", id)
	}
}

// A flakyLog fails as many appends as it is told to.
type flakyLog struct {
	raft.LogStore
	failures *atomic.Int64
}

func (f flakyLog) StoreLogs(list []*raft.Log) error {
	if f.failures.Add(-1) >= 0 {
		return syscall.ENOSPC
	}
	return f.LogStore.StoreLogs(list)
}

func TestFailedWrites(t *testing.T) {
	var failures atomic.Int64
	cfg := testConfig(t.TempDir())
	cfg.Wrappers.Log = func(s raft.LogStore) raft.LogStore { return flakyLog{s, &failures} }
	s := mustOpen(t, cfg)
	must(t, s.Log.StoreLogs(entries(1, 3, 1)))

	failures.Store(2)
	if s.Log.StoreLogs(entries(4, 4, 1)) == nil || s.Stable.SetUint64([]byte("LastVoteTerm"), 2) == nil {
		t.Error("a node with a full disk appended or voted")
	}
	s.Probe()
	if s.Writer.Fault() == nil {
		t.Error("a failed probe cleared the fault")
	}
	s.Probe()
	if s.Writer.Fault() != nil {
		t.Errorf("a good probe left %v", s.Writer.Fault())
	}

	// The entries that replace a cut tail must be written, however many tries it takes.
	failures.Store(2)
	must(t, s.Log.DeleteRange(2, 3), s.Log.StoreLogs(entries(2, 2, 2)))
	wantRange(t, s, 1, 2)
}

func TestASnapshotThatIsSyncedOnItsWayReadsBackWhole(t *testing.T) {
	cfg := testConfig(t.TempDir())
	state := bytes.Repeat([]byte(payload), snapshotSyncBytes/8)
	s := mustOpen(t, cfg)
	_, transport := raft.NewInmemTransport("")
	sink, err := s.Snapshots.Create(1, 5, 1, raft.Configuration{}, 1, transport)
	must(t, err)
	_, err = io.Copy(sink, bytes.NewBuffer(state))
	must(t, err, sink.Close(), s.Close())

	var read []byte
	cfg.Restore = func(_ uint64, from io.ReadCloser) (err error) { read, err = io.ReadAll(from); return err }
	mustOpen(t, cfg)
	if !bytes.Equal(read, state) {
		t.Errorf("%d bytes came back of %d", len(read), len(state))
	}
}

func TestAReplacedSnapshotStaysWholeForWhoeverStillHasIt(t *testing.T) {
	state := make([]byte, shrinkBytes+1000)
	holders := map[string]func(s *Store, id, path string) (io.ReadCloser, error){
		"a follower that is being sent it": func(s *Store, id, _ string) (io.ReadCloser, error) {
			_, reader, err := s.Snapshots.Open(id)
			return reader, err
		},
		"a link": func(_ *Store, _, path string) (io.ReadCloser, error) {
			link := filepath.Join(t.TempDir(), stateFile)
			must(t, os.Link(path, link))
			return os.Open(link)
		},
	}
	for name, hold := range holders {
		cfg := testConfig(t.TempDir())
		s := mustOpen(t, cfg)
		_, transport := raft.NewInmemTransport("")
		sink, err := s.Snapshots.Create(1, 5, 1, raft.Configuration{}, 1, transport)
		must(t, err)
		_, err = sink.Write(state)
		must(t, err, sink.Close())
		path := filepath.Join(cfg.Dir, snapshotDir, sink.ID(), stateFile)
		held, err := hold(s, sink.ID(), path)
		must(t, err)

		addSnapshot(t, s, 6, 1)
		read, err := io.ReadAll(held)
		must(t, err, held.Close(), s.Close())
		if len(read) != len(state) || exists(filepath.Dir(path), stateFile) {
			t.Errorf("%s read %d of %d bytes, or the snapshot was not deleted", name, len(read), len(state))
		}
	}
}
