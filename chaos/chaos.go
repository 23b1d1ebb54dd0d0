// Package chaos is the quorate-chaos tool. It is never linked into the product.
//
// Its commands and flags are what it promises, so it exports only Main.
package chaos

import (
	"context"
	"io"

	"github.com/spf13/cobra"
)

// Main runs one command line, without the program's name. It stops what it started when ctx ends.
func Main(ctx context.Context, args []string, out io.Writer) error {
	root := &cobra.Command{
		Use: "quorate-chaos", Short: "Test and measure real Quorate clusters on this machine",
		SilenceErrors: true, SilenceUsage: true,
	}
	root.AddCommand(benchCommand(), ceilingCommand())
	root.SetArgs(append([]string{}, args...)) // cobra takes nil to mean os.Args
	root.SetOut(out)
	return root.ExecuteContext(ctx)
}
