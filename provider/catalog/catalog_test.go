package catalog

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/quorate/quorate/provider/billing"
	"github.com/quorate/quorate/provider/registry"
)

const oneModel = `# A model that is newer than the binary.
{
  "date": "2099-01-15", "provider": "openai", "model": "gpt-7",
  "context": 400000, "max_output": 128000,
  "prices": {"input": 2, "output": 10}
}
`

var million = counts{Input: 1e6}

func TestEveryProviderOfTheRegistryHasPrices(t *testing.T) {
	for _, p := range registry.Providers() {
		s := Builtin().sellers[p.Name]
		if p.Name != "openai-compatible" && (s == nil || len(s.models)+len(s.fallback) == 0) {
			t.Errorf("%s has no prices", p.Name)
		}
		if s, _ := Builtin().sellerOf(Target{BaseURL: p.BaseURL}); p.BaseURL != "" && s.name != p.Name {
			t.Errorf("%s is taken for %s", p.BaseURL, s.name)
		}
	}
}

func TestTheTableBeginsWithThePlainUnits(t *testing.T) {
	for id, name := range map[unitID]billing.Unit{
		input: billing.Input, cachedInput: billing.CachedInput, cacheWrite: billing.CacheWrite,
		cacheWrite1h: billing.CacheWrite1h, output: billing.Output, requests: billing.Requests,
	} {
		if got := Units()[id].Name; got != name {
			t.Errorf("unit %d is %s, want %s", id, got, name)
		}
	}
}

func TestAFileAddsAModelHoweverItIsSaved(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(oneModel)
	for _, file := range []string{
		oneModel, "\ufeff" + oneModel, strings.ReplaceAll(oneModel, "\n", "\r\n"), utf16, strings.TrimSpace(oneModel),
		strings.ReplaceAll(oneModel, "gpt-7", "GPT-7"),
		strings.NewReplacer("#", "//", "400000", "4e5", ": 2,", ": 20.0E-1,").Replace(oneModel),
	} {
		c := parse(t, file)
		s := c.Sheet(at("openai", "gpt-7-2099-01-10"), today)
		checkBill(t, s, counts{Input: 2e6, CachedInput: 1e6, Output: 1e6}, details{}, 12.2)
		if !s.ListsModel || s.MaxInput != 400_000 || s.MaxOutput != 128_000 || c.Date() != "2099-01-15" {
			t.Errorf("got %+v in a catalog of %s", s, c.Date())
		}
		if c.Models() != Builtin().Models()+1 || Builtin().Sheet(at("openai", "gpt-7"), today).ListsModel {
			t.Errorf("the catalogs have %d and %d models", c.Models(), Builtin().Models())
		}
	}
}

func TestTheNewerLineWins(t *testing.T) {
	for _, generated := range []bool{false, true} {
		for date, want := range map[string]float64{"2020-01-01": 3, Builtin().Sources()[0].Date: 7, "2099-01-01": 7} {
			c := parse(t, fmt.Sprintf(`{"date": %q, "generated": %t}
				{"provider": "anthropic", "model": "claude-sonnet-4-6", "prices": {"input": 7}}`, date, generated))
			checkBill(t, c.Sheet(sonnet, today), million, details{}, want)
			if isOutdated := slices.Equal(c.Outdated(), []string{"anthropic/claude-sonnet-4-6"}); isOutdated != (want == 3) {
				t.Errorf("with a line of %s, %q are outdated", date, c.Outdated())
			}
		}
	}
	checkBill(t, Builtin().Sheet(sonnet, today), million, details{}, 3)
}

func TestAnOldUpdateLoadsThoughItsModelsAreGone(t *testing.T) {
	c := parse(t, `{"date": "2020-01-01"}
		{"provider": "openai", "model": "gone", "context": 1}
		{"provider": "openai", "model": "gone-*", "context": 1}`)
	if want := []string{"openai/gone", "openai/gone-*"}; !slices.Equal(c.Outdated(), want) {
		t.Errorf("%q are outdated, want %q", c.Outdated(), want)
	}
}

func TestOnlyAWrittenLineUndoesACorrection(t *testing.T) {
	flash, audio := at("gemini", "gemini-2.5-flash"), items(item("audio_input_tokens", 1e6), item("web_searches", 9))
	newer := strings.Replace(publicFile, Builtin().Sources()[0].Date, "2099-01-01", 1)
	c := parse(t, newer)
	checkBill(t, c.Sheet(flash, today), million, audio, 1.035)
	if c.Date() != "2099-01-01" || c.Models() != Builtin().Models() {
		t.Errorf("the catalog of %s has %d models", c.Date(), c.Models())
	}
	c = parse(t, `{"date": "2099-01-01", "provider": "gemini", "model": "gemini-2.5-flash", "rates": {"input_audio": 2}}`)
	checkBill(t, c.Sheet(flash, today), million, audio, 2.035)
}

