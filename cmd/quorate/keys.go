package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/cmd/quorate/internal/human"
)

func (p process) keysCommand() *cobra.Command {
	return group("keys", "Make, list and revoke the keys that callers show", p.createKeyCommand(), p.listKeysCommand(), p.revokeKeyCommand())
}

func (p process) createKeyCommand() *cobra.Command {
	var req wire.KeyRequest
	cmd := &cobra.Command{
		Use:     "create {--agent NAME_OR_PATTERN | --read-only | --admin}",
		Short:   "Make a key, and print its secret this once",
		Example: "  KEY=$(quorate keys create --agent 'research-*')\n  quorate keys create --read-only --name prometheus > monitor.key",
	}
	flags := cmd.Flags()
	flags.StringVar(&req.Agent, "agent", "", "for the agent of this `name`, or those that match a pattern with one trailing star")
	flags.BoolVar(&req.GatewayOnly, "gateway-only", false, "with --agent: the gateway takes the key, and the API refuses it")
	readOnly := flags.Bool("read-only", false, "for monitoring: it changes nothing")
	admin := flags.Bool("admin", false, "for an operator: it may do anything")
	flags.StringVar(&req.Name, "name", "", "a `name` for the list of keys and the audit log")
	return p.operator(acts(cmd), func(ctx context.Context, op operation) error {
		switch {
		case countTrue(req.Agent != "", *readOnly, *admin) != 1:
			return misuse(cmd, errors.New("say who the key is for, with one of --agent, --read-only and --admin"))
		case req.GatewayOnly && req.Agent == "":
			return misuse(cmd, errors.New("--gateway-only goes with --agent"))
		case *readOnly:
			req.Role = wire.ReaderRole
		case *admin:
			req.Role = wire.AdminRole
		default:
			req.Role = wire.AgentRole
		}
		key, err := op.client.CreateKey(ctx, req)
		if err != nil {
			return err
		}
		p.note(fmt.Sprintf("Created the %s key %s. Its secret cannot be shown again.", key.Role, key.ID))
		if !op.hasKey {
			p.note("Warning: keys are off, so nobody is asked for one until the nodes have " + adminKeyVariable + ".")
		}
		return show(op.out, key, func(key wire.Key) string { return human.Safe(key.Secret) + "\n" })
	})
}

func (p process) listKeysCommand() *cobra.Command {
	return p.operator(&cobra.Command{
		Use:   "list",
		Short: "List the keys, revoked ones too",
	}, func(ctx context.Context, op operation) error {
		keys, err := op.client.Keys(ctx)
		if err != nil {
			return err
		}
		return show(op.out, wire.Keys{Keys: keys}, keysText)
	})
}

func keysText(list wire.Keys) string {
	if len(list.Keys) == 0 {
		return "No keys. Make one with \"quorate keys create\".\n"
	}
	table := human.NewTable("ID", "ROLE", "AGENT", "NAME", "CREATED", "BY", "REVOKED")
	for _, key := range list.Keys {
		role := string(key.Role)
		if key.GatewayOnly {
			role += " (gateway only)"
		}
		table.Add(key.ID, role, key.Agent, key.Name, human.Time(key.CreatedAt), key.CreatedBy, human.Time(key.RevokedAt))
	}
	return table.String()
}

func (p process) revokeKeyCommand() *cobra.Command {
	return p.operator(acts(&cobra.Command{
		Use:   "revoke ID",
		Short: "End a key on every node; a leaked key itself will do for its id",
		Args:  takesOne("key, by the id that \"quorate keys list\" shows"),
	}), func(ctx context.Context, op operation) error {
		id := op.args[0]
		if rest, isWhole := strings.CutPrefix(id, "qk_"); isWhole { // qk_ID_SECRET, whose secret must stay out of URLs
			id, _, _ = strings.Cut(rest, "_")
		}
		return op.done(op.client.RevokeKey(ctx, id))
	})
}
