package fleet_test

// Each benchmark is one run of a scenario, so they need -benchtime 1x:
//
//	go test -C test ./fleet -run '^$' -bench . -benchtime 1x -timeout 20m

import (
	"context"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/ratebudget/ratebudget/lua/redistest"
	"github.com/ratebudget/ratebudget/test/internal/rig"
	"github.com/ratebudget/ratebudget/test/internal/upstream"
)

// BenchmarkSaturated works off 1,200 calls at 80 a second. Its targets are no 429,
// 94% used, 3 scripts a call and a p99 within 1.5 times the median.
func BenchmarkSaturated(b *testing.B) {
	s := scenario{
		budget: rig.Budget{Limits: []string{"240 requests/3s"}}, told: 80, path: "/api/",
		job:       backlog(1200, 30*time.Second),
		available: 80, warmUp: 3 * time.Second, until: 12 * time.Second,
	}
	// The peers go after ratebudget, since the sleep loop is busy enough to disturb it.
	compare := func(b *testing.B) {
		contest(b, s, ratebudget)
		contest(b, s, retries, redisRate)
	}
	for _, algorithm := range []upstream.Algorithm{upstream.TokenBucket, upstream.FixedWindow, upstream.SlidingLog} {
		s.api = mock(upstream.Config{
			Quotas:  []upstream.Quota{{Algorithm: algorithm, Limit: 240, Period: 3 * time.Second}},
			Dialect: upstream.RetryAfter, Jitter: 10 * time.Millisecond,
		})
		b.Run(algorithm.String(), compare)
	}
	b.Run("subscription-cut", func(b *testing.B) { contest(b, s, unsubscribed) })
	s.api = func(tb testing.TB) (string, arrivals) {
		nginx := upstream.StartNginx(tb, 80)
		return nginx.URL, nginx
	}
	b.Run("nginx", compare)
}

// BenchmarkPause starts 40 calls a second under a limit of 100, and the upstream shuts
// for 4 s. Its targets are no arrival in the pause, at most 13 in any 100 ms after
// it, the first within 1.5 s, and every call done.
func BenchmarkPause(b *testing.B) {
	const calls, gap, shutAt, pause = 480, 25 * time.Millisecond, 120, 4 * time.Second
	contest(b, scenario{
		api: mock(upstream.Config{
			Quotas:  []upstream.Quota{{Algorithm: upstream.TokenBucket, Limit: 100, Period: time.Second}},
			Dialect: upstream.RetryAfter,
		}),
		budget: rig.Budget{Limits: []string{"100 requests/s"}}, told: 100, path: "/api/", available: 100,
		job: func(call rig.Call, api arrivals) rig.Results {
			results, start := make(rig.Results, calls), time.Now()
			var open sync.WaitGroup
			for i := range results {
				time.Sleep(time.Until(start.Add(time.Duration(i) * gap)))
				if i == shutAt {
					api.(*upstream.Server).Shut(pause)
				}
				open.Go(func() { results[i] = timed(context.Background(), call, i) })
			}
			open.Wait()
			return results
		},
		more: func(b *testing.B, r run) {
			throttled := r.log.Rejected()[0].Time
			reset := throttled.Add(pause)
			after := since(r.log, reset)
			figures(b, map[string]float64{
				"in-pause":     float64(len(r.log.Between(throttled.Add(50*time.Millisecond), reset))),
				"worst-100ms":  float64(after.MaxIn(100*time.Millisecond, upstream.Requests)),
				"first-call-s": after[0].Time.Sub(reset).Seconds(),
			})
		},
	}, ratebudget, retries, redisRate)
}

// learning is a job of 48 s at the available rate, against a nearly empty bucket.
func learning(config upstream.Config, unit upstream.Unit, perMinute, perCall int) scenario {
	config.Quotas = []upstream.Quota{{Algorithm: upstream.TokenBucket, Unit: unit, Limit: perMinute, Period: time.Minute, Spent: perMinute * 999 / 1000}}
	config.Latency, config.Jitter = 200*time.Millisecond, 10*time.Millisecond
	available := float64(perMinute) / 60 * (1 - config.Outsider)
	return scenario{
		api: mock(config), budget: rig.Budget{Preset: "openai"}, path: chatPath, request: prompt("large", 600),
		job:  backlog(int(48*available)/perCall, time.Minute),
		unit: unit, available: available, warmUp: 10 * time.Second, until: 45 * time.Second,
	}
}

