package workload

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/quorate/quorate/chaos/internal/history"
)

const (
	// requestTimeout outlasts the 3 s in which a node without a quorum must answer.
	requestTimeout = 3500 * time.Millisecond
	retryPace      = 150 * time.Millisecond
	// quietFor is how long a door may go without answering anyone before clients prefer others.
	quietFor = 200 * time.Millisecond
)

// client sends one request at a time, and records each.
type client struct {
	*Workload
	number int
	lane   string
	// agent is whose key it sends now, if not anybody's.
	agent string
	// ownKey, if set, is sent whatever the lane and the agent.
	ownKey string
	// pace is the mean pause between requests.
	pace  time.Duration
	rand  *rand.Rand
	rec   *history.Recorder
	conns map[*door]*conn
	ids   int
}

func (c *client) chance(percent int) bool { return c.rand.IntN(100) < percent }

func (c *client) between(low, high int64) int64 { return low + c.rand.Int64N(high-low+1) }

func (c *client) within(s span) int64 { return c.between(s.low, s.high) }

func oneOf[T any](c *client, choices ...T) T { return choices[c.rand.IntN(len(choices))] }

// anySession returns one of a few that all the clients of a lane share.
func (c *client) anySession() string { return fmt.Sprintf("%s-session-%d", c.lane, c.rand.IntN(4)) }

func (c *client) newID() string {
	c.ids++
	return fmt.Sprintf("%s-%d-%d", c.lane, c.number, c.ids)
}

// pause waits for mean on average, and reports whether the run goes on.
func (c *client) pause(ctx context.Context, mean time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(time.Duration(c.between(0, int64(2*mean)))):
	}
	return ctx.Err() == nil
}

// anyDoor prefers doors that answer, or else one frozen node would soon hold every client.
func (c *client) anyDoor() *door {
	doors := c.openDoors()
	first := c.rand.IntN(len(doors))
	for i := range doors {
		if d := doors[(first+i)%len(doors)]; !c.isQuiet(d) {
			return d
		}
	}
	return doors[first]
}

func (c *client) isQuiet(d *door) bool {
	return c.rec.Now()-history.Time(d.answeredAt.Load()) > quietFor
}

// insist sends a request, and again on other doors until it is answered. It returns the last
// attempt, and whether any may have had an effect that the client has not heard of.
//
// Half of the requests that certainly had no effect are dropped, so that a trace of one would show.
func (c *client) insist(ctx context.Context, first *door, request history.Op) (op history.Op, inDoubt bool) {
	ample := requestTimeout + request.Wait()
	patience := ample
	switch {
	case c.chance(3):
		patience = time.Duration(c.between(100, 2000)) * time.Microsecond // hangs up
	case request.WaitMillis > 0 && c.chance(15):
		patience = time.Duration(c.between(1, request.WaitMillis)) * time.Millisecond // leaves the queue
	}
	op = c.send(ctx, first, request, patience)
	for retries := 0; !op.Answered(); retries++ {
		inDoubt = inDoubt || op.Outcome == history.Unknown
		hungUp := patience < ample
		if !inDoubt && c.chance(50) || !hungUp && !c.pause(ctx, retryPace) {
			break
		}
		patience = ample
		if retries == 0 {
			// Later retries are the same request, since each different one without an answer doubles the checker's search.
			request.Steps = slices.Clone(request.Steps)
			for i := range request.Steps {
				request.Steps[i].Request = c.predictAgain(request.Steps[i].Request)
			}
		}
		op = c.send(ctx, c.anyDoor(), request, patience)
	}
	return op, inDoubt
}

// send makes one attempt, and records it.
func (c *client) send(ctx context.Context, d *door, op history.Op, patience time.Duration) history.Op {
	op.Client, op.Lane, op.Node = c.number, c.lane, d.Name
	op.Steps = append([]history.Step(nil), op.Steps...)
	if c.conns[d] == nil {
		c.conns[d] = &conn{addr: d.Addr}
	}
	request := encode(op)
	op.Call = c.rec.Now()
	got, sent, err := c.conns[d].exchange(ctx, request, c.key(), patience)
	op.Return = c.rec.Now()
	switch {
	case err == nil:
		decode(&op, got)
	case sent:
		op.Outcome, op.Error = history.Unknown, err.Error()
	default:
		op.Outcome, op.Error = history.NoEffect, err.Error()
	}
	if op.Answered() {
		d.answeredAt.Store(int64(op.Return))
	}
	c.spending.note(op)
	c.rec.Add(op)
	return op
}

// aside returns a function that makes one attempt on a connection of its own, and so may run
// while the client goes on.
func (c *client) aside(d *door, request history.Op) func(context.Context) history.Op {
	once := *c
	once.conns = make(map[*door]*conn)
	return func(ctx context.Context) history.Op {
		defer once.close()
		return once.send(ctx, d, request, requestTimeout+request.Wait())
	}
}

func (c *client) close() {
	for _, conn := range c.conns {
		conn.close()
	}
}

// opOf returns a request of one step, or a plain batch of several.
func opOf(requests ...history.Request) history.Op {
	op := history.Op{Kind: history.KindBatch}
	for _, r := range requests {
		op.Steps = append(op.Steps, history.Step{Request: r})
	}
	if len(requests) == 1 {
		op.Kind = string(requests[0].Verb)
	}
	return op
}
