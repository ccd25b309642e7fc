package coordinator

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/ratebudget/ratebudget/bucket"
	"github.com/ratebudget/ratebudget/coordinator/internal/store"
)

// Change says what a call did to a budget's spec.
type Change struct {
	Budget  string `json:"budget"`
	Created bool   `json:"created"`
	// Changes has a line for each limit or setting that now holds differently.
	Changes []string `json:"changes"`
	// Limits are the ones that hold now.
	Limits []bucket.Limit `json:"limits"`
	// Outranked are those of the caller's limits that a higher source overrules.
	Outranked []bucket.Limit `json:"outranked,omitempty"`
}

// Declare stores a budget's spec, as a starting process does, and returns the
// budget. It never undoes Apply or SetLimit: if they outrank it, it logs a warning
// and Status lists what they overrule. A spec with no limits removes none, and
// changing a limit's amount keeps what was spent.
func (c *Coordinator) Declare(ctx context.Context, spec Spec) (*Budget, error) {
	if err := spec.Validate(); err != nil {
		return nil, err
	}
	b := c.Budget(spec.Name)
	change, err := b.edit(ctx, edit{name: "declare", own: spec.Limits, do: declare(spec)})
	if err != nil {
		return nil, err
	}
	if !c.transient {
		b.mu.Lock()
		b.join()
		b.mu.Unlock()
	}
	if len(change.Outranked) > 0 {
		c.log.Warn("declared limits are outranked by apply or set-limit", zap.String("budget", b.name),
			zap.Stringers("declared", change.Outranked), zap.Stringers("in_force", change.Limits))
	}
	return b, nil
}

// Apply stores a spec that outranks every declaration, as an orchestrator does.
// If it has no limits, the declared ones hold.
func (c *Coordinator) Apply(ctx context.Context, spec Spec) (Change, error) {
	return c.apply(ctx, spec, false)
}

// Diff returns what Apply would change, and changes nothing.
func (c *Coordinator) Diff(ctx context.Context, spec Spec) (Change, error) {
	return c.apply(ctx, spec, true)
}

func (c *Coordinator) apply(ctx context.Context, spec Spec, dry bool) (Change, error) {
	if err := spec.Validate(); err != nil {
		return Change{}, err
	}
	return c.Budget(spec.Name).edit(ctx, edit{name: "apply", own: spec.Limits, dry: dry, do: func(l *layers, now int64) error {
		l.Applied.replace(spec, now)
		return nil
	}})
}

func declare(spec Spec) func(*layers, int64) error {
	return func(l *layers, now int64) error {
		next := spec
		if old := l.Declared.Spec; old != nil && len(spec.Limits) == 0 {
			if reflect.DeepEqual(spec, Spec{Name: spec.Name}) {
				return nil // a bare name says nothing
			}
			next.Limits = old.Limits
		}
		l.Declared.replace(next, now)
		return nil
	}
}

// replace sets a layer unless it already says the same.
func (l *layer) replace(spec Spec, now int64) {
	if l.Spec == nil || !maps.Equal(settings(*l.Spec), settings(spec)) {
		l.set(&spec, now)
	}
}

// SetLimit overrides the limit that differs from this one only in amount, or adds it.
func (b *Budget) SetLimit(ctx context.Context, limit bucket.Limit) (Change, error) {
	return b.override(ctx, func(Spec) (bucket.Limit, error) { return limit, nil })
}

// SetRequests overrides the number of the budget's one request limit.
func (b *Budget) SetRequests(ctx context.Context, amount int64) (Change, error) {
	return b.override(ctx, func(spec Spec) (bucket.Limit, error) {
		limits := slices.DeleteFunc(spec.Limits, func(l bucket.Limit) bool { return l.Unit != bucket.Requests || l.Kind == bucket.Concurrent })
		if len(limits) != 1 {
			return bucket.Limit{}, faultf(ErrInvalid, "budget %s has %d request limits, so a number alone does not say which: give a whole limit, such as \"%d requests/min\"",
				b.name, len(limits), amount)
		}
		limits[0].Amount = amount
		return limits[0], nil
	})
}

func (b *Budget) override(ctx context.Context, choose func(Spec) (bucket.Limit, error)) (Change, error) {
	return b.edit(ctx, edit{name: "set-limit", existing: true, do: func(l *layers, now int64) error {
		spec, _ := l.inForce()
		limit, err := choose(spec)
		if err != nil {
			return err
		}
		limits := slices.Clone(l.Overrides.limits())
		if i := indexOf(limits, limit); i >= 0 {
			limits[i] = limit
		} else {
			limits = append(limits, limit)
		}
		if err := checkLimits(limits); err != nil {
			return fault{ErrInvalid, err}
		}
		l.Overrides.replace(Spec{Limits: limits}, now)
		return nil
	}})
}

