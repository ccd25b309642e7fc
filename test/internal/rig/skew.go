package rig

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

// SkewClock puts the wall clock of the host's later processes that many whole
// seconds off. The first use is slow: Go asks the kernel for the time directly,
// so the whole program is compiled again on a changed time package.
func (h *Host) SkewClock(by time.Duration) {
	h.binary = func(tb testing.TB) string { return built(tb, skewed) }
	h.Env = append(h.Env, "CLOCK_SKEW="+by.String())
}

const skewSource = `package time

import "syscall"

var skew int64

func init() {
	text, _ := syscall.Getenv("CLOCK_SKEW")
	d, _ := ParseDuration(text)
	skew = int64(d / Second)
}
`

var skewed = sync.OnceValues(func() (string, error) {
	root, err := exec.Command("go", "env", "GOROOT").Output()
	if err != nil {
		return "", err
	}
	from, dir := filepath.Join(strings.TrimSpace(string(root)), "src", "time"), filepath.Join(buildDir, "skewed")
	source, err := os.ReadFile(filepath.Join(from, "time.go"))
	if err != nil {
		return "", err
	}
	const reading = "sec, nsec, mono := runtimeNow()\n"
	before, after, found := strings.Cut(string(source), reading)
	if !found {
		return "", errors.New("this release of Go reads the clock in another way")
	}
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": {
		filepath.Join(from, "time.go"): filepath.Join(dir, "time.go"),
		filepath.Join(from, "skew.go"): filepath.Join(dir, "skew.go"),
	}})
	err = errors.Join(err, os.Mkdir(dir, 0o700))
	for name, text := range map[string]string{"time.go": before + reading + "sec += skew\n" + after, "skew.go": skewSource, "overlay.json": string(overlay)} {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	if err != nil {
		return "", err
	}
	return compile(dir, "-overlay", filepath.Join(dir, "overlay.json"))
})
