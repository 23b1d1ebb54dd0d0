package client

import "time"

// maxWait is the longest that a node keeps a call in its queue.
const maxWait = time.Hour

// wait is the part of a request that lets it queue.
type wait struct {
	// millis is nil for the agent's default, which only the cluster knows.
	millis *int64
	// bodyWith returns the request's body with another wait.
	bodyWith func(millis *int64) []byte
}

// waiting returns a request that may queue for millis. body returns it with a given wait.
func waiting[Body any](path, id string, millis *int64, body func(millis *int64) Body) request {
	req := post(path, id, body(millis))
	if millis == nil || *millis > 0 {
		req.wait = &wait{millis, func(millis *int64) []byte { return encode(body(millis)) }}
	}
	return req
}

// left returns the most that remains of the wait, after elapsed. A nil wait has none.
func (w *wait) left(elapsed time.Duration) time.Duration {
	if w == nil {
		return 0
	}
	longest := maxWait
	if w.millis != nil && *w.millis < maxWait.Milliseconds() {
		longest = time.Duration(*w.millis) * time.Millisecond
	}
	return max(0, longest-elapsed.Truncate(time.Millisecond))
}

// after returns the request as a later attempt sends it, so that failing over does not prolong the wait.
func (req request) after(elapsed time.Duration) request {
	if req.wait == nil {
		return req
	}
	req.extraTime = req.wait.left(elapsed)
	if req.wait.millis != nil && elapsed >= time.Millisecond {
		req.body = req.wait.bodyWith(new(max(0, *req.wait.millis-elapsed.Milliseconds())))
	}
	return req
}
