package coordinator

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/ratebudget/ratebudget/coordinator/internal/store"
)

var errSilent = errors.New("it does not answer")

// rejoin is how long an instance grants nothing once the store is back. By then
// the others have noticed too, so shares and the whole budget are never spent at once.
const rejoin = 1200 * time.Millisecond

// outageRetry is the longest that a caller is told to stay away for lack of a share.
const outageRetry = 10 * time.Second

// An outage is a budget's state while the store is unreachable, when this
// instance serves its own waiters from its share. Budget.mu guards it.
type outage struct {
	err    error
	since  instant
	share  float64
	leases map[string]int64 // the only ones that it may reuse

	rations map[string]*ration
	applied map[target][]*ration
	spent   map[target][]*store.Charge // to charge on return
	timer   *time.Timer
}

// serveIn has the waiters looked at after d.
func (o *outage) serveIn(d time.Duration) { o.timer.Reset(d) }

// unavailable returns the error of the outage that the budget is in, if any.
func (b *Budget) unavailable() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.outage == nil {
		return nil
	}
	return b.outage.err
}

func (b *Budget) beginOutage(cause error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.outage != nil {
		return
	}
	o := &outage{
		err: storeError(cause), since: b.c.now(), leases: b.pulse.leases,
		rations: map[string]*ration{}, applied: map[target][]*ration{}, spent: map[target][]*store.Charge{},
	}
	if b.view.Load().OnOutage == Share {
		o.share = b.pulse.share
	}
	o.timer = time.AfterFunc(0, b.serveAlone)
	b.outage = o
	b.unattended.Store(true)
	b.admit()
	close(*b.down.Load())
	b.c.log.Error("the store is unreachable", zap.String("budget", b.name), zap.Float64("share", o.share), zap.Error(cause))
}

// serveAlone grants what this instance's share allows, by priority and then by arrival.
func (b *Budget) serveAlone() {
	b.mu.Lock()
	defer b.mu.Unlock()
	o, now := b.outage, b.c.now()
	if o == nil {
		return
	}
	if o.share == 0 {
		b.dismissAll(func(*waiter) error { return b.refuse(o.err, time.Second, o.err.Error()) })
		return
	}
	var lanes []*lane
	for _, l := range b.lanes {
		if l.live > 0 {
			lanes = append(lanes, l)
		}
	}
	next, short := longest, map[*ration]time.Duration{}
	for len(lanes) > 0 {
		l := slices.MinFunc(lanes, func(a, b *lane) int {
			return cmp.Or(cmp.Compare(a.rank, b.rank), cmp.Compare(a.waiters[0].arrived, b.waiters[0].arrived))
		})
		first := l.waiters[0]
		if h := b.holdupAlone(l, short, now); h == nil {
			b.grantAlone(l, now)
		} else if b.hold(l, h, now); !first.gone {
			next = min(next, h.retry-now)
			lanes = slices.DeleteFunc(lanes, func(other *lane) bool { return other == l })
		}
		lanes = slices.DeleteFunc(lanes, func(l *lane) bool { return l.live == 0 })
	}
	o.serveIn(max(next, time.Millisecond))
}

// holdupAlone returns why a lane's first waiter must wait, if it must. A ration
// that is short for one lane stays so for those behind it.
func (b *Budget) holdupAlone(l *lane, short map[*ration]time.Duration, now instant) *holdup {
	o, p, cost := b.outage, b.plan(l.target), l.waiters[0].cost
	for _, field := range p.Pauses {
		pause := b.memory.Pause(field)
		ends := b.localTime(pause.Ends)
		if own := b.pending.paused[field]; own.until > max(ends, 0) && !pause.Stop {
			ends, pause = own.until, store.PauseRecord{By: b.c.name, Reason: own.reason, Spread: 250, Stop: own.spent && now < own.until}
		}
		if pause.Stop {
			ends = max(ends, now+time.Second) // only the store can let a probe go
		}
		if reopens := ends + time.Duration(b.c.seed*float64(duration(pause.Spread))); pause.By != "" && now < reopens {
			return pauseHoldup(pause, ends, reopens)
		}
	}
	h := &holdup{why: store.Limited, kind: errors.Join(ErrLimited, ErrUnavailable), cost: cost, floor: now, retry: now}
	h.reason = fmt.Sprintf("the store is unreachable, and this instance's share of %.0f%% has no room", o.share*100)
	for _, scope := range p.leased {
		if b.held[scope] >= o.leases[scope] {
			h.retry = now + time.Second
		}
	}
	for _, r := range b.rationsOf(l.target, now) {
		if wait := cmp.Or(short[r], r.wait(cost.Of(r.unit), reserves[l.rank], now)); wait > 0 {
			short[r], h.retry = wait, max(h.retry, now+min(wait, outageRetry))
		}
	}
	if h.retry == now {
		return nil
	}
	return h // with no floor: the store may be back any moment
}

