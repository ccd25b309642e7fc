package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/ratebudget/ratebudget/config"
	"github.com/ratebudget/ratebudget/coordinator"
	"github.com/ratebudget/ratebudget/lua/redistest"
)

// binary is built once, without the race detector: the tests start it a thousand times.
var binary string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "ratebudget-test")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	binary = filepath.Join(dir, "ratebudget")
	if output, err := exec.Command("go", "build", "-buildvcs=false", "-o", binary, ".").CombinedOutput(); err != nil {
		panic(fmt.Sprintf("%v\n%s", err, output))
	}
	m.Run()
}

// onEachStore runs a test twice, with a function that gives the variables of a fresh store.
func onEachStore(t *testing.T, test func(*testing.T, func(testing.TB) []string)) {
	for _, store := range []string{"embedded", "redis"} {
		t.Run(store, func(t *testing.T) {
			t.Parallel()
			test(t, func(tb testing.TB) []string {
				home := tb.TempDir()
				env := []string{"STORE=" + store, "USER=ada", "HOME=" + home, "RATEBUDGET_STATE=" + filepath.Join(home, "state")}
				if store == "redis" {
					env = append(env, "RATEBUDGET_REDIS="+redistest.Start(tb).URL)
				}
				return env
			})
		})
	}
}

func TestTranscripts(t *testing.T) {
	t.Parallel()
	redistest.Need(t, "sh")
	onEachStore(t, func(t *testing.T, store func(testing.TB) []string) { play(t, "testdata/stores", store) })
}

// Some behaviour belongs to the embedded store, or needs no store.
func TestTranscriptsWithNoRedis(t *testing.T) {
	t.Parallel()
	play(t, "testdata/local", func(tb testing.TB) []string { return []string{"RATEBUDGET_STATE=" + tb.TempDir()} })
}

func play(t *testing.T, dir string, store func(testing.TB) []string) {
	testscript.Run(t, testscript.Params{
		Dir: dir,
		Setup: func(env *testscript.Env) error {
			tb := env.T().(testing.TB)
			upstream := httptest.NewServer(http.HandlerFunc(echo))
			env.Defer(upstream.Close)
			env.Vars = append(env.Vars, store(tb)...)
			env.Setenv("PATH", filepath.Dir(binary)+string(os.PathListSeparator)+env.Getenv("PATH"))
			env.Setenv("UPSTREAM", upstream.URL)
			env.Setenv("FREE", fmt.Sprintf("127.0.0.1:%d", redistest.FreePort(tb)))
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"ratebudget": func(ts *testscript.TestScript, _ bool, args []string) { expect(ts, 0, args) },
			"exits":      exits,
			"expand":     expand,
			"get":        get,
			"bury":       bury,
		},
	})
}

// echo is an upstream that wants the key "right-key", and quotes a wrong one as some providers do.
func echo(w http.ResponseWriter, r *http.Request) {
	if key := r.Header.Get("Authorization"); key != "Bearer right-key" {
		http.Error(w, "bad key: "+key, http.StatusUnauthorized)
		return
	}
	body, _ := io.ReadAll(r.Body)
	fmt.Fprintf(w, "%s %s %s %s", r.Method, r.URL.Path, r.Header.Get("Idempotency-Key"), body)
}

// exits CODE ratebudget ARGS... runs the program and checks its exit code.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	want, err := strconv.Atoi(args[0])
	ts.Check(err)
	expect(ts, want, args[2:])
}

func expect(ts *testscript.TestScript, want int, args []string) {
	got, err := 0, ts.Exec("ratebudget", args...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		got, err = exit.ExitCode(), nil
	}
	if ts.Check(err); got != want {
		ts.Fatalf("exit code %d, want %d", got, want)
	}
}

// expand FILE fills in the file's variables. $NOW is the time in seconds.
func expand(ts *testscript.TestScript, _ bool, args []string) {
	ts.Setenv("NOW", strconv.FormatInt(time.Now().Unix(), 10))
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(os.Expand(ts.ReadFile(args[0]), ts.Getenv)), 0o600))
}

// get URL prints the answer of a server that may still be starting.
func get(ts *testscript.TestScript, _ bool, args []string) {
	req, err := http.NewRequest(http.MethodGet, args[0], nil)
	ts.Check(err)
	req.Header.Set("Authorization", "Bearer right-key")
	resp, err := http.DefaultClient.Do(req)
	for end := time.Now().Add(time.Minute); err != nil && time.Now().Before(end); resp, err = http.DefaultClient.Do(req) {
		time.Sleep(10 * time.Millisecond)
	}
	ts.Check(err)
	defer resp.Body.Close()
	_, err = io.Copy(ts.Stdout(), resp.Body)
	ts.Check(err)
}

// bury BUDGET request|task TEXT VARIABLE has a paused budget give up on some
// work, and sets the variable to the dead letter's id.
func bury(ts *testscript.TestScript, _ bool, args []string) {
	c, err := config.Load(config.Options{File: ts.MkAbs(ts.Getenv("RATEBUDGET_CONFIG")), Redis: ts.Getenv("RATEBUDGET_REDIS")})
	ts.Check(err)
	c.State = ts.Getenv("RATEBUDGET_STATE")
	fleet, closeStore, err := c.Open(coordinator.Transient())
	ts.Check(err)
	defer func() { ts.Check(closeStore()) }()

	ctx, b, text := context.Background(), fleet.Budget(args[0]), args[2]
	if args[1] == "task" {
		task := coordinator.Task{Payload: []byte(text), IdempotencyKey: "once-" + text}
		if err := b.Do(ctx, task, func(context.Context, *coordinator.Permit) error { return nil }); !errors.As(err, new(*coordinator.LetterError)) {
			ts.Fatalf("the task was not stored: %v", err)
		}
	} else {
		req, err := http.NewRequest(http.MethodPost, ts.Getenv("UPSTREAM")+"/v1/jobs", strings.NewReader(text))
		ts.Check(err)
		req.Header.Set("Authorization", "Bearer first-key")
		req.Header.Set("Idempotency-Key", "once-"+text)
		if resp, err := b.Transport(nil).RoundTrip(req); err == nil { // a refusal, either way
			resp.Body.Close()
		}
	}
	for letter, err := range b.DeadLetters(ctx) {
		ts.Check(err)
		ts.Setenv(args[3], letter.ID)
		return
	}
	ts.Fatalf("nothing was stored")
}
