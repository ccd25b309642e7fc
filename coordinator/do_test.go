package coordinator_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/ratebudget/ratebudget/bucket"
	"github.com/ratebudget/ratebudget/coordinator"
)

func TestDoRetriesThroughTheBudget(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		b := w.declare(limited("100 requests/h", "1000 tokens/h"))
		var runs []time.Duration
		must(t, b.Do(t.Context(), coordinator.Task{Request: tokens(100)}, func(ctx context.Context, p *coordinator.Permit) error {
			if runs = append(runs, w.now()); len(runs) == 1 {
				return fmt.Errorf("calling: %w", coordinator.Throttled(retryAfter("4")))
			}
			return p.Done(ctx, bucket.Cost{"tokens": 40})
		}))
		is(t, "runs", len(runs), 2)
		within(t, "the retry", runs[1], 4*sec, 6500*ms)
		is(t, "requests", transportUsed(w, b, "requests"), 2)
		is(t, "tokens", transportUsed(w, b, "tokens"), 40)
	})
}

func TestDoEndsThePermitOfWorkThatFails(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		b := w.declare(limited("1000 tokens/h", "1 concurrent"))
		task := coordinator.Task{Request: tokens(100), Payload: []byte("job")}
		for _, failure := range []error{io.EOF, coordinator.Throttled(response(500)), &coordinator.WaitError{Err: coordinator.ErrPaused}} {
			is(t, "error", b.Do(t.Context(), task, func(context.Context, *coordinator.Permit) error { return failure }), failure)
		}
		func() {
			defer func() { is(t, "panic", recover(), "broken") }()
			_ = b.Do(t.Context(), task, func(context.Context, *coordinator.Permit) error { panic("broken") })
		}()
		w.take(b, one)
		is(t, "tokens", transportUsed(w, b, "tokens"), 400)
		is(t, "letters", letterCount(t, b), 0)
	})
}

func TestDoStoresWhatItGivesUpOn(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		b := w.declare(limited("100 requests/s"))
		task := coordinator.Task{
			Request: coordinator.Request{Workflow: "nightly", Model: "m", Tool: "search", Priority: coordinator.Background, Cost: bucket.Cost{"tokens": 5}},
			Payload: []byte("\x00\xff\r\n{job}"), IdempotencyKey: "job-1",
		}
		for attempts, kind := range []error{coordinator.ErrThrottled, coordinator.ErrPaused} {
			err := b.Do(t.Context(), task, func(context.Context, *coordinator.Permit) error { return coordinator.Throttled(retryAfter("120")) })
			stored, isStored := errors.AsType[*coordinator.LetterError](err)
			wait, waits := errors.AsType[*coordinator.WaitError](err)
			if !isStored || !waits || !errors.Is(err, kind) {
				t.Fatalf("got %v, want %v and a letter", err, kind)
			}
			within(t, "come back in", wait.RetryAfter, 120*sec, 150*sec)
			l, err := w.instance().Budget("api").DeadLetter(t.Context(), stored.ID)
			must(t, err)
			is(t, "payload", string(l.Payload), string(task.Payload))
			is(t, "attempts", l.Attempts, 1-attempts)
			is(t, "reason", l.Reason, wait.Reason)
			is(t, "labels", fmt.Sprint(l.IdempotencyKey, l.Workflow, l.Model, l.Tool, l.Priority, l.Cost), "job-1nightlymsearchbackgroundtokens=5")
			within(t, "age", time.Since(l.Time), 0, sec)
		}
		task.Payload = make([]byte, 8<<20+1)
		is(t, "too large", errors.Is(b.Do(t.Context(), task, nil), coordinator.ErrInvalid), true)
	})
}
