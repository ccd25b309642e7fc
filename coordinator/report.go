package coordinator

import (
	"context"
	"slices"

	"go.uber.org/zap"

	"github.com/ratebudget/ratebudget/coordinator/internal/store"
)

// pending is what the dispatcher has yet to tell the store. Budget.mu guards it.
type pending struct {
	throttles []*throttle
	reports   []*report
	byGrant   map[*grant]*report
	done      chan struct{}       // closed once the reports are sent
	earlier   chan struct{}       // the same, for reports that a tab did not take
	paused    map[string]ownPause // by field
}

// A report gathers what became of the permits of one grant.
type report struct {
	store.Report
	target target
	leased bool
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
