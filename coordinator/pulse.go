package coordinator

import (
	"net/url"
	"time"

	"github.com/ratebudget/ratebudget/coordinator/internal/store"
)

const (
	busyBeat = 2 * time.Second // well inside a lease of 12 s
	idleBeat = 4 * time.Second

	mostRows  = 128 // of usage in one heartbeat
	mostFlows = 16
)

// A pulse is the state of a budget's heartbeat, which renews leases, reports
// usage, and keeps this instance ready for an outage. Budget.mu guards it.
type pulse struct {
	timer    *time.Timer
	last     instant
	next     instant // 0 if none is planned
	due      bool
	beats    int
	interval time.Duration // the longest from the last to the next

	usage              map[usageKey]store.Cost
	granted, throttled int64
	demand             float64

	share  float64          // of the budget, to spend in an outage
	fleet  int              // instances that share it
	leases map[string]int64 // as the store last knew them
}

type usageKey struct{ workflow, model string }

// keep is how long the store should remember a silent instance.
func (p *pulse) keep() time.Duration { return max(p.interval, idleBeat) + 2*idleBeat }

// busy is the interval while the budget is in use. A large fleet beats more slowly.
func (p *pulse) busy(leased bool) time.Duration {
	interval := busyBeat * time.Duration(1+p.fleet/50)
	if leased {
		return min(interval, idleBeat)
	}
	return interval
}

// use notes spending for the status, and has it reported soon. The caller holds b.mu.
func (b *Budget) use(key laneKey, cost store.Cost) {
	p := &b.pulse
	if p.usage == nil {
		p.usage = map[usageKey]store.Cost{}
	}
	k := usageKey{key.workflow, key.model}
	if _, known := p.usage[k]; !known && len(p.usage) >= mostRows {
		k = usageKey{workflow: "(other)"}
	}
	if len(cost) > 0 {
		p.usage[k] = p.usage[k].Plus(cost)
	}
	b.beatSoon()
}

func (b *Budget) beatSoon() { b.beatBy(b.pulse.last + b.pulse.busy(len(b.held) > 0)) }

// join starts the heartbeat, if it is not running. The caller holds b.mu.
func (b *Budget) join() {
	if b.pulse.next != 0 {
		return
	}
	if b.c.transient { // most are gone before then
		b.beatBy(b.c.now() + busyBeat)
	} else if b.pulse.beats == 0 {
		b.pulse.due = true
		b.kick()
		b.c.listen()
	}
}

// beatBy plans a heartbeat, unless one comes sooner. The caller holds b.mu.
func (b *Budget) beatBy(t instant) {
	p := &b.pulse
	if p.next != 0 && p.next <= t {
		return
	}
	p.next = t
	if p.timer != nil {
		p.timer.Stop()
	}
	p.timer = time.AfterFunc(t-b.c.now(), func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		p.due = true
		b.kick()
	})
}

// takeBeat empties the counters into a heartbeat. The caller holds b.mu.
func (b *Budget) takeBeat() *store.Beat {
	p, now := &b.pulse, b.c.now()
	p.demand = (p.demand + float64(p.granted)/max(now-p.last, 250*time.Millisecond).Seconds()) / 2
	beat := &store.Beat{Name: b.c.name, Share: p.share, Granted: p.granted, Throttled: p.throttled}
	if !b.c.transient {
		beat.Demand = p.demand + 0.01 // an idle fleet shares evenly
	}
	for k, cost := range p.usage {
		beat.Usage = append(beat.Usage, usageRow(k, cost))
	}
	beat.Flows = map[string]int{}
	for _, l := range b.lanes {
		if l.slow && (len(beat.Flows) < mostFlows || beat.Flows[l.flow] > 0) {
			beat.Flows[l.flow] += l.live
		}
	}
	p.interval = p.busy(len(b.held) > 0)
	if p.granted == 0 && len(b.held) == 0 {
		// However many budgets an idle instance has, it makes under one call a second.
		p.interval = max(idleBeat, p.interval, 2*time.Second*time.Duration(b.c.size.Load()))
	}
	p.usage, p.granted, p.throttled, p.last, p.next, p.due = nil, 0, 0, now, 0, false
	return beat
}

func usageRow(k usageKey, cost store.Cost) store.Usage {
	return store.Usage{Workflow: url.QueryEscape(k.workflow), Model: url.QueryEscape(k.model), Cost: cost}
}

func (b *Budget) sendBeat() {
	var beat *store.Beat
	var targets []target
	reply, err := b.exchange(func(_ *view, plans *planList) store.Call {
		if beat == nil {
			if !b.pulse.due {
				return nil
			}
			targets, beat = b.targetsToRead(), b.takeBeat()
		}
		beat.Watch = nil
		for _, t := range targets {
			p, _ := plans.add(t)
			beat.Watch = append(beat.Watch, p.longTallies()...)
		}
		return beat
	})
	defer b.mu.Unlock()
	if beat == nil {
		return
	}
	p := &b.pulse
	if p.beats++; err != nil {
		p.beats = 0
		return // the budget is gone; its next use starts the heartbeat again
	}
	p.share, p.fleet = reply.Share, reply.Fleet
	switch {
	case p.beats < 4 && !b.c.transient: // shares take a few rounds to even out
		b.beatBy(p.last + 125*time.Millisecond<<p.beats)
	case reply.Short:
		b.beatBy(p.last + time.Second)
	default:
		b.beatBy(p.last + p.interval)
	}
}

// sayGoodbye gives up this instance's places, leases and share.
func (b *Budget) sayGoodbye() {
	var beat *store.Beat
	_, err := b.exchange(func(*view, *planList) store.Call {
		if beat != nil {
			return beat
		}
		if b.pulse.timer != nil {
			b.pulse.timer.Stop()
		}
		if b.seq == 0 || b.outage != nil || !b.view.Load().layers.exists() {
			return nil
		}
		beat = b.takeBeat()
		beat.Goodbye = true
		for _, l := range b.lanes {
			if l.stopTimer(); l.head != "" {
				beat.Leaving = append(beat.Leaving, l.head)
			}
		}
		return beat
	})
	b.mu.Unlock()
	b.warn("leaving the fleet", err)
}
