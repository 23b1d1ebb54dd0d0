package mock

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

const maxBodyBytes = 64 << 20

// Request is an HTTP call as it arrived.
type Request struct {
	Method, Path, Query string
	Header              http.Header
	Body                []byte
	Model               string // from the body, or from the path where the API puts it there
}

// Exchange is a request and its reply. Reply.Body is what was sent, before any compression. Reply.Status is 0 if
// the caller left before the headers.
type Exchange struct {
	Request Request
	Reply   Response
	Bill    Bill // the bill for this call alone; zero if it was refused or free
	// Arrived is when the request had been read.
	Arrived time.Time
	// Whole says that the caller was still connected when the last of a complete reply was sent.
	Whole bool
}

// Handler serves the APIs of OpenAI (on Azure's paths too), Anthropic, Gemini, Bedrock and Vertex. A call goes to
// the first provider that has that API and whose Model is the one asked for, or is empty.
func Handler(providers ...*Provider) http.Handler {
	s, mux := router(slices.Clone(providers)), http.NewServeMux()
	for prefix, dialect := range map[string]Dialect{
		"/v1": OpenAI, "/api/v1": OpenAI, "/openai/v1": Azure, "/openai": Azure, "/openai/deployments/{model}": Azure,
	} {
		for path, e := range openAIEndpoints {
			mux.HandleFunc("POST "+prefix+path, func(w http.ResponseWriter, r *http.Request) {
				s.post(w, r, dialect, e, r.PathValue("model"))
			})
		}
	}
	for path, e := range anthropicEndpoints {
		mux.HandleFunc("POST "+path, func(w http.ResponseWriter, r *http.Request) { s.post(w, r, Anthropic, e, "") })
	}
	mux.HandleFunc("POST /v1beta/models/{call}", s.gemini)
	mux.HandleFunc("POST /v1/models/{call}", s.gemini)
	for path, dialect := range map[string]Dialect{
		"/v1/models": OpenAI, "/api/v1/models": OpenAI, "/openai/v1/models": Azure, "/openai/models": Azure,
		"/v1beta/models": Gemini,
	} {
		mux.HandleFunc("GET "+path, func(w http.ResponseWriter, r *http.Request) { s.models(w, r, dialect) })
	}
	s.routeBedrock(mux)
	s.routeVertex(mux)
	return s.withStore(http.MaxBytesHandler(mux, maxBodyBytes))
}

// ChatCompletions returns Handler(p), which is what a Client calls.
func (p *Provider) ChatCompletions() http.Handler { return Handler(p) }

// A router passes each request to the Provider that serves its API format and model.
type router []*Provider

func (s router) withFormat(dialect Dialect) router {
	return slices.DeleteFunc(slices.Clone(s), func(p *Provider) bool {
		return cmp.Or(p.config.Dialect, dialect).spec().format != dialect.spec().format
	})
}

func (s router) gemini(w http.ResponseWriter, r *http.Request) {
	model, action, _ := strings.Cut(r.PathValue("call"), ":")
	e, ok := geminiEndpoints[action]
	if !ok {
		http.NotFound(w, r)
		return
	}
	if e.streams && r.URL.Query().Get("alt") == "sse" {
		e = geminiEvents
	}
	s.post(w, r, Gemini, e, model)
}

func (s router) post(w http.ResponseWriter, r *http.Request, dialect Dialect, e *endpoint, model string) {
	s = slices.DeleteFunc(s.withFormat(dialect), func(p *Provider) bool { return !p.config.serves(r.URL.Path) })
	if len(s) == 0 {
		http.NotFound(w, r)
		return
	}
	raw, body, err := readBody(r)
	model = cmp.Or(model, body.Get("model").Str)
	found := slices.IndexFunc(s, func(p *Provider) bool {
		name := cmp.Or(p.config.Model, model)
		return name == model || e.free && inferenceProfile.ReplaceAllString(name, "") == model
	})
	x := s[max(0, found)].newExchange(w, r, dialect, raw, model)
	if err == nil && e.unwrap != nil {
		body, err = e.unwrap(body, model)
	}
	q, parseErr := e.read(body)
	err = cmp.Or(err, checkRequired(r, dialect, model), parseErr, x.readScript())
	authErr := x.authenticate(r)
	switch {
	case authErr != nil:
		x.provider.countFailure()
		x.refuse(&refusal{kind: BadKey, reason: authErr.Error()}, headerState{})
	case err != nil:
		x.refuse(&refusal{kind: Invalid, reason: err.Error()}, headerState{})
	case found < 0:
		x.refuse(&refusal{kind: NotFound, reason: fmt.Sprintf("The model %q does not exist.", model)}, headerState{})
	default:
		x.serve(r.Context(), q)
	}
}

func readBody(r *http.Request) ([]byte, gjson.Result, error) {
	raw, err := io.ReadAll(r.Body)
	if err != nil {
		return nil, gjson.Result{}, fmt.Errorf("reading the body: %w", err)
	}
	if !json.Valid(raw) {
		return raw, gjson.Result{}, errors.New("the body is not valid JSON")
	}
	return raw, gjson.ParseBytes(raw), nil
}

func checkRequired(r *http.Request, dialect Dialect, model string) error {
	versionInBody := r.PathValue("model") != "" || r.PathValue("call") != ""
	switch {
	case model == "":
		return errors.New("model is required")
	case dialect == Anthropic && !versionInBody && r.Header.Get("Anthropic-Version") == "":
		return errors.New("the anthropic-version header is required")
	case dialect == Azure && !strings.HasPrefix(r.URL.Path, "/openai/v1/") && r.URL.Query().Get("api-version") == "":
		return errors.New("the api-version parameter is required")
	}
	return nil
}

func (s router) models(w http.ResponseWriter, r *http.Request, dialect Dialect) {
	// All three formats list their models at /v1/models, so only the headers tell them apart.
	switch {
	case r.Header.Get("Anthropic-Version") != "":
		dialect = Anthropic
	case r.Header.Get("X-Goog-Api-Key") != "" || r.URL.Query().Has("key"):
		dialect = Gemini
	}
	s = s.withFormat(dialect)
	if len(s) == 0 {
		http.NotFound(w, r)
		return
	}
	var names []string
	for _, p := range s {
		names = append(names, cmp.Or(p.config.Model, defaultModel))
	}
	s[0].newExchange(w, r, dialect, nil, "").serveFree(r.Context(), modelList(dialect, names))
}

func bearerToken(r *http.Request) string {
	token, ok := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	if !ok {
		return ""
	}
	return token
}

// key returns the request's API key. It looks only where the dialect's real provider does.
func (d Dialect) key(r *http.Request) string {
	bearer := bearerToken(r)
	switch d {
	case Azure:
		return cmp.Or(r.Header.Get("Api-Key"), bearer)
	case Anthropic:
		return cmp.Or(r.Header.Get("X-Api-Key"), bearer)
	case Gemini:
		return cmp.Or(r.Header.Get("X-Goog-Api-Key"), r.URL.Query().Get("key"), bearer)
	default:
		return bearer
	}
}
