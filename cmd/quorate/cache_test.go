package main

import (
	"strings"
	"testing"
)

const cachePolicy = `targets:
  claude:
    provider: anthropic
    limits: {itpm: 10M}
    price: {input: 3, output: 15, cached_input: 0.30, cache_write: 3.75, cache_write_1h: 6}
`

func TestCheckAndDiffSeeCacheTTL(t *testing.T) {
	n := startSeededNode(t)
	hour := cachePolicy + "    cache_ttl: 1 hour\n"
	wantText(t, n.prints("policy", "check", writeFile(t, hour)), "CACHE TTL", "$15.00 10m 1h", "with 0 warnings")

	n.prints("policy", "apply", writeFile(t, hour))
	for spelling, want := range map[string]bool{"60m": false, "auto": true, "as_sent": true} {
		file := writeFile(t, strings.Replace(hour, "1 hour", spelling, 1))
		if got := decode[difference](t, n.prints("policy", "diff", file, "--json")); got.Enforced != want {
			t.Errorf("from 1h to %s: got %+v", spelling, got)
		}
	}
}
