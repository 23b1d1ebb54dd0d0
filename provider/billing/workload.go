package billing

import (
	"cmp"
	"errors"
	"slices"
)

// BatchTier is the service tier of the requests of a batch.
const BatchTier = "batch"

const (
	// MaxGroups bounds the groups of a Workload.
	MaxGroups = 32
	// MaxRequests bounds the requests of a Workload.
	MaxRequests = 10_000_000
	// No model charges long-context rates for a prompt of up to shortPrompt tokens.
	shortPrompt = 128_000
)

// ErrTooVaried says that a Workload cannot describe its requests within its limits.
var ErrTooVaried = errors.New("the batch has too many requests, or they differ in too many tools and regions; split it")

// Workload is the most that the requests of a batch can incur on one model. It stays small however many there are,
// because it adds up those that are priced alike. The zero value has no requests.
type Workload struct {
	Groups []Group `codec:"1"`
}

// Group describes some requests of a Workload.
type Group struct {
	Requests int64 `codec:"1"`
	// Bounds covers any one of them. Its MostInput is that of the longest.
	Bounds Bounds `codec:"2"`
	// Input is the sum of their upper estimates. Output is the sum of their output limits, and MostOutput the highest of
	// those. Both are 0 if Bounds is open-ended.
	Input      int64 `codec:"3"`
	Output     int64 `codec:"4"`
	MostOutput int64 `codec:"5"`
}

// Add adds one request. input is its estimate, which counts if it is above bounds.MostInput. output is its limit for
// all choices together, and is ignored if bounds is open-ended. After an error the workload must not be used.
func (w *Workload) Add(bounds *Bounds, input, output int64) error {
	one := Bounds{
		Service: Service{Tier: BatchTier, Region: bounds.Service.Region}, MostInput: max(input, bounds.MostInput),
		UnseenInput: bounds.UnseenInput, OpenEnded: bounds.OpenEnded, Choices: bounds.Choices,
	}
	one.merge(bounds, func(a, b int64) int64 { return a + b })
	i := slices.IndexFunc(w.Groups, func(g Group) bool { return g.Bounds.class() == one.class() })
	if i < 0 {
		i = len(w.Groups)
		w.Groups = append(w.Groups, Group{Bounds: one})
	}
	g := &w.Groups[i]
	g.Bounds.merge(&one, func(a, b int64) int64 { return max(a, b) })
	g.Bounds.MostInput, g.Bounds.Choices = max(g.Bounds.MostInput, one.MostInput), max(g.Bounds.Choices, one.Choices)
	g.Requests++
	g.Input += one.MostInput
	if !one.OpenEnded {
		g.Output, g.MostOutput = g.Output+output, max(g.MostOutput, output)
	}
	if !isQuantity(output) || !w.Valid() {
		return ErrTooVaried
	}
	return nil
}

// boundsClass is equal for requests that can share a Group without making each other much dearer.
type boundsClass struct {
	region                                            string
	isLong, isUnseen, isOpenEnded, hasUnits, hasTools bool
}

func (b *Bounds) class() boundsClass {
	return boundsClass{
		b.Service.Region, b.MostInput > shortPrompt, b.UnseenInput, b.OpenEnded,
		len(b.Units) > 0, len(b.Items)+len(b.Steps) > 0,
	}
}

// merge adds the units, items and steps of other. combine joins the quantities of two that are of one kind.
func (b *Bounds) merge(other *Bounds, combine func(a, b int64) int64) {
	for _, unit := range other.Units {
		if !slices.Contains(b.Units, unit) {
			b.Units = append(b.Units, unit)
		}
	}
	for _, item := range other.Items {
		i := slices.IndexFunc(b.Items, func(own Item) bool { return own.Unit == item.Unit && own.Model == item.Model })
		if i < 0 {
			b.Items = append(b.Items, item)
			continue
		}
		b.Items[i].Quantity = combine(b.Items[i].Quantity, item.Quantity)
	}
	for _, step := range other.Steps {
		i := slices.IndexFunc(b.Steps, func(own Step) bool { // An Output up to 0 stands for a rule, and not for a count.
			return own.Model == step.Model && min(own.Output, 1) == min(step.Output, 1)
		})
		if i < 0 {
			b.Steps = append(b.Steps, step)
			continue
		}
		own := &b.Steps[i]
		own.Times = combine(own.Times, step.Times)
		own.MoreInput, own.Output = max(own.MoreInput, step.MoreInput), max(own.Output, step.Output)
	}
}

// Totals returns the number of requests, and the sums of their Input and their Output. It accepts nil.
func (w *Workload) Totals() (requests, input, output int64) {
	for _, g := range cmp.Or(w, new(Workload)).Groups {
		requests, input, output = requests+g.Requests, input+g.Input, output+g.Output
	}
	return requests, input, output
}

// Valid reports whether the workload is within limits. It accepts nil.
func (w *Workload) Valid() bool {
	if w == nil {
		return true
	}
	isBad := func(g Group) bool {
		return g.Requests < 1 || g.Requests > MaxRequests || !g.Bounds.Valid() ||
			!isQuantity(g.Input) || !isQuantity(g.Output) || !isQuantity(g.MostOutput)
	}
	requests, input, output := w.Totals()
	return len(w.Groups) <= MaxGroups && !slices.ContainsFunc(w.Groups, isBad) &&
		requests <= MaxRequests && isQuantity(input) && isQuantity(output)
}
