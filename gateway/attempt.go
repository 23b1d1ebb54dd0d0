package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptrace"
	"os"
	"sync/atomic"
	"time"

	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/provider/jsonedit"
	"github.com/quorate/quorate/provider/reader"
	"github.com/quorate/quorate/provider/translate"
	"github.com/quorate/quorate/quota"
)

// maxErrorBytes bounds what is passed on of a provider's error.
const maxErrorBytes = 1 << 20

var errSilent = errors.New("the provider is silent")

// attempt is one request to a provider, and its reply. It knows nothing of reservations or of retries.
type attempt struct {
	log    *slog.Logger
	caller *downstream
	agent  string

	target  *quota.Target
	sender  *sender
	key     string
	header  http.Header // the caller's, or those of its translation
	request *http.Request
	body    *jsonedit.Body
	op      provider.Operation
	stream  bool
	// translation is nil if the target speaks the caller's API. estimatedInput stands in for a count that comes late.
	translation    *translate.Translation
	estimatedInput int64
	// pingInterval is the silence after which the gateway pings a stream that has no pings of its own.
	pingInterval time.Duration
	// omitted names the hints of the request that the target is not sent.
	omitted []string
	// hideUsage says that the gateway has asked for the stream's usage, and the caller has not.
	hideUsage bool
	// anyShape says that the target may answer in a shape of its own.
	anyShape bool
	// sent is what the reader of the reply is told about the request.
	sent reader.Request
	// onData sees the bytes of a 2xx reply before the caller has them, and afterChunk runs after each chunk but the last.
	// Either may be nil.
	onData     func(r *reader.Reader, data []byte)
	afterChunk func(r *reader.Reader)
	// readOn is nil if the attempt ends when its caller hangs up.
	readOn *readOn
	// announcesCost says that a reply which is not streamed will be given its cost.
	announcesCost bool

	ctx       context.Context
	connected atomic.Bool
	result    outcome
}

type outcome struct {
	// failure is nil if the caller has had any of the reply.
	failure   *failure
	connected bool
	// reading has no class if the reply's headers never came.
	reading provider.Reading
	// interruption says why the reply broke off, and defect what was wrong with its body. whole marks a complete answer.
	interruption quota.Failure
	defect       provider.Defect
	whole        bool
	// streamed says that the reply is a stream, or was to be one. caughtUp says that all which the provider wrote of it
	// was read, before a disconnect stopped the provider.
	streamed, caughtUp bool
	// silence is how long a stream that was caught up with had then shown no new text.
	silence time.Duration
	// runsOn says that the provider may finish the call by itself, and bill all that it was allowed. fetched says that
	// the usage in reading comes from a later request.
	runsOn, fetched bool

	// ended is the writer of a reply that has come to its end, and that may still be held back. It is nil for any other.
	ended *replyWriter
	// abort says that only a broken connection can tell the caller that its reply is incomplete.
	abort bool
}

// finish gives the caller what is held back of its reply, with a cost unless that is empty. It breaks the caller's
// connection if it could otherwise take a part of a reply for the whole.
func (o *outcome) finish(cost string) {
	if o.ended != nil && o.ended.finish(cost) != nil || o.abort {
		panic(http.ErrAbortHandler)
	}
}

// run sends the request, and passes a 2xx reply on to the caller. Call finish on the outcome, for the last of it.
func (a *attempt) run(drainer *drainer) *outcome {
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(a.caller.r.Context()))
	defer cancel(nil)
	a.ctx = ctx
	maxCall := a.target.MaxCall.Duration()
	watchdog := time.AfterFunc(maxCall, func() { cancel(errSilent) })
	defer watchdog.Stop()
	defer drainer.watch(ctx, cancel, maxCall)()
	defer a.watchCaller(cancel)()

	a.result.streamed = a.stream
	a.result.failure = a.exchange(watchdog)
	if a.result.interruption == quota.Cancelled && errors.Is(context.Cause(ctx), errCaughtUp) {
		a.result.caughtUp, a.result.silence = true, time.Since(a.readOn.textAt)
	}
	if a.result.failure != nil && (a.caller.hasLeft() || a.result.runsOn) {
		a.result.failure.retry = noRetry
	}
	return &a.result
}

