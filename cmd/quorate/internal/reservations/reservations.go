// Package reservations holds the commands that list reservations, and end those that their callers left open.
package reservations

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/api/client"
	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/cmd/quorate/internal/cli"
	"github.com/quorate/quorate/cmd/quorate/internal/human"
)

// maxPage is the most reservations that the API lists at once.
const maxPage = 1000

// Command returns the reservations command and its subcommands.
func Command(env *cli.Env) *cobra.Command {
	return cli.Group("reservations", "See reservations, and end those that their callers left open",
		`See reservations, and end those that their callers left open. After a job has crashed, both release and
settle its run. They carry on past a refusal, and are safe to repeat.`,
		listCommand(env), showCommand(env), settleCommand(env), releaseCommand(env))
}

func listCommand(env *cli.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List reservations, open ones first",
		Example: "  quorate reservations list --state open",
	}
	var query client.ReservationQuery
	f := cmd.Flags()
	states := f.StringSlice("state", nil,
		"only these `states`: reserved, started, unknown, settled, released, expired; open is the first three")
	f.StringVar(&query.Agent, "agent", "", "only this `agent`, which may end in a star")
	f.StringVar(&query.Pool, "pool", "", "only this `pool`")
	f.StringVar(&query.Run, "run", "", "only this `run`")
	cli.LabelFlag(cmd, &query.Labels, "only calls with this `LABEL=NAME`")
	f.BoolVar(&query.Jobs, "jobs", false, "only the holds of batches and background responses, with their providers' ids")
	limit := f.Int("limit", 100, "the largest `number` to list")
	return cli.WithClient(env, cmd, func(ctx context.Context, inv cli.Invocation) error {
		if *limit < 1 {
			return cli.UsageError(cmd, "--limit must be 1 or more")
		}
		for _, state := range *states {
			query.States = append(query.States, wire.State(strings.ToLower(strings.TrimSpace(state))))
		}
		found, err := list(ctx, inv.Client, query, *limit)
		if err != nil {
			return err
		}
		if found.NextCursor != "" {
			defer env.Notef("There may be more; raise --limit, or narrow the list.")
		}
		if query.Jobs {
			return inv.Print(found, jobsText(found.Reservations))
		}
		return inv.Print(found, listText(found.Reservations))
	})
}

// list joins pages until it has limit reservations, or all of them.
func list(ctx context.Context, c *client.Client, q client.ReservationQuery, limit int) (wire.ReservationPage, error) {
	all := []wire.Reservation{}
	for {
		q.Limit = min(maxPage, limit-len(all))
		page, err := c.Reservations(ctx, q)
		all = append(all, page.Reservations...)
		if err != nil || page.NextCursor == "" || len(all) >= limit {
			page.Reservations = all
			return page, err
		}
		q.Cursor = page.NextCursor
	}
}

// listText shows a settled call's usage, and any other call's estimate.
func listText(reservations []wire.Reservation) string {
	table := human.NewTable(
		"ID", "STATE", "AGENT", "RUN", "TARGET", ">INPUT", ">OUTPUT", ">USD", "GRANTED", "EXPIRES IN", "LABELS")
	for _, r := range reservations {
		u := cmp.Or(r.Usage, &wire.Usage{InputTokens: r.InputTokens, OutputTokens: r.OutputTokens, USD: r.USD})
		table.Add(r.ID, string(r.State), r.Agent, r.Run, r.Target, human.Count(u.InputTokens), human.Count(u.OutputTokens),
			human.IfSet(u.USD, human.Dollars), human.Time(r.GrantedAt), expiresInText(r), human.Labels(r.Labels))
	}
	return cmp.Or(table.String(), "No reservations.\n")
}

// jobsText lists reservations of jobs, with what each holds or has cost.
func jobsText(reservations []wire.Reservation) string {
	table := human.NewTable(
		"ID", "STATE", "KIND", "PROVIDER'S ID", "AGENT", "TARGET", "MODEL", ">REQUESTS", ">USD", "GRANTED", "LABELS")
	for _, r := range reservations {
		if job := r.Job; job != nil { // A node of the first release ignores the filter.
			usd := cmp.Or(r.Usage, &wire.Usage{USD: r.USD}).USD
			table.Add(r.ID, string(r.State), string(job.Kind), job.ProviderID, r.Agent, r.Target, r.Model,
				human.Count(job.Requests), human.IfSet(usd, human.Dollars), human.Time(r.GrantedAt), human.Labels(r.Labels))
		}
	}
	return cmp.Or(table.String(), "No batches or background responses.\n")
}

func showCommand(env *cli.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "show ID",
		Short:   "Show one reservation",
		Example: "  quorate reservations show call-7",
		Args:    cli.OneArg("reservation"),
	}
	return cli.WithResult(env, cmd, detailText, func(ctx context.Context, inv cli.Invocation) (wire.Reservation, error) {
		return inv.Client.Reservation(ctx, inv.Args[0])
	})
}

