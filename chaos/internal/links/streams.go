package links

import (
	"bytes"
	"context"
	"errors"
	"net"
	"time"
)

const (
	pieceBytes = 32 << 10
	// piecesInTransit is a link's buffer. Past it the sender is held up, as by a full TCP window.
	piecesInTransit = 256
	maxNameBytes    = 64
)

type piece struct {
	data []byte
	due  time.Time
}

func (n *Network) frontStreams(name, front, node string, caller func(net.Conn) (string, error)) error {
	listener, err := net.Listen("tcp", front)
	if err != nil {
		return err
	}
	closeWith(n.ctx, listener)
	n.workers.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			n.workers.Go(func() { n.connect(conn, name, node, caller) })
		}
	})
	return nil
}

func (n *Network) connect(near net.Conn, name, node string, caller func(net.Conn) (string, error)) {
	ctx, hangUp := context.WithCancel(n.ctx)
	defer hangUp()
	closeWith(ctx, near)
	from, err := caller(near)
	if err != nil {
		return
	}
	far, err := new(net.Dialer).DialContext(ctx, "tcp", node)
	if err != nil {
		return
	}
	closeWith(ctx, far)
	n.workers.Go(func() {
		defer hangUp()
		n.carry(ctx, Link{From: name, To: from}, far, near)
	})
	n.carry(ctx, Link{From: from, To: name}, near, far)
}

// carry moves one direction of a connection until it ends. The end travels behind the last byte.
func (n *Network) carry(ctx context.Context, link Link, from, to net.Conn) {
	pieces := make(chan piece, piecesInTransit)
	n.workers.Go(func() {
		defer close(pieces)
		buf := make([]byte, pieceBytes)
		for {
			size, err := from.Read(buf)
			if err != nil {
				return
			}
			select {
			case pieces <- piece{data: bytes.Clone(buf[:size]), due: time.Now().Add(n.judge(link).delay)}:
			case <-ctx.Done():
				return
			}
		}
	})
	for p := range pieces {
		time.Sleep(time.Until(p.due))
		if !n.awaitOpen(ctx, link) {
			return
		}
		if n.resets(link) {
			for _, conn := range []net.Conn{from, to} {
				_ = conn.(*net.TCPConn).SetLinger(0) // Closing it now sends a reset.
			}
			return
		}
		if _, err := to.Write(p.data); err != nil {
			return
		}
	}
	n.awaitOpen(ctx, link)
}

// readName reads a byte at a time, so that it takes nothing that follows.
func readName(conn net.Conn) (string, error) {
	name := make([]byte, maxNameBytes)
	for i := range name {
		if _, err := conn.Read(name[i : i+1]); err != nil {
			return "", err
		}
		if name[i] == '\n' {
			return string(name[:i]), nil
		}
	}
	return "", errors.New("the connection does not begin with a name")
}
