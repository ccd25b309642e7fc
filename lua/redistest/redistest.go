// Package redistest starts the real servers that tests run against, each on a
// loopback port of its own, and ends them with the test.
package redistest

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
)

// Server is a Redis process that belongs to one test.
type Server struct {
	*Process

	Port int
	Addr string // 127.0.0.1:PORT
	URL  string // redis://127.0.0.1:PORT/0

	tb      testing.TB
	program string
	dir     string
	args    []string
}

// Start runs redis-server, or the program that RATEBUDGET_TEST_REDIS names,
// and returns once it accepts connections. It persists nothing unless args,
// such as "--appendonly", "yes", say so.
func Start(tb testing.TB, args ...string) *Server {
	tb.Helper()
	program := Need(tb, cmp.Or(os.Getenv("RATEBUDGET_TEST_REDIS"), "redis-server"))
	s := &Server{Port: FreePort(tb), tb: tb, program: program, dir: tb.TempDir(), args: args}
	s.Addr = "127.0.0.1:" + strconv.Itoa(s.Port)
	s.URL = "redis://" + s.Addr + "/0"
	s.start()
	return s
}

// Stop ends the server as a crash would.
func (s *Server) Stop() { s.Kill() }

// Restart stops the server if it is running and starts it again at the same
// address, with no data but what it had saved.
func (s *Server) Restart() {
	s.tb.Helper()
	s.Stop()
	s.start()
}

func (s *Server) start() {
	s.tb.Helper()
	// The settings are in a file because a Sentinel insists on one to rewrite.
	settings := "bind 127.0.0.1\nport " + strconv.Itoa(s.Port) + "\n"
	file := filepath.Join(s.dir, "redis.conf")
	if err := os.WriteFile(file, []byte(settings), 0o600); err != nil {
		s.tb.Fatal(err)
	}
	cmd := exec.Command(s.program, append([]string{file, "--save", ""}, s.args...)...)
	cmd.Dir = s.dir
	s.Process = Spawn(s.tb, cmd)
	s.AwaitOutput("Ready to accept connections", "+monitor master")
}
