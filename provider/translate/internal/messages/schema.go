package messages

import (
	"github.com/quorate/quorate/provider/translate/internal/neutral"
)

// The most that Claude enforces in one request. The last two are sums over its strict tools and its answer's schema.
const (
	maxStrictTools = 20
	maxOptional    = 24
	maxUnions      = 16
)

// enforced counts what Claude has been asked to enforce.
type enforced struct{ tools, optional, unions int }

// admit counts a schema, if Claude can enforce it beside the earlier ones, and reports whether it can.
func (e *enforced) admit(t neutral.Traits) bool {
	optional, unions := e.optional+t.Optional, e.unions+t.Unions
	if t.Open || t.Limits || t.Exotic || t.Recursive || optional > maxOptional || unions > maxUnions {
		return false
	}
	e.optional, e.unions = optional, unions
	return true
}

func (w *writer) putFormat() {
	w.RefuseIf(!w.enforcesSchemas(), "structured output")
	if w.Format.Schema == "" {
		w.Refuse("JSON output without a schema")
		return
	}
	traits := neutral.Inspect(w.Format.Schema)
	w.RefuseIf(traits.Open || traits.Limits, "an output schema with bounds or unlisted properties")
	w.RefuseIf(!w.enforced.admit(traits), "so complex an output schema")
	w.OmitIf(w.Format.Description != "", "format_description")
	w.Put(`"format":{"type":"json_schema","schema":$}`, traits.Closed)
}

// putToolSchema keeps strict tools strict as long as there is room, so a tool that is added changes no earlier one.
func (w *writer) putToolSchema(tool *neutral.Tool) {
	if tool.Strict && w.enforcesSchemas() && w.enforced.tools < maxStrictTools {
		traits := neutral.Inspect(tool.Schema)
		if w.enforced.admit(traits) {
			w.enforced.tools++
			w.Put(`"input_schema":$,"strict":true`, traits.Closed)
			return
		}
	}
	w.OmitIf(tool.Strict, "strict")
	w.Put(`"input_schema":$`, tool.Schema)
}
