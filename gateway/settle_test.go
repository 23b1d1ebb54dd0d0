package gateway

import (
	"encoding/json"
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/quorate/quorate/provider/mock"
	"github.com/quorate/quorate/quota"
)

// These are what package provider assumes for a request's output, and for one without a ceiling.
const (
	usualOutput    = 500
	defaultCeiling = 4096
)

func TestACutStreamIsChargedTheLargerOfExpectedAndSeen(t *testing.T) {
	t.Parallel()
	r := open(t, targets(listen(t, mock.OpenAI).target("a"), listen(t, mock.Azure).target("b"))+aThenB)
	for chunks, want := range map[int64]int64{1: usualOutput, 6: 1200} { // A chunk has 200 tokens.
		a := r.ok(chatURL, chat("smart", `,"max_tokens":9000`+streamed),
			script(mock.Script{Output: 1600, Cut: true, After: chunks})...)
		contains(t, a.body, `"code":"upstream_failed"`)
		c := r.last()
		equal(t, [2]int64{c.Usage.InputTokens, c.Usage.OutputTokens}, [2]int64{c.Estimate.InputTokens, want})
	}
	cut := script(mock.Script{Cut: true, After: 1})
	contains(t, r.ok(responsesURL, respond("smart", `,"input":"hi"`+streamed), cut...).body,
		"\n\nevent: error\ndata: "+`{"type":"error","error":{"message":"quorate: `)
	a := r.post(responsesURL, `{"model":"smart","input":"hi","stream":true}`,
		append(script(mock.Script{Cut: true, After: 1, Gzip: true}), "Accept-Encoding", "gzip")...)
	contains(t, a.body, "event: error")
	equal(t, r.history(), "a:connection a:connection a:connection a:connection")
}

func TestAStreamWithoutABudgetIsCancelledAtAHangUpAndChargedWhatWasExpected(t *testing.T) {
	t.Parallel()
	u := listen(t, mock.Gemini, mock.Script{Stall: true, After: 1})
	r := openWith(t, 1, patient, targets(u.target("a")))
	r.hangUpWhen(ask{api: "gemini", route: "a", stream: true}, shows("the "))
	eventually(t, "the stream is cancelled", func() bool { return u.Stats().Cancelled == 1 })
	equal(t, r.history(), "a:cancelled")
	equal(t, r.last().Usage.OutputTokens, usualOutput)
}

func TestALongStreamKeepsItsLease(t *testing.T) {
	t.Parallel()
	const lease = 300 * time.Millisecond
	u := listen(t, mock.OpenAI, mock.Script{Stall: true, After: 1})
	r := openWith(t, 1, Config{Lease: lease}, targets(u.target("a")))
	response := r.begin(http.MethodPost, chatURL, chat("a", streamed))
	defer response.Body.Close()
	eventually(t, "the lease is renewed again and again", func() bool {
		c := r.reservations()[0]
		return c.State == quota.Started && c.ExpiresAt.Sub(c.GrantedAt).Duration() > 2*lease
	})
	u.Release()
	readUntil(t, response.Body, "[DONE]")
	equal(t, r.history(), "a:ok")
}

func TestAStreamOutlivesTheQuorumAndIsSettledWhenItReturns(t *testing.T) {
	t.Parallel()
	u := listen(t, mock.OpenAI, mock.Script{Stall: true, After: 1})
	r := openWith(t, 3, Config{}, targets(u.target("a")))
	response := r.begin(http.MethodPost, chatURL, chat("a", streamed))
	defer response.Body.Close()
	eventually(t, "the provider stalls", func() bool { return u.Stats().Stalled == 1 })
	check(t, errors.Join(r.nodes[1].Close(), r.nodes[2].Close()))
	u.Release()
	readUntil(t, response.Body, "[DONE]")

	// This takes as long to fail as the settle's first try, which began before it.
	a := r.post(chatURL, chat("a", ""), "Quorate-Wait-Ms", "0")
	r.expectRefusal(a, http.StatusServiceUnavailable, "no_quorum", "cannot get a commit")
	equal(t, a.header.Get("X-Should-Retry"), "true")
	r.start(r.configs[1])
	eventually(t, "the quorum is back", func() bool { return r.nodes[0].Ready(t.Context()) == nil })
	var charged quota.Money
	for _, c := range r.ended() {
		if c.Usage != nil {
			charged += c.Usage.Cost
		}
	}
	equal(t, int64(charged), u.Bill().NanoDollars)
	equal(t, u.calls(), 1)
}

