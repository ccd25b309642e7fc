package coordinator_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/ratebudget/ratebudget/bucket"
	"github.com/ratebudget/ratebudget/coordinator"
	"github.com/ratebudget/ratebudget/decision"
)

func tokensOf(model string, n int64) coordinator.Request {
	return coordinator.Request{Model: model, Cost: bucket.Cost{"tokens": n}}
}

func outOfCredit() decision.Response {
	return decision.Response{Status: 429, Body: []byte(`{"error":{"code":"insufficient_quota"}}`)}
}

func TestAnOutageNeverSpendsARemainderThatOthersHaveUsed(t *testing.T) {
	for _, models := range []int{2, 400} { // the second is more than heartbeats can keep up with
		t.Run(fmt.Sprint(models, " models"), func(t *testing.T) {
			t.Parallel()
			onRedis(t, func(t *testing.T, w *world) {
				fleet := w.fleet(2, limited("100 tokens/day per model"))
				for i := range models {
					w.take(fleet[0], tokensOf(fmt.Sprint(i), 1))
				}
				time.Sleep(10 * sec)
				for i := 1; i < models; i++ {
					w.take(fleet[1], tokensOf(fmt.Sprint(i), 99))
				}
				time.Sleep(61 * sec)
				w.link.down.Store(true)
				time.Sleep(5 * sec)
				for i := 1; i < models; i++ {
					w.refused(fleet[0], tokensOf(fmt.Sprint(i), 1), coordinator.ErrLimited)
				}
				if models == 2 {
					w.take(fleet[0], tokensOf("0", 10))
				}
			})
		})
	}
}

func TestBusyModelsDoNotCrowdAnIdleOneOutOfMemory(t *testing.T) {
	t.Parallel()
	onRedis(t, func(t *testing.T, w *world) {
		b := w.declare(limited("1000 tokens/day per model"))
		w.take(b, tokensOf("idle", 1))
		for ; w.now() < 70*sec; time.Sleep(sec) {
			for i := range 20 {
				w.take(b, tokensOf(fmt.Sprint(i), 1))
			}
		}
		w.link.down.Store(true)
		time.Sleep(5 * sec)
		w.take(b, tokensOf("idle", 500))
		within(t, "come back in", w.refused(b, tokensOf("idle", 600), coordinator.ErrLimited), sec, 10*sec)
	})
}

func TestAnIdleModelsQuotaIsRestoredAfterAResume(t *testing.T) {
	t.Parallel()
	onRedis(t, func(t *testing.T, w *world) {
		b := w.declare(limited("1000 tokens/day per model"))
		w.take(b, tokensOf("idle", 900))
		time.Sleep(10 * sec)
		w.take(b, tokensOf("busy", 1))
		_, err := b.Pause(t.Context(), time.Minute)
		must(t, err)
		_, err = b.Resume(t.Context(), false)
		must(t, err)
		time.Sleep(10 * sec)
		w.link.do(t, "FLUSHALL")
		time.Sleep(10 * sec)
		w.refused(b, tokensOf("idle", 900), coordinator.ErrLimited)
	})
}

func TestAStopThatAnotherInstanceLiftedIsForgotten(t *testing.T) {
	t.Parallel()
	onRedis(t, func(t *testing.T, w *world) {
		fleet := w.fleet(2, limited("50 requests/s"))
		alice := coordinator.Request{Key: "alice"}
		w.observe(fleet[0], alice, outOfCredit())
		w.take(fleet[0], coordinator.Request{Key: "bob"})
		time.Sleep(61 * sec)
		must(t, w.take(fleet[1], alice).Done(t.Context(), nil)) // the probe
		time.Sleep(10 * sec)
		w.link.down.Store(true)
		w.take(fleet[0], alice)
	})
}

func TestADeadInstanceNeitherKeepsItsShareNorMakesOthersBeatFast(t *testing.T) {
	t.Parallel()
	onRedis(t, func(t *testing.T, w *world) {
		const budgets = 20
		start := func(c *coordinator.Coordinator) (b *coordinator.Budget) {
			for i := range budgets {
				var err error
				b, err = c.Declare(t.Context(), coordinator.Spec{Name: fmt.Sprint("api", i)})
				must(t, err)
			}
			return b
		}
		dead := w.instance()
		start(dead)
		time.Sleep(5 * sec)
		w.link.down.Store(true)
		must(t, dead.Close()) // its goodbye cannot get through
		w.link.down.Store(false)

		b := start(w.instance())
		time.Sleep(6 * sec)
		before := w.link.scripts.Load()
		time.Sleep(84 * sec)
		within(t, "script calls a second", float64(w.link.scripts.Load()-before)/84, 0, 1)
		instances := w.status(b).Instances
		is(t, "instances", len(instances), 1)
		is(t, "share", instances[0].Share, 1)
	})
}