// watchCaller cancels the attempt when its caller hangs up or, if it has reached its provider, when a.readOn says so.
func (a *attempt) watchCaller(cancel context.CancelCauseFunc) (stop func() bool) {
	caller := a.caller.r.Context()
	if caller.Err() != nil {
		cancel(errCallerGone)
	}
	return context.AfterFunc(caller, func() {
		cause := errCallerGone
		if a.readOn != nil && a.connected.Load() {
			cause = a.readOn.wait(a.ctx)
		}
		cancel(cause)
	})
}

// exchange returns a failure only if the attempt went wrong before the caller had any of the reply.
func (a *attempt) exchange(watchdog *time.Timer) *failure {
	trace := &httptrace.ClientTrace{
		GetConn: func(string) { a.connected.Store(false) }, // It runs again if an idle connection has closed.
		GotConn: func(httptrace.GotConnInfo) { a.connected.Store(true) },
	}
	response, err := a.sender.send(a.op, a.request.WithContext(httptrace.WithClientTrace(a.ctx, trace)))
	a.body.Text = "" // The response keeps its request alive, which must not keep the prompt.
	a.result.connected = a.connected.Load()
	if err != nil {
		return a.interrupted(err)
	}
	defer response.Body.Close()

	a.sent.Provider = a.target.Provider
	a.sent.Expect = a.op.Expect(a.stream, response.Header)
	a.sent.Expect.AnyShape = a.anyShape
	if a.sent.Expect.Shape == nil && isEventStream(response.Header) {
		a.sent.Expect.Framing = provider.Events
	}
	replyReader := reader.New(a.sent, response.StatusCode, response.Header)
	if response.StatusCode/100 != 2 {
		return a.readError(response, replyReader)
	}
	failed := a.copyReply(response, replyReader, watchdog)
	a.result.streamed = a.sent.Expect.Framing.IsStream() && !replyReader.Misframed()
	// With a 202 in place of an answer, the provider has taken the work on, and will report it to nobody.
	a.result.runsOn = response.StatusCode == http.StatusAccepted && a.result.defect.Unanswered()
	return failed
}

// readError buffers a reply that is not a 2xx. The caller gets it if this attempt turns out to be the last.
func (a *attempt) readError(response *http.Response, replyReader *reader.Reader) *failure {
	source := newReplyBody(response, false)
	var body []byte
	for len(body) < maxErrorBytes {
		next, err := source.next()
		body = append(body, next.plain...)
		outOfMemory := !a.caller.countReply(cap(body)) && len(body) > smallReplyBytes
		if err != nil || outOfMemory {
			break
		}
	}
	_, _ = replyReader.Write(body)
	a.result.reading = replyReader.Reading()
	if response.StatusCode/100 == 3 { // If it were passed on, the SDK would send its key and its prompt there.
		const detail = "target %q answered with a redirect, which is never followed; check its base_url"
		return &failure{retry: retryElsewhere, cause: upstreamFailed(detail, a.target.Name)}
	}
	held := &heldReply{status: response.StatusCode, header: response.Header.Clone()}
	held.setPlainBody(body)
	a.translateError(held)
	return a.providerError(held)
}

// copyReply passes a 2xx reply on. It returns a failure only if the reply went wrong before the caller had any of it.
func (a *attempt) copyReply(response *http.Response, replyReader *reader.Reader, watchdog *time.Timer) *failure {
	c := &replyCopier{
		reader: replyReader, expected: a.sent.Expect, caller: a.caller, key: a.key,
		source: newReplyBody(response, a.sent.Expect.Framing == provider.Events), onData: a.onData,
		afterChunk: a.afterChunk, readOn: a.readOn, translator: a.newReplyTranslator(),
	}
	if !c.source.readable && c.isChecked() {
		a.result.reading = replyReader.Reading()
		return a.defective(provider.Unreadable, retryElsewhere)
	}
	c.begin(response, a.hideUsage, a.announcesCost)
	c.pinger = startPinger(c.out, a.pingInterval, a.pingOf(c))
	endErr := c.copy(watchdog, a.target.MaxCall.Duration())
	c.pinger.stop()

	held := c.out.stopTimer()
	if errors.Is(c.out.err, errCallerStalled) {
		a.log.Warn("cut off a caller that had stopped reading", "agent", a.agent, "target", a.target.Name, "for",
			a.caller.timeout)
	}
	a.result.reading = replyReader.Reading()
	hasError := a.result.reading.Class != provider.OK
	var failed *failure
	switch {
	case hasError && held != nil && (c.isChecked() || c.events != nil || errors.Is(endErr, io.EOF)):
		if c.hidesError() {
			a.restoreErrorStatus(held, c.start)
		}
		return a.providerError(held)
	case hasError && c.hidesError():
		failed = &failure{cause: a.reportedError()}
	case !hasError && c.translator != nil && c.translator.err != nil:
		failed = a.untranslatable(c)
	case !hasError && c.defect != provider.NoDefect: // With an error, an incomplete body is no defect.
		failed = a.defective(c.defect, retryLater)
	case hasError && errors.Is(endErr, errDefect), c.isWhole(endErr):
		a.result.ended, a.result.whole = c.out, !hasError
		a.result.abort = c.events == nil && !errors.Is(endErr, io.EOF)
		return nil
	default:
		failed = a.interrupted(endErr)
	}
	if held != nil {
		return failed
	}
	// The caller has had a part of the reply. A stream of events can still tell it why the rest is missing.
	a.result.abort = c.events == nil || a.caller.hasLeft() ||
		c.out.writeEvent(c.errorEvent(a.op, formatError(problemOf(a.log, failed.cause)))) != nil
	return nil
}

