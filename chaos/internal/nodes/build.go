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

// Build compiles quorate into dir: from the source that this program was built from if that is
// still there, and otherwise from the checkout that the working directory lies in.
func Build(ctx context.Context, dir string, tags ...string) (string, error) {
	binary := filepath.Join(dir, strings.Join(append([]string{"quorate"}, tags...), "-"))
	cmd := exec.CommandContext(ctx, "go", "build", "-tags", strings.Join(tags, ","), "-o", binary, mainPackage)
	if _, source, _, ok := runtime.Caller(0); ok {
		if _, err := os.Stat(source); err == nil {
			cmd.Dir = filepath.Dir(source)
		}
	}
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("cannot build quorate (this needs Go and the source; or pass --binary): %w\n%s", err, output)
	}
	return binary, nil
}
