package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/quorate/quorate/cmd/quorate/internal/human"
)

func main() {
	p := process{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr, getenv: os.Getenv, signals: watchSignals()}
	os.Exit(p.run(p.signals.first, os.Args[1:]))
}

// process is the world of one command, so that tests can run several side by side.
type process struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	getenv         func(string) string
	signals        *stopSignals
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
