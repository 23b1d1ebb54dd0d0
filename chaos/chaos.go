// Package chaos is the quorate-chaos tool. It is never linked into the product.
//
// Its commands and flags are what it promises, so it exports only Main.
package chaos

import (
	"context"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/chaos/internal/nodes"
	"github.com/quorate/quorate/internal/envflag"
)

// Main runs one command line, without the program's name. It stops what it started when ctx ends.
func Main(ctx context.Context, args []string, out io.Writer) error {
	root := &cobra.Command{
		Use: "quorate-chaos", Short: "Test and measure real Quorate clusters on this machine",
		SilenceErrors: true, SilenceUsage: true,
	}
	root.AddCommand(runCommand(), drillCommand(), checkCommand(), sweepCommand(), plantsCommand(), knownBugsCommand())
	root.AddCommand(benchCommand(), gatewayCommand(), regionsCommand(), replayCommand(), benchHelperCommand())
	envflag.Bind(root, os.Getenv)
	root.SetArgs(append([]string{}, args...)) // cobra takes nil to mean os.Args
	root.SetOut(out)
	return root.ExecuteContext(ctx)
}

// withBinary builds quorate for the length of use, unless binary already names one.
func withBinary(ctx context.Context, binary *string, tags []string, use func() error) error {
	build := func(ctx context.Context, dir string) (string, error) { return nodes.Build(ctx, dir, tags...) }
	return withBuilt(ctx, binary, build, use)
}

// withBuilt is withBinary for any way of building one into a folder.
func withBuilt(ctx context.Context, binary *string, build func(context.Context, string) (string, error), use func() error) error {
	if *binary != "" {
		return use()
	}
	dir, err := os.MkdirTemp("", "quorate-build")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	*binary, err = build(ctx, dir)
	if err != nil {
		return err
	}
	return use()
}
