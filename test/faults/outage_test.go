//go:build unix

package faults

import (
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ratebudget/ratebudget/lua/redistest"
	"github.com/ratebudget/ratebudget/test/internal/rig"
	"github.com/ratebudget/ratebudget/test/internal/upstream"
)

var outages = map[string]struct{ begin, end func(*redistest.Server) }{
	"stopped": {(*redistest.Server).Stop, (*redistest.Server).Restart},
	"frozen":  {func(s *redistest.Server) { s.Freeze() }, func(s *redistest.Server) { s.Thaw() }},
}

func TestRefusingBudgetFailsPromptlyInAnOutage(t *testing.T) {
	t.Parallel()
	for name, outage := range outages {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := startPair(t, upstream.Config{}, "100 requests/s", "on_outage: refuse")
			p.join()
			outage.begin(p.redis)
			p.awaitRefusal(0, "unavailable")
			arrived, start := len(p.api.Log()), time.Now()

			const calls = 20
			for range calls {
				if err := p.send(rig.Request{}, 0); refusal(err) != "unavailable" {
					t.Fatalf("a call in the outage: %v", err)
				}
			}
			if took := time.Since(start); took > calls*time.Second/2 {
				t.Errorf("%d refusals took %v, as if each had waited for a timeout", calls, took)
			}
			if n := len(p.api.Log()) - arrived; n > 0 {
				t.Errorf("%d calls went out", n)
			}
			outage.end(p.redis)
			p.awaitService(0)
		})
	}
}

func TestCommandsFailPromptlyInAnOutage(t *testing.T) {
	t.Parallel()
	for name, outage := range outages {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := redistest.Start(t)
			host := rig.NewHost(t, rig.Config(server.URL, rig.Budget{Name: "api", URL: upstream.Start(t, upstream.Config{}).URL}))
			rig.Binary(t) // its building is not to be timed
			outage.begin(server)
			newcomer := "serve --listen " + strconv.Itoa(redistest.FreePort(t))
			start, running := time.Now(), map[*redistest.Process]int{}
			for command, code := range map[string]int{"gate": 2, "wait": 69, "record": 69, "status": 69, "pause": 69, "run -- true": 69, newcomer: 69} {
				running[redistest.Spawn(t, host.Command(strings.Fields(command)...))] = code
			}
			for process, want := range running {
				select {
				case <-process.Exited():
				case <-time.After(hung - time.Since(start)):
					t.Fatalf("a command hangs: %s", process.Output())
				}
				if code := process.Wait(); code != want || !strings.Contains(process.Output(), "store unavailable") {
					t.Errorf("want code %d and the cause, got %d: %s", want, code, process.Output())
				}
			}
		})
	}
}

func TestThrottleInAnOutageStopsItsWorkerAndLaterTheFleet(t *testing.T) {
	t.Parallel()
	for name, outage := range outages {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := startPair(t, upstream.Config{Dialect: upstream.RetryAfter}, "100 requests/s")
			p.join()
			outage.begin(p.redis)
			p.api.Throttle(time.Hour)
			if err := p.send(rig.Request{}, 0); refusal(err) != "throttled" {
				t.Fatalf("the throttled call: %v", err)
			}
			arrived := len(p.api.Log())
			for range 5 {
				if err := p.send(rig.Request{}, 0); refusal(err) != "paused" {
					t.Fatalf("a call after the throttle: %v", err)
				}
			}

			outage.end(p.redis)
			rig.Eventually(t, "the pause to be stored", func() bool {
				_ = p.send(impatient, 0) // the upstream is the judge
				return time.Until(p.status().Get("pausedUntil").Time()) > 50*time.Minute
			})
			if n := len(p.api.Log()) - arrived; n > 0 {
				t.Errorf("%d calls broke the pause", n)
			}
			p.awaitRefusal(1, "paused")
		})
	}
}

