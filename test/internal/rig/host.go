package rig

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ratebudget/ratebudget/lua/redistest"
)

// Budget is one entry under budgets in a configuration file.
type Budget struct {
	Name, Preset, URL string
	Limits            []string
	Settings          []string // further lines, such as "max_wait: 2s"
}

// Config returns the text of a configuration file, to which top-level settings
// can be appended. An empty redis means the embedded store.
func Config(redis string, budgets ...Budget) string {
	var text strings.Builder
	if redis != "" {
		fmt.Fprintf(&text, "redis: %q\n", redis)
	}
	text.WriteString("budgets:\n")
	for _, b := range budgets {
		if b.URL == "" {
			panic("budget " + b.Name + " has no URL, and a preset's own is a real provider")
		}
		fmt.Fprintf(&text, "  - name: %q\n    url: %q\n", b.Name, b.URL)
		if b.Preset != "" {
			fmt.Fprintf(&text, "    preset: %q\n", b.Preset)
		}
		if len(b.Limits) > 0 {
			text.WriteString("    limits:\n")
		}
		for _, limit := range b.Limits {
			fmt.Fprintf(&text, "      - %q\n", limit)
		}
		for _, line := range b.Settings {
			fmt.Fprintf(&text, "    %s\n", line)
		}
	}
	return text.String()
}

// Host is one user's machine. Its processes share a home, a configuration and
// an embedded store, and of the test's environment see only the search path.
type Host struct {
	Home       string
	State      string // the embedded store's folder
	ConfigFile string
	Env        []string // append to it before starting a process

	tb     testing.TB
	binary func(testing.TB) string
}

// NewHost makes a host with that configuration, or with none if it is empty.
func NewHost(tb testing.TB, config string) *Host {
	tb.Helper()
	home := tb.TempDir()
	h := &Host{Home: home, State: filepath.Join(home, "state"), ConfigFile: filepath.Join(home, "ratebudget.yaml"), tb: tb, binary: Binary}
	h.Env = []string{"PATH=" + os.Getenv("PATH"), "RATEBUDGET_STATE=" + h.State}
	for _, name := range []string{"HOME", "USERPROFILE", "AppData", "LocalAppData"} {
		h.Env = append(h.Env, name+"="+home)
	}
	if config != "" {
		h.Configure(config)
	}
	return h
}

// Configure writes the configuration file that later processes read.
func (h *Host) Configure(config string) {
	h.tb.Helper()
	check(h.tb, os.WriteFile(h.ConfigFile, []byte(config), 0o600))
	h.Env = append(h.Env, "RATEBUDGET_CONFIG="+h.ConfigFile)
}

// Command prepares a ratebudget command, for redistest.Spawn or for timing.
func (h *Host) Command(args ...string) *exec.Cmd {
	h.tb.Helper()
	cmd := exec.Command(h.binary(h.tb), args...)
	cmd.Dir, cmd.Env = h.Home, slices.Clone(h.Env)
	return cmd
}

// Output is what a command left behind.
type Output struct {
	Stdout, Stderr string
	Code           int
}

// Run runs a command to its end.
func (h *Host) Run(args ...string) Output {
	h.tb.Helper()
	return h.Pipe("", args...)
}

// Pipe is Run with text on standard input.
func (h *Host) Pipe(stdin string, args ...string) Output {
	h.tb.Helper()
	var stdout, stderr strings.Builder
	cmd := h.Command(args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	code := redistest.Spawn(h.tb, cmd).Wait()
	return Output{Stdout: stdout.String(), Stderr: stderr.String(), Code: code}
}

// Server is a ratebudget serve process.
type Server struct {
	*redistest.Process

	URL string // http://127.0.0.1:PORT
}

// Serve starts a server with the host's configuration file and returns when it
// is ready. If the test fails, the end of the server's output is logged.
func (h *Host) Serve(args ...string) *Server {
	h.tb.Helper()
	addr := fmt.Sprintf("127.0.0.1:%d", redistest.FreePort(h.tb))
	cmd := h.Command(append([]string{"serve", "--config", h.ConfigFile, "--listen", addr}, args...)...)
	s := &Server{Process: redistest.Spawn(h.tb, cmd), URL: "http://" + addr}
	s.Await(s.Ready)
	h.tb.Cleanup(func() {
		if output := s.Output(); h.tb.Failed() {
			h.tb.Logf("serve on %s wrote:\n%s", addr, output[max(0, len(output)-2000):])
		}
	})
	return s
}

// Ready reports whether the readiness probe passes.
func (s *Server) Ready() bool {
	client := http.Client{Timeout: 2 * time.Second}
	resp, err := client.Get(s.URL + "/-/ready")
	if err != nil {
		return false
	}
	resp.Body.Close()
	return resp.StatusCode == http.StatusOK
}

// Terminate sends SIGTERM. Wait then returns the exit code.
func (s *Server) Terminate() { s.Signal(syscall.SIGTERM) }

// Fleet is several servers.
type Fleet []*Server

// Fleet starts n servers.
func (h *Host) Fleet(n int) Fleet {
	h.tb.Helper()
	fleet := make(Fleet, n)
	for i := range fleet {
		fleet[i] = h.Serve()
	}
	return fleet
}

// URLs returns the address of a path on each server.
func (f Fleet) URLs(path string) []string {
	urls := make([]string, len(f))
	for i, s := range f {
		urls[i] = s.URL + path
	}
	return urls
}

// Eventually returns once done does, and fails the test if that takes 30 s.
func Eventually(tb testing.TB, what string, done func() bool) {
	tb.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatalf("gave up waiting for %s", what)
		}
	}
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
