// Package modelrefs finds where a request to a provider names a model, or lets the provider choose one, apart from the
// request's main "model" field.
//
// Providers keep adding such fields, so the search goes by field names, at any depth. It skips only the parts that are
// the caller's data, such as messages and the schemas of tools.
package modelrefs

import (
	"encoding/json"
	"io"
	"maps"
	"mime"
	"mime/multipart"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/quorate/quorate/provider"
)

// maxRefs bounds the distinct models that one request may name.
const maxRefs = 64

// Ref is a place in a request that names a model, or lets the provider choose one.
type Ref struct {
	// Where describes the place for a person, as in "the field tools.model".
	Where string
	// Model is empty if the provider chooses, or if the place cannot be read.
	Model string
}

// BareModel returns Model without the prefix that Google's names have.
func (r Ref) BareModel() string { return strings.TrimPrefix(r.Model, "models/") }

// Find returns one Ref for each distinct model, and at most one with an empty Model. It skips the fields that the
// gateway overwrites with the model that the policy chose.
func Find(r *provider.Request, header http.Header, query string) []Ref {
	f := finder{request: r}
	// A wildcard route also matches "model@preset" and "model,other", which OpenRouter and LiteLLM read as more models.
	if strings.Contains(r.Model, "@preset") || strings.Contains(r.Model, ",") {
		f.add("the model's name", "")
	}
	if named := modelInPath.FindStringSubmatch(r.Operation.Path); named != nil {
		f.add("the path", named[1])
	}
	f.inForm("the query parameter ", query)
	for _, name := range slices.Sorted(maps.Keys(header)) {
		for _, value := range header[name] {
			f.inPair("the header "+name, strings.TrimSuffix(name, "-Deployment"), value)
		}
	}
	if r.Root.IsObject() {
		f.inDocument(r.Body)
	} else {
		f.inOtherBody(header, r.Body)
	}
	return f.refs
}

// IsHeader reports whether a header with this name names a model, or lets the provider choose one.
func IsHeader(name string) bool {
	role := roleOf(strings.TrimSuffix(name, "-Deployment"))
	return role == namesModels || role == choosesModels
}

// modelInPath matches the paths that the gateway does not read a model from, but a provider does.
var modelInPath = regexp.MustCompile(`(?:^|/)(?:deployments|engines|tunedModels|models?)/([^/:]+)`)

type finder struct {
	request *provider.Request
	refs    []Ref
}

func (f *finder) add(where, model string) {
	if len(f.refs) >= maxRefs {
		where, model = "naming so many models", ""
	}
	if !slices.ContainsFunc(f.refs, func(r Ref) bool { return r.Model == model }) {
		f.refs = append(f.refs, Ref{Where: where, Model: strings.Clone(model)})
	}
}

// inForm looks through a query or a form. It keeps the pairs that are not well escaped, as a provider may.
func (f *finder) inForm(where, form string) {
	unescape := func(text string) string {
		if plain, err := url.QueryUnescape(text); err == nil {
			return plain
		}
		return text
	}
	for pair := range strings.FieldsFuncSeq(form, func(r rune) bool { return r == '&' || r == ';' }) {
		name, value, _ := strings.Cut(pair, "=")
		f.inPair(where+unescape(name), unescape(name), unescape(value))
	}
}

func (f *finder) inPair(where, name, value string) {
	switch roleOf(name) {
	case namesModels:
		if value != "" {
			f.add(where, value)
		}
	case choosesModels:
		f.add(where, "")
	}
}

// role says how a field bears on which model runs.
type role uint8

const (
	ordinary      role = iota
	namesModels        // Its strings are models.
	choosesModels      // With any value, the provider chooses the model.
	storedAgent        // It names an agent or assistant stored at the provider, which sets the model.
	history            // It is the conversation, in which only the definitions of tools matter.
	data               // It is the caller's own data, in which "model" means nothing to the provider.
)

