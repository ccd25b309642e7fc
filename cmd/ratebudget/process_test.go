//go:build unix

package main

import (
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/ratebudget/ratebudget/coordinator"
	"github.com/ratebudget/ratebudget/lua/redistest"
)

// A shell runs the program on the default plan of one store.
type shell struct {
	t   *testing.T
	env []string
}

func onEachShell(t *testing.T, test func(*testing.T, shell)) {
	t.Parallel()
	onEachStore(t, func(t *testing.T, store func(testing.TB) []string) {
		test(t, shell{t, append(store(t), "RATE_LIMIT_PLAN=max-5x", "PATH="+os.Getenv("PATH"))})
	})
}

func (s shell) command(args ...string) *exec.Cmd {
	cmd := exec.Command(binary, args...)
	cmd.Env = s.env
	return cmd
}

func (s shell) run(args ...string) []byte {
	s.t.Helper()
	output, err := s.command(args...).CombinedOutput()
	if err != nil {
		s.t.Errorf("%v: %v\n%s", args, err, output)
	}
	return output
}

func (s shell) start(args ...string) *redistest.Process {
	return redistest.Spawn(s.t, s.command(args...))
}

func (s shell) status() (status coordinator.Status) {
	s.t.Helper()
	if err := json.Unmarshal(s.run("status"), &status); err != nil {
		s.t.Fatal(err)
	}
	return status
}

func TestConcurrentRecordsLoseNone(t *testing.T) {
	onEachShell(t, func(t *testing.T, sh shell) {
		var all sync.WaitGroup
		for range 200 {
			all.Go(func() { sh.run("record", "10") })
		}
		all.Wait()
		if s := sh.status(); s.Requests != 200 || len(s.Usage) != 1 || s.Usage[0].Day["tokens"] != 2000 {
			t.Errorf("counted %d requests and %v, want 200 with 2000 tokens", s.Requests, s.Usage)
		}
	})
}

func TestRunPassesOnSignalsAndFreesItsPlace(t *testing.T) {
	redistest.Need(t, "sh")
	onEachShell(t, func(t *testing.T, sh shell) {
		sh.run("set-limit", "1 concurrent")
		for name, sig := range map[string]syscall.Signal{"INT": syscall.SIGINT, "TERM": syscall.SIGTERM, "USR1": syscall.SIGUSR1} {
			p := sh.start("run", "--max-wait", "0", "--", "sh", "-c", "trap 'exit 7' "+name+"; echo started; while :; do sleep 0.05; done")
			p.AwaitOutput("started")
			if code := sh.start("wait", "--max-wait", "0").Wait(); code != 75 {
				t.Errorf("wait exited %d while the one place was held, want 75", code)
			}
			if p.Signal(sig); p.Wait() != 7 {
				t.Errorf("after SIG%s run exited %d, want the command's 7\n%s", name, p.Wait(), p.Output())
			}
		}
		p := sh.start("run", "--", "sh", "-c", "echo started; exec sleep 60")
		p.AwaitOutput("started")
		if p.Signal(syscall.SIGTERM); p.Wait() != 143 {
			t.Errorf("run exited %d when SIGTERM ended its command, want 143", p.Wait())
		}
	})
}

func TestWaitersLeaveOnASignalAndGoOnAResume(t *testing.T) {
	redistest.Need(t, "echo")
	onEachShell(t, func(t *testing.T, sh shell) {
		sh.run("pause", "10")
		leaves, stays := sh.start("run", "--max-wait", "1h", "echo", "ran"), sh.start("wait", "--max-wait", "1h")
		stays.Await(func() bool { return sh.status().Waiting == 2 })
		if leaves.Signal(syscall.SIGINT); leaves.Wait() != 130 || strings.Contains(leaves.Output(), "ran") {
			t.Errorf("an interrupted run exited %d, want 130 and no command\n%s", leaves.Wait(), leaves.Output())
		}
		sh.run("resume")
		if code, spent := stays.Wait(), sh.status().Requests; code != 0 || spent != 1 {
			t.Errorf("wait exited %d and %d requests are spent, want 0 and 1\n%s", code, spent, stays.Output())
		}
	})
}

func TestFollowersSeeOtherProcesses(t *testing.T) {
	onEachShell(t, func(t *testing.T, sh shell) {
		log, watch := sh.start("log", "--follow"), sh.start("status", "--watch")
		watch.AwaitOutput(`"tier":"ok"`)
		sh.run("pause", "--reason", "first")
		watch.AwaitOutput(`"tier":"paused"`)
		log.AwaitOutput("first")
		sh.run("resume", "--reason", "second")
		log.AwaitOutput("second")
		for _, p := range []*redistest.Process{log, watch} {
			if p.Signal(syscall.SIGINT); p.Wait() != 0 {
				t.Errorf("exit code %d after Ctrl-C, want 0\n%s", p.Wait(), p.Output())
			}
		}
		if n := strings.Count(log.Output(), "\n"); n != 3 {
			t.Errorf("the log has %d lines, want create, pause and resume:\n%s", n, log.Output())
		}
	})
}
