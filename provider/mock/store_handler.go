package mock

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// A storeCall is one HTTP request about stored objects.
//
// Config.Script and Config.Observe see it with an empty Model, and with a Body only if that is JSON and no batch of
// Anthropic's. A script's Fail refuses the call. Its Stall and Cut take effect when the call has been carried out:
// halfway through a download, and otherwise before the reply's headers.
type storeCall struct {
	*exchange
	http    *http.Request
	account *Account
	store   *store
	models  router // the providers that accept the call's key
	body    gjson.Result
	form    *form         // the body of an upload
	batch   *batchContent // the body of a new batch of Anthropic's

	// A route sets these to reply with something else than a JSON object.
	download     *spool
	downloadType string
}

// A storeRoute serves one method and path. read takes in the body, and is nil if there is none. serve runs with the
// store's mutex held.
type storeRoute struct {
	read  func(*storeCall) *refusal
	serve func(*storeCall) (object, *refusal)
}

// withStore adds the routes of stored objects to a handler. Both vendors keep files at /v1/files, so only the
// anthropic-version header tells them apart.
func (s router) withStore(others http.Handler) http.Handler {
	byPattern := map[string]map[Dialect]storeRoute{}
	add := func(prefix string, dialect Dialect, routes map[string]storeRoute) {
		for pattern, route := range routes {
			pattern = strings.Replace(pattern, " ", " "+prefix, 1)
			if byPattern[pattern] == nil {
				byPattern[pattern] = map[Dialect]storeRoute{}
			}
			byPattern[pattern][dialect] = route
		}
	}
	for prefix, dialect := range map[string]Dialect{"/v1": OpenAI, "/openai/v1": Azure, "/openai": Azure} {
		for _, routes := range []map[string]storeRoute{
			openAIFileRoutes, uploadRoutes, openAIBatchRoutes, conversationRoutes, responseRoutes,
		} {
			add(prefix, dialect, routes)
		}
	}
	add("/v1", Anthropic, anthropicFileRoutes)
	add("/v1", Anthropic, anthropicBatchRoutes)

	mux := http.NewServeMux()
	mux.Handle("/", others)
	for pattern, routes := range byPattern {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			preferred := []Dialect{OpenAI, Azure, Anthropic}
			if r.Header.Get("Anthropic-Version") != "" {
				slices.Reverse(preferred)
			}
			for _, dialect := range preferred {
				if routes[dialect].serve != nil && len(s.withFormat(dialect)) > 0 {
					s.withFormat(dialect).newStoreCall(w, r, dialect).run(routes[dialect])
					return
				}
			}
			http.NotFound(w, r)
		})
	}
	return mux
}

// newStoreCall gives the call to the first provider whose account accepts its key, or else to the first of all.
func (s router) newStoreCall(w http.ResponseWriter, r *http.Request, dialect Dialect) *storeCall {
	accepting := slices.DeleteFunc(slices.Clone(s), func(p *Provider) bool {
		return p.config.Account.failure(cmp.Or(p.config.Dialect, dialect).key(r)) == BadKey
	})
	p := slices.Concat(accepting, s)[0]
	return &storeCall{
		exchange: p.newExchange(w, r, dialect, nil, ""), http: r, models: accepting,
		account: p.config.Account, store: &p.config.Account.store,
	}
}

func (c *storeCall) run(route storeRoute) {
	failure, err := c.provider.arriveFree(c.http.Context(), c.key)
	if err != nil {
		c.observe()
		return
	}
	if failure != "" && failure != NoCredit { // An account without credit can still reach what it has stored.
		c.refuse(&refusal{kind: failure}, headerState{})
		return
	}
	reply, refused := c.carryOut(route)
	switch {
	case refused != nil && refused.kind == TooLarge: // OpenAI's usual status for this failure is that of a rate limit.
		response := c.dialect.refuse(refused, "", headerState{})
		response.Status = http.StatusRequestEntityTooLarge
		c.reply(response)
	case refused != nil:
		c.refuse(refused, headerState{})
	case c.download != nil:
		c.sendDownload()
	default:
		c.pause()
		c.whole = c.http.Context().Err() == nil
		c.reply(Response{http.StatusOK, c.dialect.header(jsonType, time.Now(), headerState{}), encode(reply)})
	}
}

