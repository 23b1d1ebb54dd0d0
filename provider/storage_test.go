package provider_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/provider/anthropic"
	"github.com/quorate/quorate/provider/jsonedit"
	"github.com/quorate/quorate/provider/openai"
	"github.com/quorate/quorate/provider/registry"
)

var storages = []provider.Storage{openai.Format{}, anthropic.Format{}}

func referencesAt(path, body string) []string {
	op, _ := registry.Route(http.MethodPost, &url.URL{Path: path})
	request, _ := provider.ParseRequest(op, []byte(body))
	return request.References()
}

func TestReferencesAreTheIDsThatAProviderWouldFollow(t *testing.T) {
	const responses, unknown = "/openai/v1/responses", "/openai/v1/evals"
	for _, c := range []struct{ path, body, want string }{
		{responses, `{"input":[{"content":[{"file_id":"b"},{"file":{"file_id":"a"}},{"file_id":"b"}]}]}`, "a b"},
		{responses, `{"tools":[{"container":{"file_ids":["a","b"]},"name":"file-c"}]}`, "a b"},
		{responses, `{"conversation":{"id":"a"},"previous_response_id":"b"}`, "a b"},
		{responses, `{"prompt":{"variables":{"metadata":{"type":"input_file","file_id":"a"}}}}`, "a"},
		{responses, `{"input":[{"f\u0069le_id" : "\u0061"}]}`, "a"},
		{responses, `{"input":"{\"file_id\":\"a\"}","metadata":{"x":{},"file_id":"b"},"file_id":"c"}`, "c"},
		{"/anthropic/v1/messages", `{"messages":[{"content":[{"input":{"file_id":"a"}},{"file_id":"b"}]}]}`, "b"},
		{unknown, `{"source":{"id":"file-a"},"metadata":{"of":["resp_b"]},"file-c":"plain"}`, "file-a resp_b"},
	} {
		if got := strings.Join(referencesAt(c.path, c.body), " "); got != c.want {
			t.Errorf("%s has the references %q, want %q", c.body, got, c.want)
		}
	}
}

func FuzzReferences(f *testing.F) {
	f.Add(`{"a":[1,{"metadata":{}}],"input":"file_id"}`)
	f.Fuzz(func(t *testing.T, value string) {
		if !json.Valid([]byte(value)) {
			return
		}
		for _, path := range []string{"/openai/v1/responses", "/openai/v1/evals"} {
			ids := referencesAt(path, `{"input":[`+value+`,{"file_id":"file-x"}]}`)
			if !slices.Contains(ids, "file-x") && len(ids) <= provider.MaxReferences {
				t.Errorf("%s hides the file after it", value)
			}
		}
	})
}

func TestALongLineIsReportedAndSkipped(t *testing.T) {
	text := "a\r\n\n \n" + strings.Repeat("b", 100_000) + "\n" + strings.Repeat("c", 70_000) + "\nd"
	var got []string
	for line, err := range provider.JSONLines(iotest.HalfReader(strings.NewReader(text)), 70_000) {
		got = append(got, fmt.Sprint(len(line), errors.Is(err, provider.ErrLongLine)))
	}
	if want := []string{"2 false", "0 true", "70000 false", "1 false"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// splitAll returns the lines of a batch, or false if it has an error.
func splitAll(storage provider.Storage, batch string) (lines []string, ok bool) {
	for line, err := range storage.SplitBatch(iotest.OneByteReader(strings.NewReader(batch)), 1000) {
		if err != nil {
			return nil, false
		}
		lines = append(lines, string(line))
	}
	return lines, true
}

func TestABatchInABodyHasNothingButItsRequests(t *testing.T) {
	for _, body := range []string{
		``, `[]`, `{"requests":{}}`, `{"requests":[{}]`, `{"requests":[{}],"requests":[{}]}`, `{"requests":[{}]}{}`,
		`{"requests":[{} {}]}`, `{"requests":["` + strings.Repeat("a", 2000) + `"]}`,
	} {
		if _, ok := splitAll(anthropic.Format{}, body); ok {
			t.Errorf("%.40s is accepted", body)
		}
	}
}

func FuzzBatch(f *testing.F) {
	f.Add(` {"custom_id":"a","url":"/v1/responses","body": {"model":"m"} }` + "\n\n{}")
	f.Add(`{"requests":[{"custom_id":"a","params":{"model":"m"}} , 1]}`)
	f.Fuzz(func(t *testing.T, batch string) {
		for _, storage := range storages {
			lines, ok := splitAll(storage, batch)
			layout := storage.BatchLayout()
			again, _ := splitAll(storage, layout.Open+strings.Join(lines, layout.Separator)+layout.Close)
			if ok && !slices.Equal(again, lines) {
				t.Errorf("%q is joined and split into %q", lines, again)
			}
			for _, text := range lines {
				line, err := storage.ParseLine([]byte(text))
				if err == nil && (line.Before+line.Request.Body+line.After != text || line.Request.Model == "") {
					t.Errorf("%q is parsed as %+v", text, line)
				}
			}
		}
	})
}

func FuzzDescriptions(f *testing.F) {
	f.Add(` {"id":"a/b","results_url":"https://x","processing_status":"ended","expires_at":1e99}`)
	f.Add(`{"custom_id":"a","response":{"status_code":200,"body":{}},"result":{"message":{}},"data":[{"id":"a"},1]}`)
	f.Fuzz(func(t *testing.T, object string) {
		for _, storage := range storages {
			storage.Describe(provider.Batch, object)
			storage.Describe(provider.File, object)
			if reply := storage.ReadResult([]byte(object)).Reply; !strings.Contains(object, reply) {
				t.Errorf("%q has the reply %q", object, reply)
			}
			if !json.Valid([]byte(object)) {
				continue
			}
			body := &jsonedit.Body{Text: object}
			storage.Relink(body, `http://"gateway/`)
			relinked, _ := body.Open()
			objects, hasMore, _ := provider.PageObjects(object)
			err := json.NewDecoder(relinked).Decode(new(json.RawMessage))
			if err != nil || !json.Valid(storage.WritePage(objects, hasMore)) {
				t.Errorf("%q is no longer valid", object)
			}
		}
	})
}
