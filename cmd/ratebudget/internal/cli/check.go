package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ratebudget/ratebudget/bucket"
	"github.com/ratebudget/ratebudget/config"
	"github.com/ratebudget/ratebudget/coordinator"
)

func newCheck(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "check [FILE]",
		Short: "Test a file and the store, changing nothing",
		Long: `Read the configuration and every stored budget, and show what "apply" would change.

It warns of a Redis set-up that can lose data, of settings that "serve" would refuse, of a
limit in a unit that no preset counts, and of a url that ends in /v1. Warnings leave the
exit code at 0; a store that is unreachable or damaged makes it 69.`,
		Example: `  ratebudget check fleet.yaml
  ratebudget check --redis redis://localhost:6379/0`,
		Args: takes(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error { return check(cmd.Context(), a, args) },
	}
}

type checked struct {
	File     string               `json:"file"`
	Store    string               `json:"store"`
	Budgets  []coordinator.Change `json:"budgets"`
	Warnings []string             `json:"warnings"`
}

func check(ctx context.Context, a *app, args []string) error {
	budgets, err := a.fileBudgets(args)
	if err != nil {
		return err
	}
	if _, _, err := config.Plan(); err != nil {
		return err
	}
	warnings, err := a.fleet.Check(ctx)
	if err != nil {
		return err
	}
	c := checked{a.config.File, a.config.Store(), []coordinator.Change{}, append([]string{}, warnings...)}
	if err := a.config.CheckListen(); err != nil {
		c.Warnings = append(c.Warnings, "serve would not start: "+err.Error())
	}
	for _, budget := range budgets {
		change, err := a.fleet.Diff(ctx, budget.Spec)
		if err != nil {
			return err
		}
		c.Budgets, c.Warnings = append(c.Budgets, change), append(c.Warnings, slips(budget)...)
	}
	if err := a.checkStored(ctx); err != nil {
		return err
	}
	return a.print(c, c.draw)
}

// checkStored reads every budget of the store, to find a damaged one that the file does not name.
func (a *app) checkStored(ctx context.Context) error {
	stored, err := a.fleet.Budgets(ctx)
	if err != nil {
		return err
	}
	for _, name := range stored {
		if _, err := a.fleet.Budget(name).Status(ctx, coordinator.Query{}); errors.Is(err, coordinator.ErrUnavailable) {
			return err
		}
	}
	return nil
}

// slips are what is valid in a budget, but often not meant.
func slips(budget config.Budget) (warnings []string) {
	for _, limit := range budget.Limits {
		if limit.Unit != bucket.Requests && !strings.HasSuffix(limit.Unit, tokens) {
			warnings = append(warnings, fmt.Sprintf("%s: %q counts only calls that give a cost in %s", budget.Name, limit, limit.Unit))
		}
	}
	if budget.URL != nil && strings.HasSuffix(budget.URL.Path, "/v1") {
		warnings = append(warnings, fmt.Sprintf("%s: its url ends in /v1, so clients must leave that off their base URL", budget.Name))
	}
	return warnings
}

func (c checked) draw(s *screen) {
	if c.File != "" {
		s.line(green.of("ok"), plain.of(c.File))
	}
	s.line(green.of("ok"), plain.of(c.Store))
	for _, warning := range c.Warnings {
		s.line(yellow.of("warning:"), plain.of(warning))
	}
	for _, change := range c.Budgets {
		s.line(bold.of(change.Budget), plain.of("would be "+outcome(change)), dim.of("by apply"))
		drawChanges(s, "  ", change)
	}
}
