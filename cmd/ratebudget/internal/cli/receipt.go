package cli

import (
	"context"
	"time"

	"github.com/ratebudget/ratebudget/bucket"
	"github.com/ratebudget/ratebudget/coordinator"
)

// A place says where a command acted, and who else is there if that is known.
type place struct {
	Budget    string `json:"budget"`
	Store     string `json:"store"`
	Instances *int   `json:"live_instances"`
}

func placeOf(s coordinator.Status) place { return place{s.Budget, s.Store, new(len(s.Instances))} }

func (p place) String() string { return p.Budget + " " + p.where().text }

func (p place) where() cell {
	if p.Instances == nil {
		return dim.of("on " + p.Store)
	}
	return dim.f("on %s, %s", p.Store, count(*p.Instances, "live instance"))
}

// A receipt is a place, and how its budget stands if that is known.
type receipt struct {
	place
	*figures
	limits []coordinator.LimitStatus
}

type figures struct {
	Tier        coordinator.Tier    `json:"tier"`
	Pct         float64             `json:"pct"`
	Requests    int64               `json:"requests"`
	Limit       int64               `json:"limit"`
	Backoff     coordinator.Backoff `json:"backoff"`
	PausedUntil *time.Time          `json:"pausedUntil"`
}

func receiptOf(s coordinator.Status) receipt {
	return receipt{placeOf(s), &figures{s.Tier, s.Pct, s.Requests, s.Limit, s.Backoff, s.PausedUntil}, s.Limits}
}

// warnUnpriced names a limit that a call got past by giving no cost in its unit.
func (a *app) warnUnpriced(r receipt, call callFlags) {
	for _, l := range r.limits {
		if _, priced := call.cost[l.Unit]; !priced && l.Unit != bucket.Requests && l.Source != coordinator.FromHeaders {
			a.warnf("nothing was counted against %s: give --cost %s=N", l.Limit, l.Unit)
			return
		}
	}
}

// receipt reads the budget that a command has just changed. Failing to is only a
// warning: a script would take an error to mean that it must make the change again.
func (a *app) receipt(ctx context.Context, b *coordinator.Budget, q coordinator.Query) receipt {
	s, err := b.Status(ctx, q)
	if err != nil {
		a.warnf("done, but reading the budget back failed: %s", explain(err))
		return receipt{place: place{Budget: b.Name(), Store: a.config.Store()}}
	}
	s.Store = a.config.Store()
	return receiptOf(s)
}

// draw prints what was done, and below it the receipt.
func (r receipt) draw(s *screen, done string) {
	s.lines(done)
	line := []cell{bold.of(r.Budget)}
	if r.figures != nil {
		line = append(line, tierStyle(r.Tier).of(string(r.Tier)))
		if r.Limit > 0 {
			line = append(line, plain.f("(%s of %s)", grouped(r.Requests), count(r.Limit, "request")))
		}
	}
	s.line(append(line, r.where())...)
}
