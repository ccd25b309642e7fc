package coordinator_test

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ratebudget/ratebudget/bucket"
	"github.com/ratebudget/ratebudget/coordinator"
	"github.com/ratebudget/ratebudget/decision"
)

func TestAScriptThatIsSentTwiceTakesEffectOnce(t *testing.T) {
	t.Parallel()
	onRedis(t, func(t *testing.T, w *world) {
		b := w.declare(limited("1000 tokens/h", "2 concurrent"))
		held := w.take(b, tokens(0))
		time.Sleep(3 * sec)
		w.link.dropReplies.Store(2)
		for range 5 {
			must(t, w.take(b, tokens(100)).Done(t.Context(), bucket.Cost{"tokens": 40}))
			must(t, b.Record(t.Context(), tokens(7)))
		}
		w.link.dropReplies.Store(0)
		limits := w.status(b).Limits
		is(t, "tokens and leases", fmt.Sprint(limits[0].Used, limits[1].Used), "235 1")
		held.Cancel(t.Context())
	})
}

func TestTheFleetKeepsItsRateThroughAnOutage(t *testing.T) {
	for name, fault := range map[string]func(*link) *atomic.Bool{
		"refused": func(l *link) *atomic.Bool { return &l.down }, "frozen": func(l *link) *atomic.Bool { return &l.frozen },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			onRedis(t, func(t *testing.T, w *world) {
				fleet := w.fleet(4, limited("50 requests/s", "10000 requests/h"))
				stop := w.saturate(fleet, 5, one, nil)
				time.Sleep(8 * sec)
				var shares float64
				for _, instance := range w.status(fleet[0]).Instances {
					shares += instance.Share
				}
				within(t, "sum of shares", shares, 0.9, 1+1e-9)
				fault(w.link).Store(true)
				time.Sleep(10 * sec)
				fault(w.link).Store(false)
				time.Sleep(6 * sec)
				stop()
				time.Sleep(sec)
				within(t, "calls in the outage", len(w.made().between(8*sec, 18*sec)), 400, 500)
				within(t, "calls in any second", w.made().peak("requests", sec), 1, 50+4)
				within(t, "calls a second afterwards", len(w.made().between(21*sec, 23*sec)), 93, 100)
				is(t, "charged", w.status(fleet[0]).Limits[1].Used, int64(len(w.made())))
			})
		})
	}
}

func TestAnOutageKeepsPausesRemaindersAndLeases(t *testing.T) {
	t.Parallel()
	onRedis(t, func(t *testing.T, w *world) {
		b := w.declare(limited("100 tokens/h", "5 concurrent"))
		permit := w.take(b, tokens(60))
		w.observe(b, one, retryAfter("10"))
		w.link.down.Store(true)
		time.Sleep(5 * sec)
		must(t, permit.Done(t.Context(), nil))
		w.refused(b, one, coordinator.ErrPaused)

		permit = w.take(b, tokens(30))
		within(t, "granted at", w.now(), 10*sec, 11*sec+5*ms)
		w.refused(b, one, coordinator.ErrLimited) // it held one lease
		permit.Observe(t.Context(), retryAfter("20"))
		must(t, permit.Done(t.Context(), nil))
		w.refused(b, one, coordinator.ErrPaused)

		w.link.down.Store(false)
		time.Sleep(5 * sec)
		within(t, "pause told to the fleet", w.refused(w.instance().Budget("api"), one, coordinator.ErrPaused), 15*sec, 17*sec)
		time.Sleep(20 * sec)
		w.take(b, one)
		w.link.down.Store(true)
		time.Sleep(5 * sec)
		w.refused(b, tokens(11), coordinator.ErrLimited)
	})
}

func TestWithoutAShareAnOutageFailsAtOnce(t *testing.T) {
	t.Parallel()
	onRedis(t, func(t *testing.T, w *world) {
		strict := limited("10 requests/s")
		strict.Name, strict.OnOutage = "strict", coordinator.Refuse
		w.declare(limited("10 requests/s"))
		budgets := []*coordinator.Budget{w.declare(strict), w.instance(coordinator.Transient()).Budget("api")}
		for _, b := range budgets {
			w.take(b, one)
		}
		time.Sleep(3 * sec)
		w.link.down.Store(true)
		for _, b := range append(budgets, w.instance().Budget("api")) {
			if _, err := b.Acquire(t.Context(), one); !errors.Is(err, coordinator.ErrUnavailable) || w.now() != 3*sec {
				t.Errorf("got %v at %v", err, w.now())
			}
		}
		w.link.down.Store(false)
		time.Sleep(sec)
		w.take(budgets[0], one)
	})
}

