// Package coordinator shares one rate budget per upstream API among any number
// of processes, through Redis. Callers wait their turn instead of failing, and
// when one of them is throttled, all of them stop.
//
// Programs that speak HTTP need only [Budget.Transport]. Others wrap their calls
// in [Budget.Do], or use [Budget.Acquire], [Permit.Observe] and [Permit.Done].
package coordinator

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	mathrand "math/rand/v2"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/zap"

	"github.com/ratebudget/ratebudget/coordinator/internal/store"
)

// Coordinator is one instance of the fleet. A process needs only one, and may
// use it from any number of goroutines.
type Coordinator struct {
	rdb       redis.UniversalClient
	log       *zap.Logger
	name      string
	timeout   time.Duration
	transient bool

	id    string
	seed  float64 // this instance's place in the jitter after a pause
	start time.Time

	// life outlasts closing, so that what is pending can still be sent.
	life    context.Context
	end     context.CancelFunc
	closing chan struct{}
	workers sync.WaitGroup

	size     atomic.Int64 // how many budgets have a dispatcher
	listener listener
	journal  journal

	mu       sync.Mutex
	budgets  map[string]*Budget
	draining bool
	closed   bool
}

// An Option changes how New sets up a Coordinator.
type Option func(*Coordinator)

// WithLogger has decisions, pauses and outages logged. The default is silence.
func WithLogger(log *zap.Logger) Option { return func(c *Coordinator) { c.log = log } }

// WithName names the instance in the status and the log. The default is host:pid.
func WithName(name string) Option { return func(c *Coordinator) { c.name = name } }

// WithTimeout sets how long the store may stay silent before it counts as down.
// The default is a second.
func WithTimeout(d time.Duration) Option { return func(c *Coordinator) { c.timeout = d } }

// Transient marks a short-lived process, such as a command. It takes no share of
// a budget from the fleet, and so fails at once when the store is down.
func Transient() Option { return func(c *Coordinator) { c.transient = true } }

// New returns a Coordinator that keeps its budgets in rdb. It does no I/O.
func New(rdb redis.UniversalClient, options ...Option) *Coordinator {
	host, _ := os.Hostname() // the pid alone will do
	c := &Coordinator{
		rdb: rdb, log: zap.NewNop(), name: fmt.Sprintf("%s:%d", host, os.Getpid()), timeout: time.Second,
		id: newID(), seed: mathrand.Float64(), start: time.Now(),
		closing: make(chan struct{}), budgets: map[string]*Budget{},
	}
	c.life, c.end = context.WithCancel(context.Background())
	for _, option := range options {
		option(c)
	}
	return c
}

// Budget returns a budget that somebody has declared. It does no I/O: if there
// is none of that name, its methods fail with ErrUnknownBudget.
func (c *Coordinator) Budget(name string) *Budget {
	if b := c.known(name); b != nil {
		return b
	}
	return c.keep(newBudget(c, name))
}

// keep returns the one Budget of b's name, which is b if there was none.
func (c *Coordinator) keep(b *Budget) *Budget {
	c.mu.Lock()
	defer c.mu.Unlock()
	if known := c.budgets[b.name]; known != nil {
		return known
	}
	if c.draining {
		b.shut = b.shuttingDown()
		b.unattended.Store(true)
	}
	c.budgets[b.name] = b
	return b
}

// Lookup is Budget for a name from outside the program: it fails at once, and
// keeps nothing, if there is no such budget.
func (c *Coordinator) Lookup(ctx context.Context, name string) (*Budget, error) {
	b := c.known(name)
	if b == nil {
		b = newBudget(c, name)
	}
	if _, err := b.current(ctx); err != nil {
		return nil, err
	}
	return c.keep(b), nil
}

// Budgets lists the names of the budgets in the store, in order.
func (c *Coordinator) Budgets(ctx context.Context) ([]string, error) {
	return bounded(ctx, c, func(ctx context.Context) ([]string, error) { return store.Names(ctx, c.rdb) })
}

// Drain tells all waiters, and all later callers, to come back elsewhere: they
// fail with ErrClosed. Open permits carry on until Close.
func (c *Coordinator) Drain() {
	c.mu.Lock()
	c.draining = true
	c.mu.Unlock()
	for _, b := range c.all() {
		b.drain()
	}
}

// Close drains the instance, sends what it has yet to report and releases its
// leases. It leaves the Redis client open.
func (c *Coordinator) Close() error {
	c.Drain()
	c.mu.Lock()
	if !c.closed {
		c.closed = true
		close(c.closing)
	}
	c.mu.Unlock()
	for _, b := range c.all() {
		b.kick()
	}
	defer c.end()
	_, err := bounded(context.Background(), c, func(context.Context) (struct{}, error) {
		c.workers.Wait()
		return struct{}{}, nil
	})
	return err
}

func (c *Coordinator) known(name string) *Budget {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.budgets[name]
}

func (c *Coordinator) all() []*Budget {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.budgets))
}

// spawn runs a goroutine that Close waits for, unless it is too late for that.
func (c *Coordinator) spawn(work func()) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.closed {
		c.workers.Go(work)
	}
	return !c.closed
}

func (c *Coordinator) isClosing() bool {
	select {
	case <-c.closing:
		return true
	default:
		return false
	}
}

// sleep waits for d, and reports false if the instance began to close instead.
func (c *Coordinator) sleep(d time.Duration) bool {
	select {
	case <-c.closing:
		return false
	case <-time.After(d):
		return true
	}
}

// An instant is a time on this process's monotonic clock. A wrong wall clock
// therefore changes nothing.
type instant = time.Duration

func (c *Coordinator) now() instant { return time.Since(c.start) }

// bounded runs a store operation for a caller. It returns in time even on a
// client that ignores contexts, as go-redis does by default.
func bounded[T any](ctx context.Context, c *Coordinator, op func(context.Context) (T, error)) (T, error) {
	type result struct {
		value T
		err   error
	}
	opCtx, cancel := context.WithTimeout(ctx, 2*c.timeout)
	defer cancel()
	done := make(chan result, 1)
	go func() {
		value, err := op(opCtx)
		done <- result{value, err}
	}()
	var r result
	select {
	case r = <-done:
	case <-opCtx.Done():
		r.err = fmt.Errorf("no answer in %v", 2*c.timeout)
	}
	if r.err != nil && ctx.Err() != nil {
		return r.value, ctx.Err()
	}
	return r.value, storeError(r.err)
}

func newID() string { return rand.Text()[:12] }

// millis rounds up, so that no wait ends early.
func millis(d time.Duration) int64 {
	return int64((min(d, longest) + time.Millisecond - 1) / time.Millisecond)
}

func duration(ms int64) time.Duration { return time.Duration(ms) * time.Millisecond }

// longest caps every wait, so that sums of times cannot overflow.
const longest = 10 * 365 * 24 * time.Hour
