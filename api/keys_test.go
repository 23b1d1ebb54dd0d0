package api

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/cluster"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/node/identity/identitytest"
)

const developersPolicy = `
pools:
  coders: {limits: {usd_per_day: 1000}}
targets:
  one: {limits: {concurrency: 1}, price: {input: 1, output: 1}}
  two: {price: {input: 1, output: 1}}
routes:
  both: {tiers: [[one, two]]}
agents:
  coder: {pools: [coders]}
budgets:
  developer: {agents: [coder], from: key, limits: {usd_per_day: 50}}
`

const smallCall = `"input_tokens": 10, "max_output_tokens": 10`

func withIdentity(issuer *identitytest.Issuer, audience string) string {
	const rule = "identity: {issuer: %q, audience: %s, agent: coder, labels: {developer: email}}\n"
	return developersPolicy + fmt.Sprintf(rule, issuer.URL, audience)
}

// rest returns what is left of a stream, once it has ended.
func (s *eventStream) rest() (text string) {
	for s.lines.Scan() {
		text += s.lines.Text() + "\n"
	}
	return text
}

func TestKeysAreMadeWithLabelsAndListedInPages(t *testing.T) {
	t.Parallel()
	admin := openServerWithKeys(t, developersPolicy)
	for body, want := range map[string]string{
		`{"agent": "coder", "labels": {"developer": null}}`:             "labels.developer must be a string",
		`{"agent": "coder", "labels": {"run": "r"}}`:                    "labels cannot be used",
		`{"role": "reader", "labels": {"team": "ml"}}`:                  "only an agent's key can have labels",
		`{"agent": "coder", "expires_at": "90d"}`:                       "must be a time such as",
		`{"agent": "coder", "expires_at": "2001-01-01T00:00:00Z"}`:      "which has passed",
		`{"agent": "coder", "expires_at": "1970-01-01T00:00:00Z"}`:      "has passed",
		`{"agent": "coder", "expires_at": "9999-12-31T23:00:00-05:00"}`: "must be a time such as",
	} {
		admin.post("/v1/keys", body).want(400, `{"code": "invalid"}`).wantDetail(want)
	}
	const full = `{"agent": "coder", "labels": {"developer": "a=b, c"}, "expires_at": "2999-01-01T01:00:00+01:00"}`
	admin.post("/v1/keys", full).
		want(200, `{"labels": {"developer": "a=b, c"}, "expires_at": "2999-01-01T00:00:00Z", "state": "active"}`)
	_, id := admin.newKey(`{"agent": "coder", "labels": {"developer": "Bob"}}`)
	admin.newKey(`{"role": "policy", "name": "ci"}`)
	admin.revoke(id)

	first := admin.get("/v1/keys?limit=2").want(200, `{"keys.#": 2, "total": 3}`)
	admin.get("/v1/keys?limit=2&cursor="+first.at("next_cursor").Str).want(200, `{"keys.#": 1, "next_cursor": null}`)
	admin.get("/v1/keys?label="+url.QueryEscape("developer=a=b, c")).want(200, `{"keys.#.state": ["active"]}`)
	admin.get("/v1/keys?search=bOB&agent=coder&state=revoked&order=newest").want(200, `{"keys.#.id": ["`+id+`"]}`)
	admin.get("/v1/keys?agent=nobody").want(200, `{"keys": [], "total": 0}`)
	for _, query := range []string{"limit=10001", "cursor=x", "label=developer=", "state=dead", "order=up"} {
		admin.get("/v1/keys?"+query).want(400, `{"code": "invalid"}`)
	}
	admin.get("/v1/audit").want(200, `{"actions.#": 4}`)
	admin.get("/v1/audit?routine=0").want(200, `{"actions.#": 1}`)
}

