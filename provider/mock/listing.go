package mock

import (
	"cmp"
	"fmt"
)

// Listing is what a provider publishes about one real model: its limits, its prices and its habits. A Provider with a
// Listing bills by it, and ignores Config.Prices.
type Listing struct {
	// Window is the most tokens of input and output together, and MaxOutput the most output.
	Window, MaxOutput int64
	Prices            Prices
	// A call with more input than LongAbove is billed entirely at LongPrices, unless LongAbove is 0.
	LongAbove  int64
	LongPrices Prices
	// Tiers and Regions hold the percentage of the token prices that a service tier or a region costs. One that is
	// missing cannot be asked for.
	Tiers, Regions map[string]int64
	// SearchFee is the price of one web search, in nano-dollars.
	SearchFee int64
	// TokenPercent is how many tokens the model's tokenizer makes of 100 words of four bytes.
	TokenPercent int64
	// Reasons says that the model thinks without being asked to, and does not show it.
	Reasons bool
}

// These are the models that Listed knows.
const (
	GPTTerra    = "gpt-5.6-terra"
	GPT41       = "gpt-4.1"
	Sonnet45    = "claude-sonnet-4-5"
	Sonnet46    = "claude-sonnet-4-6"
	Sonnet5     = "claude-sonnet-5"
	Opus5       = "claude-opus-5"
	GeminiFlash = "gemini-2.5-flash"
	GeminiPro   = "gemini-2.5-pro"
)

var listedModels = []string{GPTTerra, GPT41, Sonnet45, Sonnet46, Sonnet5, Opus5, GeminiFlash, GeminiPro}

const (
	cent = Dollar / 100
	// standardTier and anyRegion are the service that costs the list prices.
	standardTier = "default"
	anyRegion    = "global"
)

// Listed returns the Config of a real model, and panics if it does not know the name.
//
// The prices and limits are from the providers' pages, as of September 2026. They are typed in here so that the
// mock's bill owes nothing to the product's catalog. OpenAI's long-lived cache, which CacheWrite1h prices, lasts 12
// hours. The tokenizers' percentages are within what users have measured for English, since Anthropic and Google
// publish none.
func Listed(model string) Config {
	config := Config{Model: model, Dialect: Anthropic}
	switch model {
	case GPTTerra:
		config.Dialect, config.Listing = OpenAI, &Listing{
			Window: 1_050_000, MaxOutput: 128_000, Prices: inCents(200, 20, 250, 500, 1200),
			LongAbove: 272_000, LongPrices: inCents(400, 40, 500, 1000, 1800),
			Tiers: map[string]int64{"flex": 50, "priority": 200}, SearchFee: cent, TokenPercent: 100, Reasons: true,
		}
	case GPT41:
		config.Dialect, config.Listing = OpenAI, &Listing{
			Window: 1_047_576, MaxOutput: 32_768, Prices: inCents(200, 50, 0, 0, 800),
			Tiers: map[string]int64{"priority": 175}, SearchFee: cent, TokenPercent: 100,
		}
	case Sonnet45:
		config.Listing = &Listing{
			Window: 200_000, MaxOutput: 64_000, Prices: inCents(300, 30, 375, 600, 1500), SearchFee: cent, TokenPercent: 120,
		}
	case Sonnet46:
		config.Listing = &Listing{
			Window: 1_000_000, MaxOutput: 128_000, Prices: inCents(300, 30, 375, 600, 1500),
			Regions: map[string]int64{"us": 110}, SearchFee: cent, TokenPercent: 120,
		}
	case Sonnet5:
		config.Listing = &Listing{
			Window: 1_000_000, MaxOutput: 128_000, Prices: inCents(200, 20, 250, 400, 1000),
			Regions: map[string]int64{"us": 110}, SearchFee: cent, TokenPercent: 160, Reasons: true,
		}
	case Opus5:
		config.Listing = &Listing{
			Window: 1_000_000, MaxOutput: 128_000, Prices: inCents(500, 50, 625, 1000, 2500),
			Tiers: map[string]int64{"fast": 200}, Regions: map[string]int64{"us": 110},
			SearchFee: cent, TokenPercent: 160, Reasons: true,
		}
	case GeminiFlash:
		config.Dialect, config.Listing = Gemini, &Listing{
			Window: 1_048_576, MaxOutput: 65_536, Prices: inCents(30, 3, 0, 0, 250), TokenPercent: 110, Reasons: true,
		}
	case GeminiPro:
		config.Dialect, config.Listing = Gemini, &Listing{
			Window: 1_048_576, MaxOutput: 65_536,
			Prices:    Prices{Input: 125 * cent, Cached: 25 * cent / 2, Output: 10 * Dollar},
			LongAbove: 200_000, LongPrices: inCents(250, 25, 0, 0, 1500), TokenPercent: 110, Reasons: true,
		}
	default:
		panic(fmt.Sprintf("mock: unknown model %q", model))
	}
	return config
}

func inCents(input, cached, write, longWrite, output int64) Prices {
	return Prices{input * cent, cached * cent, write * cent, longWrite * cent, output * cent}
}

// Scaled returns the prices at a percentage of what they are.
func (p Prices) Scaled(percent int64) Prices {
	scale := func(price int64) int64 { return price * percent / 100 }
	return Prices{scale(p.Input), scale(p.Cached), scale(p.CacheWrite), scale(p.CacheWrite1h), scale(p.Output)}
}

// cost returns the price of a call in nano-dollars.
func (config Config) cost(c Call) int64 {
	l := config.Listing
	if l == nil {
		return config.Prices.Cost(c)
	}
	prices := l.Prices
	if l.LongAbove > 0 && c.Input > l.LongAbove {
		prices = l.LongPrices
	}
	prices = prices.Scaled(cmp.Or(l.Tiers[c.Tier], 100)).Scaled(cmp.Or(l.Regions[c.Region], 100))
	return prices.Cost(c) + c.Searches*l.SearchFee
}

// withService returns the call in the service tier and the region that its request asks for. Where the request
// leaves the choice open, the account's default applies if the model offers it.
func (config Config) withService(c Call, q parsedRequest) (Call, error) {
	l := config.Listing
	tier, region := q.body.Get("service_tier").Str, ""
	switch {
	case q.endpoint.format == Anthropic: // Its service_tier does not change the price.
		tier, region = q.body.Get("speed").Str, q.body.Get("inference_geo").Str
	case tier == "fast": // The reply calls this tier by its older name.
		tier = "priority"
	case tier == "" || tier == "auto":
		tier = offered(l.Tiers, config.DefaultTier)
	}
	if tier == "standard" {
		tier = standardTier
	}
	c.Tier, c.Region = cmp.Or(tier, standardTier), cmp.Or(region, offered(l.Regions, config.DefaultRegion), anyRegion)
	if c.Tier != standardTier && l.Tiers[c.Tier] == 0 || c.Region != anyRegion && l.Regions[c.Region] == 0 {
		return c, fmt.Errorf("%s is not offered in the tier %q and the region %q", config.Model, c.Tier, c.Region)
	}
	return c, nil
}

// offered returns name if it has a price, and otherwise "".
func offered(percentages map[string]int64, name string) string {
	if percentages[name] == 0 {
		return ""
	}
	return name
}
