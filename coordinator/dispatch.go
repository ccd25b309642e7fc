package coordinator

import (
	"context"
	"maps"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ratebudget/ratebudget/coordinator/internal/store"
)

// A budget's dispatcher is the one goroutine that talks to the store for its
// callers. Whoever arrives while a call is in flight shares the next one, and
// nothing waits on a timer to fill a batch.
type dispatcher struct {
	started  sync.Once
	kicks    chan struct{}
	seq      int64
	answered int64 // the last seq that the store's record of this instance should show
	crowded  bool  // the last call served several callers
	asked    []asked
	tab      tab

	inFlight atomic.Int64 // numbers the operation that is out, or 0
	flights  int64
	watched  atomic.Bool
}

func newDispatcher() dispatcher { return dispatcher{kicks: make(chan struct{}, 1)} }

// kick tells the dispatcher that there is work.
func (b *Budget) kick() {
	b.started.Do(func() { b.c.spawn(b.dispatch) })
	select {
	case b.kicks <- struct{}{}:
	default:
	}
}

func (b *Budget) dispatch() {
	b.c.size.Add(1)
	for range b.kicks {
		if b.crowded {
			runtime.Gosched() // the callers just served are about to be back
		}
		b.mu.Lock()
		b.admit()
		b.mu.Unlock()
		closing := b.c.isClosing()
		if !closing && b.spendOnTab() {
			continue
		}
		// Pauses go first, so that this instance grants nothing after its own 429.
		b.sendThrottles()
		b.sendReports()
		if closing {
			b.sayGoodbye()
			return
		}
		b.endOutage()
		b.sendAsks()
		b.sendBeat()
	}
}

// exchange makes one call, which build makes under b.mu from the current view;
// a nil call is not sent. It returns with b.mu held, so that the reply is
// applied in the same step as the leases that it grants.
func (b *Budget) exchange(build func(*view, *planList) store.Call) (store.Reply, error) {
	for forgotten := false; ; {
		b.mu.Lock()
		v, plans := b.view.Load(), planList{budget: b, forgotten: forgotten}
		call := build(v, &plans)
		if call == nil {
			return store.Reply{}, nil
		}
		b.seq++
		*call.Head() = store.Header{
			Stamp: v.stored.Stamp, Instance: b.c.id, Seq: b.seq, After: b.answered,
			Keep: millis(b.pulse.keep()), Waiting: b.waiting - plans.asking, Plans: plans.texts,
		}
		if len(b.held) > 0 {
			call.Head().Held = maps.Clone(b.held)
		}
		held := call.Head().Held
		b.mu.Unlock()

		var reply store.Reply
		err := b.insist(func(ctx context.Context) (err error) {
			reply, err = b.store.Send(ctx, call)
			return err
		})
		if err == nil && (reply.Stale || reply.Behind) {
			forgotten = forgotten || reply.Behind
			if err = b.catchUp(v, reply); err == nil {
				continue
			}
		}
		b.mu.Lock()
		if err != nil {
			return store.Reply{}, storeError(err)
		}
		b.answered, b.pulse.leases = b.seq, held
		b.remember(reply)
		for _, wake := range reply.Wakes {
			if _, l := b.c.listener.find(wake.Lane); l != nil {
				l.woken = true
				b.wakeIn(l, duration(wake.Wait))
			}
		}
		return reply, nil
	}
}

// catchUp loads a spec that has changed, or restores a store that is behind.
func (b *Budget) catchUp(v *view, reply store.Reply) error {
	if reply.Stale {
		return b.insist(b.refresh)
	}
	b.answered = 0
	return b.insist(func(ctx context.Context) error { return b.restore(ctx, v, v, false) })
}

// retryEvery is how often an unreachable store is tried.
const retryEvery = 200 * time.Millisecond

// insist repeats an operation until the store answers, which is safe because
// each takes effect once. Meanwhile the budget is in an outage.
func (b *Budget) insist(op func(context.Context) error) error {
	b.flights++
	b.inFlight.Store(b.flights)
	defer b.inFlight.Store(0)
	if !b.watched.Load() {
		b.watched.Store(true)
		b.watch(0, 0)
	}
	for failures := 1; ; failures++ {
		err := op(b.c.life)
		if err == nil || isPermanent(err) {
			if b.unattended.Load() {
				b.kick() // to end the outage
			}
			return err
		}
		if failures >= 3 {
			if b.beginOutage(err); !b.c.sleep(retryEvery) {
				return err
			}
		}
	}
}

// watch declares an outage when one operation stays out for the whole timeout,
// whatever the client's own timeouts are. It counts ticks rather than time, so
// that a process that was suspended does not blame the store.
func (b *Budget) watch(flight int64, ticks int) {
	time.AfterFunc(b.c.timeout/4, func() {
		switch current := b.inFlight.Load(); {
		case b.c.life.Err() != nil:
		case current == 0:
			if b.watched.Store(false); b.inFlight.Load() != 0 && b.watched.CompareAndSwap(false, true) {
				b.watch(0, 0)
			}
		case current != flight:
			b.watch(current, 1)
		default:
			if ticks == 3 {
				b.beginOutage(errSilent)
			}
			b.watch(flight, ticks+1)
		}
	})
}

// A planList gathers the plans of one call. Budget.mu is held while it is in use.
type planList struct {
	budget *Budget
	plans  []*plan
	texts  []store.PlanText
	// forgotten says that the store cannot tell whether it has run this call before.
	forgotten bool
	asking    int // the waiters that the call expects to serve
}

// add returns a target's plan, and its number in the call.
func (l *planList) add(t target) (*plan, int) {
	p := l.budget.plan(t)
	i := slices.Index(l.plans, p)
	if i < 0 {
		i = len(l.plans)
		l.plans, l.texts = append(l.plans, p), append(l.texts, p.text)
	}
	return p, i + 1
}

// plan returns a target's plan as of now. The caller holds b.mu.
func (b *Budget) plan(t target) *plan {
	v, p := b.view.Load(), b.plans[t]
	if p == nil || p.view != v {
		p = v.planFor(t, b.storeTime(b.c.now()))
		b.plans[t] = p
	}
	return p
}

// setClock learns the store's time from a reply. Each reply is a little late, so
// the latest reading is the best, unless the store's clock has stepped back.
func (b *Budget) setClock(now int64) {
	offset := now*1000 - b.c.now().Microseconds()
	if known := b.offset.Load(); offset > known || offset < known-time.Second.Microseconds() {
		b.offset.Store(offset)
	}
}

func (b *Budget) storeMicros(t instant) int64 { return t.Microseconds() + b.offset.Load() }
func (b *Budget) storeTime(t instant) int64   { return b.storeMicros(t) / 1000 }
func (b *Budget) localTime(ms int64) instant {
	return time.Duration(ms*1000-b.offset.Load()) * time.Microsecond
}
