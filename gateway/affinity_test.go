package gateway

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/provider/mock"
	"github.com/quorate/quorate/provider/registry"
)

func respond(model, more string) string {
	return fmt.Sprintf(`{"model":%q,"include":["reasoning.encrypted_content"]%s}`, model, more)
}

func TestFollowUpsFromAnotherNodeStayOnTheirTarget(t *testing.T) {
	t.Parallel()
	home, away := listen(t, mock.Azure, allTokenKinds), listen(t, mock.OpenAI)
	r := openWith(t, 3, Config{}, targets(away.target("a"), home.target("b"))+aThenB)
	for i, url := range r.urls {
		other := r.urls[(i+1)%len(r.urls)]
		for _, follow := range []func(first string) string{
			func(first string) string {
				return `,"input":"more","previous_response_id":` + gjson.Get(first, "id").Raw
			},
			func(first string) string { return `,"input":` + gjson.Get(first, "output").Raw },
		} {
			first := r.ok(url+responsesURL, respond("b", `,"input":"hi"`))
			equal(t, r.ok(other+responsesURL, respond("smart", follow(first.body))).header.Get(targetHeader), "b")
		}
	}

	// A translation and its estimate reach the leader from any node.
	for _, url := range r.urls {
		contains(t, r.ok(url+messagesURL, chat("b", `,"max_tokens":99`)).body, `"stop_reason"`)
	}

	// A caller can use the id as soon as it sees it, long before its call settles.
	stall := script(mock.Script{Stall: true, After: 1})
	response := r.begin(http.MethodPost, responsesURL, respond("b", `,"input":"hi"`+streamed), stall...)
	defer response.Body.Close()
	id := regexp.MustCompile(`resp_\w+`).FindString(readUntil(t, response.Body, "resp_"))
	followUp := respond("smart", `,"previous_response_id":"`+id+`"`)
	equal(t, r.ok(r.urls[1]+responsesURL, followUp).header.Get(targetHeader), "b")
	equal(t, r.do(http.MethodGet, r.urls[2]+responsesURL+"/"+id, "").header.Get(targetHeader), "b")

	failed := r.post(responsesURL, followUp, append(script(mock.Script{Fail: mock.ServerError}), noWait...)...)
	equal(t, failed.status, http.StatusInternalServerError)
	equal(t, away.calls(), 0)
	equal(t, r.ok(responsesURL, respond("smart", `,"input":"hi"`)).header.Get(targetHeader), "a")
}

func TestAConversationStaysWhereItSucceededNotWhereItFailed(t *testing.T) {
	t.Parallel()
	refusing := listen(t, mock.OpenAI, mock.Script{Fail: mock.NotFound})
	r := open(t, targets(refusing.target("a"), listen(t, mock.Azure).target("b"))+aThenB)
	const more = `,"input":"hi","conversation":{"id":"conv_1"}`
	equal(t, r.post(responsesURL, respond("smart", more)).status, http.StatusNotFound)
	r.ended()
	r.ok(responsesURL, respond("b", more))
	r.ok(responsesURL, respond("smart", more))
	equal(t, r.history(), "a:error_reply b:ok b:ok")
}

func TestAReplyHasTheAffinityKeysOfItsFollowUpHoweverItIsSplit(t *testing.T) {
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		var items []string
		for i := range 1 + random.IntN(5) {
			secret := fmt.Sprint(i, strings.Repeat("a/b+", random.IntN(300)))
			gap := []string{":", " : ", ":\n\t"}[random.IntN(3)]
			items = append(items, `{"encrypted_content":null,"text":"\"encrypted_content\":\"no\""}`,
				`{"encrypted_content"`+gap+`"`+secret+`"}`)
		}
		list := "[" + strings.Join(items, ",") + "]"
		op, _ := registry.Route(http.MethodPost, &url.URL{Path: responsesURL})
		request, err := provider.ParseRequest(op, []byte(`{"model":"a","input":`+list+"}"))
		check(t, err)
		want := affinityKeys(request.Follows)
		slices.Reverse(want)

		if seed%2 == 0 {
			list = strings.ReplaceAll(list, "/", `\/`)
		}
		scanner := newAffinityScanner(op.StateMember, "")
		for _, piece := range split(random, `{"output":`+list+"}") {
			scanner.scan(piece)
		}
		if !slices.Equal(scanner.keys, want) || len(want) != len(items)/2 || request.Continues {
			t.Fatalf("seed %d: got %v, want %v", seed, scanner.keys, want)
		}
	}
}
