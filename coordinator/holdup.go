package coordinator

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ratebudget/ratebudget/bucket"
	"github.com/ratebudget/ratebudget/coordinator/internal/store"
)

// A holdup is a refusal, as it applies to a lane's waiters.
type holdup struct {
	why    store.Why
	kind   error
	reason string
	floor  instant    // no grant comes sooner
	retry  instant    // when to tell callers to come back
	cost   store.Cost // of the waiter that was refused
}

func (b *Budget) holdupOf(verdict store.Verdict, l *lane, now instant) *holdup {
	if verdict.Pause != "" {
		return pauseHoldup(b.memory.Pause(verdict.Pause), now+duration(verdict.Floor), now+duration(verdict.Wait))
	}
	h := &holdup{
		why: verdict.Why, kind: ErrLimited, reason: "others are ahead in line", cost: l.waiters[0].cost,
		floor: now + duration(verdict.Floor), retry: now + duration(max(verdict.Floor, verdict.Wait)),
	}
	limits := b.view.Load().Limits
	switch i := slices.IndexFunc(limits, func(l bucket.Limit) bool { return l.ID() == verdict.Limit }); {
	case verdict.Why == store.Full:
		h.kind, h.reason = ErrOverloaded, "it has too many models and keys in use to take another"
	case i >= 0:
		h.reason = "the limit of " + limits[i].String() + " has no room"
		if kind := limits[i].Kind; l.rank > 1 && (kind == bucket.Rolling || kind == bucket.Calendar) {
			h.reason += " for " + string(priorities[l.rank]) + " work"
		}
	case verdict.Limit != "":
		h.reason = "the limit learned from the upstream has no room"
	case verdict.Why == store.Limited:
		h.reason = "it is ramping up after a pause"
	}
	return h
}

func pauseHoldup(pause store.PauseRecord, floor, retry instant) *holdup {
	h := &holdup{why: store.Paused, kind: ErrPaused, floor: floor, retry: retry, reason: "paused by " + pause.By}
	if pause.Stop {
		h.why, h.kind, h.reason = store.Stopped, ErrExhausted, "stopped until a probe succeeds"
	}
	if PauseKind(pause.Kind) == BreakerOpen {
		h.kind, h.reason = ErrBreakerOpen, "the circuit breaker is open"
	}
	if pause.Reason != "" {
		h.reason += ": " + strings.TrimSuffix(pause.Reason, ".")
	}
	return h
}

// hold applies a refusal to a lane: it fails those who cannot wait that long,
// and bounds the waits of the rest.
func (b *Budget) hold(l *lane, h *holdup, now instant) {
	l.holdup = h
	// A short wait needs no look at each of a long line: deadlines see to themselves.
	if h.floor-now > 100*time.Millisecond || l.try || h.why == store.Paused || h.why == store.Stopped {
		b.dismissIf(l, func(w *waiter) error { return b.outlasts(w, h, now) })
	}
	if !l.slow && l.live > 0 {
		l.slow = true
		b.beatSoon()
		for _, w := range l.waiters {
			b.limitHold(w)
		}
	}
}

func (b *Budget) judge(w *waiter, now instant) {
	if err := b.outlasts(w, w.lane.holdup, now); err != nil {
		b.dismiss(w, err)
	}
}

// outlasts returns the error of a waiter that a holdup will outlast.
func (b *Budget) outlasts(w *waiter, h *holdup, now instant) error {
	v := b.view.Load()
	maxWait := cmp.Or(w.maxWait, v.MaxWait)
	late := h.floor > min(w.deadline, w.arrived+cmp.Or(w.maxWait, v.MaxHold)) && h.floor > now
	switch h.why {
	case store.Stopped, store.Full:
		late = true
	case store.Paused:
		w.waited += max(0, h.floor-max(now, w.pausedUntil))
		w.pausedUntil = max(w.pausedUntil, h.floor)
		late = late || w.key.try || w.waited > maxWait+10*time.Millisecond
	default:
		// Our own margins do not count, or a limit per minute would outlast a minute.
		shortfall := time.Duration(float64(h.floor-now) * v.pace * 0.98)
		late = (late || w.key.try || shortfall > maxWait) && w.cost.Covers(h.cost)
	}
	if !late {
		return nil
	}
	return b.refuse(h.kind, h.retry-now, h.reason)
}

// limitHold gives a waiter the timer that ends its wait.
func (b *Budget) limitHold(w *waiter) {
	if w.gone || w.timer != nil {
		return
	}
	most := cmp.Or(w.maxWait, b.view.Load().MaxHold)
	w.timer = time.AfterFunc(w.arrived+most-b.c.now(), func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		if !w.gone {
			b.dismiss(w, b.timedOut(w.lane, ErrLimited, fmt.Sprintf("no turn came in %v", rounded(most))))
		}
	})
}

func (b *Budget) timedOut(l *lane, kind error, reason string) error {
	after := time.Second
	if h := l.holdup; h != nil {
		after, reason = max(after, h.retry-b.c.now()), reason+": "+h.reason
	}
	return b.refuse(kind, after, reason)
}
