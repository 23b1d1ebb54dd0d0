package gateway

import (
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/provider/mock"
	"github.com/quorate/quorate/quota"
)

var asOther = []string{"Quorate-Agent", "other"}

// upload stores a file that is not for a batch.
func (r *fixture) upload(v *vendor, content string, headers ...string) (id string) {
	r.Helper()
	purpose := map[bool]string{false: "user_data"}[v.dialect == mock.Anthropic]
	return idOf(r.ok(v.files, fileForm(content, purpose), asForm(headers)...))
}

// listed returns the ids of one page, and whether more follow.
func (r *fixture) listed(url string, headers ...string) string {
	r.Helper()
	page := r.get(url, headers...)
	equal(r.TB, page.status, http.StatusOK)
	return fmt.Sprint(gjson.Get(page.body, "data.#.id").Value(), gjson.Get(page.body, "has_more").Bool())
}

// countsTokens adds the path at which OpenAI counts tokens, which the mock lacks.
func (v *vendor) countsTokens() {
	v.on(http.MethodPost, "/input_tokens", func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		asJSON(`{"input_tokens":1}`).ServeHTTP(w, r)
	})
}

func pageOf(hasMore bool, ids ...string) string { return fmt.Sprint(ids, hasMore) }

func TestAFileBelongsToItsAgentAndItsAccount(t *testing.T) {
	forEachVendor(t, func(t *testing.T, dialect mock.Dialect) {
		a, b := newVendor(t, dialect), newVendor(t, dialect)
		r := open(t, targets(a.listed("a", `unmetered: ["/*"]`), b.listed("b", `unmetered: ["/*"]`))+aThenB)
		first, second := r.upload(a, "one"), r.upload(a, "two", storeHeader, "b")
		equal(t, fmt.Sprint(a.account.Files(), b.account.Files()), fmt.Sprint([]string{first}, []string{second}))
		r.expectRefusal(r.post(a.files, fileForm("x", ""), "Content-Type", form, storeHeader, "c"),
			http.StatusNotFound, "not_found", storeHeader)
		check(t, b.account.AllowDownload(second))
		equal(t, r.get(a.files+"/"+second+"/content").body, "two")

		call, count := responsesURL, responsesURL+"/input_tokens"
		a.countsTokens()
		b.countsTokens()
		naming := func(ids ...string) string {
			var content []object
			for _, id := range ids {
				content = append(content, object{"type": "input_file", "file_id": id})
			}
			return encode(object{"model": "smart", "input": []object{{"role": "user", "content": content}}})
		}
		if dialect == mock.Anthropic {
			call, count = messagesURL, messagesURL+"/count_tokens"
			naming = func(ids ...string) string {
				var content []object
				for _, id := range ids {
					content = append(content, object{"type": "document", "source": object{"type": "file", "file_id": id}})
				}
				messages := []object{{"role": "user", "content": content}}
				return encode(object{"model": "smart", "max_tokens": 9, "messages": messages})
			}
		}
		for _, url := range []string{call, count} {
			equal(t, r.ok(url, naming(second)).header.Get(targetHeader), "b")
			equal(t, r.ok(url, naming("file-of-the-operator")).header.Get(targetHeader), "a")
			r.expectRefusal(r.post(url, naming(first, second)), http.StatusBadRequest, "invalid", "another account")
		}
		stores := strings.Replace(a.files, "files", "vector_stores", 1)
		equal(t, r.post(stores, encode(object{"training_file": second})).header.Get(targetHeader), "b")

		before := a.requests.Load() + b.requests.Load()
		escaped := strings.Replace(naming(second), "file_id", `file\u005fid`, 1)
		for _, request := range [][3]string{
			{"GET", a.files + "/" + second}, {"GET", a.files + "/" + second + "/content"}, {"DELETE", a.files + "/" + second},
			{"HEAD", a.files + "/" + second}, {"POST", call, naming(second)}, {"POST", count, escaped},
			{"POST", stores, encode(object{"file_ids": []string{second}})}, {"GET", stores + "/vs_1/files/" + second},
			{"POST", stores, encode(object{"source": object{"id": second}})}, {"GET", stores + "?file=" + second},
		} {
			got := r.do(request[0], request[1], request[2], asOther...)
			equal(t, fmt.Sprint(request[:2], got.header.Get(errorHeader)), fmt.Sprint(request[:2], "not_found"))
		}
		equal(t, r.listed(a.files, asOther...), pageOf(false))
		equal(t, r.listed(strings.Replace(a.files, "files", "v1/Files", 1), asOther...), pageOf(false))
		equal(t, r.get(a.batches+"/"+second).header.Get(errorHeader), "not_found")
		equal(t, a.requests.Load()+b.requests.Load(), before)

		equal(t, r.do(http.MethodDelete, a.files+"/"+second, "").status, http.StatusOK)
		equal(t, len(b.account.Files()), 0)
		equal(t, r.listed(a.files), pageOf(false, first))
	})
}

