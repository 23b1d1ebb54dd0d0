package mock

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// A validator checks a request for a provider with Config.Strict, and keeps the first fault that it finds. Its
// messages follow those of the real services, because clients recover from some errors by their wording.
type validator struct {
	config  Config
	dialect Dialect
	request Request
	body    gjson.Result
	// unknownField is the API's message for a field that it does not know, with a verb for the field's path.
	unknownField string
	fault        string
}

// validate returns the refusal that a real service would give for a request's body, or nil.
func (x *exchange) validate(q parsedRequest) *refusal {
	if !x.provider.config.Strict || q.endpoint.validate == nil {
		return nil
	}
	v := &validator{config: x.provider.config, dialect: x.dialect, request: x.request, body: q.body}
	q.endpoint.validate(v)
	if v.fault == "" {
		return nil
	}
	return &refusal{kind: Invalid, reason: v.fault}
}

func (v *validator) require(ok bool, format string, args ...any) {
	if !ok && v.fault == "" {
		v.fault = fmt.Sprintf(format, args...)
	}
}

// only requires that an object, if it is present, has no fields but those in a list, and none of them twice.
func (v *validator) only(path string, value gjson.Result, list string) {
	v.require(value.IsObject() || value.Type == gjson.Null, "%s: Input should be an object", path)
	if !value.IsObject() {
		return
	}
	seen := map[string]bool{}
	for key := range value.ForEach {
		field := strings.TrimPrefix(path+"."+key.Str, ".")
		v.require(among(key.Str, list), v.unknownField, field)
		v.require(!seen[key.Str], "%s: Duplicate field", field)
		seen[key.Str] = true
	}
}

// between requires that a number in the body, if it is present, lies in a range.
func (v *validator) between(path string, least, most float64) {
	n := v.body.Get(path)
	v.require(n.Type == gjson.Null || n.Type == gjson.Number && n.Num >= least && n.Num <= most,
		"%s: range: %v..%v", path, least, most)
}

func (v *validator) has(path string) bool { return v.body.Get(path).Type != gjson.Null }

// among reports whether name is in a list whose entries are separated by white space.
func among(name, list string) bool { return slices.Contains(strings.Fields(list), name) }

// elements returns those of an array, and nothing for any other value.
func elements(value gjson.Result) []gjson.Result {
	if !value.IsArray() {
		return nil
	}
	return value.Array()
}

func at(path string, index int) string { return path + "." + strconv.Itoa(index) }

var (
	claudeVersion = regexp.MustCompile(`claude-(?:[a-z]+-)?(\d)(?:-(\d))?(?:\D|$)`)
	geminiVersion = regexp.MustCompile(`gemini-(\d)(?:\.(\d))?`)
)

// generation returns ten times the version in a model's name, such as 46 for claude-sonnet-4-6, or 0 if it has none.
func generation(version *regexp.Regexp, model string) int {
	match := version.FindStringSubmatch(model)
	if match == nil {
		return 0
	}
	major, _ := strconv.Atoi(match[1])
	minor, _ := strconv.Atoi(match[2]) // 0 if there is none
	return 10*major + min(9, minor)
}
