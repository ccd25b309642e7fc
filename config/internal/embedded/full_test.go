//go:build linux || darwin

package embedded

import (
	"errors"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"
)

const aloneVariable = "EMBEDDED_TEST_ALONE"

// withFullDisk runs f while no file can be written past its first kilobyte.
func withFullDisk(t *testing.T, f func()) {
	var usual syscall.Rlimit
	check(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &usual))
	check(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 1024, Max: usual.Max}))
	defer func() { check(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &usual)) }()
	f()
}

func TestFullDiskKeepsTheLastGoodState(t *testing.T) {
	// The limit binds a whole process, and in this one `go test` keeps a log file of its own.
	if os.Getenv(aloneVariable) == "" {
		cmd := exec.CommandContext(t.Context(), must(os.Executable()), "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), aloneVariable+"=1")
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		return
	}
	for name, size := range map[string]int{"append": 2000, "rewrite": 2 * minRoom} {
		t.Run(name, func(t *testing.T) {
			ctx, dir, text := t.Context(), t.TempDir(), strings.Repeat("x", size)
			c := open(t, dir)
			must(spendOne(c, ""))
			addEntries(t, c, 1, 10)

			var spendErr, logErr error
			withFullDisk(t, func() {
				_, spendErr = spendOne(c, text)
				logErr = c.XAdd(ctx, &redis.XAddArgs{Stream: logKey, Values: []any{"text", text}}).Err()
			})
			for _, err := range []error{spendErr, logErr} {
				mentions(t, err, dir)
				equal(t, errors.Is(err, syscall.EFBIG) && !isPermanent(err), true)
			}
			equal(t, len(folder(t, dir)), 4)
			for _, c := range []redis.UniversalClient{c, open(t, dir)} {
				equal(t, spent(t, c), 1)
				equal(t, len(must(c.XRange(ctx, logKey, "-", "+").Result())), 1)
			}
			equal(t, must(spendOne(c, "")), 2)
			equal(t, spent(t, open(t, dir)), 2)
		})
	}
}
