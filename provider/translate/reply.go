package translate

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"

	"github.com/tidwall/gjson"

	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/provider/translate/internal/neutral"
)

// Translation is a request in a target's API, with what is needed to translate its reply. It shares no memory with the
// caller's request.
type Translation struct {
	// Operation has the Format of the target's provider. Give it and Body to [provider.ParseRequest].
	Operation provider.Operation
	Body      []byte
	// Header holds the headers that the target's API requires, and Query its escaped "name=value" pairs. They replace
	// the caller's.
	Header http.Header
	Query  []string
	// Omitted names the hints that were left out, in order. The names are fixed words that are safe in a header.
	Omitted []string
	// Created may be set to the time of the call, in seconds since 1970. It dates a reply that the target has not dated.
	Created int64

	caller        callerSide
	target        targetSide
	model, issuer string
	requestHash   uint64
	style         neutral.Style
	tools         map[string]neutral.ToolName
	callIDs       neutral.IDs
}

func (t *Translation) newBuilder() *neutral.Builder {
	return &neutral.Builder{
		Reply: neutral.Reply{
			ID: fmt.Sprint(t.requestHash, t.Created), RequestHash: t.requestHash, Model: t.model, Created: t.Created,
		},
		Style: t.style, Issuer: t.issuer, Tools: t.tools, Used: maps.Clone(t.callIDs),
	}
}

// Reply translates a whole reply. It fails if that is not an answer, or reports an error.
func (t *Translation) Reply(whole []byte) ([]byte, error) {
	builder := t.newBuilder()
	decode(builder, whole, t.target.decoder(builder).Whole)
	builder.Finish()
	if builder.Failure != nil {
		return nil, builder.Failure
	}
	var out neutral.Writer
	t.caller.encoder(&out, t.style).Whole(&builder.Reply)
	return out.Bytes, nil
}

// decode gives a reply or an event to read, unless it is an error or is not JSON.
func decode(builder *neutral.Builder, data []byte, read func(gjson.Result)) {
	if !json.Valid(data) {
		builder.Break("is not JSON")
		return
	}
	parsed := gjson.ParseBytes(data)
	if reported, isError := neutral.ErrorIn(parsed); isError {
		builder.Fail(neutral.NewFailure(0, reported))
		return
	}
	read(parsed)
}

// Error translates a provider's error reply, whose body need not be JSON.
func (t *Translation) Error(status int, body []byte) (int, []byte) {
	e := t.caller.failure(neutral.ReadFailure(status, body))
	return e.Status, t.caller.format.ErrorBody(e)
}
