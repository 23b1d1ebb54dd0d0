//nolint:revive // Each alias has its documentation where it is defined.
package quota

import (
	"time"

	"github.com/quorate/quorate/provider/billing"
	"github.com/quorate/quorate/quota/internal/base"
	"github.com/quorate/quorate/quota/internal/budgets"
	"github.com/quorate/quorate/quota/internal/config"
	"github.com/quorate/quorate/quota/internal/health"
	"github.com/quorate/quorate/quota/internal/limits"
	"github.com/quorate/quorate/quota/internal/named"
	"github.com/quorate/quorate/quota/internal/routing"
	"github.com/quorate/quorate/quota/internal/usage"
)

// The ledger's packages are internal, so this file gives callers the names that they need from those.

// Units, kinds and token counts.
type (
	Instant    = base.Instant
	Millis     = base.Millis
	Period     = base.Period
	Calendar   = base.Calendar
	Money      = base.Money
	Kind       = base.Kind
	Resource   = base.Resource
	Meter      = base.Meter
	LimitID    = base.LimitID
	Labels     = base.Labels
	Priority   = base.Priority
	ScopeKind  = base.ScopeKind
	Estimate   = base.Estimate
	Input      = base.Input
	Usage      = base.Usage
	Prediction = base.Prediction
	Failure    = base.Failure
	Reply      = base.Reply
	Gauge      = base.Gauge
	Class      = base.Class
)

const (
	Second       = base.Second
	Minute       = base.Minute
	Hour         = base.Hour
	Day          = base.Day
	Week         = base.Week
	Forever      = base.Forever
	Dollar       = base.Dollar
	MaxTokens    = base.MaxTokens
	MaxCount     = base.MaxCount
	MaxMoney     = base.MaxMoney
	MaxLease     = base.MaxLease
	MaxPause     = base.MaxPause
	MaxNameBytes = base.MaxNameBytes

	MaxLabels         = base.MaxLabels
	MaxLabelBytes     = base.MaxLabelBytes
	MaxLabelNameBytes = base.MaxLabelNameBytes
	AgentLabel        = base.AgentLabel
	RunLabel          = base.RunLabel

	RPS         = base.RPS
	RP10S       = base.RP10S
	RPM         = base.RPM
	RPH         = base.RPH
	RPD         = base.RPD
	TPM         = base.TPM
	TPH         = base.TPH
	TPD         = base.TPD
	ITPM        = base.ITPM
	OTPM        = base.OTPM
	Concurrency = base.Concurrency
	USDPerHour  = base.USDPerHour
	USDPerDay   = base.USDPerDay
	USDPerWeek  = base.USDPerWeek
	USDPerMonth = base.USDPerMonth
	USD         = base.USD
	TotalTokens = base.TotalTokens

	Requests     = base.Requests
	Tokens       = base.Tokens
	InputTokens  = base.InputTokens
	OutputTokens = base.OutputTokens
	Slots        = base.Slots
	Spend        = base.Spend

	MeterBucket   = base.MeterBucket
	MeterSliding  = base.MeterSliding
	MeterCalendar = base.MeterCalendar
	MeterSlots    = base.MeterSlots

	Critical = base.Critical
	High     = base.High
	Normal   = base.Normal
	Low      = base.Low

	Everything  = base.Everything
	AgentScope  = base.AgentScope
	RunScope    = base.RunScope
	TargetScope = base.TargetScope
	PoolScope   = base.PoolScope
	LabelScope  = base.LabelScope

	RightWarm = base.RightWarm
	WrongWarm = base.WrongWarm
	RightCold = base.RightCold
	WrongCold = base.WrongCold

	NotSent     = base.NotSent
	Unreachable = base.Unreachable
	Timeout     = base.Timeout
	Connection  = base.Connection
	Cancelled   = base.Cancelled
	ErrorReply  = base.ErrorReply

	ClassOK             = base.ClassOK
	ClassRateLimited    = base.ClassRateLimited
	ClassTooLarge       = base.ClassTooLarge
	ClassQuotaExhausted = base.ClassQuotaExhausted
	ClassOverloaded     = base.ClassOverloaded
	ClassAuth           = base.ClassAuth
	ClassInvalid        = base.ClassInvalid
	ClassServerError    = base.ClassServerError
)

// Kinds returns every kind of limit that a pool can have, in the order in which limits are shown.
func Kinds() []Kind { return base.Kinds() }

// BudgetKinds is like Kinds, for the limits that a name can have.
func BudgetKinds() []Kind { return new(base.BudgetKinds)[:] }

// CalendarAt returns the calendar of a time in its own location, without a Zone.
func CalendarAt(t time.Time) Calendar { return base.CalendarAt(t) }

// NewLabels returns the labels of a map, or says what is wrong with them.
func NewLabels(pairs map[string]string) (Labels, error) { return base.NewLabels(pairs) }

// IsPrintable reports whether a text is UTF-8 without control characters, line separators and changes of direction.
func IsPrintable(text string) bool { return base.IsPrintable(text) }

// CheckLabel refuses a word that a caller cannot use as a label.
func CheckLabel(label string) error { return base.CheckLabel(label) }

