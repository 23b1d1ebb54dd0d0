package transport

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/quorate/quorate/cluster/internal/peer"
	"github.com/quorate/quorate/cluster/internal/peer/peertest"
	"github.com/quorate/quorate/cluster/internal/storage"
)

func noPause() time.Duration { return 0 }

// A rig is a real Raft follower, and a Transport through which a test plays its leader.
type rig struct {
	t         *testing.T
	leader    *Transport
	following *Transport
	follower  *raft.Raft
	store     *storage.Store

	mu       sync.Mutex
	restores int
	unfit    error
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t}
	var err error
	r.store, err = storage.Open(storage.Config{Dir: t.TempDir(), Log: slog.New(slog.DiscardHandler), RaftLog: hclog.NewNullLogger()})
	r.must(err)
	unfit := func() error {
		r.mu.Lock()
		defer r.mu.Unlock()
		return r.unfit
	}
	r.following = New(Config{NodeID: peertest.Answerer, Unfit: unfit, MustNotVote: mayVote, Timeout: peertest.Timeout})
	conf := raft.DefaultConfig()
	conf.LocalID, conf.Logger = peertest.Answerer, hclog.NewNullLogger()
	r.follower, err = raft.NewRaft(conf, r, r.store, r.store, r.store.Snapshots(), r.following)
	r.must(err)
	r.following.Attach(r.follower)
	t.Cleanup(func() { r.must(errors.Join(r.follower.Shutdown().Error(), r.store.Close())) })

	dial := peertest.Pair(t, peer.Raft, r.following.Serve)
	r.leader = New(Config{
		NodeID: peertest.Caller, Unfit: unfit, Timeout: peertest.Timeout, ElectionTimeout: noPause,
		Dial: func(ctx context.Context, _ string) (*peer.Conn, error) { return dial(ctx) },
	})
	return r
}

func (*rig) Apply(*raft.Log) any                 { return nil }
func (*rig) Snapshot() (raft.FSMSnapshot, error) { return nil, errors.ErrUnsupported }

func (r *rig) Restore(state io.ReadCloser) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.restores++
	snapshot, err := storage.Describe(state)
	return errors.Join(err, r.store.Align(snapshot))
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func appendRequest(term uint64, prev position, count int, commit uint64) *raft.AppendEntriesRequest {
	req := &raft.AppendEntriesRequest{Term: term, PrevLogEntry: prev.index, PrevLogTerm: prev.term, LeaderCommitIndex: commit}
	for i := range count {
		req.Entries = append(req.Entries, &raft.Log{Index: prev.index + 1 + uint64(i), Term: term, Data: []byte("entry")})
	}
	return req
}

func (r *rig) append(term uint64, prev position, count int, commit uint64) {
	r.t.Helper()
	var resp raft.AppendEntriesResponse
	r.must(r.leader.AppendEntries(peertest.Answerer, "", appendRequest(term, prev, count, commit), &resp))
	if !resp.Success {
		r.t.Fatalf("the follower refused entries after %+v", prev)
	}
}

func (r *rig) install(at position) {
	r.t.Helper()
	state := strings.Repeat("s", 2*snapshotChunkBytes+1)
	req := &raft.InstallSnapshotRequest{
		Term: at.term, LastLogIndex: at.index, LastLogTerm: at.term, Size: int64(len(state)),
		Configuration: raft.EncodeConfiguration(storage.FoundingConfiguration([]string{peertest.Caller})),
	}
	var resp raft.InstallSnapshotResponse
	r.must(r.leader.InstallSnapshot(peertest.Answerer, "", req, &resp, strings.NewReader(state)))
	if !resp.Success {
		r.t.Fatal("the follower refused a snapshot")
	}
}

func (r *rig) wantCommitted(index uint64) {
	r.t.Helper()
	if got := r.follower.CommitIndex(); got != index {
		r.t.Errorf("the follower has committed %d, want %d", got, index)
	}
}

// hashicorp/raft#695
func TestHeartbeatsGoThroughTheMainLoop(t *testing.T) {
	r := newRig(t)
	r.following.SetHeartbeatHandler(func(rpc raft.RPC) { rpc.Respond(nil, errors.New("took the fast path")) })
	r.append(7, position{}, 0, 0)
	if term := r.follower.CurrentTerm(); term != 7 || r.following.LastHeard().IsZero() {
		t.Errorf("after a heartbeat, the term is %d", term)
	}
}

// hashicorp/raft#697
func TestStaleEntriesDoNotOutliveASnapshot(t *testing.T) {
	for _, stale := range []int{3, 5, 9} { // ending before, at and after the snapshot
		r := newRig(t)
		r.append(1, position{}, stale, 0)
		snapshot := position{term: 2, index: 5}
		r.install(snapshot)

		r.append(2, snapshot, 0, 7)
		r.wantCommitted(5)
		r.append(2, snapshot, 2, 7)
		r.wantCommitted(7)
		first, _ := r.store.FirstIndex()
		last, _ := r.store.LastIndex()
		if first != 6 || last != 7 {
			t.Errorf("with %d stale entries, the log runs from %d to %d", stale, first, last)
		}
	}
}

func TestALateSnapshotIsNotInstalled(t *testing.T) {
	r := newRig(t)
	r.append(1, position{}, 9, 9)
	r.install(position{term: 1, index: 5})
	r.append(1, position{term: 1, index: 5}, 6, 11)
	r.wantCommitted(11)
	if r.restores != 0 {
		t.Error("the state machine was taken backwards")
	}
}

