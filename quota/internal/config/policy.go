// Package config defines the resolved policy, as the log and snapshots store it. Package policy reads one from a
// file. Call Validate before any other package of the ledger is given a Policy.
package config

import (
	"fmt"
	"slices"

	"github.com/quorate/quorate/internal/msgpack"
	"github.com/quorate/quorate/provider/billing"
	"github.com/quorate/quorate/quota/internal/base"
)

// Policy is a resolved policy: presets are filled in and defaults applied, so that replaying it never depends on
// the release that reads it. A ledger keeps the value, so do not change it afterwards.
type Policy struct {
	Pools   []Pool   `codec:"1" msgpack:"pools,omitempty"`
	Targets []Target `codec:"2" msgpack:"targets,omitempty"`
	Routes  []Route  `codec:"3" msgpack:"routes,omitempty"`
	// Profiles admit agents by name. If there are none, every name is admitted.
	Profiles []Profile `codec:"4" msgpack:"profiles,omitempty"`
	// TrackSpend carries spent money over changes of policy, and counts calls that name no run against run limits.
	// It is set in every policy except those of format 1.
	TrackSpend bool `codec:"5" msgpack:"-"`
	// Zone is the IANA time zone of the days and months in reports. It is empty for UTC.
	Zone     string      `codec:"6" msgpack:"-"`
	Budgets  []Budget    `codec:"7" msgpack:"-"`
	Alerts   []AlertRule `codec:"8" msgpack:"-"`
	Identity *Identity   `codec:"9" msgpack:"-"`
	// Aliases lets a call ask for a target by its model, and put a provider before a name or "[1m]" after it.
	// It is set in every policy except those of format 1.
	Aliases bool `codec:"10" msgpack:"-"`
}

// Zones returns the time zones for which a ledger with this policy needs a Calendar, sorted.
func (p Policy) Zones() (zones []string) {
	for _, pool := range p.Pools {
		if slices.ContainsFunc(pool.Limits, func(l Limit) bool { return l.Meter == base.MeterCalendar }) {
			zones = append(zones, pool.Zone)
		}
	}
	if p.Zone != "" {
		zones = append(zones, p.Zone)
	}
	for _, budget := range p.Budgets {
		if budget.Zone != "" {
			zones = append(zones, budget.Zone)
		}
	}
	slices.Sort(zones)
	return slices.Compact(zones)
}

// AsFormat1 returns a copy of the policy without the fields that format 1 lacks, which are tagged msgpack:"-".
func (p Policy) AsFormat1() (reduced Policy) {
	if err := msgpack.Decode(msgpack.Append(nil, &p), &reduced); err != nil {
		panic(fmt.Sprintf("quota: cannot read a policy that was just written: %v", err))
	}
	return reduced
}

// KeyBeyondFormat1 returns a key of the policy file that ledger version 1 could not enforce at all, or "".
func (p Policy) KeyBeyondFormat1() string {
	switch {
	case len(p.Budgets) > 0:
		return "budgets"
	case len(p.Alerts) > 0:
		return "alerts"
	case p.Identity != nil:
		return "identity"
	case p.Zone != "":
		return "timezone"
	case slices.ContainsFunc(p.Routes, func(r Route) bool { return len(r.Match) > 0 }):
		return "match on a route"
	}
	for i := range p.Targets {
		if key := p.Targets[i].KeyBeyondFormat1(); key != "" {
			return key
		}
	}
	for _, pool := range p.Pools {
		for _, limit := range pool.Limits {
			if limit.Kind == base.USDPerWeek || limit.Kind == base.USD {
				return string(limit.Kind)
			}
		}
	}
	return ""
}

// Pool is a named set of limits. A call that takes a pool also takes all of its ancestors.
type Pool struct {
	Name   string  `codec:"1" msgpack:"name"`
	Parent string  `codec:"2" msgpack:"parent,omitempty"`
	Limits []Limit `codec:"3" msgpack:"limits,omitempty"`
	Rules  Rules   `codec:"4" msgpack:"rules"`
	// Slack is how long a started call may take to reach the provider.
	Slack base.Millis `codec:"5" msgpack:"slack,omitempty"`
	// Zone is the IANA time zone of the pool's calendar limits.
	Zone  string `codec:"6" msgpack:"zone"`
	Queue Queue  `codec:"7" msgpack:"queue"`
	// Adaptive, if set, lets the provider's replies lower the pool's concurrency limit. The pool must have one.
	Adaptive *Adaptive `codec:"8" msgpack:"adaptive,omitempty"`
	// NoGuaranteeDebt keeps a guaranteed call from deepening its profile's overdrawn allowance of a sliding window.
	NoGuaranteeDebt bool `codec:"9" msgpack:"-"`
	// PaceWindows releases the calls that waited for a sliding window gradually, if the provider sends headers.
	PaceWindows bool `codec:"10" msgpack:"-"`
	// BlocksByModel says that the pool's targets serve different models, so one model's limits stop only that model.
	BlocksByModel bool `codec:"15" msgpack:"-"`
}

