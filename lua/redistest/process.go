package redistest

import (
	"bytes"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

const startTimeout = 30 * time.Second

// Need returns the path of a program. Where it is missing the test is skipped,
// or fails if CI=true.
func Need(tb testing.TB, program string) string {
	tb.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		if os.Getenv("CI") == "true" {
			tb.Fatalf("%s is not installed: %v", program, err)
		}
		tb.Skipf("%s is not installed", program)
	}
	return path
}

var portsTried sync.Map

// FreePort returns a loopback port that nothing listens on. It lies below the
// range that systems give to outgoing connections, so that none of those takes
// it while its server is down.
func FreePort(tb testing.TB) int {
	tb.Helper()
	for range 100 {
		port := 12000 + rand.IntN(20000)
		if _, tried := portsTried.LoadOrStore(port, true); tried {
			continue
		}
		l, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(port))
		if err == nil && l.Close() == nil {
			return port
		}
	}
	tb.Fatal("no free loopback port")
	return 0
}

// Process is a child that is killed when its test ends. On Linux it also dies
// with a test process that is killed or times out.
type Process struct {
	tb     testing.TB
	cmd    *exec.Cmd
	output output
	exited chan struct{}
}

// Spawn starts cmd, and collects whichever of its output streams are unset.
func Spawn(tb testing.TB, cmd *exec.Cmd) *Process {
	tb.Helper()
	p := &Process{tb: tb, cmd: cmd, exited: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = &p.output
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &p.output
	}
	cmd.SysProcAttr = dieWithParent()
	cmd.WaitDelay = time.Second // a grandchild may keep the pipes open

	started := make(chan error)
	go func() {
		defer close(p.exited)
		// To Linux the parent is the thread, so it has to outlive the child.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		started <- cmd.Start()
		_ = cmd.Wait() // Process.Wait reports the exit code
	}()
	if err := <-started; err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(p.Kill)
	return p
}

// Pid returns the process id.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Output returns what the process has written so far.
func (p *Process) Output() string { return p.output.String() }

// Exited is closed once the process has ended.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Wait returns the exit code once there is one: -1 after a fatal signal.
func (p *Process) Wait() int {
	<-p.exited
	return p.cmd.ProcessState.ExitCode()
}

// Kill is kill -9, and returns when the process is gone.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // it may have ended already
	<-p.exited
}

// Signal sends a signal to the running process.
func (p *Process) Signal(sig os.Signal) {
	p.tb.Helper()
	if err := p.cmd.Process.Signal(sig); err != nil {
		p.tb.Errorf("sending %v to %s: %v\n%s", sig, p.cmd.Path, err, p.Output())
	}
}

// Await returns once ready does, and fails the test with the process's output
// if it ends first or takes too long.
func (p *Process) Await(ready func() bool) {
	p.tb.Helper()
	timeout := time.After(startTimeout)
	for !ready() {
		select {
		case <-p.exited:
			if ready() {
				return
			}
			p.tb.Fatalf("%s ended with code %d:\n%s", p.cmd.Path, p.Wait(), p.Output())
		case <-timeout:
			p.tb.Fatalf("%s is not ready after %v:\n%s", p.cmd.Path, startTimeout, p.Output())
		case <-time.After(5 * time.Millisecond):
		}
	}
}

// AwaitOutput is Await for the process to write one of the texts.
func (p *Process) AwaitOutput(texts ...string) {
	p.tb.Helper()
	p.Await(func() bool {
		written := p.Output()
		return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(written, text) })
	})
}

// output is a buffer that can be read while the process writes to it.
type output struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (o *output) Write(b []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buf.Write(b)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buf.String()
}