func TestAnAddedModelWinsOverAPattern(t *testing.T) {
	c := parse(t, `{"date": "2020-01-01", "provider": "anthropic", "model": "mini",
		"names": "claude-sonnet-4-6-mini*", "prices": {"input": 1}}`)
	checkBill(t, c.Sheet(at("anthropic", "claude-sonnet-4-6-mini-2"), today), million, details{}, 1)
	checkBill(t, c.Sheet(sonnet, today), million, details{}, 3)
}

func TestAFileAddsUnitsAndProviders(t *testing.T) {
	c := parse(t, `{"date": "2099-01-01", "source": "our contract"}
		{"unit": "x_searches", "key": "x_search_per_1000", "lot": 1000, "usual": 5}
		{"unit": "cache_write_24h_tokens", "key": "cache_write_24h", "lot": 1000000,
		 "part_of": "cache_write_tokens", "usual": 3}
		{"provider": "acme", "hosts": "*.acme.example", "fallback": "anthropic"}
		{"provider": "acme", "model": "a", "prices": {"input": 1, "x_search_per_1000": 7}}`)
	used := items(item("x_searches", 1000), item("cache_write_24h_tokens", 1e6))
	writes := counts{Input: 1e6, CacheWrite: 1e6}
	checkBill(t, c.Sheet(at("", "a").on("https://LLM.acme.example:8443/v1"), today), writes, used, 10)
	checkBill(t, c.Sheet(sonnet.on("https://llm.acme.example"), today), writes, used, 14)
	if len(Units()) != len(c.units.list)-2 || !slices.Contains(c.Sources(), Origin{"2099-01-01", "our contract"}) {
		t.Errorf("there are %d built-in units, and the sources %v", len(Units()), c.Sources())
	}
}

func badFiles() map[string]string {
	const day = `{"date": "2099-01-01"}` + "\n"
	model := func(fields string) string { return day + `{"provider": "openai", "model": "m", ` + fields + "}" }
	return map[string]string{
		"":                              "no model, provider or unit",
		"provider: openai":              "line 1: what begins here is not a JSON object",
		day + "\n# Note\n{\"a\": 1,}":   "line 4: what begins here is not a JSON object",
		day + `{"provider": "openai"`:   "line 2: what begins here is not a JSON object",
		"[]":                            "line 1: a catalog is a series of objects",
		`{"gpt-7": {"input": 1}}`:       `"gpt-7" is in a line that names no "provider"`,
		`{"provider": "a"}`:             `line 1: "date" is missing`,
		`{"date": "01/02/2027"}`:        `"date" must be a day such as "2026-12-31", and is "01/02/2027"`,
		day + `{"model": "m"}`:          `line 2: "provider" is missing`,
		model(`"context": 1`):           `line 2: openai has no model "m" yet`,
		model(`"context": "4k"`):        `"context" must be a whole number`,
		model(`"input": 1`):             `"input" is not a field of a model, whose rates go in "prices"`,
		model(`"model": "n"`):           `"model" is written twice`,
		model(`"names": "/(/"`):         `"names" is not valid`,
		model(`"names": "/.{999}/"`):    "too large",
		model(`"most": {"requestz":1}`): `"requestz" is not the unit of a fee`,

		model(`"prices": []`):                                         "must begin with a price",
		model(`"prices": {}`):                                         `needs "input"`,
		model(`"prices": {"output": 1}`):                              `needs "input"`,
		model(`"prices": {"imput": 1}`):                               `"imput" is not a rate; the rates are input, `,
		model(`"prices": {"input": -1}`):                              `"input" must be a number`,
		model(`"prices": {"input": "1,5"}`):                           `"input" must be a number`,
		model(`"prices": {"input": 2.5e-6}`):                          `"input" is for a million tokens`,
		model(`"prices": {"input": 1e999999999}`):                     `"input" must be a number`,
		model(`"prices": {"input": 100001}`):                          `"input" must be a number`,
		model(`"prices": {"input": 0.0000000001}`):                    `"input" must be a number`,
		model(`"prices": {"input": 1, "tier": "flex"}`):               "must begin with a price",
		model(`"prices": {"input": 1, "above": {"input": 2}}`):        `"above" needs input_tokens`,
		model(`"prices": [{"input": 1}, {"hours": "9-17"}]`):          `"hours" must be whole or half hours`,
		model(`"rates": {"input": 1, "from": "2027-01-01"}`):          `"rates" cannot have`,
		day + `{"provider": "opnai", "model": "m"}`:                   `line 2: the provider "opnai" needs a line`,
		day + `{"provider": "openai", "model": "z*"}`:                 `line 2: openai has no model like "z*"`,
		day + `{"provider": "a", "fallback": "b"}`:                    `line 2: the fallback "b" is not a provider`,
		day + `{"unit": "images", "key": "per_image", "lot": 10}`:     "cannot change",
		day + `{"unit": "a", "key": "input", "lot": 1}`:               `the key "input" is taken`,
		day + `{"unit": "a", "key": "a", "lot": 1, "part_of": "who"}`: "part_of must be",
	}
}

