package credentials

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/simplelru"

	"github.com/quorate/quorate/provider"
)

const (
	// maxSources bounds the credentials that are kept. Those used longest ago are dropped first.
	maxSources   = 1024
	fetchTimeout = 10 * time.Second
	// retryAfter is how long a failure is remembered, and the least time between two fetches from one source.
	retryAfter = 5 * time.Second
	// rereadAfter is how often credentials that never expire are read again, so that they can be rotated.
	rereadAfter = time.Minute
	// Credentials are not used in their last expiryMargin, in which they could expire on the way.
	expiryMargin = 10 * time.Second
)

var errTimeout = fmt.Errorf("its credentials did not come within %v", fetchTimeout)

// secret is what a cloud has handed out. Google's has only a token.
type secret struct {
	id, key, token string
	// expires is zero if the secret does not.
	expires time.Time
}

// identity names one secret.
type identity struct {
	Source
	scheme provider.Scheme
	region string
}

// cache holds the clouds' secrets. The libraries have caches of their own, but those remember no failure, so that each
// call would wait out the timeout, and they never read a rotated file again.
type cache struct {
	mu      sync.Mutex
	entries *simplelru.LRU
}

// entry is guarded by its cache's mutex.
type entry struct {
	fetch  func(context.Context) (secret, error)
	secret secret
	// err is that of the last fetch, which ended at fetchedAt. The next is due at refreshAt.
	err                  error
	fetchedAt, refreshAt time.Time
	// fetching is closed when the fetch under way ends. It is nil if there is none.
	fetching chan struct{}
}

func newCache() *cache {
	entries, _ := simplelru.NewLRU(maxSources, nil) // It fails only for a size below 1.
	return &cache{entries: entries}
}

func (e *entry) isUsable() bool {
	return e.secret != secret{} && (e.secret.expires.IsZero() || time.Until(e.secret.expires) > expiryMargin)
}

// get returns a secret, and a function to call if it is refused. A fetch that is due runs in the background, and one
// that fails does no harm while the old secret lasts. Without a usable secret, get waits for the fetch, unless the last
// one timed out: the call had better go elsewhere.
func (c *cache) get(
	ctx context.Context, id identity, fetch func(context.Context) (secret, error),
) (_ secret, refused func(), _ error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	found, _ := c.entries.Get(id)
	e, ok := found.(*entry)
	if !ok {
		e = &entry{fetch: fetch}
		c.entries.Add(id, e)
	}
	if !time.Now().Before(e.refreshAt) {
		c.refresh(e)
	}
	if done := e.fetching; done != nil && !e.isUsable() && !errors.Is(e.err, errTimeout) {
		c.mu.Unlock()
		select {
		case <-done:
		case <-ctx.Done():
		}
		c.mu.Lock()
	}
	switch {
	case e.isUsable():
		return e.secret, func() { c.refused(e) }, nil
	case ctx.Err() != nil:
		return secret{}, nil, ctx.Err()
	case e.err != nil:
		return secret{}, nil, e.err
	}
	return secret{}, nil, fmt.Errorf("the %s credentials have expired; check them, and this node's clock", id.scheme)
}

func (c *cache) refused(e *entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(e.fetchedAt) >= retryAfter {
		c.refresh(e)
	}
}

// refresh starts a fetch, unless one is under way. The caller holds the mutex.
func (c *cache) refresh(e *entry) {
	if e.fetching != nil {
		return
	}
	e.fetching = make(chan struct{})
	go func() {
		fresh, err := fetchInTime(e.fetch)
		c.mu.Lock()
		defer c.mu.Unlock()
		e.err, e.fetchedAt = err, time.Now()
		wait := retryAfter
		switch {
		case err != nil:
		case fresh.expires.IsZero():
			e.secret, wait = fresh, rereadAfter
		default:
			e.secret, wait = fresh, max(retryAfter, fresh.expires.Sub(e.fetchedAt)*3/4)
		}
		e.refreshAt = e.fetchedAt.Add(wait)
		close(e.fetching)
		e.fetching = nil
	}()
}

// fetchInTime returns within fetchTimeout, even if a library goes on for longer.
func fetchInTime(fetch func(context.Context) (secret, error)) (secret, error) {
	ctx, cancel := context.WithTimeout(context.Background(), fetchTimeout)
	defer cancel()
	var fresh secret
	done := make(chan error, 1)
	go func() {
		var err error
		fresh, err = fetch(ctx)
		done <- err
	}()
	select {
	case err := <-done:
		if ctx.Err() == nil {
			return fresh, err
		}
	case <-ctx.Done():
	}
	return secret{}, errTimeout
}

// describeNetwork says which server could not be reached. It returns "" if err is about something else.
func describeNetwork(err error) string {
	failed, ok := errors.AsType[*url.Error](err)
	if !ok {
		return ""
	}
	address, parseErr := url.Parse(failed.URL)
	if parseErr != nil {
		return ""
	}
	if _, isDNS := errors.AsType[*net.DNSError](err); isDNS {
		return "the name " + address.Hostname() + " cannot be resolved"
	}
	return address.Host + " cannot be reached"
}
