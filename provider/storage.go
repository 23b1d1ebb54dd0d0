package provider

import (
	"io"
	"iter"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/quorate/quorate/provider/jsonedit"
)

// Storage is implemented by a [Format] whose API keeps objects at the provider, such as files and batches.
type Storage interface {
	// Paths lists the requests that concern stored objects.
	Paths() StoragePaths
	// StorageHeader returns the headers of a caller's request that a later request for the same object needs too.
	StorageHeader(caller http.Header) http.Header
	// Describe reads the JSON with which the provider describes an object.
	Describe(kind ObjectKind, object string) Description
	// Relink makes the addresses in such JSON begin with root, which is where a caller reaches the API's paths.
	Relink(object *jsonedit.Body, root string)

	// ReadPage reads the query of a request for a list, and PageQuery writes one for the newest objects after an id.
	ReadPage(kind ObjectKind, query url.Values) (Page, error)
	PageQuery(after string, limit int) url.Values
	// WritePage returns the reply to a request for a list.
	WritePage(objects []string, hasMore bool) []byte

	// BatchLayout says how the requests of a batch are sent.
	BatchLayout() BatchLayout
	// SplitBatch yields each request of a batch, which is valid until the next. An error ends the sequence.
	SplitBatch(batch io.Reader, maxLineBytes int) iter.Seq2[[]byte, error]
	// ParseLine parses one of them. An error is worded for the author of the batch.
	ParseLine(line []byte) (BatchLine, error)
	// ReadResult reads one line of a batch's results.
	ReadResult(line []byte) BatchResult
}

// ObjectKind is a kind of stored object.
type ObjectKind string

// The kinds of stored object. An upload is a file that arrives in parts.
const (
	File         ObjectKind = "file"
	Upload       ObjectKind = "upload"
	Batch        ObjectKind = "batch"
	Conversation ObjectKind = "conversation"
	Response     ObjectKind = "response"
)

// Action is what a request does with a stored object.
type Action uint8

// The actions.
const (
	Create    Action = iota + 1
	Enumerate        // It lists the objects of a kind.
	Retrieve         // Its reply describes the object.
	Cancel           // Its reply describes the object too.
	Delete
	Download // Its reply is the object's content, of any size.
	Append   // Its body is a part of the object's content, of any size.
	Complete // It turns the object into a file.
	Use      // It reads or changes something within the object.
)

// Access is a request that concerns a stored object. ID is empty for Create and Enumerate.
type Access struct {
	Kind   ObjectKind
	Action Action
	ID     string
}

// StoragePath is the method and the path of an [Access]. In Pattern, {id} is the object's id and * is any other part.
type StoragePath struct {
	Method, Pattern string
	Kind            ObjectKind
	Action          Action
}

// StoragePaths are all such paths of a format.
type StoragePaths []StoragePath

// Find returns the access that a request asks for. path is as in [Operation]. It accepts any letter case, and a
// version that is given twice, so that no spelling which a provider may accept passes unmetered.
func (paths StoragePaths) Find(method, path string) (Access, bool) {
	if version, rest, _ := strings.Cut(path, "/"); strings.EqualFold(version, "v1") {
		path = rest
	}
	for _, p := range paths {
		if id, matches := p.match(path); matches && p.Method == method {
			return Access{Kind: p.Kind, Action: p.Action, ID: id}, true
		}
	}
	return Access{}, false
}

func (p StoragePath) match(path string) (id string, matches bool) {
	if strings.Count(path, "/") != strings.Count(p.Pattern, "/") {
		return "", false
	}
	for wanted := range strings.SplitSeq(p.Pattern, "/") {
		var part string
		part, path, _ = strings.Cut(path, "/")
		switch {
		case wanted == "{id}":
			id = part
		case wanted != "*" && !strings.EqualFold(wanted, part):
			return "", false
		}
	}
	return id, true
}

// Of returns the method and the path of an access. Both are empty if the format has none for it.
func (paths StoragePaths) Of(access Access) (method, path string) {
	for _, p := range paths {
		if p.Kind == access.Kind && p.Action == access.Action {
			return p.Method, strings.Replace(p.Pattern, "{id}", access.ID, 1)
		}
	}
	return "", ""
}

// Description is what a provider says about a stored object. A field that it does not state is zero.
type Description struct {
	ID string
	// Expires is when the provider deletes the object.
	Created, Expires time.Time
	// Purpose is what a file is for.
	Purpose string
	// Files are those that the object has brought about, such as the output of a batch.
	Files []string

	// Ended says that a batch or a response will do no more work.
	Ended bool
	// InputFile has the requests of a batch. Requests counts them, and Succeeded counts those that are billed.
	InputFile           string
	Requests, Succeeded int64
	// Results downloads the results of a batch. It is zero if there are none.
	Results Access
}

// Page is the part of a list that a request asks for.
type Page struct {
	// After and Before are ids, of which at most one is set. The page is next to that object.
	After, Before string
	Limit         int
	OldestFirst   bool
	// Purpose and IDs narrow the list, unless they are empty.
	Purpose string
	IDs     []string
}

// BatchLayout says how a format sends the requests of a batch.
type BatchLayout struct {
	// FileMember names the member of the request for a new batch that has the id of a file of requests, which was
	// uploaded for the purpose FilePurpose. Both are empty if that request's own body has them.
	FileMember, FilePurpose string
	// Open, Separator and Close stand before, between and after the requests.
	Open, Separator, Close string
	// MaxRequests is the most that a batch may have.
	MaxRequests int
}

// BatchLine is one request of a batch. Its strings share the memory of its line.
type BatchLine struct {
	CustomID string
	Request  *Request
	// Before and After are the text of the line around the request's body.
	Before, After string
}

// BatchResult is the outcome of one request of a batch.
type BatchResult struct {
	CustomID string
	// Reply is the body of the answer, as a call outside a batch would have had it. It is empty if the request failed.
	Reply string
}
