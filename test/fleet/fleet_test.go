// Package fleet_test runs real processes against upstreams that enforce their own
// quotas, and judges by what those received. The tests assert safety and order, so
// they hold on a busy machine; speed and throughput are in the benchmarks.
package fleet_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ratebudget/ratebudget/coordinator"
	"github.com/ratebudget/ratebudget/lua/redistest"
	"github.com/ratebudget/ratebudget/test/internal/rig"
	"github.com/ratebudget/ratebudget/test/internal/upstream"
)

// lateness is how long a granted call may take to arrive on a busy machine.
const lateness = time.Second

// patience keeps a Redis that is short of CPU from counting as down. Outages have their own tests.
const patience = "?read_timeout=10s"

// The paths of the model APIs, through a proxy.
const (
	chatPath     = "/api/v1/chat/completions"
	messagesPath = "/api/v1/messages"
)

func TestMain(m *testing.M) {
	// The tests mostly wait, so more can run than there are cores. -parallel overrides this.
	if err := flag.Set("test.parallel", "6"); err != nil {
		panic(err)
	}
	rig.Main(m)
}

// A site is a host whose one budget, "api", is in a Redis of its own.
type site struct {
	*rig.Host

	tb    testing.TB
	redis *redistest.Server
	relay *rig.Relay // nil unless the host reaches Redis through one
}

func newSite(tb testing.TB, budget rig.Budget) *site {
	tb.Helper()
	budget.Name = "api"
	server := redistest.Start(tb)
	return &site{Host: rig.NewHost(tb, rig.Config(server.URL+patience, budget)), tb: tb, redis: server}
}

func newRelayedSite(tb testing.TB, budget rig.Budget) *site {
	tb.Helper()
	budget.Name = "api"
	s := newSite(tb, budget)
	s.relay = rig.StartRelay(tb, s.redis)
	s.Configure(rig.Config(s.relay.URL+patience, budget))
	return s
}

// join makes this process a Go program of the fleet, which knows only the budget's name.
func (s *site) join() *coordinator.Budget {
	rdb := redis.NewClient(&redis.Options{Addr: s.redis.Addr, ReadTimeout: 10 * time.Second})
	c := coordinator.New(rdb, coordinator.WithName("go-program"), coordinator.WithTimeout(10*time.Second))
	s.tb.Cleanup(func() {
		c.Close()
		rdb.Close()
	})
	return c.Budget("api")
}

// command runs a ratebudget command that must succeed.
func (s *site) command(args ...string) string {
	s.tb.Helper()
	out := s.Run(args...)
	if out.Code != 0 {
		s.tb.Fatalf("ratebudget %s: exit %d: %s", strings.Join(args, " "), out.Code, out.Stderr)
	}
	return out.Stdout
}

func (s *site) status() (status coordinator.Status) {
	s.tb.Helper()
	must(s.tb, json.Unmarshal([]byte(s.command("status", "-b", "api")), &status))
	return status
}

// awaitLine returns once the fleet reports that many waiters.
func (s *site) awaitLine(n int) {
	s.tb.Helper()
	rig.Eventually(s.tb, fmt.Sprint(n, " callers to be waiting"), func() bool {
		time.Sleep(200 * time.Millisecond)
		return s.status().Waiting >= n
	})
}

// An arrivals is either kind of upstream.
type arrivals interface{ Log() upstream.Log }

func awaitArrivals(tb testing.TB, api arrivals, n int) {
	tb.Helper()
	rig.Eventually(tb, fmt.Sprint(n, " arrivals"), func() bool {
		time.Sleep(20 * time.Millisecond)
		return len(api.Log()) >= n
	})
}

// together takes turns among the calls, by caller.
func together(calls ...rig.Call) rig.Call {
	return func(ctx context.Context, caller int) error {
		return calls[caller%len(calls)](ctx, caller/len(calls))
	}
}

// burst starts n callers with one call each.
func burst(tb testing.TB, n int, call rig.Call) *rig.Running {
	return rig.Load{Callers: n, Each: 1, Call: call}.Start(tb)
}

// untilRefused calls one at a time until the proxy refuses, and returns how many succeeded.
func untilRefused(tb testing.TB, call rig.Call) int {
	tb.Helper()
	for n := range 1000 {
		if err := call(tb.Context(), n); err != nil {
			refusal(tb, err, coordinator.ErrLimited)
			return n
		}
	}
	tb.Fatal("no call was refused")
	return 0
}

func headers(pairs ...string) http.Header {
	h := http.Header{}
	for i := 0; i < len(pairs); i += 2 {
		h.Set(pairs[i], pairs[i+1])
	}
	return h
}

// priced is a request of a workflow, at a cost in tokens.
func priced(workflow string, tokens int) rig.Request {
	return rig.Request{Header: headers("Ratebudget-Workflow", workflow, "Ratebudget-Cost", "tokens="+strconv.Itoa(tokens))}
}

// prompt is a request that both the chat and the messages API take.
func prompt(model string, maxTokens int, header ...string) rig.Request {
	const body = `{"model":%q,"max_tokens":%d,"messages":[{"role":"user","content":"Hello"}]}`
	return rig.Request{Body: fmt.Sprintf(body, model, maxTokens), Header: headers(header...)}
}

func on(path string) func(upstream.Arrival) bool {
	return func(a upstream.Arrival) bool { return a.Path == path }
}

func since(log upstream.Log, from time.Time) upstream.Log {
	return log.Where(func(a upstream.Arrival) bool { return !a.Time.Before(from) })
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func within[T cmp.Ordered](tb testing.TB, what string, got, least, most T) {
	tb.Helper()
	if got < least || got > most {
		tb.Errorf("%s: %v, want from %v to %v", what, got, least, most)
	}
}

func exactly(tb testing.TB, what string, got, want int) {
	tb.Helper()
	if got != want {
		tb.Errorf("%s: %d, want %d", what, got, want)
	}
}

func noneFailed(tb testing.TB, results rig.Results) {
	tb.Helper()
	if failed := results.Failed(); len(failed) > 0 {
		tb.Errorf("%d of %d calls failed, the first with: %v", len(failed), len(results), failed[0].Err)
	}
}

// refusal checks that ratebudget gave up on a call for that reason, and returns when to come back.
func refusal(tb testing.TB, err, kind error) time.Duration {
	tb.Helper()
	answer, ok := errors.AsType[*rig.StatusError](err)
	if !ok {
		tb.Fatalf("the call ended with %v, want a refusal: %v", err, kind)
	}
	why := coordinator.Refusal(&http.Response{Header: answer.Header})
	if !errors.Is(why, kind) {
		tb.Fatalf("refused as %q, want %q: %v", why, kind, err)
	}
	if wait, ok := errors.AsType[*coordinator.WaitError](why); ok {
		return wait.RetryAfter
	}
	return 0
}
