package speed

import (
	"bytes"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ratebudget/ratebudget/bucket"
	"github.com/ratebudget/ratebudget/config"
	"github.com/ratebudget/ratebudget/coordinator"
	"github.com/ratebudget/ratebudget/lua/redistest"
	"github.com/ratebudget/ratebudget/test/internal/rig"
)

const (
	window  = 5 * time.Hour
	fullLog = 10_000
)

// BenchmarkCommand is whole processes beside the least that a Python script takes.
func BenchmarkCommand(b *testing.B) {
	onEachStore(b, func(b *testing.B, start func(*testing.B) string) {
		b.Run("gate", func(b *testing.B) {
			racePython(b, command(usedHost(b, start(b), fullLog, 0), "", `"ok"`, "gate"))
		})
		b.Run("record", func(b *testing.B) {
			racePython(b, command(usedHost(b, start(b), fullLog, 0), "", `"api"`, "record", "1200"))
		})
	})
	b.Run("decide", func(b *testing.B) {
		racePython(b, command(rig.NewHost(b, ""), "Retry-After: 5\n", `"WAIT"`, "decide"))
	})
}

func racePython(b *testing.B, ours call) {
	python := redistest.Need(b, "/usr/bin/python3")
	race{callers: 1}.run(b,
		contestant{"ratebudget", ours},
		contestant{"python", func(_, _ int) error {
			_, err := exec.Command(python, "-c", "import json").Output()
			return err
		}},
	)
}

// BenchmarkListing times the commands that read, with that many events and dead
// letters. The larger log is ten times what a budget keeps.
func BenchmarkListing(b *testing.B) {
	onEachStore(b, func(b *testing.B, start func(*testing.B) string) {
		for _, size := range []int{10_000, 100_000} {
			b.Run(fmt.Sprint("entries=", size), func(b *testing.B) {
				host := usedHost(b, start(b), size, size)
				report(b, millis(b, command(host, "", `"limits"`, "status")), "ms/status")
				report(b, millis(b, command(host, "", `"import"`, "log")), "ms/log")
				report(b, millis(b, command(host, "", `"reason"`, "dead", "list")), "ms/dead-list")
			})
		}
	})
}

// millis is the median time of a call.
func millis(b *testing.B, c call) float64 {
	times := make([]float64, *rounds)
	for n := range times {
		start := time.Now()
		check(b, c(0, n))
		times[n] = micros(time.Since(start)) / 1000
	}
	return median(times)
}

// command runs the binary, which must exit 0 and print want.
func command(host *rig.Host, stdin, want string, args ...string) call {
	host.Command() // builds it, outside the timing
	return func(_, _ int) error {
		cmd := host.Command(args...)
		if stdin != "" {
			cmd.Stdin = strings.NewReader(stdin)
		}
		out, err := cmd.CombinedOutput()
		if err == nil && !bytes.Contains(out, []byte(want)) {
			err = fmt.Errorf("it did not print %s", want)
		}
		if err != nil {
			return fmt.Errorf("%v: %w: %.500s", args, err, out)
		}
		return nil
	}
}

// usedHost has a budget with calls all through its window, and that many events and dead letters.
func usedHost(b *testing.B, store string, events, letters int) *rig.Host {
	limits := []string{"100000 requests/5h", "1000M tokens/5h"}
	host := rig.NewHost(b, rig.Config(store, rig.Budget{Name: "api", URL: small().upstream(b), Limits: limits}))
	rdb := connectHost(b, host, store)
	defer rdb.Close()
	c := coordinator.New(rdb, coordinator.WithTimeout(patience))
	defer c.Close()
	budget, err := c.Declare(b.Context(), coordinator.Spec{Name: "api", Limits: bucket.MustParse(limits...)})
	check(b, err)
	fillWindow(b, budget, 50_000)
	fillLog(b, rdb, events)
	if letters > 0 {
		fillLetters(b, rdb, budget, letters)
	}

	logged := 0
	for _, err := range budget.Log(b.Context()) {
		check(b, err)
		logged++
	}
	dead, err := budget.CountDeadLetters(b.Context())
	check(b, err)
	if logged < events || dead != letters {
		b.Fatalf("the budget has %d events and %d dead letters, want %d and %d", logged, dead, events, letters)
	}
	return host
}

func connectHost(b *testing.B, host *rig.Host, store string) redis.UniversalClient {
	if store == "" {
		rdb, err := (&config.Config{State: host.State}).Connect()
		check(b, err)
		return rdb
	}
	options, err := redis.ParseURL(store)
	check(b, err)
	return redis.NewClient(options)
}

// fillWindow spreads calls over the last window, so that every slot of a rolling limit is in use.
func fillWindow(b *testing.B, budget *coordinator.Budget, calls int) {
	history, cost := coordinator.History{IDs: []string{"past"}}, bucket.Cost{"tokens": 1200}
	for i := range calls {
		at := time.Now().Add(-window / time.Duration(calls) * time.Duration(i))
		history.Calls = append(history.Calls, coordinator.PastCall{At: at, Cost: cost})
	}
	_, err := budget.Import(b.Context(), history)
	check(b, err)
}

// The log and the dead letters are filled with copies of one real entry, because
// the library would take minutes to make them all in the embedded store.
const keyPrefix = "ratebudget:{api}:"

func fillLog(b *testing.B, rdb redis.UniversalClient, n int) {
	last, err := rdb.XRevRangeN(b.Context(), keyPrefix+"log", "+", "-", 1).Result()
	check(b, err)
	repeat(b, rdb, n, `redis.call('XADD', KEYS[1], '*', 'event', ARGV[3])`, last[0].Values["event"].(string), keyPrefix+"log")
}

func fillLetters(b *testing.B, rdb redis.UniversalClient, budget *coordinator.Budget, n int) {
	tooLarge := coordinator.Request{Cost: bucket.Cost{"tokens": bucket.MaxAmount}}
	err := budget.Do(b.Context(), coordinator.Task{Request: tooLarge, Payload: []byte(prose(200))}, nil)
	stored, ok := errors.AsType[*coordinator.LetterError](err)
	if !ok {
		b.Fatal("no dead letter was stored: ", err)
	}
	letter, err := rdb.HGet(b.Context(), keyPrefix+"letters", "letter:"+stored.ID).Result()
	check(b, err)
	repeat(b, rdb, n-1, `redis.call('ZADD', KEYS[1], i, i)
		redis.call('HSET', KEYS[2], 'letter:' .. i, ARGV[3], 'body:' .. i, string.rep('x', 200))`,
		letter, keyPrefix+"dead", keyPrefix+"letters")
}

// repeat runs Lua in the store for i from 1 to n, with text as its third argument.
func repeat(b *testing.B, rdb redis.UniversalClient, n int, lua, text string, keys ...string) {
	const batch = 1000
	script := redis.NewScript("for i = tonumber(ARGV[1]), tonumber(ARGV[2]) do " + lua + " end return 1")
	for done := 0; done < n; done += batch {
		check(b, script.Run(b.Context(), rdb, keys, done+1, min(done+batch, n), text).Err())
	}
}
