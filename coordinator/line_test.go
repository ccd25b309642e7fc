package coordinator_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/ratebudget/ratebudget/bucket"
	"github.com/ratebudget/ratebudget/coordinator"
)

func TestTheLineGoesByArrivalAcrossInstances(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		fleet := w.fleet(3, limited("5 requests/s"))
		var waits []func()
		for i, instance := range []int{0, 0, 0, 0, 1, 0, 2, 2, 2, 1, 0, 1, 1, 2, 0} {
			waits = append(waits, w.queue(fleet[instance], 1, coordinator.Request{Tool: strconv.Itoa(i)}))
			time.Sleep(3 * ms)
		}
		for _, wait := range waits {
			wait()
		}
		for i, call := range w.made() {
			is(t, "served next", call.Tool, strconv.Itoa(i))
		}
	})
}

func TestWaitingCostsAFewScriptCallsAGrant(t *testing.T) {
	for name, c := range map[string]struct {
		instances, callers int
		deaf               bool
		most               float64
	}{"6 instances": {6, 10, false, 2}, "60 instances": {60, 2, false, 3}, "with every message lost": {6, 10, true, 3}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			onRedis(t, func(t *testing.T, w *world) {
				w.link.deaf.Store(c.deaf)
				stop := w.saturate(w.fleet(c.instances, limited("50 requests/s")), c.callers, one, nil)
				time.Sleep(6 * sec)
				before := w.link.scripts.Load()
				time.Sleep(10 * sec)
				scripts, made := w.link.scripts.Load()-before, w.made().between(6*sec, 16*sec)
				stop()
				within(t, "calls", len(made), 470, 500)
				within(t, "script calls a grant", float64(scripts)/float64(len(made)), 1, c.most)
				slices.SortFunc(made, func(a, b call) int { return int(a.waited - b.waited) })
				within(t, "longest wait", made[len(made)-1].waited, 0, made[len(made)/2].waited*3/2)
			})
		})
	}
}

func TestTheQuotaIsStillUsedWhenMessagesStop(t *testing.T) {
	t.Parallel()
	onRedis(t, func(t *testing.T, w *world) {
		defer w.saturate(w.fleet(50, limited("100 requests/s")), 2, one, nil)()
		time.Sleep(2 * sec)
		w.link.deaf.Store(true)
		time.Sleep(4 * sec)
		within(t, "calls in the first 3 s", len(w.made().between(2*sec, 5*sec)), 190, 300)
		within(t, "calls in the next second", len(w.made().between(5*sec, 6*sec)), 93, 100)
	})
}

func TestALargeRequestIsServedInItsTurn(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		fleet := w.fleet(3, limited("20 tokens/s"))
		defer w.saturate(fleet[:2], 3, tokens(1), nil)()
		time.Sleep(2 * sec)
		w.take(fleet[2], tokens(16))
		within(t, "served at", w.now(), 2*sec, 3300*ms)
		within(t, "tokens in any second", w.made().peak("tokens", sec), 1, 20)
	})
}

func TestAMovingLineTwoMinutesLongServesEveryone(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		fleet := w.fleet(2, limited("30 requests/min"))
		first, second := w.queue(fleet[0], 30, one), w.queue(fleet[1], 30, one)
		first()
		second()
		within(t, "time taken", w.now(), 2*time.Minute, 130*sec)
	})
}

func TestWaitsAreBounded(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		b := w.declare(limited("1 requests/s", "10 tokens/h"))
		w.take(b, tokens(10))
		_, err := b.Acquire(t.Context(), tokens(1))
		if refusal, ok := errors.AsType[*coordinator.WaitError](err); !ok || refusal.RetryAfter < time.Hour || w.now() != 0 {
			t.Fatalf("a shortfall of an hour got %v at %v", err, w.now())
		}

		b = w.declare(coordinator.Spec{Name: "other", Limits: bucket.MustParse("1 requests/s")})
		defer w.queue(b, 10, one)()
		time.Sleep(ms)
		_, err = b.Acquire(t.Context(), coordinator.Request{MaxWait: 3 * sec})
		if !errors.Is(err, coordinator.ErrLimited) || w.now() < 2*sec || w.now() > 3*sec+ms {
			t.Errorf("a wait of 3 s at most got %v at %v", err, w.now())
		}
		ctx, cancel := context.WithTimeout(t.Context(), 2*sec)
		defer cancel()
		if _, err = b.Acquire(ctx, one); !errors.Is(err, coordinator.ErrLimited) {
			t.Errorf("a deadline got %v", err)
		}
	})
}

func TestCancelledWaitersSpendNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		fleet := w.fleet(2, limited("10 requests/s", "2000 requests/h"))
		ctx, cancel := context.WithCancel(t.Context())
		var callers sync.WaitGroup
		for range 990 {
			callers.Go(func() { _, _ = w.acquire(ctx, fleet[0], one) })
		}
		time.Sleep(ms)
		rest := w.queue(fleet[1], 10, one)
		time.Sleep(sec)
		cancel()
		callers.Wait()
		rest()
		within(t, "the rest finished at", w.now(), 1900*ms, 2200*ms)
		is(t, "used", w.status(fleet[0]).Limits[1].Used, int64(len(w.made())))
	})
}

func TestInteractiveCallsGoFirst(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		fleet := w.fleet(3, limited("10 requests/s"))
		defer w.saturate(fleet[:2], 500, coordinator.Request{Priority: coordinator.Background}, nil)()
		for range 5 {
			time.Sleep(330 * ms)
			before := w.now()
			w.take(fleet[2], coordinator.Request{Priority: coordinator.Interactive})
			within(t, "waited", w.now()-before, 0, 200*ms)
		}
	})
}

func TestTheEndOfALongQuotaIsKeptForHigherPriorities(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		spec := limited("100 requests/5h")
		spec.Workflows = []coordinator.Workflow{{Name: "nightly", Priority: coordinator.Background}}
		b := w.declare(spec)
		for _, step := range []struct {
			coordinator.Request
			upTo int64
			tier coordinator.Tier
		}{
			{coordinator.Request{Workflow: "nightly"}, 90, coordinator.TierCautious},
			{one, 98, coordinator.TierCritical},
			{coordinator.Request{Priority: coordinator.Interactive}, 100, coordinator.TierCritical},
		} {
			var callers sync.WaitGroup
			for range 95 {
				callers.Go(func() { _, _ = b.Acquire(t.Context(), step.Request) })
			}
			callers.Wait()
			is(t, "used", w.status(b).Requests, step.upTo)
			is(t, "tier", w.status(b).Tier, step.tier)
		}
	})
}

func TestWorkflowsShareByWeightAndCost(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		spec := limited("1000 tokens/s")
		spec.Workflows = []coordinator.Workflow{{Name: "a", Weight: 3}}
		fleet := w.fleet(3, spec)
		stopA := w.saturate(fleet[:2], 100, coordinator.Request{Workflow: "a", Cost: bucket.Cost{"tokens": 30}}, nil)
		time.Sleep(2 * sec)
		stopB := w.saturate(fleet[2:], 2, coordinator.Request{Workflow: "b", Cost: bucket.Cost{"tokens": 20}}, nil)
		time.Sleep(8 * sec)
		stopA()
		stopB()
		within(t, "tokens of a lone workflow", w.made().between(0, 2*sec).total("tokens"), 1850, 2000)
		both := w.made().between(2*sec, 10*sec)
		within(t, "ratio", float64(both.of("a").total("tokens"))/float64(both.of("b").total("tokens")), 2.85, 3.15)
	})
}

func TestAWaiterShortOfItsOwnScopeHoldsUpNobodyElse(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		fleet := w.fleet(2, limited("20 requests/s", "1 requests/10s for slow*"))
		defer w.queue(fleet[0], 3, coordinator.Request{Model: "slow-1"})()
		time.Sleep(ms)
		w.queue(fleet[1], 19, coordinator.Request{Model: "fast"})()
		within(t, "the other model finished at", w.now(), 900*ms, 1100*ms)
	})
}

func TestDrainingSendsWaitersAwayAndClosingFreesLeases(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		other, c := w.declare(limited("1 concurrent")), w.instance()
		w.take(c.Budget("api"), one)
		time.AfterFunc(sec, c.Drain)
		if _, err := c.Budget("api").Acquire(t.Context(), one); !errors.Is(err, coordinator.ErrClosed) {
			t.Errorf("a waiter got %v", err)
		}
		w.refused(other, one, coordinator.ErrLimited)
		must(t, c.Close())
		w.take(other, one)
		is(t, "granted at", w.now(), sec)
		is(t, "instances", len(w.status(other).Instances), 1)
	})
}
