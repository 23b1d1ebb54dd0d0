package gateway

import (
	"errors"
	"io"
	"net/http"

	"github.com/quorate/quorate/internal/provider"
)

// relay passes a 2xx reply on as it comes, and meters it on the way. It returns a failure only if
// the reply went wrong before the caller had any of it.
func (t *trip) relay(response *http.Response) *failure {
	events := isEventStream(response.Header)
	source := newSource(response, events)
	head := reply{status: response.StatusCode, header: response.Header}
	var filter *usageFilter
	if t.hideUsage && events && source.readable {
		filter, head.header = &usageFilter{}, response.Header.Clone()
		head.header.Del("Content-Length")
		head.header.Del("Content-Encoding")
	}

	out := newOutlet(t.w, head, t.CallerTimeout)
	err := t.pump(source, filter, out)
	if filter != nil && errors.Is(err, io.EOF) {
		_ = out.write(filter.rest())
	}
	reading := t.reader.Reading()
	// A caller may well hang up between a reply's last event and the end of its body.
	whole := errors.Is(err, io.EOF) || (t.stream || events) && t.reader.Began() && !reading.Cut || !t.stream && !events && reading.Usage != nil
	held := out.withhold()
	switch {
	case held != nil && onlyError(reading) && (whole || events):
		return t.failureOf(held)
	case held != nil && !whole:
		return t.breaks(err)
	case !whole:
		failed := t.breaks(err)
		canSay := events && head.header.Get("Content-Encoding") == "" && failed.hope != noHope
		t.abort = !canSay || out.write(errorEvent(t.endpoint, t.problemOf(failed.cause), out.betweenEvents())) != nil
	default:
		_ = out.open()
		t.abort = !errors.Is(err, io.EOF)
	}
	return nil
}

// pump runs until the reply ends, with io.EOF, or either side fails.
func (t *trip) pump(source *source, filter *usageFilter, out *outlet) error {
	for judged, silence := false, t.target.MaxCall.Duration(); ; {
		t.watchdog.Reset(silence)
		piece, ended := source.next()
		t.watchdog.Stop()
		_, _ = t.reader.Write(piece.plain)
		if t.marker != nil {
			t.mark(piece.plain)
		}

		if t.firstEvent != nil && ended == nil {
			t.reportFirstEvent()
		}
		if !judged && t.reader.Began() {
			judged = true
			if !onlyError(t.reader.Reading()) {
				out.release()
			} else if out.withhold() != nil && source.events {
				silence = holdTime // The next attempt need not wait for a stream that has failed to close.
			}
		}
		if filter != nil {
			piece.raw = filter.pass(piece.plain)
		}
		if err := out.write(piece.raw); err != nil {
			return err
		}
		if out.isOpen() && t.payload != nil {
			t.dropBody()
		}
		if ended != nil {
			return ended
		}
	}
}

func (t *trip) reportFirstEvent() {
	op, ready := t.firstEvent.op(t.reader)
	if ready {
		t.firstEvent = nil
		t.settler.later(op)
	}
}

func onlyError(r provider.Reading) bool { return r.Class != provider.OK && r.OutputBytes == 0 }

func (t *trip) mark(plain []byte) {
	if !t.marker.named {
		id := t.reader.Reading().ResponseID
		t.marker.named = id != ""
		t.marker.add(id)
	}
	t.marker.scan(plain)
	if news := t.marker.news(); len(news) > 0 && t.tell != nil {
		t.tell(news)
	}
}
