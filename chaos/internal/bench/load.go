package bench

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

const replyTimeout = 10 * time.Second

// caller is one connection. It writes requests by hand, because it shares the cores with what it
// measures, and a heavy client would hide the difference between two servers.
type caller struct {
	conn    net.Conn
	replies *bufio.Reader
	request []byte
}

func dial(addr string) (*caller, error) {
	conn, err := net.DialTimeout("tcp", addr, replyTimeout)
	if err != nil {
		return nil, err
	}
	return &caller{conn: conn, replies: bufio.NewReader(conn)}, nil
}

func (c *caller) reserve(route, id string) (status int, err error) {
	body := `{"id":"` + id + `","agent":"bench","route":"` + route + `","input_tokens":1200,"output_tokens":400,"start":true}`
	c.request = fmt.Appendf(c.request[:0],
		"POST /v1/reservations HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s", len(body), body)
	if err := c.conn.SetDeadline(time.Now().Add(replyTimeout)); err != nil {
		return 0, err
	}
	if _, err := c.conn.Write(c.request); err != nil {
		return 0, err
	}
	reply, err := http.ReadResponse(c.replies, nil)
	if err != nil {
		return 0, err
	}
	defer reply.Body.Close()
	_, err = io.Copy(io.Discard, reply.Body)
	return reply.StatusCode, err
}

func reserveOnce(addr, route, id string) (status int, err error) {
	c, err := dial(addr)
	if err != nil {
		return 0, err
	}
	defer c.conn.Close()
	return c.reserve(route, id)
}

// flood sends reserves in a closed loop, and returns how many a second were answered. Any answer
// other than want fails the measurement.
func (cfg Config) flood(ctx context.Context, addr, route string, want int) (float64, error) {
	var (
		answered atomic.Int64
		callers  sync.WaitGroup
	)
	errs := make([]error, cfg.Connections)
	began := time.Now()
	for i := range errs {
		callers.Go(func() {
			c, err := dial(addr)
			if errs[i] = err; err != nil {
				return
			}
			defer c.conn.Close()
			for n := 0; ctx.Err() == nil && time.Since(began) < cfg.Duration; n++ {
				if status, err := c.reserve(route, fmt.Sprint("call-", i, "-", n)); status != want || err != nil {
					errs[i] = unexpected(status, err)
					return
				}
				answered.Add(1)
			}
		})
	}
	callers.Wait()
	return float64(answered.Load()) / time.Since(began).Seconds(), cmp.Or(append(errs, ctx.Err())...)
}

func unexpected(status int, err error) error {
	return cmp.Or(err, errors.New("a reserve got the status "+http.StatusText(status)))
}
