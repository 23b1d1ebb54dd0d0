package peer

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/quorate/quorate/cluster/internal/wire"
)

// A connection opens with the magic, a protocol version and a security mode, all
// in the clear. Any other mode than plain would wrap the connection at that
// point, before either side says who it is.
const (
	magic           = "QRAT"
	protocolVersion = 1
	securityPlain   = 0

	maxHelloBytes = 2 << 10
)

// ErrRefused marks a handshake that one side ended on purpose.
var ErrRefused = errors.New("handshake refused")

// A Stream is what a connection is for.
type Stream string

// The streams.
const (
	Raft  Stream = "raft"  // only between nodes of one cluster
	Calls Stream = "calls" // also with fresh nodes, which have no cluster yet
)

// Identity is who a node says it is.
type Identity struct {
	ClusterID string `json:"cluster_id"` // empty on a fresh node
	NodeID    string `json:"node_id"`
	Name      string `json:"name"`
}

type hello struct {
	From   Identity `json:"from"`
	To     string   `json:"to"`
	Stream Stream   `json:"stream"`
}

type welcome struct {
	From    Identity `json:"from"`
	Refusal string   `json:"refusal,omitempty"`
}

// errNotYet turns away Raft traffic to or from a fresh node. Founders learn the
// cluster id moments apart, so this is not worth a line in the log.
var errNotYet = errors.New("one of the two nodes has not joined a cluster yet")

// check decides whether the node that answered is one that h may talk to. Both
// sides run it, so neither depends on the other's diligence.
func (h hello) check(answerer Identity) error {
	ours, theirs := answerer.ClusterID, h.From.ClusterID
	switch {
	case h.Stream != Raft && h.Stream != Calls:
		return fmt.Errorf("%w: unknown stream %q", ErrRefused, h.Stream)
	case h.From.NodeID == "":
		return fmt.Errorf("%w: the caller has no node id", ErrRefused)
	case ours != "" && theirs != "" && ours != theirs:
		return fmt.Errorf("%w: %s belongs to cluster %s, but %s to cluster %s",
			ErrRefused, h.From.Name, theirs, answerer.Name, ours)
	case h.To != answerer.NodeID:
		return fmt.Errorf("%w: %s wants node %s, but %s at that address is node %s (a wiped data folder makes a new node)",
			ErrRefused, h.From.Name, h.To, answerer.Name, answerer.NodeID)
	case h.From.NodeID == answerer.NodeID:
		return fmt.Errorf("%w: both ends are node %s (was a data folder copied?)", ErrRefused, h.To)
	case h.Stream == Raft && (ours == "" || theirs == ""):
		return errNotYet
	}
	return nil
}

func (e *Endpoint) greet(conn *Conn, stream Stream, nodeID string) error {
	conn.Local, conn.Stream = e.self(), stream
	h := hello{From: conn.Local, To: nodeID, Stream: stream}
	if err := conn.Send(append([]byte(magic), protocolVersion, securityPlain), handshakeTimeout); err != nil {
		return err
	}
	if err := writeJSON(conn, h); err != nil {
		return err
	}
	var w welcome
	if err := readJSON(conn, &w); err != nil {
		return err
	}
	if w.Refusal != "" {
		return fmt.Errorf("%w: %s", ErrRefused, w.Refusal)
	}
	conn.Remote = w.From
	return h.check(w.From)
}

func (e *Endpoint) answer(conn *Conn) error {
	if err := conn.SetReadDeadline(time.Now().Add(handshakeTimeout)); err != nil {
		return err
	}
	var preamble [len(magic) + 2]byte
	if _, err := io.ReadFull(conn.reader, preamble[:]); err != nil {
		return err
	}
	if string(preamble[:len(magic)]) != magic {
		return fmt.Errorf("%w: the caller is not a Quorate node", wire.ErrMalformed)
	}
	conn.Local = e.self()
	if version, mode := preamble[len(magic)], preamble[len(magic)+1]; version != protocolVersion || mode != securityPlain {
		why := fmt.Sprintf("the caller wants peer protocol %d with security mode %d, but %s speaks protocol %d with mode %d",
			version, mode, conn.Local.Name, protocolVersion, securityPlain)
		return errors.Join(fmt.Errorf("%w: %s", ErrRefused, why), writeJSON(conn, welcome{Refusal: why}))
	}
	var h hello
	if err := readJSON(conn, &h); err != nil {
		return err
	}
	conn.Remote, conn.Stream = h.From, h.Stream
	// The caller reaches the same verdict from our identity.
	return errors.Join(h.check(conn.Local), writeJSON(conn, welcome{From: conn.Local}))
}

func writeJSON[T hello | welcome](conn *Conn, message T) error {
	body, err := json.Marshal(message)
	if err != nil {
		return err
	}
	return conn.WriteFrame(body, handshakeTimeout)
}

func readJSON[T hello | welcome](conn *Conn, message *T) error {
	body, err := conn.ReadFrame(maxHelloBytes, handshakeTimeout)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(body, message); err != nil {
		return fmt.Errorf("%w: %w", wire.ErrMalformed, err)
	}
	return nil
}
