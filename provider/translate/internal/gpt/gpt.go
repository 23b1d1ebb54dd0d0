// Package gpt holds what OpenAI's two APIs, Chat and Responses, have in common: what their models take, and the members
// that both spell alike.
package gpt

import (
	"cmp"
	"net/http"
	"regexp"
	"strings"

	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/provider/anthropic"
	"github.com/quorate/quorate/provider/translate/internal/neutral"
)

var (
	gptVersion = regexp.MustCompile(`(?:^|[/.])gpt-(\d)(?:\.(\d))?`)
	oSeries    = regexp.MustCompile(`(?:^|/)o\d(?:-|$)`)
)

// Draft is a request while it is written in either API.
type Draft struct {
	*neutral.Draft
	// Version is that of a GPT model, as [neutral.Version] gives it, or 0.
	Version int
	// Reasons says that the model is one of OpenAI's that think before they answer.
	Reasons bool
	// Effort is what the model is sent, or 0.
	Effort neutral.Effort
	// Mark is the member that marks a part for the cache. It is empty if the target has none.
	Mark string
	// marksLeft is how many more of the caller's marks are carried.
	marksLeft int
}

// NewDraft works out what the target's model takes.
func NewDraft(base *neutral.Draft) *Draft {
	d := &Draft{Draft: base, Version: neutral.Version(gptVersion, base.Model)}
	d.Reasons = d.Version >= 500 && !strings.Contains(d.Model, "-chat") || oSeries.MatchString(d.Model)
	d.RefuseIf(d.Prefill, "a prefilled answer")
	d.chooseEffort()
	if d.AtOpenAI() && d.Version >= 506 {
		d.Mark = `"prompt_cache_breakpoint":{"mode":"explicit"}`
	}
	// Of a request's four marks, one is the target's own at the end of the conversation. It serves for the caller's last.
	marks, endsMarked := d.Marks()
	if endsMarked {
		marks--
	}
	d.marksLeft = min(marks, 3)
	return d
}

// AtOpenAI reports whether the provider takes all members of OpenAI's own API.
func (d *Draft) AtOpenAI() bool { return d.Provider == "openai" || d.Provider == "azure" }

// IsOpenAIs reports whether the model is known to be one of OpenAI's hosted models.
func (d *Draft) IsOpenAIs() bool { return d.Version > 0 || d.Reasons }

func (d *Draft) chooseEffort() {
	least, most := neutral.Low, neutral.High
	switch {
	case !d.Reasons && !strings.Contains(d.Model, "gpt-oss") && d.Provider != "openrouter":
		// Many servers refuse an effort for a model that does not reason.
		d.OmitIf(d.Reasoning.IsStated(), "reasoning")
		return
	case d.Reasons && strings.Contains(d.Model, "-pro"):
		least = neutral.High
	case strings.Contains(d.Model, "-codex"):
	case d.Version == 500:
		least = neutral.Minimal
	case d.Version > 500 && d.Version < 600 && d.Reasoning.Effort == neutral.NoEffort:
		least = neutral.NoEffort
	}
	if d.Version >= 506 {
		most = neutral.Max
	} else if d.Version >= 502 {
		most = neutral.ExtraHigh
	}
	if level := d.Reasoning.Level(); level != 0 {
		d.Effort = level.Within(least, most)
	}
}

// PutSampling is that of [neutral.Draft], but omits all parameters for a model that refuses them while it reasons.
func (d *Draft) PutSampling(names map[string]string) {
	if d.Reasons && d.Effort != neutral.NoEffort {
		names = nil
	}
	d.Draft.PutSampling(names)
}

// PutMark writes a part's cache mark, if it has one that is carried.
func (d *Draft) PutMark(part *neutral.Part) {
	if part.Marked && d.Mark != "" && d.marksLeft > 0 {
		d.marksLeft--
		d.Put(d.Mark)
	}
}

