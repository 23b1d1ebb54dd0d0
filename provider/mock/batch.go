package mock

import (
	"cmp"
	"fmt"
	"math"
	"net/http"
	"slices"
	"time"

	"github.com/tidwall/gjson"
)

const (
	batchWindow = 24 * time.Hour
	// batchPercent is the part of the token prices that a batch costs. Fees for searches are not reduced.
	batchPercent = 50
)

// An outcome is how a line of a batch, or a whole batch, has ended. The values are Anthropic's words.
type outcome string

const (
	lineSucceeded outcome = "succeeded"
	lineErrored   outcome = "errored"
	lineCancelled outcome = "canceled"
	lineExpired   outcome = "expired"
)

// batchContent is the requests of a batch. Their bodies stay in a spool.
type batchContent struct {
	bodies *spool
	lines  []batchLine
}

type batchLine struct {
	customID     string
	offset, size int64
}

// A batch is a batch at either vendor. It does nothing until a test calls RunBatch, EndBatch or ExpireBatch. Its lines
// run from the last to the first, so their results are not in the order of the requests.
type batch struct {
	batchContent // without the lines that have ended
	id           string
	dialect      Dialect
	account      *Account
	models       router
	path         string      // of the endpoint that the lines call
	header       http.Header // of the request that made the batch, which scripts every line
	total        int

	created, cancelled, ended time.Time
	ending                    outcome // empty while the batch is open
	counts                    map[outcome]int
	bill                      Bill
	results                   *spool
	openAI                    openAIBatch
}

func (c *storeCall) newBatch(idPrefix, path string, content batchContent) *batch {
	b := &batch{
		batchContent: content, id: c.account.newStoredID(idPrefix), dialect: c.dialect, account: c.account,
		models: c.models, path: path, header: c.request.Header, total: len(content.lines), created: time.Now(),
		counts: map[outcome]int{}, results: &spool{},
	}
	c.store.batches.add(b.id, b)
	return b
}

// OpenBatches returns the ids of the batches that have not ended, oldest first.
func (a *Account) OpenBatches() []string {
	a.store.mu.Lock()
	defer a.store.mu.Unlock()
	return a.store.batches.idsWhere(func(b *batch) bool { return b.ending == "" })
}

// RunBatch runs and bills up to this many more lines of a batch, and leaves it open.
//
// Config.Script and Config.Observe see each line as a request to its endpoint, with the headers of the request that
// made the batch. A script's Fail makes the line fail at no cost. Neither may call the methods for stored objects.
func (a *Account) RunBatch(id string, lines int) error {
	return a.onOpenBatch(id, func(b *batch) error { return b.endLines(lines, b.runLine) })
}

// EndBatch runs the remaining lines of a batch as RunBatch does, and ends it. If its caller has asked to cancel it,
// the remaining lines are cancelled instead.
func (a *Account) EndBatch(id string) error {
	return a.onOpenBatch(id, func(b *batch) error {
		if !b.cancelled.IsZero() {
			return b.end(lineCancelled)
		}
		return cmp.Or(b.endLines(math.MaxInt, b.runLine), b.end(lineSucceeded))
	})
}

// ExpireBatch ends a batch as if its day were over. The lines that have run stay billed, and the others expire.
func (a *Account) ExpireBatch(id string) error {
	return a.onOpenBatch(id, func(b *batch) error { return b.end(lineExpired) })
}

// BatchBill returns what the lines of one batch have cost so far. It is zero for a batch that the account lacks.
func (a *Account) BatchBill(id string) Bill {
	a.store.mu.Lock()
	defer a.store.mu.Unlock()
	if b := a.store.batches.byID[id]; b != nil {
		return b.bill
	}
	return Bill{}
}

func (a *Account) onOpenBatch(id string, change func(*batch) error) error {
	a.store.mu.Lock()
	defer a.store.mu.Unlock()
	b := a.store.batches.byID[id]
	if b == nil || b.ending != "" {
		return fmt.Errorf("mock: the account has no open batch %q", id)
	}
	return change(b)
}

// A lineResult is how one line ended. Only a line that has run has a status and a body.
type lineResult struct {
	outcome outcome
	status  int
	body    object
}

// endLines ends up to count lines with the results that decide gives.
func (b *batch) endLines(count int, decide func(batchLine) lineResult) error {
	for range min(count, len(b.lines)) {
		line := b.lines[len(b.lines)-1]
		b.lines = b.lines[:len(b.lines)-1]
		result := decide(line)
		b.counts[result.outcome]++
		to := b.results
		var text object
		if b.dialect == Anthropic {
			text = anthropicResultLine(line, result)
		} else {
			to, text = b.openAIResultLine(line, result)
		}
		if _, err := to.Write(append(encode(text), '\n')); err != nil {
			return err
		}
	}
	return nil
}

