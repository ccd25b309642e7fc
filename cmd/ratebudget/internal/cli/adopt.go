package cli

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"

	"github.com/ratebudget/ratebudget/bucket"
	"github.com/ratebudget/ratebudget/config"
	"github.com/ratebudget/ratebudget/coordinator"
)

// adopt imports the state file of a single-host script into a plan's budget,
// which it declares and returns. Without such a file it returns nil.
func (a *app) adopt(ctx context.Context, t target) (*coordinator.Budget, error) {
	if !t.plan {
		return nil, nil
	}
	state, err := config.ReadScriptState()
	if state == nil {
		return nil, err
	}
	b, err := a.fleet.Declare(ctx, t.local.Spec)
	if err != nil {
		return nil, err
	}
	if imported, err := b.Import(ctx, history(state)); !imported || err != nil {
		return b, err
	}
	a.warnf("imported %s from %s into %s on %s",
		count(len(state.Requests), "request"), state.Path, t.name, a.config.Store())
	if state.Provider != "" && state.Provider+"-"+state.Plan != t.name {
		a.warnf("that file names another plan; if it is the right one, set RATE_LIMIT_PROVIDER and RATE_LIMIT_PLAN")
		return b, nil
	}
	return b, a.adoptLimit(ctx, b, state.EstimatedLimit)
}

// adoptLimit takes over the script's own set-limit, if it had one. One host's
// file may lower the fleet's limit, never raise it.
func (a *app) adoptLimit(ctx context.Context, b *coordinator.Budget, limit int64) error {
	if limit == 0 {
		return nil
	}
	s, err := b.Status(ctx, coordinator.Query{})
	switch {
	case err != nil:
	case limit < s.Limit:
		_, err = b.SetRequests(coordinator.WithAuthor(ctx, "", "imported"), limit)
	case limit > s.Limit:
		a.warnf("its higher limit was not taken over; for that, run: ratebudget set-limit %d", limit)
	}
	return err
}

// history identifies a file by its place, in case it grows, and by its content, in case it is copied.
func history(state *config.ScriptState) coordinator.History {
	h := coordinator.History{PausedUntil: state.PausedUntil, Backoffs: state.Consecutive429s}
	content := sha256.New()
	fmt.Fprintln(content, state.PausedUntil.UnixMilli())
	for _, r := range state.Requests {
		h.Calls = append(h.Calls, coordinator.PastCall{At: r.Time, Cost: bucket.Cost{tokens: r.Tokens}})
		fmt.Fprintln(content, r.Time.UnixMilli(), r.Tokens)
	}
	host, _ := os.Hostname()
	place := sha256.Sum256([]byte(host + "\x00" + state.Path))
	h.IDs = []string{fmt.Sprintf("place:%.12x", place[:]), fmt.Sprintf("content:%.12x", content.Sum(nil))}
	return h
}
