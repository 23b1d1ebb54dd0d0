package neutral

import (
	"iter"
	"strconv"
	"strings"
)

// maxMembers bounds the members of an object that is read. No API defines as many.
const maxMembers = 64

// Object is a JSON object of a request. Each member that is read is taken out, so that [Object.Done] can refuse those
// that nobody knows. A member that is null counts as absent.
type Object struct {
	notes *Notes
	// what names the object in errors, as in "a message".
	what    string
	members []member
}

type member struct {
	name  string
	value Value
}

// Object begins to read a value, which must be an object or absent.
func (n *Notes) Object(value Value, what string) Object {
	o := Object{notes: n, what: what}
	if value == "" {
		return o
	}
	if !value.IsObject() {
		n.Malformed("%s must be an object", what)
	}
	o.members = make([]member, 0, 4)
	for name, v := range value.Members {
		if len(o.members) == maxMembers {
			n.Refuse("an unknown member of " + what)
			break
		}
		if v != "null" {
			o.members = append(o.members, member{name, v})
		}
	}
	return o
}

// Take returns a member of any type.
func (o Object) Take(name string) Value {
	for i, m := range o.members {
		if m.name == name {
			o.members[i].value = ""
			return m.value
		}
	}
	return ""
}

// Peek returns a member without taking it.
func (o Object) Peek(name string) Value {
	for _, m := range o.members {
		if m.name == name {
			return m.value
		}
	}
	return ""
}

// typed returns a member that begins with one of the bytes in first.
func (o Object) typed(name, first, kind string) Value {
	value := o.Take(name)
	if value != "" && strings.IndexByte(first, value[0]) < 0 {
		o.notes.Malformed("%s in %s must be %s", name, o.what, kind)
		return ""
	}
	return value
}

// Text returns a string as it is written.
func (o Object) Text(name string) Text { return Text(o.typed(name, `"`, "a string").Escaped()) }

// String returns a string, decoded.
func (o Object) String(name string) string { return o.Text(name).Decode() }

// Required is String for a member that must not be empty.
func (o Object) Required(name string) string {
	s := o.String(name)
	if s == "" {
		o.notes.Malformed("%s has no %s", o.what, name)
	}
	return s
}

// Flag returns a bool, or otherwise if it is absent.
func (o Object) Flag(name string, otherwise bool) bool {
	value := o.typed(name, "tf", "true or false")
	return value == "true" || value == "" && otherwise
}

// Number returns a number as it is written.
func (o Object) Number(name string) Value { return o.typed(name, "-0123456789", "a number") }

// Count returns a whole number, or 0 if it is absent or negative.
func (o Object) Count(name string) int64 {
	const most = 1 << 40
	return int64(min(max(Float(o.Number(name)), 0), most))
}

// Float returns a number's value, or 0 if it is absent.
func Float(number Value) float64 {
	f, _ := strconv.ParseFloat(string(number), 64) // One that is out of range reads as an infinity.
	return f
}

// Data returns an object whose members are the caller's own, such as a schema.
func (o Object) Data(name string) Value { return o.typed(name, "{", "an object") }

// Object begins to read a member that is an object.
func (o Object) Object(name string) Object { return o.notes.Object(o.Data(name), name) }

// List yields the elements of an array, until the request has failed.
func (o Object) List(name string) iter.Seq[Value] { return o.notes.Items(o.typed(name, "[", "a list")) }

// Items yields the elements of an array, or any other value by itself, until the request has failed.
func (n *Notes) Items(list Value) iter.Seq[Value] {
	return func(yield func(Value) bool) {
		list.Items(func(item Value) bool { return n.Err == nil && yield(item) })
	}
}

// Skip takes members that mean nothing to a model, such as the id that an API gave to an earlier answer.
func (o Object) Skip(names ...string) {
	for _, name := range names {
		o.Take(name)
	}
}

// Hints takes members that are left out, and records the names of those that say anything.
func (o Object) Hints(names ...string) {
	for _, name := range names {
		o.notes.OmitIf(!isEmpty(o.Take(name)), name)
	}
}

// Refuse takes members that cannot be carried, and refuses the request if one of them says anything.
func (o Object) Refuse(feature string, names ...string) {
	for _, name := range names {
		o.notes.RefuseIf(!isEmpty(o.Take(name)), feature)
	}
}

// Only takes a string, and refuses the request if it is there and differs from usual.
func (o Object) Only(name, usual, feature string) {
	stated := o.String(name)
	o.notes.RefuseIf(stated != "" && stated != usual, feature)
}

func isEmpty(v Value) bool {
	if v != "" && (v[0] == '[' || v[0] == '{') {
		return strings.TrimSpace(string(v[1:len(v)-1])) == ""
	}
	return v == "" || v == "false" || v == "0" || v == `""`
}

// Done refuses the request if the object has a member that was not read, or has one twice.
func (o Object) Done() {
	for _, m := range o.members {
		if m.value != "" {
			o.notes.Refuse("an unknown member of " + o.what)
		}
	}
}