func (c *storeCall) carryOut(route storeRoute) (object, *refusal) {
	if err := checkRequired(c.http, c.dialect, defaultModel); err != nil {
		return nil, badRequest("%v", err)
	}
	if route.read != nil {
		if refused := route.read(c); refused != nil {
			return nil, refused
		}
	}
	if err := c.readScript(); err != nil {
		return nil, badRequest("%v", err)
	}
	if c.script.Fail != "" {
		c.provider.countFailure()
		return nil, &refusal{kind: c.script.Fail}
	}
	c.store.mu.Lock()
	defer c.store.mu.Unlock()
	return route.serve(c)
}

// pause carries out the script's Stall and Cut. It does not return if the connection is to be dropped.
func (c *storeCall) pause() {
	callerLeft := c.script.Stall && c.provider.stall(c.http.Context()) != nil
	if callerLeft || c.script.Cut {
		c.dropConnection()
	}
}

// sendDownload sends a file's content, of which Config.Observe gets no copy.
func (c *storeCall) sendDownload() {
	content, size := c.download.reader(), c.download.size
	header := c.dialect.header(c.downloadType, time.Now(), headerState{})
	header.Set("Content-Length", strconv.FormatInt(size, 10))
	c.writer.open(http.StatusOK, header, false, c.script.SplitSeed)
	// An error means that the caller has gone, and then the later writes fail too.
	_, _ = io.CopyN(&c.writer, content, size/2)
	c.pause()
	_, err := io.CopyN(&c.writer, content, max(0, size-size/2-1))
	c.whole = err == nil
	c.observe()
	_, _ = io.Copy(&c.writer, content)
}

func (c *storeCall) id() string { return c.http.PathValue("id") }

// jsonBody returns a reader of a JSON object that may have only these members.
func jsonBody(members ...string) func(*storeCall) *refusal {
	return func(c *storeCall) *refusal {
		c.http.Body = http.MaxBytesReader(c.writer.to, c.http.Body, maxBodyBytes)
		raw, body, err := readBody(c.http)
		c.request.Body, c.body = raw, body
		switch {
		case len(raw) == 0:
			return nil
		case err != nil:
			return badRequest("%v", err)
		case !strings.HasPrefix(c.http.Header.Get("Content-Type"), jsonType):
			return badRequest("Unsupported content type. This API method only accepts 'application/json' requests.")
		case !body.IsObject():
			return badRequest("The body must be a JSON object.")
		}
		for name := range body.Map() {
			if !slices.Contains(members, name) {
				return badRequest("Unknown parameter: '%s'.", name)
			}
		}
		return checkMetadata(body.Get("metadata"))
	}
}

func checkMetadata(metadata gjson.Result) *refusal {
	const maxPairs, maxKey, maxValue = 16, 64, 512
	if metadata.Type != gjson.Null && !metadata.IsObject() || len(metadata.Map()) > maxPairs {
		return badRequest("Invalid 'metadata': expected an object with at most %d properties.", maxPairs)
	}
	for key, value := range metadata.Map() {
		if len(key) > maxKey || value.Type != gjson.String || len(value.Str) > maxValue {
			return badRequest("Invalid 'metadata': keys have at most %d characters, and values %d.", maxKey, maxValue)
		}
	}
	return nil
}

// unreadable returns the refusal of a body that could not be read.
func unreadable(err error) *refusal {
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return &refusal{kind: TooLarge, reason: "The request is larger than " + decimal(tooLarge.Limit) + " bytes."}
	}
	return badRequest("The body could not be read: %v", err)
}