func TestAListPagesThroughItsOwnersObjectsOnAllAccounts(t *testing.T) {
	forEachVendor(t, func(t *testing.T, dialect mock.Dialect) {
		a, b := newVendor(t, dialect), newVendor(t, dialect)
		r := open(t, targets(a.listed("a"), b.listed("b")))
		var ids []string
		for i := range 5 {
			ids = append(ids, r.upload(a, "mine", storeHeader, []string{"a", "b"}[i%2]))
			r.upload(a, "theirs", asOther...)
		}
		slices.Reverse(ids)
		after := map[mock.Dialect]string{mock.OpenAI: "&after=", mock.Anthropic: "&after_id="}[dialect]
		equal(t, r.listed(a.files), pageOf(false, ids...))
		equal(t, r.listed(a.files+"?limit=2"), pageOf(true, ids[:2]...))
		equal(t, r.listed(a.files+"?limit=2"+after+ids[2]), pageOf(false, ids[3:]...))
		r.expectRefusal(r.get(a.files+"?limit=0"), http.StatusBadRequest, "invalid", "limit")
		if dialect == mock.OpenAI {
			equal(t, r.listed(a.files+"?order=asc&limit=2"), pageOf(true, ids[4], ids[3]))
			equal(t, r.listed(a.files+"?purpose=vision"), pageOf(false))
		} else {
			next := gjson.Get(r.get(a.files+"?limit=2").body, "next_page").Str
			equal(t, r.listed(a.files+"?limit=2&page="+next), pageOf(true, ids[2:4]...))
			equal(t, r.listed(a.files+"?limit=2&before_id="+ids[3]), pageOf(true, ids[1:3]...))
			equal(t, r.listed(a.files+"?ids[]="+ids[1]), pageOf(false, ids[1]))
		}

		// The provider's own list is no help here, and it has lost the newest file.
		a.intercept.Store(new(func(w http.ResponseWriter, request *http.Request, provider http.Handler) {
			if strings.HasSuffix(request.URL.Path, "/files") || strings.HasSuffix(request.URL.Path, ids[0]) {
				http.NotFound(w, request)
				return
			}
			provider.ServeHTTP(w, request)
		}))
		equal(t, r.listed(a.files+"?limit=1"), pageOf(true, ids[1]))
		expiry := func() quota.Instant {
			object, _, err := r.nodes[0].Objects.Find(t.Context(), quota.Owner{Agent: defaultAgent}, ids[0])
			check(t, err)
			return object.ExpiresAt
		}
		equal(t, expiry() > 0, true)
		a.intercept.Store(nil)
		equal(t, r.listed(a.files+"?limit=1"), pageOf(true, ids[0]))
		equal(t, expiry(), 0)

		// A cursor that has been deleted begins the list again.
		equal(t, r.do(http.MethodDelete, a.files+"/"+ids[0], "").status, http.StatusOK)
		equal(t, r.do(http.MethodDelete, a.files+"/"+ids[1], "").status, http.StatusOK)
		equal(t, r.listed(a.files+"?limit=9"+after+ids[1]), pageOf(false, ids[2:]...))
	})
}