func TestABadFileNamesThePlaceAndTheCause(t *testing.T) {
	files := badFiles()
	files[strings.Repeat(" ", MaxFileBytes+1)] = "may have 2097152 bytes"
	files[`{"date": "2099-01-01"}`+strings.Repeat(`{"provider": "openrouter", "model": "*"}`, 20)] = "may match 10000"
	for file, want := range files {
		if _, err := Parse([]byte(file)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.200s: got %v, want %s", file, err, want)
		}
	}
}

func TestAListingHasEachRateWithItsOrigin(t *testing.T) {
	c := parse(t, `{"date": "2099-01-01", "source": "a"}
		{"provider": "groq", "regions": {"eu": 2}, "usual": {"web_search_per_1000": 5}, "source": "c"}
		{"provider": "groq", "model": "m", "rates": {"per_image": 4, "source": "b"}, "prices": [
			{"input": 9}, {"from": "2020-01-01", "input": 1, "cached_input": 1, "output": 0},
			{"tier": "flex", "from": "2098-01-01", "hours": "01:00-02:30", "input": 0.5}]}`)
	var got []string
	for _, listing := range c.List("", "M", today) {
		for _, r := range listing.Rates {
			got = append(got, strings.Join(strings.Fields(fmt.Sprintln(
				listing.Provider, r.Tier, r.Region, r.From, r.Hours, r.Unit.Key, r.Price, r.Origin, r.Derived)), " "))
		}
	}
	want := []string{
		"groq default 2020-01-01 input 1 {2099-01-01 a} false",
		"groq default 2020-01-01 cached_input 1 {2099-01-01 a} false",
		"groq default 2020-01-01 output 0 {2099-01-01 a} false",
		"groq default 2020-01-01 per_image 4 {2099-01-01 b} false",
		"groq default 2020-01-01 web_search_per_1000 5 {2099-01-01 c} true",
		"groq flex 2098-01-01 01:00-02:30 input 0.5 {2099-01-01 a} false",
		"groq flex 2098-01-01 01:00-02:30 output 0 {2099-01-01 a} true",
		"groq default eu 2020-01-01 input 2 {2099-01-01 c} true",
		"groq default eu 2020-01-01 cached_input 2 {2099-01-01 c} true",
		"groq default eu 2020-01-01 output 0 {2099-01-01 c} true",
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got\n%s", strings.Join(got, "\n"))
	}
	if all, one := c.List("", terra.Model, today), c.List("azure", terra.Model, today); len(all) < 3 || len(one) != 1 {
		t.Errorf("%d providers list the model, and Azure lists it %d times", len(all), len(one))
	}
}

// FuzzParse checks that whatever a file adds can be listed, and bills no more than it holds.
func FuzzParse(f *testing.F) {
	f.Add(oneModel)
	f.Add(correctionsFile)
	for file := range badFiles() {
		f.Add(file)
	}
	f.Fuzz(func(t *testing.T, file string) {
		c, err := Parse([]byte(file))
		if err != nil {
			return
		}
		for _, l := range c.lines {
			if !l.isUpdate || l.model == nil {
				continue
			}
			c.List(l.seller.name, l.model.id, today)
			for _, terms := range []*billing.Terms{nil, written(1, 2)} {
				s := c.Sheet(at(l.seller.name, l.model.id).with(terms), today)
				b := bounds{Service: service{Tier: "turbo"}, Items: []billing.Item{item("web_searches", 3)}}
				bill, _ := s.Bill(counts{Input: 300_000, Output: 7}, &details{Service: b.Service, Items: b.Items})
				if hold := s.Hold(&b, 300_000, 7); bill.Total() > hold.Total() || !bill.Valid() || !s.Price(b.Service).Valid() {
					t.Errorf("%s: held %+v and billed %+v", l.model.id, hold, bill)
				}
			}
		}
	})
}
