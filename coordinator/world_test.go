package coordinator_test

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ratebudget/ratebudget/bucket"
	"github.com/ratebudget/ratebudget/coordinator"
	"github.com/ratebudget/ratebudget/decision"
)

// A world is one store, the instances that share it, and the calls that they made.
type world struct {
	t       *testing.T
	start   time.Time
	connect func() redis.UniversalClient
	link    *link // nil on the embedded store

	mu    sync.Mutex
	calls calls
}

type call struct {
	at, waited time.Duration
	coordinator.Request
}

type calls []call

var one = coordinator.Request{}

func tokens(n int64) coordinator.Request { return coordinator.Request{Cost: bucket.Cost{"tokens": n}} }

func limited(limits ...string) coordinator.Spec {
	return coordinator.Spec{Name: "api", Limits: bucket.MustParse(limits...)}
}

func (w *world) now() time.Duration { return time.Since(w.start) }

func (w *world) instance(options ...coordinator.Option) *coordinator.Coordinator {
	rdb := w.connect()
	c := coordinator.New(rdb, options...)
	w.t.Cleanup(func() {
		_ = errors.Join(c.Close(), rdb.Close())
		time.Sleep(5 * time.Second) // lets the last timers run out
	})
	return c
}

func (w *world) declare(spec coordinator.Spec) *coordinator.Budget {
	w.t.Helper()
	b, err := w.instance().Declare(w.t.Context(), spec)
	must(w.t, err)
	return b
}

func (w *world) fleet(n int, spec coordinator.Spec) (fleet []*coordinator.Budget) {
	for range n {
		fleet = append(fleet, w.declare(spec))
	}
	return fleet
}

// acquire waits for a permit and notes its call.
func (w *world) acquire(ctx context.Context, b *coordinator.Budget, r coordinator.Request) (*coordinator.Permit, error) {
	asked := w.now()
	permit, err := b.Acquire(ctx, r)
	if err == nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.calls = append(w.calls, call{w.now(), w.now() - asked, r})
	}
	return permit, err
}

func (w *world) take(b *coordinator.Budget, r coordinator.Request) *coordinator.Permit {
	w.t.Helper()
	permit, err := w.acquire(w.t.Context(), b, r)
	must(w.t, err)
	return permit
}

// queue has n callers ask once each. The result waits for them all.
func (w *world) queue(b *coordinator.Budget, n int, r coordinator.Request) (wait func()) {
	var callers sync.WaitGroup
	for range n {
		callers.Go(func() {
			if permit, err := w.acquire(w.t.Context(), b, r); err != nil {
				w.t.Errorf("a caller failed: %v", err)
			} else if err := permit.Done(w.t.Context(), nil); err != nil {
				w.t.Error(err)
			}
		})
	}
	return callers.Wait
}

// saturate keeps n callers asking on each budget until the result is called.
func (w *world) saturate(fleet []*coordinator.Budget, n int, r coordinator.Request, use func(*coordinator.Permit)) (stop func()) {
	ctx, cancel := context.WithCancel(w.t.Context())
	var callers sync.WaitGroup
	for _, b := range slices.Repeat(fleet, n) {
		callers.Go(func() {
			for ctx.Err() == nil {
				permit, err := w.acquire(ctx, b, r)
				if err != nil {
					if ctx.Err() == nil {
						w.t.Errorf("a caller failed at %v: %v", w.now(), err)
					}
					return
				}
				if use != nil {
					use(permit)
				}
				_ = permit.Done(ctx, nil)
			}
		})
	}
	return func() {
		cancel()
		callers.Wait()
	}
}

func (w *world) made() calls {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.calls)
}

func (c calls) where(keep func(call) bool) calls {
	return slices.DeleteFunc(slices.Clone(c), func(c call) bool { return !keep(c) })
}

func (c calls) between(from, to time.Duration) calls {
	return c.where(func(c call) bool { return c.at >= from && c.at < to })
}

func (c calls) of(workflow string) calls {
	return c.where(func(c call) bool { return c.Workflow == workflow })
}

func (c calls) total(unit string) (sum int64) {
	for _, call := range c {
		sum += call.amount(unit)
	}
	return sum
}

func (c call) amount(unit string) int64 {
	if unit == bucket.Requests {
		return 1
	}
	return c.Cost[unit]
}

// peak is the most that any one period holds, both ends included.
func (c calls) peak(unit string, period time.Duration) (most int64) {
	var sum int64
	for first, last := 0, 0; last < len(c); last++ {
		for sum += c[last].amount(unit); c[last].at-c[first].at > period; first++ {
			sum -= c[first].amount(unit)
		}
		most = max(most, sum)
	}
	return most
}

func response(status int, header ...string) decision.Response {
	r := decision.Response{Status: status, Header: http.Header{}}
	for pair := range slices.Chunk(header, 2) {
		r.Header.Set(pair[0], pair[1])
	}
	return r
}

func retryAfter(seconds string) decision.Response { return response(429, "Retry-After", seconds) }

func (w *world) observe(b *coordinator.Budget, r coordinator.Request, response decision.Response) {
	w.t.Helper()
	_, err := b.Observe(w.t.Context(), r, response)
	must(w.t, err)
}

func (w *world) status(b *coordinator.Budget) coordinator.Status {
	w.t.Helper()
	status, err := b.Status(w.t.Context(), coordinator.Query{})
	must(w.t, err)
	return status
}

// refused checks that a request fails at once, for the given reason, and returns when to come back.
func (w *world) refused(b *coordinator.Budget, r coordinator.Request, why error) time.Duration {
	w.t.Helper()
	before := w.now()
	_, err := b.TryAcquire(w.t.Context(), r)
	refusal, ok := errors.AsType[*coordinator.WaitError](err)
	if !ok || !errors.Is(err, why) || w.now() != before {
		w.t.Fatalf("after %v got %v, want %v at once", w.now()-before, err, why)
	}
	return refusal.RetryAfter
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func within[T int | int64 | float64 | time.Duration](t *testing.T, what string, got, low, high T) {
	t.Helper()
	if got < low || got > high {
		t.Errorf("%s: got %v, want %v to %v", what, got, low, high)
	}
}

func is[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

const (
	ms  = time.Millisecond
	sec = time.Second
)