func TestInstancesRestoreWhatTheStoreLost(t *testing.T) {
	for _, loss := range []string{"FLUSHALL", "DEL ratebudget:{api}:state", "DEL ratebudget:{api}:pauses", "DEL ratebudget:{api}:expiry"} {
		t.Run(loss, func(t *testing.T) {
			t.Parallel()
			onRedis(t, func(t *testing.T, w *world) {
				fleet := w.fleet(2, limited("100 tokens/h"))
				_, err := fleet[0].SetLimit(t.Context(), bucket.MustParse("90 tokens/h")[0])
				must(t, err)
				w.take(fleet[0], tokens(30))
				time.Sleep(time.Minute)
				w.take(fleet[1], tokens(40))
				w.observe(fleet[1], one, retryAfter("50"))
				var command []any
				for word := range strings.FieldsSeq(loss) {
					command = append(command, word)
				}
				w.link.do(t, command...)
				restarted := w.declare(limited("100 tokens/h"))
				time.Sleep(6 * sec)

				status := w.status(restarted)
				is(t, "limit and use", fmt.Sprint(status.Limits[0].Limit, " ", status.Limits[0].Used), "90 tokens/h 70")
				within(t, "come back in", w.refused(restarted, one, coordinator.ErrPaused), 44*sec, 47*sec)
			})
		})
	}
}

func TestRestoringNeverUndoesAReset(t *testing.T) {
	t.Parallel()
	onRedis(t, func(t *testing.T, w *world) {
		fleet := w.fleet(2, limited("100 tokens/h"))
		w.take(fleet[0], tokens(80))
		time.Sleep(3 * sec)
		_, err := fleet[1].Reset(t.Context())
		must(t, err)
		w.take(fleet[1], tokens(10))
		w.link.do(t, "FLUSHALL")
		w.status(fleet[0]) // it missed the reset, and restores first
		time.Sleep(10 * sec)
		status := w.status(fleet[1])
		is(t, "used", status.Limits[0].Used, 10)
		is(t, "marked as restored", status.RestoredAt != nil, true)
	})
}

func TestANewerFormatIsRefusedByName(t *testing.T) {
	t.Parallel()
	onRedis(t, func(t *testing.T, w *world) {
		b := w.declare(limited("10 requests/s"))
		w.link.do(t, "HSET", "ratebudget:{api}:state", "format", 2, "stamp", "newer")
		if _, err := b.Acquire(t.Context(), one); !errors.Is(err, coordinator.ErrUnavailable) || !strings.Contains(err.Error(), "format 2") {
			t.Errorf("got %v", err)
		}
	})
}

func TestIdleScopesExpire(t *testing.T) {
	t.Parallel()
	onRedis(t, func(t *testing.T, w *world) {
		b := w.declare(limited("10 requests/s per model", "100 requests/day"))
		for i := range 40 {
			w.take(b, coordinator.Request{Model: fmt.Sprint("model", i)})
		}
		is(t, "limits in use", len(w.status(b).Limits), 41)
		before := w.link.scripts.Load()
		time.Sleep(62 * time.Minute)
		within(t, "script calls a second while idle", float64(w.link.scripts.Load()-before)/(62*60), 0, 0.3)
		limits := w.status(b).Limits
		within(t, "limits in use an hour later", len(limits), 2, 2)
		is(t, "the daily count", limits[len(limits)-1].Used, 40)
	})
}

func TestAnInstanceThatWasLongSilentGetsItsShareBack(t *testing.T) {
	t.Parallel()
	onRedis(t, func(t *testing.T, w *world) {
		fleet := w.fleet(3, limited("10 requests/s per model"))
		time.Sleep(5 * sec)
		w.link.frozen.Store(true)
		time.Sleep(20 * sec)
		w.link.frozen.Store(false)
		w.take(fleet[0], coordinator.Request{Model: "new"})
		time.Sleep(20 * sec)
		var shares float64
		for _, instance := range w.status(fleet[0]).Instances {
			shares += instance.Share
		}
		within(t, "sum of shares", shares, 0.8, 1+1e-9)
	})
}

func TestTheStoreHearsOfAnOutageBeforeItGrantsAgain(t *testing.T) {
	t.Parallel()
	onRedis(t, func(t *testing.T, w *world) {
		b := w.declare(limited("100 requests/h"))
		w.take(b, one)
		time.Sleep(3 * sec)
		w.link.frozen.Store(true)
		time.AfterFunc(5*sec, func() { w.link.frozen.Store(false) })
		var callers sync.WaitGroup
		for range 190 {
			callers.Go(func() { _, _ = w.acquire(t.Context(), b, one) })
		}
		callers.Wait()
		is(t, "calls", len(w.made()), 98)
	})
}

