package fsm

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/cespare/xxhash/v2"
	"github.com/hashicorp/raft"

	"github.com/quorate/quorate/internal/formattest"
	"github.com/quorate/quorate/quota"
)

// releasedLog returns the entries that the first release wrote; testdata/format-1/generate.go says how.
func releasedLog(t *testing.T) (log []*raft.Log) {
	t.Helper()
	compressed, err := os.ReadFile("testdata/format-1/log.gz")
	check(t, err)
	reader, err := gzip.NewReader(bytes.NewReader(compressed))
	check(t, err)
	data, err := io.ReadAll(reader)
	check(t, err)
	for len(data) > 0 {
		length, size := binary.Uvarint(data)
		data = data[size:]
		log = append(log, &raft.Log{Index: uint64(len(log) + 1), Data: data[:length]})
		data = data[length:]
	}
	return log
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func replay(t *testing.T, m *Machine, log ...*raft.Log) {
	t.Helper()
	for _, entry := range log {
		err, _ := m.Apply(entry).(error)
		check(t, err)
	}
}

func backupOf(t *testing.T, m *Machine) []byte {
	t.Helper()
	var backup bytes.Buffer
	check(t, m.Backup().Write(&backup))
	return backup.Bytes()
}

func restoredCopy(t *testing.T, m *Machine) *Machine {
	t.Helper()
	twin := New()
	check(t, restore(twin, backupOf(t, m)))
	return twin
}

func TestALogOfFormat1GivesTheHashesOfTheRelease(t *testing.T) {
	listed, err := os.ReadFile("testdata/format-1/hashes.txt")
	check(t, err)
	log := releasedLog(t)
	m := New()
	applied := 0
	for line := range strings.Lines(string(listed)) {
		var index int
		var want uint64
		_, err := fmt.Sscanf(line, "%d %x", &index, &want)
		check(t, err)
		replay(t, m, log[applied:index]...)
		if got := xxhash.Sum64(backupOf(t, m)); got != want {
			t.Fatalf("entries %d to %d now give another state than in the release; let new behaviour follow from "+
				"a new field, which they lack", applied+1, index)
		}
		applied = index
		if index%100 == 0 {
			m = restoredCopy(t, m)
		}
	}
	if applied != len(log) {
		t.Errorf("only %d of %d entries were checked", applied, len(log))
	}
}

func TestEntriesOfFormat1AreWrittenAsInTheRelease(t *testing.T) {
	for _, stored := range releasedLog(t) {
		entry, format, err := decodeEntry(stored.Data)
		check(t, err)
		if !bytes.Equal(entry.Encode(format), stored.Data) {
			t.Fatalf("entry %d is now encoded differently", stored.Index)
		}
	}
	formattest.CheckFormat1Fields(t, "testdata/format-1/fields.txt", quota.Calendar{}, Command{}, storedState{})
}

// A replica that restarted at version 1 has only what format 1 stores. If a replica that never restarted
// kept more in memory, their hashes would differ as soon as the version rises.
func TestReplicasAgreeAcrossAVersionRiseWhereverTheyRestarted(t *testing.T) {
	log := releasedLog(t)
	for _, raisedAt := range []int{400, 1250} {
		steady := New()
		replay(t, steady, log[:raisedAt]...)
		restarted := restoredCopy(t, steady)
		for i, stored := range log[raisedAt : raisedAt+200] {
			entry, _, err := decodeEntry(stored.Data)
			check(t, err)
			next := &raft.Log{Index: stored.Index, Data: entry.Encode(quota.NewestVersion)}
			if i == 1 || i == 2 {
				next = stored // These were in flight behind the entry that raised the version.
			}
			if want, got := steady.Apply(next), restarted.Apply(next); !reflect.DeepEqual(want, got) {
				t.Fatalf("entry %d is answered %+v and %+v", stored.Index, want, got)
			}
			if i%40 != 0 {
				continue
			}
			if !bytes.Equal(backupOf(t, steady), backupOf(t, restarted)) || restarted.Version() != quota.NewestVersion {
				t.Fatalf("the replicas differ at index %d, and version %d", stored.Index, restarted.Version())
			}
			restarted = restoredCopy(t, restarted)
		}
	}
}

func TestACommandAsFormat1IsJustWhatItsEntryHolds(t *testing.T) {
	for seed := range uint64(10) {
		fill := func() Command {
			filled := formattest.Filled[Command]("codec", seed)
			for _, op := range filled.Batch.Ops { // With any of these, AsFormat1 makes an operation invalid.
				op.Request.Job, op.Request.Gateway.Account, op.Report.Results = nil, "", nil
			}
			return filled
		}
		filled := fill()
		for _, command := range []Command{{Batch: filled.Batch}, {Policy: filled.Policy}} {
			logged, _, err := decodeEntry((&Entry{Commands: []Command{command}}).Encode(quota.FirstVersion))
			check(t, err)
			if !reflect.DeepEqual(logged.Commands[0], command.AsFormat1()) {
				t.Fatalf("seed %d: AsFormat1 must clear each field that format 1 lacks, and no other", seed)
			}
		}
		if !reflect.DeepEqual(filled, fill()) {
			t.Fatal("AsFormat1 changed its caller's command")
		}
	}
}

func TestAnAdminCommandIsRecognizedAfterTheVersionRises(t *testing.T) {
	m := New()
	adjust := Command{Admin: &AdminCommand{ID: "a", Adjust: &quota.Adjustment{Pool: "m", Kind: quota.TPH, By: 7}}}
	ended := &Detail{Ended: &EndedCalls{Count: 1}}
	note := Command{Admin: &AdminCommand{ID: "n", Note: "ended the reservation x", NoteDetail: ended}}
	applyAt(t, m, quota.FirstVersion, policyChange("first", 1000), adjust, note)
	applyAt(t, m, quota.FirstVersion, Command{Admin: &AdminCommand{ID: "v", Version: quota.NewestVersion}})

	other := Command{Admin: &AdminCommand{ID: "a", Adjust: &quota.Adjustment{Pool: "m", Kind: quota.TPH, By: 8}}}
	got := apply(t, m, adjust, note, other)
	for i, want := range []string{"adjusted the tph of pool m from 0 to 7 used", "ended the reservation x"} {
		if a := got[i].Action; a == nil || a.What != want || a.Detail != nil || a.Index != 1 {
			t.Errorf("a repeat got %+v, want the record %q", got[i], want)
		}
	}
	if got[2].Refusal == nil || got[2].Refusal.Code != quota.IDConflict || m.Version() != quota.NewestVersion {
		t.Errorf("another command got %+v, at version %d", got[2], m.Version())
	}
}

func TestAPolicyIsResolvedAgainOnlyIfItIsStillInForce(t *testing.T) {
	again := func(base uint64, tph int64) Command {
		c := policyChange("again", tph)
		c.Policy.Reresolve = true
		c.Policy.Base = &base
		c.Policy.ResolvedFor = quota.NewestVersion
		c.Policy.Policy.Targets[0].CacheTTL = quota.CacheAuto
		return c
	}
	m := New()
	applyAt(t, m, quota.FirstVersion, policyChange("first", 1000), policyChange("second", 2000))
	stale := apply(t, m, again(1, 1000))[0]
	if r := m.state.Revision(); stale.Refusal == nil || r.ResolvedFor != quota.FirstVersion || r.Source != "tph: 2000" {
		t.Errorf("a stale one got %+v, and left %+v", stale, r)
	}

	apply(t, m, again(2, 2000), again(2, 2000))
	s := &restoredCopy(t, m).state
	r := s.Revision()
	if r.Version != 2 || r.ResolvedFor != quota.NewestVersion || r.Policy.Targets[0].CacheTTL != quota.CacheAuto {
		t.Errorf("in force: %+v", r)
	}
	if actions := s.Actions(); len(actions) != 3 || actions[2].Detail.ResolvedPolicy != 2 {
		t.Errorf("the audit log is %+v", actions)
	}

	// A node that has yet to learn of the new version sends its change in format 1.
	late := policyChange("late", 3000)
	late.Policy.ResolvedFor = quota.NewestVersion
	applyAt(t, m, quota.FirstVersion, late)
	if r := m.state.Revision(); r.Version != 3 || r.ResolvedFor != quota.FirstVersion {
		t.Errorf("a change in format 1 left %+v", r)
	}
}