func TestOperatorsOrdersOutliveAnEmptyRestart(t *testing.T) {
	t.Parallel()
	p := startPair(t, upstream.Config{}, "100 requests/s")
	p.join()
	p.run("set-limit", "70 requests/s")
	p.run("pause", "1h")
	for n := range p.workers {
		p.awaitRefusal(n, "paused")
	}
	arrived := len(p.api.Log())

	p.redis.Restart()

	rig.Eventually(t, "idle workers to restore the budget", func() bool {
		s := p.status()
		return s.Get("limit").Int() == 70 && s.Get("restored_at").Time().Unix() > 0 && time.Until(s.Get("pausedUntil").Time()) > 50*time.Minute
	})
	p.awaitRefusal(0, "paused")
	if n := len(p.api.Log()) - arrived; n > 0 {
		t.Errorf("%d calls broke the pause", n)
	}
}

func TestWorkerThatMissedAnOrderDoesNotBringThePauseBack(t *testing.T) {
	t.Parallel()
	for _, order := range []string{"resume", "reset --yes"} {
		t.Run(order, func(t *testing.T) {
			t.Parallel()
			p := startPair(t, upstream.Config{}, "100 requests/s")
			p.join()
			p.run("pause", "1h")
			p.awaitRefusal(1, "paused")
			p.workers[1].Freeze()
			p.run(strings.Fields(order)...)
			p.awaitService(0)

			// The one with the old news is the first to find the store empty.
			p.workers[0].Freeze()
			p.redis.Restart()
			p.workers[1].Thaw()
			rig.Eventually(t, "the old pause to be restored", func() bool { return time.Until(p.status().Get("pausedUntil").Time()) > time.Minute })
			p.workers[0].Thaw()

			p.awaitService(0)
			p.awaitService(1)
		})
	}
}

func TestBudgetThatNobodyRemembersShowsAsNew(t *testing.T) {
	t.Parallel()
	p := startPair(t, upstream.Config{}, "100 requests/day")
	p.awaitService(0)
	for _, w := range p.workers {
		w.Kill()
	}
	lost := time.Now().Truncate(time.Millisecond)
	p.redis.Restart()

	p.host.Serve().AwaitOutput(`"msg":"create"`)

	if s := p.status(); s.Get("created_at").Time().Before(lost) || s.Get("restored_at").Value() != nil {
		t.Errorf("the status does not show a new budget: %s", s)
	}
	if log := p.run("log"); !strings.Contains(log, `"create"`) {
		t.Errorf("the log does not show a new budget: %s", log)
	}
}

func TestSkewedUpstreamGetsThePauseThatItAskedFor(t *testing.T) {
	t.Parallel()
	const asked = 2 * time.Second
	hints := map[string]func(time.Time) http.Header{
		"date": func(at time.Time) http.Header { return http.Header{"Retry-After": {at.UTC().Format(http.TimeFormat)}} },
		"epoch": func(at time.Time) http.Header {
			return http.Header{"X-Ratelimit-Remaining": {"0"}, "X-Ratelimit-Reset": {strconv.FormatInt(at.Unix(), 10)}}
		},
	}
	for name, hint := range hints {
		for _, skew := range []time.Duration{30 * time.Second, -30 * time.Second} {
			t.Run(name+" "+skew.String(), func(t *testing.T) {
				t.Parallel()
				p := startPair(t, upstream.Config{ClockSkew: skew, Script: func(n int, a upstream.Arrival) *upstream.Reply {
					if n > 0 {
						return nil
					}
					return &upstream.Reply{Status: http.StatusTooManyRequests, Header: hint(a.Time.Add(skew + asked))}
				}}, "100 requests/s", "default_delay: 1ms")
				check(t, p.send(rig.Request{}, 0))
				log := p.api.Log()
				if reset := log[0].Time.Add(asked).Truncate(time.Second); log[1].Time.Before(reset) || log[1].Time.Sub(reset) > hung {
					t.Errorf("the retry came %v after the reset", log[1].Time.Sub(reset))
				}
			})
		}
	}
}
