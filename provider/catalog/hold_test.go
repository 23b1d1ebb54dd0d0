package catalog

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/quorate/quorate/provider/billing"
)

type (
	bounds  = billing.Bounds
	service = billing.Service
)

func TestHolds(t *testing.T) {
	const k = 100_000
	plain := service{Tier: billing.StandardTier, Region: "global"}
	with := func(all ...billing.Item) bounds { return bounds{Service: plain, Items: all} }
	step := func(s billing.Step) bounds { return bounds{Service: plain, Steps: []billing.Step{s}} }
	units := func(all ...billing.Unit) bounds { return bounds{Service: plain, Units: all} }
	hold := func(in, out, other float64, missing string) Hold { return Hold{usd(in), usd(out), usd(other), missing} }
	const opus = "claude-opus-5"
	for name, c := range map[string]struct {
		target Target
		bounds bounds
		want   Hold
	}{
		"plain":            {sonnet, with(), hold(0.3, 1.5, 0, "")},
		"unasked region":   {sonnet, bounds{}, hold(0.33, 1.65, 0, "")},
		"unasked tier":     {terra, bounds{}, hold(0.4, 2.4, 0, "")},
		"the tier auto":    {terra, bounds{Service: service{Tier: "auto"}}, hold(0.4, 2.4, 0, "")},
		"standard tier":    {terra, with(), hold(0.2, 1.2, 0, "")},
		"flex":             {terra, bounds{Service: service{Tier: "flex"}}, hold(0.2, 1.2, 0, "")},
		"unlisted model":   {at("openai", "new").with(written(1, 2)), bounds{}, hold(0.2, 0.4, 0, "")},
		"embeddings":       {at("openai", "text-embedding-3-small"), bounds{}, hold(0.002, 0, 0, "")},
		"cache writes":     {sonnet, units(billing.CacheWrite, billing.CacheWrite1h), hold(0.6, 1.5, 0, "")},
		"audio":            {at("openai", "gpt-audio"), units("audio_output_tokens"), hold(0.25, 6.4, 0, "")},
		"tomorrow's price": {at("gemini", "gemini-3.8-flash"), bounds{}, hold(0.15, 0.75, 0, "")},
		"rerouting":        {at("gemini", "gemini-2.5-pro"), with(item("web_searches", 5)), hold(0.15, 1, 0.07, "")},
		"a fee":            {sonnet, with(item("web_searches", 5)), hold(0.3, 1.5, 0.05, "")},
		"a request's fee":  {at("", "").with(only(billing.Requests, 0.005)), bounds{}, hold(0, 0, 0.005, "")},
		"long context":     {terra, with(item(billing.Input, 2*k)), hold(0.4, 1.8, 0.8, "")},
		"another turn":     {sonnet, step(billing.Step{Times: 2, MoreInput: k}), hold(0.3, 1.5, 1.2, "")},
		"a dearer model":   {sonnet, step(billing.Step{Model: opus, Times: 1}), hold(0.3, 1.5, 1.5, "")},
		"the same limit":   {sonnet, step(billing.Step{Times: 1, Output: billing.SameOutput}), hold(0.3, 1.5, 1.8, "")},
		"a model's limit": {
			sonnet, step(billing.Step{Model: opus, Times: 1, Output: billing.ModelOutput}), hold(0.3, 1.5, 3.7, ""),
		},
		"an unknown model": {sonnet, step(billing.Step{Model: "new", Times: 1}), hold(0.3, 1.5, 0.3, "new")},
		"no rate":          {sonnet, with(item("images", 1)), hold(0.3, 1.5, 0, "per_image")},
		"an unknown unit":  {sonnet, units("holograms"), hold(0.3, 1.5, 0, "holograms")},
		"free":             {sonnet.with(&billing.Terms{Free: true}), with(item("images", 1)), Hold{}},
	} {
		if got := Builtin().Sheet(c.target, today).Hold(&c.bounds, k, k); got != c.want {
			t.Errorf("%s: held %+v, want %+v", name, got, c.want)
		}
	}
}

func TestHugeQuantitiesSaturate(t *testing.T) {
	const most = billing.MaxQuantity
	s := Builtin().Sheet(terra.with(written(100_000, 100_000)), today)
	b := bounds{
		Steps: slices.Repeat([]billing.Step{{Times: most, MoreInput: most, Output: most}}, billing.MaxItems),
		Items: slices.Repeat([]billing.Item{item("code_sessions", most)}, billing.MaxItems),
	}
	if hold := s.Hold(&b, most, most); hold.Total() != billing.MaxCost || hold.Other != billing.MaxCost {
		t.Errorf("held %+v", hold)
	}
	bill, _ := s.Bill(counts{Input: most, Output: most}, &details{Items: b.Items})
	if bill.Total() != billing.MaxCost || !bill.Valid() {
		t.Errorf("billed %+v", bill)
	}
}

