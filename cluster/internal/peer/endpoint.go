// Package peer owns the peer port. It hands out only connections whose other end
// has named its cluster and itself, and is the node that the dialler meant. Given
// secrets, it also has both ends prove one, and encrypts all that they say.
//
// Call Listen, then Serve once. Close ends every connection, in either direction,
// and waits for the handlers.
package peer

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quorate/quorate/cluster/internal/quiet"
	"github.com/quorate/quorate/cluster/internal/secret"
	"github.com/quorate/quorate/cluster/internal/wire"
)

const (
	maxInbound      = 512
	readBufferBytes = 32 << 10
	acceptRetry     = 50 * time.Millisecond
)

// A DialFunc opens a TCP connection.
type DialFunc func(ctx context.Context, address string) (net.Conn, error)

// Config describes the local node. Its functions are asked again as the node runs.
type Config struct {
	Address string
	// Self may change, because a fresh node gains its cluster id while it runs.
	Self func() Identity
	Dial DialFunc
	// Secrets returns the cluster secrets: the first speaks, and any is accepted. With nil, connections are plain.
	Secrets func() []string
	// Timeout is how long a handshake may take.
	Timeout func() time.Duration
	// Missing returns the member with this id or name if it does not answer, and otherwise nil.
	// MetOtherCluster is told what that returned on a node of another cluster. Both may be nil.
	Missing         func(idOrName string) *Member
	MetOtherCluster func(clusterID string, missing Member)
	Log             *quiet.Logger
}

// An Endpoint is one node's end of all its peer connections.
type Endpoint struct {
	cfg      Config
	listener net.Listener
	ring     *secret.Ring // nil without secrets
	log      *quiet.Logger

	ctx      context.Context // ends at Close
	cancel   context.CancelFunc
	handlers sync.WaitGroup

	sought atomic.Pointer[Search]

	mu        sync.Mutex
	renewable map[string]*Conn // incoming connections, by binding
}

// Listen binds the address.
func Listen(cfg Config) (*Endpoint, error) {
	ring, err := secret.NewRing(cfg.Secrets)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", cfg.Address)
	if err != nil {
		cancel()
		return nil, fmt.Errorf("listen for peers: %w", err)
	}
	return &Endpoint{
		cfg: cfg, listener: listener, ring: ring, log: cfg.Log,
		ctx: ctx, cancel: cancel, renewable: make(map[string]*Conn),
	}, nil
}

// Addr is the bound address.
func (e *Endpoint) Addr() string {
	return e.listener.Addr().String()
}

// Serve starts accepting. Each connection that passes the handshake goes to
// handle on a goroutine of its own, and is closed when handle returns.
func (e *Endpoint) Serve(handle func(*Conn) error) {
	inbound := make(chan struct{}, maxInbound)
	e.handlers.Go(func() {
		for e.ctx.Err() == nil {
			raw, err := e.listener.Accept()
			if errors.Is(err, net.ErrClosed) {
				return
			}
			if err != nil {
				e.log.Warn("", "cannot accept peer connections", "error", err)
				time.Sleep(acceptRetry)
				continue
			}
			select {
			case inbound <- struct{}{}:
				e.handlers.Go(func() {
					defer func() { <-inbound }()
					e.serve(e.adopt(raw), handle)
				})
			default:
				e.log.Warn("", "turned a peer away: too many connections", "limit", maxInbound)
				_ = raw.Close()
			}
		}
	})
}

func (e *Endpoint) serve(conn *Conn, handle func(*Conn) error) {
	defer conn.Drop()
	h, err := e.answer(conn)
	if from := conn.Remote; errors.Is(err, ErrRefused) && from.ClusterID != "" && from.NodeID != conn.Local.NodeID {
		e.sought.Store(&Search{By: from.Name, At: time.Now()})
	}
	if err = explainTLS(err); err == nil && h.Renews == "" {
		if e.ring != nil {
			go e.guard(conn)
		}
		err = handle(conn)
	}
	host, _, _ := net.SplitHostPort(conn.RemoteAddr().String())
	switch {
	case errors.Is(err, ErrRefused):
		e.log.Warn(cmp.Or(conn.Remote.NodeID, host), "turned a peer away", "peer", conn.Remote.Name, "from", host, "why", err)
		conn.linger(e.cfg.Timeout())
	case errors.Is(err, wire.ErrMalformed):
		e.log.Warn(host, "dropped a connection to the peer port", "from", host, "why", err)
	}
}

