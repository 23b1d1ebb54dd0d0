package mock

import (
	"cmp"
	"time"

	"github.com/tidwall/gjson"
)

// maxNewItems is how many items one request may add to a conversation.
const maxNewItems = 20

// A storedConversation is a list of items that OpenAI keeps, and puts before the input of each response
// that names it.
type storedConversation struct {
	id       string
	created  time.Time
	metadata any
	items    table[object]
}

var conversationRoutes = map[string]storeRoute{
	"POST /conversations":                     {jsonBody("items", "metadata"), createConversation},
	"GET /conversations/{id}":                 {serve: onConversation(getConversation)},
	"POST /conversations/{id}":                {jsonBody("metadata"), onConversation(updateConversation)},
	"DELETE /conversations/{id}":              {serve: onConversation(deleteConversation)},
	"POST /conversations/{id}/items":          {jsonBody("items"), onConversation(addConversationItems)},
	"GET /conversations/{id}/items":           {serve: onConversation(listConversationItems)},
	"GET /conversations/{id}/items/{item}":    {serve: onConversation(getConversationItem)},
	"DELETE /conversations/{id}/items/{item}": {serve: onConversation(deleteConversationItem)},
}

func onConversation(
	serve func(*storeCall, *storedConversation) (object, *refusal),
) func(*storeCall) (object, *refusal) {
	return func(c *storeCall) (object, *refusal) {
		v := c.store.conversations.byID[c.id()]
		if v == nil {
			return nil, noSuch("conversation", c.id())
		}
		return serve(c, v)
	}
}

func createConversation(c *storeCall) (object, *refusal) {
	v := &storedConversation{
		id: c.account.newStoredID("conv_"), created: time.Now(), metadata: c.body.Get("metadata").Value(),
	}
	if c.body.Get("items").Type != gjson.Null {
		if _, refused := addConversationItems(c, v); refused != nil {
			return nil, refused
		}
	}
	c.store.conversations.add(v.id, v)
	return getConversation(c, v)
}

func getConversation(_ *storeCall, v *storedConversation) (object, *refusal) {
	metadata := v.metadata
	if metadata == nil {
		metadata = object{}
	}
	return object{"object": "conversation", "id": v.id, "created_at": v.created.Unix(), "metadata": metadata}, nil
}

func updateConversation(c *storeCall, v *storedConversation) (object, *refusal) {
	if !c.body.Get("metadata").Exists() {
		return nil, badRequest("Missing required parameter: 'metadata'.")
	}
	v.metadata = c.body.Get("metadata").Value()
	return getConversation(c, v)
}

func deleteConversation(c *storeCall, v *storedConversation) (object, *refusal) {
	c.store.conversations.remove(v.id)
	return object{"object": "conversation.deleted", "id": v.id, "deleted": true}, nil
}

func addConversationItems(c *storeCall, v *storedConversation) (object, *refusal) {
	items := c.body.Get("items")
	if !items.IsArray() || len(items.Array()) > maxNewItems {
		return nil, badRequest("Invalid 'items': expected an array of at most %d items.", maxNewItems)
	}
	if refused := c.store.checkFiles(items, 0); refused != nil {
		return nil, refused
	}
	page := idPage(addItems(&v.items, items, c.account.newID()), false, v.items.get)
	page["object"] = "list"
	return page, nil
}

// addItems stores a text or a list of input items in the form in which OpenAI lists them, and returns their ids.
func addItems(to *table[object], input gjson.Result, idSuffix string) (ids []string) {
	for i, given := range input.Array() {
		item, isObject := given.Value().(object)
		if !isObject {
			item = object{"role": "user", "content": given.String()}
		}
		if text, ok := item["content"].(string); ok {
			part := object{"type": "input_text", "text": text}
			if item["role"] == "assistant" {
				part = textPart(text)
			}
			item["content"] = []object{part}
		}
		id := cmp.Or(given.Get("id").Str, "msg_"+idSuffix+"_"+decimal(int64(i)))
		item["id"], item["type"], item["status"] = id, cmp.Or(given.Get("type").Str, "message"), "completed"
		if to.byID[id] == nil {
			to.add(id, item)
		}
		ids = append(ids, id)
	}
	return ids
}

func listConversationItems(c *storeCall, v *storedConversation) (object, *refusal) {
	return openAIPage(c.http.URL.Query(), v.items.ids, defaultPageSize, openAIPageSize, v.items.get)
}

func getConversationItem(c *storeCall, v *storedConversation) (object, *refusal) {
	id := c.http.PathValue("item")
	if v.items.byID[id] == nil {
		return nil, noSuch("item", id)
	}
	return v.items.byID[id], nil
}

func deleteConversationItem(c *storeCall, v *storedConversation) (object, *refusal) {
	if _, refused := getConversationItem(c, v); refused != nil {
		return nil, refused
	}
	v.items.remove(c.http.PathValue("item"))
	return getConversation(c, v)
}

// tokens returns how much input the conversation adds to a response.
func (v *storedConversation) tokens() int64 {
	var s promptCounter
	for _, item := range v.items.byID {
		s.walk(gjson.ParseBytes(encode(item)), 0)
	}
	return int64((s.size+len(word)-1)/len(word) + s.media*MediaTokens)
}
