package client

import (
	"context"
	"net/url"
	"strconv"
	"strings"

	"github.com/quorate/quorate/api/wire"
)

// Start turns a reservation's holds into charges. Call it just before calling the provider.
// A call of an atomic batch takes its slot now, and may queue for it.
func (c *Client) Start(ctx context.Context, id string, req wire.StartRequest) (wire.Reservation, error) {
	op := beginOp(make([]byte, 0, opBufferBytes), wire.Start, id).end()
	reservation, _, err := c.takeStep(ctx, step{id: id, queues: true, waitMillis: req.WaitMillis}, op, func() request {
		return waiting(reservationPath(id)+"/start", id, req.WaitMillis, func(millis *int64) wire.StartRequest {
			return wire.StartRequest{WaitMillis: millis}
		})
	})
	return reservation, err
}

// Extend renews the lease of a started call. With req.InputTokens it also corrects the call's input
// at once, so that what was held for a cache miss returns to other calls before this one ends.
func (c *Client) Extend(ctx context.Context, id string, req wire.ExtendRequest) (wire.Reservation, error) {
	op := extendOp(make([]byte, 0, opBufferBytes), id, req)
	reservation, _, err := c.takeStep(ctx, step{id: id}, op, func() request { return post(reservationPath(id)+"/extend", id, req) })
	return reservation, err
}

// Settle replaces the estimate with what the call used, and returns its slot.
func (c *Client) Settle(ctx context.Context, id string, req wire.SettleRequest) (wire.Reservation, error) {
	op := settleOp(make([]byte, 0, opBufferBytes), id, &req)
	reservation, _, err := c.takeStep(ctx, step{id: id}, op, func() request { return post(reservationPath(id)+"/settle", id, req) })
	return reservation, err
}

// Release returns a reservation that was never started.
func (c *Client) Release(ctx context.Context, id string) (wire.Reservation, error) {
	op := beginOp(make([]byte, 0, opBufferBytes), wire.Release, id).end()
	reservation, _, err := c.takeStep(ctx, step{id: id}, op, func() request { return post(reservationPath(id)+"/release", id, struct{}{}) })
	return reservation, err
}

// Reservation reads one reservation.
func (c *Client) Reservation(ctx context.Context, id string) (wire.Reservation, error) {
	req := get(reservationPath(id))
	req.id = id
	return call[wire.Reservation](ctx, c, req)
}

// ReservationQuery selects a page of reservations. An empty field selects all. Agent may end in a star.
type ReservationQuery struct {
	States           []wire.State
	Agent, Pool, Run string
	// Cursor is the NextCursor of the page before.
	Cursor string
	// Limit is the size of a page, from 1 to 1,000. It defaults to 100.
	Limit int
}

// Reservations reads one page.
func (c *Client) Reservations(ctx context.Context, q ReservationQuery) (wire.ReservationPage, error) {
	states := make([]string, len(q.States))
	for i, state := range q.States {
		states[i] = string(state)
	}
	query := map[string]string{
		"state": strings.Join(states, ","), "agent": q.Agent, "pool": q.Pool, "run": q.Run, "cursor": q.Cursor,
	}
	if q.Limit != 0 {
		query["limit"] = strconv.Itoa(q.Limit)
	}
	return call[wire.ReservationPage](ctx, c, get(withQuery("/v1/reservations", query)))
}

func reservationPath(id string) string { return "/v1/reservations/" + url.PathEscape(id) }

// withQuery appends the parameters that are not empty.
func withQuery(path string, parameters map[string]string) string {
	query := url.Values{}
	for name, value := range parameters {
		if value != "" {
			query.Set(name, value)
		}
	}
	return strings.TrimSuffix(path+"?"+query.Encode(), "?")
}
