package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/api/client"
	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/cmd/quorate/internal/human"
)

const baseUsage = "replace only this `version`, which \"quorate policy diff\" prints"

func (p process) applyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "apply FILE",
		Short: "Replace the cluster's policy, keeping usage and open reservations",
		Long: "Replace the cluster's policy, keeping usage and open reservations.\n" +
			"If the version in force is somebody else's, or a rollback, it needs --base or --force.",
		Args: takesOne("policy file, or - for standard input"),
	}
	flags := cmd.Flags()
	base := flags.Uint64("base", 0, baseUsage)
	force := flags.Bool("force", false, "replace the version in force, whoever applied it")
	why := flags.String("why", "", whyUsage)
	return p.operator(acts(cmd), func(ctx context.Context, op operation) error {
		if *force && flags.Changed("base") {
			return misuse(cmd, errors.New("give --base or --force, not both"))
		}
		name, data, err := p.readPolicy(op.args[0])
		if err != nil {
			return err
		}
		if !flags.Changed("base") {
			current, err := policyInForce(ctx, op.client)
			if err != nil {
				return err
			}
			if !*force && mayBeUnseen(current) && current.Source != string(data) {
				return unseenChange(current, op.args[0])
			}
			*base = current.Version
		}
		// The cluster judges the file, since its release may differ from this one.
		applied, err := op.client.ChangePolicy(ctx, data, client.PolicyChange{Base: base, Why: *why})
		switch problem, refused := errors.AsType[*wire.Problem](err); {
		case err == nil:
			return show(op.out, applied, func(applied wire.Policy) string {
				return appliedText(name, applied) + budgetsText(applied.Budgets)
			})
		case refused && len(problem.Errors) > 0:
			return refusedPolicy{name, problem}
		case refused && problem.Code == wire.PolicyChanged:
			if current, unread := op.client.Policy(ctx); unread == nil {
				return unseenChange(current, op.args[0])
			}
		}
		return err
	})
}

// policyInForce returns version 0 for a cluster that has had none.
func policyInForce(ctx context.Context, c *client.Client) (wire.Policy, error) {
	current, err := c.Policy(ctx)
	if problem, ok := errors.AsType[*wire.Problem](err); ok && problem.Code == wire.NoQuorum {
		// A node waits for a first policy as for a leader, and may blame either. Its own copy tells which.
		if _, own := c.Headroom(ctx, client.HeadroomQuery{Stale: true}); own != nil && strings.Contains(own.Error(), "no copy of the ledger") {
			return wire.Policy{}, nil
		}
	}
	return current, err
}

// mayBeUnseen goes by how nodes name a caller: "user@host as KEY". The seed is nobody's. A rollback
// is in no file, so even its own author's may lack it.
func mayBeUnseen(current wire.Policy) bool {
	return current.By != "" && !strings.HasPrefix(current.By, operatorName()+" as ") || strings.HasPrefix(current.Why, "rolled back")
}

func unseenChange(current wire.Policy, path string) error {
	problem := &wire.Problem{
		Title: http.StatusText(http.StatusConflict), Status: http.StatusConflict, Code: wire.PolicyChanged,
		Detail: fmt.Sprintf("version %d is in force, %s, and this would overwrite it", current.Version, originText(current)),
	}
	return fmt.Errorf("%w\nSee what would change:  quorate policy diff %[2]s\nThen, to go ahead:      quorate policy apply %[2]s --base %[3]d\n"+
		"--force replaces whichever version is in force", problem, shellWord(path), current.Version)
}

// originText says who put a version in force, when and why.
func originText(version wire.Policy) string {
	text := "applied " + human.Time(version.AppliedAt) + " by " + byText(version.By)
	if version.Why != "" {
		text += fmt.Sprintf(" (%q)", version.Why)
	}
	return human.Safe(text)
}

func appliedText(name string, applied wire.Policy) string {
	return warningsText(name, applied.Warnings) +
		fmt.Sprintf("Policy version %d is in force, from log index %s.\n", applied.Version, human.Count(applied.Index))
}

func (p process) rollbackCommand() *cobra.Command {
	var req wire.RollbackRequest
	cmd := &cobra.Command{
		Use:   "rollback [VERSION]",
		Short: "Apply an earlier version again, as a new one",
		Long:  "Apply an earlier version again, as a new one. Without a VERSION it undoes the last change, even if that was a rollback.",
		Args:  takesAtMostOne,
	}
	base := cmd.Flags().Uint64("base", 0, baseUsage)
	cmd.Flags().StringVar(&req.Why, "why", "", whyUsage)
	return p.operator(acts(cmd), func(ctx context.Context, op operation) (err error) {
		if len(op.args) > 0 {
			if req.Version, err = strconv.ParseUint(op.args[0], 10, 64); err != nil || req.Version == 0 {
				return fmt.Errorf("%q is not a version; \"quorate policy history\" lists them", op.args[0])
			}
		}
		current, err := op.client.Policy(ctx)
		if err != nil {
			return err
		}
		if req.Base = &current.Version; cmd.Flags().Changed("base") {
			req.Base = base
		}
		applied, err := op.client.RollBackPolicy(ctx, req)
		if err != nil {
			return err
		}
		return show(op.out, applied, func(applied wire.Policy) string {
			text := appliedText("policy", applied)
			if applied.Version != current.Version {
				text += fmt.Sprintf("It replaces version %d, %s.\n", current.Version, originText(current))
			}
			return text + budgetsText(applied.Budgets)
		})
	})
}
