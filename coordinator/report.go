package coordinator

import (
	"context"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/ratebudget/ratebudget/coordinator/internal/store"
)

// pending is what the dispatcher has yet to tell the store. Budget.mu guards it.
type pending struct {
	throttles []*throttle
	reports   []*report
	byGrant   map[*grant]*report
	done      chan struct{}      // closed once the reports are sent
	earlier   chan struct{}      // the same, for reports that a tab did not take
	paused    map[string]instant // pauses that the store may not have yet, by field
}

// A report gathers what became of the permits of one grant.
type report struct {
	store.Report
	target target
	leased bool
}

// A throttle gathers the refusals of one scope.
type throttle struct {
	store.Throttle
	target target
	until  instant // the end of the server's wait, or 0
	scope  string
	done   chan struct{}
	err    error // of sending it; set before done is closed
}

// report returns the pending report of a grant. The caller holds b.mu.
func (b *Budget) report(g *grant, t target) *report {
	r := b.pending.byGrant[g]
	if r == nil {
		if b.pending.byGrant == nil {
			b.pending.byGrant = map[*grant]*report{}
		}
		r = &report{store.Report{At: g.at, Marks: g.marks}, t, len(g.leased) > 0}
		b.pending.byGrant[g] = r
		b.pending.reports = append(b.pending.reports, r)
		b.kick()
	}
	return r
}

// learn adds quotas to a report. Of two readings of one quota, the lower is the later.
func (r *report) learn(quotas []store.Quota) {
	for _, quota := range quotas {
		i := slices.IndexFunc(r.Quotas, func(q store.Quota) bool { return q.ID == quota.ID })
		if i < 0 {
			r.Quotas = append(r.Quotas, quota)
		} else if quota.Remaining < r.Quotas[i].Remaining {
			r.Quotas[i] = quota
		}
	}
}

func (p *pending) sent() <-chan struct{} {
	if p.done == nil {
		p.done = make(chan struct{})
	}
	return p.done
}

func (p *pending) take() (reports []*report, done chan struct{}) {
	reports, done = p.reports, p.done
	p.reports, p.done = nil, nil
	clear(p.byGrant)
	return reports, done
}

// awaitSent waits until the store has something, for as long as that is useful.
func (b *Budget) awaitSent(ctx context.Context, sent <-chan struct{}) {
	if sent == nil {
		return
	}
	select {
	case <-sent:
	case <-ctx.Done():
	case <-*b.down.Load():
	case <-b.c.life.Done():
	}
}

func (b *Budget) sendReports() {
	b.mu.Lock()
	reports, done := b.pending.take()
	earlier := b.pending.earlier
	b.pending.earlier = nil
	b.mu.Unlock()
	for chunk := range slices.Chunk(reports, mostTurns) {
		reply, err := b.exchange(func(_ *view, plans *planList) store.Call {
			call := &store.Settle{Reports: make([]store.Report, len(chunk))}
			for i, r := range chunk {
				_, r.Plan = plans.add(r.target)
				if call.Reports[i] = r.Report; plans.forgotten {
					call.Reports[i].Refund = nil // twice would create capacity
				}
			}
			return call
		})
		b.mu.Unlock()
		b.warn("settling permits", err)
		b.noteRecovery(reply)
	}
	for _, sent := range []chan struct{}{earlier, done} {
		if sent != nil {
			close(sent)
		}
	}
}

func (b *Budget) noteRecovery(reply store.Reply) {
	if kind := PauseKind(reply.Recovered); kind == BreakerOpen {
		b.emit(Event{Kind: EventBreaker, Reason: "closed: a probe succeeded"})
	} else if kind != "" {
		b.emit(Event{Kind: EventResume, Reason: "a probe succeeded, which ends the " + string(kind) + " pause"})
	}
}

func (b *Budget) warn(doing string, err error) {
	if err != nil {
		b.c.log.Warn(doing+" failed", zap.String("budget", b.name), zap.Error(err))
	}
}

// addThrottle queues a refusal, and returns what it was merged into. The caller holds b.mu.
func (b *Budget) addThrottle(t *throttle, now instant) *throttle {
	b.pulse.throttled++
	b.stats.Throttled++
	if b.pending.paused == nil {
		b.pending.paused = map[string]instant{}
	}
	until := t.until
	if until == 0 {
		until = now + duration(max(t.Least, t.Backoff.First))
	}
	b.pending.paused[t.Field] = max(b.pending.paused[t.Field], until)
	if b.outage != nil {
		t.until = until // by the time that the store hears of it, it may be over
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

// wakeAll has every lane ask again. The caller holds b.mu.
func (b *Budget) wakeAll() {
	for _, l := range b.lanes {
		l.woken = true
		b.wake(l)
	}
}
