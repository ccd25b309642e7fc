package fleet_test

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ratebudget/ratebudget/coordinator"
	"github.com/ratebudget/ratebudget/lua/redistest"
	"github.com/ratebudget/ratebudget/test/internal/rig"
	"github.com/ratebudget/ratebudget/test/internal/upstream"
)

func tooMany(body string, header ...string) *upstream.Reply {
	return &upstream.Reply{Status: http.StatusTooManyRequests, Header: headers(header...), Body: body}
}

func TestOneThrottleStopsEveryWaiterInEveryProcess(t *testing.T) {
	t.Parallel()
	for name, cut := range map[string]bool{"subscribed": false, "with the subscription cut": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			api := upstream.Start(t, upstream.Config{Dialect: upstream.RetryAfter})
			s := newRelayedSite(t, rig.Budget{URL: api.URL, Limits: []string{"50 requests/s"}})
			fleet := s.Fleet(4)
			if cut {
				s.relay.CutSubscriptions()
			}
			api.Throttle(5 * time.Second)
			s.command("pause", "30s")
			waiters := burst(t, 200, rig.Request{}.To(fleet.URLs("/api/early")...))
			s.awaitLine(200)
			s.command("resume")

			rig.Eventually(t, "the server's pause", func() bool { return s.status().PausedUntil != nil })
			late := burst(t, 10, rig.Request{}.To(append(fleet, s.Serve()).URLs("/api/late")...))
			noneFailed(t, append(waiters.Wait(), late.Wait()...))

			log := api.Log()
			throttled, reset := log[0].Time, log[0].Time.Add(5*time.Second)
			exactly(t, "arrivals in the pause", len(log.Between(throttled.Add(lateness), reset)), 0)
			exactly(t, "later calls in the pause", len(log.Where(on("/late")).Between(throttled, reset)), 0)
			exactly(t, "arrivals, with the one retry", len(log), 211)
		})
	}
}

func TestFiveHundredWaitersComeBackWithoutASecondThrottle(t *testing.T) {
	t.Parallel()
	api := upstream.Start(t, upstream.Config{
		Dialect: upstream.RetryAfter,
		Quotas:  []upstream.Quota{{Algorithm: upstream.TokenBucket, Limit: 100, Period: time.Second}},
	})
	urls := newSite(t, rig.Budget{URL: api.URL, Limits: []string{"100 requests/s"}}).Fleet(4).URLs("/api/")
	must(t, rig.Request{}.Send(t.Context(), urls[0]))
	shut := time.Now()
	reset := api.Shut(4 * time.Second)
	noneFailed(t, burst(t, 500, rig.Request{}.To(urls...)).Wait())

	log := since(api.Log(), shut)
	exactly(t, "arrivals in the pause", len(log.Between(log[0].Time.Add(lateness), reset)), 0)
	exactly(t, "429s after it", len(since(log, reset).Rejected()), 0)
}

func TestALongPauseIsExplainedSurvivesARestartAndCanBeLifted(t *testing.T) {
	t.Parallel()
	const sixDays = 6 * 24 * time.Hour
	api := upstream.Start(t, upstream.Config{Dialect: upstream.RetryAfter})
	s := newSite(t, rig.Budget{URL: api.URL, Limits: []string{"50 requests/s"}})
	first := s.Serve()
	api.Throttle(sixDays)
	wait := refusal(t, rig.Request{}.Send(t.Context(), first.URL+"/api/"), coordinator.ErrThrottled)
	within(t, "come back in", wait, sixDays-time.Minute, sixDays+time.Minute)
	pauses := s.status().Pauses
	if len(pauses) != 1 || !strings.HasSuffix(pauses[0].By, ":"+strconv.Itoa(first.Pid())) || !strings.Contains(pauses[0].Reason, "429") {
		t.Fatalf("status does not say that process %d was told 429: %+v", first.Pid(), pauses)
	}

	first.Kill()
	urls := s.Fleet(2).URLs("/api/")
	if until := s.status().Pauses[0].Until; !until.Equal(pauses[0].Until) {
		t.Errorf("a restart moved the pause's end from %v to %v", pauses[0].Until, until)
	}
	if err := (rig.Request{}).Send(t.Context(), urls[0]); err == nil {
		t.Fatal("a call went in the pause")
	}

	patient := burst(t, 6, rig.Request{Header: headers("Ratebudget-Max-Wait", "168h")}.To(urls...))
	s.command("resume")
	s.awaitLine(6)
	exactly(t, "arrivals before the pause was lifted by force", len(api.Log()), 1)
	s.command("resume", "--force")
	lifted := time.Now()
	noneFailed(t, patient.Wait())
	within(t, "time until the first waiter went", api.Log()[1].Time.Sub(lifted), -time.Minute, time.Second+lateness)
}

