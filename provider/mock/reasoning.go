package mock

import (
	"encoding/base64"
	"iter"
)

// ThinkingSignature returns the signature with which Claude's three hosts accept a block of thinking. It is for tests
// that write a conversation's history themselves.
func ThinkingSignature(thinking string) string { return Config{}.thinkingSignature(thinking) }

func (config Config) thinkingSignature(thinking string) string {
	if config.LookAlike {
		return opaqueSignature("look-alike", thinking)
	}
	return opaqueSignature("claude", thinking)
}

// ThoughtSignature returns the signature that Gemini gives and accepts in a cloud, or in the Gemini API for the zero
// Cloud. Neither accepts the other's.
func ThoughtSignature(cloud Cloud) string { return opaqueSignature("gemini", string(cloud)) }

func opaqueSignature(issuer, text string) string {
	return base64.StdEncoding.EncodeToString(keyedHash([]byte(issuer), text))
}

// thoughtPieces yields a text of reasoning in two chunks, each with the output tokens generated up to its end.
func (c completion) thoughtPieces(thought string) iter.Seq2[string, int64] {
	return func(yield func(string, int64) bool) {
		half := runeStart(thought, int64(len(thought)/2))
		if half > 0 && !yield(thought[:half], c.Reasoning/2) {
			return
		}
		if thought[half:] != "" {
			yield(thought[half:], c.Reasoning)
		}
	}
}
