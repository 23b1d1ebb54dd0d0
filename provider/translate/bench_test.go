package translate

import (
	"fmt"
	"strings"
	"testing"

	"github.com/quorate/quorate/provider/jsonedit"
	"github.com/quorate/quorate/provider/mock"
)

// longConversation returns a request of Claude Code's that has read source files until it is 400 KB long.
func longConversation(b *testing.B) string {
	file := jsonedit.Quote(strings.Repeat("\tif err := run(\"step\"); err != nil {\n\t\treturn err\n\t}\n", 50))
	start, rest, _ := strings.Cut(recorded(b, "claude-code")[0], `],"system":`)
	for turn := 0; len(start)+len(rest) < 400<<10; turn++ {
		start += fmt.Sprintf(`,{"role":"assistant","content":[{"type":"text","text":"I will read the next file."},`+
			`{"type":"tool_use","id":"toolu_%d","name":"Read","input":{"file_path":"/src/%[1]d.go"}}]},`+
			`{"role":"user","content":[{"type":"tool_result","tool_use_id":"toolu_%[1]d","content":%s}]}`, turn, file)
	}
	return start + `],"system":` + rest
}

func BenchmarkRequest(b *testing.B) {
	conversation := longConversation(b)
	for _, api := range callerAPIs {
		parsed, _ := parseBody(api, in(b, api, conversation))
		b.Run("parse/"+string(api), func(b *testing.B) {
			b.SetBytes(int64(len(parsed.Body)))
			b.ReportAllocs()
			for b.Loop() {
				if _, err := Parse(parsed); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
	parsed, _ := parseBody(Messages, conversation)
	r, _ := Parse(parsed)
	for _, target := range replyTargets {
		b.Run("write/"+string(target.API), func(b *testing.B) {
			b.SetBytes(int64(len(conversation)))
			b.ReportAllocs()
			for b.Loop() {
				if _, err := r.To(target); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

// BenchmarkStream translates a reply of a thousand events for a Messages caller.
func BenchmarkStream(b *testing.B) {
	for _, target := range replyTargets[1:] {
		translation := to(b, Messages, thinkingRequest(Messages, true), target)
		sent := serve(b, target, translation, mock.Script{Text: strings.Repeat("word ", 1000), Output: 1000, Chunks: 1000})
		b.Run(string(target.API), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := stream(translation, sent, func() int { return 256 }); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
