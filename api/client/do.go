package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/quorate/quorate/api/wire"
)

const (
	// renewalsPerLease lets one renewal fail, and the next still arrive in time.
	renewalsPerLease = 3
	minRenewalGap    = 10 * time.Millisecond
	settleTimeout    = 10 * time.Second
)

// Do reserves and starts one call, runs work while it keeps the lease alive, and settles however
// work ends, also if it panics or ctx is cancelled. The settle can take 10 s beyond the end of ctx.
//
// work calls the provider that the reservation names, and returns the usage that it saw. If its
// error is a cancel, a timeout or a broken connection, Do reports that failure unless work named one.
// For the provider's error reply, work returns its [Excerpt] as the Response, and the settled
// reservation's Outcome says whether and when to try again.
//
// If the provider states the input before the reply ends, work may pass that on with [Client.Extend].
//
// Do returns the settled reservation and the error of work. If the settle fails, it returns the
// reservation as it was granted, and that error too. If the reserve fails, work is not run.
func (c *Client) Do(
	ctx context.Context,
	req wire.ReserveRequest,
	work func(context.Context, wire.Reservation) (wire.SettleRequest, error),
) (reservation wire.Reservation, err error) {
	req.Start = true
	if reservation, err = c.Reserve(ctx, req); err != nil {
		return reservation, err
	}

	// The lease lasts for as long as work does, even work that is slow to notice a cancel.
	detached := context.WithoutCancel(ctx)
	stopRenewing := c.keepAlive(detached, reservation, nil)
	report := wire.SettleRequest{Failure: wire.Cancelled} // stands if work never returns
	defer func() {
		stopRenewing()
		settled, settleErr := c.finish(detached, reservation.ID, report)
		if settled.ID != "" {
			reservation = settled
		}
		if settleErr != nil {
			err = errors.Join(err, fmt.Errorf("settling %s: %w", reservation.ID, settleErr))
		}
	}()

	if ctx.Err() != nil {
		report.Failure = wire.NotSent
		return reservation, ctx.Err()
	}
	report, err = work(ctx, reservation)
	if report.Failure == "" {
		report.Failure = failureOf(err)
	}
	return reservation, err
}

// keepAlive renews a lease until the reservation ends or stop is called. It sends a correction at once.
func (c *Client) keepAlive(ctx context.Context, reservation wire.Reservation, corrections <-chan wire.ExtendRequest) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var renewer sync.WaitGroup
	renewer.Go(func() {
		for {
			lease := time.Duration(reservation.ExpiresInMillis) * time.Millisecond
			var extend wire.ExtendRequest
			select {
			case extend = <-corrections:
			case <-c.clock.After(max(lease/renewalsPerLease, minRenewalGap)):
			case <-ctx.Done():
				return
			}
			renewed, err := c.Extend(ctx, reservation.ID, extend)
			if err == nil {
				reservation = renewed
			} else if problem, ok := errors.AsType[*wire.Problem](err); ok && !problem.Retryable && extend.InputTokens == nil {
				return // A refused correction, unlike this, says nothing of the lease.
			}
		}
	})
	return func() {
		cancel()
		renewer.Wait()
	}
}

// finish settles id. If the report is refused it settles at the estimate, so that a mistake in the
// counts does not keep the slot, and returns both the reservation and the refusal.
func (c *Client) finish(ctx context.Context, id string, report wire.SettleRequest) (wire.Reservation, error) {
	ctx, cancel := context.WithTimeout(ctx, settleTimeout)
	defer cancel()
	settled, err := c.settlePatiently(ctx, id, report)
	if problem, ok := errors.AsType[*wire.Problem](err); ok && (problem.Code == wire.Invalid || problem.Code == wire.BodyTooLarge) {
		settled, fallbackErr := c.settlePatiently(ctx, id, wire.SettleRequest{})
		return settled, errors.Join(err, fallbackErr)
	}
	return settled, err
}

// settlePatiently outwaits an overloaded leader, as nobody else can report what the call used.
func (c *Client) settlePatiently(ctx context.Context, id string, report wire.SettleRequest) (wire.Reservation, error) {
	lastStart := c.clock.Now().Add(c.retryFor)
	for {
		settled, err := c.Settle(ctx, id, report)
		if problem, ok := errors.AsType[*wire.Problem](err); !ok || problem.Code != wire.QueueFull || !c.clock.Now().Before(lastStart) {
			return settled, err
		}
		select {
		case <-c.clock.After(jittered(maxBackoff)):
		case <-ctx.Done():
			return settled, err
		}
	}
}

// failureOf returns the failure that err stands for, if it says that a reply was cut short.
func failureOf(err error) wire.Failure {
	network, isNetwork := errors.AsType[net.Error](err)
	switch {
	case errors.Is(err, context.Canceled):
		return wire.Cancelled
	case errors.Is(err, context.DeadlineExceeded), isNetwork && network.Timeout():
		return wire.Timeout
	case isNetwork, errors.Is(err, io.ErrUnexpectedEOF):
		return wire.Connection
	default:
		return ""
	}
}
