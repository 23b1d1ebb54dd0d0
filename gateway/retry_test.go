package gateway

import (
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/quorate/quorate/provider/mock"
	"github.com/quorate/quorate/quota"
)

func TestARouteFailsOverFromOpenAIToAzure(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		fault      mock.Script
		more, want string
	}{
		"rate limit":           {mock.Script{Fail: mock.Limited}, "", "a:error_reply b:ok"},
		"server error":         {mock.Script{Fail: mock.ServerError, Gzip: true}, streamed, "a:error_reply b:ok"},
		"no credit":            {mock.Script{Fail: mock.NoCredit}, "", "a:error_reply b:ok"},
		"bad key":              {mock.Script{Fail: mock.BadKey}, "", "a:error_reply b:ok"},
		"error as first event": {mock.Script{ErrorEvent: mock.Limited, SplitSeed: 3}, streamed, "a:error_reply b:ok"},
		"half a reply":         {mock.Script{Cut: true}, "", "a:connection b:ok"},
		"empty stream":         {mock.Script{Cut: true}, streamed, "a:connection b:ok"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			azure := listen(t, mock.Azure)
			r := open(t, targets(listen(t, mock.OpenAI, c.fault).target("a"),
				azure.target("b", "deployment: real", "api_version: 2024-10-21"))+aThenB)
			a := r.ok(chatURL, chat("smart", `,"stream_options":null`+c.more), "Accept-Encoding", "gzip")
			x := azure.last()
			equal(t, x.Request.Path+"?"+x.Request.Query, "/openai/deployments/real/chat/completions?api-version=2024-10-21")
			equal(t, x.Request.Header.Get("Api-Key")+x.Request.Header.Get("Authorization"), providerKey)
			equal(t, a.header.Get(targetHeader)+a.header.Get("Retry-After"), "b")
			equal(t, strings.HasPrefix(string(x.Reply.Body), strings.TrimSuffix(a.body, doneChunk)), true)
			equal(t, r.history(), c.want)
			equal(t, int64(r.last().Usage.Cost), azure.Bill().NanoDollars)
		})
	}
}

func TestACallTriesEveryTierOfALongRouteOnce(t *testing.T) {
	t.Parallel()
	down, up := listen(t, mock.OpenAI, mock.Script{Fail: mock.ServerError}), listen(t, mock.OpenAI)
	r := open(t, targets(down.target("a"), down.target("b"), down.target("c"), down.target("d"), down.target("e"),
		up.target("f"))+"routes:\n  long: {tiers: [[a], [b], [c], [d], [e], [f]]}\n  dead: {tiers: [[a, b, c, d, e]]}\n")
	equal(t, r.ok(chatURL, chat("long", "")).header.Get(targetHeader), "f")
	equal(t, down.Stats().Failed, 5)
	equal(t, r.post(chatURL, chat("dead", "")).status, http.StatusInternalServerError)
	equal(t, down.Stats().Failed, 10)
}

func TestAProviderThatCannotBeReachedCostsNothing(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() { // It keeps its port, and fails every TLS handshake.
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_ = conn.Close()
		}
	}()
	r := open(t, targets(targetAt("a", "openai", "https://"+listener.Addr().String(), "breaker: {failures: 2}"),
		listen(t, mock.Azure).target("b"))+aThenB)
	r.expectRefusal(r.post(chatURL, chat("a", ""), "Quorate-Wait-Ms", "0"),
		http.StatusBadGateway, "upstream_failed", "cannot be reached")
	r.ok(chatURL, chat("smart", ""))
	r.ok(chatURL, chat("smart", "")) // The breaker has opened.
	equal(t, r.history(), "a:released a:released b:ok b:ok")
}

func TestAFailedStreamThatStaysOpenDoesNotDelayTheNextAttempt(t *testing.T) {
	t.Parallel()
	url := serveWith(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = io.WriteString(w, `data: {"error":{"type":"server_error","message":"Sorry"}}`+"\n\n")
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	})
	r := open(t, targets(targetAt("a", "openai", url), listen(t, mock.Azure).target("b"))+aThenB)
	r.ok(chatURL, chat("smart", streamed))
	equal(t, r.history(), "a:error_reply b:ok")
}