func detailText(r wire.Reservation) string {
	var facts human.Table
	add := func(name, value string) {
		if value != "" {
			facts.Add(name, value)
		}
	}
	count := human.Count[int64]
	add("ID", r.ID)
	add("State", string(r.State))
	add("Agent", r.Agent)
	add("Run", r.Run)
	add("Labels", human.Labels(r.Labels))
	if job := r.Job; job != nil {
		add("Job", fmt.Sprintf("%s %s", job.Kind, job.ID))
		add("Provider's id", cmp.Or(job.ProviderID, "not known"))
		add("Requests", count(job.Requests))
	}
	add("Target", r.Target)
	add("Provider", r.Provider)
	add("Model", r.Model)
	add("Pools", strings.Join(r.Pools, ", "))
	add("Granted", human.Time(r.GrantedAt))
	add("Expiry", human.Time(r.ExpiresAt))
	add("Expires in", expiresInText(r))
	add("Estimate", fmt.Sprintf("%s in, %s out (at most %s)",
		count(r.InputTokens), count(r.OutputTokens), count(r.MaxOutputTokens)))
	add("Expected from cache", human.UnlessZero(r.CachedInputTokens, count))
	add("Cost at most", human.IfSet(r.USD, human.Dollars))
	add("Output limit", human.UnlessZero(r.OutputLowered, func(bool) string { return "lowered from the request's own" }))
	add("Service tier", human.UnlessZero(r.StandardTier, func(bool) string { return "standard, to fit the budget" }))
	add("Under a budget", human.UnlessZero(r.Budgeted, human.YesNo))
	if u := r.Usage; u != nil {
		add("Used", fmt.Sprintf("%s in (%s read from cache, %s written), %s out",
			count(u.InputTokens), count(u.CachedInputTokens), count(u.CacheWriteTokens), count(u.OutputTokens)))
		add("Cache prediction", strings.ReplaceAll(string(u.Prediction), "_", ", "))
		add("Rewritten", human.UnlessZero(u.RewrittenTokens, count))
		add("Cost", human.IfSet(u.USD, human.Dollars))
		add("Failure", string(u.Failure))
		switch {
		case u.Assumed && r.Job != nil:
			add("Assumed", "its outcome was never learnt, so its hold was charged")
		case u.Assumed:
			add("Assumed", "nobody settled it, so the estimate was charged")
		}
	}
	add("Log index", human.Count(r.Index))
	return human.Paragraphs(facts.String(), billText(r))
}

// billText lists the items of a settled call. It returns "" if there are none.
func billText(r wire.Reservation) string {
	table := human.NewTable(human.ItemHeadings...)
	for _, item := range cmp.Or(r.Usage, new(wire.Usage)).Items {
		table.Add(human.ItemCells(item)...)
	}
	return table.String()
}

func expiresInText(r wire.Reservation) string {
	return human.UnlessZero(max(0, r.ExpiresInMillis), human.Millis)
}

func settleCommand(env *cli.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "settle {ID... | --run RUN}",
		Short:   "Charge calls that their callers never settled",
		Long:    "Charge calls that were never settled, at their estimate. Counts, items and a cost need exactly one id.",
		Example: "  quorate reservations settle --run job-12",
		Args:    cobra.ArbitraryArgs,
	}
	var req wire.SettleRequest
	f := cmd.Flags()
	run := f.String("run", "", "settle the started and unknown calls of this `run`")
	input := f.Int64("input-tokens", 0, "input `tokens` used, cached ones included")
	output := f.Int64("output-tokens", 0, "output `tokens` used, reasoning included")
	f.Int64Var(&req.CachedInputTokens, "cached-input-tokens", 0, "input `tokens` read from the cache")
	f.Int64Var(&req.CacheWriteTokens, "cache-write-tokens", 0, "input `tokens` written to the cache")
	cli.DollarsFlag(cmd, &req.USD, "usd", "the whole cost in `dollars`, which wins over the price of the counts")
	f.StringVar(&req.Model, "model", "", "the `model` that answered")
	f.StringVar(&req.ServiceTier, "service-tier", "", "the service `tier` that answered, such as batch or priority")
	f.StringVar(&req.ServiceRegion, "service-region", "", "the `region` that answered, if it changes the price")
	f.Func("item", "a further `item` used, as UNIT=N, or MODEL/UNIT=N for another model's; may be repeated",
		func(text string) error {
			item, err := parseItem(text)
			req.Items = append(req.Items, item)
			return err
		})
	f.StringVar((*string)(&req.Failure), "failure", "",
		"the `reason` for no reply: timeout, connection or cancelled; not_sent and unreachable return everything")
	return cli.WithClient(env, cli.Mutating(cmd), func(ctx context.Context, inv cli.Invocation) error {
		req.InputTokens = cli.IfGiven(cmd, "input-tokens", input)
		req.OutputTokens = cli.IfGiven(cmd, "output-tokens", output)
		hasCounts := !reflect.DeepEqual(req, wire.SettleRequest{Failure: req.Failure})
		if hasCounts && len(inv.Args) != 1 {
			return cli.UsageError(cmd, "counts, items and a cost are those of one call, so name exactly one id")
		}
		return ending{
			end:         func(id string) (wire.Reservation, error) { return inv.Client.Settle(ctx, id, req) },
			states:      []wire.State{wire.Started, wire.Unknown},
			skippedHint: "Such calls never started; release them.",
		}.apply(ctx, env, inv, *run)
	})
}

