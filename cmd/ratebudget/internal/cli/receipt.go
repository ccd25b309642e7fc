package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/ratebudget/ratebudget/coordinator"
)

// A place says where a command acted, and who else is there.
type place struct {
	Budget    string `json:"budget"`
	Store     string `json:"store"`
	Instances int    `json:"live_instances"`
}

func placeOf(s coordinator.Status) place { return place{s.Budget, s.Store, len(s.Instances)} }

func (p place) String() string {
	return fmt.Sprintf("%s on %s (%s)", p.Budget, p.Store, count(p.Instances, "live instance"))
}

// A receipt is a place, and how its budget stands.
type receipt struct {
	place
	Tier        coordinator.Tier    `json:"tier"`
	Pct         float64             `json:"pct"`
	Requests    int64               `json:"requests"`
	Limit       int64               `json:"limit"`
	Backoff     coordinator.Backoff `json:"backoff"`
	PausedUntil *time.Time          `json:"pausedUntil"`
}

func receiptOf(s coordinator.Status) receipt {
	return receipt{placeOf(s), s.Tier, s.Pct, s.Requests, s.Limit, s.Backoff, s.PausedUntil}
}

// receipt reads the budget that a command has just changed.
func (a *app) receipt(ctx context.Context, b *coordinator.Budget, q coordinator.Query) (receipt, error) {
	s, err := b.Status(ctx, q)
	if err != nil {
		return receipt{}, fmt.Errorf("%s was changed, but reading it back failed: %w", b.Name(), err)
	}
	s.Store = a.config.Store()
	return receiptOf(s), nil
}

// draw prints what was done, and below it the receipt.
func (r receipt) draw(s *screen, done string) {
	s.lines(done)
	state := []cell{bold.of(r.Budget), tierStyle(r.Tier).of(string(r.Tier))}
	if r.Limit > 0 {
		state = append(state, plain.f("(%s of %s)", grouped(r.Requests), count(r.Limit, "request")))
	}
	s.line(append(state, whereabouts(r.Store, r.Instances))...)
}

func whereabouts(store string, instances int) cell {
	return dim.f("on %s, %s", store, count(instances, "live instance"))
}
