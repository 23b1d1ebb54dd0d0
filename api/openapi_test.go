package api

import (
	"bytes"
	"cmp"
	"maps"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/tidwall/gjson"

	"github.com/quorate/quorate/api/handler"
)

var document = gjson.ParseBytes(openAPIDocument)

// schemas compiles parts of the document. It closes every object, so that an undocumented field fails a test.
var schemas = sync.OnceValues(func() (*jsonschema.Compiler, error) {
	const properties = `"properties":`
	closed := bytes.ReplaceAll(openAPIDocument, []byte(properties), []byte(`"unevaluatedProperties": false, `+properties))
	parsed, err := jsonschema.UnmarshalJSON(bytes.NewReader(closed))
	if err != nil {
		return nil, err
	}
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	return compiler, compiler.AddResource("urn:openapi", parsed)
})

// compiling guards the compiler, which parallel tests share.
var compiling sync.Mutex

// pointer is a path to a place in the document.
type pointer []string

func (p pointer) to(keys ...string) pointer { return slices.Concat(p, keys) }

func (p pointer) value() gjson.Result {
	value := document
	for _, key := range p {
		value = value.Get(gjson.Escape(key))
	}
	return value
}

func (p pointer) resolved() pointer {
	if ref := p.to("$ref").value(); ref.Exists() {
		return strings.Split(strings.TrimPrefix(ref.Str, "#/"), "/")
	}
	return p
}

func (p pointer) validate(t *testing.T, text string) {
	t.Helper()
	compiler, err := schemas()
	if err != nil {
		t.Fatal(err)
	}
	location := "urn:openapi#"
	for _, key := range p {
		location += "/" + strings.ReplaceAll(key, "/", "~1")
	}
	compiling.Lock()
	schema, err := compiler.Compile(location)
	compiling.Unlock()
	if err != nil {
		t.Fatal(err)
	}
	instance, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
	if err == nil {
		err = schema.Validate(instance)
	}
	if err != nil {
		t.Errorf("%.300s departs from the OpenAPI document: %v", text, err)
	}
}

// documented maps operations, named like "GET /healthz", to their places.
func documented() map[string]pointer {
	operations := make(map[string]pointer)
	for path, item := range document.Get("paths").Map() {
		for method := range item.Map() {
			operations[strings.ToUpper(method)+" "+path] = pointer{"paths", path, method}
		}
	}
	return operations
}

// checkAgainstDocument returns the name of the operation that request called, if there is one.
func checkAgainstDocument(t *testing.T, request *http.Request, got reply) string {
	t.Helper()
	if request.Method == http.MethodHead {
		return ""
	}
	called := strings.Split(request.Method+" "+request.URL.EscapedPath(), "/")
	matches := func(pattern, part string) bool { return pattern == part || strings.HasPrefix(pattern, "{") }
	operation, response := "", pointer{"components", "responses", "Problem"}
	for name, place := range documented() {
		if slices.EqualFunc(strings.Split(name, "/"), called, matches) {
			operation, response = name, place.to("responses", strconv.Itoa(got.status))
			if !response.value().Exists() {
				response = place.to("responses", "default")
			}
		}
	}
	contentType, _, _ := strings.Cut(got.header.Get("Content-Type"), ";")
	schema := response.resolved().to("content", contentType, "schema")
	if !schema.value().Exists() {
		t.Errorf("%s: status %d with %q is not documented", called, got.status, contentType)
	} else if contentType == jsonType || contentType == problemType {
		schema.validate(t, got.body)
	}
	return operation
}

func wantSameNames(t *testing.T, what string, served, inDocument []string) {
	t.Helper()
	slices.Sort(served)
	slices.Sort(inDocument)
	if !slices.Equal(served, inDocument) {
		t.Errorf("%s: the server has\n%q\nand the document\n%q", what, served, inDocument)
	}
}

func TestTheDocumentListsTheRoutesAndTheirParameters(t *testing.T) {
	operations, patterns := documented(), allRoutes.patterns()
	wantSameNames(t, "operations", slices.Clone(patterns), slices.Collect(maps.Keys(operations)))
	for i, route := range allRoutes.routes {
		operation := operations[patterns[i]].value()
		var parameters []string
		for _, name := range operation.Get(`parameters.#(in=="query")#.name`).Array() {
			parameters = append(parameters, name.Str)
		}
		wantSameNames(t, route.path, slices.Clone(route.parameters), parameters)
		needsNoKey := operation.Get("security").Raw == "[]"
		if needsNoKey != (route.access == anyone) {
			t.Errorf("%s: the document and the server differ on whether it needs a key", route.path)
		}
	}
}

