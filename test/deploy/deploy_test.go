// Package deploy checks each deployment file with its own validator, and runs
// the commands and settings in it as plain processes on loopback.
package deploy

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/ratebudget/ratebudget/lua/redistest"
	"github.com/ratebudget/ratebudget/test/internal/rig"
	"github.com/ratebudget/ratebudget/test/internal/upstream"
)

func TestMain(m *testing.M) { rig.Main(m) }

const (
	root       = "../../"
	token      = "token-of-the-workers"
	adminToken = "token-of-the-operators"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(root + path)
	check(t, err)
	return string(text)
}

// tool prepares a program to run at the repository's root.
func tool(t *testing.T, program string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(redistest.Need(t, program), args...)
	cmd.Dir = root
	return cmd
}

// output runs a command that must succeed and warn of nothing.
func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil || stderr.Len() > 0 {
		t.Fatalf("%s: %v\n%s%s", cmd, err, stdout, &stderr)
	}
	return string(stdout)
}

// site stands in for a container engine or an init system. It changes only
// addresses and paths, so that everything stays on loopback and in the test's folders.
type site struct {
	t        *testing.T
	upstream *upstream.Server
	bin, etc string
	redis    string // the address in place of redis:6379
}

// newSite installs the image's programs and the shipped configuration, with
// every budget aimed at a loopback upstream.
func newSite(t *testing.T) *site {
	s := &site{t: t, upstream: upstream.Start(t, upstream.Config{}), bin: filepath.Dir(rig.Binary(t)), etc: t.TempDir()}
	if _, err := exec.LookPath(filepath.Join(s.bin, "probe")); err != nil {
		build := tool(t, "go", "build", "-race=false", "-buildvcs=false", "-o", s.bin, "./deploy/probe")
		output(t, build)
	}
	config := regexp.MustCompile(`(?m)^  - name: .*$`).
		ReplaceAllString(read(t, "deploy/config/ratebudget.yaml"), "$0\n    url: "+s.upstream.URL)
	if !strings.Contains(config, "name: openai\n    url:") {
		t.Fatalf("no budget to redirect in:\n%s", config)
	}
	check(t, os.WriteFile(filepath.Join(s.etc, "ratebudget.yaml"), []byte(config), 0o600))
	return s
}

// container is one server's view of the site.
type container struct {
	site *site
	addr string
	env  []string
	*redistest.Process
}

func (s *site) start(env []string, command ...string) *container {
	c := &container{site: s, addr: fmt.Sprintf("127.0.0.1:%d", redistest.FreePort(s.t)), env: env}
	c.Process = redistest.Spawn(s.t, c.command(command...))
	return c
}

func (c *container) command(command ...string) *exec.Cmd {
	local := strings.NewReplacer(
		"127.0.0.1:8429", c.addr, ":8429", c.addr,
		"redis:6379", c.site.redis,
		"/etc/ratebudget", c.site.etc, "/var/lib/ratebudget", filepath.Join(c.site.etc, "state"),
	)
	cmd := exec.Command(filepath.Join(c.site.bin, filepath.Base(command[0])))
	for _, arg := range command[1:] {
		cmd.Args = append(cmd.Args, local.Replace(arg))
	}
	for _, variable := range append([]string{"RATEBUDGET_LISTEN=:8429"}, c.env...) {
		cmd.Env = append(cmd.Env, local.Replace(variable))
	}
	return cmd
}

// passes runs a health check in the container.
func (c *container) passes(command ...string) bool { return c.command(command...).Run() == nil }

// get returns the status of a request that names that host, or 0 if none came.
func (c *container) get(host, path, token string) int {
	r, err := http.NewRequestWithContext(c.site.t.Context(), http.MethodGet, "http://"+c.addr+path, nil)
	check(c.site.t, err)
	r.Host = host
	if token != "" {
		r.Header.Set("Ratebudget-Token", token)
	}
	resp, err := http.DefaultClient.Do(r)
	if err != nil {
		return 0
	}
	resp.Body.Close()
	return resp.StatusCode
}

func (c *container) mustProxy(host, path, token string) {
	t := c.site.t
	t.Helper()
	before := len(c.site.upstream.Log())
	status := c.get(host, path, token)
	if arrivals := len(c.site.upstream.Log()) - before; status != http.StatusOK || arrivals != 1 {
		t.Errorf("%s%s: status %d with %d arrivals\n%s", host, path, status, arrivals, c.Output())
	}
}
