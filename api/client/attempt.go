package client

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/quorate/quorate/api/wire"
)

const (
	// attemptTimeout leaves room for the 3 s in which a node without a quorum says so.
	attemptTimeout = 5 * time.Second
	maxReplyBytes  = 32 << 20
	// maxPresizedBytes is how far a Content-Length is believed before the bytes have come.
	maxPresizedBytes = 1 << 20
)

// request is what each attempt of one call sends.
type request struct {
	method, path string
	contentType  string
	body         []byte
	// id is the operation's, for the problems that the client makes itself.
	id string
	// once asks each node one time only.
	once bool
	// inTurn never asks two nodes at a time, for a request that has no id to make a duplicate harmless.
	inTurn bool
	// readOnly requests have no outcome to doubt.
	readOnly bool
	// wait is nil unless the request may queue, and extraTime is how long this attempt may.
	wait      *wait
	extraTime time.Duration
}

func get(path string) request { return request{method: http.MethodGet, path: path, readOnly: true} }

func post[Body any](path, id string, body Body) request {
	return request{method: http.MethodPost, path: path, contentType: "application/json", body: encode(body), id: id}
}

func encode[Body any](body Body) []byte {
	encoded, err := json.Marshal(body)
	if err != nil {
		panic(err) // wire's requests hold only strings, integers and booleans
	}
	return encoded
}

// attempt is how asking one node ended.
type attempt[Reply any] struct {
	node  int
	reply Reply
	err   error
	// decided means that the cluster granted or refused, so that no other node need be asked.
	decided bool
	// lost means that the request may have had its effect, or may have it yet.
	lost bool
	// queued means that a running node kept it for longer than any answer takes.
	queued bool
	// untrusted means that the node has no certificate that the client accepts, which waiting will not mend.
	untrusted bool
}

func ask[Reply any](ctx context.Context, c *Client, node int, req request) attempt[Reply] {
	a := attempt[Reply]{node: node}
	began := c.clock.Now()
	status, body, err := c.roundTrip(ctx, c.nodes[node], req)
	a.queued = req.wait != nil && ctx.Err() == nil && c.clock.Now().Sub(began) > attemptTimeout
	switch {
	case err != nil:
		a.fail(err)
	case status == http.StatusOK && decode(body, &a.reply):
		a.decided = true
	default:
		a.readProblem(c.nodes[node], status, body)
	}
	return a
}

// fail takes in the lack of a reply.
func (a *attempt[Reply]) fail(err error) {
	failed, isNetwork := errors.AsType[*net.OpError](err)
	a.untrusted = errors.As(err, new(*tls.CertificateVerificationError)) || errors.Is(err, http.ErrSchemeMismatch)
	a.err, a.lost = err, !a.untrusted && (!isNetwork || failed.Op != "dial")
}

// readProblem takes in a reply that is not the one hoped for.
func (a *attempt[Reply]) readProblem(node string, status int, body []byte) {
	problem := new(wire.Problem)
	if json.Unmarshal(body, problem) != nil || problem.Code == "" || problem.Status != status {
		a.err = fmt.Errorf("%s answered %d, but not as a Quorate node does: %.80q", node, status, body)
		a.lost = true
		return
	}
	a.err = problem
	if problem.Code != wire.NoQuorum && problem.Code != wire.NodeBusy && problem.Code != wire.BodyTimeout {
		a.lost = status >= http.StatusInternalServerError
		a.decided = !a.lost
	}
}

// decode reports whether body is a Reply. Some other server's 200 must never pass for a grant.
func decode[Reply any](body []byte, into *Reply) bool {
	if json.Unmarshal(body, into) != nil {
		return false
	}
	reservation, isReservation := any(into).(*wire.Reservation)
	return !isReservation || reservation.State != ""
}

func (c *Client) roundTrip(ctx context.Context, node string, req request) (status int, body []byte, err error) {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout+req.extraTime)
	defer cancel()
	response, err := c.open(ctx, node, req)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	read := bytes.NewBuffer(make([]byte, 0, min(max(0, response.ContentLength), maxPresizedBytes)+bytes.MinRead))
	if _, err = read.ReadFrom(io.LimitReader(response.Body, maxReplyBytes)); err != nil {
		return 0, nil, fmt.Errorf("reading the reply of %s: %w", node, err)
	}
	return response.StatusCode, read.Bytes(), nil
}

// open returns once the reply's headers have come.
func (c *Client) open(ctx context.Context, node string, req request) (*http.Response, error) {
	outgoing, err := http.NewRequestWithContext(ctx, req.method, node+req.path, bytes.NewReader(req.body))
	if err != nil {
		return nil, err
	}
	outgoing.Header = c.header.Clone()
	if req.contentType != "" {
		outgoing.Header.Set("Content-Type", req.contentType)
	}
	return c.http.Do(outgoing)
}
