package gateway

import (
	"bytes"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/quorate/quorate/provider/reader"
	"github.com/quorate/quorate/provider/translate"
	"github.com/quorate/quorate/quota"
)

// A response's id, a conversation's id and encrypted reasoning mean something only to the account that made them. The
// ledger remembers that account under a hash of each, its affinity key, and sends follow-ups there.

const (
	// Only the first hashedBytes of a value are hashed, which is enough to tell encrypted reasonings apart.
	hashedBytes = 256
	// maxGapBytes bounds the space and the colon between a member's name and its value.
	maxGapBytes = 16
)

func affinityKey(text string) quota.AffinityKey {
	text = strings.ReplaceAll(text[:min(len(text), 2*hashedBytes)], `\`, "") // Some encoders escape a slash.
	return quota.AffinityKey(xxhash.Sum64String(text[:min(len(text), hashedBytes)]))
}

func affinityKeys(texts []string) (keys []quota.AffinityKey) {
	for _, text := range texts {
		if len(keys) < quota.MaxAffinityKeys && !translate.IsWrapped(text) { // What a translation has made ties to nobody.
			keys = append(keys, affinityKey(text))
		}
	}
	return keys
}

// affinityScanner finds the affinity keys of a reply, which may arrive in chunks of any size.
type affinityScanner struct {
	// member is the name, in quotes, of the members whose values a follow-up sends back.
	member []byte
	keys   []quota.AffinityKey
	// returned counts the keys that read has returned.
	returned int
	hasID    bool
	// unrecorded is the row of a stored response that the ledger has not had yet, or nil.
	unrecorded *quota.Object
	// tail is the end of the last chunk, which may begin a match.
	tail []byte
}

// newAffinityScanner starts with the key of the request's conversation, unless that is empty.
func newAffinityScanner(member, conversation string) *affinityScanner {
	s := &affinityScanner{member: []byte(`"` + member + `"`)}
	s.add(conversation)
	return s
}

func (s *affinityScanner) add(text string) {
	if key := affinityKey(text); text != "" && len(s.keys) < quota.MaxAffinityKeys && !slices.Contains(s.keys, key) {
		s.keys = append(s.keys, key)
	}
}

// read takes a chunk that the reader has just had, and returns the keys that are new since the last call.
func (s *affinityScanner) read(r *reader.Reader, data []byte) []quota.AffinityKey {
	if !s.hasID {
		id := r.Reading().ResponseID
		s.hasID = id != ""
		s.add(id)
	}
	s.scan(data)
	added := s.keys[s.returned:]
	s.returned = len(s.keys)
	return added
}

func (s *affinityScanner) scan(data []byte) {
	s.tail = append(s.tail, data...)
	rest := s.tail
	for {
		at := bytes.Index(rest, s.member)
		if at < 0 {
			rest = rest[max(0, len(rest)-len(s.member)):]
			break
		}
		after := rest[at+len(s.member):]
		value, isString := bytes.CutPrefix(bytes.TrimLeft(after, ": \t\r\n"), []byte(`"`))
		value, _, closed := bytes.Cut(value, []byte(`"`))
		if len(after) < maxGapBytes+2*hashedBytes && !closed {
			rest = rest[at:] // Too little of the value has come yet.
			break
		}
		if isString {
			s.add(string(value))
		}
		rest = after
	}
	s.tail = append(s.tail[:0], rest...)
}
