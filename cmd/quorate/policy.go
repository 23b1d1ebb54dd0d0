package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/cmd/quorate/internal/human"
	"github.com/quorate/quorate/internal/policy"
)

func (p process) policyCommand() *cobra.Command {
	return group("policy", "Check, show and change the policy", p.checkCommand(), p.showPolicyCommand(), p.applyCommand())
}

func (p process) showPolicyCommand() *cobra.Command {
	return p.operator(&cobra.Command{
		Use:   "show",
		Short: "Print the policy in force, as it was written",
	}, func(ctx context.Context, op operation) error {
		current, err := op.client.Policy(ctx)
		if err != nil {
			return err
		}
		if !op.out.asJSON {
			p.note(fmt.Sprintf("# Version %d, applied %s", current.Version, human.Time(current.AppliedAt)))
		}
		// The text goes out untouched, to be edited and applied. No policy holds a control character.
		return show(op.out, current, func(current wire.Policy) string { return current.Source })
	})
}

func (p process) applyCommand() *cobra.Command {
	return p.operator(&cobra.Command{
		Use:   "apply FILE",
		Short: "Replace the cluster's policy, keeping usage and open reservations",
		Args:  takesOne("policy file, or - for standard input"),
	}, func(ctx context.Context, op operation) error {
		name, data, err := p.readPolicy(op.args[0])
		if err != nil {
			return err
		}
		// The cluster judges the file, since its release may differ from this one.
		applied, err := op.client.SetPolicy(ctx, data)
		if problem, ok := errors.AsType[*wire.Problem](err); ok && len(problem.Errors) > 0 {
			return refusedPolicy{name, problem}
		}
		if err != nil {
			return err
		}
		return show(op.out, applied, func(applied wire.Policy) string {
			return warningsText(name, applied.Warnings) +
				fmt.Sprintf("Policy version %d is in force, from log index %s.\n", applied.Version, human.Count(applied.Index))
		})
	})
}

// readPolicy returns a file's name for messages, and enough of it to tell whether it is too large.
func (p process) readPolicy(path string) (name string, data []byte, err error) {
	name, source := "stdin", p.stdin
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return "", nil, fmt.Errorf("reading the policy: %w", err)
		}
		defer file.Close()
		name, source = path, file
	}
	if data, err = io.ReadAll(io.LimitReader(source, policy.MaxBytes+1)); err != nil {
		return "", nil, fmt.Errorf("reading the policy: %w", err)
	}
	return name, data, nil
}

func (p process) loadPolicy(path string) (*policy.File, error) {
	name, data, err := p.readPolicy(path)
	if err != nil {
		return nil, err
	}
	file, err := policy.Parse(name, data)
	if faults, ok := errors.AsType[*policy.Error](err); ok {
		return nil, refusedPolicy{name, &wire.Problem{
			Title: http.StatusText(http.StatusBadRequest), Status: http.StatusBadRequest,
			Code: wire.Invalid, Detail: faults.Error(), Errors: notesOf(faults.Problems),
		}}
	}
	return file, err
}

// refusedPolicy reads the same whether this process or the cluster found the faults.
type refusedPolicy struct {
	name    string
	problem *wire.Problem
}

func (r refusedPolicy) Unwrap() error { return r.problem }

func (r refusedPolicy) Error() string {
	text := "the policy is not valid"
	for _, note := range r.problem.Errors {
		text += "\n" + policy.Problem{File: r.name, Line: note.Line, Message: note.Message}.String()
	}
	return text
}

func notesOf(problems []policy.Problem) []wire.PolicyNote {
	notes := []wire.PolicyNote{}
	for _, problem := range problems {
		notes = append(notes, wire.PolicyNote{Line: problem.Line, Message: problem.Message})
	}
	return notes
}

func warningsText(name string, warnings []wire.PolicyNote) string {
	text := ""
	for _, note := range warnings {
		text += human.Safe(policy.Problem{File: name, Line: note.Line, Message: "warning: " + note.Message}.String()) + "\n"
	}
	return text
}
