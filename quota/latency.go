package quota

import "cmp"

// latencyKeep is how long a target is judged by its last calls. After that it gets a fresh trial.
const latencyKeep = 5 * Minute

// latency is the smoothed length of a target's successful calls. An agent's key can make a call as long or as
// short as it likes, so a figure that rests on one key is for that key alone, and one key cannot move any other far.
type latency struct {
	Smoothed Millis  `codec:"1" msgpack:"smoothed,omitempty"`
	At       Instant `codec:"2" msgpack:"at,omitempty"`
	// Key reported the last call, unless that is a fact. Alone says that it reported all of them.
	Key   string `codec:"3" msgpack:"-"`
	Alone bool   `codec:"4" msgpack:"-"`
}

// usual is 0 if there has been no call lately.
func (l latency) usual(now Instant) Millis {
	if now.Sub(l.At) > latencyKeep {
		return 0
	}
	return l.Smoothed
}

// usualFor is usual, as the calls of one key go by it.
func (l latency) usualFor(key string, now Instant) Millis {
	if l.Alone && l.Key != key {
		return 0
	}
	return l.usual(now)
}

// record takes the length of a call, and the key that reported it unless it is a fact.
func (l *latency) record(now Instant, took Millis, key string) {
	const memory = 8 // calls
	took = max(1, took)
	usual, alone := l.usual(now), false
	switch {
	case usual == 0, l.Alone && l.Key == key:
		alone = key != ""
	case l.Alone && key == "":
		usual = took
	case l.Alone:
		usual, took = min(usual, took), min(usual, took)
	case key == "":
	case key == l.Key:
		return
	default:
		took = min(max(took, usual*2/3), usual*3/2+memory)
	}
	*l = latency{Smoothed: ((memory-1)*cmp.Or(usual, took) + took) / memory, At: now, Key: key, Alone: alone}
}