func TestAKeyAndATokenExpireEverywhereByTheClustersClock(t *testing.T) {
	t.Parallel()
	var ahead atomic.Int64
	clock := func() time.Time { return time.Now().Add(time.Duration(ahead.Load())) }
	issuer := identitytest.Start(t)
	config := node.Config{AdminKey: adminKey, Cluster: cluster.Config{WallClock: clock}}
	admin := openCluster(t, 1, withIdentity(issuer, "quorate"), config).servers[0]
	end := time.Now().Add(time.Hour).UTC().Truncate(time.Second)
	endText := end.Format(time.RFC3339)
	key, _ := admin.newKey(`{"agent": "coder", "labels": {"developer": "ada"}, "expires_at": "` + endText + `"}`)
	token := admin.as(issuer.Token("bob", identitytest.Claims{"email": "bob", "exp": end.Unix()}))
	token.post(reservations, `{"id": "open", "route": "two", "start": true, `+smallCall+`}`).want(200, `{}`)
	streams := []*eventStream{key.subscribe(), token.subscribe()}

	ahead.Store(int64(time.Hour))
	admin.post("/v1/pause", `{"target": "one"}`).want(200, `{}`)
	for i, holder := range []*testServer{key, token} {
		holder.post(reservations, `{"route": "two", `+smallCall+`}`).want(401, `{}`).wantDetail("expired at " + endText)
		holder.get("/v1/headroom?consistency=stale").want(401, `{}`).wantDetail("expired at " + endText)
		if rest := streams[i].rest(); !strings.Contains(rest, "expired at") || strings.Contains(rest, "event: pause") {
			t.Errorf("the stream had %q", rest)
		}
	}
	admin.get("/v1/keys").want(200, `{"keys.#.state": ["expired"]}`)
	renewed := admin.as(issuer.Token("bob", identitytest.Claims{"email": "robert", "exp": end.Unix() + 3600}))
	renewed.post(reservations+"/open/settle", `{}`).want(200, `{"state": "settled", "labels.developer": "bob"}`)
}

func TestATokenWorksOnEveryNodeAndFollowsThePolicyAtOnce(t *testing.T) {
	t.Parallel()
	issuer := identitytest.Start(t)
	logFile, log := logToFile(t)
	c := openCluster(t, 3, developersPolicy, node.Config{AdminKey: adminKey, Logger: log})
	admin, ada := c.servers[0], identitytest.Claims{"email": "ada@example.com"}
	token, call := issuer.Token("ada", ada), `{"route": "two", "labels": {"developer": "bob"}, `+smallCall+`}`
	onEveryNode := func(token string, status int, fields string) {
		t.Helper()
		for _, i := range []int{2, 1, 0} {
			c.servers[i].as(token).post(reservations, call).want(status, fields)
		}
	}
	const granted = `{"agent": "coder", "labels": {"developer": "ada@example.com"}}`
	admin.as(token).get("/v1/headroom").want(401, `{}`).wantDetail("the policy has no identity")
	admin.call(http.MethodPut, "/v1/policy", withIdentity(issuer, "quorate")).want(200, `{}`)
	issuer.Fail(identitytest.Down)
	admin.as(token).get("/v1/headroom").want(503, `{"code": "identity_unavailable", "retryable": true}`)
	if alarms := admin.get("/v1/cluster").at("alarms").Raw; !strings.Contains(alarms, "signing keys") {
		t.Errorf("the alarms are %s", alarms)
	}
	issuer.Fail(nil)
	onEveryNode(token, 200, granted)
	issuer.Rotate()
	onEveryNode(issuer.Token("ada", ada), 200, granted)
	issuer.Fail(identitytest.Down)
	onEveryNode(issuer.Token("ada", ada), 200, granted)
	onEveryNode(issuer.Token("ada", nil), 403, `{"code": "forbidden"}`)
	c.servers[1].as(token).get("/v1/policy").want(403, `{}`)

	admin.call(http.MethodPut, "/v1/budgets/developer/ada@example.com", `{"limits": {"rpm": 0}}`).want(200, `{}`)
	onEveryNode(token, 422, `{"code": "never_fits", "name": "ada@example.com"}`)

	events := c.servers[1].as(token).subscribe()
	admin.call(http.MethodPut, "/v1/policy", developersPolicy).want(200, `{}`)
	onEveryNode(token, 401, `{"code": "unauthenticated"}`)
	if rest := events.rest(); !strings.Contains(rest, "no longer accepts") {
		t.Errorf("the stream had %q", rest)
	}
	signature := token[strings.LastIndex(token, "."):]
	for _, text := range []string{readFile(t, logFile), admin.get("/v1/backup").body} {
		if strings.Contains(text, signature) || !strings.Contains(text, "oidc-") {
			t.Error("the log or a backup holds the token, or lacks even its holder's id")
		}
	}
}

