package mock

import (
	"cmp"
	"encoding/base64"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// The functions in this file take the ids of a list, oldest first, and a function that describes one object.

const (
	defaultPageSize  = 20
	openAIPageSize   = 100
	anthropicMaxPage = 1000
)

func pageSize(query url.Values, fallback, most int) (int, *refusal) {
	size, err := strconv.Atoi(cmp.Or(query.Get("limit"), strconv.Itoa(fallback)))
	if err != nil || size < 1 || size > most {
		return 0, badRequest("limit must be a whole number from 1 to %d.", most)
	}
	return size, nil
}

func newestFirst(ids []string) []string {
	ids = slices.Clone(ids)
	slices.Reverse(ids)
	return ids
}

// idsAfter returns the ids that follow the cursor, or all of them if it is empty.
func idsAfter(ids []string, cursor string) ([]string, *refusal) {
	at := slices.Index(ids, cursor)
	if at < 0 && cursor != "" {
		return nil, badRequest("The cursor '%s' is not in this list.", cursor)
	}
	return ids[at+1:], nil
}

func describeAll(ids []string, describe func(id string) object) []object {
	data := make([]object, len(ids))
	for i, id := range ids {
		data[i] = describe(id)
	}
	return data
}

func idPage(ids []string, hasMore bool, describe func(id string) object) object {
	page := object{"data": describeAll(ids, describe), "has_more": hasMore, "first_id": nil, "last_id": nil}
	if len(ids) > 0 {
		page["first_id"], page["last_id"] = ids[0], ids[len(ids)-1]
	}
	return page
}

// openAIPage pages by `after`, `limit` and `order`.
func openAIPage(query url.Values, ids []string, fallback, most int, describe func(string) object) (object, *refusal) {
	switch query.Get("order") {
	case "", "desc":
		ids = newestFirst(ids)
	case "asc":
	default:
		return nil, badRequest("order must be 'asc' or 'desc'.")
	}
	size, badSize := pageSize(query, fallback, most)
	ids, badCursor := idsAfter(ids, query.Get("after"))
	page := idPage(ids[:min(size, len(ids))], len(ids) > size, describe)
	page["object"] = "list"
	return page, cmp.Or(badSize, badCursor)
}

// anthropicPage pages by `after_id` or `before_id`, and `limit`.
func anthropicPage(query url.Values, ids []string, describe func(string) object) (object, *refusal) {
	size, badSize := pageSize(query, defaultPageSize, anthropicMaxPage)
	after, before := query.Get("after_id"), query.Get("before_id")
	if after != "" && before != "" {
		return nil, badRequest("Only one of after_id and before_id may be given.")
	}
	if before != "" {
		newer, badCursor := idsAfter(ids, before)
		return idPage(newestFirst(newer[:min(size, len(newer))]), len(newer) > size, describe), cmp.Or(badSize, badCursor)
	}
	older, badCursor := idsAfter(newestFirst(ids), after)
	return idPage(older[:min(size, len(older))], len(older) > size, describe), cmp.Or(badSize, badCursor)
}

// anthropicTokenPage pages by an opaque `page` and `limit`, or selects by `ids`.
func anthropicTokenPage(query url.Values, ids []string, describe func(string) object) (object, *refusal) {
	const prefix, maxWanted = "page_", 100
	ids = newestFirst(ids)
	wanted := slices.Concat(query["ids"], query["ids[]"])
	switch {
	case query.Has("after_id") || query.Has("before_id"):
		return nil, badRequest("after_id and before_id need the beta %s. Use page.", filesBeta)
	case len(wanted) > maxWanted || len(wanted) > 0 && (query.Has("page") || query.Has("limit")):
		return nil, badRequest("ids takes at most %d entries, and cannot go with page or limit.", maxWanted)
	case len(wanted) > 0:
		ids = slices.DeleteFunc(ids, func(id string) bool { return !slices.Contains(wanted, id) })
		return object{"data": describeAll(ids, describe), "next_page": nil}, nil
	}
	cursor, err := base64.RawURLEncoding.DecodeString(strings.TrimPrefix(query.Get("page"), prefix))
	if err != nil {
		return nil, badRequest("page is not a cursor of this list.")
	}
	size, badSize := pageSize(query, defaultPageSize, anthropicMaxPage)
	ids, badCursor := idsAfter(ids, string(cursor))
	if refused := cmp.Or(badSize, badCursor); refused != nil {
		return nil, refused
	}
	page := object{"data": describeAll(ids[:min(size, len(ids))], describe), "next_page": nil}
	if len(ids) > size {
		page["next_page"] = prefix + base64.RawURLEncoding.EncodeToString([]byte(ids[size-1]))
	}
	return page, nil
}