func TestAnIDThatQuorateHasNeverSeenPassesOnlyWhereThePolicyListsItsPath(t *testing.T) {
	t.Parallel()
	url, sent := failingOn(t, "", asJSON(`{"id":"msgbatch_1","results_url":"https://provider.example/r"}`).ServeHTTP)
	r := open(t, targets(targetAt("a", "anthropic", url, `unmetered: ["/messages/batches*"]`),
		targetAt("b", "mistral", url), targetAt("c", "mistral", url, `unmetered: ["/files*"]`))+
		"agents: {default: {}, bound: {routes: [c]}, plain: {routes: [b]}}")
	r.expectRefusal(r.get("/anthropic/v1/files/file_1"), http.StatusNotFound, "not_found", "has stored nothing")
	equal(t, sent.Load(), 0)
	link := gjson.Get(r.get(messagesURL+"/batches/msgbatch_1").body, "results_url").Str
	equal(t, link, r.urls[0]+messagesURL+"/batches/msgbatch_1/results")

	// Mistral has a batch API of its own, whose lines have no url.
	foreign := fileForm(`{"custom_id":"1","body":{"messages":[]}}`, "batch")
	equal(t, r.ok(filesURL, foreign, "Content-Type", form).header.Get(targetHeader), "c")
	equal(t, r.post(filesURL, foreign, "Content-Type", form, "Quorate-Agent", "bound").status, http.StatusBadRequest)
	r.expectRefusal(r.post(filesURL, fileForm("x", ""), "Content-Type", form, "Quorate-Agent", "plain"),
		http.StatusForbidden, "unmetered", "known to store")
}

func TestConversationsAndStoredResponsesBelongToAKeysAgentAndLabels(t *testing.T) {
	t.Parallel()
	a, b := newVendor(t, mock.OpenAI), newVendor(t, mock.OpenAI)
	r := openWithKeys(t, 1, Config{}, targets(a.listed("a"), b.listed("b"))+aThenB, "admin")
	b.countsTokens()
	keyOf := func(developer string) []string {
		labels, err := quota.NewLabels(map[string]string{"developer": developer})
		check(t, err)
		_, key, err := r.nodes[0].Admin.CreateKey(t.Context(), fsm.Key{Role: fsm.RoleAgent, Agent: "coder", Labels: labels})
		check(t, err)
		return asJSONBody([]string{"Authorization", "Bearer " + key})
	}
	ada, adaAgain, bob := keyOf("ada"), keyOf("ada"), keyOf("bob")

	id := idOf(r.ok("/openai/v1/conversations", "{}", append([]string{storeHeader, "b"}, ada...)...))
	conversation, within := "/openai/v1/conversations/"+id, respond("smart", `,"input":"hi","conversation":"`+id+`"`)
	first := r.ok(responsesURL, within, ada...)
	equal(t, first.header.Get(targetHeader), "b")
	response, followUp := responsesURL+"/"+idOf(first), respond("smart", `,"previous_response_id":"`+idOf(first)+`"`)
	for _, request := range [][3]string{
		{"GET", conversation}, {"GET", conversation + "/items"}, {"POST", conversation, `{"metadata":{}}`},
		{"POST", responsesURL, within}, {"POST", responsesURL, followUp},
		{"POST", responsesURL + "/input_tokens", followUp}, {"GET", response}, {"GET", response + "/input_items"},
		{"DELETE", response}, {"DELETE", conversation},
	} {
		refused := r.do(request[0], request[1], request[2], bob...)
		r.expectRefusal(refused, http.StatusNotFound, "not_found", "stored nothing")
		got := r.do(request[0], request[1], request[2], adaAgain...)
		equal(t, fmt.Sprint(request[:2], got.status, got.header.Get(targetHeader)), fmt.Sprint(request[:2], 200, "b"))
	}
	twice := respond("smart", `,"conversation":{"id":"","id":"`+id+`"}`)
	r.expectRefusal(r.post(responsesURL, twice, bob...), http.StatusBadRequest, "invalid", "in doubt")
	r.expectRefusal(r.tryBatch(b, []string{followUp}, bob[:2]...), http.StatusNotFound, "not_found", "stored nothing")
	r.expectRefusal(r.get(response, ada...), http.StatusNotFound, "not_found", "stored nothing")
	// The ledger has now forgotten the response's owner, which must not let anybody continue it.
	r.expectRefusal(r.do("POST", responsesURL, followUp, bob...), http.StatusNotFound, "not_found", "stored nothing")
	equal(t, a.requests.Load(), 0)
}