// The server lists the fields that it takes when it refuses an unknown one.
func TestTheDocumentListsTheFieldsAndCodes(t *testing.T) {
	d := serveFake(t, fakeNode{})
	const unknown = `{"?": 1}`
	op := func(verb string) string { return `{"ops": [{"op": "` + verb + `", "?": 1}]}` }
	for _, c := range []struct{ schema, path, body string }{
		{"ReserveRequest", reservations, unknown},
		{"ExplainRequest", "/v1/explain", unknown},
		{"StartRequest", reservations + "/a/start", unknown},
		{"ExtendRequest", reservations + "/a/extend", unknown},
		{"SettleRequest", reservations + "/a/settle", unknown},
		{"Response", reservations + "/a/settle", `{"response": ` + unknown + `}`},
		{"Bounds", reservations, `{"bounds": ` + unknown + `}`},
		{"Step", reservations, `{"bounds": {"steps": [` + unknown + `]}}`},
		{"Quantity", reservations + "/a/settle", `{"items": [` + unknown + `]}`},
		{"BatchRequest", "/v1/batch", unknown},
		{"ReserveOp", "/v1/batch", op("reserve")},
		{"StartOrReleaseOp", "/v1/batch", op("release")},
		{"ExtendOp", "/v1/batch", op("extend")},
		{"SettleOp", "/v1/batch", op("settle")},
		{"PauseRequest", "/v1/pause", unknown},
		{"ResumeRequest", "/v1/resume", unknown},
		{"AdjustRequest", "/v1/adjust", unknown},
		{"CreditRequest", "/v1/budgets/customer/acme/credit", unknown},
		{"AlertTestRequest", "/v1/alerts/test", unknown},
		{"KeyRequest", "/v1/keys", unknown},
		{"RollbackRequest", "/v1/policy/rollback", unknown},
		{"TransferRequest", "/v1/cluster/transfer", unknown},
	} {
		_, taken, _ := strings.Cut(d.post(c.path, c.body).at("detail").Str, "this request takes ")
		properties := pointer{"components", "schemas", c.schema, "properties"}.value().Map()
		wantSameNames(t, c.schema, strings.Split(taken, ", "), slices.Collect(maps.Keys(properties)))
	}

	var served, inDocument []string
	for _, code := range handler.Codes() {
		served = append(served, string(code))
	}
	for _, code := range document.Get("components.schemas.Problem.properties.code.enum").Array() {
		inDocument = append(inDocument, code.Str)
	}
	wantSameNames(t, "codes", served, inDocument)
}

func TestTheManualsSampleRepliesFitTheDocument(t *testing.T) {
	manual, err := os.ReadFile("../docs/reference/api.md")
	if err != nil {
		t.Fatal(err)
	}
	otherNames := map[string]string{"Reserve": "Reservation", "Budgets": "NamedBudget", "Errors": "Problem"}
	samples := 0
	for section := range strings.SplitSeq(string(manual), "\n## ") {
		title, _, _ := strings.Cut(section, "\n")
		if _, sample, ok := strings.Cut(section, "```json\n"); ok {
			sample, _, _ = strings.Cut(sample, "```")
			pointer{"components", "schemas", cmp.Or(otherNames[title], title)}.validate(t, sample)
			samples++
		}
	}
	if samples == 0 {
		t.Error("the manual has no sample reply")
	}
}

