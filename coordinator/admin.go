package coordinator

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/ratebudget/ratebudget/bucket"
	"github.com/ratebudget/ratebudget/coordinator/internal/store"
)

type author struct{ who, why string }

type authorKey struct{}

// WithAuthor returns a context whose pauses and changes are logged as by who,
// and for that reason. Either may be empty; who defaults to the instance's name.
func WithAuthor(ctx context.Context, who, why string) context.Context {
	clip := func(text string, n int) string { return strings.ToValidUTF8(text[:min(len(text), n)], "") }
	return context.WithValue(ctx, authorKey{}, author{clip(who, maxLabel), clip(why, maxReason)})
}

func authorOf(ctx context.Context, c *Coordinator) author {
	a, _ := ctx.Value(authorKey{}).(author)
	return author{cmp.Or(a.who, c.name), a.why}
}

func (a author) event(kind EventKind) Event { return Event{Kind: kind, By: a.who, Reason: a.why} }

// Pause stops the whole budget for d, and returns when its pause ends. If d is
// zero it backs off: each pause that follows another with no call recorded
// between them is about twice as long. It never shortens a pause.
func (b *Budget) Pause(ctx context.Context, d time.Duration) (time.Time, error) {
	if d < 0 || d > longest {
		return time.Time{}, faultf(ErrInvalid, "cannot pause for %v", d)
	}
	return b.pause(ctx, d, 0)
}

func (b *Budget) pause(ctx context.Context, d time.Duration, strikes int) (time.Time, error) {
	a := authorOf(ctx, b.c)
	reply, err := b.call(ctx, func(v *view, plans *planList) store.Call {
		plans.add(target{})
		return &store.Pause{Wait: millis(d), Backoff: v.backoff(0.75 + rand.Float64()/4), Strikes: strikes, Reason: a.why, By: a.who}
	})
	if err != nil {
		return time.Time{}, err
	}
	e := a.event(EventPause)
	if e.Until = time.UnixMilli(reply.Ends).UTC(); reply.Fresh {
		b.changed()
		b.emitNow(ctx, e)
	}
	return e.Until, nil
}

// Resumed counts the pauses that Resume lifted, and those that it may lift only by force.
type Resumed struct {
	Lifted int `json:"lifted"`
	Kept   int `json:"kept"`
}

// Resume ends a Pause, and the rate ramps back up. Only with force does it also
// lift what the upstream caused: its pauses, an open breaker and a billing stop.
func (b *Budget) Resume(ctx context.Context, force bool) (Resumed, error) {
	reply, err := b.call(ctx, func(*view, *planList) store.Call { return &store.Resume{Force: force, Restamp: newID()} })
	if reply.Lifted > 0 {
		b.emitNow(ctx, authorOf(ctx, b.c).event(EventResume))
		_, err = b.reload(ctx)
	}
	return Resumed{reply.Lifted, reply.Kept}, err
}

// Record counts a call that has already been made, even past the limits. Later
// grants wait it off.
func (b *Budget) Record(ctx context.Context, r Request) error {
	var p Permit
	if err := b.describe(ctx, &r, &p); err != nil {
		return err
	}
	reply, err := b.call(ctx, func(_ *view, plans *planList) store.Call {
		plans.add(p.key.target)
		return &store.Record{
			Charges: []store.Charge{{Plan: 1, Cost: p.cost, Calls: 1}},
			Usage:   []store.Usage{usageRow(usageKey{p.key.workflow, p.key.model}, p.cost)},
		}
	})
	b.noteRecovery(reply)
	return err
}

// History is what another limiter counted.
type History struct {
	// IDs identify it. It is skipped if a history with any of them was imported before.
	IDs         []string
	Calls       []PastCall
	PausedUntil time.Time
	// Backoffs is how many pauses it had taken in a row.
	Backoffs int
}

// PastCall is one request of a History, with its further costs.
type PastCall struct {
	At   time.Time
	Cost bucket.Cost
}

// Import charges a history to the budget, once, and reports whether this call did.
func (b *Budget) Import(ctx context.Context, h History) (bool, error) {
	done, err := query(ctx, b, func(ctx context.Context) (bool, error) { return b.store.Imported(ctx, h.IDs) })
	if done || err != nil {
		return false, err
	}
	charges, err := h.charges()
	if err != nil {
		return false, err
	}
	reply, err := b.call(ctx, func(_ *view, plans *planList) store.Call {
		plans.add(target{})
		return &store.Record{Charges: charges, Imports: h.IDs}
	})
	if err != nil || reply.Skipped {
		return false, err
	}
	b.emitNow(ctx, Event{Kind: EventImport, Reason: fmt.Sprintf("%d requests", len(h.Calls))})
	if left := h.PausedUntil.Sub(time.UnixMilli(reply.Now)); left > 0 {
		_, err = b.pause(WithAuthor(ctx, "", "imported"), left, h.Backoffs)
	}
	return true, err
}

// charges merges neighbouring calls of a long history, each group at its latest time.
func (h History) charges() (charges []store.Charge, err error) {
	calls := slices.SortedFunc(slices.Values(h.Calls), func(a, b PastCall) int { return a.At.Compare(b.At) })
	for group := range slices.Chunk(calls, 1+len(calls)/1000) {
		charge := store.Charge{Plan: 1, Calls: len(group), At: max(1, group[len(group)-1].At.UnixMilli())}
		for _, call := range group {
			if err := call.Cost.Validate(); err != nil {
				return nil, fault{ErrInvalid, err}
			}
			charge.Cost = charge.Cost.Plus(canonical(nil, call.Cost)).Add(bucket.Requests, 1)
		}
		charges = append(charges, charge)
	}
	return charges, nil
}

// A session numbers calls that are made beside the dispatcher's, one at a time.
type session struct {
	id  string
	seq int64
}

func newSessions(instance string) chan *session {
	sessions := make(chan *session, 8)
	for i := range cap(sessions) {
		sessions <- &session{id: fmt.Sprint(instance, "+", i)}
	}
	return sessions
}

// call makes one call for a caller who waits for it, and does not outlast an outage.
func (b *Budget) call(ctx context.Context, build func(*view, *planList) store.Call) (store.Reply, error) {
	if _, err := b.current(ctx); err != nil {
		return store.Reply{}, err
	}
	var s *session
	select {
	case s = <-b.sessions:
		defer func() { b.sessions <- s }()
	case <-ctx.Done():
		return store.Reply{}, ctx.Err()
	}
	for {
		s.seq++
		b.mu.Lock()
		v, plans := b.view.Load(), planList{budget: b}
		call := build(v, &plans)
		b.mu.Unlock()
		*call.Head() = store.Header{Stamp: v.stored.Stamp, Instance: s.id, Seq: s.seq, Keep: millis(3 * idleBeat), Plans: plans.texts}
		reply, err := query(ctx, b, func(ctx context.Context) (store.Reply, error) {
			reply, err := b.store.Send(ctx, call)
			for tries := 1; err != nil && tries < 3 && !isPermanent(err); tries++ {
				reply, err = b.store.Send(ctx, call)
			}
			if err == nil && reply.Stale {
				err = b.refresh(ctx)
			}
			return reply, err
		})
		if err != nil {
			return store.Reply{}, err
		} else if !reply.Stale {
			b.mu.Lock()
			defer b.mu.Unlock()
			b.remember(reply)
			return reply, nil
		}
	}
}
