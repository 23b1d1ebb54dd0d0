package neutral

import (
	"slices"
	"strings"
)

// maxSchemaDepth bounds how deep a schema is read. One that goes deeper counts as Open.
const maxSchemaDepth = 24

// completeSchema adds the members that some APIs require in the schema of a function's arguments.
func completeSchema(schema Value) Value {
	if schema == "" {
		schema = "{}"
	}
	var w Writer
	if schema.Get("type") == "" {
		w.Put(`"type":"object"`)
	}
	if schema.Get("properties") == "" {
		w.Put(`"properties":{}`)
	}
	if w.Bytes == nil {
		return schema
	}
	w.Put(`$`, Value(strings.TrimSpace(string(schema[1:len(schema)-1]))))
	return Value("{" + strings.TrimSuffix(string(w.Bytes), ",") + "}")
}

// Traits are what decides whether a provider can enforce a JSON Schema.
type Traits struct {
	// Closed is the schema with "additionalProperties": false in each object that lists its properties and is silent on
	// others. Whatever matches it also matches the original.
	Closed Value
	// Open says that an object is meant to have properties which the schema does not list.
	Open bool
	// Optional says that an object has a property which is not required.
	Optional bool
	// Limits says that the schema bounds a number, or the length of a string or a list.
	Limits bool
}

var (
	limitKeywords = []string{
		"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength", "maxItems",
	}
	// schemaMaps are the keywords that hold schemas by name, and schemaLists those that hold one or a list of them.
	schemaMaps  = []string{"properties", "$defs", "definitions"}
	schemaLists = []string{"items", "prefixItems", "anyOf", "oneOf", "allOf"}
)

// Inspect returns the traits of a schema.
func Inspect(schema Value) Traits {
	var t Traits
	var w Writer
	t.copySchema(&w, schema, 0)
	t.Closed = Value(w.Bytes)
	return t
}

func (t *Traits) copySchema(w *Writer, schema Value, depth int) {
	switch {
	case depth > maxSchemaDepth:
		t.Open = true
		w.Put(`$`, schema)
	case schema.IsObject():
		w.Put(`{`)
		for keyword, value := range schema.Members {
			w.Put(`$:`, keyword)
			t.copyKeyword(w, keyword, value, depth+1)
		}
		t.closeObject(w, schema)
		w.Put(`}`)
	case schema[0] == '[':
		w.Put(`[`)
		for item := range schema.Items {
			t.copySchema(w, item, depth+1)
		}
		w.Put(`]`)
	default:
		w.Put(`$`, schema)
	}
}

func (t *Traits) copyKeyword(w *Writer, keyword string, value Value, depth int) {
	switch {
	case slices.Contains(schemaLists, keyword):
		t.copySchema(w, value, depth)
	case slices.Contains(schemaMaps, keyword) && value.IsObject():
		w.Put(`{`)
		for name, schema := range value.Members {
			w.Put(`$:`, name)
			t.copySchema(w, schema, depth)
		}
		w.Put(`}`)
	default:
		t.Limits = t.Limits || slices.Contains(limitKeywords, keyword) || keyword == "minItems" && Float(value) > 1
		w.Put(`$`, value)
	}
}

func (t *Traits) closeObject(w *Writer, schema Value) {
	f := schema.Fields("type", "properties", "required", "additionalProperties")
	if f["properties"] == "" && !strings.Contains(string(f["type"]), `"object"`) {
		return
	}
	optional := 0
	for range f["properties"].Members {
		optional++
	}
	for range f["required"].Items {
		optional--
	}
	t.Optional = t.Optional || optional > 0
	switch others := f["additionalProperties"]; {
	case others == "" && f["properties"] != "":
		w.Put(`"additionalProperties":false`)
	case others != "false":
		t.Open = true
	}
}
