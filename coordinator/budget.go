package coordinator

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ratebudget/ratebudget/bucket"
	"github.com/ratebudget/ratebudget/coordinator/internal/preset"
	"github.com/ratebudget/ratebudget/coordinator/internal/store"
)

// Budget is the quota of one upstream: its limits, its line and its pauses. It
// is safe for concurrent use.
//
// Acquire waits for a permit, TryAcquire takes one only if it is free now, and
// Record counts a call that was made without one.
type Budget struct {
	c         *Coordinator
	name      string
	store     *store.Budget
	estimator preset.Estimator
	kept      atomic.Int64 // bytes of the request bodies that Transport holds

	view       atomic.Pointer[view] // nil until loaded
	offset     atomic.Int64         // the store's clock less ours, in microseconds
	loading    loader
	sessions   chan *session                 // for calls that do not go through the dispatcher
	down       atomic.Pointer[chan struct{}] // closed during an outage
	signals    sync.Pool                     // the channels that waiters sleep on; each gets exactly one signal
	arrivals   atomic.Pointer[waiter]
	unattended atomic.Bool // the dispatcher may not admit them: it is in an outage, or closing
	dispatcher

	mu      sync.Mutex
	shut    error // set once the instance drains
	plans   map[target]*plan
	memory  memory
	lanes   map[laneKey]*lane
	ready   []*lane // those that should ask
	waiting int
	held    map[string]int64 // open leases, by scope
	pending pending
	pulse   pulse
	stats   Stats
	outage  *outage // nil while the store answers
}

func newBudget(c *Coordinator, name string) *Budget {
	b := &Budget{
		c: c, name: name, store: store.Open(c.rdb, name),
		loading: loader{turn: make(chan struct{}, 1)}, sessions: newSessions(c.id), dispatcher: newDispatcher(),
		plans: map[target]*plan{}, memory: newMemory(), lanes: map[laneKey]*lane{}, held: map[string]int64{},
	}
	b.signals.New = func() any { return make(chan struct{}, 1) }
	b.down.Store(new(make(chan struct{})))
	return b
}

// Name returns the budget's name.
func (b *Budget) Name() string { return b.name }

// Request describes a call. The zero value is one request of normal priority.
type Request struct {
	// Cost is the estimate, by unit. Requests cost 1 unless it says otherwise.
	Cost bucket.Cost
	// Priority defaults to the workflow's.
	Priority Priority
	// Workflow labels the caller, for fair shares and for the status.
	Workflow string
	// Model selects the limits and pauses of a model or, with a leading slash, a path.
	Model string
	// Key is the call's credential, or any name for it. Only a fingerprint is kept.
	Key string
	// Tool labels the call in the log.
	Tool string
	// MaxWait, if set, stands in for the budget's MaxWait and MaxHold.
	MaxWait time.Duration

	fingerprint string // instead of Key
	path        string // beside Model
}

// Acquire waits its turn for a permit, which the caller ends with Done.
//
// It fails at once, with a [WaitError], if a pause or its own shortfall will
// outlast the context's deadline or the maximum wait; a line that moves holds it
// up to MaxHold. A caller that gives up spends nothing.
func (b *Budget) Acquire(ctx context.Context, r Request) (*Permit, error) {
	return b.acquire(ctx, &r, false)
}

// TryAcquire returns a permit if there is room and nobody is ahead in line, and
// otherwise a [WaitError].
func (b *Budget) TryAcquire(ctx context.Context, r Request) (*Permit, error) {
	return b.acquire(ctx, &r, true)
}

func (b *Budget) acquire(ctx context.Context, r *Request, try bool) (*Permit, error) {
	w := &waiter{}
	if err := b.describe(ctx, r, &w.Permit); err != nil {
		return nil, err
	}
	w.key.try = try
	return b.await(ctx, w)
}

// describe checks a request and fills in a permit for it.
func (b *Budget) describe(ctx context.Context, r *Request, p *Permit) error {
	if err := r.check(); err != nil {
		return err
	}
	v, err := b.current(ctx)
	if err != nil {
		return err
	}
	// Keeping copies of the labels lets the request, and so its cost, stay on the caller's stack.
	p.budget, p.tool, p.maxWait, p.attempt, p.arrived = b, strings.Clone(r.Tool), r.MaxWait, 1, b.c.now()
	p.key = laneKey{target: v.targetOf(r), workflow: strings.Clone(r.Workflow), rank: rankOf(cmp.Or(r.Priority, v.workflows[r.Workflow].Priority))}
	p.cost = canonical(p.room[:0], r.Cost)
	if _, told := p.cost.Get(bucket.Requests); !told {
		p.cost = append(p.cost, store.Amount{Unit: bucket.Requests, N: 1})
	}
	return nil
}

func canonical(into store.Cost, cost bucket.Cost) store.Cost {
	for unit, n := range cost {
		into = append(into, store.Amount{Unit: bucket.Unit(unit), N: n})
	}
	return into
}

func (b *Budget) await(ctx context.Context, w *waiter) (*Permit, error) {
	if err := cmp.Or(ctx.Err(), b.checkFits(ctx, w)); err != nil {
		return nil, err
	}
	w.deadline = longest
	if deadline, ok := ctx.Deadline(); ok {
		w.deadline = deadline.Sub(b.c.start)
	}
	w.signal = b.signals.Get().(chan struct{})
	defer b.signals.Put(w.signal)
	b.arrive(w)
	if done := ctx.Done(); done == nil {
		<-w.signal
	} else {
		select {
		case <-w.signal:
		case <-done:
			b.withdraw(w, ctx.Err())
			<-w.signal
		}
	}
	if w.err != nil {
		return nil, w.err
	}
	return &w.Permit, nil
}

// checkFits fails a cost that can never be granted, by the limits as they are now.
func (b *Budget) checkFits(ctx context.Context, w *waiter) error {
	v := b.view.Load()
	if v.exceeded(w.key.target, w.cost) == nil {
		return nil
	}
	if fresh, err := b.reload(ctx); err == nil {
		v = fresh
	}
	return b.tooLarge(v, w)
}

func (b *Budget) tooLarge(v *view, w *waiter) error {
	limit := v.exceeded(w.key.target, w.cost)
	if limit == nil {
		return nil
	}
	return faultf(ErrTooLarge, "budget %s: a cost of %d %s can never fit the limit of %s", b.name, w.cost.Of(limit.Unit), limit.Unit, limit)
}

// withdraw takes out of line a waiter whose context has ended, unless it was served first.
func (b *Budget) withdraw(w *waiter, cause error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.admit(); w.gone {
		return
	}
	if errors.Is(cause, context.DeadlineExceeded) {
		cause = b.timedOut(w.lane, errors.Join(ErrLimited, cause), "the deadline passed in line")
	}
	b.dismiss(w, cause)
}

func (b *Budget) drain() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.shut = b.shuttingDown()
	b.unattended.Store(true)
	b.admit()
	b.dismissAll(func(*waiter) error { return b.shut })
}

func (b *Budget) shuttingDown() error {
	return b.refuse(ErrClosed, time.Second, "this instance is shutting down")
}