// ClearOverrides undoes every SetLimit and SetRequests.
func (b *Budget) ClearOverrides(ctx context.Context) (Change, error) {
	return b.edit(ctx, edit{name: "clear overrides", existing: true, do: clearOverrides})
}

func clearOverrides(l *layers, now int64) error {
	l.Overrides.set(nil, now)
	return nil
}

// Reset forgets the budget's usage, pauses, learned limits and overrides. Its
// log and dead letters stay.
func (b *Budget) Reset(ctx context.Context) (Change, error) {
	return b.edit(ctx, edit{name: "reset", existing: true, clears: EventReset, do: clearOverrides})
}

// Delete removes the budget, but for its log and dead letters. Its callers fail
// with ErrUnknownBudget until it is declared again.
func (b *Budget) Delete(ctx context.Context) error {
	_, err := b.edit(ctx, edit{name: "delete", existing: true, clears: EventDelete, do: func(l *layers, now int64) error {
		l.Declared.set(nil, now)
		l.Applied.set(nil, now)
		return clearOverrides(l, now)
	}})
	return err
}

// An edit is a change to a budget's layers.
type edit struct {
	name     string
	do       func(l *layers, now int64) error
	own      []bucket.Limit // the caller's limits
	existing bool           // it cannot create the budget
	dry      bool
	clears   EventKind // if set, usage and pauses are forgotten, and this is logged
}

// edit reads the layers, changes them and stores them, again if somebody else was faster.
func (b *Budget) edit(ctx context.Context, e edit) (Change, error) {
	return query(ctx, b, func(ctx context.Context) (Change, error) {
		for {
			v, err := b.sync(ctx, false)
			if err != nil {
				return Change{}, err
			} else if e.existing && !v.layers.exists() {
				return Change{}, b.unknown()
			}
			l := v.layers
			if err := e.do(&l, b.storeTime(b.c.now())); err != nil {
				return Change{}, err
			}
			change := b.compare(v, newView(store.Stored{}, l), e.own)
			if e.dry || l == v.layers {
				return change, nil
			}
			if done, err := b.configure(ctx, v.stored, l, e.clears != ""); err != nil {
				return Change{}, err
			} else if done {
				b.noteChange(ctx, e, change)
				_, err = b.sync(ctx, false)
				return change, err
			}
		}
	})
}

func (b *Budget) noteChange(ctx context.Context, e edit, change Change) {
	event := authorOf(ctx, b.c).event(EventLimit)
	event.Changes = change.Changes
	switch {
	case e.clears != "":
		event.Kind = e.clears
	case change.Created:
		event.Kind = EventCreate
	case len(change.Changes) == 0:
		return
	}
	event.Reason = strings.TrimSuffix(e.name+": "+event.Reason, ": ")
	b.emitNow(ctx, event)
}

func (b *Budget) compare(before, after *view, own []bucket.Limit) Change {
	change := Change{
		Budget: b.name, Created: !before.layers.exists(), Changes: []string{},
		Limits: append([]bucket.Limit{}, after.Limits...), Outranked: after.layers.outranked(own),
	}
	note := func(format string, args ...any) {
		change.Changes = append(change.Changes, fmt.Sprintf(format, args...))
	}
	for _, limit := range after.Limits {
		if i := indexOf(before.Limits, limit); i < 0 {
			note("+ %s", limit)
		} else if before.Limits[i] != limit {
			note("%s -> %s", before.Limits[i], limit)
		}
	}
	for _, limit := range before.Limits {
		if indexOf(after.Limits, limit) < 0 {
			note("- %s", limit)
		}
	}
	was, is := settings(before.Spec), settings(after.Spec)
	names := slices.Sorted(maps.Keys(was))
	for _, name := range names {
		if was[name] != is[name] && name != "name" && name != "limits" && after.layers.exists() {
			note("%s: %s -> %s", name, was[name], is[name])
		}
	}
	return change
}

// settings returns each of a spec's settings as text, by name.
func settings(spec Spec) map[string]string {
	texts := map[string]string{}
	for field, value := range reflect.ValueOf(spec).Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		text, _ := json.Marshal(value.Interface()) // Validate has ruled out NaN
		if d, ok := reflect.TypeAssert[time.Duration](value); ok {
			text = []byte(d.String())
		} else if kind := value.Kind(); kind != reflect.Bool && (value.IsZero() || kind == reflect.Slice && value.Len() == 0) {
			text = []byte("unset")
		}
		texts[name] = string(text)
	}
	return texts
}
