package fleet_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/ratebudget/ratebudget/coordinator"
	"github.com/ratebudget/ratebudget/test/internal/rig"
	"github.com/ratebudget/ratebudget/test/internal/upstream"
)

func TestProxiesAndAGoProgramShareOneQuotaAndOnePause(t *testing.T) {
	t.Parallel()
	nginx := upstream.StartNginx(t, 100)
	s := newSite(t, rig.Budget{URL: nginx.URL, Limits: []string{"100 requests/s"}})
	fleet := s.Fleet(3)
	program := rig.Request{Client: &http.Client{Transport: s.join().Transport(nil)}}

	// However late they are, four calls and the pace's bank fit nginx's burst of ten.
	paths := []string{"/a", "/b", "/c", "/go"}
	calls := []rig.Call{program.To(nginx.URL + "/go")}
	for i, server := range fleet {
		calls = append(calls, rig.Request{}.To(server.URL+"/api"+paths[i]))
	}
	load := rig.Load{Callers: len(calls), Call: together(calls...)}.Start(t)
	awaitArrivals(t, nginx, 200)

	asked := time.Now()
	told := s.Pipe("HTTP/1.1 429 Too Many Requests\r\nRetry-After: 4\r\n\r\n", "observe")
	exactly(t, "observe's exit code", told.Code, 0)
	recorded, reset := time.Now(), asked.Add(4*time.Second)
	time.Sleep(time.Until(reset))
	for _, path := range paths {
		rig.Eventually(t, path+" to come back", func() bool { return len(since(nginx.Log(), reset).Where(on(path))) >= 25 })
	}
	noneFailed(t, load.Stop())

	log := nginx.Log()
	exactly(t, "calls that nginx refused", len(log.Rejected()), 0)
	exactly(t, "arrivals in the pause", len(log.Between(recorded.Add(lateness), reset)), 0)
	for _, path := range paths {
		within(t, path+": calls in flight as the pause began", len(log.Where(on(path)).Between(recorded, reset)), 0, 1)
	}
}

func TestTheEmbeddedStoreIsSharedAndSurvivesKill(t *testing.T) {
	t.Parallel()
	api := upstream.Start(t, upstream.Config{Quotas: []upstream.Quota{{Limit: 60, Period: time.Hour}}})
	config := rig.Config("", rig.Budget{Name: "api", URL: api.URL, Limits: []string{"60 requests/h"}})
	s := &site{Host: rig.NewHost(t, config), tb: t}
	urgent := rig.Request{Header: headers("Ratebudget-Priority", "interactive")}
	first := s.Fleet(3)
	noneFailed(t, burst(t, 30, urgent.To(first.URLs("/api/")...)).Wait())

	api.Throttle(4 * time.Second)
	impatient := rig.Request{Header: headers("Ratebudget-Max-Wait", "1")}
	refusal(t, impatient.Send(t.Context(), first[0].URL+"/api/"), coordinator.ErrThrottled)
	refusal(t, impatient.Send(t.Context(), first[1].URL+"/api/"), coordinator.ErrPaused)
	for _, server := range first {
		server.Kill()
	}

	results := burst(t, 40, urgent.To(s.Fleet(3).URLs("/api/")...)).Wait()
	log := api.Log()
	exactly(t, "arrivals", len(log), 60)
	exactly(t, "calls served after the kill", len(results.Succeeded()), 29)
	exactly(t, "refusals by the upstream", len(log.Rejected()), 1)
	within(t, "silence after the 429", log[31].Time.Sub(log[30].Time), 4*time.Second, time.Minute)
}