// CheckLabelName refuses a text that cannot be the value of a label.
func CheckLabelName(label, name string) error { return base.CheckLabelName(label, name) }

// Matches reports whether a name equals a pattern or, if the pattern ends in a star, begins with the rest of it.
func Matches(pattern, name string) bool { return base.Matches(pattern, name) }

// Covers reports whether wider matches every name that narrower does. Each is a name or a pattern.
func Covers(wider, narrower string) bool { return base.Covers(wider, narrower) }

// MaxRouteMatches bounds the names and patterns that one route matches.
const MaxRouteMatches = config.MaxRouteMatches

// The resolved policy.
type (
	Policy    = config.Policy
	Pool      = config.Pool
	Adaptive  = config.Adaptive
	Queue     = config.Queue
	Limit     = config.Limit
	Target    = config.Target
	CacheTTL  = config.CacheTTL
	Breaker   = config.Breaker
	Format    = config.Format
	Upstream  = config.Upstream
	Cloud     = config.Cloud
	Route     = config.Route
	Weights   = config.Weights
	Profile   = config.Profile
	Share     = config.Share
	Defaults  = config.Defaults
	RunLimits = config.RunLimits
	Price     = billing.Price
	Rates     = billing.Rates
	Rules     = config.Rules

	Budget      = config.Budget
	Plan        = config.Plan
	BudgetLimit = config.BudgetLimit
	LabelSource = config.LabelSource
	AlertRule   = config.AlertRule
	Identity    = config.Identity
	LabelClaim  = config.LabelClaim
)

const (
	CacheAsSent = config.CacheAsSent
	CacheHour   = config.CacheHour
	CacheAuto   = config.CacheAuto
	MaxWeight   = config.MaxWeight
	MaxSlack    = config.MaxSlack
	MaxWait     = config.MaxWait
	MaxRunTTL   = config.MaxRunTTL
	MaxWaiters  = config.MaxWaiters
	MaxRate     = billing.MaxRate
	UnitWeight  = config.UnitWeight

	MaxBudgets = config.MaxBudgets
	MaxPlans   = config.MaxPlans
	Unlimited  = config.Unlimited
	FromCaller = config.FromCaller
	FromUser   = config.FromUser
	FromKey    = config.FromKey
)

// Limits, and how profiles share them.
type (
	LimitHeadroom = limits.Headroom
	PoolHeadroom  = limits.PoolHeadroom
	Resize        = limits.Resize
	Standing      = limits.Standing
	Allowance     = limits.Allowance
	Sharing       = limits.Sharing
)

const (
	Guaranteed    = limits.Guaranteed
	Allowed       = limits.Allowed
	Borrowing     = limits.Borrowing
	MaxAllowances = limits.MaxAllowances
)

// The health of providers, and routing.
type (
	ProviderBlock = health.Block
	Cause         = health.Cause
	BlockState    = health.BlockState
	Excess        = health.Excess
	AffinityKey   = routing.AffinityKey
	Rating        = routing.Rating
	Reason        = routing.Reason
)

const (
	ProviderWait = health.ProviderWait
	DailyQuota   = health.DailyQuota
	BreakerOpen  = health.BreakerOpen
	BadKey       = health.BadKey
	NoCredit     = health.NoCredit
	Stopped      = health.Stopped
	Probing      = health.Probing
	Lifted       = health.Lifted

	FullScore    = routing.FullScore
	OtherFormat  = routing.OtherFormat
	OtherRegion  = routing.OtherRegion
	OtherModel   = routing.OtherModel
	AboveMaxTier = routing.AboveMaxTier
	NotPinned    = routing.NotPinned
	OnPause      = routing.OnPause
	Blocked      = routing.Blocked
	NoRoom       = routing.NoRoom
	NotSession   = routing.NotSession
	NotCached    = routing.NotCached
	WorseTier    = routing.WorseTier
	NotProbe     = routing.NotProbe
	WouldFill    = routing.WouldFill
	LowerScore   = routing.LowerScore

	Unsupported = routing.Unsupported
	NotOwnAPI   = routing.NotOwnAPI
)

// Usage and budgets.
type (
	UsageView     = usage.View
	UsageManifest = usage.Manifest
	UsageSegment  = usage.Segment
	UsageFile     = usage.File
	UsageRow      = usage.Row
	UsageKey      = usage.Key
	UsagePools    = usage.Pools
	Totals        = usage.Totals
	BudgetChange  = budgets.BudgetChange
	CarriedSpend  = budgets.CarriedSpend
	Balance       = named.Balance
)

const (
	UsageDays          = usage.Days
	MaxUsageFileBytes  = usage.MaxFileBytes
	DailyKeyUsageBytes = usage.DailyKeyBytes
	Unitemized         = usage.Unitemized
)

// UsagePoolsOf returns the pools that have these names, as a row of usage holds them.
func UsagePoolsOf(names []string) UsagePools { return usage.PoolsOf(names) }

// TotalsOf returns the totals of one call, except for Unpriced, which a usage does not show.
func TotalsOf(u *Usage) Totals { return usage.TotalsOf(u) }
