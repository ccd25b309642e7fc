package embedded

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"testing"
)

const (
	dirVariable   = "EMBEDDED_TEST_DIR"
	countVariable = "EMBEDDED_TEST_COUNT"
)

// TestMain makes the test binary a worker when asked: it spends, and prints each total once it is saved.
func TestMain(m *testing.M) {
	dir := os.Getenv(dirVariable)
	if dir == "" {
		os.Exit(m.Run())
	}
	c := must(Open(dir))
	for range must(strconv.Atoi(os.Getenv(countVariable))) {
		// Notes of this size make every few writes a rewrite.
		fmt.Println(must(spendOne(c, strings.Repeat("x", minRoom/5))))
	}
}

func worker(t testing.TB, dir string, count int) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), must(os.Executable()))
	cmd.Env = append(os.Environ(), dirVariable+"="+dir, countVariable+"="+strconv.Itoa(count), "GORACE=atexit_sleep_ms=0")
	cmd.Stderr = os.Stderr
	return cmd
}

func TestConcurrentProcessesLoseNoWrite(t *testing.T) {
	dir := t.TempDir()
	var wg sync.WaitGroup
	for range 200 {
		wg.Go(func() {
			if err := worker(t, dir, 2).Run(); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	equal(t, spent(t, open(t, dir)), 400)
}

func TestKilledProcessLeavesWholeOperations(t *testing.T) {
	dir := t.TempDir()
	survivor := open(t, dir)
	for round := range 25 {
		cmd := worker(t, dir, 1e9)
		out := bufio.NewReader(must(cmd.StdoutPipe()))
		check(t, cmd.Start())
		var printed string
		for range round + 1 {
			printed += must(out.ReadString('\n'))
		}
		check(t, cmd.Process.Kill())
		totals := strings.Fields(printed + string(must(io.ReadAll(out))))
		_ = cmd.Wait()

		confirmed, kept := must(strconv.Atoi(totals[len(totals)-1])), spent(t, open(t, dir))
		if kept != confirmed && kept != confirmed+1 {
			t.Fatalf("%d writes were confirmed and %d kept", confirmed, kept)
		}
		equal(t, must(spendOne(survivor, "")), kept+1)
	}
}
