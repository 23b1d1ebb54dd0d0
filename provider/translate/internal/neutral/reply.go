package neutral

import (
	"strconv"

	"github.com/tidwall/gjson"
)

// Reply is a model's answer.
type Reply struct {
	ID, Model string
	// RequestHash is that of the caller's request.
	RequestHash uint64
	// Created is in seconds since 1970.
	Created int64
	// Parts are of the kinds Plain, Thought and Call.
	Parts []Part
	Stop  Stop
	// Sequence is the stop sequence that ended the answer, if the target has named it.
	Sequence string
	Usage    Usage
}

// IDFor returns the id that the caller is given. It does not show the target's own, which the caller's API may refuse.
// It also depends on the request, because some servers repeat their ids, and Claude Code merges replies that share one.
func (r *Reply) IDFor(prefix string) string {
	return prefix + Hash(r.ID+"\n"+strconv.FormatUint(r.RequestHash, 16), 24)
}

// Stop says why an answer ended.
type Stop uint8

// The reasons.
const (
	Finished Stop = iota
	AtSequence
	ForTools
	AtLimit
	ContextFull
	Refused
)

// Usage counts tokens. Input includes CacheRead and CacheWrite, and Output includes Reasoning.
type Usage struct{ Input, CacheRead, CacheWrite, Output, Reasoning int64 }

// Tokens returns a count from a reply, within bounds that keep sums of counts from overflowing.
func Tokens(count gjson.Result) int64 { return int64(min(max(count.Num, 0), 1e12)) }

// Decoder reads one reply of a target into a [Builder].
type Decoder interface {
	// Whole reads a reply that is not streamed.
	Whole(reply gjson.Result)
	// Event reads the data of one event of a stream. It calls [Builder.Finish] at the last.
	Event(data gjson.Result)
}

// Encoder writes a caller's reply, either with Whole or as a stream. A stream has one part at a time: Open, any number
// of Deltas, and Close.
type Encoder interface {
	Whole(*Reply)
	Begin(*Reply)
	// Open is given a part without its text or the state of its reasoning, and Close the whole part.
	Open(index int, part *Part)
	Delta(index int, part *Part, text Text)
	Close(index int, part *Part)
	End(*Reply)
	// Fail ends the stream with an error. It may be called at any point, even before Begin.
	Fail(*Reply, *Failure)
}
