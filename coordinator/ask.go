package coordinator

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/ratebudget/ratebudget/coordinator/internal/store"
)

// Bounds on one call, so that no script runs long.
const (
	mostLanes = 12
	mostTurns = 32
	mostBatch = 4096
)

// lineGrace is a little more than the store lets the front of a line be late.
const lineGrace = 270 * time.Millisecond

// asked is a lane's part in the call that is out.
type asked struct {
	lane    *lane
	plan    *plan
	waiters []*waiter
	unwoken bool // it asked on its own timer, from behind others
}

// sendAsks asks for the lanes that are ready, and hands out what is granted.
func (b *Budget) sendAsks() {
	var lanes []*lane
	reply, err := b.exchange(func(v *view, plans *planList) store.Call {
		if lanes == nil {
			n := min(len(b.ready), mostLanes)
			lanes = slices.Clone(b.ready[:n])
			b.ready = slices.Delete(b.ready, 0, n)
			for _, l := range lanes {
				l.isReady = false
			}
		}
		return b.buildAsks(v, plans, lanes)
	})
	defer b.mu.Unlock()
	if err != nil {
		b.dismissAll(func(*waiter) error { return err })
	}
	for _, l := range lanes {
		l.head = ""
	}
	b.crowded = false
	if reply.Tab {
		b.tab.open(b.asked[0].plan, b.asked[0].lane.rank, b.c.now())
	}
	for i, verdict := range reply.Asks {
		b.apply(&b.asked[i], verdict, reply.Now)
	}
	for _, a := range b.asked {
		clear(a.waiters)
	}
	if len(b.ready) > 0 {
		b.kick()
	}
}

// ask notes which of a lane's waiters the next call is for.
func (b *Budget) ask(l *lane, p *plan) *asked {
	b.asked = slices.Grow(b.asked, 1)[:len(b.asked)+1] // keeps the buffer of the last call
	a := &b.asked[len(b.asked)-1]
	*a = asked{lane: l, plan: p, waiters: a.waiters[:0]}
	for _, w := range l.waiters {
		if len(a.waiters) == cmp.Or(l.width, mostBatch) {
			break
		}
		if !w.gone {
			a.waiters = append(a.waiters, w)
		}
	}
	return a
}

// total adds the waiters' costs to sum.
func (a *asked) total(sum store.Cost) store.Cost {
	for _, w := range a.waiters {
		sum = sum.Plus(w.cost)
	}
	return sum
}

func (b *Budget) buildAsks(v *view, plans *planList, lanes []*lane) store.Call {
	call, now := &store.Acquire{Seed: b.c.seed}, b.c.now()
	b.asked = b.asked[:0]
	for _, l := range lanes {
		unwoken := l.behind && !l.woken && l.due != 0 && l.due <= now
		l.stopTimer()
		l.woken = false
		if l.live == 0 {
			if l.head != "" {
				call.Leaving = append(call.Leaving, l.head)
			}
			continue
		}
		p, number := plans.add(l.target)
		a := b.ask(l, p)
		a.unwoken = unwoken
		call.Asks = append(call.Asks, b.buildAsk(v, a, number, now))
		if !l.slow {
			plans.asking += len(a.waiters)
		}
	}
	if call.Asks == nil && call.Leaving == nil {
		return nil
	}
	if len(b.asked) > 0 && !b.asked[0].lane.slow && b.tab.wanted(now) {
		call.Tab = b.asked[0].plan.tabAt(b.asked[0].lane.rank)
	}
	return call
}

// buildAsk names a lane's first waiters. While there has been room, it offers
// all of them as one batch too, which the store charges in one step.
func (b *Budget) buildAsk(v *view, a *asked, plan int, now instant) store.Ask {
	l := a.lane
	ask := store.Ask{
		Plan: plan, Flow: l.flow, Weight: cmp.Or(v.workflows[l.workflow].Weight, 1),
		Reserve: reserves[l.rank], Head: l.head, Try: l.try,
	}
	if l.width == 0 && len(a.waiters) > 1 {
		ask.Batch = &store.Batch{Cost: a.total(nil), Calls: len(a.waiters)}
	}
	for _, w := range a.waiters[:min(len(a.waiters), cmp.Or(l.width, 2))] {
		if w.ticket == 0 {
			w.ticket = b.storeMicros(w.arrived)
		}
		ask.Turns = append(ask.Turns, store.Turn{
			Cost: w.cost, Ticket: strconv.FormatInt(w.ticket, 10) + l.owner, Waited: (now - w.arrived).Milliseconds(),
		})
	}
	ask.More = l.live > len(ask.Turns)
	return ask
}

