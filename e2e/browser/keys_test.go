//go:build browser

package browser

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/quorate/quorate/api/client"
	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/node/identity/identitytest"
)

func TestKeys(t *testing.T) {
	watched := startLoneNode(t, companyPolicy, adminKey)
	for i := range 20 {
		request := wire.KeyRequest{Role: wire.ReaderRole, Name: fmt.Sprint("viewer-", i)}
		must(watched.client.CreateKey(t.Context(), request))(t)
	}
	for _, name := range oddNames {
		labels := map[string]string{"developer": name, "team": "web"}
		request := wire.KeyRequest{Agent: "coder", Name: name[:min(len(name), 128)], Labels: labels}
		must(watched.client.CreateKey(t.Context(), request))(t)
	}
	p := open(t, watched.url+"/#/keys", "400", "401")
	p.signIn(adminKey)
	p.says("#keys-view .pager", "25 of 31")
	p.shows("main img, .name *")

	secret := p.makesAKey()
	made := must(watched.client.KeyPage(t.Context(), client.KeyQuery{Label: "developer=ada=1"}))(t).Keys[0]
	lifetime := made.ExpiresAt.Sub(made.CreatedAt).Round(time.Hour)
	if !made.GatewayOnly || made.Agent != "coder" || lifetime != 30*24*time.Hour ||
		!maps.Equal(made.Labels, map[string]string{"developer": "ada=1", "team": "ml"}) {
		t.Errorf("the form made %+v", made)
	}

	// The key was copied, and a search for it goes by its id alone.
	p.reach("#key-search")
	p.do(chromedp.KeyEvent("v", chromedp.KeyModifiers(chromedp.ModifierCtrl)))
	p.shows("#keys-view tbody code", made.ID)
	const everywhere = `[location, document.body.outerHTML, ...Object.values(sessionStorage),
		...[...document.querySelectorAll("input")].map(e => e.value)].join()`
	if strings.Contains(eval[string](p, everywhere), secret) {
		t.Error("the page still holds the secret")
	}

	p.activate("#keys-view [data-revoke]")
	p.says("#confirmation", made.ID+" of Ada")
	p.suitsEveryone("revoke")
	p.press(kb.Escape)
	p.hasFocusOn("[data-revoke]")
	watched.wantAudited(t, made.ID)
	p.press(kb.Enter + kb.Tab + kb.Enter)
	p.shows("#keys-view td > .badge", "Revoked")
	watched.wantAudited(t, made.ID, "revoke")

	p.enter("#key-search", "")
	p.pick("#key-filters [name=state]", "active")
	p.says("#keys-view .pager", "25 of 31")
	p.activate("#keys-view .pager > a")
	// Keys that were made within one millisecond are in the order of their ids, so only the node knows the last six.
	active := must(watched.client.KeyPage(t.Context(), client.KeyQuery{State: "active", NewestFirst: true}))(t).Keys
	var oldest []string
	for _, key := range active[25:] {
		oldest = append(oldest, key.Name)
	}
	p.shows("#keys-view tbody th .name", oldest...)
}

// makesAKey fills in the form, copies the secret, and returns it.
func (p page) makesAKey() string {
	p.t.Helper()
	const labels, outcome = "#new-key-form [name=labels]", "#new-key-form .outcome"
	p.activate("#new-key")
	p.press("Ada" + kb.Tab + kb.Tab + "coder")
	p.pick("[name=lifetime]", "30")
	p.enter(labels, "developer")
	p.press(kb.Tab + " " + kb.Enter)
	p.says(outcome, "is not a label and a name")
	p.enter(labels, "model=large")
	p.activate("#new-key-form button")
	p.says(outcome, `"model" cannot be a label`)
	p.suitsEveryone("keys")

	p.enter(labels, "developer=ada=1\n team = ml \n")
	p.doubleClick("#new-key-form button")
	p.shows("#secret-owner", "The key of Ada")
	p.says("#keys-view .pager", "25 of 32")
	secret := p.each("#secret", "value")[0]
	p.press(kb.Tab + kb.Enter)
	p.shows("#secret-form .outcome", "Copied.")
	p.suitsEveryone("secret")
	p.activate("#secret-done")
	return secret
}

func TestEachKeyIsOfferedWhatItMayDo(t *testing.T) {
	issuer := identitytest.Start(t)
	const identity = "identity: {issuer: %q, audience: quorate, agent: coder, labels: {developer: email, team: unit}}"
	watched := startLoneNode(t, companyPolicy+fmt.Sprintf(identity, issuer.URL), adminKey)
	create := func(key wire.KeyRequest) wire.Key { return must(watched.client.CreateKey(t.Context(), key))(t) }
	developer := func(name string) wire.Key {
		labels := map[string]string{"developer": name, "team": "ml"}
		return create(wire.KeyRequest{Agent: "coder", Name: name, Labels: labels})
	}
	ada := developer("ada")
	watched.as(t, ada.Secret).call(t, "coder", "large", 1200)
	watched.as(t, developer("grace").Secret).call(t, "coder", "small", 3000)
	watched.buy(t, purchase{"acme", "large", 100})

	p := open(t, watched.url+"/#/budgets?label=developer&name=grace", "401", "403")
	p.signIn(create(wire.KeyRequest{Role: wire.ReaderRole}).Secret)
	p.shows(monthly, "$50.00", "$30.00", "$0.00", "$20.00")
	p.shows("#pages a", "Fleet", "Budgets", "Spend")
	p.shows("main button, main input, main select")
	p.goTo("/keys")
	p.shows("#health", "Healthy")
	p.suitsEveryone("fleet")

	p.activate("#forget-key")
	p.signIn(ada.Secret)
	p.shows("#pages a", "Budgets", "Spend")
	p.shows("#own-view h3", "developer ada", "team ml")
	p.shows("#own-view [data-field=available]", "$38.00", "$458.00")
	p.suitsEveryone("own-budgets")
	p.goTo("/budgets?label=developer&name=grace")
	p.says("#budget-view", "This could not be read")
	p.goTo("/spend?by=developer")
	p.shows("#spend-chart .key li", "ada$12.00")

	must(watched.client.RevokeKey(t.Context(), ada.ID))(t)
	p.activate("#refresh")
	p.says("#key-problem", "revoked")
	p.shows("main, #pages a")

	// A new colleague has a token, and has never called.
	p.signIn(issuer.Token("alan", identitytest.Claims{"email": "alan@example.com", "unit": "ml"}))
	p.says("#spend-chart", "Nothing was spent")
	p.activate("#pages a")
	p.shows("#own-view h3", "developer alan@example.com", "team ml")
	p.shows("#own-view [data-field=available]", "$50.00", "$458.00")
}
