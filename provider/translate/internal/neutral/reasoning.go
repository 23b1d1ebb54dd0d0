package neutral

import (
	"slices"
	"strings"
)

// Effort is how hard a model should think. The zero value leaves that to the model.
type Effort uint8

// The efforts, in rising order.
const (
	NoEffort Effort = iota + 1
	Minimal
	Low
	Medium
	High
	ExtraHigh
	Max
)

var (
	effortNames = []string{"", "none", "minimal", "low", "medium", "high", "xhigh", "max"}
	// effortBudgets holds the tokens of thinking that stand for each effort.
	effortBudgets = []int64{0, 0, 1024, 2048, 8192, 16384, 24576, 32000}
)

func (e Effort) String() string { return effortNames[e] }

// Within returns the nearest effort in a range.
func (e Effort) Within(least, most Effort) Effort { return min(max(e, least), most) }

// Reasoning is what a request says about thinking.
type Reasoning struct {
	// Adaptive asks for thinking, as much as the model sees fit unless Effort says more.
	Adaptive bool
	Effort   Effort
	// Budget is in tokens, or 0.
	Budget int64
	// Summary asks for text that shows the thinking.
	Summary bool
}

// ReadEffort takes an effort from an object, if it has one.
func (p *Parser) ReadEffort(o Object, name string) {
	effort := slices.Index(effortNames, o.String(name))
	p.RefuseIf(effort < 0, "this reasoning effort")
	if effort > 0 {
		p.Reasoning.Effort = Effort(effort)
	}
}

// IsStated reports whether the request says whether or how much to think.
func (r Reasoning) IsStated() bool { return r.Adaptive || r.Effort != 0 || r.Budget > 0 }

// Level returns the effort for a model that takes no budget, or 0 if the request states neither.
func (r Reasoning) Level() Effort {
	switch {
	case r.Effort != 0 || r.Budget == 0:
		return r.Effort
	case r.Budget <= effortBudgets[Low]:
		return Low
	case r.Budget <= effortBudgets[Medium]:
		return Medium
	}
	return High
}

// Tokens returns the budget for a model that takes no effort. It leaves a quarter of maxOutput for the answer, unless
// that is 0 or the caller's own budget fits.
func (r Reasoning) Tokens(maxOutput int64) int64 {
	if r.Budget > 0 && (maxOutput == 0 || r.Budget < maxOutput) {
		return r.Budget
	}
	effort := r.Level()
	if effort == 0 {
		effort = Medium
	}
	if maxOutput == 0 {
		return effortBudgets[effort]
	}
	return min(effortBudgets[effort], maxOutput*3/4)
}

// StatePrefix begins every state that a translation gives to a caller. No provider's own state begins like it.
const StatePrefix = "quorate.1."

// State is what a model needs to get back with its reasoning, such as a signature. The caller keeps it in the opaque
// field of its own API.
type State struct {
	// Issuer says who can read Payload, and has no dot in it. It is empty for state that no translation has wrapped.
	Issuer  string
	Payload Text
}

// Wrap returns the state as the caller gets it.
func (s State) Wrap() Text { return StatePrefix + Text(s.Issuer) + "." + s.Payload }

// Unwrap is the inverse of Wrap. It returns the zero State for a provider's own.
func Unwrap(opaque Text) State {
	rest, isWrapped := strings.CutPrefix(string(opaque), StatePrefix)
	issuer, payload, _ := strings.Cut(rest, ".")
	if !isWrapped || !fits(issuer, maxNameBytes) {
		return State{}
	}
	return State{Issuer: issuer, Payload: Text(payload)}
}
