package nodes

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
)

const mainPackage = "github.com/quorate/quorate/cmd/quorate"

// ReleasedCommit is the release that this one must be able to replace, a node at a time.
const ReleasedCommit = "c112a93d7e08c0e02ee385d75d4864d68e1c0627"

// Build compiles quorate into dir: from the source that this program was built from if that is
// still there, and otherwise from the checkout that the working directory lies in.
func Build(ctx context.Context, dir string, tags ...string) (string, error) {
	binary := filepath.Join(dir, strings.Join(append([]string{"quorate"}, tags...), "-"))
	_, err := runIn(ctx, sourceFolder(), "go", "build", "-tags", strings.Join(tags, ","), "-o", binary, mainPackage)
	if err != nil {
		return "", fmt.Errorf("cannot build quorate (this needs Go and the source; or pass --binary): %w", err)
	}
	return binary, nil
}

// BuildReleased compiles ReleasedCommit into dir, from the history of the checkout that Build uses.
func BuildReleased(ctx context.Context, dir string) (string, error) {
	top, err := runIn(ctx, sourceFolder(), "git", "rev-parse", "--show-toplevel")
	if err != nil {
		return "", fmt.Errorf("cannot build the released quorate (this needs a git checkout; or name a binary): %w", err)
	}
	archive, binary := filepath.Join(dir, "released.tar"), filepath.Join(dir, "quorate-released")
	for _, step := range [][]string{
		{"git", "-C", top, "archive", "--prefix", "released/", "--output", archive, ReleasedCommit},
		{"tar", "-xf", archive},
		{"go", "build", "-C", "released", "-buildvcs=false", "-o", binary, mainPackage},
	} {
		if _, err := runIn(ctx, dir, step[0], step[1:]...); err != nil {
			return "", fmt.Errorf("cannot build the released quorate (this needs Go, tar and the whole git history; "+
				"or name a binary): %w", err)
		}
	}
	return binary, nil
}

// sourceFolder is empty if this program's source is gone.
func sourceFolder() string {
	_, source, _, _ := runtime.Caller(0)
	if _, err := os.Stat(source); err != nil {
		return ""
	}
	return filepath.Dir(source)
}

func runIn(ctx context.Context, dir, program string, args ...string) (output string, err error) {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = dir
	said, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%w\n%s", err, said)
	}
	return strings.TrimSpace(string(said)), nil
}
