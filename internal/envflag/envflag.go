// Package envflag gives every flag of a command line a QUORATE_* variable.
package envflag

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// Bind has each flag at or below root that was not given take its variable, unless that is empty.
// Call it once all commands have been added.
func Bind(root *cobra.Command, getenv func(string) string) {
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error { return apply(cmd.Flags(), getenv) }
	mention(root)
}

// variableOf returns QUORATE_DATA_DIR for --data-dir.
func variableOf(flag *pflag.Flag) string {
	return "QUORATE_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
}

func apply(flags *pflag.FlagSet, getenv func(string) string) error {
	var errs []error
	flags.VisitAll(func(flag *pflag.Flag) {
		value := getenv(variableOf(flag))
		if flag.Changed || value == "" || flag.Name == "help" {
			return
		}
		if err := flags.Set(flag.Name, value); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", variableOf(flag), err))
		}
	})
	return errors.Join(errs...)
}

// mention adds its variable to the help of each flag.
func mention(cmd *cobra.Command) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) { flag.Usage += " [$" + variableOf(flag) + "]" })
	for _, sub := range cmd.Commands() {
		mention(sub)
	}
}
