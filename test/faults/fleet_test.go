//go:build unix

package faults

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/ratebudget/ratebudget/test/internal/rig"
	"github.com/ratebudget/ratebudget/test/internal/upstream"
)

const (
	callersEach = 2
	dailyQuota  = 10
	// hung is far above any wait in these short lines, however busy the machine.
	hung = 25 * time.Second
	// patient is a timeout for Redis under which a stall of the machine is no outage.
	patient = 3 * time.Second
)

// A size is how large a fleet is, and how long its faults last.
type size struct {
	workers int
	limit   int // requests a second
	lasts   time.Duration
	timeout time.Duration // Redis's read_timeout
}

var (
	light = size{workers: 4, limit: 16, lasts: 3 * time.Second, timeout: patient}
	full  = size{workers: 8, limit: 100, lasts: 10 * time.Second, timeout: time.Second}
)

func (s size) callers() int { return s.workers * callersEach }

// A fleet is serve processes that share three budgets. Callers want more of "api"
// than it has, and keep trying "paused", which its upstream has stopped for an
// hour, and "spent", whose daily quota is gone. No upstream enforces its limit,
// so that nothing hides an overshoot.
type fleet struct {
	size
	store

	tb      testing.TB
	rand    *rand.Rand
	host    *rig.Host
	members []*member
	client  *http.Client

	api, paused, spent *upstream.Server
	front              *httptest.Server // of all three, so that their connections can be closed
	load, probes       *rig.Running
	closed, began      time.Time // since when every worker knows of the pause, and the fault
}

// A member is a place in the fleet, which a new process can take over.
type member struct {
	atomic.Pointer[rig.Server]
	served atomic.Int64
	ended  bool // one of its processes was, so its callers may have seen errors
}

func startFleet(tb testing.TB, z size, s scenario) *fleet {
	f := &fleet{
		size: z, store: s.store(tb), tb: tb, rand: rand.New(rand.NewPCG(*seed, 0)),
		client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 8}},
		api:    upstream.Start(tb, s.api), spent: upstream.Start(tb, upstream.Config{}),
		paused: upstream.Start(tb, upstream.Config{Dialect: upstream.RetryAfter}),
	}
	mux := http.NewServeMux()
	mux.Handle("/", f.api)
	mux.Handle("/paused/", f.paused)
	mux.Handle("/spent/", f.spent)
	f.front = httptest.NewServer(mux)
	tb.Cleanup(f.front.Close)
	f.host = rig.NewHost(tb, rig.Config(withTimeout(f.url, z.timeout),
		rig.Budget{Name: "api", Preset: "openai", URL: f.front.URL, Limits: []string{
			fmt.Sprintf("%d requests/s", z.limit), "1M requests/day", "10M tokens/min per model",
		}},
		rig.Budget{Name: "paused", URL: f.front.URL + "/paused", Limits: []string{"100 requests/s"}},
		rig.Budget{Name: "spent", URL: f.front.URL + "/spent", Limits: []string{fmt.Sprintf("%d requests/day", dailyQuota)}},
	))
	for n := range z.workers {
		f.members = append(f.members, &member{})
		if s.prepare != nil {
			s.prepare(f, n)
		}
		f.serve(n)
	}
	f.closeBudgets()
	f.startLoad()
	rig.Eventually(tb, "every worker to have a share", func() bool {
		shares := f.status().Get("instances.#.share").Array()
		return len(shares) == z.workers && !slices.ContainsFunc(shares, func(share gjson.Result) bool {
			return share.Float() < 0.5/float64(z.workers)
		})
	})
	time.Sleep(time.Duration(f.rand.Int64N(int64(time.Second))))
	f.began = time.Now()
	return f
}

// serve starts a process for member n.
func (f *fleet) serve(n int) {
	var args []string
	if f.relays != nil {
		args = []string{"--redis", withTimeout(f.relays[n%len(f.relays)].URL, f.timeout)}
	}
	f.members[n].Store(f.host.Serve(args...))
}

// closeBudgets pauses one budget and spends another, and shows that to every worker.
func (f *fleet) closeBudgets() {
	f.paused.Shut(time.Hour)
	for path, want := range map[string]string{"/paused/": "paused", "/spent/": "limited"} {
		for _, m := range f.members {
			rig.Eventually(f.tb, "a refusal of "+path, func() bool {
				return refusal(rig.Request{Client: f.client}.Send(f.tb.Context(), m.Load().URL+path)) == want
			})
		}
	}
	f.closed = time.Now()
}

func (f *fleet) startLoad() {
	f.load = rig.Load{Callers: f.callers(), Call: f.call}.Start(f.tb)
	probe := impatient
	probe.Client = f.client
	f.probes = rig.Load{Callers: 2 * f.workers, Think: 700 * time.Millisecond, Call: func(ctx context.Context, caller int) error {
		return probe.Send(ctx, f.members[caller/2].Load().URL+[]string{"/paused/", "/spent/"}[caller%2])
	}}.Start(f.tb)
}

