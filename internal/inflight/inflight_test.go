package inflight

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// begin starts a request on a connection of its own, which nothing is sent over.
func begin(l *Limits, key string, purpose Purpose) (*Request, error) {
	ctx := context.WithValue(context.Background(), connKey{}, &conn{limits: l})
	ctx, err := Begin(ctx, httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil), key, purpose)
	if err != nil {
		return nil, err
	}
	return Of(ctx), nil
}

func mustBegin(t *testing.T, l *Limits, key string) *Request {
	t.Helper()
	r, err := begin(l, key, Ordinary)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func untilBusy(l *Limits, key string, purpose Purpose) (n int) {
	for ; ; n++ {
		if _, err := begin(l, key, purpose); errors.As(err, new(*Busy)) {
			return n
		}
	}
}

func TestAKeyAtItsLimitCanStillEndCallsAndOthersAreServed(t *testing.T) {
	const each = connectionBytes + requestBytes + len("/")
	for name, c := range map[string]struct {
		limits           *Limits
		ordinary, ending int
	}{
		"memory":     {newLimits(800*each, 1<<20), 700, 100},
		"open files": {newLimits(1<<40, 1024), 605, 86},
	} {
		ordinary := untilBusy(c.limits, "flood", Ordinary)
		mustBegin(t, c.limits, "honest").End()
		if ending := untilBusy(c.limits, "flood", Ending); ordinary != c.ordinary || ending < c.ending-1 || ending > c.ending {
			t.Errorf("%s: the key got %d requests, and then %d that end calls", name, ordinary, ending)
		}
		if _, err := begin(c.limits, "honest", Ordinary); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestStalledBodiesLeaveRoomForOthers(t *testing.T) {
	const limit = 1 << 20
	for name, c := range map[string]struct {
		key, otherKey string
		sent, other   int
	}{
		"stated and unsent":         {"", "", 0, limit},
		"nearly whole, keys off":    {"", "", limit - 1, limit / 4},
		"nearly whole, another key": {"flood", "honest", limit - 1, limit},
	} {
		synctest.Test(t, func(t *testing.T) {
			l, pool := New(0, nil), &BodyPool{Size: 16 * (limit + 1), KeySize: 13 * (limit + 1), Copies: 1, Patience: time.Second}
			stalled, hangUp := io.Pipe()
			for range 40 {
				r := mustBegin(t, l, c.key)
				sent := io.MultiReader(strings.NewReader(strings.Repeat("x", c.sent)), stalled)
				go func() {
					defer r.End()
					_, _ = r.ReadBody(t.Context(), pool, Body{Reader: sent, Stated: limit, Limit: limit, Resume: func() {}})
				}()
				synctest.Wait()
			}
			r := mustBegin(t, l, c.otherKey)
			body := Body{Reader: strings.NewReader(strings.Repeat("y", c.other)), Stated: int64(c.other), Limit: limit, Resume: func() {}}
			if data, err := r.ReadBody(t.Context(), pool, body); len(data) != c.other || pool.Held() > pool.Size {
				t.Errorf("%s: another body got %d bytes and %v, with %d held", name, len(data), err, pool.Held())
			}
			r.End()
			_ = hangUp.Close()
			time.Sleep(time.Minute)
			if pool.Held() != 0 {
				t.Errorf("%s: %d bytes are still held", name, pool.Held())
			}
		})
	}
}

// slowReader lets other bodies take room between its reads.
type slowReader struct{ io.Reader }

func (s slowReader) Read(p []byte) (int, error) {
	time.Sleep(time.Millisecond)
	return s.Reader.Read(p)
}

func TestLargeBodiesTakeTurnsAndAllArrive(t *testing.T) {
	const size = 200_000
	for _, stated := range []int64{size, -1} {
		synctest.Test(t, func(t *testing.T) {
			l, pool := New(0, nil), &BodyPool{Size: 24 * size, KeySize: 12 * size, Copies: 3, Patience: time.Minute}
			var senders sync.WaitGroup
			for range 100 {
				r := mustBegin(t, l, "k")
				senders.Go(func() {
					defer r.End()
					body := Body{Reader: slowReader{strings.NewReader(strings.Repeat("x", size))}, Stated: stated, Limit: size, Resume: func() {}}
					if data, err := r.ReadBody(t.Context(), pool, body); len(data) != size || pool.Held() > pool.KeySize {
						t.Errorf("stated %d: got %d bytes and %v, with %d held", stated, len(data), err, pool.Held())
					}
				})
			}
			senders.Wait()
		})
	}
}

func TestAKeyRestsAfterCostlyWorkOnlyWhileOthersAreActive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := New(0, nil)
		l.pacers["flood"] = &pacer{turns: make(chan struct{}, 1)}
		twoTurns := func() time.Duration {
			began := time.Now()
			for range 2 {
				r := mustBegin(t, l, "flood")
				if err := r.TakeTurn(t.Context()); err != nil {
					t.Fatal(err)
				}
				time.Sleep(100 * time.Millisecond)
				r.End()
			}
			return time.Since(began)
		}
		alone := twoTurns()
		mustBegin(t, l, "honest")
		if beside := twoTurns(); alone != 200*time.Millisecond || beside != 500*time.Millisecond {
			t.Errorf("two turns took %v alone, and %v beside another key", alone, beside)
		}
		time.Sleep(time.Second)
	})
}

func TestOnlyAFloodOfRefusalsIsDelayed(t *testing.T) {
	var p pacer
	now := time.Now()
	for n := range 10_000 {
		delay := p.chargeRefusal(now, refusalGap)
		if delay > longestRefusalDelay || (delay > 0) != (n >= 200) {
			t.Fatalf("refusal %d is delayed by %v", n, delay)
		}
	}
	if delay := p.chargeRefusal(now.Add(time.Second), refusalGap); delay > 0 {
		t.Errorf("a second later, one is delayed by %v", delay)
	}
}

func TestConnectionsWithoutAKeyMakeWayForNewOnes(t *testing.T) {
	for name, sent := range map[string]string{"silent": "", "in long headers": "GET / HTTP/1.1\r\nX: " + strings.Repeat("x", 2000)} {
		t.Run(name, func(t *testing.T) {
			l := New(0, nil)
			if sent == "" {
				l.anonymous.size = 3
			}
			l.unfinished.size = 3 * len(sent) * memoryPerHeaderByte
			server := httptest.NewUnstartedServer(http.NotFoundHandler())
			server.Listener, server.Config.ConnState = l.Listen(server.Listener), ConnState
			server.Start()
			defer server.Close()

			closed := make(chan struct{}, 4)
			for range cap(closed) {
				c, err := net.Dial("tcp", server.Listener.Addr().String())
				if err != nil {
					t.Fatal(err)
				}
				defer c.Close()
				_, _ = io.WriteString(c, sent)
				go func() {
					_, _ = io.Copy(io.Discard, c)
					closed <- struct{}{}
				}()
			}
			select {
			case <-closed:
			case <-time.After(time.Minute):
				t.Fatal("no connection was closed")
			}
			response, err := server.Client().Get(server.URL)
			if err != nil {
				t.Fatal(err)
			}
			_ = response.Body.Close()
		})
	}
}

func TestSlotsThatAreReleasedCanBeTakenAgain(t *testing.T) {
	slots := NewSlots(2)
	if !slots.TryAcquire("a") || slots.TryAcquire("a") || !slots.TryAcquire("b") {
		t.Fatal("two keys did not get one each")
	}
	slots.Release("a")
	if !slots.TryAcquire("a") {
		t.Error("what was released cannot be taken again")
	}
}
