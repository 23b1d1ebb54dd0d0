// Package calls carries many concurrent requests over one peer connection.
//
// The dialling side wraps its connection in a Client and the other side calls
// Serve. The client must make a call every few seconds, or the server takes the
// connection for dead. Every error says whether the request may have been acted on.
package calls

import (
	"errors"
	"time"

	"github.com/quorate/quorate/cluster/internal/peer"
	"github.com/quorate/quorate/cluster/internal/wire"
)

// MaxPayloadBytes limits each request and each reply.
const MaxPayloadBytes = 8 << 20

const (
	maxCalls        = 1 << 15   // in flight on one connection; callers waiting for quota count too
	maxServingBytes = 128 << 20 // of the requests in flight on one connection
	maxQueuedBytes  = 64 << 20  // waiting to be written to one connection
	maxHeaderBytes  = 32
	silenceTimeout  = 10 * time.Second
)

// Every failed call wraps exactly one of these.
var (
	ErrNotSent        = errors.New("not sent")
	ErrOutcomeUnknown = errors.New("outcome unknown")
)

// A Method names what a request asks for.
type Method uint8

// Probe is the method that keeps a connection alive. It is exempt from the limit
// on calls in flight, so a busy peer does not look like a dead one.
const Probe Method = 0

type kind uint8

const (
	kindRequest kind = iota
	kindCancel
	kindReply
	kindNotSent
	kindOutcomeUnknown
)

type message struct {
	kind    kind
	method  Method
	id      uint64
	payload []byte
}

func (m message) appendFrame(dst []byte) []byte {
	var header [maxHeaderBytes]byte
	return wire.AppendFrame(dst, wire.AppendUints(header[:0], uint64(m.kind), uint64(m.method), m.id), m.payload)
}

func readMessage(conn *peer.Conn) (message, error) {
	body, err := conn.ReadFrame(maxHeaderBytes+MaxPayloadBytes, silenceTimeout)
	if err != nil {
		return message{}, err
	}
	d := wire.NewDecoder(body)
	m := message{
		kind:    kind(d.UintUpTo(uint64(kindOutcomeUnknown))),
		method:  Method(d.UintUpTo(255)),
		id:      d.Uint(),
		payload: d.Rest(),
	}
	return m, d.Finish()
}
