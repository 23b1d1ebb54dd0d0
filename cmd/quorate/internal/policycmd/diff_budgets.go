package policycmd

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/quorate/quorate/api/convert"
	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/cmd/quorate/internal/human"
	"github.com/quorate/quorate/quota"
)

// An effect is what one edit of the budgets, the routes' matches, the alerts, the identity or the time zone does to
// names and callers.
type effect struct {
	// Of is the part of the policy, such as "budget customer, plan pro".
	Of     string `json:"of"`
	Change string `json:"change"`
}

type effects []effect

func (e *effects) addf(of, format string, args ...any) {
	*e = append(*e, effect{of, fmt.Sprintf(format, args...)})
}

// compare adds an effect if a setting differs. consequence may be empty.
func (e *effects) compare(of, setting, before, after, consequence string) {
	if before != after {
		e.addf(of, "%s", strings.TrimSuffix(fmt.Sprintf("%s: %s → %s; %s", setting, before, after, consequence), "; "))
	}
}

// effectsOf compares two policies. preview is the cluster's, which alone knows the renames, and may be empty.
func effectsOf(before, after quota.Policy, preview []wire.BudgetChange) (e effects) {
	e.compare("policy", "timezone", zoneText(before.Zone), zoneText(after.Zone), "past days in reports stay as they are")
	formerLabels, stays := map[string]string{}, map[string]bool{}
	for label, former := range renames(preview) {
		if findBudget(before, former) != nil {
			formerLabels[label] = former
		}
	}
	for _, b := range after.Budgets {
		old := findBudget(before, cmp.Or(formerLabels[b.Label], b.Label))
		if old == nil {
			e.addBudget(b)
			continue
		}
		stays[old.Label] = true
		e.compareBudgets(*old, b)
	}
	for _, old := range before.Budgets {
		if !stays[old.Label] {
			e.addf("budget "+old.Label, "removed; its names have no limits, and their spend counts again if it returns")
		}
	}
	e.compareMatches(before, after)
	e.compareAlerts(before.Alerts, after.Alerts)
	e.compareIdentities(before.Identity, after.Identity)
	return e
}

func findBudget(p quota.Policy, label string) *quota.Budget {
	if i := slices.IndexFunc(p.Budgets, func(b quota.Budget) bool { return b.Label == label }); i >= 0 {
		return &p.Budgets[i]
	}
	return nil
}

func needsLabel(b quota.Budget) bool { return b.Label != quota.AgentLabel && b.Label != quota.RunLabel }

func (e *effects) addBudget(b quota.Budget) {
	of := "budget " + b.Label
	e.addf(of, "new, with the limits %s; what a name has already spent counts", limitsOf(b, ""))
	switch {
	case !needsLabel(b):
	case len(b.Agents) == 0:
		e.addf(of, "every call is refused without this label, from %s", labelSourceText(b))
	default:
		e.addf(of, "calls of %s are refused without this label, from %s", coveredText(b), labelSourceText(b))
	}
	e.comparePlans(quota.Budget{}, b)
}

func (e *effects) compareBudgets(old, b quota.Budget) {
	of, consequence := "budget "+b.Label, ""
	if needsLabel(b) {
		consequence = "their calls are refused without this label"
	}
	e.compare(of, "label", old.Label, b.Label, "calls, keys and tokens must now supply the new one")
	e.compare(of, "agents", coveredText(old), coveredText(b), consequence)
	e.compare(of, "name comes from", labelSourceText(old), labelSourceText(b), "")
	e.compare(of, "timezone", zoneText(old.Zone), zoneText(b.Zone), "no running period ends early")
	e.compare(of, "run_ttl", human.Millis(old.RunTTL), human.Millis(b.RunTTL), "")
	if change := limitChangesText(limitsOf(old, ""), limitsOf(b, "")); change != "" {
		e.addf(of, "%s; what is spent stays spent", change)
	}
	e.comparePlans(old, b)
}

func (e *effects) comparePlans(old, b quota.Budget) {
	of := func(plan quota.Plan) string { return fmt.Sprintf("budget %s, plan %s", b.Label, plan.Name) }
	has := func(in quota.Budget, plan quota.Plan) bool {
		return slices.ContainsFunc(in.Plans, func(p quota.Plan) bool { return p.Name == plan.Name })
	}
	for _, plan := range b.Plans {
		change := limitChangesText(limitsOf(old, plan.Name), limitsOf(b, plan.Name))
		if !has(old, plan) {
			e.addf(of(plan), "new, with the limits %s", limitsOf(b, plan.Name))
		} else if change != "" {
			e.addf(of(plan), "%s", change)
		}
	}
	for _, plan := range old.Plans {
		if !has(b, plan) {
			e.addf(of(plan), "removed; its names fall back to the default limits, %s", limitsOf(b, ""))
		}
	}
}

func limitChangesText(before, after budgetLimits) string {
	var changes []string
	for _, kind := range quota.BudgetKinds() {
		if was, is := before.amountText(kind), after.amountText(kind); was != is {
			changes = append(changes, fmt.Sprintf("%s: %s → %s", kind, was, is))
		}
	}
	return strings.Join(changes, ", ")
}

func (e *effects) compareAlerts(before, after []quota.AlertRule) {
	describe := func(rule quota.AlertRule) string {
		cells := alertCells(rule)
		return fmt.Sprintf("at %s; about %s; to %s", cells[0], cells[1], cells[2])
	}
	addMissing := func(change string, rules, others []string) {
		for _, rule := range rules {
			if !slices.Contains(others, rule) {
				e.addf("alert", "%s: %s", change, rule)
			}
		}
	}
	was, is := convert.Map(before, describe), convert.Map(after, describe)
	addMissing("removed", was, is)
	addMissing("new", is, was)
}

func (e *effects) compareIdentities(before, after *quota.Identity) {
	const of = "identity"
	switch {
	case before == nil && after == nil:
	case before == nil:
		e.addf(of, "new; a token of %s for %s works as a key of agent %s", after.Issuer, after.Audience, after.Agent)
	case after == nil:
		e.addf(of, "removed; tokens of %s stop working", before.Issuer)
	default:
		e.compare(of, "issuer", before.Issuer, after.Issuer, "the old one's tokens stop working")
		e.compare(of, "audience", before.Audience, after.Audience, "tokens for the old one stop working")
		e.compare(of, "agent", before.Agent, after.Agent, "")
		e.compare(of, "labels", claimsText(before), claimsText(after), "a name that changes starts afresh")
		e.compare(of, "gateway_only", human.YesNo(before.GatewayOnly), human.YesNo(after.GatewayOnly), "")
	}
}

func (e effects) text() string {
	if len(e) == 0 {
		return ""
	}
	table := human.NewTable("PART", "CHANGE")
	for _, row := range e {
		table.Add(row.Of, row.Change)
	}
	return "\n" + table.String()
}

// renames yields each label whose budget the ledger takes for an earlier one, and that earlier label.
func renames(changes []wire.BudgetChange) iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		for _, change := range changes {
			for _, from := range change.From {
				if change.Label != "" && !yield(change.Label, from.Name) {
					return
				}
			}
		}
	}
}

func renamesText(changes []wire.BudgetChange) (text string) {
	for label, former := range renames(changes) {
		text += human.Linef("Budget %s is assumed to be budget %s renamed, so each name keeps its spend and its plan.",
			label, former)
	}
	if text == "" {
		return ""
	}
	return "\n" + text
}
