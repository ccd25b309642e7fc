package deploy

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/ratebudget/ratebudget/test/internal/rig"
)

const unitFile = "deploy/ratebudget.service"

// settings returns the values of one of the unit's settings.
func settings(t *testing.T, name string) (values []string) {
	for line := range strings.Lines(read(t, unitFile)) {
		if value, ok := strings.CutPrefix(line, name+"="); ok {
			values = append(values, strings.TrimSpace(value))
		}
	}
	return values
}

func TestUnitIsValid(t *testing.T) {
	// The validator wants the program to exist.
	unit := strings.ReplaceAll(read(t, unitFile), "/usr/local/bin/ratebudget", rig.Binary(t))
	file := filepath.Join(t.TempDir(), filepath.Base(unitFile))
	check(t, os.WriteFile(file, []byte(unit), 0o644))
	output(t, tool(t, "systemd-analyze", "verify", file))
}

func TestUnitServesStopsCleanlyAndGivesUpOnABadFile(t *testing.T) {
	s := newSite(t)
	start := func() *container {
		return s.start(settings(t, "Environment"), strings.Fields(settings(t, "ExecStart")[0])...)
	}
	c := start()
	c.Await(func() bool { return c.get(c.addr, "/-/ready", "") == http.StatusOK })
	c.mustProxy(c.addr, "/github/user", "")
	c.Signal(syscall.SIGTERM)
	if code := c.Wait(); code != 0 {
		t.Errorf("exit code %d after SIGTERM:\n%s", code, c.Output())
	}

	check(t, os.WriteFile(filepath.Join(s.etc, "ratebudget.yaml"), []byte("no_such_setting: 1\n"), 0o600))
	if code := start().Wait(); !slices.Contains(settings(t, "RestartPreventExitStatus"), strconv.Itoa(code)) {
		t.Errorf("a bad file gives exit code %d, which systemd would retry", code)
	}
}
