package neutral

import (
	"encoding/json"
	"regexp"
	"strings"
)

// arguments follows the JSON of a tool call's arguments as it arrives in pieces. It finds where they end, since Chat
// does not say, and takes the text of a custom tool out of the object that the target has written.
type arguments struct {
	depth             int
	inString, escaped bool
	// hasText says that there has been more than white space, and closed that the outermost value has ended.
	hasText, closed bool

	// The other fields are for a custom tool. held is the JSON that has not been passed on. inInput says that it
	// continues the string of the member input, and afterInput that this string has ended.
	held                []byte
	inInput, afterInput bool
}

// maxOpeningBytes bounds the search for inputOpening.
const maxOpeningBytes = 64

var (
	inputOpening = regexp.MustCompile(`^\s*\{\s*"input"\s*:\s*"`)
	// wholeCharacters matches as much of a JSON string as can be passed on. It stops at the closing quote, and before an
	// escape or a pair of surrogates that is incomplete.
	wholeCharacters = regexp.MustCompile(`^(?:[^"\\]+|\\[^u]|\\u[dD][89abAB][[:xdigit:]]{2}\\u[[:xdigit:]]{4}|` +
		`\\u(?:[0-9a-cA-CefEF][[:xdigit:]]|[dD][0-7c-fC-F])[[:xdigit:]]{2})*`)
)

// add takes the next piece, and returns the text that the caller gets for it.
func (a *arguments) add(piece Text, isCustom bool) Text {
	decoded := piece.Decode()
	for i := range len(decoded) {
		a.step(decoded[i])
	}
	if !isCustom {
		return piece
	}
	if a.afterInput {
		return ""
	}
	a.held = append(a.held, decoded...)
	if !a.inInput {
		opening := inputOpening.Find(a.held[:min(len(a.held), maxOpeningBytes)])
		if opening == nil {
			return ""
		}
		a.held, a.inInput = a.held[len(opening):], true
	}
	whole := wholeCharacters.Find(a.held)
	a.held = a.held[len(whole):]
	a.afterInput = len(a.held) > 0 && a.held[0] == '"'
	return repair(string(whole))
}

func (a *arguments) step(c byte) {
	a.hasText = a.hasText || c > ' '
	switch {
	case a.escaped:
		a.escaped = false
	case a.inString:
		a.escaped, a.inString = c == '\\', c != '"'
	case c == '"':
		a.inString = true
	case c == '{' || c == '[':
		a.depth++
	case c == '}' || c == ']':
		a.depth--
		a.closed = a.closed || a.depth == 0
	}
}

// rest returns the last text that the caller gets, once the call is complete.
func (a *arguments) rest(isCustom bool) Text {
	switch {
	case !isCustom && !a.hasText:
		return "{}"
	case !isCustom || a.afterInput:
		return ""
	case a.inInput: // The string was cut off, or has an escape that is not valid.
		return Escape(strings.TrimSuffix(string(a.held), `"}`))
	}
	if json.Valid(a.held) {
		if input := Value(strings.TrimSpace(string(a.held))).Get("input"); input.IsString() {
			return Text(input.Escaped())
		}
	}
	return Escape(string(a.held)) // The model has ignored the schema, and may have written the text itself.
}

// repair returns a piece of a JSON string that a model has written, with any line break or unknown escape in it made
// valid.
func repair(piece string) Text {
	var b strings.Builder
	for i := 0; i < len(piece); i++ {
		if piece[i] == '\\' && strings.IndexByte(`"\/bfnrtu`, piece[i+1]) >= 0 {
			b.WriteString(piece[i : i+2])
			i++
		} else {
			b.WriteString(string(Escape(piece[i : i+1])))
		}
	}
	return Text(b.String())
}
