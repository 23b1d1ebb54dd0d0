package nodes

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
)

const mainPackage = "github.com/quorate/quorate/cmd/quorate"

// Build compiles quorate into dir, from the checkout that the working directory lies in.
func Build(ctx context.Context, dir string, tags ...string) (string, error) {
	binary := filepath.Join(dir, strings.Join(append([]string{"quorate"}, tags...), "-"))
	cmd := exec.CommandContext(ctx, "go", "build", "-tags", strings.Join(tags, ","), "-o", binary, mainPackage)
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("cannot build quorate (this needs Go, and a checkout as the working directory): %w\n%s", err, output)
	}
	return binary, nil
}
