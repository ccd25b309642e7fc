// Package clients runs the providers' own SDKs, with their default settings,
// against loopback upstreams: Node's through serve, and Go's through Transport.
package clients

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ratebudget/ratebudget/bucket"
	"github.com/ratebudget/ratebudget/coordinator"
	"github.com/ratebudget/ratebudget/lua/redistest"
	"github.com/ratebudget/ratebudget/test/internal/rig"
	"github.com/ratebudget/ratebudget/test/internal/upstream"
)

func TestMain(m *testing.M) { rig.Main(m) }

const apiKey = "key-for-tests"

// Limits that no test reaches. They show what was charged.
const (
	requests = "1000 requests/day"
	tokens   = "1M tokens/day"
	open     = "5 concurrent"
)

// outcome is how a call ended, as the SDK told it.
type outcome struct {
	Text        string
	Error       string
	RateLimited bool    // by the SDK's own type or callback
	RetryAfter  float64 // the seconds that Octokit's throttling would wait
}

// worker is one SDK on a budget of its own.
type worker struct {
	*upstream.Server

	t      *testing.T
	budget *coordinator.Budget
	call   func(stream bool) outcome
}

// A starter connects an SDK to an upstream, under a preset's budget with those limits.
type starter func(t *testing.T, preset string, up *upstream.Server, limits ...string) worker

// newStore returns the address of a new Redis, and a coordinator on it.
func newStore(t *testing.T) (string, *coordinator.Coordinator) {
	redis := redistest.Start(t)
	c := coordinator.New(rig.Client(t, redis))
	t.Cleanup(func() { c.Close() })
	return redis.URL, c
}

// used returns how much of one of the budget's limits is spent.
func (w worker) used(limit string) int {
	w.t.Helper()
	status, err := w.budget.Status(w.t.Context(), coordinator.Query{})
	if err != nil {
		w.t.Fatal(err)
	}
	for _, l := range status.Limits {
		if l.Limit == bucket.MustParse(limit)[0].String() {
			return int(l.Used)
		}
	}
	w.t.Fatalf("no limit %q in %+v", limit, status.Limits)
	return 0
}

func (w worker) mustSay(want string, stream bool) {
	w.t.Helper()
	if got := w.call(stream); got != (outcome{Text: want}) {
		w.t.Fatalf("got %+v, want the text %q", got, want)
	}
}

// node starts one of the calls in call.mjs. As docs/sdks.md has it, the worker
// gets its base URL, token and priority from the environment.
func node(call, suffix string) starter {
	return func(t *testing.T, preset string, up *upstream.Server, limits ...string) worker {
		program := needNode(t)
		redis, c := newStore(t)
		host := rig.NewHost(t, rig.Config(redis, rig.Budget{Name: preset, URL: up.URL, Limits: limits}))
		prefix := strings.ToUpper(preset)
		env := []string{prefix + "_API_KEY=" + apiKey}
		if preset != "github" { // Octokit reads no headers from the environment
			const token = "token-of-the-workers"
			host.Env = append(host.Env, "RATEBUDGET_TOKEN="+token)
			env = append(env, prefix+"_CUSTOM_HEADERS=Ratebudget-Token: "+token+"\nRatebudget-Priority: interactive")
		}
		env = append(env, prefix+"_BASE_URL="+host.Serve().URL+"/"+preset+"@review"+suffix)

		return worker{Server: up, t: t, budget: c.Budget(preset), call: func(stream bool) (got outcome) {
			cmd := exec.CommandContext(t.Context(), program, "call.mjs", call, mode(stream))
			var stdout strings.Builder
			cmd.Env, cmd.Stdout = env, &stdout
			process := redistest.Spawn(t, cmd)
			process.Await(func() bool { return ended(process) })
			if err := json.Unmarshal([]byte(stdout.String()), &got); err != nil {
				t.Fatalf("call.mjs: %v\n%s%s", err, &stdout, process.Output())
			}
			return got
		}}
	}
}

func ended(p *redistest.Process) bool {
	select {
	case <-p.Exited():
		return true
	default:
		return false
	}
}

func mode(stream bool) string {
	if stream {
		return "stream"
	}
	return "plain"
}

func needNode(t *testing.T) string {
	t.Helper()
	program := redistest.Need(t, "node")
	// Looking at the script also keeps go test from reusing a result after it changes.
	for _, file := range []string{"call.mjs", filepath.Join("node_modules", ".package-lock.json")} {
		if _, err := os.Stat(file); err != nil {
			stop := t.Skipf
			if os.Getenv("CI") == "true" {
				stop = t.Fatalf
			}
			stop("the npm packages are not installed (run npm ci in test/clients): %v", err)
		}
	}
	return program
}
