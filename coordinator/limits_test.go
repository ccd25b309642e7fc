package coordinator_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/ratebudget/ratebudget/bucket"
	"github.com/ratebudget/ratebudget/coordinator"
)

func TestSaturatedFleetUsesTheQuotaAndNeverPassesIt(t *testing.T) {
	for limit, least := range map[string]int{"20 requests/s": 188, "40 requests/2s rolling": 196} {
		t.Run(limit, func(t *testing.T) {
			onBoth(t, func(t *testing.T, w *world) {
				stop := w.saturate(w.fleet(4, limited(limit)), 5, one, nil)
				time.Sleep(10 * sec)
				stop()
				l := bucket.MustParse(limit)[0]
				within(t, "calls in any period", w.made().peak("requests", l.Period+20*ms), 1, l.Amount)
				within(t, "calls", len(w.made()), least, 200)
			})
		})
	}
}

func TestAnIdleBudgetGrantsItsWholeLimitAndNoMore(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		for i, limit := range []string{"1000 tokens/min", "1000 tokens/5h", "10 tokens/s burst 1000", "1000 tokens/day resets 00:00 UTC"} {
			spec := limited(limit)
			spec.Name = fmt.Sprint("api", i)
			b := w.declare(spec)
			if _, err := b.Acquire(t.Context(), tokens(1001)); !errors.Is(err, coordinator.ErrTooLarge) {
				t.Errorf("%s: a cost above it got %v", limit, err)
			}
			w.take(b, tokens(1000))
			w.refused(b, tokens(1), coordinator.ErrLimited)
		}
		is(t, "time taken", w.now(), 0)
	})
}

func TestAHotBudgetCountsExactlyAndStopsAtOnce(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		fleet := w.fleet(2, limited("100000 requests/s", "100000 tokens/h"))
		call := func(i int) {
			must(t, w.take(fleet[i/20%2], tokens(10)).Done(t.Context(), bucket.Cost{"tokens": int64(5 + i%3*5)}))
			time.Sleep(ms / 2)
		}
		for i := range 300 {
			call(i)
		}
		is(t, "used", fmt.Sprint(w.status(fleet[1]).Limits[0].Used, w.status(fleet[1]).Limits[1].Used), "300 3000")
		_, err := fleet[1].Pause(t.Context(), sec)
		must(t, err)
		w.refused(fleet[0], one, coordinator.ErrPaused)

		time.Sleep(15 * sec)
		for i := range 9 {
			call(i)
		}
		_, err = fleet[1].SetLimit(t.Context(), bucket.MustParse("3095 tokens/h")[0])
		must(t, err)
		w.refused(fleet[0], coordinator.Request{Cost: bucket.Cost{"tokens": 6}, Priority: coordinator.Interactive}, coordinator.ErrLimited)
		w.refused(fleet[0], tokens(6), coordinator.ErrLimited)
	})
}

func TestAHotBudgetIsNotChargedTwiceForALostReply(t *testing.T) {
	t.Parallel()
	onRedis(t, func(t *testing.T, w *world) {
		b := w.declare(limited("1M tokens/h"))
		w.link.dropReplies.Store(3)
		for range 50 {
			must(t, w.take(b, tokens(10)).Done(t.Context(), bucket.Cost{"tokens": 7}))
		}
		w.link.dropReplies.Store(0)
		is(t, "a tab is open", w.link.do(t, "HEXISTS", "ratebudget:{api}:state", "tab").Val(), any(int64(1)))
		is(t, "used", w.status(b).Limits[0].Used, 350)
	})
}

func TestARefusedCallTakesNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		b := w.declare(limited("100 requests/h", "100 tokens/h"))
		w.take(b, tokens(90))
		for range 50 {
			w.refused(b, tokens(20), coordinator.ErrLimited)
		}
		is(t, "requests used", w.status(b).Requests, 1)
		w.take(b, tokens(5))
	})
}

func TestABurstLimitIsAPlainTokenBucket(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		w.queue(w.declare(limited("10 requests/s burst 30")), 50, one)()
		is(t, "calls at once", len(w.made().between(0, ms)), 30)
		within(t, "time taken", w.now(), 2*sec, 2*sec+10*ms)
	})
}

func TestACalendarLimitStartsAgainAtItsLocalTime(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		b := w.declare(limited("2 requests/day resets 16:01 America/Los_Angeles")) // fake time starts at 16:00 there
		permit := w.take(b, coordinator.Request{Cost: bucket.Cost{"requests": 2}})
		is(t, "come back in", w.refused(b, one, coordinator.ErrLimited), time.Minute)
		w.take(b, one)
		is(t, "granted at", w.now(), time.Minute)
		permit.Cancel(t.Context())
		is(t, "used after a refund from yesterday", w.status(b).Requests, 1)
	})
}

