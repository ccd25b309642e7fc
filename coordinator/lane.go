package coordinator

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// A rank is a priority as it sorts in the store.
type rank uint8

var (
	priorities = [...]Priority{1: Interactive, 2: Normal, 3: Background}
	// reserves are how much of a long quota may be spent before each rank waits.
	reserves = [...]float64{1: 1, 2: 0.98, 3: 0.9}
)

func rankOf(p Priority) rank { return rank(slices.Index(priorities[:], cmp.Or(p, Normal))) }

type laneKey struct {
	target
	workflow string
	rank     rank
	try      bool
}

// A lane is this instance's waiters of one priority, workflow and target, in
// order of arrival. Only its first stands in the store's line. Budget.mu guards it.
type lane struct {
	laneKey
	id      int64
	flow    string    // its priority and workflow, as the store sorts them
	owner   string    // how its tickets end
	waiters []*waiter // those who have gone are dropped lazily, but the first is live
	live    int

	head    string  // its place in the store's line
	holdup  *holdup // why its first waiter was last refused
	behind  bool    // others stood ahead of it
	slow    bool    // it has been refused, so its waiters have timers
	width   int     // how many waiters to name in the next ask; 0 tries them as one
	isReady bool    // it is in Budget.ready
	due     instant // when its timer fires, or 0
	woken   bool    // that time came from a message
	timer   *time.Timer
	used    bool // since the last heartbeat
}

// A waiter becomes its permit, so that a grant allocates nothing more.
type waiter struct {
	Permit
	next     *waiter // among the arrivals
	lane     *lane
	deadline instant
	signal   chan struct{}
	ticket   int64 // its arrival on the store's clock, fixed so that its place is
	timer    *time.Timer
	gone     bool
	err      error
}

// arrive hands a waiter to the dispatcher. Callers on many cores would spend
// their time on b.mu, so they push onto a list that takes no lock.
func (b *Budget) arrive(w *waiter) {
	next := b.arrivals.Load()
	for w.next = next; !b.arrivals.CompareAndSwap(next, w); w.next = next {
		next = b.arrivals.Load()
	}
	if b.unattended.Load() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.admit()
	} else if next == nil {
		b.kick()
	}
}

// admit puts those who have arrived in their lanes. The caller holds b.mu.
func (b *Budget) admit() {
	var first *waiter
	for w := b.arrivals.Swap(nil); w != nil; {
		w.next, first, w = first, w, w.next
	}
	for first != nil {
		w := first
		first, w.next = w.next, nil
		b.enqueue(w)
	}
}

func (b *Budget) enqueue(w *waiter) {
	if b.waiting >= maxWaiters {
		w.end(b.refuse(ErrOverloaded, 5*time.Second, fmt.Sprintf("%d callers are waiting here already", maxWaiters)))
		return
	}
	if b.shut != nil {
		w.end(b.shut)
		return
	}
	l := b.lanes[w.key]
	if l == nil {
		l = b.newLane(w.key)
	}
	// A retry keeps its place.
	at := len(l.waiters)
	if w.attempt > 1 {
		at, _ = slices.BinarySearchFunc(l.waiters, w.arrived, func(o *waiter, t instant) int { return cmp.Compare(o.arrived, t) })
	}
	l.waiters = slices.Insert(l.waiters, at, w)
	w.lane, l.used = l, true
	l.live++
	b.waiting++
	if at == 0 {
		b.wake(l)
	} else if l.holdup != nil {
		b.judge(w, b.c.now())
	}
	if l.slow {
		b.limitHold(w)
	}
}

func (w *waiter) end(err error) {
	w.gone, w.err = true, err
	if w.timer != nil {
		w.timer.Stop()
	}
	w.signal <- struct{}{}
}

// release ends a waiter that is in a lane. The caller then tidies the lane.
func (b *Budget) release(w *waiter, err error) {
	w.lane.live--
	b.waiting--
	if err != nil {
		b.stats.Refused++
	}
	w.end(err)
}

// dismiss fails one waiter.
func (b *Budget) dismiss(w *waiter, err error) {
	l := w.lane
	first := l.waiters[0] == w
	b.release(w, err)
	if l.tidy(); first {
		b.wake(l)
	}
}

// dismissIf fails each of a lane's waiters for which verdict returns an error.
func (b *Budget) dismissIf(l *lane, verdict func(*waiter) error) {
	if l.live == 0 {
		return
	}
	for _, w := range l.waiters {
		if w.gone {
			continue
		}
		if err := verdict(w); err != nil {
			b.release(w, err)
		}
	}
	firstWent := l.waiters[0].gone
	if l.tidy(); firstWent {
		b.wake(l)
	}
}

func (b *Budget) dismissAll(verdict func(*waiter) error) {
	for _, l := range b.lanes {
		b.dismissIf(l, verdict)
	}
}

func (l *lane) tidy() {
	if l.live == 0 {
		clear(l.waiters)
		l.waiters, l.holdup, l.slow = l.waiters[:0], nil, false
		return
	}
	for l.waiters[0].gone {
		l.waiters[0], l.waiters = nil, l.waiters[1:]
	}
	if len(l.waiters) > 2*l.live {
		l.waiters = slices.DeleteFunc(l.waiters, func(w *waiter) bool { return w.gone })
	}
}

// wake has a lane ask as soon as the dispatcher can, if only to leave the line.
func (b *Budget) wake(l *lane) {
	l.holdup = nil
	if !l.isReady && (l.live > 0 || l.head != "") {
		l.isReady = true
		b.ready = append(b.ready, l)
		b.kick()
	}
	if b.outage != nil {
		b.outage.serveIn(0)
	}
}

// wakeAll has every lane ask again. The caller holds b.mu.
func (b *Budget) wakeAll() {
	for _, l := range b.lanes {
		l.woken = true
		b.wake(l)
	}
}

// wakeIn has a lane ask after d, unless it is due sooner.
func (b *Budget) wakeIn(l *lane, d time.Duration) {
	due := b.c.now() + d
	switch {
	case d <= 0:
		b.wake(l)
	case l.due != 0 && l.due <= due:
	case l.timer != nil:
		l.due = due
		l.timer.Reset(d)
	default:
		l.due = due
		l.timer = time.AfterFunc(d, func() {
			b.mu.Lock()
			defer b.mu.Unlock()
			if l.due != 0 {
				b.wake(l)
			}
		})
	}
}

func (l *lane) stopTimer() {
	if l.due != 0 {
		l.due = 0
		l.timer.Stop()
	}
}
