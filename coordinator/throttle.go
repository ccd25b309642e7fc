package coordinator

import (
	"cmp"
	"slices"
	"time"

	"github.com/ratebudget/ratebudget/coordinator/internal/store"
	"github.com/ratebudget/ratebudget/decision"
)

// A throttle gathers the refusals of one scope.
type throttle struct {
	store.Throttle
	target target
	until  instant // the end of the server's wait, or 0
	scope  string
	done   chan struct{}
	err    error // of sending it; set before done is closed
}

// probeEvery is how often a stop is tested, for the causes that waiting does not mend.
var probeEvery = map[decision.Cause]time.Duration{decision.Billing: time.Minute, decision.Exhausted: 5 * time.Minute}

// An ownPause is what this instance makes of its refusals until the store hears
// of them, which in an outage can take long.
type ownPause struct {
	until   instant
	backoff time.Duration // the last; 0 after a success
	spent   bool          // callers fail instead of waiting
	reason  string
}

func (p ownPause) after(t *throttle, now instant) ownPause {
	if now >= p.until { // calls that were in flight when it began are the same strike
		p.backoff, p.spent = min(max(2*p.backoff, duration(t.Backoff.First)), duration(t.Backoff.Most)), false
	}
	wait := max(p.backoff, duration(t.Least))
	if t.Every > 0 {
		p.spent, wait = true, duration(t.Every)
	}
	p.until, p.reason = max(p.until, cmp.Or(t.until, now+wait)), t.Reason
	return p
}

// succeedAlone starts a target's backoffs from the beginning. The caller holds b.mu.
func (b *Budget) succeedAlone(t target) {
	for _, field := range b.plan(t).Pauses {
		if own, ok := b.pending.paused[field]; ok {
			own.backoff = 0
			b.pending.paused[field] = own
		}
	}
}

// addThrottle queues a refusal, and returns what it was merged into. The caller holds b.mu.
func (b *Budget) addThrottle(t *throttle, now instant) *throttle {
	b.pulse.throttled++
	b.stats.Throttled++
	if b.pending.paused == nil {
		b.pending.paused = map[string]ownPause{}
	}
	own := b.pending.paused[t.Field].after(t, now)
	b.pending.paused[t.Field] = own
	if b.outage != nil {
		t.until = cmp.Or(t.until, own.until) // by the time that the store hears of it, it may be over
	}
	for _, queued := range b.pending.throttles {
		if queued.Field == t.Field && queued.Cause == t.Cause && (queued.until == 0) == (t.until == 0) {
			queued.Calls++
			queued.At, queued.until, queued.Least = max(queued.At, t.At), max(queued.until, t.until), max(queued.Least, t.Least)
			return queued
		}
	}
	t.done = make(chan struct{})
	b.pending.throttles = append(b.pending.throttles, t)
	b.kick()
	return t
}

func (b *Budget) sendThrottles() {
	b.mu.Lock()
	throttles := b.pending.throttles
	b.pending.throttles = nil
	b.mu.Unlock()
	for _, t := range throttles {
		reply, err := b.exchange(func(_ *view, plans *planList) store.Call {
			if t.until != 0 {
				t.Wait = millis(max(t.until-b.c.now(), 0)) + 1 // the store's clock rounds down
				t.Latest = b.storeTime(t.until + time.Second)  // and we know it only roughly
			}
			plans.add(t.target)
			return &t.Throttle
		})
		if !slices.ContainsFunc(b.pending.throttles, func(o *throttle) bool { return o.Field == t.Field }) && b.outage == nil {
			delete(b.pending.paused, t.Field)
		}
		if reply.Fresh {
			b.wakeAll()
		}
		b.mu.Unlock()
		t.err = err
		close(t.done)
		b.warn("recording a throttle", err)
		b.notePause(t, reply)
	}
}

func (b *Budget) notePause(t *throttle, reply store.Reply) {
	if !reply.Fresh {
		return
	}
	e := Event{Kind: EventPause, Scope: scopeOf(t.scope), Reason: t.Reason, Until: time.UnixMilli(reply.Ends).UTC()}
	if PauseKind(reply.Kind) == BreakerOpen {
		e.Kind, e.Reason = EventBreaker, "open: repeated throttles with no success between them"
	}
	b.emit(e)
}