// PutCacheKey writes the cache key, and records the cache marks that were not carried. Call it after the conversation.
func (d *Draft) PutCacheKey() {
	marks, _ := d.Marks()
	d.OmitIf(d.marksLeft > 0 || marks > 0 && d.Mark == "" || marks > 4, "cache_control")
	d.OmitIf(d.OnlyMarks, "prompt_cache_options")
	if d.AtOpenAI() {
		d.Optional("prompt_cache_key", d.CacheKey)
	} else {
		d.OmitIf(d.CacheKey != "", "prompt_cache_key")
	}
}

// TakenVerbosity returns the request's verbosity if the model takes one, and omits it otherwise.
func (d *Draft) TakenVerbosity() neutral.Text {
	if d.Reasons && d.Version >= 500 && !strings.Contains(d.Model, "-codex") {
		return neutral.Escape(d.Verbosity)
	}
	d.OmitIf(d.Verbosity != "", "verbosity")
	return ""
}

// strictSchema returns the schema to send, and whether OpenAI is to enforce it. It can do so only if every property is
// listed and required, and it knows every keyword.
func (d *Draft) strictSchema(schema neutral.Value, isWanted bool) (neutral.Value, bool) {
	if !isWanted {
		return schema, false
	}
	traits := neutral.Inspect(schema)
	if traits.Open || traits.Optional > 0 || traits.Exotic || traits.URIs {
		d.Omit("strict")
		return schema, false
	}
	return traits.Closed, true
}

// PutFunction writes the members that describe a function, all but strict, whose value it returns.
func (d *Draft) PutFunction(tool *neutral.Tool) (isStrict bool) {
	schema, isStrict := d.strictSchema(tool.Schema, tool.Strict)
	d.OmitIf(tool.Marked, "cache_control")
	d.Put(`"name":$`, tool.Wire())
	d.Optional("description", tool.Description)
	d.Put(`"parameters":$`, schema)
	return isStrict
}

// PutToolUse writes the tool choice, unless that names a tool, and whether calls may be parallel.
func (d *Draft) PutToolUse() {
	if d.Chosen == "" {
		d.Optional("tool_choice", neutral.Text(d.Choice))
	}
	if d.Serial {
		d.Put(`"parallel_tool_calls":false`)
	}
}

// PutSchema writes the members that describe the schema of the answer.
func (d *Draft) PutSchema() {
	d.RefuseIf(d.IsOpenAIs() && d.Format.Schema.Get("type") != `"object"`, "an output schema that is not an object's")
	schema, isStrict := d.strictSchema(d.Format.Schema, d.Format.Strict)
	d.Put(`"name":$`, cmp.Or(d.Format.Name, "answer"))
	d.Optional("description", d.Format.Description)
	d.Put(`"schema":$,"strict":$`, schema, isStrict)
}

// FileName returns a document's name, which both APIs require with its bytes.
func FileName(document *neutral.Media) neutral.Text {
	if document.Type == neutral.PDF && !strings.HasSuffix(strings.ToLower(string(document.Name)), ".pdf") {
		return cmp.Or(document.Name, "document") + ".pdf"
	}
	return cmp.Or(document.Name, "document")
}

// InvalidRequest is the code of a caller's error for which the provider has given none.
const InvalidRequest = "invalid_request"

// Error returns a failure with the status and the code that OpenAI's clients act on.
func Error(f *neutral.Failure) provider.Error {
	e := provider.Error{Status: f.Status, Code: f.Code, Message: f.Message}
	if e.Status == anthropic.StatusOverloaded {
		e.Status = http.StatusServiceUnavailable
	}
	switch {
	case f.Overflow:
		e.Code = "context_length_exceeded"
	case e.Code != "":
	case e.Status == http.StatusTooManyRequests:
		e.Code = "rate_limit_exceeded"
	case e.Status >= http.StatusInternalServerError:
		e.Code = "server_error"
	default:
		e.Code = InvalidRequest
	}
	return e
}