// trial is a random request, for which it draws replies that keep within its bounds.
type trial struct {
	*rand.Rand
	target        Target
	at            time.Time
	bounds        bounds
	input, output int64
}

func pick[T any](r *rand.Rand, all ...T) T { return all[r.IntN(len(all))] }

// upTo often returns the limit itself, where a hold is tightest.
func (r *trial) upTo(limit int64) int64 { return pick(r.Rand, limit, limit, r.Int64N(limit+1)) }

func newTrial(random *rand.Rand) *trial {
	r, c := &trial{Rand: random}, Builtin()
	s := c.sellers[pick(random, "openai", "anthropic", "gemini", "azure", "deepseek", pick(random, c.Providers()...))]
	lister := s
	if len(s.models) == 0 {
		lister = c.sellers[pick(random, s.fallback...)]
	}
	name := func() string { return pick(random, lister.models...).id }
	above := written(2, 9)
	above.AboveInputTokens, above.Above = 1000, written(1, 30).Rates
	r.target = at(s.name, name()).with(pick(random, nil, nil, nil, written(1.7, 3.3), only(billing.Input, 0.07), above,
		only(billing.CachedInput, 99), only(billing.Requests, 0.01), &billing.Terms{Discount: 123_456}))
	switch s.name {
	case "openai":
		r.target.BaseURL = pick(random, "", "https://eu.api.openai.com/v1")
	case "vertex":
		r.target.BaseURL = pick(random, "", "https://us-east5-aiplatform.googleapis.com")
	}
	r.at = today.Add(time.Duration(r.Int64N(int64(90*24*time.Hour))) - 88*24*time.Hour)
	size := func() int64 { return r.Int64N(pick[int64](random, 10, 5000, 150_000, 400_000)) }
	r.input, r.output = size(), size()
	r.bounds.Service = service{
		Tier:   pick(random, "", "", "default", "flex", "batch", "priority", "fast", "ultrafast", "turbo"),
		Region: pick(random, "", "", "global", "us"),
	}
	for _, u := range Units() {
		switch {
		case r.IntN(5) > 0:
		case u.PartOf != "":
			r.bounds.Units = append(r.bounds.Units, u.Name)
		case u.IsTokens():
			r.bounds.Items = append(r.bounds.Items, itemOf(pick(random, "", name()), u.Name, size()))
		default:
			r.bounds.Items = append(r.bounds.Items, itemOf(pick(random, "", "", name()), u.Name, r.Int64N(20)))
		}
	}
	for range r.IntN(3) {
		r.bounds.Steps = append(r.bounds.Steps, billing.Step{
			Model: pick(random, "", name()), Times: r.Int64N(3), MoreInput: size(),
			Output: pick(random, 0, size(), billing.SameOutput, billing.ModelOutput),
		})
	}
	return r
}

// kind returns a unit as which the request allows tokens of a side to be billed.
func (r *trial) kind(side unitID) Unit {
	table := Builtin().units
	kinds := []unitID{side}
	if side == input {
		kinds = append(kinds, cachedInput)
	}
	for _, name := range r.bounds.Units {
		if id := table.byName(name); table.list[id].side == side {
			kinds = append(kinds, id)
		}
	}
	return table.list[pick(r.Rand, kinds...)].Unit
}

// use adds tokens to a reply as a provider's reader would.
func (r *trial) use(c *counts, d *details, model string, side unitID, tokens int64) {
	u := r.kind(side)
	if model != "" || u.PartOf != "" {
		d.Items = append(d.Items, itemOf(model, u.Name, tokens))
	}
	is := func(name billing.Unit) bool { return u.Name == name || u.PartOf == name }
	for count, applies := range map[*int64]bool{
		&c.Input: side == input, &c.Output: side == output, &c.CachedInput: is(billing.CachedInput),
		&c.CacheWrite: is(billing.CacheWrite), &c.CacheWrite1h: is(billing.CacheWrite1h),
	} {
		if applies && model == "" {
			*count += tokens
		}
	}
}