func TestAModelOfUnknownLimitIsSentOneUnderABudget(t *testing.T) {
	forEachAPI(t, func(t *testing.T, api string) {
		u := listen(t, exchangeKinds[api].dialect)
		r := open(t, targets(u.target("a", budgetOf(100)), u.target("free")))
		for _, c := range []struct {
			request      ask
			sent, header string
		}{
			{ask{api: api, route: "a"}, "16384", "16384"},
			{ask{api: api, route: "a", limit: 50_000}, "50000", ""},
			{ask{api: api, route: "free", limit: 50_000}, "50000", ""},
		} {
			got, _ := r.served(c.request)
			equal(t, gjson.GetBytes(u.last().Request.Body, limitPaths[api]).Raw, c.sent)
			equal(t, got.header.Get(maxOutputHeader), c.header)
		}
	})
}

func TestOneRequestMayTakeOverAnEarlierReservation(t *testing.T) {
	t.Parallel()
	u := listen(t, mock.OpenAI, mock.Script{Stall: true, After: 1})
	r := open(t, targets(u.target("a", "limits: {rph: 1}")))
	request := &quota.Request{Agent: "default", Route: "a", OutputTokens: defaultCeiling}
	r.submit(quota.Op{Verb: quota.Reserve, ID: "mine", Request: request})
	mine := []string{reservationHeader, "mine"}
	r.expectRefusal(r.post(chatURL, chat("a", ""), append(mine, "Quorate-Agent", "other")...),
		http.StatusForbidden, "forbidden", "not that of")
	r.expectRefusal(r.send(ask{api: "gemini", route: "a"}, mine...), http.StatusBadRequest, "invalid", "gemini format")
	r.expectRefusal(r.post(chatURL, chat("a", ""), reservationHeader, "none"),
		http.StatusNotFound, "not_found", "no reservation")

	response := r.begin(http.MethodPost, chatURL, chat("a", streamed), mine...)
	defer response.Body.Close()
	r.expectRefusal(r.post(chatURL, chat("a", ""), mine...),
		http.StatusConflict, "wrong_state", "another call has spent it")
	eventually(t, "the provider stalls", func() bool { return u.Stats().Stalled == 1 })
	u.Release()
	readUntil(t, response.Body, "[DONE]")
	equal(t, r.history()+" "+r.last().ID, "a:ok mine")
	equal(t, int64(r.last().Usage.Cost), u.Bill().NanoDollars)
}

func TestARequestWithoutACeilingUsesNoMoreThanItsReservationHolds(t *testing.T) {
	t.Parallel()
	ceilings := make(chan int64, 1)
	url := serveWith(t, func(w http.ResponseWriter, r *http.Request) {
		var body struct {
			Ceiling int64 `json:"max_completion_tokens"`
		}
		_ = json.NewDecoder(r.Body).Decode(&body)
		ceilings <- body.Ceiling
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write([]byte(exchangeKinds["chat"].plain))
	})
	r := open(t, targets(targetAt("a", "openai", url)))
	callWith := func(id string, ceiling int64) (usedID string) {
		request := &quota.Request{Agent: "default", Route: "a", InputTokens: new(int64(50)), MaxOutputTokens: &ceiling}
		r.submit(quota.Op{Verb: quota.Reserve, ID: id, Request: request})
		return r.ok(chatURL, chat("a", ""), reservationHeader, id).header.Get(reservationHeader)
	}
	equal(t, callWith("large", 5000), "large")
	equal(t, <-ceilings, 5000)

	equal(t, callWith("small", 1) == "small", false)
	equal(t, r.last().Estimate.MaxOutputTokens, defaultCeiling)
}
