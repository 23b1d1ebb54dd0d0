package gateway

import (
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/quorate/quorate/provider/mock"
	"github.com/quorate/quorate/quota"
)

func TestAKeyFileCanBeRotated(t *testing.T) {
	t.Parallel()
	u, file := listen(t, mock.OpenAI), filepath.Join(t.TempDir(), "key")
	r := open(t, targets(u.target("a", fmt.Sprintf("api_key_file: %q", file))))
	r.expectRefusal(r.post(chatURL, chat("a", "")),
		http.StatusInternalServerError, "target_misconfigured", "no such file")
	for _, key := range []string{providerKey, providerKey + "-2"} {
		check(t, os.WriteFile(file, []byte("\ufeff"+key+"\r\n"), 0o600))
		r.ok(chatURL, chat("a", ""))
		equal(t, u.last().Request.Header.Get("Authorization"), "Bearer "+key)
		u.account.Revoke(key)
		r.ended()
	}
	check(t, os.WriteFile(file, []byte("KEY="+providerKey+"\nMORE=1"), 0o600))
	a := r.post(chatURL, chat("a", ""))
	r.expectRefusal(a, http.StatusInternalServerError, "target_misconfigured", "holds more than a key")
	equal(t, strings.Contains(a.body+r.log.String(), providerKey), false)
	equal(t, r.history(), "a:released a:ok a:ok a:released")
}

func TestATargetWithoutItsKeyIsPassedOver(t *testing.T) {
	t.Parallel()
	u := listen(t, mock.OpenAI)
	r := open(t, targets(u.target("a", "api_key_env: UNSET"), u.target("b"))+aThenB)
	r.expectRefusal(r.post(chatURL, chat("a", "")),
		http.StatusInternalServerError, "target_misconfigured", "UNSET is empty or not set")
	r.ok(chatURL, chat("smart", ""))
	equal(t, r.history(), "a:released a:released b:ok")
	equal(t, u.calls(), 1)
}

func TestADefaultKeyGoesOnlyToItsProvidersOwnAddress(t *testing.T) {
	f := newForwarder(Config{Getenv: func(name string) string { return "of-" + name }},
		func(string) bool { return false })
	for url, want := range map[string]string{"": "of-OPENAI_API_KEY", "http://127.0.0.1:1": ""} {
		target := &quota.Target{Provider: "openai", Upstream: quota.Upstream{BaseURL: url}}
		to, err := f.senderFor(t.Context(), target, "")
		check(t, err)
		equal(t, to.signer.Secret, want)
	}
}

func TestTheCallersKeyStaysBehind(t *testing.T) {
	t.Parallel()
	u := listen(t, mock.Gemini)
	r := open(t, targets(u.target("a")))
	var headers []string
	for _, name := range []string{
		"X-Api-Key", "Api-Key", "X-Goog-Api-Key", "Cookie", "Proxy-Authorization", "OpenAI-Organization",
		"X-Goog-User-Project",
	} {
		headers = append(headers, name, callerKey)
	}
	for _, action := range []string{"generateContent", "countTokens"} {
		r.ok("/gemini/v1beta/models/a:"+action+"?key="+callerKey+"&access_token="+callerKey, `{"contents":[{}]}`,
			headers...)
		sent := u.last().Request
		equal(t, strings.Contains(fmt.Sprint(sent.Header, sent.Query), callerKey), false)
	}
}

func TestKeysAndPromptsReachNoLogErrorOrDisk(t *testing.T) {
	t.Parallel()
	quoting := func(status int) string {
		return serveWith(t, func(w http.ResponseWriter, r *http.Request) {
			w.WriteHeader(status)
			_, _ = fmt.Fprintf(w, `{"error":{"message":"Invalid key: you sent %s"}}`, r.Header.Get("Authorization"))
		})
	}
	garbling := serveWith(t, func(w http.ResponseWriter, _ *http.Request) {
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			_, _ = fmt.Fprintf(conn, "%s %s\r\n\r\n", providerKey, prompt)
			_ = conn.Close()
		}
	})
	r := open(t, targets(listen(t, mock.OpenAI).target("findable"),
		targetAt("b", "openai", quoting(http.StatusUnauthorized)),
		targetAt("c", "openai", quoting(http.StatusBadRequest)), targetAt("d", "openai", garbling)))
	refused, invalid := r.post(chatURL, chat("b", "")), r.post(chatURL, chat("c", ""))
	r.expectRefusal(refused, http.StatusBadGateway, "upstream_failed", "refused the key")
	contains(t, invalid.body, "you sent Bearer [key]")
	seen := fmt.Sprint(refused, invalid,
		r.post(chatURL, chat("d", ""), "Quorate-Wait-Ms", "0"),
		r.post(chatURL, chat("findable", ",")),
		r.ok(chatURL, chat("findable", streamed), script(mock.Script{Cut: true, After: 1})...),
		r.ok(responsesURL, respond("findable", `,"input":"hi","conversation":"`+prompt+`"`)).header,
		r.ended(), r.log.String())

	stored := ""
	check(t, filepath.WalkDir(r.dataDir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := os.ReadFile(path)
		stored += string(text)
		return err
	}))
	equal(t, strings.Contains(stored, r.last().ID), true) // This shows that the search can find what is stored.
	for _, secret := range []string{providerKey, callerKey, "marmalade"} {
		if strings.Contains(seen, secret) || strings.Contains(stored, secret) {
			t.Errorf("%q has leaked to the disk, or into %s", secret, seen)
		}
	}
}

func TestRedirectsAreNeitherFollowedNorPassedOn(t *testing.T) {
	t.Parallel()
	elsewhere := listen(t, mock.OpenAI)
	r := open(t, targets(targetAt("a", "openai", serveWith(t, func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, elsewhere.url+"/v1/chat/completions", http.StatusTemporaryRedirect)
	}))))
	a := r.post(chatURL, chat("a", ""))
	r.expectRefusal(a, http.StatusBadGateway, "upstream_failed", "redirect")
	equal(t, a.header.Get("Location"), "")
	equal(t, elsewhere.calls(), 0)
	equal(t, r.history(), "a:error_reply")
}

func TestAnErrorOnAMediaPathDoesNotShowTheKey(t *testing.T) {
	t.Parallel()
	for _, status := range []int{http.StatusOK, http.StatusBadRequest} {
		url := serveWith(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			w.Header().Set("X-Echo", r.Header.Get("Authorization"))
			w.WriteHeader(status)
			const body = `{"error":{"type":"invalid_request_error","message":"You sent %s"}}`
			_, _ = fmt.Fprintf(w, body, r.Header.Get("Authorization"))
		})
		for _, name := range []string{"speech by characters", "subtitles", "images by tokens"} {
			c := mediaCases[name]
			r := open(t, targets(c.target("a", url), c.target("listed", url, `unmetered: ["/audio/*", "/images/*"]`)))
			for _, route := range []string{"a", "listed"} {
				got := r.sendMedia(c, route)
				contains(t, got.body, "You sent Bearer ")
				equal(t, strings.Contains(fmt.Sprint(got, r.ended(), r.log.String()), providerKey), false)
			}
		}
	}
}
