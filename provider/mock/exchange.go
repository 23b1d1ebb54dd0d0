package mock

import (
	"cmp"
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// An exchange is one HTTP request being served. It is billed and passed to Config.Observe before its last bytes are
// sent, so a test that has read the whole reply can check the bill at once.
type exchange struct {
	provider *Provider
	dialect  Dialect
	request  Request
	key      string
	script   Script
	writer   replyWriter
	call     *activeCall // nil until a call that counts against the limits has arrived
	arrived  time.Time
	whole    bool // as in Exchange

	background bool // the request is for a background response
}

func (p *Provider) newExchange(
	w http.ResponseWriter, r *http.Request, ofPath Dialect, body []byte, model string,
) *exchange {
	dialect := p.config.dialect(ofPath, r.URL.Path)
	return &exchange{
		provider: p, dialect: dialect, key: dialect.key(r), arrived: time.Now(),
		request: Request{r.Method, r.URL.Path, r.URL.RawQuery, r.Header.Clone(), body, model},
		writer:  replyWriter{to: w, keep: p.config.Observe != nil},
	}
}

func (x *exchange) readScript() (err error) {
	script := x.provider.config.Script
	if script != nil {
		x.script = script(x.request)
	}
	x.script, err = x.script.withHeaders(x.request.Header)
	return err
}

func (x *exchange) serve(ctx context.Context, q parsedRequest) {
	p, script := x.provider, x.script
	q, missing := x.resolveStored(q)
	call, err := x.plannedCall(q)
	if err != nil {
		p.countFailure()
		x.refuse(&refusal{kind: Invalid, reason: err.Error()}, headerState{})
		return
	}
	call.Key = x.key
	c := newCompletion(p.config, call, x.dialect, x.request.Model).forRequest(q, script)
	invalid := cmp.Or(missing, x.validate(q), q.checkOwner(p.config.Account))
	switch {
	case script.Fail != "":
		p.countFailure()
		x.refuse(&refusal{kind: script.Fail}, headerState{})
	case invalid != nil:
		p.countFailure()
		x.refuse(invalid, headerState{})
	case q.stream && script.ErrorEvent != "" && script.After == 0:
		p.countFailure()
		x.open(http.StatusOK, x.dialect.header(q.endpoint.encoder.streamType(), time.Now(), headerState{}))
		x.close(x.errorEvent(c, 0))
	case q.endpoint.free:
		x.serveFree(ctx, q.endpoint.encoder.plain(c))
	default:
		x.serveMetered(ctx, c)
	}
}

func (x *exchange) serveFree(ctx context.Context, body object) {
	failure, err := x.provider.arriveFree(ctx, x.key)
	switch {
	case err != nil:
		x.observe()
	case failure != "":
		x.refuse(&refusal{kind: failure}, headerState{})
	default:
		x.reply(Response{http.StatusOK, x.dialect.header(jsonType, time.Now(), headerState{}), encode(body)})
	}
}

func (x *exchange) serveMetered(ctx context.Context, c completion) {
	active, err := x.provider.arrive(ctx, c.Call)
	if err != nil {
		x.observe()
		return
	}
	x.call = active
	c.Call, c.cost = active.call, x.provider.config.cost(active.call)
	x.keepResponse(active, c)
	switch {
	case active.refusal != nil:
		x.refuse(active.refusal, active.atArrival)
	case c.Stream:
		x.stream(ctx, active, c)
	case x.background:
		x.replyQueued(active, c)
	default:
		x.plain(ctx, active, c)
	}
}

func (x *exchange) plain(ctx context.Context, active *activeCall, c completion) {
	if x.script.Stall && x.provider.stall(ctx) != nil {
		x.abandon(active, 0)
		return
	}
	if active.run(x.workContext(ctx, c.Call)) != nil {
		x.observe()
		return
	}
	response := Response{http.StatusOK, x.dialect.plainHeader(active), encode(c.request.endpoint.encoder.plain(c))}
	if !x.script.Cut {
		x.whole = ctx.Err() == nil
		x.reply(response)
		return
	}
	x.open(response.Status, response.Header)
	_ = x.writer.send(string(response.Body[:len(response.Body)/2])) // the connection is about to go anyway
	x.dropConnection()
}

func (x *exchange) stream(ctx context.Context, active *activeCall, c completion) {
	encoder := c.request.endpoint.encoder
	frames := encoder.stream(c)
	faultAt := framesBefore(frames, x.script.After)
	if sleep(ctx, active.call.Latency) != nil {
		x.abandon(active, x.generatedAtDisconnect(c.Call, 0, frames))
		return
	}
	active.beginReply()
	x.open(http.StatusOK, x.dialect.streamHeader(active, encoder))
	var generated int64
	for i, f := range frames {
		if i == faultAt && x.injectFault(ctx, active, c, i, generated) {
			return
		}
		callerLeft := f.outputSoFar > 0 && sleep(ctx, x.script.Gap) != nil
		if !callerLeft && i == len(frames)-1 {
			active.end(c.Output, false)
			x.whole = ctx.Err() == nil
			x.close(f.text)
			return
		}
		if ctx.Err() != nil || x.writer.send(f.text) != nil {
			x.abandon(active, x.generatedAtDisconnect(c.Call, generated, frames[i:]))
			return
		}
		generated = max(generated, f.outputSoFar)
	}
}

// framesBefore returns how many leading frames hold the first chunks pieces of content. If the stream has fewer pieces,
// it counts all frames but the last.
func framesBefore(frames []frame, chunks int64) int {
	for i, f := range frames {
		if chunks == 0 {
			return i
		}
		if f.outputSoFar > 0 {
			chunks--
		}
	}
	return len(frames) - 1
}

// injectFault injects the script's mid-stream fault, if it has one, and reports whether that ended the stream.
func (x *exchange) injectFault(ctx context.Context, active *activeCall, c completion, sent int, generated int64) bool {
	switch {
	case x.script.Stall && x.provider.stall(ctx) != nil:
		x.abandon(active, generated)
	case x.script.ErrorEvent != "":
		active.end(generated, false)
		x.close(x.errorEvent(c, sent))
	case x.script.Cut:
		active.end(generated, false)
		x.dropConnection()
	case x.script.EndEarly:
		active.end(generated, false)
		x.close("")
	default:
		return false
	}
	return true
}

func (x *exchange) errorEvent(c completion, sent int) string {
	reply := x.dialect.spec().encodeError(&refusal{kind: x.script.ErrorEvent, model: c.model, inStream: true})
	return c.request.endpoint.encoder.failure(c, reply, sent)
}

func (x *exchange) refuse(r *refusal, limits headerState) {
	response := x.dialect.refuse(r, x.request.Model, limits)
	if strings.HasSuffix(x.request.Path, ":streamRawPredict") && !gjson.GetBytes(response.Body, "type").Exists() {
		response.Body = []byte("[" + string(response.Body) + "]") // Google lists its own errors for a streaming method.
	}
	x.reply(response)
}

func (x *exchange) reply(response Response) {
	x.open(response.Status, response.Header)
	x.close(string(response.Body))
}

func (x *exchange) open(status int, header http.Header) {
	x.writer.open(status, header, x.script.Gzip && acceptsGzip(x.request.Header), x.script.SplitSeed)
}

func (x *exchange) close(last string) {
	x.writer.record(last)
	x.observe()
	x.writer.close(last)
}

func (x *exchange) dropConnection() {
	x.observe()
	panic(http.ErrAbortHandler) // how a handler asks net/http to drop the connection
}

func (x *exchange) abandon(active *activeCall, generated int64) {
	active.end(generated, true)
	x.observe()
}

func (x *exchange) observe() {
	observe := x.provider.config.Observe
	if observe == nil {
		return
	}
	seen := Exchange{Request: x.request, Reply: x.writer.sent, Arrived: x.arrived, Whole: x.whole}
	if x.call != nil {
		seen.Bill = x.call.bill
	}
	observe(seen)
}
