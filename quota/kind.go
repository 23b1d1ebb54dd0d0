package quota

// Kind names a limit as the policy file does. It fixes what is counted, and over what period.
type Kind string

// The kinds of limit.
const (
	RPS         Kind = "rps"
	RP10S       Kind = "rp10s" // derived from rpm under Azure's rules; a policy file cannot state it
	RPM         Kind = "rpm"
	RPH         Kind = "rph"
	RPD         Kind = "rpd"
	TPM         Kind = "tpm"
	TPH         Kind = "tph"
	TPD         Kind = "tpd"
	ITPM        Kind = "itpm"
	OTPM        Kind = "otpm"
	Concurrency Kind = "concurrency"
	USDPerHour  Kind = "usd_per_hour"
	USDPerDay   Kind = "usd_per_day"
	USDPerMonth Kind = "usd_per_month"
)

// Resource is what a limit counts.
type Resource uint8

// The resources. Their numbers are stored, so the list only grows.
const (
	Requests Resource = iota + 1
	Tokens
	InputTokens
	OutputTokens
	Slots
	Spend
)

// month only tells a month from a day. Its true length comes from a Calendar.
const month = 31 * Day

type kindFacts struct {
	kind     Kind
	resource Resource
	period   Millis
}

var kinds = []kindFacts{
	{RPS, Requests, Second},
	{RP10S, Requests, 10 * Second},
	{RPM, Requests, Minute},
	{RPH, Requests, Hour},
	{RPD, Requests, Day},
	{TPM, Tokens, Minute},
	{TPH, Tokens, Hour},
	{TPD, Tokens, Day},
	{ITPM, InputTokens, Minute},
	{OTPM, OutputTokens, Minute},
	{Concurrency, Slots, 0},
	{USDPerHour, Spend, Hour},
	{USDPerDay, Spend, Day},
	{USDPerMonth, Spend, month},
}

// Kinds returns every kind, in the order in which limits are shown.
func Kinds() []Kind {
	all := make([]Kind, len(kinds))
	for i, facts := range kinds {
		all[i] = facts.kind
	}
	return all
}

// Resource returns what k counts, or 0 if k is not a kind.
func (k Kind) Resource() Resource { return k.facts().resource }

// Period returns k's nominal period: 0 for slots, and 31 days for a month.
func (k Kind) Period() Millis { return k.facts().period }

func (k Kind) facts() kindFacts {
	for _, facts := range kinds {
		if facts.kind == k {
			return facts
		}
	}
	return kindFacts{}
}

func (r Resource) isTokens() bool { return r == Tokens || r == InputTokens || r == OutputTokens }

// Meter is how a limit forgets what was charged to it.
type Meter string

// The meters.
const (
	MeterBucket   Meter = "bucket"   // refills continuously, up to one period's worth
	MeterSliding  Meter = "sliding"  // never more than the limit in any one period
	MeterCalendar Meter = "calendar" // resets at the hour, midnight or month start
	MeterSlots    Meter = "slots"    // counts calls under way
)
