package client

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/quorate/quorate/api/wire"
)

// maxPromptBytes bounds a request's body, which is kept for the retries.
const maxPromptBytes = 64 << 20

var (
	// freePath matches the POSTs that use no model's quota.
	freePath      = regexp.MustCompile(`(/count_tokens|:countTokens|/input_tokens|/tokenize|/files|/uploads(/.*)?|/fine_tuning/.*)$`)
	embeddingPath = regexp.MustCompile(`(/embeddings|:embedContent|:batchEmbedContents)$`)
	// modelInPath matches Gemini's and Vertex's /models/NAME:verb.
	modelInPath = regexp.MustCompile(`/models/([^/:]+):[A-Za-z]+$`)
	modelInForm = regexp.MustCompile(`; name="model"\r\n(?:[^\r]+\r\n)*\r\n([^\r]+)\r\n`)
)

func isFree(req *http.Request) bool {
	return req.Method != http.MethodPost || freePath.MatchString(req.URL.Path)
}

// prompt is a request to a provider that can be sent many times, and for another model.
type prompt struct {
	original *http.Request
	body     []byte
	isForm   bool
	// model is empty if the request names none. It lies at [from:to] of the path or else the body.
	model    string
	inPath   bool
	from, to int
	// tier is the service tier that it asks for.
	tier string
}

// readPrompt reads and closes the request's body.
func readPrompt(req *http.Request) (p *prompt, err error) {
	p = &prompt{original: req, isForm: strings.HasPrefix(req.Header.Get("Content-Type"), "multipart/form-data")}
	if req.Body != nil {
		defer req.Body.Close()
		if p.body, err = io.ReadAll(io.LimitReader(req.Body, maxPromptBytes+1)); err != nil {
			return nil, fmt.Errorf("reading the request's body: %w", err)
		}
	}
	if len(p.body) > maxPromptBytes {
		status := http.StatusRequestEntityTooLarge
		detail := fmt.Sprintf("the request's body is over %d MiB, the most that is kept for retries", maxPromptBytes>>20)
		return nil, &wire.Problem{Title: http.StatusText(status), Status: status, Code: wire.BodyTooLarge, Detail: detail}
	}
	if at := modelInPath.FindStringSubmatchIndex(req.URL.Path); at != nil {
		p.model, p.inPath, p.from, p.to = req.URL.Path[at[2]:at[3]], true, at[2], at[3]
	} else if !p.isForm {
		p.findModelInJSON()
	} else if at := modelInForm.FindSubmatchIndex(p.body); at != nil {
		p.model, p.from, p.to = string(p.body[at[2]:at[3]]), at[2], at[3]
	}
	p.tier = p.findTier()
	return p, nil
}

// findTier returns "default" for a request that names no service tier.
func (p *prompt) findTier() string {
	var named struct {
		Speed       string `json:"speed"`
		ServiceTier string `json:"service_tier"`
		GoogleTier  string `json:"serviceTier"`
	}
	mentions := func(name string) bool { return bytes.Contains(p.body, []byte(name)) }
	if mentions(`"speed"`) || mentions(`"service_tier"`) || mentions(`"serviceTier"`) {
		_ = json.Unmarshal(p.body, &named) // A body that is not JSON names none.
	}
	switch {
	case strings.HasSuffix(p.original.URL.Path, ":batchGenerateContent"):
		return "batch"
	case named.Speed == "fast":
		return "fast"
	}
	return cmp.Or(named.ServiceTier, named.GoogleTier, "default")
}

// hash is the same whenever the SDK sends this request.
func (p *prompt) hash() string {
	digest := sha256.New()
	digest.Write([]byte(p.original.URL.Path))
	digest.Write(p.body)
	return hex.EncodeToString(digest.Sum(nil)[:8])
}

func (p *prompt) findModelInJSON() {
	decoder := json.NewDecoder(bytes.NewReader(p.body))
	if opening, _ := decoder.Token(); opening != json.Delim('{') {
		return
	}
	var value json.RawMessage
	for decoder.More() {
		key, err := decoder.Token()
		if err != nil || decoder.Decode(&value) != nil {
			return
		}
		if key == "model" && json.Unmarshal(value, &p.model) == nil {
			p.to = int(decoder.InputOffset())
			p.from = p.to - len(value)
			return
		}
	}
}

// request returns a copy of the original.
func (p *prompt) request(ctx context.Context) *http.Request { return p.requestFor(ctx, p.model) }

// requestFor returns a copy that differs in the model's name and in no other byte.
func (p *prompt) requestFor(ctx context.Context, model string) *http.Request {
	req, body := p.original.Clone(ctx), p.body
	switch {
	case model == p.model || model == "" || p.model == "":
	case p.inPath:
		req.URL.Path, req.URL.RawPath = req.URL.Path[:p.from]+model+req.URL.Path[p.to:], ""
	case p.isForm:
		body = slices.Concat(body[:p.from], []byte(model), body[p.to:])
	default:
		body = slices.Concat(body[:p.from], encode(model), body[p.to:])
	}
	if req.Host == req.URL.Host {
		req.Host = "" // so that it follows a change of the URL
	}
	req.Body, req.GetBody, req.ContentLength = http.NoBody, nil, int64(len(body))
	if len(body) > 0 {
		req.Body = io.NopCloser(bytes.NewReader(body))
		req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
	}
	return req
}