func TestEveryOperationAnswersAsDocumented(t *testing.T) {
	d, operations := openServer(t), documented()
	const reserve = `{"id": "a", "agent": "x", "route": "big", "input_tokens": 10, "run": "job", "priority": "low",
		"session": "chat", "pin": true}`
	const batch = `{"ops": [{"op": "reserve", "id": "b", "agent": "x", "route": "unpriced"},
		{"op": "start", "id": "none"}]}`
	key := d.post("/v1/keys", `{"role": "reader"}`).at("id").Str
	// The first never ends, and the others need more nodes. They have tests of their own.
	called := []string{"GET /v1/events", "POST /v1/cluster/transfer"}
	for _, verb := range []string{"add", "remove", "promote", "demote"} {
		called = append(called, "POST /v1/cluster/members/{name}/"+verb)
	}
	for _, c := range [][3]string{
		{"POST", "/v1/reservations", reserve},
		{"POST", "/v1/reservations/a/start", `{"wait_ms": 1000}`},
		{"POST", "/v1/reservations/a/extend", `{"ttl_ms": 5000}`},
		{"POST", "/v1/reservations/a/settle",
			`{"input_tokens": 9, "cache_write_tokens": 2, "cache_write_1h_tokens": 1, "failure": "timeout"}`},
		{"POST", "/v1/reservations/a/settle",
			`{"response": {"status": 200, "headers": {"a": "b", "c": 1, "d": ["e"]}, "body": {}}}`},
		{"POST", "/v1/batch", batch},
		{"POST", "/v1/reservations/b/release"},
		{"GET", "/v1/reservations/a"},
		{"GET", "/v1/reservations?limit=1"},
		{"GET", "/v1/headroom?consistency=stale"},
		{"POST", "/v1/explain", reserve},
		{"POST", "/v1/pause", `{"id": "p", "target": "big", "for_ms": 60000, "why": "a drill"}`},
		{"GET", "/v1/targets"},
		{"GET", "/v1/overview"},
		{"GET", "/v1/usage?by=agent,target,run,day"},
		{"GET", "/metrics"},
		{"POST", "/v1/resume", `{"target": "big"}`},
		{"POST", "/v1/adjust", `{"pool": "org", "limit": "usd_per_month", "by": 0.25, "why": "the invoice"}`},
		{"POST", "/v1/keys", `{"agent": "x*", "name": "the fleet"}`},
		{"DELETE", "/v1/keys/" + key},
		{"GET", "/v1/keys"},
		{"GET", "/v1/backup"},
		{"POST", "/v1/history/write-off", `{"why": "a drill", "dry_run": true}`},
		{"GET", "/v1/allocations"},
		{"GET", "/v1/backpressure"},
		{"PUT", "/v1/policy", `{"targets": {"big": {"limits": {"rpm": 5}}}}`},
		{"POST", "/v1/policy/preview",
			`{"targets": {"renamed": {"limits": {"usd_per_day": 5}, "price": {"input": 1, "output": 1}}}}`},
		{"POST", "/v1/policy/rollback", `{"version": 1, "base": 2, "why": "too tight"}`},
		{"PUT", "/v1/prices", acmePrices("2099-01-01", 1)},
		{"GET", "/v1/prices?model=acme-1"},
		{"DELETE", "/v1/prices"},
		{"PUT", "/v1/policy",
			`{"targets": {"big": {"price": 0}}, "budgets": {"team": {"limits": {"usd": 1}, "plans": {"pro": {"rpm": 5}}}}}`},
		{"GET", "/v1/budgets"},
		{"PUT", "/v1/budgets/team/ml", `{"id": "s", "plan": "pro", "limits": {"usd_per_day": 2.5, "rps": "unlimited"}}`},
		{"POST", "/v1/budgets/team/ml/credit", `{"id": "c", "limit": "usd_per_day", "amount": 10, "why": "a launch"}`},
		{"GET", "/v1/budgets/team"},
		{"GET", "/v1/budgets/team/ml"},
		{"DELETE", "/v1/budgets/team/ml"},
		{"GET", "/v1/policy"},
		{"GET", "/v1/policy/history"},
		{"GET", "/v1/audit"},
		{"GET", "/v1/alerts?limit=5"},
		{"POST", "/v1/alerts/test", `{}`},
		{"GET", "/v1/whoami"},
		{"GET", "/v1/cluster"},
		{"GET", "/healthz"},
		{"GET", "/readyz"},
		{"GET", "/openapi.json"},
		{"GET", "/"},
	} {
		operation := d.call(c[0], c[1], c[2]).want(http.StatusOK, `{}`).operation
		called = append(called, operation)
		if c[2] != "" {
			operations[operation].to("requestBody", "content", jsonType, "schema").validate(t, c[2])
		}
	}
	slices.Sort(called)
	wantSameNames(t, "operations called", slices.Compact(called), slices.Collect(maps.Keys(operations)))
}

// The manual sends its readers to the document, so a field or a parameter must not be added without a description.
func TestEveryFieldAndParameterIsDescribed(t *testing.T) {
	wantDescription := func(p pointer) {
		if p.to("description").value().Str == "" && p.resolved().to("description").value().Str == "" {
			t.Errorf("%s has no description", p)
		}
	}
	for name := range document.Get("components.schemas").Map() {
		schema := pointer{"components", "schemas", name}
		for _, property := range schema.propertyNames() {
			wantDescription(schema.to("properties", property))
		}
	}
	for _, operation := range documented() {
		for i := range operation.to("parameters").value().Array() {
			wantDescription(operation.to("parameters", strconv.Itoa(i)))
		}
	}
}
