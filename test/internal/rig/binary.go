// Package rig runs ratebudget as its users do: real processes on real Redis
// set-ups, under load, with faults.
package rig

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

var buildDir string

// Main is the whole TestMain of a package that runs the binary.
func Main(m *testing.M) {
	var err error
	if buildDir, err = os.MkdirTemp("", "ratebudget-build-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(buildDir)
	m.Run()
}

// Binary returns the path of ratebudget, which it builds on the first call.
func Binary(tb testing.TB) string {
	tb.Helper()
	return built(tb, plain)
}

func built(tb testing.TB, build func() (string, error)) string {
	tb.Helper()
	if buildDir == "" {
		tb.Fatal("this package needs: func TestMain(m *testing.M) { rig.Main(m) }")
	}
	path, err := build()
	if err != nil {
		tb.Fatal(err)
	}
	return path
}

var plain = sync.OnceValues(func() (string, error) { return compile(buildDir) })

func compile(dir string, flags ...string) (string, error) {
	module, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}").Output()
	if err != nil {
		return "", fmt.Errorf("finding the test module: %w", err)
	}
	root := strings.TrimSpace(string(module)) + "/.."
	if err := dependOnSources(root); err != nil {
		return "", err
	}
	// The race detector, which GOFLAGS may ask for, would distort every timing.
	cmd := exec.Command("go", slices.Concat([]string{"build", "-race=false", "-buildvcs=false", "-o", dir}, flags, []string{"./cmd/ratebudget"})...)
	cmd.Dir = root
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building ratebudget: %w\n%s", err, out)
	}
	return exec.LookPath(filepath.Join(dir, "ratebudget"))
}

// dependOnSources keeps go test from reusing a result after the product has
// changed. It watches the folders that a test opens, but only by paths that
// begin with the test's module: hence the "/.." in root.
func dependOnSources(root string) error {
	return fs.WalkDir(os.DirFS(root), ".", func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && (entry.Name() == ".git" || entry.Name() == "test") {
			return fs.SkipDir
		}
		return err
	})
}