// restoreErrorStatus turns a 2xx that holds an error into an error reply, since SDKs would return it as a result.
func (a *attempt) restoreErrorStatus(held *heldReply, body []byte) {
	if !json.Valid(body) {
		body = a.op.Format.ErrorBody(formatError(a.reportedError()))
	}
	held.status = a.result.reading.Class.Status()
	held.header.Set("Content-Type", "application/json")
	held.setPlainBody(body)
	a.translateError(held)
}

// reportedError returns a gateway error to send in place of a provider's error that the SDK would not recognize.
func (a *attempt) reportedError() *wire.Problem {
	class := a.result.reading.Class
	status := class.Status()
	if class == provider.Auth {
		status = http.StatusBadGateway // It is not the caller's key that was refused.
	}
	return newProblem(status, failedCode, "the reply of target %q reports an error of the class %s", a.target.Name, class)
}

// providerError wraps a provider's error reply as a failure, with the key redacted, and decides where to retry.
func (a *attempt) providerError(held *heldReply) *failure {
	f := &failure{reply: held.withoutKey(a.key), reading: a.result.reading}
	switch {
	case f.reading.Isolated:
	case f.reading.Retryable():
		f.retry = retryLater
	case f.reading.Class == provider.QuotaExhausted:
		f.retry = retryElsewhere
	case f.reading.Class == provider.Auth:
		// The reply may quote a part of the key, and would suggest that the caller's own key was refused.
		const detail = "the provider has refused the key of target %q with status %d; the operator must replace it"
		return &failure{
			retry: retryElsewhere, reading: f.reading, cause: upstreamFailed(detail, a.target.Name, held.status),
		}
	}
	return f
}

func (a *attempt) defective(defect provider.Defect, retry retryClass) *failure {
	a.result.defect = defect
	if defect.Lasting() {
		retry = retryElsewhere
	}
	return &failure{retry: retry, cause: upstreamFailed("the reply of target %q %s", a.target.Name, defect)}
}

// interrupted records in a.result why the reply never came or broke off.
func (a *attempt) interrupted(err error) *failure {
	name := a.target.Name
	a.result.interruption = quota.Cancelled
	switch cause := context.Cause(a.ctx); {
	case errors.Is(cause, errCallerGone), errors.Is(cause, errCaughtUp):
		return &failure{cause: cause}
	case errors.Is(cause, errDrained):
		a.log.Warn("cutting a call off, because this node is stopping", "agent", a.agent, "target", name)
		return &failure{cause: stopping("could wait no longer for the reply")}
	case errors.Is(cause, errSilent):
		a.result.interruption = quota.Timeout
		return &failure{retry: retryLater, cause: newProblem(http.StatusGatewayTimeout, timeoutCode,
			"target %q has sent nothing for its max_call of %v", name, a.target.MaxCall.Duration())}
	}
	a.result.interruption = quota.Connection
	cause := upstreamFailed("target %q cannot be reached: %v", name, err)
	if a.result.connected {
		cause = upstreamFailed("the connection to target %q broke: %v", name, safeText(err))
	}
	return &failure{retry: retryLater, cause: cause}
}

// safeText describes a broken connection without the error's own text, which may quote what the provider sent.
func safeText(err error) string {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return "it was closed early"
	}
	if system, ok := errors.AsType[*os.SyscallError](err); ok {
		return system.Err.Error()
	}
	return "its reply could not be read"
}
