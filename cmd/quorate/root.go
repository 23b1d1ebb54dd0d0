package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func (p process) rootCommand() *cobra.Command {
	root := group("quorate", "Quorate shares providers' rate limits and budgets across a fleet of agents",
		p.serveCommand(),
		p.statusCommand(),
		p.headroomCommand(),
		p.reservationsCommand(),
		p.membersCommand(),
		p.policyCommand(),
		p.versionCommand(),
	)
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetIn(p.stdin)
	root.SetOut(p.stdout)
	root.SetErr(p.stderr)
	root.SetFlagErrorFunc(misuse)
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error { return p.applyEnvironment(cmd.Flags()) }
	nameVariables(root)
	return root
}

// group returns a command that only holds others. Left alone, cobra answers a mistyped
// subcommand with help and success.
func group(name, summary string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: name, Short: summary, Args: cobra.ArbitraryArgs, SuggestionsMinimumDistance: 2,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return cmd.Help()
			}
			if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
				return fmt.Errorf("unknown command %q; did you mean %q?", args[0], cmd.CommandPath()+" "+near[0])
			}
			return misuse(cmd, fmt.Errorf("unknown command %q", args[0]))
		},
	}
	cmd.AddCommand(commands...)
	return cmd
}

func misuse(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w; see %q", err, cmd.CommandPath()+" --help")
}

// takesOne accepts exactly one argument.
func takesOne(what string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != 1 {
			return misuse(cmd, errors.New("name one "+what))
		}
		return nil
	}
}

func takesNone(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return misuse(cmd, fmt.Errorf("unexpected argument %q", args[0]))
	}
	return nil
}

// variableOf returns the environment variable of a flag: QUORATE_DATA_DIR for --data-dir.
func variableOf(flag *pflag.Flag) string {
	return "QUORATE_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
}

// applyEnvironment sets each flag that was not given from its variable, unless that is empty.
func (p process) applyEnvironment(flags *pflag.FlagSet) error {
	var errs []error
	flags.VisitAll(func(flag *pflag.Flag) {
		value := p.getenv(variableOf(flag))
		if flag.Changed || value == "" || flag.Name == "help" {
			return
		}
		if err := flags.Set(flag.Name, value); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", variableOf(flag), err))
		}
	})
	return errors.Join(errs...)
}

// nameVariables adds its variable to the help of every flag at or below cmd.
func nameVariables(cmd *cobra.Command) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) { flag.Usage += " [$" + variableOf(flag) + "]" })
	for _, sub := range cmd.Commands() {
		nameVariables(sub)
	}
}