func TestWithKeysOffTokensAreIgnoredUnderAnAlarm(t *testing.T) {
	t.Parallel()
	issuer := identitytest.Start(t)
	d := openServerWith(t, withIdentity(issuer, "quorate"))
	alarms := d.as(issuer.Token("ada", nil)).get("/v1/cluster").want(200, `{}`).at("alarms").Raw
	if !strings.Contains(alarms, "ignores tokens") || issuer.Fetches() > 0 {
		t.Errorf("the alarms are %s, and the issuer was asked %d times", alarms, issuer.Fetches())
	}
}

func TestAPolicyKeyMayOnlyReadAndChangeThePolicyAndPrices(t *testing.T) {
	t.Parallel()
	admin := openServerWithKeys(t, testPolicy)
	ci, _ := admin.newKey(`{"role": "policy"}`)
	reader, _ := admin.newKey(`{"role": "reader"}`)
	var beyondReaders []string
	for _, operation := range allRoutes.patterns() {
		request := strings.NewReplacer("{", "", "}", "").Replace(operation)
		if (ci.statusOf(request, "") == http.StatusForbidden) != (reader.statusOf(request, "") == http.StatusForbidden) {
			beyondReaders = append(beyondReaders, operation)
		}
	}
	const want = "PUT /v1/policy, POST /v1/policy/preview, POST /v1/policy/rollback, PUT /v1/prices, DELETE /v1/prices"
	if got := strings.Join(beyondReaders, ", "); got != want {
		t.Errorf("it differs from a reader in %s", got)
	}
}

func TestAPolicyKeyCannotRedirectSecretsPromptsOrLogins(t *testing.T) {
	t.Parallel()
	const first = `
targets:
  own: {provider: openai, base_url: "http://localhost:1/v1", api_key_env: OWN_KEY, price: 0, limits: {rpm: 5}}
  aws: {provider: bedrock, location: us-east-1, model: anthropic.claude-sonnet-5}
  gcp: {provider: vertex, project: acme, model: claude-sonnet-5}
alerts: [{url: "http://localhost:1/hook", secret_env: HOOK_SECRET, at: [80%]}]
identity: {issuer: "http://localhost:1", audience: quorate, agent: coder, labels: {developer: email}}
`
	admin := openServerWithKeys(t, first)
	ci, _ := admin.newKey(`{"role": "policy", "name": "ci"}`)
	for _, c := range []struct{ from, to, want string }{
		{"1/v1", "2/v1", "would send the variable OWN_KEY to http://localhost:2/v1"},
		{"OWN_KEY", "OTHER_KEY", "would send the variable OTHER_KEY"},
		{"api_key_env: OWN_KEY", "api_key_file: /run/secrets/other", `would send the file "/run/secrets/other"`},
		{`base_url: "http://localhost:1/v1", `, "", "would send the variable OWN_KEY to https://api.openai.com"},
		{`1/v1", api_key_env: OWN_KEY`, `2/v1"`, "would send calls to http://localhost:2/v1"},
		{"us-east-1", `us-east-1, base_url: "http://localhost:1/v1"`, "would send the node's AWS identity to http://local"},
		{"us-east-1", "us-east-1, profile: root", `would send the profile "root"`},
		{"us-east-1", "us-east-1, role_arn: 'arn:aws:iam::123456789012:role/r'", "would send the role arn:"},
		{"acme", `acme, base_url: "http://localhost:1/v1"`, "would send the node's Google identity to http://local"},
		{"acme", "acme, credentials_file: /run/secrets/other", `would send the file "/run/secrets/other"`},
		{"acme", "other", "would send calls to the project other"},
		{"1/hook", "2/hook", "alert 1"},
		{"HOOK_SECRET", "OWN_KEY", "alert 1"},
		{`url: "http://localhost:1/hook"`, "url_env: OWN_KEY", "alert 1"},
		{`issuer: "http://localhost:1"`, `issuer: "http://localhost:2"`, "identity would change"},
		{"audience: quorate", "audience: other", "identity would change"},
		{"agent: coder", "agent: '*'", "identity would change"},
		{"developer: email", "developer: nickname", "identity would change"},
		{"identity:", "# identity:", "identity would change"},
	} {
		changed := strings.Replace(first, c.from, c.to, 1)
		ci.call(http.MethodPut, "/v1/policy", changed).want(403, `{"code": "forbidden"}`).wantDetail(c.want)
		if preview := ci.post("/v1/policy/preview", changed); !strings.Contains(preview.body, "will refuse") {
			t.Errorf("the preview of %s is %s", c.to, preview.body)
		}
	}

	allowed := strings.NewReplacer(
		"rpm: 5}}", "rpm: 9}}\n  twin: {extends: own}\n  gpt: {provider: openai, model: gpt-4o}",
		"us-east-1", "eu-west-1", "80%", "50%").Replace(first)
	ci.call(http.MethodPut, "/v1/policy?base=2", allowed).want(409, `{"code": "policy_changed"}`)
	ci.call(http.MethodPut, "/v1/policy", allowed).want(200, `{"version": 2}`)
	ci.post("/v1/policy/rollback", `{}`).want(200, `{"version": 3}`)
	admin.call(http.MethodPut, "/v1/policy", strings.Replace(first, "1/v1", "2/v1", 1)).want(200, `{}`)
	ci.post("/v1/policy/rollback", `{}`).want(403, `{}`).wantDetail("have an admin apply")
}

