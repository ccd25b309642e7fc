package coordinator_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ratebudget/ratebudget/coordinator"
	"github.com/ratebudget/ratebudget/lua"
	"github.com/ratebudget/ratebudget/lua/redistest"
)

var letterKeys = []string{"ratebudget:{api}:dead", "ratebudget:{api}:letters"}

func letterCount(t *testing.T, b *coordinator.Budget) int {
	t.Helper()
	n, err := b.CountDeadLetters(t.Context())
	must(t, err)
	return n
}

func letterSpec(preset string) coordinator.Spec {
	spec := transportSpec(preset, "100 requests/s")
	spec.DeadLetters = true
	return spec
}

// letterPause makes the budget give up on all work until the result is called.
func letterPause(t *testing.T, b *coordinator.Budget) (resume func()) {
	_, err := b.Pause(t.Context(), time.Hour)
	must(t, err)
	return func() {
		_, err := b.Resume(t.Context(), false)
		must(t, err)
	}
}

// letterOf stores a payload, under a pause.
func letterOf(t *testing.T, b *coordinator.Budget, payload string) string {
	t.Helper()
	err := b.Do(t.Context(), coordinator.Task{Payload: []byte(payload), IdempotencyKey: "key " + payload}, nil)
	stored, ok := errors.AsType[*coordinator.LetterError](err)
	if !ok {
		t.Fatalf("not stored: %v", err)
	}
	return stored.ID
}

func letterStore(w *world) redis.UniversalClient {
	rdb := w.connect()
	w.t.Cleanup(func() { _ = rdb.Close() })
	return rdb
}

func TestDeadLettersAreListedNewestFirstWhileTheyLeave(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		b := w.declare(letterSpec(""))
		letterPause(t, b)
		var ids, listed []string
		for i := range 70 {
			ids = append(ids, letterOf(t, b, strconv.Itoa(100+i)))
		}
		_, err := b.Reset(t.Context())
		must(t, err)
		is(t, "count", letterCount(t, b), 70)
		for l, err := range b.DeadLetters(t.Context()) {
			must(t, err)
			is(t, "payload", len(l.Payload), 0)
			is(t, "size", l.Size, 3)
			listed = append(listed, l.ID)
			must(t, b.DropDeadLetter(t.Context(), " "+strings.ToLower(l.ID)))
		}
		slices.Reverse(listed)
		is(t, "order", slices.Equal(listed, ids), true)
		is(t, "keys left", letterStore(w).Exists(t.Context(), letterKeys...).Val(), 0)
		_, err = b.DeadLetter(t.Context(), ids[0])
		is(t, "show", errors.Is(err, coordinator.ErrUnknownLetter), true)
		is(t, "drop", errors.Is(b.DropDeadLetter(t.Context(), ids[0]), coordinator.ErrUnknownLetter), true)
		is(t, "replay", errors.Is(b.Replay(t.Context(), ids[0], nil), coordinator.ErrUnknownLetter), true)
	})
}

func TestAFullQueueRefusesLoudlyAndTrimsNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		b, rdb := w.declare(letterSpec("")), letterStore(w)
		letterPause(t, b)
		first, _ := letterOf(t, b, strings.Repeat("x", 1000)), letterOf(t, b, "second")
		must(t, rdb.HSet(t.Context(), letterKeys[1], "bytes", 256<<20).Err())
		err := b.Do(t.Context(), coordinator.Task{Payload: []byte("third")}, nil)
		is(t, "why", errors.Is(err, coordinator.ErrQueueFull) && errors.Is(err, coordinator.ErrPaused), true)
		got := transportSend(t, b.Transport(transportServe(w, transportOK)), transportRequest(t, "GET /", ""))
		is(t, "id", got.Header.Get("Ratebudget-Dead-Letter"), "")
		is(t, "the body says so", strings.Contains(got.body, "queue is full"), true)
		is(t, "the error says so", strings.Contains(coordinator.Refusal(got.Response).Error(), "queue is full"), true)
		is(t, "count", letterCount(t, b), 2)
		must(t, b.DropDeadLetter(t.Context(), first))
		letterOf(t, b, "third")

		for _, put := range [][2]string{{"A", "ok"}, {"A", "ok"}, {"B", "full"}} {
			call := fmt.Sprintf(`{"id":%q,"most_letters":3,"most_bytes":1000000000}`, put[0])
			is(t, "put", rdb.Eval(t.Context(), lua.Source("letter_put"), letterKeys, call, "{}", "").Val(), any(put[1]))
		}
		is(t, "count", letterCount(t, b), 3)
	})
}

func TestLettersCountOnceWhenScriptsAreSentTwice(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		b := letterBudget(w, func(run func() *redis.Cmd) *redis.Cmd { run(); return run() })
		resume := letterPause(t, b)
		dropped, replayed := letterOf(t, b, "a"), letterOf(t, b, "b")
		is(t, "count", letterCount(t, b), 2)
		resume()
		must(t, b.DropDeadLetter(t.Context(), dropped))
		must(t, b.Replay(t.Context(), replayed, func(context.Context, *coordinator.Permit, coordinator.Letter) error { return nil }))
		is(t, "count", letterCount(t, b), 0)
	})
}

// A letterClient lets a test decide how each script on the letters is sent.
type letterClient struct {
	redis.UniversalClient
	send func(run func() *redis.Cmd) *redis.Cmd
}

func (c letterClient) EvalSha(ctx context.Context, sha string, keys []string, args ...any) *redis.Cmd {
	run := func() *redis.Cmd { return c.UniversalClient.EvalSha(ctx, sha, keys, args...) }
	if keys[0] == letterKeys[0] {
		return c.send(run)
	}
	return run()
}

func letterBudget(w *world, send func(run func() *redis.Cmd) *redis.Cmd) *coordinator.Budget {
	hooked := &world{t: w.t, connect: func() redis.UniversalClient { return letterClient{w.connect(), send} }}
	return hooked.declare(letterSpec(""))
}

func BenchmarkListDeadLetters(b *testing.B) {
	for _, size := range []int{10_000, 100_000} {
		b.Run(fmt.Sprint("50 of ", size), func(b *testing.B) {
			rdb := redis.NewClient(&redis.Options{Addr: redistest.Start(b).Addr, ReadTimeout: time.Minute})
			fill := rdb.Pipeline()
			for i := range size {
				fill.ZAdd(b.Context(), letterKeys[0], redis.Z{Score: float64(i), Member: i})
				fill.HSet(b.Context(), letterKeys[1], fmt.Sprint("letter:", i), `{"reason":"paused by ops","attempts":1,"size":100}`)
			}
			if _, err := fill.Exec(b.Context()); err != nil {
				b.Fatal(err)
			}
			budget := coordinator.New(rdb).Budget("api")
			for b.Loop() {
				n := 0
				for _, err := range budget.DeadLetters(b.Context()) {
					if n++; err != nil || n == 50 {
						break
					}
				}
				if n != 50 {
					b.Fatal("listed ", n)
				}
			}
		})
	}
}