// parseItem reads UNIT=N or MODEL/UNIT=N. A model's name may have slashes of its own.
func parseItem(text string) (wire.Quantity, error) {
	name, number, _ := strings.Cut(text, "=")
	quantity, err := strconv.ParseInt(number, 10, 64)
	if err != nil {
		return wire.Quantity{}, errors.New("write a unit and a whole number, such as web_searches=3")
	}
	slash := strings.LastIndex(name, "/")
	return wire.Quantity{Model: name[:max(0, slash)], Unit: name[slash+1:], Quantity: quantity}, nil
}

func releaseCommand(env *cli.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "release {ID... | --run RUN}",
		Short:   "Return reservations that were never started",
		Example: "  quorate reservations release --run job-12",
		Args:    cobra.ArbitraryArgs,
	}
	run := cmd.Flags().String("run", "", "release those of this `run`")
	return cli.WithClient(env, cli.Mutating(cmd), func(ctx context.Context, inv cli.Invocation) error {
		return ending{
			end:         func(id string) (wire.Reservation, error) { return inv.Client.Release(ctx, id) },
			states:      []wire.State{wire.Reserved},
			skippedHint: "Such calls have started, and the provider may bill them; settle them.",
		}.apply(ctx, env, inv, *run)
	})
}

// An ending is a way to end reservations: settling them or releasing them.
type ending struct {
	end func(id string) (wire.Reservation, error)
	// With --run, only reservations in these states are ended, and skippedHint says what to do about the others.
	states      []wire.State
	skippedHint string
}

// apply ends the reservations that the arguments name, or else those of run.
func (e ending) apply(ctx context.Context, env *cli.Env, inv cli.Invocation, run string) error {
	if (len(inv.Args) == 0) == (run == "") {
		return errors.New("name either the reservations' ids or a --run")
	}
	if run == "" {
		return endEach(inv.Output, inv.Args, func(id string) (wire.Reservation, error) {
			// Settling or releasing an unknown id succeeds, so look the id up first to catch a typo.
			if found, err := inv.Client.Reservation(ctx, id); err != nil {
				return found, err
			}
			return e.end(id)
		})
	}
	// The ledger's cap on open reservations bounds this list.
	open, err := list(ctx, inv.Client, client.ReservationQuery{Run: run, States: []wire.State{wire.Open}}, math.MaxInt)
	if err != nil {
		return err
	}
	var ids []string
	for _, reservation := range open.Reservations {
		if slices.Contains(e.states, reservation.State) {
			ids = append(ids, reservation.ID)
		}
	}
	if skipped := len(open.Reservations) - len(ids); skipped > 0 {
		env.Notef("Leaving %s of the run open. %s", human.Plural(skipped, "reservation"), e.skippedHint)
	}
	return endEach(inv.Output, ids, e.end)
}

type endResult struct {
	Reservations []wire.Reservation `json:"reservations"`
	Problems     []*wire.Problem    `json:"problems,omitempty"`
}

// endEach calls end for each id and prints the results. It continues after a 4xx error, and stops at any other.
func endEach(out *cli.Output, ids []string, end func(id string) (wire.Reservation, error)) error {
	result := endResult{Reservations: []wire.Reservation{}}
	var errs []error
	for i, id := range ids {
		reservation, err := end(id)
		if err == nil {
			result.Reservations = append(result.Reservations, reservation)
			continue
		}
		errs = append(errs, fmt.Errorf("%s: %w", id, err))
		problem, isProblem := errors.AsType[*wire.Problem](err)
		if isProblem {
			problem.ID = id
			result.Problems = append(result.Problems, problem)
		}
		refused := isProblem && problem.Status < http.StatusInternalServerError
		if !refused && i < len(ids)-1 {
			untried := human.Plural(len(ids)-1-i, "reservation")
			errs = append(errs, fmt.Errorf("stopped with %s untried; it is safe to run the command again", untried))
			break
		}
	}
	text := listText(result.Reservations)
	if len(result.Reservations) == 0 && len(result.Problems) > 0 {
		text = ""
	}
	if len(result.Reservations) == 1 {
		text = human.Paragraphs(text, billText(result.Reservations[0]))
	}
	return errors.Join(append(errs, out.Print(result, text))...)
}