func (r *trial) reply() (c counts, d details) {
	d.Service = r.bounds.Service
	if d.Service.Tier == "" && (r.target.Provider == "openai" || r.target.Provider == "azure") {
		d.Service.Tier = "priority"
	}
	if d.Service.Region == "" && r.target.Provider == "anthropic" {
		d.Service.Region = "us"
	}
	d.Service.Tier = pick(r.Rand, d.Service.Tier, d.Service.Tier, "default")
	writer := "" // This model writes all that the call's own limit covers.
	r.use(&c, &d, "", input, r.upTo(r.input))
	for _, it := range r.bounds.Items {
		if id := Builtin().units.byName(it.Unit); id == input || id == output {
			r.use(&c, &d, it.Model, id, r.upTo(it.Quantity))
		} else {
			d.Items = append(d.Items, itemOf(it.Model, it.Unit, r.upTo(it.Quantity)))
		}
	}
	for _, s := range r.bounds.Steps {
		limit := s.Output
		switch s.Output {
		case billing.SameOutput:
			limit = r.output
		case billing.ModelOutput:
			limit = Builtin().Sheet(at(r.target.Provider, cmp.Or(s.Model, r.target.Model)), r.at).MaxOutput
		}
		for range r.upTo(s.Times) {
			r.use(&c, &d, s.Model, input, r.upTo(r.input+s.MoreInput))
			r.use(&c, &d, s.Model, output, r.upTo(limit))
			if limit == 0 && s.Output == 0 {
				writer = s.Model
			}
		}
	}
	r.use(&c, &d, writer, output, r.upTo(r.output))
	return c, d
}

func TestNoReplyWithinTheBoundsCostsMoreThanTheHold(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	const trials = 5000
	tight := 0
	for i := range trials {
		r := newTrial(random)
		s := Builtin().Sheet(r.target, r.at)
		hold := s.Hold(&r.bounds, r.input, r.output)
		if more := s.Hold(&r.bounds, r.input, r.output+1+r.Int64N(1000)); more.Total() < hold.Total() {
			t.Fatalf("trial %d: the hold fell from %+v to %+v: %+v", i, hold, more, r)
		}
		var dearest billing.Money
		for range 6 {
			c, d := r.reply()
			settled := r.at.Add(time.Duration(r.upTo(int64(24 * time.Hour))))
			bill, priced := Builtin().Sheet(r.target, settled).Bill(c, &d)
			hasGap := slices.ContainsFunc(bill.Items, func(i billing.Item) bool {
				// Input stands in for search units, which are rightly marked if a reply has none.
				return i.Unpriced && (i.Unit != "search_units" || i.Model == "" && c.Input > 0)
			})
			if !priced || bill.Total() > hold.Total() || hasGap && hold.Missing == "" {
				t.Fatalf("trial %d: held %+v and billed $%s\n%+v\n%+v %+v\n%+v", i, hold, bill.Total(), r, c, d, bill)
			}
			dearest = max(dearest, bill.Total())
		}
		if dearest >= hold.Total()/10*9 {
			tight++
		}
	}
	// A hold of infinity would pass all of the above.
	if tight < trials/4 {
		t.Errorf("only %d of %d holds came within a tenth of a bill", tight, trials)
	}
}

func TestCallersCannotGrowTheMemos(t *testing.T) {
	c := parse(t, oneModel)
	var callers sync.WaitGroup
	for caller := range 4 {
		callers.Go(func() {
			for i := range maxSheets / 4 {
				name := fmt.Sprint(caller, "-", i)
				c.Sheet(at("anthropic", name), today)
				s, asked := c.Sheet(sonnet, today), service{Tier: name}
				s.Hold(&bounds{Service: asked}, 1, 1)
				checkBill(t, s, counts{Input: 1e6}, details{Model: name, Service: asked}, 6)
			}
		})
	}
	callers.Wait()
	s := c.Sheet(sonnet, today)
	if len(c.sheets.values) > maxSheets || max(len(s.services.values), len(s.ceilings.values)) > maxServices {
		t.Errorf("there are %d sheets, one with %d services", len(c.sheets.values), len(s.services.values))
	}
}

var (
	usualBounds  = bounds{Units: []billing.Unit{billing.CacheWrite}}
	usualDetails = details{Model: "gpt-5.6-terra-2026-07-09", Service: service{Tier: "default"}}
)

func reserveAndSettle() {
	s := Builtin().Sheet(terra, today)
	s.Hold(&usualBounds, 100_000, 4096)
	s.Price(service{})
	Builtin().Sheet(terra, today).Bill(counts{Input: 100_000, CachedInput: 90_000, Output: 500}, &usualDetails)
}

func TestACallAllocatesOnlyItsItems(t *testing.T) {
	if allocations := testing.AllocsPerRun(100, reserveAndSettle); allocations > 1 {
		t.Errorf("a reserve and a settle allocate %v times", allocations)
	}
}

func BenchmarkReserveAndSettle(b *testing.B) {
	reserveAndSettle()
	for b.Loop() {
		reserveAndSettle()
	}
}

func BenchmarkUnknownModel(b *testing.B) {
	for i := 0; b.Loop(); i++ {
		Builtin().Sheet(at("openrouter", fmt.Sprint("model-", i)), today)
	}
}

func BenchmarkLoad(b *testing.B) {
	for b.Loop() {
		units := new(unitTable)
		corrections := mustRead(correctionsFile, units)
		if _, err := merge(units, append(mustRead(publicFile, units), corrections...)); err != nil {
			b.Fatal(err)
		}
	}
}