// Adaptive configures the search for a provider's real concurrency.
type Adaptive struct {
	Min     int64 `codec:"1" msgpack:"min"`
	Initial int64 `codec:"2" msgpack:"initial"`
	// LatencyTarget is the longest that a call may take and still count towards one more slot.
	LatencyTarget base.Millis `codec:"3" msgpack:"latency_target"`
}

// Queue bounds the calls that wait for a pool. Backpressure turns on at High waiters and off at Low.
type Queue struct {
	Max  int `codec:"1" msgpack:"max"`
	High int `codec:"2" msgpack:"high"`
	Low  int `codec:"3" msgpack:"low"`
}

// Limit is one limit of a pool. Money is in nano-dollars.
type Limit struct {
	Kind  base.Kind  `codec:"1" msgpack:"kind"`
	Meter base.Meter `codec:"2" msgpack:"meter"`
	// Amount is what the ledger enforces: the Stated figure, less the pool's headroom.
	Amount int64 `codec:"3" msgpack:"amount"`
	Stated int64 `codec:"4" msgpack:"stated"`
	// Critical is the last part of Amount, which only critical calls may have.
	Critical int64 `codec:"5" msgpack:"critical,omitempty"`
}

// Target is one model on one account.
type Target struct {
	Name     string `codec:"1" msgpack:"name"`
	Provider string `codec:"2" msgpack:"provider,omitempty"`
	Model    string `codec:"3" msgpack:"model"`
	// Match lists other names that the target answers to, each exact or with one trailing star.
	Match  []string `codec:"4" msgpack:"match,omitempty"`
	Pools  []string `codec:"5" msgpack:"pools,omitempty"`
	Region string   `codec:"6" msgpack:"region,omitempty"`
	// Price is the price as format 1 has it, or nil. It counts only at ledger version 1, and if Terms is nil.
	Price *billing.Price `codec:"7" msgpack:"price,omitempty"`
	// Terms override the catalog's rates. They are nil if the policy gives no price.
	Terms *billing.Terms `codec:"12" msgpack:"-"`
	// MaxInputTokens and MaxOutputTokens replace the catalog's limits for the model, unless they are 0.
	MaxInputTokens  int64 `codec:"13" msgpack:"-"`
	MaxOutputTokens int64 `codec:"14" msgpack:"-"`
	// MaxCall is how long a call may still be running after its last start or extend.
	MaxCall  base.Millis `codec:"8" msgpack:"max_call"`
	Breaker  Breaker     `codec:"9" msgpack:"breaker"`
	Upstream Upstream    `codec:"10" msgpack:"upstream"`
	CacheTTL CacheTTL    `codec:"11" msgpack:"-"`
	// BlocksByModel says that the target serves many models, so one model's errors stop only that model.
	BlocksByModel bool `codec:"15" msgpack:"-"`
}

// CacheTTL says when the gateway asks a provider to keep a prompt cache for an hour.
type CacheTTL string

// The values of cache_ttl.
const (
	CacheAsSent CacheTTL = ""
	CacheHour   CacheTTL = "1h"
	// CacheAuto asks for an hour only in an ongoing conversation, and only while input quota is short.
	CacheAuto CacheTTL = "auto"
)

// Breaker configures a target's circuit breaker.
type Breaker struct {
	// Failures is how many failures in a row open the breaker. With 0 it never opens.
	Failures int64 `codec:"1" msgpack:"failures,omitempty"`
	// Cooldown is the time between probes. It also paces the probes of a bad key or an account without credit.
	Cooldown base.Millis `codec:"2" msgpack:"cooldown"`
}

// Format names the shape of a provider's API. The ledger only compares formats, and does not know which exist.
type Format string

