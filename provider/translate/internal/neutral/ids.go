package neutral

import (
	"crypto/sha256"
	"encoding/base32"
	"strconv"
	"strings"
)

// maxIDBytes is the length of the longest id of a tool call that every API takes.
const maxIDBytes = 40

// Hash returns n letters and digits, at most 48, that depend only on s.
func Hash(s string, n int) string {
	sum := sha256.Sum256([]byte(s))
	return strings.ToLower(base32.StdEncoding.EncodeToString(sum[:])[:n])
}

// isWord reports whether every API takes r in an id or a name.
func isWord(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '_' || r == '-'
}

func fits(s string, maxBytes int) bool {
	return s != "" && len(s) <= maxBytes && !strings.ContainsFunc(s, func(r rune) bool { return !isWord(r) })
}

// IDs is the set of the ids of a conversation's tool calls.
type IDs map[string]bool

// Claim adds an id for the conversation's next call, and returns it. That is the stated one, if every API takes it and
// it is new. Otherwise it is a hash, which stays the same as the conversation grows.
func (used IDs) Claim(stated, salt string) string {
	id := strings.Clone(stated)
	for !fits(id, maxIDBytes) || used[id] {
		id = "call_" + Hash(salt+"\n"+id+"\n"+strconv.Itoa(len(used)), 24)
	}
	used[id] = true
	return id
}

// CallIDs returns the ids that the conversation has used.
func (r *Request) CallIDs() IDs {
	used := IDs{}
	for _, m := range r.Messages {
		for _, part := range m.Parts {
			if part.Kind == Call {
				used[part.ID] = true
			}
		}
	}
	return used
}
