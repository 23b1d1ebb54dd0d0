package provider

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"github.com/tidwall/gjson"

	"github.com/quorate/quorate/provider/internal/jsonscan"
)

// This file has what the implementations of Storage share.

// ErrLongLine stands for a line of a batch, or of its results, that is beyond its limit.
var ErrLongLine = errors.New("the line is too long")

// JSONLines yields each line that is not blank, without its line feed. A line is valid until the next. In place of one
// that is longer than maxBytes it yields [ErrLongLine], and goes on. Any other error ends the sequence.
func JSONLines(r io.Reader, maxBytes int) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		buffered := bufio.NewReaderSize(r, 64<<10)
		var line []byte
		for {
			piece, err := buffered.ReadSlice('\n')
			piece = bytes.TrimSuffix(piece, []byte("\n"))
			line = append(line, piece[:min(len(piece), maxBytes+1-len(line))]...)
			more := err == nil
			switch {
			case errors.Is(err, bufio.ErrBufferFull):
				continue
			case err != nil && err != io.EOF: // A wrapped EOF means that the text was cut short.
				yield(nil, err)
			case len(line) > maxBytes:
				more = yield(nil, ErrLongLine) && more
			case len(bytes.TrimSpace(line)) > 0:
				more = yield(line, nil) && more
			}
			if !more {
				return
			}
			line = line[:0]
		}
	}
}

// UniqueMembers returns the named members of a JSON object. They share its memory. It refuses an object that has one of
// them twice, even in different letter case, because Quorate might go by one of the two and the provider by the other.
func UniqueMembers(object []byte, names ...string) (map[string]gjson.Result, error) {
	root := gjson.Parse(unsafe.String(unsafe.SliceData(object), len(object)))
	if !json.Valid(object) || !root.IsObject() {
		return nil, errors.New("it is not a JSON object")
	}
	members := make(map[string]gjson.Result, len(names))
	for key, member := range root.ForEach {
		i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, key.Str) })
		switch {
		case i < 0:
		case key.Str != names[i]:
			return nil, fmt.Errorf("it has %q; write %q", key.Str, names[i])
		case members[key.Str].Exists():
			return nil, fmt.Errorf("it gives %q twice; give it once", key.Str)
		default:
			members[key.Str] = member
		}
	}
	return members, nil
}

// NewBatchLine parses the request of a line. members come from [UniqueMembers], and have it under the name body.
func NewBatchLine(op Operation, line []byte, members map[string]gjson.Result, body string) (BatchLine, error) {
	if !members[body].IsObject() {
		return BatchLine{}, fmt.Errorf("its %s is not a JSON object", body)
	}
	text := unsafe.String(unsafe.SliceData(line), len(line))
	from, to := members[body].Index, members[body].Index+len(members[body].Raw)
	request, err := ParseRequest(op, line[from:to])
	if err == nil && request.Background {
		err = errors.New("a request of a batch cannot run in the background; leave that out")
	}
	return BatchLine{CustomID: members["custom_id"].Str, Request: request, Before: text[:from], After: text[to:]}, err
}

// PageLimit reads the parameter limit of a request for a list.
func PageLimit(query url.Values, usual int) (int, error) {
	limit, err := strconv.Atoi(cmp.Or(query.Get("limit"), strconv.Itoa(usual)))
	if err != nil || limit < 1 {
		return 0, errors.New("limit must be a whole number above 0")
	}
	return limit, nil
}

// PageMembers returns the members that the pages of all formats have.
func PageMembers(objects []string, hasMore bool) map[string]any {
	data := make([]json.RawMessage, len(objects))
	for i, object := range objects {
		data[i] = json.RawMessage(object)
	}
	members := map[string]any{"data": data, "has_more": hasMore, "first_id": nil, "last_id": nil}
	if len(objects) > 0 {
		members["first_id"] = gjson.Get(objects[0], "id").Str
		members["last_id"] = gjson.Get(objects[len(objects)-1], "id").Str
	}
	return members
}

// PageObjects returns the objects of a page that a provider has sent, and whether more follow.
func PageObjects(page string) (objects []string, hasMore, isPage bool) {
	data := gjson.Get(page, "data")
	for _, object := range data.Array() {
		objects = append(objects, object.Raw)
	}
	return objects, gjson.Get(page, "has_more").Bool(), data.IsArray()
}

const (
	// MaxReferences bounds the stored objects that one request may name.
	MaxReferences = 4096
	// MaxIDBytes bounds the id of a stored object.
	MaxIDBytes = 256
)

// idPrefixes begin the ids of stored objects. Azure's files may begin with "assistant-".
var idPrefixes = []string{"file-", "file_", "assistant-", "batch_", "msgbatch_", "conv_", "resp_", "upload_"}

// callersData names the members that hold a caller's own objects, in which file_id means nothing to the provider.
// "input" is that of a call to a tool.
var callersData = []string{"input", "metadata", "input_schema", "parameters", "schema"}

// References returns the distinct ids of the stored objects that a request names, and stops after MaxReferences + 1.
// Nothing is known about the members of an unmetered request, so there each string that looks like an id counts.
func (r *Request) References() []string {
	ids := idSet{}
	ids.add(r.Conversation)
	ids.add(r.Root.Members["previous_response_id"].Str)
	byLooks := r.Operation.Kind == Unmetered
	text := r.Root.Raw
	// These escapes cover the letters of file_id.
	mayBeEscaped := strings.Contains(text, `\u005`) || strings.Contains(text, `\u006`)
	if byLooks || mayBeEscaped || strings.Contains(text, "file_id") {
		ids.collect(jsonscan.Value(text), byLooks)
	}
	return slices.Sorted(maps.Keys(ids))
}

type idSet map[string]bool

func (s idSet) add(id string) {
	if id != "" && len(id) <= MaxIDBytes && len(s) <= MaxReferences && !s[id] {
		s[strings.Clone(id)] = true
	}
}

// collect reads each token once, so that its work does not grow with the depth of the document.
func (s idSet) collect(rest jsonscan.Value, byLooks bool) {
	var member string // It names the member that the token is in, unless that has been left for an object within it.
	// These count the open objects within the caller's data, and within a prompt's variables, which may be files and may
	// have any name.
	var inData, inVariables int
	for rest != "" {
		var token jsonscan.Value
		token, rest = jsonscan.CutToken(rest)
		switch {
		case token == "{" && inData == 0 && (inVariables > 0 || member == "variables"):
			inVariables++
		case token == "{" && (inData > 0 || !byLooks && slices.Contains(callersData, member)):
			inData++
		case token == "}":
			inData, inVariables, member = max(0, inData-1), max(0, inVariables-1), ""
		case token == "[" && member != "file_ids":
			member = ""
		case inData > 0 || !token.IsString():
		case strings.HasPrefix(strings.TrimLeft(string(rest), " \t\r\n"), ":"):
			member = shortText(token)
		case member == "file_id" || member == "file_ids" || byLooks && looksLikeID(shortText(token)):
			s.add(shortText(token))
		}
	}
}

// shortText returns the content of a JSON string, or "" if that is too long for an id or a member's name.
func shortText(token jsonscan.Value) string {
	const longestEscape = 6
	if len(token) > longestEscape*MaxIDBytes+2 {
		return ""
	}
	return gjson.Parse(string(token)).Str
}

func looksLikeID(text string) bool {
	return slices.ContainsFunc(idPrefixes, func(prefix string) bool { return strings.HasPrefix(text, prefix) })
}