func TestOneDevelopersKeyLearnsNothingOfAnothersAndCannotHarmIt(t *testing.T) {
	t.Parallel()
	admin := openServerWithKeys(t, developersPolicy)
	ada, adasID := admin.newKey(`{"agent": "coder", "labels": {"developer": "ada-lovelace"}}`)
	bob, _ := admin.newKey(`{"agent": "coder", "labels": {"developer": "bob"}}`)
	const call = `{"id": "hers", "route": "one", "run": "adas-run", "session": "main", "start": true, ` + smallCall + `}`
	ada.post(reservations, `{"id": "ended", "route": "two", "run": "adas-run", "start": true, `+smallCall+`}`)
	ada.post(reservations+"/ended/settle", `{}`).want(200, `{}`)
	ada.post(reservations, call).want(200, `{}`)

	seen := map[string]string{
		"a repeat":       bob.post(reservations, call).want(409, `{"code": "id_conflict"}`).body,
		"a refusal":      bob.post(reservations, `{"route": "one", `+smallCall+`}`).want(429, `{}`).body,
		"an explanation": bob.post("/v1/explain", `{"route": "one", `+smallCall+`}`).want(200, `{}`).body,
		"her call":       bob.get(reservations+"/hers").want(403, `{}`).body,
		"her run":        bob.get(reservations+"?run=adas-run").want(200, `{"reservations": []}`).body,
		"usage by name":  bob.get("/v1/usage?by=developer,run").want(200, `{}`).body,
	}
	for _, step := range []string{"start", "extend", "settle", "release"} {
		seen[step] = bob.post(reservations+"/hers/"+step, `{}`).want(403, `{}`).body
	}
	for _, operation := range allRoutes.patterns() {
		path, isRead := strings.CutPrefix(strings.Replace(operation, "{label}", "developer", 1), "GET ")
		if isRead && strings.HasPrefix(path, "/v1/") && !strings.Contains(path, "{") && path != "/v1/events" {
			seen[path] = bob.get(path).body
		}
	}
	for place, text := range seen {
		if strings.Contains(text, "lovelace") || strings.Contains(text, adasID) || strings.Contains(text, "adas-run") {
			t.Errorf("%s shows another developer: %s", place, text)
		}
	}
	bob.get("/v1/budgets/developer/ada-lovelace").want(403, `{}`)

	// His session of the same name does not move hers, and his false report does not spend their agent's pool.
	bob.post(reservations, `{"id": "his", "route": "two", "session": "main", "start": true, `+smallCall+`}`).
		want(200, `{}`)
	bob.post(reservations+"/his/settle", `{"usd": 5000}`).want(200, `{}`)
	ada.post(reservations+"/hers/settle", `{}`).want(200, `{}`)
	ada.post(reservations, `{"route": "both", "session": "main", "pin": true, `+smallCall+`}`).
		want(200, `{"target": "one"}`)
	bob.post(reservations, `{"route": "two", `+smallCall+`}`).want(429, `{"code": "`+string(wire.BudgetExhausted)+`"}`)
}
