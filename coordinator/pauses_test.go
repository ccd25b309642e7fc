package coordinator_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/ratebudget/ratebudget/coordinator"
	"github.com/ratebudget/ratebudget/decision"
)

func TestOneThrottleStopsEveryoneAndTheyComeBackGently(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		fleet := w.fleet(4, limited("50 requests/s"))
		permit := w.take(fleet[0], one)
		var waits []func()
		for _, b := range fleet {
			waits = append(waits, w.queue(b, 50, one))
		}
		time.Sleep(105 * ms)
		is(t, "action", permit.Observe(t.Context(), retryAfter("5")).Action, decision.Wait)
		time.Sleep(2 * sec)
		waits = append(waits, w.queue(w.instance().Budget("api"), 1, one))
		for _, wait := range waits {
			wait()
		}
		after := w.made().between(106*ms, time.Hour)
		within(t, "first call", after[0].at, 5105*ms, 6200*ms)
		within(t, "calls in any 100 ms", after.peak("requests", 100*ms), 1, 7)
		within(t, "calls in the first second", len(after.between(5105*ms, 6105*ms)), 1, 25)
		within(t, "calls a second once the ramp is over", len(after.between(7200*ms, 8200*ms)), 46, 50)
	})
}

func TestABudgetWithNoPaceRampsUpToo(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		b := w.declare(limited("1000 requests/h"))
		w.observe(b, one, retryAfter("4"))
		w.queue(b, 100, one)()
		first := w.made()[0].at
		within(t, "calls in the first 100 ms", len(w.made().between(first, first+100*ms)), 1, 16)
		within(t, "finished at", w.now(), 4*sec, 6100*ms)
	})
}

func TestInstancesResumeAtTheirOwnTimes(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		fleet := w.fleet(8, limited("1000 requests/h"))
		w.observe(fleet[0], one, retryAfter("10"))
		times := map[time.Duration]bool{}
		for _, b := range fleet {
			after := w.refused(b, one, coordinator.ErrPaused)
			within(t, "come back in", after, 10*sec, 11*sec+5*ms)
			times[after] = true
		}
		within(t, "different times", len(times), 6, 8)
	})
}

func TestOverlappingPausesKeepTheLatestEnd(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		for i, c := range []struct {
			waits []string
			want  time.Duration
		}{{[]string{"1", "10"}, 10 * sec}, {[]string{"10", "1"}, 10 * sec}, {[]string{"2", "2", "2", "2", "2", "2"}, 2 * sec}} {
			spec := limited("1000 requests/h")
			spec.Name = fmt.Sprint("api", i)
			b := w.declare(spec)
			for _, wait := range c.waits {
				w.observe(b, one, retryAfter(wait))
			}
			within(t, fmt.Sprint(c.waits), time.Until(*w.status(b).PausedUntil), c.want, c.want+2*ms)
		}
	})
}

func TestABurstOfThrottlesIsOneStrike(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		b := w.declare(limited("1000 requests/h"))
		var permits []*coordinator.Permit
		for range 50 {
			permits = append(permits, w.take(b, one))
		}
		for _, permit := range permits {
			time.Sleep(40 * ms)
			permit.Observe(t.Context(), response(429))
		}
		backoff := w.status(b).Backoff
		is(t, "strikes", backoff.Consecutive, 1)
		within(t, "backoff", backoff.LastMS, 1, 1000)
	})
}

func TestAPauseHoldsWhenEveryMessageIsLost(t *testing.T) {
	t.Parallel()
	onRedis(t, func(t *testing.T, w *world) {
		w.link.deaf.Store(true)
		fleet := w.fleet(3, limited("50 requests/s"))
		defer w.saturate(fleet[1:], 5, one, nil)()
		time.Sleep(sec + ms/2)
		w.observe(fleet[0], one, retryAfter("3"))
		time.Sleep(5 * sec)
		is(t, "calls in the pause", len(w.made().between(sec+ms, 4*sec)), 0)
		within(t, "calls after it", len(w.made().between(4*sec, 6*sec)), 20, 100)
	})
}

func TestAPauseThatOutlastsTheCallerFailsItAtOnce(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		fleet := w.fleet(2, limited("1 requests/30s"))
		w.take(fleet[0], one)
		time.AfterFunc(sec, func() { w.observe(fleet[1], one, retryAfter("3600")) })
		_, err := fleet[0].Acquire(t.Context(), one)
		if refusal, ok := errors.AsType[*coordinator.WaitError](err); !ok || !errors.Is(err, coordinator.ErrPaused) || refusal.RetryAfter < 3599*sec {
			t.Errorf("a waiter got %v", err)
		}
		within(t, "it failed at", w.now(), sec, 1300*ms)

		ctx, cancel := context.WithTimeout(t.Context(), 2*sec)
		defer cancel()
		before := w.now()
		if _, err := fleet[1].Acquire(ctx, coordinator.Request{MaxWait: 2 * time.Hour}); !errors.Is(err, coordinator.ErrPaused) || w.now() != before {
			t.Errorf("a deadline of 2 s got %v after %v", err, w.now()-before)
		}
	})
}

