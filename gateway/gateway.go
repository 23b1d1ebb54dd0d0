package gateway

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/node/inflight"
	"github.com/quorate/quorate/node/scratch"
	"github.com/quorate/quorate/provider/registry"
)

// Config says how to run a gateway. Only Getenv and Logger have no default.
type Config struct {
	// Getenv reads the environment variables that hold providers' API keys.
	Getenv func(name string) string
	Logger *slog.Logger
	// MaxBodyBytes bounds one request's body. All the bodies in memory may together have bodiesInMemory times as much.
	MaxBodyBytes int64
	// CallerTimeout is how long a caller may take to send its body, or to accept one chunk of a reply.
	CallerTimeout time.Duration
	// Lease is the TTL of a running call's reservation, which the gateway renews. If the gateway dies, the ledger frees
	// the call's concurrency slot after this time, and marks its outcome unknown.
	Lease time.Duration
	// ReadOn is how long a stream is still read after its caller has hung up, to learn what the provider bills. InFlight
	// replaces it where the provider stops at a disconnect, so that only the output on its way is missing.
	ReadOn, InFlight time.Duration
	// CancelTimeout bounds the cancelling of a background response whose stream has ended early.
	CancelTimeout time.Duration
	// PingInterval is the silence after which the gateway pings a stream that has no pings of its own.
	PingInterval time.Duration
	// PollInterval is the shortest pause between two polls of a batch or a background response.
	PollInterval time.Duration
	// Dial connects to providers.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
}

const (
	defaultMaxBodyBytes  = 32 << 20 // No provider takes a larger request.
	defaultCallerTimeout = time.Minute
	defaultLease         = 30 * time.Second
	defaultReadOn        = 30 * time.Second
	defaultInFlight      = 250 * time.Millisecond
	defaultCancelTimeout = 10 * time.Second
	defaultPollInterval  = 5 * time.Second
	defaultPingInterval  = 15 * time.Second

	// maxCalls bounds the calls that wait or run on one node.
	maxCalls       = 20_000
	bodiesInMemory = 16
	// maxBodyWait bounds how long a call waits for the memory to read its body into.
	maxBodyWait = 10 * time.Second
)

// Gateway serves the paths of every format in the registry.
type Gateway struct {
	cfg       Config
	node      *node.Service
	forwarder *forwarder
	settler   *settler
	renewer   *renewer
	drainer   *drainer
	quirks    quirks
	poller    *poller

	bodies     *inflight.BodyPool
	calls      *semaphore.Weighted
	callsByKey *inflight.Slots
	spools     *scratch.Disk
	// warm loads the tokenizer at the first call, so that a node without gateway traffic saves that memory.
	warm sync.Once
}

// New returns a gateway that reserves and settles through service.
func New(service *node.Service, cfg Config) *Gateway {
	cfg.MaxBodyBytes = cmp.Or(cfg.MaxBodyBytes, defaultMaxBodyBytes)
	cfg.CallerTimeout = cmp.Or(cfg.CallerTimeout, defaultCallerTimeout)
	cfg.Lease = cmp.Or(cfg.Lease, defaultLease)
	cfg.ReadOn = cmp.Or(cfg.ReadOn, defaultReadOn)
	cfg.InFlight = cmp.Or(cfg.InFlight, defaultInFlight)
	cfg.CancelTimeout = cmp.Or(cfg.CancelTimeout, defaultCancelTimeout)
	cfg.PingInterval = cmp.Or(cfg.PingInterval, defaultPingInterval)
	cfg.PollInterval = cmp.Or(cfg.PollInterval, defaultPollInterval)
	largest := int(cfg.MaxBodyBytes) + 1
	g := &Gateway{
		cfg: cfg, node: service, forwarder: newForwarder(cfg, service.Auth.HoldsOwnSecret),
		settler: newSettler(service, cfg.Logger), renewer: newRenewer(service, cfg.Lease), drainer: newDrainer(),
		calls: semaphore.NewWeighted(maxCalls), callsByKey: inflight.NewSlots(maxCalls), quirks: newQuirks(),
		spools: newSpoolDisk(service.TempDir),
		bodies: &inflight.BodyPool{
			Size: bodiesInMemory * largest, KeySize: (bodiesInMemory - 3) * largest, Copies: 1,
			WaitTimeout: min(maxBodyWait, cfg.CallerTimeout/2),
		},
	}
	g.poller = newPoller(g)
	return g
}