func (b *Budget) grantAlone(l *lane, now instant) {
	w := l.waiters[0]
	g := &grant{at: b.storeTime(now), leased: b.plan(l.target).leased, report: len(b.pending.paused) > 0}
	g.alone = b.spendAlone(l.target, w.cost, now)
	g.alone.Calls++
	b.hand(l, g, []*waiter{w})
}

// spendAlone charges the rations, and notes the cost for the store.
func (b *Budget) spendAlone(t target, cost store.Cost, now instant) *store.Charge {
	const grain, most = 100, 500
	for _, r := range b.rationsOf(t, now) {
		r.charge(cost.Of(r.unit), now)
	}
	charges, at := b.outage.spent[t], b.storeTime(now)
	if len(charges) == 0 || charges[len(charges)-1].At/grain != at/grain {
		if len(charges) == most {
			charges = halve(charges)
		}
		charges = append(charges, &store.Charge{Plan: 1})
		b.outage.spent[t] = charges
	}
	last := charges[len(charges)-1]
	last.At, last.Cost = at, last.Cost.Plus(cost)
	return last
}

// halve merges charges in pairs, each at the later time.
func halve(charges []*store.Charge) (merged []*store.Charge) {
	for pair := range slices.Chunk(charges, 2) {
		pair[1].Cost, pair[1].Calls = pair[1].Cost.Plus(pair[0].Cost), pair[1].Calls+pair[0].Calls
		merged = append(merged, pair[1])
	}
	return merged
}

// settleAlone corrects the estimate of a permit that was granted in an outage.
func (b *Budget) settleAlone(p *Permit, change store.Cost) {
	now := b.c.now()
	for _, a := range change {
		if a.N > 0 {
			b.spendAlone(p.key.target, store.Cost{a}, now)
			continue
		}
		p.grant.alone.Cost = slices.Clone(p.grant.alone.Cost).Add(a.Unit, a.N)
		for _, r := range b.rationsOf(p.key.target, now) {
			if r.unit == a.Unit {
				r.refund(-a.N, now)
			}
		}
	}
}

// endOutage returns to the store, once the dispatcher has got through to it.
func (b *Budget) endOutage() {
	b.mu.Lock()
	o := b.outage
	if o == nil {
		b.mu.Unlock()
		return
	}
	o.timer.Stop()
	b.outage = nil
	b.unattended.Store(b.shut != nil)
	b.down.Store(new(make(chan struct{})))
	lasted := b.c.now() - o.since
	maps.DeleteFunc(b.pending.paused, func(_ string, own ownPause) bool { return own.until < b.c.now() })
	b.wakeAll()
	b.mu.Unlock()

	b.sendThrottles()
	for t, charges := range o.spent {
		_, err := b.exchange(func(_ *view, plans *planList) store.Call {
			plans.add(t)
			call := &store.Record{}
			for _, charge := range charges {
				call.Charges = append(call.Charges, *charge)
			}
			return call
		})
		b.mu.Unlock()
		b.warn("charging what was spent in the outage", err)
	}
	b.emit(Event{Kind: EventOutage, Reason: fmt.Sprintf("the store was unreachable for %v", rounded(lasted))})
	if o.share > 0 {
		b.holdOff(min(rejoin, lasted))
	}
}

// holdOff asks for nothing for a while, but goes on reporting.
func (b *Budget) holdOff(d time.Duration) {
	defer b.kick()
	for over := time.After(d); ; {
		select {
		case <-b.kicks:
			b.sendThrottles()
			b.sendReports()
		case <-over:
			return
		case <-b.c.closing:
			return
		}
	}
}
