package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/cmd/quorate/internal/human"
)

// maxUnchangedBudgets is how many budgets are listed although a policy does nothing to them. The JSON has all.
const maxUnchangedBudgets = 20

// budgetsText says what a policy does to each money limit. It is empty if there are none.
func budgetsText(budgets []wire.BudgetChange) string {
	if len(budgets) == 0 {
		return ""
	}
	table := human.NewTable("BUDGET", "LIMIT", ">AMOUNT", ">SPENT", ">OPEN", ">LEFT", "CHANGE")
	unchanged, guessed := 0, false
	for _, b := range budgets {
		change := budgetChangeText(b)
		if change == "" {
			unchanged++
		}
		if change == "" && unchanged > maxUnchangedBudgets {
			continue
		}
		owner, limit, amount, open, left := b.Pool, b.Limit, "", "", ""
		if b.Agent != "" {
			owner, limit = fmt.Sprintf("agent %s, fullest of %s", b.Agent, human.Plural(b.Runs, "run")), "usd per run"
		}
		if b.After != nil {
			amount, left = human.Dollars(*b.After), human.Dollars(b.Left)
		}
		if b.Open > 0 {
			open = human.Dollars(b.Open)
		}
		table.Add(owner, limit, amount, human.Dollars(b.Spent), open, left, cmp.Or(change, "none"))
		guessed = guessed || slices.ContainsFunc(b.From, func(from wire.SpendSource) bool { return from.Guessed })
	}
	text := "\n" + table.String()
	if more := unchanged - maxUnchangedBudgets; more > 0 {
		text += fmt.Sprintf("%s more do not change; --json lists them.\n", human.Count(more))
	}
	if guessed {
		text += "Spend that is marked as assumed may have nothing to do with that budget, and counts to be safe.\n" +
			"To take it off a pool, use \"quorate adjust\" once the policy is in force.\n"
	}
	return text
}

// budgetChangeText is empty for a budget that stays as it is.
func budgetChangeText(b wire.BudgetChange) string {
	var parts []string
	switch {
	case b.After == nil:
		return "removed; its spend counts again if it returns"
	case b.Before == nil:
		parts = append(parts, "new")
	case *b.Before != *b.After:
		parts = append(parts, "was "+human.Dollars(*b.Before))
	}
	var sources []string
	for _, from := range b.From {
		sources = append(sources, spendSourceText(b, from))
	}
	if len(sources) > 0 {
		parts = append(parts, "carries over "+strings.Join(sources, ", "))
	}
	return strings.Join(parts, "; ")
}

func spendSourceText(b wire.BudgetChange, from wire.SpendSource) string {
	text := fmt.Sprintf("%s from %s %s", human.Dollars(from.USD), from.Kind, from.Name)
	switch {
	case b.Agent != "":
		text = "the runs of agent " + from.Name
	case from.Name == "":
		text = fmt.Sprintf("%s whose %s is no longer known", human.Dollars(from.USD), from.Kind)
	}
	if from.Guessed {
		text += " (assumed)"
	}
	return text
}