var roles = map[string]role{
	"modelname": namesModels, "modelid": namesModels, "modelids": namesModels, "modellist": namesModels,
	"deploymentid": namesModels, "deploymentname": namesModels, "lorapath": namesModels,

	"route": choosesModels, "preset": choosesModels, "userconfig": choosesModels, "autoroutingmode": choosesModels,
	"modelselectionconfig": choosesModels, "xportkeyconfig": choosesModels,

	"agent": storedAgent, "agentid": storedAgent, "assistantid": storedAgent,

	"messages": history, "input": history, "contents": history,

	"system": data, "systeminstruction": data, "instructions": data, "content": data, "prediction": data,
	"metadata": data, "clientmetadata": data, "labels": data, "variables": data, "trace": data,
	"responseformat": data, "text": data, "outputconfig": data, "outputformat": data, "structuredoutputs": data,
	"responseschema": data, "responsejsonschema": data, "guidedjson": data, "chattemplatekwargs": data,
	"function": data, "functions": data, "functiondeclarations": data, "inputschema": data, "outputschema": data,
	"inputexamples": data, "headers": data, "filters": data, "documents": data,
	"schema": data, "properties": data, "configs": data,
	"moderation": data, // It names a model that is free, and writes nothing.
}

var separators = strings.NewReplacer("_", "", "-", "", "[]", "")

// plainName drops case and separators, so that model_id, modelId and Model-Id are equal.
func plainName(name string) string { return separators.Replace(strings.ToLower(name)) }

func roleOf(name string) role {
	name = plainName(name)
	if strings.HasSuffix(name, "model") || strings.HasSuffix(name, "models") || strings.HasSuffix(name, "fallbacks") {
		return namesModels
	}
	return roles[name]
}

// inOtherBody looks through a body that is not one JSON object: a form, or a file.
func (f *finder) inOtherBody(header http.Header, body string) {
	kind, parameters, _ := mime.ParseMediaType(header.Get("Content-Type"))
	switch {
	case body == "":
	case len(header.Values("Content-Type")) > 1:
		f.add("a body with two content types", "")
	case strings.HasPrefix(kind, "multipart/"):
		f.inMultipart(multipart.NewReader(strings.NewReader(body), parameters["boundary"]))
	case looksLikeJSON(body):
		f.inBatchFile("a body that is not valid JSON", body)
	case kind == "application/x-www-form-urlencoded":
		f.inForm("the field ", body)
	case kind == "" || strings.Contains(kind, "json"):
		f.add("a body that is not valid JSON", "")
	}
}

// looksLikeJSON reports whether a lenient parser might read text as JSON, in UTF-8 or UTF-16, after any BOM.
func looksLikeJSON(text string) bool {
	const skipped = " \t\r\n\x00\xef\xbb\xbf\xfe\xff"
	for i := range len(text) {
		if strings.IndexByte(skipped, text[i]) < 0 {
			return text[i] == '{' || text[i] == '['
		}
	}
	return false
}

func (f *finder) inMultipart(form *multipart.Reader) {
	var files []string
	forBatch, hasPurpose := false, false
	for {
		part, err := form.NextPart()
		if err == io.EOF { //nolint:errorlint // A wrapped EOF means that the form has no end.
			break
		}
		var text strings.Builder
		if err == nil {
			_, err = io.Copy(&text, part)
		}
		if err != nil {
			f.add("a form that cannot be read", "")
			return
		}
		if part.FormName() == "purpose" {
			hasPurpose = true
			forBatch = forBatch || strings.Contains(strings.ToLower(text.String()), "batch")
		}
		if part.FormName() != "model" || !f.request.IsForm() {
			f.inPair("the field "+part.FormName(), part.FormName(), text.String())
		}
		if looksLikeJSON(text.String()) {
			files = append(files, text.String())
		}
	}
	if (forBatch || !hasPurpose) && !f.request.IsForm() {
		for _, file := range files {
			f.inBatchFile("a file that is not valid JSON Lines", file)
		}
	}
}

// inBatchFile looks through a file with one request in each line, or one JSON document.
func (f *finder) inBatchFile(ifUnreadable, file string) {
	if json.Valid([]byte(file)) {
		f.inDocument(file)
		return
	}
	for line := range strings.Lines(file) {
		switch {
		case strings.TrimSpace(line) == "":
		case json.Valid([]byte(line)):
			f.inDocument(line)
		default:
			f.add(ifUnreadable, "")
			return
		}
	}
}