// Upstream says how the gateway reaches a target. It names the variable or file of the provider's key, never the key.
type Upstream struct {
	// Format is empty for a target that the gateway cannot reach.
	Format Format `codec:"1" msgpack:"format,omitempty"`
	// BaseURL is empty for the provider's own address.
	BaseURL    string `codec:"2" msgpack:"base_url,omitempty"`
	KeyEnv     string `codec:"3" msgpack:"key_env,omitempty"`
	KeyFile    string `codec:"4" msgpack:"key_file,omitempty"`
	Deployment string `codec:"5" msgpack:"deployment,omitempty"`
	APIVersion string `codec:"6" msgpack:"api_version,omitempty"`
	// Unmetered lists the paths that may pass uncounted, each exact or with one trailing star.
	Unmetered []string `codec:"7" msgpack:"unmetered,omitempty"`
	// Cloud is the zero value unless the gateway reaches the target at a cloud.
	Cloud Cloud `codec:"8" msgpack:"-"`
	// Bearer sends the API key as a bearer token, whatever header the provider's own API wants.
	Bearer bool `codec:"9" msgpack:"-"`
	// API is the only one of its format's APIs that the target speaks, or is empty.
	API string `codec:"13" msgpack:"-"`
}

// Route is a name for tiers of targets, best tier first.
type Route struct {
	Name    string     `codec:"1" msgpack:"name"`
	Tiers   [][]string `codec:"2" msgpack:"tiers"`
	Weights Weights    `codec:"3" msgpack:"weights"`
	// Match lists other names that the route answers to, each exact or with one trailing star.
	Match []string `codec:"4" msgpack:"-"`
}

// Weights are the parts of a target's score within a tier, in thousandths. Only their ratios matter.
type Weights struct {
	Tokens   int64 `codec:"1" msgpack:"tokens,omitempty"`
	Requests int64 `codec:"2" msgpack:"requests,omitempty"`
	Cost     int64 `codec:"3" msgpack:"cost,omitempty"`
	Latency  int64 `codec:"4" msgpack:"latency,omitempty"`
}

// Profile says what the agents of one name, or of one pattern, may do.
type Profile struct {
	// Name is exact, or ends in one star.
	Name     string        `codec:"1" msgpack:"name"`
	Priority base.Priority `codec:"2" msgpack:"priority"`
	// Pools are charged in addition to the target's.
	Pools []string `codec:"3" msgpack:"pools,omitempty"`
	// Routes lists the routes and targets that the agents may ask for. If it is empty, they may ask for any.
	Routes    []string   `codec:"4" msgpack:"routes,omitempty"`
	Shares    []Share    `codec:"5" msgpack:"shares,omitempty"`
	Defaults  Defaults   `codec:"6" msgpack:"defaults"`
	RunLimits *RunLimits `codec:"7" msgpack:"run_limits,omitempty"`
	// Calibrate corrects each agent's estimates by its measured error.
	Calibrate bool `codec:"8" msgpack:"calibrate,omitempty"`
}

// Share is a profile's part of one limit on requests, tokens or slots.
type Share struct {
	Pool       string    `codec:"1" msgpack:"pool"`
	Kind       base.Kind `codec:"2" msgpack:"kind"`
	Guaranteed int64     `codec:"3" msgpack:"guaranteed,omitempty"`
	// Lendable is the part of Guaranteed that others may use while it is idle. It is 0 on a bucket, whose idle
	// refill flows to others anyway.
	Lendable int64 `codec:"4" msgpack:"lendable,omitempty"`
	// Burst is the most that the profile may use, and is not below Guaranteed. With nil that is the whole limit.
	Burst *int64 `codec:"5" msgpack:"burst,omitempty"`
}

// Defaults stand in for the fields that a request leaves out.
type Defaults struct {
	Wait    base.Millis `codec:"1" msgpack:"wait,omitempty"`
	MaxTier int         `codec:"2" msgpack:"max_tier,omitempty"`
	Region  string      `codec:"3" msgpack:"region,omitempty"`
}

// RunLimits bound what a profile may use under each run id. A nil field is unlimited.
type RunLimits struct {
	Tokens *int64      `codec:"1" msgpack:"tokens,omitempty"`
	Spend  *base.Money `codec:"2" msgpack:"spend,omitempty"`
	// TTL is how long after its last call a run is forgotten.
	TTL base.Millis `codec:"3" msgpack:"ttl"`
}
