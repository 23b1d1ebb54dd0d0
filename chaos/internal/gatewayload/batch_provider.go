package gatewayload

import (
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/chaos/internal/history"
	"github.com/quorate/quorate/chaos/internal/model"
	"github.com/quorate/quorate/provider/mock"
)

// batchProvider is the account that takes the batchers' batches. A batch there does nothing until end is called.
type batchProvider struct {
	account *mock.Account
	mu      sync.Mutex
	// taken holds the ids of the batches that each call has made, whether or not its caller was told.
	taken map[string][]string
}

func newBatchProvider(key string) *batchProvider {
	return &batchProvider{account: mock.NewAccount(key), taken: map[string][]string{}}
}

func (p *batchProvider) handler() http.Handler {
	var models []*mock.Provider
	for name, price := range model.BatchPrices {
		prices := mock.Prices{
			Input: price.Input * mock.Dollar, Cached: price.CachedInput * mock.Dollar, Output: price.Output * mock.Dollar,
		}
		models = append(models, mock.New(mock.Config{Model: name, Account: p.account, Prices: prices, Observe: p.observe}))
	}
	return mock.Handler(models...)
}

func (p *batchProvider) observe(x mock.Exchange) {
	id := gjson.GetBytes(x.Reply.Body, "id").Str
	if x.Request.Method == http.MethodPost && strings.HasSuffix(x.Request.Path, "/batches") && id != "" {
		p.mu.Lock()
		defer p.mu.Unlock()
		call := x.Request.Header.Get(callHeader)
		p.taken[call] = append(p.taken[call], id)
	}
}

func (p *batchProvider) idsOf(call string) []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.taken[call])
}

// end runs the batches of a call. With expire it runs only one request of each, and lets the others expire.
func (p *batchProvider) end(call string, expire bool) {
	for _, id := range p.idsOf(call) { // A batch that fails to end stays open, and is recorded as that.
		if !expire {
			_ = p.account.EndBatch(id)
			continue
		}
		_ = p.account.RunBatch(id, 1)
		_ = p.account.ExpireBatch(id)
	}
}

// recordOf returns what the provider has made of a call.
func (p *batchProvider) recordOf(call string) (taken []history.TakenBatch) {
	for _, id := range p.idsOf(call) {
		bill := p.account.BatchBill(id)
		taken = append(taken, history.TakenBatch{
			ID: id, Ended: !slices.Contains(p.account.OpenBatches(), id), Requests: bill.Calls,
			Input: bill.Input, Cached: bill.Cached, Output: bill.Output, USD: wire.USD(bill.NanoDollars),
		})
	}
	return taken
}