func TestALedgerOfVersion1PassesOnlyTheStoragePathsThatThePolicyLists(t *testing.T) {
	t.Parallel()
	v := newVendor(t, mock.OpenAI)
	r := open(t, targets(v.listed("a", `unmetered: ["/files*"]`)))
	old := r.configs[0]
	old.MaxVersion, old.Cluster.DataDir = 1, t.TempDir()
	r.nodes[0] = r.start(old)
	eventually(t, "the node is ready", func() bool { return r.nodes[0].Ready(t.Context()) == nil })
	r.serve(New(r.nodes[0], r.gateways[0].cfg))
	r.urls = r.urls[1:]

	equal(t, r.get(filesURL+"/"+r.upload(v, "Hello"), asOther...).status, http.StatusOK)
	r.expectRefusal(r.tryBatch(v, limited(v.model, 1)), http.StatusForbidden, "unmetered", "ledger version 2")
	r.expectRefusal(r.post(responsesURL, respond("a", `,"background":true`)),
		http.StatusForbidden, "unmetered", "background")
	response := idOf(r.ok(responsesURL, respond("a", `,"input":"hi"`)))
	equal(t, r.get(responsesURL+"/"+response).status, http.StatusOK)
	equal(t, r.history(), "a:ok")
}

// repeating is an endless reader of one text.
type repeating struct {
	text string
	at   int
}

func (r *repeating) Read(p []byte) (int, error) {
	n := copy(p, r.text[r.at:])
	r.at = (r.at + n) % len(r.text)
	return n, nil
}

// sendStream posts a body of unknown length.
func (r *fixture) sendStream(url string, body io.Reader) answer {
	r.Helper()
	request, err := http.NewRequestWithContext(r.Context(), http.MethodPost, r.urls[0]+url, body)
	check(r.TB, err)
	request.Header.Set("Content-Type", form)
	response, err := (&http.Client{Transport: r.client.Transport}).Do(request)
	check(r.TB, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return answer{response.StatusCode, response.Header, string(text), err}
}

func TestAFileReachesItsProviderAsItComesAndByteForByte(t *testing.T) {
	t.Parallel()
	began := make(chan struct{}, 1)
	url := serveWith(t, func(w http.ResponseWriter, r *http.Request) {
		began <- struct{}{}
		sum := sha256.New()
		_, _ = io.Copy(sum, r.Body)
		_, _ = fmt.Fprintf(w, `{"id":"file-%x"}`, sum.Sum(nil))
	})
	r := openWith(t, 1, Config{MaxBodyBytes: 1000}, targets(targetAt("a", "openai", url)))
	for _, body := range []string{
		fileForm(strings.Repeat("%PDF", 50_000), "user_data"),
		strings.TrimSuffix(parts("purpose", "fine-tune"), "--b--\r\n") + fileForm(strings.Repeat("{}\n", 50_000), ""),
	} {
		source, sink := io.Pipe()
		go func() {
			_, _ = io.WriteString(sink, body[:len(body)/2])
			<-began
			_, _ = io.WriteString(sink, body[len(body)/2:])
			_ = sink.Close()
		}()
		equal(t, idOf(r.sendStream(filesURL, source)), fmt.Sprintf("file-%x", sha256.Sum256([]byte(body))))
	}

	var zipped strings.Builder
	zipper, plain := gzip.NewWriter(&zipped), fileForm("Hello", "user_data")
	_, _ = io.WriteString(zipper, plain)
	check(t, zipper.Close())
	unzipped := r.ok(filesURL, zipped.String(), "Content-Type", form, "Content-Encoding", "gzip")
	equal(t, idOf(unzipped), fmt.Sprintf("file-%x", sha256.Sum256([]byte(plain))))
	<-began

	// This one may be a batch's until its last field.
	late := fileForm(strings.Repeat("{}\n", 50_000), "fine-tune")
	equal(t, idOf(r.sendStream(filesURL, strings.NewReader(late))), fmt.Sprintf("file-%x", sha256.Sum256([]byte(late))))
}

func TestAnUploadThatStallsOrIsTooLargeIsRefusedAndFreesItsRoom(t *testing.T) {
	t.Parallel()
	v := newVendor(t, mock.OpenAI)
	r := open(t, targets(v.listed("a")))
	impatient := r.gateways[0].cfg
	impatient.CallerTimeout = 50 * time.Millisecond
	r.serve(New(r.nodes[0], impatient))
	r.gateways[0].spools.Size = 8 << 20
	send := func(length int, more, body string) answer {
		conn, err := dialLoopback(t.Context(), "tcp", strings.TrimPrefix(r.urls[1], "http://"))
		check(t, err)
		defer conn.Close()
		const head = "POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Type: %s\r\nContent-Length: %d\r\n%s\r\n%s"
		_, _ = fmt.Fprintf(conn, head, filesURL, form, length, more, body)
		return r.readRaw(conn)
	}
	for _, content := range []string{"%PDF", "{}\n"} {
		stalled := send(1<<20, "", fileForm(strings.Repeat(content, 10_000), "")[:25_000])
		r.expectRefusal(stalled, http.StatusRequestTimeout, "body_timeout", "no more of the body")
	}
	r.expectRefusal(send(1<<30, "Expect: 100-continue\r\n", ""),
		http.StatusRequestEntityTooLarge, "body_too_large", "513 MiB")
	equal(t, len(v.account.Files()), 0)

	spools := r.gateways[0].spools
	other := spools.NewSpool("")
	defer other.Close()
	_, err := other.Write(make([]byte, spools.Size))
	check(t, err)
	large := []string{chat("a", strings.Repeat(" ", 2<<20))}
	r.expectRefusal(r.tryBatch(v, large), http.StatusServiceUnavailable, "node_busy", "temporary files")
	other.Close()
	r.batch(v, large)
	eventually(t, "the spools are free", func() bool { return spools.HeldKiB() == 0 })
}

func TestADownloadThatBreaksBreaksTheCallersConnection(t *testing.T) {
	t.Parallel()
	v := newVendor(t, mock.OpenAI)
	r := open(t, targets(v.listed("a")))
	content := filesURL + "/" + r.upload(v, `{"error":{"code":"invalid_api_key"}}`) + "/content"
	equal(t, r.get(content).body, `{"error":{"code":"invalid_api_key"}}`)
	v.on(http.MethodGet, "/content", func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		_, _ = io.WriteString(w, "half")
		w.(http.Flusher).Flush()
		panic(http.ErrAbortHandler)
	})
	equal(t, r.get(content).err, io.ErrUnexpectedEOF)
}