// end ends the batch, and gives its remaining lines the same outcome.
func (b *batch) end(ending outcome) error {
	err := b.endLines(math.MaxInt, func(batchLine) lineResult { return lineResult{outcome: ending} })
	b.ending, b.ended, b.batchContent = ending, time.Now(), batchContent{}
	if b.dialect != Anthropic {
		b.publishFiles()
	}
	return err
}

func (s router) serving(model string) *Provider {
	found := slices.IndexFunc(s, func(p *Provider) bool { return cmp.Or(p.config.Model, model) == model })
	if found < 0 || model == "" {
		return nil
	}
	return s[found]
}

// runLine answers and bills one line. It counts against none of the limits on live calls.
func (b *batch) runLine(line batchLine) lineResult {
	failed := func(r *refusal) lineResult {
		reply := b.dialect.spec().encodeError(r)
		return lineResult{lineErrored, reply.status, reply.body}
	}
	raw := make([]byte, line.size)
	if _, err := b.bodies.reader().ReadAt(raw, line.offset); err != nil {
		return failed(&refusal{kind: ServerError, reason: err.Error()})
	}
	body := gjson.ParseBytes(raw)
	model := body.Get("model").Str
	p := b.models.serving(model)
	if p == nil {
		return failed(&refusal{kind: NotFound, reason: fmt.Sprintf("The model %q does not exist.", model)})
	}
	x := &exchange{
		provider: p, dialect: b.dialect, arrived: time.Now(), call: &activeCall{}, whole: true,
		request: Request{Method: http.MethodPost, Path: "/v1" + b.path, Header: b.header, Body: raw, Model: model},
	}
	reply, refused := b.answer(x, body)
	result := lineResult{lineSucceeded, http.StatusOK, reply}
	if refused != nil {
		result = failed(refused)
	}
	if p.config.Observe != nil {
		x.writer.sent = Response{Status: result.status, Body: encode(result.body)}
		x.observe()
	}
	return result
}

func (b *batch) answer(x *exchange, body gjson.Result) (object, *refusal) {
	p, e := x.provider, cmp.Or(openAIEndpoints[b.path], anthropicEndpoints["/v1/messages"])
	q, err := e.read(body)
	err = cmp.Or(err, x.readScript())
	switch {
	case err != nil:
		return nil, badRequest("%v", err)
	case q.stream || body.Get("background").Bool() || body.Get("speed").Str == "fast":
		return nil, badRequest("A request in a batch cannot be streamed, fast or in the background.")
	case x.script.Fail != "":
		return nil, &refusal{kind: x.script.Fail}
	}
	q, refused := b.account.store.withStoredInput(q)
	refused = cmp.Or(refused, x.validate(q), q.checkOwner(p.config.Account))
	if refused != nil {
		return nil, refused
	}
	call, err := x.plannedCall(q)
	if err != nil {
		return nil, badRequest("%v", err)
	}
	call.Tier = standardTier // whatever the line asks for
	// OpenAI lists no price for this model's cached input in a batch, so the mock gives it no hits there.
	if p.config.Model == GPT41 {
		call.Cached = 0
	}
	cost := p.config.atBatchPrices().cost(call)
	p.mu.Lock()
	p.bill.add(call, cost)
	p.mu.Unlock()
	p.config.Account.charge(call, cost)
	b.bill.add(call, cost)
	x.call.bill.add(call, cost)
	return e.encoder.plain(newCompletion(p.config, call, b.dialect, x.request.Model).forRequest(q, x.script)), nil
}

func (config Config) atBatchPrices() Config {
	config.Prices = config.Prices.Scaled(batchPercent)
	if config.Listing == nil {
		return config
	}
	l := *config.Listing
	l.Prices, l.LongPrices = l.Prices.Scaled(batchPercent), l.LongPrices.Scaled(batchPercent)
	config.Listing = &l
	return config
}

// onBatch returns a route's function that finds the batch in the path first.
func onBatch(serve func(*storeCall, *batch) (object, *refusal)) func(*storeCall) (object, *refusal) {
	return func(c *storeCall) (object, *refusal) {
		b := c.store.batches.byID[c.id()]
		if b == nil || !c.sees(b) {
			return nil, noSuch("batch", c.id())
		}
		return serve(c, b)
	}
}

func (c *storeCall) sees(b *batch) bool { return b.dialect.spec().format == c.dialect.spec().format }

func (c *storeCall) checkCredit() *refusal {
	if c.account.failure(c.key) == NoCredit {
		return &refusal{kind: NoCredit}
	}
	return nil
}
