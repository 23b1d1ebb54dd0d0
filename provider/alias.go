package provider

import (
	"net/http"
	"strings"
)

// longContextSuffix is how Claude Code asks for a context window of a million tokens. It is no part of a model's name.
const longContextSuffix = "[1m]"

// CutLongContext returns a model's name without "[1m]", which may be in either case and may be repeated.
func CutLongContext(name string) (bare string, found bool) {
	bare = name
	for {
		end := len(bare) - len(longContextSuffix)
		if end <= 0 || !strings.EqualFold(bare[end:], longContextSuffix) {
			return bare, bare != name
		}
		bare = bare[:end]
	}
}

// LongContextFormat is a [Format] whose requests can ask for the context window that "[1m]" stands for.
type LongContextFormat interface {
	AskForLongContext(request http.Header)
}
