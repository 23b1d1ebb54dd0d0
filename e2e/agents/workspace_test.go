package agents

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/quorate/quorate/provider/mock"
)

const (
	taskPrompt    = "Read the three numbered files in this folder."
	clientTimeout = 2 * time.Minute
)

// A workspace is all that a client can see: a new home folder, a new working folder, and the installed programs.
type workspace struct {
	t                    *testing.T
	home, dir, installed string
	// mustFail says that a program is to end with an error.
	mustFail bool
	// showErrors adds what a program prints as errors to its output, even if it succeeds.
	showErrors bool
}

func newWorkspace(t *testing.T) workspace {
	t.Helper()
	installed, err := filepath.Abs("clients")
	must(t, err)
	return workspace{t: t, home: t.TempDir(), dir: t.TempDir(), installed: installed}
}

func (w workspace) write(path, text string) {
	w.t.Helper()
	must(w.t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(w.t, os.WriteFile(path, []byte(text), 0o600))
}

// readingTask has the model read three new files. Their text is random, so only a tool that ran can return it.
func (w workspace) readingTask(read func(path string) mock.ToolCall) mock.Task {
	return w.readFiles(3, read)
}

func (w workspace) readFiles(count int, read func(path string) mock.ToolCall) mock.Task {
	w.t.Helper()
	task := mock.Task{Answer: "All are read: " + rand.Text()}
	for i := range count {
		path, text := filepath.Join(w.dir, fmt.Sprint(i+1, ".txt")), rand.Text()
		w.write(path, text+"\n")
		task.Steps = append(task.Steps, mock.Step{Call: read(path), Result: text})
	}
	return task
}

// run returns what an installed program prints, with its errors if it must fail. It inherits nothing of the test's own
// environment.
func (w workspace) run(env []string, program string, args ...string) string {
	w.t.Helper()
	ctx, cancel := context.WithTimeout(w.t.Context(), clientTimeout)
	defer cancel()
	var stdout, stderr bytes.Buffer
	command := exec.CommandContext(ctx, filepath.Join(w.installed, program), args...)
	command.Env = append([]string{
		"HOME=" + w.home, "TMPDIR=" + w.t.TempDir(), "LANG=C.UTF-8", "PATH=" + w.installed + "/.node/bin:/usr/bin:/bin",
	}, env...)
	command.Dir = w.dir
	command.Stdout, command.Stderr = &stdout, &stderr
	command.WaitDelay = time.Second
	err := command.Run()
	if w.mustFail {
		if err == nil || ctx.Err() != nil {
			w.t.Errorf("%s should have failed by itself, and ended with %v", program, err)
		}
		return stdout.String() + stderr.String()
	}
	if err != nil {
		w.t.Fatalf("%s, which e2e/agents/install.sh installs, failed: %v\n%s\n%s", program, err, &stdout, &stderr)
	}
	if w.showErrors {
		return stdout.String() + stderr.String()
	}
	return stdout.String()
}
