package mock

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/tidwall/gjson"
)

const (
	// maxStored is how many objects of one kind an account keeps. One more pushes out the oldest.
	maxStored = 20_000
	// storedMark is in the id of every file, upload, batch and conversation, to tell it from one that a test made up.
	storedMark = "mock"
)

// A store holds the objects of one Account. Any key of the account can reach them all. Its mutex is taken before that
// of a Provider or an Account.
type store struct {
	mu            sync.Mutex
	files         table[*storedFile]
	uploads       table[*upload]
	batches       table[*batch]
	conversations table[*storedConversation]
	responses     table[*storedResponse]
	responseBytes int
}

// A table holds objects by id, in the order of their creation. Its zero value is empty.
type table[T any] struct {
	ids  []string
	byID map[string]T
}

func (t *table[T]) add(id string, value T) {
	if t.byID == nil {
		t.byID = map[string]T{}
	}
	if len(t.ids) == maxStored {
		t.removeOldest()
	}
	t.ids, t.byID[id] = append(t.ids, id), value
}

func (t *table[T]) removeOldest() T {
	oldest := t.byID[t.ids[0]]
	delete(t.byID, t.ids[0])
	t.ids = t.ids[1:]
	return oldest
}

func (t *table[T]) get(id string) T { return t.byID[id] }

func (t *table[T]) remove(id string) {
	delete(t.byID, id)
	t.ids = slices.DeleteFunc(t.ids, func(other string) bool { return other == id })
}

// idsWhere returns the ids of the objects that match, oldest first.
func (t *table[T]) idsWhere(matches func(T) bool) []string {
	return slices.DeleteFunc(slices.Clone(t.ids), func(id string) bool { return !matches(t.byID[id]) })
}

func (a *Account) newStoredID(prefix string) string { return prefix + storedMark + a.newID() }

func badRequest(format string, args ...any) *refusal {
	return &refusal{kind: Invalid, reason: fmt.Sprintf(format, args...)}
}

func noSuch(kind, id string) *refusal {
	return &refusal{kind: NotFound, code: "not_found", reason: fmt.Sprintf("No %s found with id '%s'.", kind, id)}
}

// checkFiles refuses a request that names a file which was deleted, or which another account has. An id that no mock
// has issued passes, so that a test need not upload a file to be billed for one. The caller holds the store's mutex.
func (s *store) checkFiles(value gjson.Result, depth int) (refused *refusal) {
	if depth == maxDepth || value.Type != gjson.JSON || !strings.Contains(value.Raw, `"file_id"`) {
		return nil
	}
	value.ForEach(func(key, field gjson.Result) bool {
		refused = s.checkFiles(field, depth+1)
		if key.Str == "file_id" && strings.Contains(field.Str, storedMark) && s.files.byID[field.Str] == nil {
			refused = noSuch("file", field.Str)
		}
		return refused == nil
	})
	return refused
}