func TestSettlingCorrectsTheEstimateOnce(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		fleet := w.fleet(2, limited("1000 tokens/min rolling"))
		b, used := fleet[0], func() int64 { return w.status(fleet[0]).Limits[0].Used }
		var permits []*coordinator.Permit
		for range 5 {
			permits = append(permits, w.take(b, tokens(200)))
		}
		waiting := w.queue(fleet[1], 1, tokens(200))
		time.Sleep(3 * sec)
		must(t, permits[0].Done(t.Context(), bucket.Cost{"Tokens": 0}))
		waiting()
		within(t, "a refund lets the next in at", w.now(), 3*sec, 3*sec+300*ms)

		must(t, permits[0].Done(t.Context(), bucket.Cost{"tokens": 0}))
		if err := permits[1].Done(t.Context(), bucket.Cost{"tokens": -5}); !errors.Is(err, coordinator.ErrInvalid) {
			t.Errorf("a negative cost got %v", err)
		}
		is(t, "used after a second and a negative settlement", used(), 1000)
		must(t, permits[2].Done(t.Context(), bucket.Cost{"tokens": 500}))
		is(t, "used after an underestimate", used(), 1300)

		time.Sleep(62 * sec)
		w.take(b, tokens(700))
		must(t, permits[3].Done(t.Context(), bucket.Cost{"tokens": 0}))
		is(t, "used after a refund to a slot that has gone", used(), 700)
	})
}

func TestLaterGrantsWaitOffAnOvershoot(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		b := w.declare(limited("100 tokens/s"))
		must(t, b.Record(t.Context(), tokens(475)))
		w.take(b, one)
		within(t, "granted at", w.now(), 4900*ms, 5*sec)
	})
}

func TestUnevenCostsUseTheQuota(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		fleet := w.fleet(3, limited("1000 tokens/s"))
		stops := []func(){w.saturate(fleet[:1], 3, tokens(20), nil), w.saturate(fleet[1:2], 2, tokens(70), nil), w.saturate(fleet[2:], 1, tokens(150), nil)}
		time.Sleep(10 * sec)
		for _, stop := range stops {
			stop()
		}
		within(t, "tokens in any second", w.made().peak("tokens", sec), 1, 1000)
		within(t, "tokens", w.made().total("tokens"), 9000, 10000)
	})
}

func TestAConcurrentLimitHoldsAcrossInstances(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		var mu sync.Mutex
		open, most := 0, 0
		change := func(by int) {
			mu.Lock()
			defer mu.Unlock()
			open += by
			most = max(most, open)
		}
		stop := w.saturate(w.fleet(4, limited("5 concurrent")), 4, one, func(*coordinator.Permit) {
			change(1)
			time.Sleep(500 * ms)
			change(-1)
		})
		time.Sleep(5*sec - ms)
		stop()
		is(t, "most open", most, 5)
		within(t, "calls", len(w.made()), 45, 50)
	})
}

func TestALiveHolderKeepsItsLeaseAndASilentOneLosesIt(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		fleet := w.fleet(2, limited("1 concurrent"))
		permit := w.take(fleet[0], one)
		time.Sleep(75 * sec)
		w.refused(fleet[1], one, coordinator.ErrLimited)

		detached, err := permit.Detach(t.Context())
		must(t, err)
		time.Sleep(10 * sec)
		_, err = fleet[1].Renew(t.Context(), detached.ID)
		must(t, err)
		renewed := w.now()
		w.take(fleet[1], one)
		within(t, "the lease lapsed after", w.now()-renewed, 10*sec, 15*sec)
		if _, err := fleet[0].Attach(t.Context(), detached.ID); !errors.Is(err, coordinator.ErrUnknownPermit) {
			t.Errorf("attaching a lapsed permit got %v", err)
		}
	})
}

func TestAnyInstanceEndsADetachedPermitOnce(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		fleet := w.fleet(2, limited("1 concurrent", "100 tokens/h"))
		detached, err := w.take(fleet[0], tokens(80)).Detach(t.Context())
		must(t, err)
		permit, err := fleet[1].Attach(t.Context(), detached.ID)
		must(t, err)
		must(t, permit.Done(t.Context(), bucket.Cost{"tokens": 30}))
		if _, err := fleet[0].Attach(t.Context(), detached.ID); !errors.Is(err, coordinator.ErrUnknownPermit) {
			t.Errorf("a second attach got %v", err)
		}
		w.take(fleet[0], tokens(70))
	})
}

func TestScopedLimitsAreTakenWithTheWholeBudgets(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		b := w.declare(limited("6 requests/h", "2 requests/h per model", "3 requests/h per key", "1 requests/h for /v1/search*"))
		for _, step := range []struct {
			model, key string
			granted    bool
		}{
			{"a", "k1", true}, {"a", "k1", true}, {"a", "k2", false}, {"{b}\n", "k1", true}, {"c", "k1", false},
			{"/v1/search/x", "k2", true}, {"/v1/search/y", "k2", false}, {"c", "k2", true}, {"d", "k3", true}, {"e", "k4", false},
		} {
			_, err := b.TryAcquire(t.Context(), coordinator.Request{Model: step.model, Key: step.key})
			is(t, fmt.Sprintf("%q with %s granted (%v)", step.model, step.key, err), err == nil, step.granted)
		}
	})
}

