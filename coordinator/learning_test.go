package coordinator_test

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/ratebudget/ratebudget/bucket"
	"github.com/ratebudget/ratebudget/coordinator"
	"github.com/ratebudget/ratebudget/decision"
)

// A provider is a token bucket of 50 requests a second, nearly empty at first.
type provider struct {
	sync.Mutex
	w        *world
	depth    float64 // 0 makes it a sliding window of a second
	headers  bool
	outsider float64 // the share that somebody else takes

	level              float64
	at                 time.Duration
	accepted, rejected calls
}

const providerRate = 50

func (p *provider) answer() decision.Response {
	p.Lock()
	defer p.Unlock()
	now, status := p.w.now(), 200
	p.level = min(p.depth, p.level+providerRate*(1-p.outsider)*(now-p.at).Seconds())
	if p.depth == 0 {
		p.level = float64(providerRate - len(p.accepted[max(0, len(p.accepted)-providerRate):].between(now-sec, now+1)))
	}
	if p.at = now; p.level < 1 {
		status, p.rejected = 429, append(p.rejected, call{at: now})
	} else {
		p.level, p.accepted = p.level-1, append(p.accepted, call{at: now})
	}
	if !p.headers {
		return response(status)
	}
	full := time.Duration((p.depth - float64(int(p.level))) / providerRate * float64(sec))
	return response(status, "X-Ratelimit-Limit-Requests", fmt.Sprint(p.depth),
		"X-Ratelimit-Remaining-Requests", fmt.Sprint(int(p.level)), "X-Ratelimit-Reset-Requests", full.Round(ms).String())
}

func (p *provider) serve(permit *coordinator.Permit) {
	answer := p.answer()
	if answer.Status == 200 {
		time.Sleep(150 * ms)
	}
	permit.Observe(p.w.t.Context(), answer)
}

func (p *provider) judge(from, to time.Duration, least float64) {
	p.w.t.Helper()
	p.Lock()
	defer p.Unlock()
	accepted, rejected := len(p.accepted.between(from, to)), len(p.rejected.between(from, to))
	within(p.w.t, "quota used", float64(accepted)/(providerRate*(1-p.outsider)*(to-from).Seconds()), least, 1.3)
	within(p.w.t, "rejections", rejected, 0, 3*accepted/1000)
}

func TestTheFleetFindsTheUpstreamsRealRate(t *testing.T) {
	for name, c := range map[string]struct {
		limits          []string
		depth, outsider float64
		headers         bool
		least           float64
	}{
		"from headers, with nothing configured": {nil, 3000, 0, true, 0.92},
		"from headers, beside an outsider":      {[]string{"3000 requests/min"}, 3000, 0.4, true, 0.92},
		"from 429s, with a limit far too high":  {[]string{"7500 requests/min"}, 3000, 0, false, 0.9},
		"from 429s of a shallow bucket":         {[]string{"7500 requests/min"}, 5, 0, false, 0.85},
		"from 429s of a sliding window":         {[]string{"125 requests/s"}, 0, 0, false, 0.85},
		"from 429s, with nothing configured":    {nil, 50, 0, false, 0.9},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			onRedis(t, func(t *testing.T, w *world) {
				p := &provider{w: w, depth: c.depth, headers: c.headers, outsider: c.outsider, level: 3}
				stop := w.saturate(w.fleet(3, limited(c.limits...)), 10, one, p.serve)
				time.Sleep(55 * sec)
				stop()
				p.judge(15*sec, 55*sec, c.least)
			})
		})
	}
}

func TestTheRateClimbsBackWhenAnOutsiderLeaves(t *testing.T) {
	t.Parallel()
	onRedis(t, func(t *testing.T, w *world) {
		p := &provider{w: w, depth: 3000, outsider: 0.3, level: 3}
		defer w.saturate(w.fleet(2, limited("6000 requests/min")), 15, one, p.serve)()
		time.Sleep(40 * sec)
		p.judge(15*sec, 40*sec, 0.9)
		p.Lock()
		p.outsider = 0
		p.Unlock()
		time.Sleep(75 * sec) // right after a throttle, climbing by two fifths takes 45 s
		p.judge(75*sec, 115*sec, 0.95)
	})
}

