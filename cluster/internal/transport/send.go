package transport

import (
	"errors"
	"io"
	"os"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/quorate/quorate/cluster/internal/peer"
	"github.com/quorate/quorate/cluster/internal/wire"
)

const (
	retryPause         = 100 * time.Millisecond
	snapshotChunkBytes = 256 << 10
)

// AppendEntries is part of raft.Transport.
func (t *Transport) AppendEntries(id raft.ServerID, _ raft.ServerAddress, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) error {
	request := encodeAppend(req)
	r, err := t.call(id, request)
	for err != nil && !isHeartbeat(req) && t.pauseWhileLeading(id, req.Term) {
		r, err = t.call(id, request)
	}
	if err != nil {
		return err
	}
	*resp = r.toAppend()
	t.noteMatch(id, req, resp)
	return nil
}

// pauseWhileLeading waits, and reports whether id still follows us in term.
// Replication is retried here because each failure that Raft sees doubles its
// pause, up to ten seconds, for which a follower that is back would stay behind.
func (t *Transport) pauseWhileLeading(id raft.ServerID, term uint64) bool {
	if !t.pause(retryPause) {
		return false
	}
	r := t.raft.Load()
	return r != nil && r.State() == raft.Leader && r.CurrentTerm() == term &&
		slices.ContainsFunc(r.GetConfiguration().Configuration().Servers, func(s raft.Server) bool { return s.ID == id })
}

// pause reports whether the Transport is still running after d.
func (t *Transport) pause(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-t.ctx.Done():
		return false
	}
}

// RequestPreVote is part of raft.WithPreVote. A follower refuses until it too has
// missed the leader, a moment later, and Raft would not ask again for one or two
// election timeouts. If only the first to notice has the whole log, nobody else
// can be elected meanwhile, so a refusal is asked once more.
func (t *Transport) RequestPreVote(id raft.ServerID, _ raft.ServerAddress, req *raft.RequestPreVoteRequest, resp *raft.RequestPreVoteResponse) error {
	r, err := t.canvass(id, encodePreVote(req))
	if err == nil && !r.ok && r.term <= req.Term && t.pause(t.cfg.ElectionTimeout()/2) {
		r, err = t.canvass(id, encodePreVote(req))
	}
	resp.Term, resp.Granted = r.term, r.ok
	return err
}

// RequestVote is part of raft.Transport.
func (t *Transport) RequestVote(id raft.ServerID, _ raft.ServerAddress, req *raft.RequestVoteRequest, resp *raft.RequestVoteResponse) error {
	r, err := t.canvass(id, encodeVote(req))
	resp.Term, resp.Granted = r.term, r.ok
	return err
}

// canvass keeps a node that cannot lead from asking to. One whose disk has just
// failed has the newest log, and would win every time.
func (t *Transport) canvass(id raft.ServerID, request []byte) (response, error) {
	if err := t.cfg.Unfit(); err != nil {
		return response{}, err
	}
	return t.call(id, request)
}

// TimeoutNow is part of raft.Transport. It asks a follower to stand for election.
func (t *Transport) TimeoutNow(id raft.ServerID, _ raft.ServerAddress, _ *raft.TimeoutNowRequest, _ *raft.TimeoutNowResponse) error {
	_, err := t.call(id, wire.AppendUints(nil, kindTimeoutNow))
	return err
}

// InstallSnapshot is part of raft.Transport.
func (t *Transport) InstallSnapshot(id raft.ServerID, _ raft.ServerAddress, req *raft.InstallSnapshotRequest, resp *raft.InstallSnapshotResponse, state io.Reader) error {
	conn, err := t.cfg.Dial(t.ctx, string(id))
	for err != nil && t.pauseWhileLeading(id, req.Term) {
		conn, err = t.cfg.Dial(t.ctx, string(id))
	}
	if err != nil {
		return err
	}
	defer conn.Drop()
	if err := conn.WriteFrame(encodeSnapshot(req), t.cfg.Timeout()); err != nil {
		return err
	}
	buffer := make([]byte, snapshotChunkBytes)
	for left := req.Size; left > 0; left -= snapshotChunkBytes {
		chunk := buffer[:min(left, snapshotChunkBytes)]
		if _, err := io.ReadFull(state, chunk); err != nil {
			return err
		}
		if err := conn.WriteFrame(chunk, t.timeoutFor(snapshotChunkBytes)); err != nil {
			return err
		}
	}
	r, err := readResponse(conn, t.timeoutFor(req.Size))
	resp.Term, resp.Success = r.term, r.ok
	return err
}

// call sends one request. An idle connection may have died with an earlier process
// of the peer, which must not cost an election, so its failure is retried on a new
// one. Raft's messages are safe to repeat.
func (t *Transport) call(id raft.ServerID, request []byte) (response, error) {
	if conn := t.takeIdle(id); conn != nil {
		r, err := t.exchange(id, conn, request)
		if err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
			return r, err
		}
	}
	conn, err := t.cfg.Dial(t.ctx, string(id))
	if err != nil {
		return response{}, err
	}
	return t.exchange(id, conn, request)
}

func (t *Transport) exchange(id raft.ServerID, conn *peer.Conn, request []byte) (r response, err error) {
	timeout := t.timeoutFor(int64(len(request)))
	if err = conn.WriteFrame(request, timeout); err == nil {
		r, err = readResponse(conn, timeout)
	}
	if err != nil {
		conn.Drop()
		t.dropIdle(id)
		return response{}, err
	}
	t.keepIdle(id, conn)
	return r, nil
}

func readResponse(conn *peer.Conn, timeout time.Duration) (response, error) {
	body, err := conn.ReadFrame(maxResponseBytes, timeout)
	if err != nil {
		return response{}, err
	}
	return decodeResponse(body)
}