// BenchmarkLearning has limits that are not what they seem. Its targets are 92% used
// with 1 refusal in 1,000 after 10 s and, with bare 429s, 90% and 3 after 15 s.
func BenchmarkLearning(b *testing.B) {
	b.Run("short-answers", func(b *testing.B) {
		s := learning(upstream.Config{
			Dialect: upstream.Anthropic,
			Usage:   func(upstream.Arrival) upstream.Usage { return upstream.Usage{Input: 20, Output: 50 + rand.N(101)} },
		}, upstream.OutputTokens, 300_000, 100)
		s.budget, s.path = rig.Budget{Preset: "anthropic", Limits: []string{"300k output_tokens/min"}}, messagesPath
		// redis_rate has no refund: it reserves max_tokens, or a mean that somebody has measured.
		s.told, s.cost = 5000, 600
		knowing := contestant{"redis_rate-told-the-mean", func(tb testing.TB, s scenario, url string) (rig.Call, *redistest.Server) {
			s.cost = 100
			return redisRate.start(tb, s, url)
		}}
		contest(b, s, ratebudget, retries, redisRate, knowing)
	})
	b.Run("outsider", func(b *testing.B) {
		s := learning(upstream.Config{Dialect: upstream.OpenAI, Outsider: 0.4}, upstream.Requests, 3000, 1)
		s.budget.Limits, s.told = []string{"3000 requests/min"}, 50
		contest(b, s, ratebudget, retries, redisRate)
	})
	b.Run("nothing-configured", func(b *testing.B) {
		s := learning(upstream.Config{Dialect: upstream.OpenAI}, upstream.Requests, 3000, 1)
		s.told = 125 // redis_rate needs some number
		contest(b, s, ratebudget, retries, redisRate)
	})
	b.Run("too-high-with-bare-429s", func(b *testing.B) {
		s := learning(upstream.Config{Dialect: upstream.Bare}, upstream.Requests, 3000, 1)
		s.budget.Limits, s.told, s.warmUp = []string{"7500 requests/min"}, 125, 15*time.Second
		contest(b, s, ratebudget, retries, redisRate)
	})
}

// BenchmarkCachedPrompts sends prompts that are 80% cached. Its targets are 90% used and no 429.
func BenchmarkCachedPrompts(b *testing.B) {
	for _, p := range cachingProviders {
		b.Run(p.preset, func(b *testing.B) {
			perCall := upstream.Arrival{Usage: cachedUsage(upstream.Arrival{})}.Cost(p.unit)
			contest(b, scenario{
				api: mock(upstream.Config{
					Quotas: []upstream.Quota{{Algorithm: upstream.TokenBucket, Unit: p.unit, Limit: 1_200_000, Period: time.Minute, Depth: 20_000}},
					Usage:  cachedUsage, Latency: 200 * time.Millisecond,
				}),
				budget: rig.Budget{Preset: p.preset, Limits: []string{"1.2M input_tokens/min"}}, path: p.path, request: cachedPrompt(),
				job:  backlog(12*20_000/perCall, 30*time.Second),
				unit: p.unit, available: 20_000, warmUp: 2 * time.Second, until: 12 * time.Second,
			}, ratebudget)
		})
	}
}

// BenchmarkOutsiderLeaves configures twice the real limit, of which another client takes
// 30% for the first 30 s. Its targets are under 20 refusals in 1,000, and a rate that recovers.
func BenchmarkOutsiderLeaves(b *testing.B) {
	const rate, warmUp, leaves, settled, end = 50, 15 * time.Second, 30 * time.Second, 55 * time.Second, 70 * time.Second
	s := scenario{budget: rig.Budget{Preset: "openai", Limits: []string{"6000 requests/min"}}, path: chatPath, request: prompt("large", 16)}
	dialects := []struct {
		name    string
		dialect upstream.Dialect
	}{{"headers", upstream.OpenAI}, {"bare-429s", upstream.Bare}}
	rig.Binary(b)
	runs := make([]run, len(dialects))
	var running sync.WaitGroup
	for i, d := range dialects {
		api := upstream.Start(b, upstream.Config{
			Quotas:  []upstream.Quota{{Algorithm: upstream.TokenBucket, Limit: 60 * rate, Period: time.Minute, Spent: 60*rate - 3}},
			Dialect: d.dialect, Outsider: 0.3, Latency: 200 * time.Millisecond,
		})
		call, _ := ratebudget.start(b, s, api.URL)
		running.Go(func() {
			start := time.Now()
			time.AfterFunc(leaves, func() { api.SetOutsider(0) })
			results := rig.Load{Callers: callers, Call: call}.For(b, end)
			runs[i] = run{start: start, results: results, log: api.Log()}
		})
	}
	running.Wait()
	for i, r := range runs {
		b.Run(dialects[i].name, func(b *testing.B) {
			during := func(from, to time.Duration) upstream.Log { return r.log.Between(r.start.Add(from), r.start.Add(to)) }
			figures(b, map[string]float64{
				"used-beside-%": used(during(warmUp, leaves), upstream.Requests, 0.7*rate, leaves-warmUp),
				"used-after-%":  used(during(settled, end), upstream.Requests, rate, end-settled),
				"recovery-s":    secondsToReach(r.log.Accepted(), r.start.Add(leaves), 0.9*rate, 2*rate),
				"429s/1000":     1000 * ratio(len(during(warmUp, end).Rejected()), len(during(warmUp, end))),
				"failed":        float64(len(r.results.Failed())),
			})
		})
	}
}