// BenchmarkUpload sends files of 200 MB, and reports by how much the heap of the whole process has grown at most.
func BenchmarkUpload(b *testing.B) {
	url := serveWith(b, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		_, _ = io.WriteString(w, `{"id":"file-1"}`)
	})
	r := open(b, targets(targetAt("a", "openai", url)))
	line := batchFile(strings.Replace(chat("a", `,"max_tokens":9`), prompt, strings.Repeat(prompt+". ", 120), 1))
	size := int64(200e6 / len(line) * len(line))
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapInuse) / (1 << 20)
	}
	r.ok(filesURL, fileForm(line, "batch"), "Content-Type", form) // It loads the tokenizer.
	for _, purpose := range []string{"user_data", "batch"} {
		b.Run(purpose, func(b *testing.B) {
			before, after, _ := strings.Cut(fileForm("\x00", ""), "\x00")
			before = strings.TrimSuffix(parts("purpose", purpose), "--b--\r\n") + before
			runtime.GC()
			base, most := heap(), 0.0
			b.SetBytes(size)
			for b.Loop() {
				file := io.LimitReader(&repeating{text: line}, size)
				done := make(chan answer)
				go func() {
					done <- r.sendStream(filesURL, io.MultiReader(strings.NewReader(before), file, strings.NewReader(after)))
				}()
				for isDone := false; !isDone; most = max(most, heap()) {
					select {
					case got := <-done:
						equal(b, got.status, http.StatusOK)
						isDone = true
					case <-time.After(10 * time.Millisecond):
					}
				}
			}
			b.ReportMetric(most-base, "heap-MiB")
		})
	}
}

func FuzzUploadForm(f *testing.F) {
	f.Add(fileForm("{}\r\n--c", "batch"))
	f.Add(parts("purpose", "batch", "purpose", "x", "file", ""))
	f.Fuzz(func(t *testing.T, body string) {
		mayHaveBatch([]byte(body), "b", "batch")
		read := func(body, boundary string) (*uploadForm, string) {
			form := &uploadForm{boundary: boundary, open: func() io.Reader { return strings.NewReader(body) }}
			if form.readFields() != nil {
				return nil, ""
			}
			file, err := form.openFile()
			check(t, err)
			content, err := io.ReadAll(file)
			check(t, err)
			return form, string(content)
		}
		first, content := read(body, "b")
		if first == nil {
			return
		}
		var rewritten strings.Builder
		contentType, err := first.rewrite(&rewritten, func(file io.Writer) error {
			_, err := io.WriteString(file, content)
			return err
		})
		check(t, err)
		_, boundary, _ := strings.Cut(contentType, "boundary=")
		second, again := read(rewritten.String(), boundary)
		if second != nil && (again != content || second.purpose != first.purpose) {
			t.Errorf("%q has become %q", body, rewritten.String())
		}
	})
}
