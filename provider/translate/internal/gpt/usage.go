package gpt

import (
	"cmp"

	"github.com/tidwall/gjson"

	"github.com/quorate/quorate/provider/translate/internal/neutral"
)

// ReadUsage replaces u, if usage is stated. input and output are the API's names for those counts.
func ReadUsage(u *neutral.Usage, usage gjson.Result, input, output string) {
	if !usage.IsObject() {
		return
	}
	count := func(path string) int64 { return neutral.Tokens(usage.Get(path)) }
	*u = neutral.Usage{
		Input:      cmp.Or(count(input), u.Input),
		CacheRead:  cmp.Or(count(input+"_details.cached_tokens"), count("prompt_cache_hit_tokens")),
		CacheWrite: count(input + "_details.cache_write_tokens"),
		Output:     count(output), Reasoning: count(output + "_details.reasoning_tokens"),
	}
	if count("total_tokens") == u.Input+u.Output+u.Reasoning { // Some servers count reasoning apart from the output.
		u.Output += u.Reasoning
	}
}

// PutUsage writes the member that ReadUsage reads.
func PutUsage(w *neutral.Writer, u neutral.Usage, input, output string) {
	w.Put(`"usage":{$:$,$:$,"total_tokens":$`, input, u.Input, output, u.Output, u.Input+u.Output)
	w.Put(`$:{"cached_tokens":$,"cache_write_tokens":$}`, input+"_details", u.CacheRead, u.CacheWrite)
	w.Put(`$:{"reasoning_tokens":$}}`, output+"_details", u.Reasoning)
}
