package coordinator_test

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ratebudget/ratebudget/bucket"
	"github.com/ratebudget/ratebudget/coordinator"
)

func TestEachSourceOfLimitsReplacesOnlyItsOwn(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		ctx, c := t.Context(), w.instance()
		b := w.declare(limited("100 requests/s", "5 concurrent"))
		holds := func(want string) {
			t.Helper()
			var got []string
			for _, l := range w.status(b).Limits {
				got = append(got, l.Limit+" "+string(l.Source))
			}
			is(t, "limits", strings.Join(got, ", "), want)
		}
		w.declare(limited())
		holds("100 requests/s declared, 5 concurrent declared")

		applied := limited("50 requests/s")
		applied.MaxWait = 2 * time.Minute
		change, err := c.Diff(ctx, applied)
		must(t, err)
		is(t, "changes", strings.Join(change.Changes, "; "), "100 requests/s -> 50 requests/s; - 5 concurrent; max_wait: 1m0s -> 2m0s")
		holds("100 requests/s declared, 5 concurrent declared")
		_, err = c.Apply(ctx, applied)
		must(t, err)
		_, err = b.SetRequests(ctx, 10)
		must(t, err)
		w.declare(limited("200 requests/s"))
		holds("10 requests/s set-limit")
		is(t, "outranked", fmt.Sprint(w.status(b).Outranked), "[200 requests/s]")

		_, err = b.ClearOverrides(ctx)
		must(t, err)
		holds("50 requests/s applied")
	})
}

func TestWaitersFollowAChangedLimitWithinASecond(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		fleet := w.fleet(3, limited("50 requests/s"))
		defer w.saturate(fleet[1:], 10, one, nil)()
		time.Sleep(sec)
		for _, rate := range []int{5, 100} {
			_, err := fleet[0].SetRequests(t.Context(), int64(rate))
			must(t, err)
			time.Sleep(2 * sec)
			within(t, "calls a second", len(w.made().between(w.now()-sec, w.now())), rate*8/10, rate)
		}
	})
}

func TestAnUnknownOrDeletedBudgetIsAnError(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		c := w.instance()
		unknown := func() {
			t.Helper()
			names, err := c.Budgets(t.Context())
			must(t, err)
			if _, err := c.Budget("api").Acquire(t.Context(), one); !errors.Is(err, coordinator.ErrUnknownBudget) || len(names) > 0 {
				t.Errorf("got %v, with %v listed", err, names)
			}
		}
		status, err := c.Preview(t.Context(), limited("200 requests/5h"), coordinator.Query{})
		must(t, err)
		is(t, "previewed limit", status.Limit, 200)
		unknown()

		b := w.declare(limited("1 requests/h"))
		w.take(c.Budget("api"), one)
		must(t, b.Delete(t.Context()))
		time.Sleep(10 * sec)
		unknown()
		w.declare(limited("1 requests/h"))
		w.take(c.Budget("api"), one)
	})
}

func TestBadRequestsAndSpecsAreRefused(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		b := w.declare(limited("10 tokens/h"))
		for _, r := range []coordinator.Request{
			tokens(-1), tokens(math.MaxInt64), {Priority: "urgent"}, {Workflow: strings.Repeat("x", 300)},
			{MaxWait: -1}, {Cost: bucket.Cost{`a"b`: 1}},
		} {
			if _, err := b.Acquire(t.Context(), r); !errors.Is(err, coordinator.ErrInvalid) {
				t.Errorf("%+v got %v", r, err)
			}
		}
		for _, spec := range []coordinator.Spec{
			{}, {Name: "a{b}"}, {Name: "metrics"}, {Name: "a", Preset: "nobody"}, {Name: "a", Headroom: new(math.NaN())},
			{Name: "a", Limits: []bucket.Limit{{}}}, {Name: "a", MaxWait: 30}, {Name: "a", Workflows: []coordinator.Workflow{{Name: "w", Weight: -1}}},
		} {
			if _, err := w.instance().Declare(t.Context(), spec); !errors.Is(err, coordinator.ErrInvalid) {
				t.Errorf("%+v got %v", spec, err)
			}
		}
	})
}

func TestAHistoryIsImportedOnceAtItsOwnTimes(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		b := w.declare(limited("10 requests/h"))
		w.take(b, one)
		history := coordinator.History{IDs: []string{"file"}, PausedUntil: time.Now().Add(30 * sec)}
		for _, age := range []time.Duration{10 * time.Minute, 2 * time.Hour, 59 * time.Minute, 30 * time.Minute} {
			history.Calls = append(history.Calls, coordinator.PastCall{At: time.Now().Add(-age)})
		}
		for _, first := range []bool{true, false} {
			imported, err := b.Import(t.Context(), history)
			must(t, err)
			is(t, "imported", imported, first)
		}
		is(t, "status", fmt.Sprint(w.status(b).Requests, " ", w.status(b).Tier), "4 paused")
		time.Sleep(70 * sec)
		is(t, "used once the oldest has gone", w.status(b).Requests, 3)
	})
}

func TestStatusShowsWhoUsesTheBudgetAndWhoWaits(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		fleet := w.fleet(2, limited("1 requests/10s"))
		r := coordinator.Request{Workflow: "<b>\n", Model: "m 1", Cost: bucket.Cost{"tokens": 100}}
		must(t, w.take(fleet[0], r).Done(t.Context(), bucket.Cost{"tokens": 70}))
		defer w.queue(fleet[1], 3, coordinator.Request{Workflow: "batch", Priority: coordinator.Background})()
		time.Sleep(3 * sec)
		s := w.status(fleet[0])
		is(t, "usage", fmt.Sprintf("%q %q %v", s.Usage[0].Workflow, s.Usage[0].Model, s.Usage[0].Recent), `"<b>\n" "m 1" requests=1, tokens=70`)
		is(t, "line", fmt.Sprint(s.Waiting, s.Line, len(s.Instances), s.History[0].Granted), "3 [{background batch 3 1}] 2 1")
	})
}

func TestTheLogHasDecisionsAndChangesWithTheirAuthors(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		fleet := w.fleet(2, limited("10 requests/s"))
		followed := make(chan coordinator.Event, 1)
		go func() {
			for event, err := range fleet[1].Follow(t.Context(), "") {
				is(t, "error", err, nil)
				followed <- event
				return
			}
		}()
		time.Sleep(ms)
		w.take(fleet[0], coordinator.Request{Tool: "search"}).Observe(t.Context(), retryAfter("5"))
		e := <-followed
		is(t, "followed", fmt.Sprint(e.ToolName, " ", e.StatusCode, " ", e.RetryAfterHeader, " ", e.JitterApplied), "search 429 5 true")

		ctx := coordinator.WithAuthor(t.Context(), "ops", "quota raised")
		_, err := fleet[1].SetRequests(ctx, 20)
		must(t, err)
		_, err = fleet[1].Reset(ctx)
		must(t, err)
		var log []string
		for e, err := range fleet[0].Log(t.Context()) {
			must(t, err)
			log = append(log, string(e.Kind))
			if e.Kind == coordinator.EventLimit {
				is(t, "author", e.By+": "+e.Reason, "ops: set-limit: quota raised")
			}
		}
		slices.Reverse(log)
		is(t, "log", strings.Join(log, " "), "create throttle pause limit reset")
	})
}