func TestAReadTellsTheFollowerOfTheCommit(t *testing.T) {
	r := newRig(t)
	r.append(1, position{}, 3, 0)
	r.following.LearnCommit(t.Context(), 1, 2)
	r.wantCommitted(2)

	// Another leader's index says nothing of the entries that are here.
	r.following.LearnCommit(t.Context(), 2, 4)
	r.wantCommitted(2)
	r.append(2, position{term: 1, index: 2}, 2, 0)
	r.append(2, position{}, 0, 0) // answered after the announcement
	r.wantCommitted(4)
}

func TestAnUnfitNodeDoesNotStand(t *testing.T) {
	r := newRig(t)
	var resp raft.RequestPreVoteResponse
	r.must(r.leader.RequestPreVote(peertest.Answerer, "", &raft.RequestPreVoteRequest{Term: 1}, &resp))
	if !resp.Granted {
		t.Error("a fit node got no pre-vote")
	}
	r.mu.Lock()
	r.unfit = errors.New("disk full")
	r.mu.Unlock()
	for _, err := range []error{
		r.leader.RequestPreVote(peertest.Answerer, "", &raft.RequestPreVoteRequest{Term: 1}, &resp),
		r.leader.RequestVote(peertest.Answerer, "", &raft.RequestVoteRequest{Term: 1}, new(raft.RequestVoteResponse)),
		r.leader.TimeoutNow(peertest.Answerer, "", nil, nil),
	} {
		if err == nil || err.Error() != "disk full" {
			t.Errorf("got %v", err)
		}
	}
}

func TestARefusedPreVoteIsAskedOnceMore(t *testing.T) {
	voter := New(Config{NodeID: peertest.Answerer, MustNotVote: mayVote, Timeout: peertest.Timeout})
	dial := peertest.Pair(t, peer.Raft, voter.Serve)
	candidate := New(Config{
		Unfit: func() error { return nil }, Timeout: peertest.Timeout, ElectionTimeout: noPause,
		Dial: func(ctx context.Context, _ string) (*peer.Conn, error) { return dial(ctx) },
	})
	go func() {
		for _, granted := range []bool{false, true} {
			rpc := <-voter.Consumer()
			rpc.Respond(&raft.RequestPreVoteResponse{Term: 1, Granted: granted}, nil)
		}
	}()
	var resp raft.RequestPreVoteResponse
	if err := candidate.RequestPreVote(peertest.Answerer, "", &raft.RequestPreVoteRequest{Term: 2}, &resp); err != nil || !resp.Granted {
		t.Errorf("got %+v, %v", resp, err)
	}
}

func TestARefusalNeverBlocksThePipeline(t *testing.T) {
	r := newRig(t)
	p, err := r.leader.AppendEntriesPipeline(peertest.Answerer, "")
	r.must(err)
	defer p.Close()
	call, err := p.AppendEntries(appendRequest(1, position{}, 2, 0), new(raft.AppendEntriesResponse))
	r.must(errors.Join(err, (<-p.Consumer()).Error()))
	if !call.Response().Success || r.leader.Matched(peertest.Answerer, 1) != 2 || r.leader.Matched(peertest.Answerer, 2) != 0 {
		t.Errorf("the first append gave %+v", call.Response())
	}
	// Nobody consumes now, as in Raft after a refusal. Sending must fail, not wait.
	for err == nil {
		_, err = p.AppendEntries(appendRequest(1, position{term: 1, index: 50}, 1, 0), new(raft.AppendEntriesResponse))
	}
}

func TestLargeAppendsAreShortened(t *testing.T) {
	req := appendRequest(1, position{}, 3, 0)
	req.Entries[0].Data = make([]byte, MaxEntryBytes)
	if size := len(encodeAppend(req)); size > maxRequestBytes || len(req.Entries) != 1 {
		t.Errorf("%d entries in %d bytes", len(req.Entries), size)
	}
}

func FuzzDecodeRequest(f *testing.F) {
	configuration := raft.EncodeConfiguration(storage.FoundingConfiguration([]string{"a"}))
	for _, entry := range []raft.Log{{Type: 77}, {Type: raft.LogConfiguration, Data: []byte{0xc1}}, {Type: raft.LogConfiguration, Data: configuration}} {
		f.Add(encodeAppend(&raft.AppendEntriesRequest{Term: 1, Entries: []*raft.Log{&entry}}))
	}
	f.Add(encodeAppend(appendRequest(2, position{1, 4}, 3, 4)))
	f.Add(encodeSnapshot(&raft.InstallSnapshotRequest{Size: 9, Configuration: configuration}))
	f.Add(encodeVote(&raft.RequestVoteRequest{Term: 3}))
	f.Fuzz(func(t *testing.T, body []byte) {
		request, err := decodeRequest(body, header("a"))
		req, isAppend := request.(*raft.AppendEntriesRequest)
		if err != nil || !isAppend {
			return
		}
		if slices.ContainsFunc(req.Entries, func(e *raft.Log) bool { return e.Type > raft.LogConfiguration }) {
			t.Errorf("accepted an entry that Raft would panic on: %+v", req.Entries)
		}
		if again, err := decodeRequest(encodeAppend(req), header("a")); err != nil || !reflect.DeepEqual(again, request) {
			t.Errorf("%+v came back as %+v, with %v", request, again, err)
		}
	})
}

func mayVote(_, _ uint64) error { return nil }
