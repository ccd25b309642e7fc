package cli

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/ratebudget/ratebudget/coordinator"
)

// acquire waits for a permit, with a countdown if a person is watching.
func (a *app) acquire(ctx context.Context, b *coordinator.Budget, call callFlags) (*coordinator.Permit, error) {
	if a.errs.terminal {
		var drawing sync.WaitGroup
		defer drawing.Wait()
		ctx, granted := context.WithCancel(ctx)
		defer granted()
		drawing.Go(func() { countdown(ctx, a.errs, b, call.query()) })
	}
	if err := awaitScopes(ctx, b, &call); err != nil {
		return nil, err
	}
	take := b.Acquire
	if call.maxWait == noWait {
		take, call.maxWait = b.TryAcquire, 0
	}
	permit, err := take(ctx, call.request())
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	return permit, nil
}

// awaitScopes sits out the pauses of models and keys that a call has not ruled
// out by naming its own, as gate would. It takes that time off the call's wait.
func awaitScopes(ctx context.Context, b *coordinator.Budget, call *callFlags) error {
	q := call.query()
	for start, waited := time.Now(), false; ; waited = true {
		s, err := b.Status(ctx, q)
		if err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		i := slices.IndexFunc(s.Pauses, func(p coordinator.PauseStatus) bool {
			return (p.Model != "" && q.Model == "" || p.Key != "" && q.Key == "") && p.Until.After(s.Time)
		})
		if i < 0 {
			if waited && call.maxWait != 0 {
				call.maxWait = max(call.maxWait-time.Since(start), noWait)
			}
			return nil
		}
		p, left := s.Pauses[i], s.Pauses[i].Until.Sub(s.Time)
		if left > cmp.Or(call.maxWait, s.MaxWait)-time.Since(start) || p.ProbeAt.Equal(p.Until) {
			return &coordinator.WaitError{
				Budget: b.Name(), Err: coordinator.ErrPaused, RetryAfter: left, RetryAt: time.Now().Add(left),
				Reason: fmt.Sprintf("a model or key is paused (%s); if it is not this call's, name yours with --model and --key", p.Kind),
			}
		}
		select {
		case <-time.After(min(left, time.Second) + rand.N(100*time.Millisecond)):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// countdown keeps one line up to date until ctx ends, and then wipes it.
func countdown(ctx context.Context, s *screen, b *coordinator.Budget, q coordinator.Query) {
	const wipe = "\r\x1b[K"
	start, drawn := time.Now(), false
	defer func() {
		if drawn {
			fmt.Fprint(s, wipe)
		}
	}()
	for next := time.NewTimer(300 * time.Millisecond); ; next.Reset(time.Second) {
		select {
		case <-ctx.Done():
			return
		case <-next.C:
		}
		if status, err := b.Status(ctx, q); err == nil { // Acquire reports a failing store
			columns, _ := s.size()
			text := fmt.Sprintf("Waiting for %s (%v so far): %s", b.Name(), time.Since(start).Round(time.Second), holdup(status))
			fmt.Fprint(s, wipe+clip(clean(text), max(columns-1, 1)))
			drawn = true
		}
	}
}

// holdup names what a waiter most likely waits for.
func holdup(s coordinator.Status) string {
	if s.PausedUntil != nil {
		return "paused for another " + span(s.PausedUntil.Sub(s.Time).Round(time.Second))
	}
	var slowest coordinator.LimitStatus
	for _, l := range s.Limits {
		if l.RoomInMS > slowest.RoomInMS {
			slowest = l
		}
	}
	if slowest.RoomInMS < 1000 {
		return fmt.Sprintf("%d in line", max(s.Waiting, 1))
	}
	return fmt.Sprintf("%s has room in %s", slowest.Limit, span(milliseconds(slowest.RoomInMS).Round(time.Second)))
}
