package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/api/client"
	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/cmd/quorate/internal/human"
)

// maxPage is the most reservations that the API lists at once.
const maxPage = 1000

func (p process) reservationsCommand() *cobra.Command {
	return group("reservations", "See reservations, and end those that their callers left open",
		p.listCommand(), p.showCommand(), p.settleCommand(), p.releaseCommand())
}

func (p process) listCommand() *cobra.Command {
	var query client.ReservationQuery
	cmd := &cobra.Command{Use: "list", Short: "List reservations, open ones first"}
	flags := cmd.Flags()
	states := flags.StringSlice("state", nil, "only these `states`: open, reserved, started, unknown, settled, released, expired")
	flags.StringVar(&query.Agent, "agent", "", "only those of this `agent`, or of those that match a pattern with one trailing star")
	flags.StringVar(&query.Pool, "pool", "", "only those charged to this `pool`")
	flags.StringVar(&query.Run, "run", "", "only those of this `run`")
	limit := flags.Int("limit", 100, "list at most this `many`")
	return p.operator(cmd, func(ctx context.Context, op operation) error {
		if *limit < 1 {
			return misuse(cmd, errors.New("--limit must be 1 or more"))
		}
		query.States = statesOf(*states)
		list, err := listReservations(ctx, op.client, query, *limit)
		if err != nil {
			return err
		}
		if err := show(op.out, list, listText); err != nil {
			return err
		}
		if list.NextCursor != "" {
			p.note("There may be more; raise --limit, or narrow the list.")
		}
		return nil
	})
}

func statesOf(names []string) []wire.State {
	var states []wire.State
	for _, name := range names {
		states = append(states, wire.State(strings.ToLower(strings.TrimSpace(name))))
	}
	return states
}

// listReservations joins pages until it has limit reservations, or all of them.
func listReservations(ctx context.Context, c *client.Client, query client.ReservationQuery, limit int) (wire.ReservationPage, error) {
	list := wire.ReservationPage{Reservations: []wire.Reservation{}}
	for {
		query.Cursor, query.Limit = list.NextCursor, min(maxPage, limit-len(list.Reservations))
		page, err := c.Reservations(ctx, query)
		if err != nil {
			return list, err
		}
		page.Reservations = append(list.Reservations, page.Reservations...)
		if list = page; list.NextCursor == "" || len(list.Reservations) >= limit {
			return list, nil
		}
	}
}

func listText(list wire.ReservationPage) string { return reservationsText(list.Reservations) }

// reservationsText shows a settled call's usage, and any other's estimate.
func reservationsText(reservations []wire.Reservation) string {
	if len(reservations) == 0 {
		return "No reservations.\n"
	}
	table := human.NewTable("ID", "STATE", "AGENT", "RUN", "TARGET", ">INPUT", ">OUTPUT", ">USD", "GRANTED", "EXPIRES IN")
	for _, r := range reservations {
		input, output, usd := r.InputTokens, r.OutputTokens, r.USD
		if r.Usage != nil {
			input, output, usd = r.Usage.InputTokens, r.Usage.OutputTokens, r.Usage.USD
		}
		table.Add(r.ID, string(r.State), r.Agent, r.Run, r.Target,
			human.Count(input), human.Count(output), usdText(usd), human.Time(r.GrantedAt), expiresInText(r))
	}
	return table.String()
}

func (p process) showCommand() *cobra.Command {
	return p.operator(&cobra.Command{
		Use:   "show ID",
		Short: "Show one reservation",
		Args:  takesOne("reservation"),
	}, func(ctx context.Context, op operation) error {
		reservation, err := op.client.Reservation(ctx, op.args[0])
		if err != nil {
			return err
		}
		return show(op.out, reservation, reservationText)
	})
}

func reservationText(r wire.Reservation) string {
	var facts human.Table
	add := func(name, value string) {
		if value != "" {
			facts.Add(name, value)
		}
	}
	add("ID", r.ID)
	add("State", string(r.State))
	add("Agent", r.Agent)
	add("Run", r.Run)
	add("Target", r.Target)
	add("Provider", r.Provider)
	add("Model", r.Model)
	add("Pools", strings.Join(r.Pools, ", "))
	add("Granted", human.Time(r.GrantedAt))
	add("Expiry", human.Time(r.ExpiresAt))
	add("Expires in", expiresInText(r))
	add("Estimate", fmt.Sprintf("%s in, %s out (at most %s)", human.Count(r.InputTokens), human.Count(r.OutputTokens), human.Count(r.MaxOutputTokens)))
	add("Expected from cache", unlessZero(r.CachedInputTokens, human.Count))
	add("Cost at most", usdText(r.USD))
	if u := r.Usage; u != nil {
		add("Used", fmt.Sprintf("%s in (%s read from cache, %s written), %s out",
			human.Count(u.InputTokens), human.Count(u.CachedInputTokens), human.Count(u.CacheWriteTokens), human.Count(u.OutputTokens)))
		add("Cache prediction", strings.ReplaceAll(string(u.Prediction), "_", ", "))
		add("Rewritten", unlessZero(u.RewrittenTokens, human.Count))
		add("Cost", usdText(u.USD))
		add("Failure", string(u.Failure))
		if u.Assumed {
			add("Assumed", "nobody settled it, so the estimate was charged")
		}
	}
	add("Log index", human.Count(r.Index))
	return facts.String()
}

func usdText(usd *wire.USD) string {
	if usd == nil {
		return ""
	}
	return human.Dollars(*usd)
}

func expiresInText(r wire.Reservation) string {
	if r.ExpiresInMillis <= 0 {
		return ""
	}
	return millisText(r.ExpiresInMillis)
}