// Before returns a handler that serves the gateway's paths, and passes all others to next.
func (g *Gateway) Before(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		op, ok := registry.Route(r.Method, registry.Qualify(r.URL, r.Header))
		if !ok {
			next.ServeHTTP(w, r)
			return
		}
		caller := &downstream{w: w, r: r, timeout: g.cfg.CallerTimeout}
		c := &call{gateway: g, caller: caller, op: op, arrived: time.Now()}
		if !g.drainer.enter() {
			caller.discardBody(g.cfg.MaxBodyBytes)
			c.writeError(stopping("did not send the call"))
			return
		}
		defer g.drainer.leave()
		err := c.serve()
		// The server still has an error or the reply's end to write, to a caller that may not be reading.
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(g.cfg.CallerTimeout))
		if err != nil {
			c.writeError(err)
		}
	})
}

// Drain refuses new calls, and waits for those under way. It cancels the ones that are left when ctx ends. If ctx has
// no deadline, it also cancels each call after its target's max_call.
func (g *Gateway) Drain(ctx context.Context) {
	_, hasDeadline := ctx.Deadline()
	if running := g.drainer.start(time.Now(), !hasDeadline); running > 0 {
		g.cfg.Logger.Info("waiting for the gateway's calls to finish", "calls", running)
	}
	g.drainer.await(ctx)
	g.drainer.expire()
}

// Close waits for the calls under way and their settles, until ctx ends. It saves uncommitted settles to disk.
func (g *Gateway) Close(ctx context.Context) {
	g.drainer.start(time.Now(), false)
	g.drainer.await(ctx)
	g.drainer.expire() // A call whose caller has hung up does not end with the server's connections.
	g.poller.close()
	g.renewer.close()
	g.settler.close(ctx)
	g.forwarder.transport.CloseIdleConnections()
}

// sleep reports false if ctx ends before the time has passed.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// errDrained cancels an attempt that a stopping node can wait for no longer.
var errDrained = errors.New("the node is stopping")

// drainer counts the calls under way, and cancels them when the node stops.
type drainer struct {
	// begun ends when the node stops taking calls, and expired when it gives up on those that are left.
	begun, expired context.Context
	begin, expire  context.CancelFunc

	mu      sync.Mutex
	begunAt time.Time
	// byMaxCall cancels each attempt once its target's max_call has passed since begunAt.
	byMaxCall bool
	running   int
	// idle is closed once the drain has begun and no call is running.
	idle chan struct{}
}

func newDrainer() *drainer {
	d := &drainer{idle: make(chan struct{})}
	d.begun, d.begin = context.WithCancel(context.Background())
	d.expired, d.expire = context.WithCancel(context.Background())
	return d
}

// enter counts a call until leave, or reports false if the node is stopping.
func (d *drainer) enter() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.begun.Err() != nil {
		return false
	}
	d.running++
	return true
}

func (d *drainer) leave() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.running--
	if d.running == 0 && d.begun.Err() != nil {
		close(d.idle)
	}
}

// start lets no more calls enter, and returns how many are under way.
func (d *drainer) start(now time.Time, byMaxCall bool) (running int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.begun.Err() == nil {
		d.begunAt, d.byMaxCall = now, byMaxCall
		d.begin()
		if d.running == 0 {
			close(d.idle)
		}
	}
	return d.running
}

func (d *drainer) await(ctx context.Context) {
	select {
	case <-d.idle:
	case <-ctx.Done():
	}
}

// watch calls cancel when the drain expires or, with byMaxCall, maxCall after it began. ctx must end with the attempt.
func (d *drainer) watch(ctx context.Context, cancel context.CancelCauseFunc, maxCall time.Duration) (stop func() bool) {
	return context.AfterFunc(d.begun, func() {
		var timeout <-chan time.Time
		if d.byMaxCall {
			timeout = time.After(time.Until(d.begunAt.Add(maxCall)))
		}
		select {
		case <-timeout:
		case <-d.expired.Done():
		case <-ctx.Done():
		}
		cancel(errDrained)
	})
}
