package fleet_test

import (
	"math"
	"strconv"
	"testing"
	"time"

	"github.com/ratebudget/ratebudget/test/internal/rig"
	"github.com/ratebudget/ratebudget/test/internal/upstream"
)

// BenchmarkLongLine queues two minutes of calls at once, with default settings. All should succeed.
func BenchmarkLongLine(b *testing.B) {
	contest(b, scenario{
		api:    mock(upstream.Config{Quotas: []upstream.Quota{{Limit: 600, Period: time.Minute}}, Dialect: upstream.RetryAfter}),
		budget: rig.Budget{Limits: []string{"600 requests/min"}}, path: "/api/", available: 10,
		job: func(call rig.Call, _ arrivals) rig.Results { return burst(b, 1150, call).Wait() },
	}, ratebudget)
}

// BenchmarkInteractive makes calls behind 1,000 background ones of other processes. Its
// target is three grant intervals and 50 ms: 113 ms here.
func BenchmarkInteractive(b *testing.B) {
	api := upstream.Start(b, upstream.Config{})
	s := newSite(b, rig.Budget{URL: api.URL, Limits: []string{"50 requests/s"}})
	fleet := s.Fleet(processes)
	at := func(priority string) rig.Request {
		return rig.Request{Header: headers("Ratebudget-Priority", priority)}
	}
	background := rig.Load{Callers: 1010, Call: at("background").To(fleet[1:].URLs("/api/")...)}.Start(b)
	s.awaitLine(1000)
	results := rig.Load{Callers: 1, Each: 40, Think: 130 * time.Millisecond, Call: at("interactive").To(fleet[0].URL + "/api/")}.Start(b).Wait()
	noneFailed(b, append(background.Stop(), results...))
	figures(b, map[string]float64{
		"median-ms": 1000 * results.Percentile(50).Seconds(),
		"worst-ms":  1000 * results.Percentile(100).Seconds(),
	})
}

// BenchmarkWeights has two workflows in separate processes, and then one alone. Its
// target is a share of tokens within 5% of three quarters.
func BenchmarkWeights(b *testing.B) {
	const rate, shared, alone = 12_000, 6 * time.Second, 3 * time.Second
	api := upstream.Start(b, upstream.Config{})
	fleet := newSite(b, rig.Budget{URL: api.URL, Limits: []string{"36k tokens/3s"}, Settings: []string{weights}}).Fleet(processes)
	light := rig.Load{Callers: 50, Call: priced("light", lightCost).To(fleet[1:].URLs("/api/light")...)}.Start(b)
	start := time.Now().Add(time.Second)
	noneFailed(b, rig.Load{Callers: 10, Call: priced("heavy", heavyCost).To(fleet[0].URL + "/api/heavy")}.For(b, time.Second+shared))
	left := time.Now()
	time.Sleep(alone)
	noneFailed(b, light.Stop())
	figures(b, map[string]float64{
		"share-%":      100 * heavyShare(api.Log().Between(start, left)),
		"used-alone-%": used(api.Log().Between(left, left.Add(alone)), upstream.Requests, rate/lightCost, alone),
	})
}

// BenchmarkChangedLimit goes from 100 calls a second to 10 and to 200, timed from the
// command's start. Its target is a second for each.
func BenchmarkChangedLimit(b *testing.B) {
	api := upstream.Start(b, upstream.Config{})
	s := newSite(b, rig.Budget{URL: api.URL, Limits: []string{"100 requests/s"}})
	load := rig.Load{Callers: callers, Call: rig.Request{}.To(s.Fleet(processes).URLs("/api/")...)}.Start(b)
	time.Sleep(2 * time.Second)
	follow := func(limit int) float64 {
		asked := time.Now()
		s.command("set-limit", strconv.Itoa(limit))
		time.Sleep(4 * time.Second)
		return secondsToReach(api.Log(), asked, 0.9*float64(limit), float64(limit))
	}
	figures(b, map[string]float64{"down-s": follow(10), "up-s": follow(200)})
	noneFailed(b, load.Stop())
}

// secondsToReach is how long after from the first second began that had from least to most arrivals.
func secondsToReach(log upstream.Log, from time.Time, least, most float64) float64 {
	log = since(log, from)
	for _, a := range log {
		if n := float64(len(log.Between(a.Time, a.Time.Add(time.Second)))); least <= n && n <= most {
			return a.Time.Sub(from).Seconds()
		}
	}
	return math.Inf(1)
}