// A Search is a member of some cluster, looking at this address for a node that is not here.
type Search struct {
	By string
	At time.Time
}

// LastSearch returns the zero Search if there has been none.
func (e *Endpoint) LastSearch() Search { return *cmp.Or(e.sought.Load(), &Search{}) }

// Dial connects to the node with this id, and to no other that holds its address.
func (e *Endpoint) Dial(ctx context.Context, stream Stream, nodeID, address string) (*Conn, error) {
	h := hello{To: nodeID, Stream: stream}
	if stream == Calls {
		h.Missing = e.missing(nodeID)
	}
	conn, err := e.connect(ctx, h, address)
	if err == nil && e.ring != nil {
		go e.guard(conn)
		go e.keepRenewed(conn, address)
	}
	return conn, err
}

func (e *Endpoint) connect(ctx context.Context, h hello, address string) (*Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, e.cfg.Timeout())
	defer cancel()
	defer context.AfterFunc(e.ctx, cancel)()
	raw, err := e.cfg.Dial(ctx, address)
	if err != nil {
		return nil, err
	}
	conn := e.adopt(raw)
	if err := explainTLS(e.greet(conn, h)); err != nil {
		conn.Drop()
		if errors.Is(err, ErrRefused) || errors.Is(err, wire.ErrMalformed) {
			e.log.Warn(h.To, "a peer turned this node away", "address", address, "why", err)
		}
		return nil, err
	}
	return conn, nil
}

// Close may be called more than once.
func (e *Endpoint) Close() {
	e.cancel()
	_ = e.listener.Close()
	e.handlers.Wait()
}

func (e *Endpoint) adopt(raw net.Conn) *Conn {
	ctx, cancel := context.WithCancel(e.ctx)
	context.AfterFunc(ctx, func() { _ = raw.Close() })
	return &Conn{Conn: raw, raw: raw, reader: bufio.NewReaderSize(raw, readBufferBytes), ctx: ctx, cancel: cancel}
}

// A Conn carries frames. One goroutine may read while another writes.
type Conn struct {
	net.Conn
	Stream Stream
	Local  Identity // as it was at the handshake
	Remote Identity

	raw    net.Conn // beneath TLS
	reader *bufio.Reader
	ctx    context.Context // ends at Drop
	cancel context.CancelFunc

	// Only under TLS.
	binding string
	proof   atomic.Pointer[proof]
}

// ReadFrame returns the next frame's body. A timeout of zero waits for ever.
func (c *Conn) ReadFrame(limitBytes int, timeout time.Duration) ([]byte, error) {
	var deadline time.Time
	if timeout > 0 {
		deadline = time.Now().Add(timeout)
	}
	if err := c.SetReadDeadline(deadline); err != nil {
		return nil, err
	}
	return wire.ReadFrame(c.reader, limitBytes)
}

// WriteFrame sends body as one frame.
func (c *Conn) WriteFrame(body []byte, timeout time.Duration) error {
	return c.Send(wire.AppendFrame(nil, body), timeout)
}

// Send writes bytes that are framed already.
func (c *Conn) Send(frames []byte, timeout time.Duration) error {
	if err := c.SetWriteDeadline(time.Now().Add(timeout)); err != nil {
		return err
	}
	_, err := c.Write(frames)
	return err
}

// Drop closes the connection. It may be called more than once.
func (c *Conn) Drop() {
	c.cancel()
	_ = c.raw.Close() // TLS would wait for room to say goodbye.
}

// linger waits for a refused caller to hang up. Closing with its bytes unread
// would reset the connection, and might lose the reason on the way.
func (c *Conn) linger(timeout time.Duration) {
	if c.raw.SetReadDeadline(time.Now().Add(timeout)) == nil {
		_, _ = io.CopyN(io.Discard, c.raw, readBufferBytes)
	}
}
