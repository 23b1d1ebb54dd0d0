package main

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// version is set for a release with -ldflags "-X main.version=v1.2.3".
var version string

type build struct {
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func thisBuild() build {
	b := build{Version: version, Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	if info, ok := debug.ReadBuildInfo(); ok && b.Version == "" {
		b.Version = info.Main.Version
	}
	b.Version = cmp.Or(b.Version, "(devel)")
	return b
}

func (p process) versionCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Print this binary's version", Args: takesNone}
	out := p.outputOf(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		return show(out, thisBuild(), func(b build) string { return fmt.Sprintf("quorate %s %s %s\n", b.Version, b.Go, b.Platform) })
	}
	return cmd
}