// call has braces in its names, which would choose another Cluster slot if they reached a key.
func (f *fleet) call(ctx context.Context, caller int) error {
	m := f.members[caller/callersEach]
	err := rig.Request{
		Body:   fmt.Sprintf(`{"model":"{model%d}","max_tokens":50,"messages":[{"role":"user","content":"Hello"}]}`, caller%2),
		Header: http.Header{"Ratebudget-Workflow": {fmt.Sprintf("}{team%d}", caller%2)}},
		Client: f.client,
	}.Send(ctx, m.Load().URL+"/api/v1/chat/completions")
	if err != nil {
		time.Sleep(100 * time.Millisecond) // a dead worker refuses at once
		return err
	}
	m.served.Add(1)
	return nil
}

// status is that of "api", from the first worker, which no fault ends or freezes.
func (f *fleet) status() gjson.Result {
	time.Sleep(200 * time.Millisecond) // it is asked for in loops
	return gjson.Parse(get(f.tb, f.members[0].Load().URL+"/-/v1/budgets/api"))
}

// victims picks half of the workers.
func (f *fleet) victims() []int {
	picked := f.rand.Perm(f.workers - 1)[:f.workers/2]
	for i := range picked {
		picked[i]++
	}
	return picked
}

// endure lets a fault last, and sees that the other workers still serve at its end.
func (f *fleet) endure(absent ...int) {
	time.Sleep(f.lasts)
	f.awaitService(absent...)
}

func (f *fleet) awaitService(absent ...int) {
	before := make([]int64, f.workers)
	for n, m := range f.members {
		before[n] = m.served.Load()
	}
	for n, m := range f.members {
		rig.Eventually(f.tb, fmt.Sprintf("worker %d to serve", n), func() bool {
			return slices.Contains(absent, n) || m.served.Load() > before[n]+callersEach
		})
	}
}

// awaitRecovery returns once every worker is back in the store and serves, and
// the rate is as high as a busy machine can be asked for.
func (f *fleet) awaitRecovery() {
	since := f.storeTime()
	rig.Eventually(f.tb, "every worker to be back in the store", func() bool {
		seen := f.status().Get("instances.#.seen_at").Array()
		return len(slices.DeleteFunc(seen, func(at gjson.Result) bool { return !at.Time().After(since) })) >= f.workers
	})
	back := time.Now()
	f.awaitService()
	rig.Eventually(f.tb, "the rate to come back", func() bool {
		return f.api.Log().Between(back, time.Now()).MaxIn(time.Second, upstream.Requests) >= f.limit/2
	})
}

func (f *fleet) storeTime() (now time.Time) {
	rig.Eventually(f.tb, "a status", func() bool {
		now = f.status().Get("time").Time()
		return !now.IsZero()
	})
	return now
}

// stop ends the load, and checks what holds under every fault. It returns the calls that failed.
func (f *fleet) stop() rig.Results {
	calls, probes := f.load.Stop(), f.probes.Stop()
	if longest := max(calls.Percentile(100), probes.Percentile(100)); longest > hung {
		f.tb.Errorf("a call hung for %v", longest)
	}
	if log := f.paused.Log().Between(f.closed, time.Now()); len(log) > 0 {
		f.tb.Errorf("%d calls broke the pause, the first %v after the fault began", len(log), log[0].Time.Sub(f.began))
	}
	if log := f.spent.Log(); len(log) > dailyQuota {
		f.tb.Errorf("%d calls on a quota of %d, the last %v after the fault began", len(log), dailyQuota, log[len(log)-1].Time.Sub(f.began))
	}
	return calls.Failed().Where(func(r rig.Result) bool {
		return r.Start.After(f.began) && !f.members[r.Caller/callersEach].ended
	})
}

// checkRate allows a multiple of the limit, and one burst: the 50 ms that a pace
// banks, and a call from each caller that was granted earlier and held up on its way.
func (f *fleet) checkRate(log upstream.Log, times int) {
	burst := f.limit/20 + f.callers()
	for _, seconds := range []int{1, 4} {
		most := times*seconds*f.limit + burst
		if n := log.MaxIn(time.Duration(seconds)*time.Second, upstream.Requests); n > most {
			f.tb.Errorf("the upstream saw %d calls in %d s, want at most %d", n, seconds, most)
		}
	}
}

// checkCount compares the store's count for the day with the upstream's. They
// can differ by the calls that were under way as the fault began and ended.
func (f *fleet) checkCount() {
	slack, arrived := 2*f.callers(), len(f.api.Log())
	counted := 0
	for end := time.Now().Add(hung); time.Now().Before(end); {
		counted = int(f.status().Get(`limits.#(limit%"*day*").used`).Int())
		if arrived-slack <= counted && counted <= arrived+slack {
			return
		}
	}
	f.tb.Errorf("the store counts %d calls today, and the upstream %d", counted, arrived)
}
