package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/quorate/quorate/cmd/quorate/internal/human"
)

func main() {
	p := process{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr, getenv: os.Getenv}
	os.Exit(p.run(untilSignal(), os.Args[1:]))
}

// untilSignal returns a context that ends at the first SIGINT or SIGTERM. Ctrl-C after that exits.
// A later SIGTERM does not: a wrapper script often sends one on the same Ctrl-C.
func untilSignal() context.Context {
	ctx, stop := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-signals
		stop()
		for received := range signals {
			if received == os.Interrupt {
				fmt.Fprintln(os.Stderr, "quorate: interrupted again; exiting at once")
				os.Exit(1)
			}
		}
	}()
	return ctx
}

// process is the world of one command, so that tests can run several side by side.
type process struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	getenv         func(string) string
}

// run returns the exit code.
func (p process) run(ctx context.Context, args []string) int {
	root := p.rootCommand()
	root.SetArgs(append([]string{}, args...)) // cobra takes nil to mean os.Args
	if err := root.ExecuteContext(ctx); err != nil {
		p.note("quorate: " + err.Error())
		return 1
	}
	return 0
}

// note writes lines for people to standard error, which keeps standard output fit for a pipe.
func (p process) note(text string) {
	for line := range strings.SplitSeq(strings.TrimSpace(text), "\n") {
		fmt.Fprintln(p.stderr, human.Safe(strings.ReplaceAll(line, "\t", "  ")))
	}
}