func (b *Budget) newLane(key laneKey) *lane {
	l := &lane{laneKey: key, flow: strconv.Itoa(int(key.rank)) + url.QueryEscape(key.workflow)}
	l.id = b.c.listener.add(b, l)
	l.owner = fmt.Sprintf(" %s %d", b.c.id, l.id)
	b.lanes[key] = l
	b.join()
	return l
}

// apply hands out a lane's grants, and settles what becomes of the rest.
func (b *Budget) apply(a *asked, verdict store.Verdict, at int64) {
	l, now := a.lane, b.c.now()
	g := &grant{at: at, marks: verdict.Marks, leased: a.plan.leased, report: verdict.Report, probe: verdict.Probe}
	if b.outage != nil { // the store has yet to hear what was spent and paused meanwhile
		for _, w := range a.waiters[:verdict.Granted] {
			b.giveBack(g, w)
		}
		l.head = verdict.Head
		b.wake(l)
		return
	}
	if verdict.Granted > 0 {
		b.hand(l, g, a.waiters[:verdict.Granted])
		b.crowded = b.crowded || verdict.Granted > 1
		if len(g.leased) > 0 {
			b.pulse.leases = maps.Clone(b.held)
		}
	}
	l.head, l.behind, l.width = verdict.Head, verdict.Why == store.InLine, 0
	if a.unwoken && !l.behind && !l.woken {
		b.c.listener.hearing.Store(false) // its turn came and nobody said so
	}
	refused := verdict.Why != "" && verdict.Why != store.Next
	if refused || verdict.Why == store.Next && verdict.Granted < mostTurns-1 {
		l.width = min(2*verdict.Granted+2, mostTurns)
	}
	if !refused || l.live == 0 || l.waiters[0] != a.waiters[verdict.Granted] {
		b.wake(l)
		return
	}
	b.c.listen()
	b.wakeIn(l, b.patience(a, verdict, now))
	b.hold(l, b.holdupOf(verdict, l, now), now)
}

// hand turns waiters into permits. Those who have gone meanwhile give theirs back.
func (b *Budget) hand(l *lane, g *grant, waiters []*waiter) {
	var spent store.Cost
	now := b.c.now()
	for _, w := range waiters {
		if w.gone {
			b.giveBack(g, w)
			continue
		}
		for _, scope := range g.leased {
			b.held[scope]++
		}
		spent = spent.Plus(w.cost)
		w.grant = g
		b.pulse.granted++
		b.stats.Granted++
		b.stats.Waited += now - w.arrived
		b.release(w, nil)
	}
	l.holdup = nil
	l.tidy()
	b.use(l.laneKey, spent)
}

func (b *Budget) giveBack(g *grant, w *waiter) {
	r := b.report(g, w.key.target)
	r.Refund, r.Probe = r.Refund.Plus(w.cost), g.probe
}

// patience is how long a refused lane waits before it asks again. Messages only
// wake it early; without them it must look for itself.
func (b *Budget) patience(a *asked, verdict store.Verdict, now instant) time.Duration {
	wait := duration(verdict.Wait)
	if b.c.listener.hearing.Load() && !verdict.Shaky {
		if verdict.Why == store.InLine {
			return min(3*wait+lineGrace, 30*time.Second)
		}
		return wait
	}
	poll := min(max((now-a.lane.waiters[0].arrived)/8, 2*time.Millisecond), 100*time.Millisecond)
	switch {
	case verdict.Why == store.Leased || verdict.Why == store.InLine && (wait == 0 || len(a.plan.leased) > 0):
		return poll
	case verdict.Why == store.InLine:
		return min(wait, 5*time.Second)
	}
	return min(wait, 900*time.Millisecond)
}