func window(limit, remaining, reset string) decision.Response {
	return response(200, "X-RateLimit-Limit", limit, "X-RateLimit-Remaining", remaining, "X-RateLimit-Reset", reset)
}

func TestALateAnswerAddsNoCapacity(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		b := w.declare(limited("1000 requests/h"))
		late := w.take(b, one)
		time.Sleep(sec)
		w.take(b, one).Observe(t.Context(), window("50", "0", "30"))
		time.Sleep(sec)
		late.Observe(t.Context(), window("50", "40", "29"))
		time.Sleep(ms)
		within(t, "come back in", w.refused(b, one, coordinator.ErrLimited), 28*sec, 31*sec)

		learned := w.status(b).Limits[1]
		is(t, "learned limit", fmt.Sprint(learned.Source, " ", learned.Used, "/", learned.Amount), "headers 50/50")
		w.take(b, one)
	})
}

func TestHeadersNeverRaiseAConfiguredLimit(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		b := w.declare(limited("2 requests/h"))
		for range 2 {
			w.take(b, one).Observe(t.Context(), window("5000", "4999", "30"))
		}
		w.refused(b, one, coordinator.ErrLimited)
	})
}

func TestLearnedLimitsArePerModelAndTakeRefunds(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		b := w.declare(coordinator.Spec{Name: "openai"})
		ask := func(model string) coordinator.Request {
			return coordinator.Request{Model: model, Cost: bucket.Cost{"tokens": 6000}}
		}
		quota := response(200, "X-Ratelimit-Limit-Tokens", "60000", "X-Ratelimit-Remaining-Tokens", "54000", "X-Ratelimit-Reset-Tokens", "6s")
		w.take(b, ask("a")).Observe(t.Context(), quota)
		time.Sleep(sec)
		permit := w.take(b, ask("a"))
		within(t, "come back in", w.refused(b, ask("a"), coordinator.ErrLimited), 6*sec, 7*sec)
		w.take(b, ask("b"))
		must(t, permit.Done(t.Context(), bucket.Cost{"tokens": 950}))
		w.take(b, ask("a"))
		within(t, "granted at", w.now(), 1900*ms, 2100*ms)
	})
}

func TestAnUnknownUpstreamIsApproachedGently(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		w.queue(w.declare(limited()), 200, one)()
		within(t, "calls in the first half second", len(w.made().between(0, 500*ms)), 1, 5)
		within(t, "time taken", w.now(), sec, 5*sec)
	})
}

func TestALearnedWindowRemembersCallsInFlight(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		b := w.declare(limited("10000 requests/h"))
		unmarked := w.take(b, one)
		w.take(b, one).Observe(t.Context(), window("100", "98", "50"))
		time.Sleep(sec)
		permits := make(chan *coordinator.Permit, 80)
		for range cap(permits) {
			go func() { permits <- w.take(b, one) }()
		}
		time.Sleep(sec)
		(<-permits).Observe(t.Context(), window("100", "97", "48"))
		unmarked.Observe(t.Context(), window("100", "99", "48"))
		time.Sleep(sec)
		within(t, "used", w.status(b).Limits[1].Used, 81, 82)
	})
}

func TestAHotBudgetStillCountsAgainstWhatItLearned(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		b := w.declare(limited("100000 requests/h"))
		w.observe(b, one, window("1000", "1000", "50"))
		for range 50 {
			w.take(b, one)
		}
		is(t, "used", w.status(b).Limits[1].Used, 50)
	})
}

func TestExtremeCostsLeaveTheBudgetUsable(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		b := w.declare(limited("100 tokens/min"))
		must(t, b.Record(t.Context(), tokens(bucket.MaxAmount)))
		w.refused(b, one, coordinator.ErrLimited)
		is(t, "used", w.status(b).Limits[0].Used, bucket.MaxAmount)
		_, err := b.Reset(t.Context())
		must(t, err)
		w.take(b, one)
	})
}
