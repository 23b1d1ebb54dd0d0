package neutral

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/tidwall/gjson"

	"github.com/quorate/quorate/provider/internal/jsonscan"
)

// Value is the text of one valid JSON value. It is empty for a value that is absent.
type Value = jsonscan.Value

// Text is what stands between the quotes of a JSON string. Prompts and answers stay in this form, so that they are
// copied once and never decoded. Two Texts can be joined as they are.
type Text string

// Paragraph separates texts that a target takes only as one.
const Paragraph Text = `\n\n`

// Escape returns s as a Text. Unlike encoding/json, it changes only the bytes that JSON forbids in a string.
func Escape(s string) Text {
	var b strings.Builder
	done := 0
	for i := range len(s) {
		c := s[i]
		if c >= ' ' && c != '"' && c != '\\' {
			continue
		}
		b.WriteString(s[done:i])
		done = i + 1
		if short := strings.IndexByte("\"\\\n\r\t", c); short >= 0 {
			b.WriteByte('\\')
			b.WriteByte(`"\nrt`[short])
		} else {
			fmt.Fprintf(&b, `\u%04x`, c)
		}
	}
	if done == 0 {
		return Text(s)
	}
	b.WriteString(s[done:])
	return Text(b.String())
}

// TextOf returns the text of a string, and "" for any other value.
func TextOf(value gjson.Result) Text { return Text(Value(value.Raw).Escaped()) }

// Decode returns the characters that the text stands for.
func (t Text) Decode() string {
	if !strings.Contains(string(t), `\`) {
		return string(t)
	}
	return gjson.Parse(`"` + string(t) + `"`).Str
}

// IsBlank reports whether the text is only white space.
func (t Text) IsBlank() bool {
	for rest := string(t); rest != ""; {
		r, size := jsonscan.FirstRune(rest)
		if !unicode.IsSpace(r) {
			return false
		}
		rest = rest[size:]
	}
	return true
}

// Join is strings.Join for Texts.
func Join(texts []Text, separator Text) Text {
	plain := make([]string, len(texts))
	for i, text := range texts {
		plain[i] = string(text)
	}
	return Text(strings.Join(plain, string(separator)))
}

// Writer writes JSON from templates, with its members in the order given.
type Writer struct{ Bytes []byte }

// Put appends a template, in which each $ stands for an argument: a Text or a string, which is quoted, a list of Texts,
// a Value, a number or a bool. It first adds a comma if one is needed.
func (w *Writer) Put(template string, args ...any) {
	follows := len(w.Bytes) > 0 && !strings.ContainsRune("{[: ", rune(w.Bytes[len(w.Bytes)-1]))
	if follows && template[0] != '}' && template[0] != ']' {
		w.Bytes = append(w.Bytes, ',')
	}
	for _, arg := range args {
		var before string
		before, template, _ = strings.Cut(template, "$")
		w.Bytes = appendArgument(append(w.Bytes, before...), arg)
	}
	w.Bytes = append(w.Bytes, template...)
}

func appendArgument(b []byte, arg any) []byte {
	switch v := arg.(type) {
	case Text:
		return append(append(append(b, '"'), v...), '"')
	case string:
		return append(append(append(b, '"'), Escape(v)...), '"')
	case []Text:
		return append(append(append(b, `["`...), Join(v, `","`)...), `"]`...)
	case Value:
		return append(b, v...)
	case int:
		return strconv.AppendInt(b, int64(v), 10)
	case int64:
		return strconv.AppendInt(b, v, 10)
	case bool:
		return strconv.AppendBool(b, v)
	}
	panic("a template has an argument of an unknown type")
}

// Optional appends a member, unless its text is empty.
func (w *Writer) Optional(name string, text Text) {
	if text != "" {
		w.Put(`$:$`, name, text)
	}
}

// Event appends a server-sent event, whose data is what write puts. name may be empty.
func (w *Writer) Event(name string, write func()) {
	if name != "" {
		w.Bytes = append(append(append(w.Bytes, "event: "...), name...), '\n')
	}
	w.Bytes = append(w.Bytes, "data: "...)
	write()
	w.Bytes = append(w.Bytes, "\n\n"...)
}

// Nullable returns s as a JSON string, or null if it is empty.
func Nullable(s string) Value {
	if s == "" {
		return "null"
	}
	return Value(`"` + Escape(s) + `"`)
}