func TestChangingALimitKeepsWhatWasSpent(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		fleet := w.fleet(2, limited("100 tokens/h"))
		set := func(limit string) {
			_, err := fleet[1].SetLimit(t.Context(), bucket.MustParse(limit)[0])
			must(t, err)
		}
		w.take(fleet[0], tokens(100))
		for range 10 {
			set("100 tokens/h")
		}
		w.refused(fleet[0], tokens(1), coordinator.ErrLimited)
		set("300 tokens/h")
		w.take(fleet[0], tokens(200))

		failed := make(chan error)
		go func() {
			_, err := fleet[0].Acquire(t.Context(), coordinator.Request{Cost: bucket.Cost{"tokens": 200}, MaxWait: 2 * time.Hour})
			failed <- err
		}()
		time.Sleep(sec)
		set("150 tokens/h")
		if err := <-failed; !errors.Is(err, coordinator.ErrTooLarge) || w.now() > 2*sec {
			t.Errorf("a waiter that no longer fits got %v at %v", err, w.now())
		}
	})
}

func TestARollingLimitKeepsItsCountWhenItsPeriodChanges(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		b := w.declare(limited("100 tokens/2min", "1000 tokens/day"))
		w.take(b, tokens(30))
		time.Sleep(time.Minute)
		w.take(b, tokens(40))
		longer := limited("100 tokens/3min", "1000 tokens/day")
		status, err := w.instance().Preview(t.Context(), longer, coordinator.Query{})
		must(t, err)
		is(t, "previewed use", fmt.Sprint(status.Limits[0].Used, status.Limits[1].Used), "70 70")
		b = w.declare(longer)
		within(t, "come back in", w.refused(b, tokens(31), coordinator.ErrLimited), 2*time.Minute, 122*sec)
	})
}

// A history checks each grant against the charges known at that moment.
type history struct {
	sync.Mutex
	charges []*call
	limit   int64
	paused  time.Duration
}

func (h *history) grant(t *testing.T, at time.Duration, cost int64) *call {
	h.Lock()
	defer h.Unlock()
	charge := &call{at: at, Request: tokens(cost)}
	h.charges = append(h.charges, charge)
	var known int64
	for _, c := range h.charges {
		if at-c.at <= 2*sec {
			known += c.Cost["tokens"]
		}
	}
	if known > h.limit || at < h.paused {
		t.Errorf("at %v a grant took the charges to %d of %d, with a pause until %v", at, known, h.limit, h.paused)
	}
	return charge
}

func (h *history) update(change func()) {
	h.Lock()
	defer h.Unlock()
	change()
}

func TestRandomHistoriesNeverPassTheLimit(t *testing.T) {
	for seed, mode := range []string{"paced", "rolling", "paced", "rolling"} {
		t.Run(fmt.Sprint(mode, seed), func(t *testing.T) {
			onBoth(t, func(t *testing.T, w *world) {
				limit := func(n int64) string { return fmt.Sprintf("%d tokens/2s %s", n, mode) }
				fleet, h := w.fleet(3, limited(limit(1000), "8 concurrent")), &history{limit: 1000}
				random := rand.New(rand.NewPCG(uint64(seed), 7))
				upTo := func(d time.Duration) time.Duration { return time.Duration(random.Int64N(int64(d))).Truncate(ms) }
				var callers sync.WaitGroup
				for range 150 {
					time.Sleep(upTo(200 * ms))
					b := fleet[random.IntN(3)]
					// Operators act between milliseconds, so that no grant ties with them.
					switch n := 300 + random.Int64N(1200); random.IntN(25) {
					case 0:
						time.Sleep(ms / 2)
						h.update(func() { h.limit = max(h.limit, n) })
						_, err := b.SetLimit(t.Context(), bucket.MustParse(limit(n))[0])
						must(t, err)
						time.Sleep(ms / 2)
						h.update(func() { h.limit = n })
					case 1:
						time.Sleep(ms / 2)
						until, err := b.Pause(t.Context(), upTo(sec)+ms)
						must(t, err)
						time.Sleep(ms / 2)
						h.update(func() { h.paused = until.Sub(w.start) })
					}
					estimate, actual, patience, lasts := 1+random.Int64N(300), random.Int64N(300), upTo(4*sec), upTo(3*sec)
					cancels := random.IntN(5) == 0
					callers.Go(func() {
						ctx, cancel := context.WithTimeout(t.Context(), patience)
						defer cancel()
						permit, err := b.Acquire(ctx, tokens(estimate))
						if err != nil {
							return
						}
						charge := h.grant(t, w.now(), estimate)
						time.Sleep(lasts)
						if cancels {
							h.update(func() { charge.Cost["tokens"] = 0 })
							permit.Cancel(t.Context())
							return
						}
						h.update(func() { charge.Cost["tokens"] = min(estimate, actual) })
						_ = permit.Done(t.Context(), bucket.Cost{"tokens": actual})
						time.Sleep(ms)
						h.update(func() { charge.Cost["tokens"] = actual })
					})
				}
				callers.Wait()
				within(t, "grants", len(h.charges), 20, 150)
				is(t, "leases left open", w.status(fleet[0]).Limits[1].Used, 0)
			})
		})
	}
}