// waysToSayWait each word a wait as some provider does.
var waysToSayWait = map[string]func(time.Duration) *upstream.Reply{
	"seconds": func(d time.Duration) *upstream.Reply { return tooMany("", "Retry-After", fmt.Sprint(int(d.Seconds()))) },
	"fractions": func(d time.Duration) *upstream.Reply {
		return tooMany("", "Retry-After", fmt.Sprintf("%.2f", d.Seconds()+0.25))
	},
	"ms": func(d time.Duration) *upstream.Reply {
		return tooMany("", "Retry-After-Ms", fmt.Sprint(d.Milliseconds()))
	},
	"date": func(d time.Duration) *upstream.Reply {
		return tooMany("", "Retry-After", time.Now().Add(d+time.Second).UTC().Format(http.TimeFormat))
	},
	"epoch": func(d time.Duration) *upstream.Reply {
		return tooMany("", "X-RateLimit-Remaining", "0", "X-RateLimit-Reset", fmt.Sprint(time.Now().Add(d+time.Second).Unix()))
	},
	"duration": func(d time.Duration) *upstream.Reply { return tooMany("", "Retry-After", d.String()) },
	"body": func(d time.Duration) *upstream.Reply {
		return tooMany(fmt.Sprintf(`{"retry_after":%d}`, int(d.Seconds())))
	},
}

// refusingOnce is an upstream that answers its first call so.
func refusingOnce(t *testing.T, reply func() *upstream.Reply) *upstream.Server {
	return upstream.Start(t, upstream.Config{Script: func(n int, _ upstream.Arrival) *upstream.Reply {
		if n > 0 {
			return nil
		}
		return reply()
	}})
}

// serveEach starts n processes with a budget for each upstream.
func serveEach(t *testing.T, n int, apis map[string]*upstream.Server) rig.Fleet {
	var budgets []rig.Budget
	for name, api := range apis {
		budgets = append(budgets, rig.Budget{Name: name, URL: api.URL, Limits: []string{"50 requests/s"}})
	}
	return rig.NewHost(t, rig.Config(redistest.Start(t).URL+patience, budgets...)).Fleet(n)
}

func TestAShortWaitIsSatOutHoweverItIsWorded(t *testing.T) {
	t.Parallel()
	const wait = 3 * time.Second
	apis := map[string]*upstream.Server{
		"garbage": refusingOnce(t, func() *upstream.Reply { return tooMany("<html>", "Retry-After", "soon") }),
	}
	for name, say := range waysToSayWait {
		apis[name] = refusingOnce(t, func() *upstream.Reply { return say(wait) })
	}
	server := serveEach(t, 1, apis)[0]
	var urls []string
	for name := range apis {
		urls = append(urls, server.URL+"/"+name+"/")
	}
	noneFailed(t, burst(t, len(urls), rig.Request{}.To(urls...)).Wait())

	for name, api := range apis {
		least, log := wait, api.Log()
		if name == "garbage" {
			least = 100 * time.Millisecond
		}
		if exactly(t, name+": arrivals", len(log), 2); len(log) == 2 {
			within(t, name+": time until the retry", log[1].Time.Sub(log[0].Time), least, least+10*time.Second)
		}
	}
}