func TestKillingProxiesUnderLoadAddsNothingToTheEmbeddedQuota(t *testing.T) {
	t.Parallel()
	const limit, callers, kills = 400, 4, 3
	api := upstream.Start(t, upstream.Config{Latency: 20 * time.Millisecond})
	s := &site{Host: rig.NewHost(t, rig.Config("", rig.Budget{Name: "api", URL: api.URL, Limits: []string{"400 requests/h"}})), tb: t}
	urgent := rig.Request{Header: headers("Ratebudget-Priority", "interactive")}
	for range kills {
		fleet := s.Fleet(2)
		load := rig.Load{Callers: callers, Each: 25, Call: urgent.To(fleet.URLs("/api/")...)}.Start(t)
		awaitArrivals(t, api, len(api.Log())+30)
		fleet[0].Kill()
		fleet[1].Kill()
		load.Wait()
	}
	burst(t, limit, urgent.To(s.Serve().URL+"/api/")).Wait()
	// A call that was granted as its process died is paid for and never sent.
	within(t, "arrivals", len(api.Log()), limit-kills*callers, limit)
}

func TestAFleetThatStartsFromIdleNeverPassesAStrictWindow(t *testing.T) {
	t.Parallel()
	for _, limit := range []string{"40 requests/4s", "40 requests/4s rolling"} {
		t.Run(limit, func(t *testing.T) {
			t.Parallel()
			quotas := []upstream.Quota{
				{Algorithm: upstream.SlidingLog, Limit: 40, Period: 4*time.Second - lateness},
				{Algorithm: upstream.FixedWindow, Limit: 40, Period: 4*time.Second - lateness},
				{Algorithm: upstream.TokenBucket, Limit: 40, Period: 4*time.Second - lateness},
			}
			api := upstream.Start(t, upstream.Config{Quotas: quotas, Jitter: 30 * time.Millisecond})
			fleet := newSite(t, rig.Budget{URL: api.URL, Limits: []string{limit}}).Fleet(3)
			noneFailed(t, burst(t, 70, rig.Request{}.To(fleet.URLs("/api/")...)).Wait())
			exactly(t, "calls that the upstream refused", len(api.Log().Rejected()), 0)
		})
	}
}

func TestTheFleetFollowsAChangedLimitAndAnOldWorkerDoesNotUndoIt(t *testing.T) {
	t.Parallel()
	api := upstream.Start(t, upstream.Config{})
	s := newSite(t, rig.Budget{URL: api.URL, Limits: []string{"20 requests/s"}})
	load := rig.Load{Callers: 30, Call: rig.Request{}.To(s.Fleet(3).URLs("/api/")...)}.Start(t)
	awaitArrivals(t, api, 20)

	s.command("set-limit", "4")
	lowered := time.Now().Add(lateness)
	oldWorker := rig.Load{Callers: 5, Call: rig.Request{}.To(s.Serve().URL + "/api/")}.Start(t)
	time.Sleep(lateness + 3*time.Second)
	raised := time.Now()
	s.command("set-limit", "60")
	rig.Eventually(t, "the rate to pass the file's", func() bool { return since(api.Log(), raised).MaxIn(time.Second, upstream.Requests) > 40 })

	noneFailed(t, append(load.Stop(), oldWorker.Stop()...))
	within(t, "calls in 3 s at 4 a second", api.Log().Between(lowered, raised).MaxIn(3*time.Second, upstream.Requests), 1, 4*4)
}

func TestTheFleetLearnsALowerLimitFromHeadersBesideAnOutsider(t *testing.T) {
	t.Parallel()
	api := upstream.Start(t, upstream.Config{
		Dialect: upstream.OpenAI, Outsider: 0.3,
		Quotas: []upstream.Quota{{Algorithm: upstream.TokenBucket, Limit: 1800, Period: time.Minute, Spent: 1700}},
	})
	fleet := newSite(t, rig.Budget{Preset: "openai", URL: api.URL, Limits: []string{"3600 requests/min"}}).Fleet(3)
	noneFailed(t, rig.Load{Callers: 10, Each: 25, Call: prompt("gpt", 16).To(fleet.URLs(chatPath)...)}.Start(t).Wait())
	within(t, "429s for 250 calls", len(api.Log().Rejected()), 0, 4)
}
