package health

import "slices"

// maxSources bounds the failures whose sources a circuit remembers.
const maxSources = 16

// Evidence is what a circuit knows of the agents' keys whose word it rests on. It is all zero for one that
// no such key has reported on or probed. Copies share its list, which is never changed.
type Evidence struct {
	// Sources are those of the newest failures, oldest first.
	Sources []Source `codec:"1"`
	// Prober is the key that took the probe of this interval. Any other caller may send one more.
	Prober string `codec:"2"`
	// Voucher is the key that alone has reported a success since the last failure, at VouchedAt.
	Voucher   string `codec:"3"`
	VouchedAt int64  `codec:"4"`
}

// Source is where the report of a failure came from.
type Source struct {
	// Key is empty for a failure that is a fact.
	Key string `codec:"1"`
	// General says that nothing about the call itself could explain its failure.
	General bool `codec:"2"`
}

func (e *Evidence) valid() bool {
	return len(e.Sources) <= maxSources && e.VouchedAt >= 0 && e.VouchedAt < 1<<60
}

// NoteSource remembers where a failure came from, among the last threshold of them.
func (e *Evidence) NoteSource(from Source, threshold int64) {
	if from.Key == "" && len(e.Sources) == 0 {
		return
	}
	kept := int(min(threshold, maxSources)) - 1
	e.Sources = slices.Concat(e.Sources[max(0, len(e.Sources)-kept):], []Source{from})
}

// SoleSource returns the key that has reported so many of the last threshold failures that the rest do not
// bear it out. It is empty if there is none.
func (e *Evidence) SoleSource(threshold int64) string {
	considered := int(min(threshold, maxSources))
	most := considered - max(1, considered/2)
	counts := map[string]int{}
	for _, source := range e.Sources {
		counts[source.Key]++
		if source.Key != "" && counts[source.Key] > most {
			return source.Key
		}
	}
	return ""
}

// GeneralKeys counts the keys that have reported a general failure.
func (e *Evidence) GeneralKeys() int {
	keys := map[string]bool{}
	for _, source := range e.Sources {
		if source.General && source.Key != "" {
			keys[source.Key] = true
		}
	}
	return len(keys)
}
