package gateway

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/provider/reader"
)

// A background response runs on at its provider when its stream ends, and anybody can fetch it later at no charge. So
// the gateway cancels one whose stream has ended without a count, and settles it from what the provider then says.

const (
	// A response that is still running after its cancel is asked for again, up to maxCancelRounds times in all.
	maxCancelRounds = 5
	firstCancelWait = 100 * time.Millisecond
	// A node that can wait no longer for its calls still allows a cancel 1/lastCancelDivisor of Config.CancelTimeout.
	lastCancelDivisor = 20
	// maxResultBytes bounds what is read of a response. Its status must come within the first maxErrorBytes.
	maxResultBytes = 256 << 20
)

const failedStatus = "failed"

// endedStatuses are those of a response that will write no more.
var endedStatuses = []string{"completed", "incomplete", "cancelled", failedStatus}

// storedResponse is what a provider says about a response when it is cancelled or fetched.
type storedResponse struct {
	// status is empty if the provider did not answer with the response.
	status  string
	reading provider.Reading
}

func (s storedResponse) hasEnded() bool { return slices.Contains(endedStatuses, s.status) }

// isBackground reports whether the call is a background response. An API that stores no responses ignores the field.
func (m *meteredCall) isBackground() bool {
	return m.caller.outbound().Background && m.op.StateMember != ""
}

// stopBackground cancels the background response of an attempt that has ended, and completes its outcome.
func (g *Gateway) stopBackground(a *attempt) {
	result := &a.result
	id := result.reading.ResponseID
	wasRefused := id == "" && (result.hasOnlyError() || result.defect.Unanswered())
	if !result.connected || result.statesOutput() || wasRefused {
		return
	}
	var stored storedResponse
	if id != "" && id == url.PathEscape(id) && id != "." && id != ".." {
		ctx, cancel := context.WithTimeout(context.Background(), g.cfg.CancelTimeout)
		defer cancel()
		hurry := func() { time.AfterFunc(g.cfg.CancelTimeout/lastCancelDivisor, cancel) }
		defer context.AfterFunc(g.drainer.expired, hurry)()
		stored = a.cancelResponse(ctx, id)
	}

	switch {
	case !stored.hasEnded():
		a.log.Warn("cannot cancel a background response whose stream has ended; it is charged all that it may write",
			"agent", a.agent, "target", a.target.Name, "response", id)
		result.runsOn = true
	case stored.reading.Usage != nil:
		result.reading.Usage, result.reading.Details = stored.reading.Usage, stored.reading.Details
		result.reading.Cut, result.fetched = false, true
		result.runsOn = !result.statesOutput()
	default: // A response that failed before any output is an error like any other, and costs nothing.
		result.runsOn = stored.status != failedStatus || result.reading.OutputBytes > 0
	}
}

// cancelResponse returns the last that it could learn of a response. A cancel is safe to repeat, but is refused for a
// response that has ended by itself, and its answer may lack the usage. A fetch makes up for both.
func (a *attempt) cancelResponse(ctx context.Context, id string) (stored storedResponse) {
	path := a.op.Path + "/" + id
	for round := range maxCancelRounds {
		stored = a.askForResponse(ctx, http.MethodPost, path+"/cancel")
		if !stored.hasEnded() || stored.reading.Usage == nil {
			fetched := a.askForResponse(ctx, http.MethodGet, path)
			if fetched.hasEnded() {
				stored = fetched
			}
		}
		if stored.hasEnded() || round == maxCancelRounds-1 || !sleep(ctx, firstCancelWait<<round) {
			break
		}
	}
	return stored
}

// askForResponse sends a request about a stored response to the account that the attempt used.
func (a *attempt) askForResponse(ctx context.Context, method, path string) (stored storedResponse) {
	request, err := a.newRequest(ctx, method, provider.Operation{Format: a.op.Format, Path: path})
	if err != nil {
		return stored
	}
	request.Header.Del("Accept-Encoding")
	request.Header.Del("Idempotency-Key") // It belongs to the request that created the response.
	response, err := a.sender.send(a.op, request)
	if err != nil {
		return stored
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return stored
	}

	sent := a.sent
	sent.Expect = a.op.Expect(false, response.Header)
	reply := reader.New(sent, response.StatusCode, response.Header)
	start, _ := io.ReadAll(io.TeeReader(io.LimitReader(response.Body, maxErrorBytes), reply))
	_, _ = io.CopyN(reply, response.Body, maxResultBytes-maxErrorBytes)
	return storedResponse{status: gjson.GetBytes(start, "status").Str, reading: reply.Reading()}
}