func TestALongWaitStopsTheFleetForAllOfItHoweverItIsWorded(t *testing.T) {
	t.Parallel()
	const wait = 20 * time.Hour
	apis := map[string]*upstream.Server{}
	for name, say := range waysToSayWait {
		apis[name] = refusingOnce(t, func() *upstream.Reply { return say(wait) })
	}
	fleet := serveEach(t, 2, apis)
	for name, api := range apis {
		t.Run(name, func(t *testing.T) {
			for i, kind := range []error{coordinator.ErrThrottled, coordinator.ErrPaused} {
				got := refusal(t, rig.Request{}.Send(t.Context(), fleet[i].URL+"/"+name+"/"), kind)
				within(t, "come back in", got, wait-time.Minute, wait+time.Minute)
			}
			exactly(t, "arrivals", len(api.Log()), 1)
		})
	}
}

func TestAThrottleStopsOneModelAndAnEmptyAccountOneKey(t *testing.T) {
	t.Parallel()
	var next atomic.Pointer[upstream.Reply]
	api := upstream.Start(t, upstream.Config{Script: func(int, upstream.Arrival) *upstream.Reply { return next.Swap(nil) }})
	budget := rig.Budget{Preset: "openai", URL: api.URL, Limits: []string{"50 requests/s"}, Settings: []string{"separate_keys: true"}}
	urls := newSite(t, budget).Fleet(2).URLs(chatPath)
	told, other := urls[0], urls[1]
	call := func(url, key, model string) error {
		return prompt(model, 16, "Authorization", "Bearer "+key).Send(t.Context(), url)
	}

	next.Store(tooMany(`{"error":{"message":"Rate limit reached for large","code":"rate_limit_exceeded"}}`, "Retry-After", "600"))
	refusal(t, call(told, "alice", "large"), coordinator.ErrThrottled)
	refusal(t, call(other, "alice", "large"), coordinator.ErrPaused)
	must(t, call(other, "alice", "small"))
	must(t, call(other, "bob", "large"))
	must(t, call(other, "bob", "small"))
	exactly(t, "arrivals after a model's throttle", len(api.Log()), 4)

	next.Store(tooMany(`{"error":{"message":"You exceeded your current quota","type":"insufficient_quota","code":"insufficient_quota"}}`))
	if err := call(told, "bob", "large"); err == nil || !strings.Contains(err.Error(), "insufficient_quota") {
		t.Errorf("the call that found the account empty ended with: %v", err)
	}
	refusal(t, call(other, "bob", "large"), coordinator.ErrExhausted)
	refusal(t, call(other, "bob", "small"), coordinator.ErrExhausted)
	must(t, call(other, "alice", "small"))
	exactly(t, "arrivals after an empty account too", len(api.Log()), 6)
}

func TestRetriesWaitOutThePauseAndSpendTheQuota(t *testing.T) {
	t.Parallel()
	const wait = 200 * time.Millisecond
	api := upstream.Start(t, upstream.Config{Script: func(n int, _ upstream.Arrival) *upstream.Reply {
		if n%2 == 1 {
			return nil
		}
		return waysToSayWait["ms"](wait)
	}})
	fleet := newSite(t, rig.Budget{URL: api.URL, Limits: []string{"16 requests/h"}}).Fleet(2)
	served := untilRefused(t, func(ctx context.Context, n int) error {
		return rig.Request{Body: strconv.Itoa(n)}.To(fleet.URLs("/api/")...)(ctx, n)
	})

	log := api.Log()
	exactly(t, "calls served", served, 8)
	exactly(t, "arrivals, retries included", len(log), 16)
	for i := 1; i < len(log); i += 2 {
		within(t, "time until a retry", log[i].Time.Sub(log[i-1].Time), wait, time.Minute)
		if log[i].Checksum != log[i-1].Checksum {
			t.Errorf("retry %d has another body", i/2)
		}
	}
}