func TestALoneTargetIsTriedAgainAfterAWait(t *testing.T) {
	t.Parallel()
	u := listen(t, mock.Anthropic, mock.Script{ErrorEvent: mock.Overloaded}, mock.Script{})
	r := open(t, targets(u.target("a")))
	a := r.ok(messagesURL, chat("a", `,"max_tokens":99`+streamed))
	equal(t, a.body, string(u.last().Reply.Body))
	equal(t, r.history(), "a:error_reply a:ok")
}

func TestAnErrorAfterContentIsClassifiedAndPassedOnButNeverRetried(t *testing.T) {
	t.Parallel()
	u := listen(t, mock.OpenAI, mock.Script{ErrorEvent: mock.NoCredit, After: 2, SplitSeed: 5})
	spare := listen(t, mock.Azure)
	r := open(t, targets(u.target("a"), spare.target("b"))+aThenB)
	a := r.ok(chatURL, chat("smart", streamed))
	equal(t, a.body, string(u.last().Reply.Body))
	contains(t, a.body, "insufficient_quota")
	equal(t, r.history(), "a:connection")
	equal(t, spare.calls(), 0)
	r.expectRefusal(r.post(chatURL, chat("a", ""), "Quorate-Wait-Ms", "0"),
		http.StatusTooManyRequests, "provider_unavailable", "credit")
}

func TestAReplyWithoutContentIsHeldOnlyForAWhile(t *testing.T) {
	t.Parallel()
	const preamble = "event: response.created\ndata: {}\n\n"
	const failure = "event: error\ndata: " + `{"error":{"code":"rate_limit_exceeded"}}` + "\n\n"
	seen := make(chan struct{})
	url := serveWith(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = io.WriteString(w, preamble)
		if r.Header.Get("Delay") != "" {
			w.(http.Flusher).Flush()
			select {
			case <-seen:
			case <-r.Context().Done():
			}
		}
		_, _ = io.WriteString(w, failure)
	})
	spare := listen(t, mock.Azure)
	r := open(t, targets(targetAt("a", "openai", url), spare.target("b"), targetAt("c", "openai", url))+
		"routes: {quick: {tiers: [[a], [b]]}, slow: {tiers: [[c], [b]]}}")
	a := r.ok(responsesURL, respond("quick", `,"input":"hi"`+streamed))
	equal(t, a.body, string(spare.last().Reply.Body))
	equal(t, r.history(), "a:error_reply b:ok")

	response := r.begin(http.MethodPost, responsesURL, respond("slow", `,"input":"hi"`+streamed), "Delay", "yes")
	defer response.Body.Close()
	close(seen)
	body, err := io.ReadAll(response.Body)
	check(t, err)
	equal(t, string(body), preamble+failure)
	equal(t, r.history(), "a:error_reply b:ok c:error_reply")
}

func TestTheCallersOwnMistakeIsPassedOnAsItCame(t *testing.T) {
	t.Parallel()
	u := listen(t, mock.OpenAI, mock.Script{Fail: mock.Invalid, Gzip: true})
	r := open(t, targets(u.target("a"), listen(t, mock.Azure).target("b"))+aThenB)
	a := r.post(chatURL, chat("smart", ""), "Accept-Encoding", "gzip")
	equal(t, a.status, http.StatusBadRequest)
	equal(t, a.body, string(u.last().Reply.Body))
	equal(t, r.history(), "a:error_reply")
	equal(t, *r.last().Usage, quota.Usage{Failure: quota.ErrorReply})
}

func TestACallWaitsItsTurnByDefault(t *testing.T) {
	t.Parallel()
	u := listen(t, mock.OpenAI)
	r := open(t, targets(u.target("a", "limits: {concurrency: 1}")))
	ahead := r.submit(quota.Op{Verb: quota.Reserve, Request: &quota.Request{Agent: "other", Route: "a", Start: true}})
	status := make(chan int, 1)
	go func() {
		defer close(status)
		status <- r.post(chatURL, chat("a", "")).status
	}()
	eventually(t, "the call queues", func() bool { return r.queued() == 1 })
	equal(t, u.calls(), 0)
	r.submit(notSent(ahead.ID))
	equal(t, <-status, http.StatusOK)
}
