package gatewayload

import (
	"context"
	"crypto/rand"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/chaos/internal/history"
	"github.com/quorate/quorate/chaos/internal/model"
	"github.com/quorate/quorate/provider/mock"
)

// The gateway passes these on to the provider, as it does any header that it does not know.
const (
	callHeader  = "Chaos-Call"
	faultHeader = "Chaos-Fault"
)

// provider is the mock on loopback. It has no limits, and records a bill for each request.
type provider struct {
	listener net.Listener
	server   http.Server
	key      string
	mock     http.ServeMux
	batches  *batchProvider
	rec      *history.Recorder
	// onArrival maps a call's id to a context.CancelFunc, which is called when the mock has read the request.
	onArrival sync.Map
	// serving is read-locked by each request, because the mock may finish a call after its connection has gone.
	serving sync.RWMutex
}

// listen claims the provider's address, which the policy needs before the run's clock starts.
func listen() (*provider, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &provider{listener: listener, key: rand.Text()}
	// The timeout is long because a node may be frozen halfway through its headers.
	p.server.Handler, p.server.ReadHeaderTimeout = p, time.Hour
	price := model.GatewayPrice
	p.mock.Handle("/", p.handlerOf(mock.Config{
		Prices: mock.Prices{
			Input:  price.Input * mock.Dollar,
			Cached: price.CachedInput * mock.Dollar,
			Output: price.Output * mock.Dollar,
		},
	}))
	for _, target := range model.SpenderTargets {
		p.mock.Handle("/"+target.Name+"/", http.StripPrefix("/"+target.Name, p.handlerOf(greedyConfig(target))))
	}
	p.batches = newBatchProvider(p.key)
	p.mock.Handle("/"+model.BatchPool+"/", http.StripPrefix("/"+model.BatchPool, p.batches.handler()))
	return p, nil
}

func (p *provider) handlerOf(config mock.Config) http.Handler {
	config.Account, config.Observe = mock.NewAccount(p.key), p.record
	config.Script = func(r mock.Request) mock.Script {
		if leave, found := p.onArrival.Load(r.Header.Get(callHeader)); found {
			leave.(context.CancelFunc)()
		}
		return mock.Script{}
	}
	return mock.Handler(mock.New(config))
}

func (p *provider) serve(rec *history.Recorder) {
	p.rec = rec
	go func() { _ = p.server.Serve(p.listener) }() // It ends with close.
}

// ServeHTTP answers with the error that the request's fault header names, or else passes the request to the mock.
func (p *provider) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p.serving.RLock()
	defer p.serving.RUnlock()
	fault := faultNamed(r.Header.Get(faultHeader))
	if fault.status == 0 {
		p.mock.ServeHTTP(w, r)
		return
	}
	_, _ = io.Copy(io.Discard, r.Body)
	p.record(mock.Exchange{
		Request: mock.Request{Header: r.Header}, Reply: mock.Response{Status: fault.status}, Arrived: time.Now(),
	})
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(fault.status)
	_, _ = io.WriteString(w, fault.reply)
}

func (p *provider) record(x mock.Exchange) {
	p.rec.AddBill(history.Bill{
		Call: x.Request.Header.Get(callHeader), Arrived: p.rec.At(x.Arrived), At: p.rec.Now(),
		Status: x.Reply.Status, Whole: x.Whole,
		Input: x.Bill.Input, Cached: x.Bill.Cached, Output: x.Bill.Output, USD: wire.USD(x.Bill.NanoDollars),
	})
}

// close returns once every request that had arrived has its bill.
func (p *provider) close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = p.server.Shutdown(ctx) // It also waits for connections that have sent nothing, which have no bill.
	_ = p.server.Close()
	p.serving.Lock()
	defer p.serving.Unlock()
	_ = p.listener.Close()
}
