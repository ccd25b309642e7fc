package fleet_test

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-redis/redis_rate/v10"
	"github.com/hashicorp/go-retryablehttp"

	"github.com/ratebudget/ratebudget/lua/redistest"
	"github.com/ratebudget/ratebudget/test/internal/rig"
	"github.com/ratebudget/ratebudget/test/internal/upstream"
)

// The size of a benchmark's fleet.
const (
	processes = 6
	callers   = 10 * processes
)

// A scenario is one job against one upstream, as each contestant gets it.
type scenario struct {
	api     func(testing.TB) (url string, log arrivals)
	budget  rig.Budget // what ratebudget is told
	told    float64    // what redis_rate is told, in units a second
	cost    int        // of a call for redis_rate, if more than one
	path    string     // through the proxy
	request rig.Request
	job     func(rig.Call, arrivals) rig.Results

	// The quota's use is judged from warmUp to until, or to the job's end if that is zero.
	unit          upstream.Unit
	available     float64 // units a second
	warmUp, until time.Duration
	more          func(*testing.B, run) // further figures
}

func mock(config upstream.Config) func(testing.TB) (string, arrivals) {
	return func(tb testing.TB) (string, arrivals) {
		api := upstream.Start(tb, config)
		return api.URL, api
	}
}

// A contestant sets up a fleet, and returns how it calls and the Redis that it uses, if any.
type contestant struct {
	name  string
	start func(tb testing.TB, s scenario, url string) (rig.Call, *redistest.Server)
}

var ratebudget = contestant{"ratebudget", func(tb testing.TB, s scenario, url string) (rig.Call, *redistest.Server) {
	s.budget.URL = url
	site := newSite(tb, s.budget)
	return s.request.To(site.Fleet(processes).URLs(s.path)...), site.redis
}}

var unsubscribed = contestant{"ratebudget-unsubscribed", func(tb testing.TB, s scenario, url string) (rig.Call, *redistest.Server) {
	s.budget.URL = url
	site := newRelayedSite(tb, s.budget)
	fleet := site.Fleet(processes)
	site.relay.CutSubscriptions()
	return s.request.To(fleet.URLs(s.path)...), site.redis
}}

// The peers keep nothing in a process, so theirs are clients in this one, and save the proxy's hop.
var retries = contestant{"retries", func(_ testing.TB, s scenario, url string) (rig.Call, *redistest.Server) {
	return retrying(s, url, keepAlive()), nil
}}

// redisRate has ratebudget's headroom and bank, so that a strict window refuses neither.
var redisRate = contestant{"redis_rate", func(tb testing.TB, s scenario, url string) (rig.Call, *redistest.Server) {
	server, cost := redistest.Start(tb), max(s.cost, 1)
	limit := redis_rate.Limit{Rate: int(0.95 * s.told * 60), Period: time.Minute, Burst: max(cost, int(s.told/20))}
	return retrying(s, url, limited{redis_rate.NewLimiter(rig.Client(tb, server)), limit, cost, keepAlive()}), server
}}

func keepAlive() http.RoundTripper { return &http.Transport{MaxIdleConnsPerHost: 1024} }

// retrying obeys Retry-After, backs off with jitter without one, and does not give up.
func retrying(s scenario, url string, base http.RoundTripper) rig.Call {
	client := retryablehttp.NewClient()
	client.HTTPClient, client.Logger = &http.Client{Transport: base}, nil
	client.RetryMax, client.RetryWaitMin, client.RetryWaitMax = 1000, 250*time.Millisecond, time.Second
	client.Backoff = retryablehttp.RateLimitLinearJitterBackoff
	s.request.Client = client.StandardClient()
	return s.request.To(url + s.path[len("/api"):])
}

// limited puts every attempt through redis_rate, sleeping for as long as it says.
type limited struct {
	limiter *redis_rate.Limiter
	limit   redis_rate.Limit
	cost    int
	base    http.RoundTripper
}

func (l limited) RoundTrip(req *http.Request) (*http.Response, error) {
	for ctx := req.Context(); ; {
		verdict, err := l.limiter.AllowN(ctx, "api", l.limit, l.cost)
		if err != nil {
			return nil, err
		}
		if verdict.Allowed > 0 {
			return l.base.RoundTrip(req)
		}
		time.Sleep(verdict.RetryAfter)
	}
}

