package neutral

import (
	"maps"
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
	// Optional counts the properties that are not required, and Unions the schemas that allow several types.
	Optional, Unions int
	// Limits says that the schema bounds a number, or the length of a string or a list.
	Limits bool
	// Exotic says that it has a keyword or a format of strings that neither Anthropic nor OpenAI enforces.
	Exotic bool
	// URIs says that it has the format uri, which only Anthropic enforces.
	URIs bool
	// Recursive says that it refers to itself, or has a definition that does, which only OpenAI enforces.
	Recursive bool
}

// inspector finds the traits of one schema.
type inspector struct {
	Traits
	// references holds the addresses that each definition refers to, under its own. pending holds those of the root,
	// and then those of the definition that is being read.
	references map[string][]string
	pending    []string
}

var (
	limitKeywords = []string{
		"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength", "maxItems",
	}
	// exoticKeywords includes allOf, whose branches would rule each other out if they were closed.
	exoticKeywords = []string{
		"allOf", "oneOf", "not", "if", "dependentRequired", "dependentSchemas", "patternProperties", "propertyNames",
		"minProperties", "maxProperties", "prefixItems", "uniqueItems", "contains",
	}
	commonFormats = []string{"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}
	// schemaMaps are the keywords that hold schemas by name, and schemaLists those that hold one or a list of them.
	schemaMaps  = []string{"properties", "$defs", "definitions"}
	schemaLists = []string{"items", "anyOf"}
)

// Inspect returns the traits of a schema.
func Inspect(schema Value) Traits {
	t := inspector{references: map[string][]string{}}
	var w Writer
	t.copySchema(&w, schema, 0)
	t.references["#"] = t.pending
	t.Closed, t.Recursive = Value(w.Bytes), hasCycle(t.references)
	return t.Traits
}

// hasCycle reports whether a graph has a cycle, by taking away the nodes that no edge leads to until none is left.
func hasCycle(edges map[string][]string) bool {
	incoming, left := map[string]int{}, 0
	for _, ends := range edges {
		for _, end := range ends {
			incoming[end]++
			left++
		}
	}
	free := slices.DeleteFunc(slices.Collect(maps.Keys(edges)), func(node string) bool { return incoming[node] > 0 })
	for i := 0; i < len(free); i++ {
		for _, end := range edges[free[i]] {
			incoming[end]--
			left--
			if incoming[end] == 0 {
				free = append(free, end)
			}
		}
	}
	return left > 0
}

func (t *inspector) copySchema(w *Writer, schema Value, depth int) {
	switch {
	case depth > maxSchemaDepth:
		t.Open = true
		w.Put(`$`, schema)
	case schema.IsObject():
		w.Put(`{`)
		for keyword, value := range schema.Members {
			w.Put(`$:`, keyword)
			t.noteKeyword(keyword, value)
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

func (t *inspector) noteKeyword(keyword string, value Value) {
	switch {
	case keyword == "$ref":
		t.pending = append(t.pending, Text(value.Escaped()).Decode())
	case keyword == "anyOf", keyword == "type" && value[0] == '[':
		t.Unions++
	case keyword == "format" && value == `"uri"`:
		t.URIs = true
	case keyword == "format" && !slices.Contains(commonFormats, value.Escaped()),
		slices.Contains(exoticKeywords, keyword):
		t.Exotic = true
	case slices.Contains(limitKeywords, keyword), keyword == "minItems" && Float(value) > 1:
		t.Limits = true
	}
}

func (t *inspector) copyKeyword(w *Writer, keyword string, value Value, depth int) {
	switch {
	case slices.Contains(schemaLists, keyword):
		t.copySchema(w, value, depth)
	case slices.Contains(schemaMaps, keyword) && value.IsObject():
		w.Put(`{`)
		for name, schema := range value.Members {
			before := len(t.pending)
			w.Put(`$:`, name)
			t.copySchema(w, schema, depth)
			if depth == 1 && keyword != "properties" {
				t.references["#/"+keyword+"/"+name] = slices.Clone(t.pending[before:])
				t.pending = t.pending[:before]
			}
		}
		w.Put(`}`)
	default:
		w.Put(`$`, value)
	}
}

func (t *inspector) closeObject(w *Writer, schema Value) {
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
	t.Optional += max(optional, 0)
	switch others := f["additionalProperties"]; {
	case others == "" && f["properties"] != "":
		w.Put(`"additionalProperties":false`)
	case others != "false":
		t.Open = true
	}
}
