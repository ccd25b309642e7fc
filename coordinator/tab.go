package coordinator

import (
	"context"
	"time"

	"github.com/ratebudget/ratebudget/coordinator/internal/store"
)

// hot is how closely calls must follow each other for a tab to pay.
const hot = 5 * time.Millisecond

// A tab is the dispatcher's note that the store has room set aside for one plan,
// which a very short script hands out. The store may close it at any time, and
// the call then goes the long way.
type tab struct {
	plan   *plan // nil if none is open
	rank   rank
	last   instant // of the last ask or spend
	streak int     // how many asks have followed each other closely

	spend   store.Spend
	reports []*report
}

func (p *plan) tabAt(r rank) *store.Tab {
	if p.tabs[r] == nil {
		p.tabs[r] = store.TabOf(&p.Plan, p.text, int(r))
	}
	return p.tabs[r]
}

// wanted notes an ask, and reports whether the budget is hot.
func (t *tab) wanted(now instant) bool {
	if t.streak++; now-t.last > hot {
		t.streak = 0
	}
	t.last = now
	return t.streak >= 3
}

func (t *tab) open(p *plan, r rank, now instant) { t.plan, t.rank, t.last = p, r, now }

// spendOnTab serves all that is pending in one call, and reports whether it could.
func (b *Budget) spendOnTab() bool {
	t := &b.tab
	if t.plan == nil {
		return false
	}
	b.mu.Lock()
	if b.c.now()-t.last > hot || !b.fitsTab() {
		t.plan = nil
		b.mu.Unlock()
		return false
	}
	done := b.fillTab()
	b.mu.Unlock()
	if len(b.asked) == 0 && len(t.reports) == 0 {
		return true
	}

	var at int64
	err := b.insist(func(ctx context.Context) (err error) {
		at, err = b.store.Spend(ctx, &t.spend)
		return err
	})
	b.mu.Lock()
	defer b.mu.Unlock()
	if err != nil || at == 0 {
		b.takeBack(done)
		return false
	}
	b.setClock(at)
	t.last, b.crowded = b.c.now(), len(t.reports) > 0
	for i := range b.asked {
		a := &b.asked[i]
		b.apply(a, store.Verdict{Granted: len(a.waiters)}, at)
		clear(a.waiters)
	}
	if done != nil {
		close(done)
	}
	return b.outage == nil
}

// fitsTab reports whether nothing is pending that a tab cannot carry. The caller holds b.mu.
func (b *Budget) fitsTab() bool {
	t := &b.tab
	if len(b.pending.throttles) > 0 || b.pulse.due || b.outage != nil || t.plan.view != b.view.Load() {
		return false
	}
	for _, l := range b.ready {
		if l.head != "" || l.slow || l.rank != t.rank || b.plans[l.target] != t.plan {
			return false
		}
	}
	for _, r := range b.pending.reports {
		if r.At == 0 || r.leased || r.Quotas != nil || r.Accepted > 0 || r.Probe || b.plans[r.target] != t.plan {
			return false
		}
	}
	return true
}

// fillTab turns what is pending into one spend. The caller holds b.mu.
func (b *Budget) fillTab() (done chan struct{}) {
	t := &b.tab
	b.seq++
	t.spend = store.Spend{Tab: t.plan.tabAt(t.rank), Instance: b.c.id, Seq: b.seq, Net: t.spend.Net[:0]}
	b.asked = b.asked[:0]
	for _, l := range b.ready {
		if l.isReady = false; l.live > 0 {
			t.spend.Net = b.ask(l, t.plan).total(t.spend.Net)
		}
	}
	b.ready = b.ready[:0]
	t.reports, done = b.pending.take()
	for _, r := range t.reports {
		if t.spend.Oldest == 0 || r.At < t.spend.Oldest {
			t.spend.Oldest = r.At
		}
		t.spend.Net = t.spend.Net.Plus(r.Extra)
		for _, a := range r.Refund {
			t.spend.Net = t.spend.Net.Add(a.Unit, -a.N)
		}
	}
	return done
}

// takeBack makes pending again what the tab did not take. The caller holds b.mu.
func (b *Budget) takeBack(done chan struct{}) {
	b.tab.plan = nil
	b.pending.reports = append(b.pending.reports, b.tab.reports...)
	if done != nil {
		b.pending.earlier = done
	}
	for _, a := range b.asked {
		b.wake(a.lane)
	}
}