func timed(ctx context.Context, call rig.Call, caller int) rig.Result {
	r := rig.Result{Caller: caller, Start: time.Now()}
	r.Err = call(ctx, caller)
	r.Wait, r.Cut = time.Since(r.Start), r.Err != nil && ctx.Err() != nil
	return r
}

var errNotBegun = errors.New("time ran out before the call began")

// backlog has the fleet's callers work off n calls, for at most that long.
func backlog(n int, most time.Duration) func(rig.Call, arrivals) rig.Results {
	return func(call rig.Call, _ arrivals) rig.Results {
		ctx, cancel := context.WithTimeout(context.Background(), most)
		defer cancel()
		results := make(rig.Results, n)
		var taken atomic.Int64
		var fleet sync.WaitGroup
		for caller := range callers {
			fleet.Go(func() {
				for i := taken.Add(1) - 1; i < int64(n); i = taken.Add(1) - 1 {
					if results[i].Err = errNotBegun; ctx.Err() == nil {
						results[i] = timed(ctx, call, caller)
					}
				}
			})
		}
		fleet.Wait()
		return results
	}
}

// A run is how one contestant did.
type run struct {
	start, end  time.Time
	results     rig.Results
	log         upstream.Log
	scriptCalls int
}

// contest runs the contestants at once, each with an upstream and a Redis of its
// own, and reports each as a sub-benchmark.
func contest(b *testing.B, s scenario, contestants ...contestant) {
	rig.Binary(b) // built first, so that no bucket fills meanwhile
	runs := make([]run, len(contestants))
	var running sync.WaitGroup
	for i, c := range contestants {
		url, api := s.api(b)
		call, server := c.start(b, s, url)
		scriptCalls := func() int {
			if server == nil {
				return 0
			}
			return rig.ReadStats(b, rig.Client(b, server)).ScriptCalls
		}
		running.Go(func() {
			before, start := scriptCalls(), time.Now()
			results := s.job(call, api)
			runs[i] = run{start, time.Now(), results, api.Log(), scriptCalls() - before}
		})
	}
	running.Wait()
	for i, c := range contestants {
		b.Run(c.name, func(b *testing.B) { s.report(b, runs[i]) })
	}
}

// report gives a run's figures. Finish time is that of the whole job only if done-% is 100.
func (s scenario) report(b *testing.B, r run) {
	from, to := r.start.Add(s.warmUp), r.end
	if s.until > 0 {
		to = r.start.Add(s.until)
	}
	judged := r.log.Between(from, to)
	begun := r.results.Where(func(r rig.Result) bool { return !r.Start.IsZero() })
	warm := begun.Where(func(r rig.Result) bool { return !r.Start.Add(r.Wait).Before(from) })
	figures(b, map[string]float64{
		"used-%":       used(judged, s.unit, s.available, to.Sub(from)),
		"429s/1000":    1000 * ratio(len(judged.Rejected()), len(judged)),
		"429s-in-all":  float64(len(r.log.Rejected())),
		"done-%":       100 * ratio(len(r.results.Succeeded()), len(r.results)),
		"finish-s":     r.end.Sub(r.start).Seconds(),
		"p99-s":        warm.Percentile(99).Seconds(),
		"p99/median":   ratio(warm.Percentile(99), warm.Percentile(50)),
		"scripts/call": ratio(r.scriptCalls, len(r.log)),
	})
	if failed := begun.Failed(); len(failed) > 0 {
		b.Logf("%d calls failed, the first with: %v", len(failed), failed[0].Err)
	}
	if s.more != nil {
		s.more(b, r)
	}
}

// used is the percentage of a rate that the upstream accepted in that time.
func used(log upstream.Log, unit upstream.Unit, perSecond float64, d time.Duration) float64 {
	return 100 * float64(log.Accepted().Total(unit)) / (perSecond * d.Seconds())
}

func ratio[T ~int | ~int64](a, b T) float64 { return float64(a) / float64(max(b, 1)) }

func figures(b *testing.B, byUnit map[string]float64) {
	b.ReportMetric(0, "ns/op") // a scenario's own length says nothing
	for unit, n := range byUnit {
		b.ReportMetric(n, unit)
	}
}
