package demo

import (
	"context"
	"maps"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/quorate/quorate/internal/mockprovider"
)

// A round is one playing of the load, against a provider of its own with all its quota unspent.
type round struct {
	provider *mockprovider.Provider
	began    time.Time

	mu      sync.Mutex
	tallies map[*agent]tally
}

// A tally is how one agent's calls have gone.
type tally struct {
	arrived, done, failed int
	// waits holds, for each call that has ended, how long it took to be sent for the last time.
	// A failed call counts until it was given up: leaving it out would reward giving up.
	waits []time.Duration
}

// A result is a round as of some instant.
type result struct {
	elapsed time.Duration
	stats   mockprovider.Stats
	tallies map[*agent]tally
}

// An incident befalls a round halfway through its arrivals, and says what happened.
type incident func(context.Context) (string, error)

// play returns once every call has ended. halfway may be nil.
func (d demo) play(ctx context.Context, send way, halfway incident) (result, error) {
	r := &round{provider: mockprovider.New(limits), began: time.Now(), tallies: map[*agent]tally{}}
	server := &http.Server{Handler: r.provider.ChatCompletions(), ReadHeaderTimeout: patience}
	url, err := serveOnLoopback(server)
	if err != nil {
		return result{}, err
	}
	defer server.Close()
	sdk := mockprovider.Client{URL: url, HTTP: &http.Client{Transport: &http.Transport{}}, Retries: d.Retries}
	defer sdk.HTTP.CloseIdleConnections()

	view := watch(d.out, d.Redraw, d.load, r.result)
	defer view.close()
	work, ctx := errgroup.WithContext(ctx)
	for _, j := range d.load {
		work.Go(func() error {
			if !sleep(ctx, time.Until(r.began.Add(j.arrives))) {
				return ctx.Err()
			}
			return r.call(ctx, send, sdk, j)
		})
	}
	if halfway != nil {
		work.Go(func() error {
			if !sleep(ctx, d.Duration/2) {
				return ctx.Err()
			}
			news, err := halfway(ctx)
			if err == nil {
				view.announce(news)
			}
			return err
		})
	}
	err = work.Wait()
	return r.result(), err
}

// call records how a job went. Its error is that of ctx: a failed call is a result.
func (r *round) call(ctx context.Context, send way, sdk mockprovider.Client, j job) error {
	arrived := time.Now()
	r.update(j.agent, func(t *tally) { t.arrived++ })
	patient, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	reply, err := send(patient, sdk, j)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	r.update(j.agent, func(t *tally) {
		if err != nil {
			t.failed++
			t.waits = append(t.waits, time.Since(arrived))
		} else {
			t.done++
			t.waits = append(t.waits, reply.Sent.Sub(arrived))
		}
	})
	return nil
}

func (r *round) update(a *agent, change func(*tally)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	t := r.tallies[a]
	change(&t)
	r.tallies[a] = t
}

func (r *round) result() result {
	r.mu.Lock()
	defer r.mu.Unlock()
	return result{time.Since(r.began), r.provider.Stats(), maps.Clone(r.tallies)}
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
