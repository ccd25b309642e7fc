package coordinator

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/ratebudget/ratebudget/coordinator/internal/store"
)

// current returns the view to work with, loading it if there is none.
func (b *Budget) current(ctx context.Context) (*view, error) {
	if v := b.view.Load(); v != nil && v.layers.exists() {
		return v, nil
	}
	return b.reload(ctx)
}

// reload returns the view as the store has it now.
func (b *Budget) reload(ctx context.Context) (*view, error) {
	return query(ctx, b, func(ctx context.Context) (*view, error) {
		v, err := b.sync(ctx, false)
		if err == nil && !v.layers.exists() {
			return nil, b.unknown()
		}
		return v, err
	})
}

// query is bounded for an operation on one budget. In an outage it fails at once.
func query[T any](ctx context.Context, b *Budget, op func(context.Context) (T, error)) (none T, err error) {
	if err := checkName(b.name); err != nil {
		return none, fault{ErrInvalid, err}
	}
	if err := b.unavailable(); err != nil {
		return none, err
	}
	return bounded(ctx, b.c, op)
}

func (b *Budget) unknown() error {
	return faultf(ErrUnknownBudget, "there is no budget %q in the store: declare or apply it first", b.name)
}

// refresh answers a script that found the view stale.
func (b *Budget) refresh(ctx context.Context) error {
	v, err := b.sync(ctx, true)
	if err == nil && !v.layers.exists() {
		return b.unknown()
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, p := range b.plans {
		if p.To != 0 {
			p.view = nil // a calendar window may have turned
		}
	}
	return err
}

// sync loads the spec. If the store has lost something that this instance
// remembers, it puts that back first. Otherwise it writes only to mend, and then
// only if it may.
func (b *Budget) sync(ctx context.Context, mend bool) (*view, error) {
	asked := b.loading.begun.Load()
	select {
	case b.loading.turn <- struct{}{}:
		defer func() { <-b.loading.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if b.loading.ended > asked && !mend { // a load that began after this call serves it too
		return b.view.Load(), nil
	}
	number := b.loading.begun.Add(1)
	v, err := b.reconcile(ctx, mend)
	if err == nil {
		b.loading.ended = number
	}
	return v, err
}

// A loader lets one load of the spec run at a time, and numbers them.
type loader struct {
	turn  chan struct{}
	begun atomic.Int64
	ended int64
}

func (b *Budget) reconcile(ctx context.Context, mend bool) (*view, error) {
	old := b.view.Load()
	for restored := false; ; {
		stored, l, err := b.load(ctx)
		if err != nil {
			return nil, err
		}
		remembers := old != nil && old.stored.Stamp != ""
		lost := remembers && stored.Born != old.stored.Born
		switch {
		case remembers && l.merge(old.layers):
			_, err = b.configure(ctx, stored, l, false)
		case !restored && (lost || stored.Stamp != "" && !stored.Whole && (mend || remembers)):
			restored, err = true, b.restore(ctx, newView(stored, l), old, lost)
		case old != nil && stored.Stamp == old.stored.Stamp && stored.Restored == old.stored.Restored:
			return old, nil
		default:
			return b.adopt(newView(stored, l), old), nil
		}
		if err != nil {
			return nil, err
		}
	}
}

func (b *Budget) load(ctx context.Context) (stored store.Stored, l layers, err error) {
	if stored, err = b.store.Load(ctx); err != nil {
		return stored, l, err
	}
	b.setClock(stored.Now)
	if stored.Format > store.Format {
		return stored, l, faultf(ErrUnavailable, "budget %s is stored in format %d, and this release reads format %d: upgrade it",
			b.name, stored.Format, store.Format)
	}
	if stored.Stamp != "" {
		if err := json.Unmarshal([]byte(stored.Spec), &l); err != nil {
			return stored, l, faultf(ErrUnavailable, "the stored spec of budget %s is damaged: %w", b.name, err)
		}
	}
	return stored, l, nil
}

// configure stores layers, and reports false if somebody else changed them first.
func (b *Budget) configure(ctx context.Context, stored store.Stored, l layers, forget bool) (bool, error) {
	text, err := json.Marshal(l)
	if err != nil {
		return false, fault{ErrInvalid, err}
	}
	// The name goes first and comes out last, so that a list misses no budget.
	if l.exists() {
		if err := b.store.Register(ctx); err != nil {
			return false, err
		}
	}
	done, err := b.store.Configure(ctx, store.Change{Stamp: stored.Stamp, Restamp: newID(), Spec: string(text), Clear: forget})
	if done && !l.exists() {
		err = b.store.Unregister(ctx)
	}
	return done, err
}

// adopt makes a view the current one, and has the waiters follow it.
func (b *Budget) adopt(v, old *view) *view {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.view.Store(v)
	if old != nil && v.stored.Epoch > old.stored.Epoch {
		b.memory = newMemory() // heartbeats read again what still holds
	}
	b.dismissAll(func(w *waiter) error { return b.tooLarge(v, w) })
	b.wakeAll()
	return v
}

// restore sends the store what was seen under the old view, counted by the limits of v.
func (b *Budget) restore(ctx context.Context, v, old *view, lost bool) error {
	b.mu.Lock()
	targets, records := slices.AppendSeq([]target{{}}, maps.Keys(b.plans)), maps.Clone(b.memory.Records)
	b.mu.Unlock()
	if old == nil {
		old = v
	}
	for chunk := range slices.Chunk(targets, mostLanes) {
		memory := store.Memory{Epoch: old.stored.Epoch, Records: store.Records{}, Lost: lost, Restamp: newID(), By: b.c.name}
		for _, t := range chunk {
			p := v.planFor(t, b.storeTime(b.c.now()))
			memory.Plans = append(memory.Plans, p.text)
			records.Keep(memory.Records, &p.Plan)
		}
		if err := b.store.Restore(ctx, memory); err != nil {
			return err
		}
	}
	if lost {
		b.emit(Event{Kind: EventRestore, Reason: "the store had lost the budget, and this instance put back what it last saw"})
	}
	return nil
}