func TestOnlyForceLiftsAServersPause(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		fleet := w.fleet(2, limited("10 requests/s"))
		w.observe(fleet[0], one, retryAfter("518400"))
		_, err := fleet[0].Pause(coordinator.WithAuthor(t.Context(), "ops", "vendor incident"), time.Hour)
		must(t, err)
		pauses := w.status(fleet[1]).Pauses
		is(t, "pauses", fmt.Sprint(pauses[0].Kind, pauses[1].Kind, pauses[1].By, pauses[1].Reason), "serveroperatoropsvendor incident")

		waiting := w.queue(fleet[1], 1, coordinator.Request{MaxWait: 7 * 24 * time.Hour})
		time.Sleep(5 * sec)
		resumed, err := fleet[0].Resume(t.Context(), false)
		must(t, err)
		is(t, "resumed", resumed, coordinator.Resumed{Lifted: 1, Kept: 1})
		time.Sleep(5 * sec)
		_, err = fleet[0].Resume(t.Context(), true)
		must(t, err)
		waiting()
		within(t, "woken at", w.now(), 10*sec, 11*sec)
		is(t, "tier in the ramp", w.status(fleet[0]).Tier, coordinator.TierCautious)
		time.Sleep(5 * sec)
		is(t, "tier after it", w.status(fleet[0]).Tier, coordinator.TierOK)
	})
}

func TestAVeryLongPauseLetsOneProbeGoADay(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		c := w.instance()
		b, err := c.Declare(t.Context(), limited("10 requests/s"))
		must(t, err)
		w.observe(b, one, retryAfter("518400"))
		must(t, c.Close())
		time.Sleep(24*time.Hour + sec)

		b = w.instance().Budget("api")
		probe := w.take(b, one)
		w.refused(b, one, coordinator.ErrPaused)
		must(t, probe.Done(t.Context(), nil))
		w.take(b, one)
	})
}

func TestAnOperatorsBackoffDoublesUntilACallIsRecorded(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		b := w.declare(limited("200 requests/5h"))
		pause := func() time.Duration {
			until, err := b.Pause(t.Context(), 0)
			must(t, err)
			return time.Until(until)
		}
		for _, most := range []time.Duration{sec, 2 * sec, 4 * sec} {
			length := pause()
			within(t, "backoff", length, most/2, most)
			is(t, "a pause during a pause", pause(), length)
			time.Sleep(length)
		}
		must(t, b.Record(t.Context(), one))
		within(t, "backoff after a record", pause(), sec/2, sec)
	})
}

func TestRepeatedThrottlesOpenTheBreakerUntilOneProbeSucceeds(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		fleet := w.fleet(3, limited("100 requests/s"))
		for i := range 5 {
			w.take(fleet[i%3], one).Observe(t.Context(), retryAfter("1"))
		}
		probe := func() (permit *coordinator.Permit) {
			_, err := fleet[0].Acquire(t.Context(), one)
			refusal, ok := errors.AsType[*coordinator.WaitError](err)
			if !ok || !errors.Is(err, coordinator.ErrBreakerOpen) {
				t.Fatalf("got %v, want an open breaker", err)
			}
			time.Sleep(refusal.RetryAfter)
			var callers sync.WaitGroup
			before := len(w.made())
			for i := range 30 {
				callers.Go(func() {
					if p, err := w.acquire(t.Context(), fleet[i%3], one); err == nil {
						permit = p
					}
				})
			}
			callers.Wait()
			is(t, "probes", len(w.made())-before, 1)
			return permit
		}
		probe().Observe(t.Context(), retryAfter("1"))
		permit := probe()
		permit.Observe(t.Context(), response(200))
		must(t, permit.Done(t.Context(), nil))
		w.queue(fleet[1], 5, one)()
		is(t, "strikes", w.status(fleet[0]).Backoff.Consecutive, 0)
	})
}

func TestASuccessBetweenThrottlesKeepsTheBreakerClosed(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		b := w.declare(limited("100 requests/s"))
		for range 8 {
			w.take(b, one).Observe(t.Context(), retryAfter("1"))
			must(t, w.take(b, one).Done(t.Context(), nil))
		}
		is(t, "pauses", len(w.status(b).Pauses), 0)
	})
}

func TestAThrottleStopsOnlyItsScope(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		spec := limited("1000 requests/h")
		spec.Preset, spec.SeparateKeys = "openai", true
		b := w.declare(spec)
		pair := func(key, model string) coordinator.Request { return coordinator.Request{Key: key, Model: model} }
		w.observe(b, pair("k1", "a"), retryAfter("30"))
		w.refused(b, pair("k1", "a"), coordinator.ErrPaused)
		w.take(b, pair("k1", "b"))
		w.take(b, pair("k2", "a"))

		broke := response(429)
		broke.Body = []byte(`{"error":{"type":"insufficient_quota"}}`)
		w.observe(b, pair("k2", "a"), broke)
		w.refused(b, pair("k2", "b"), coordinator.ErrExhausted)
		w.take(b, pair("k1", "b"))

		locked := response(429)
		locked.Body = []byte(`{"error":{"code":"lock_timeout"}}`)
		w.observe(b, pair("k1", "b"), locked)
		w.take(b, pair("k1", "b"))
		is(t, "time taken", w.now(), 0)

		time.Sleep(time.Minute)
		must(t, w.take(b, pair("k2", "b")).Done(t.Context(), nil))
		w.take(b, pair("k2", "a"))
	})
}
