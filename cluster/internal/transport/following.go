package transport

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

// following is what this node knows of its leader's log.
type following struct {
	mu      sync.Mutex
	heardAt time.Time
	leader  raft.RPCHeader
	// Our log agrees with the leader's through agreed, whose entry has agreedTerm.
	agreed     position
	agreedTerm uint64
	told       uint64   // the highest commit index that Raft was given
	committed  position // the highest that LearnCommit was given
}

// LastHeard is when this node last accepted a message from a leader.
func (t *Transport) LastHeard() time.Time {
	t.following.mu.Lock()
	defer t.following.mu.Unlock()
	return t.following.heardAt
}

// LearnCommit takes the word of term's leader that index is committed, and tells
// Raft as soon as the entry is here. An idle leader would say so itself only
// after CommitTimeout, which would be the latency of every read on a follower.
func (t *Transport) LearnCommit(ctx context.Context, term, index uint64) {
	f := &t.following
	f.mu.Lock()
	if index > f.committed.index {
		f.committed = position{term, index}
	}
	f.mu.Unlock()
	t.announceCommit(ctx)
}

// announceCommit gives Raft the empty append that the leader would send next.
// If that is lost, the leader's own still follows.
func (t *Transport) announceCommit(ctx context.Context) {
	if req := t.following.announcement(); req != nil {
		t.deliver(ctx, req, nil)
	}
}

func (f *following) announcement() *raft.AppendEntriesRequest {
	f.mu.Lock()
	defer f.mu.Unlock()
	commit := min(f.committed.index, f.agreed.index)
	if f.committed.term != f.agreed.term || commit <= f.told {
		return nil
	}
	f.told = commit
	return &raft.AppendEntriesRequest{
		RPCHeader: f.leader, Term: f.agreed.term, PrevLogEntry: f.agreed.index, PrevLogTerm: f.agreedTerm, LeaderCommitIndex: commit,
	}
}

func (f *following) accepted(req *raft.AppendEntriesRequest, agreed, agreedTerm uint64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.heardAt = time.Now()
	f.told = max(f.told, req.LeaderCommitIndex)
	if req.Term > f.agreed.term || (req.Term == f.agreed.term && agreed > f.agreed.index) {
		f.leader, f.agreed, f.agreedTerm = req.RPCHeader, position{req.Term, agreed}, agreedTerm
	}
}