func TestAThrottleThatAnOutageHeldUpKeepsItsEnd(t *testing.T) {
	t.Parallel()
	onRedis(t, func(t *testing.T, w *world) {
		b := w.declare(limited("10 requests/s"))
		permit := w.take(b, one)
		time.Sleep(3 * sec)
		w.link.down.Store(true)
		permit.Observe(t.Context(), retryAfter("30"))
		time.Sleep(20 * sec)
		w.link.down.Store(false)
		w.take(b, one)
		within(t, "granted at", w.now(), 33*sec, 35*sec+10*ms)
	})
}

func TestAScopeThatAnInstanceNeverSawIsNotTakenForUnspent(t *testing.T) {
	t.Parallel()
	onRedis(t, func(t *testing.T, w *world) {
		fleet := w.fleet(2, limited("100 tokens/h per model"))
		r := coordinator.Request{Model: "m", Cost: bucket.Cost{"tokens": 100}}
		w.take(fleet[0], r)
		time.Sleep(10 * sec)
		w.link.down.Store(true)
		r.Cost["tokens"] = 1
		w.refused(fleet[1], r, coordinator.ErrLimited)
	})
}

func TestARefundResentAfterALongSilenceIsNotRepeated(t *testing.T) {
	for _, silence := range []time.Duration{20 * sec, 5 * time.Minute} {
		t.Run(silence.String(), func(t *testing.T) {
			t.Parallel()
			onRedis(t, func(t *testing.T, w *world) {
				b, other := w.declare(limited("1000 tokens/h")), w.instance(coordinator.Transient()).Budget("api")
				must(t, w.take(b, tokens(1)).Done(t.Context(), bucket.Cost{"tokens": 0}))
				permit := w.take(b, tokens(500))
				time.Sleep(3 * sec)
				w.link.dropReplies.Store(1)
				must(t, permit.Done(t.Context(), bucket.Cost{"tokens": 400}))
				w.link.dropReplies.Store(0)
				// Between two of the instance's tries, somebody else gets through and sweeps.
				for _, d := range []time.Duration{silence/2 + 10*ms, silence / 2} {
					w.link.down.Store(true)
					time.Sleep(d)
					w.link.down.Store(false)
					must(t, other.Record(t.Context(), one))
				}
				time.Sleep(3 * sec)
				most := int64(400)
				if silence > 2*time.Minute {
					most = 500 // the instance puts back what it last saw
				}
				within(t, "used", w.status(other).Limits[0].Used, 400, most)
			})
		})
	}
}

func TestAReplicaThatIsBehindIsBroughtUpToDate(t *testing.T) {
	t.Parallel()
	onRedis(t, func(t *testing.T, w *world) {
		b := w.declare(limited("100 tokens/h"))
		w.take(b, tokens(10))
		for _, key := range []string{"state", "pauses"} {
			w.link.do(t, "COPY", "ratebudget:{api}:"+key, key)
		}
		w.take(b, tokens(50))
		w.observe(b, one, retryAfter("30"))
		for _, key := range []string{"state", "pauses"} {
			w.link.do(t, "RENAME", key, "ratebudget:{api}:"+key)
		}
		w.refused(b, one, coordinator.ErrPaused)
		is(t, "used", w.status(b).Limits[0].Used, 60)
	})
}

func TestANewcomerSoonHasAShare(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		w.fleet(3, limited("10 requests/s"))
		time.Sleep(10 * sec)
		b := w.declare(limited("10 requests/s"))
		time.Sleep(2 * sec)
		for _, instance := range w.status(b).Instances {
			within(t, "share", instance.Share, 0.2, 0.3)
		}
	})
}

func TestAnOutageBacksOffAndKeepsABillingStop(t *testing.T) {
	for name, tt := range map[string]struct {
		answers     []decision.Response
		least, most int
	}{
		"bare refusals":         {[]decision.Response{response(429)}, 5, 7},
		"successes in between":  {[]decision.Response{response(429), response(200)}, 70, 110},
		"an account in the red": {[]decision.Response{outOfCredit()}, 1, 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			onRedis(t, func(t *testing.T, w *world) {
				b := w.declare(limited("50 requests/s"))
				time.Sleep(3 * sec)
				w.link.down.Store(true)
				time.Sleep(6 * sec)
				sent := 0
				for ; w.now() < 64*sec; time.Sleep(30 * ms) {
					if permit, err := b.TryAcquire(t.Context(), one); err == nil {
						permit.Observe(t.Context(), tt.answers[sent%len(tt.answers)])
						must(t, permit.Done(t.Context(), nil))
						sent++
					}
				}
				within(t, "calls in 55 s", sent, tt.least, tt.most)
			})
		})
	}
}
