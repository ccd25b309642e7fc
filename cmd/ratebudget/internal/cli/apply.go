package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ratebudget/ratebudget/bucket"
	"github.com/ratebudget/ratebudget/config"
	"github.com/ratebudget/ratebudget/coordinator"
)

func newApply(a *app) *cobra.Command {
	return withReason(&cobra.Command{
		Use:   "apply [FILE]",
		Short: "Store a file's budgets for the whole fleet",
		Long: `Store the budgets of the configuration file, or the one that -b names, and show what
changes. Running workers follow within a second, and one that restarts with an older
file undoes nothing. Budgets that the file leaves out stay as they are.

"check" shows the same changes without making them.`,
		Example: `  ratebudget apply fleet.yaml --reason 'moved up a tier'
  ratebudget apply -b openai`,
		Args: takes(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error { return apply(cmd.Context(), a, args) },
	})
}

// fileBudgets opens the store of the file in args, if any, and returns the
// file's budgets or the one that -b names.
func (a *app) fileBudgets(args []string) ([]config.Budget, error) {
	if len(args) == 1 {
		if a.options.File != "" {
			return nil, errors.New("give the file as the argument or in --config, not both")
		}
		a.options.File = args[0]
	}
	if err := a.open(); err != nil {
		return nil, err
	}
	if a.budget == "" {
		return a.config.Budgets, nil
	}
	t := a.fromFile(a.budget)
	if t.local == nil {
		return nil, fmt.Errorf("%s has no budget named %q", cmp.Or(a.config.File, "the configuration"), a.budget)
	}
	return []config.Budget{*t.local}, nil
}

func apply(ctx context.Context, a *app, args []string) error {
	budgets, err := a.fileBudgets(args)
	switch {
	case err != nil:
		return err
	case a.config.File == "":
		return errors.New("there is no configuration file: name one, as in: ratebudget apply FILE")
	case len(budgets) == 0:
		return fmt.Errorf("%s has no budgets", a.config.File)
	}
	var results []edited
	for _, budget := range budgets {
		change, err := a.fleet.Apply(ctx, budget.Spec)
		if err != nil {
			return fmt.Errorf("applying %s, after %s: %w", budget.Name, count(len(results), "other budget"), err)
		}
		r := a.receipt(ctx, a.fleet.Budget(budget.Name), coordinator.Query{})
		results = append(results, editedBy(change, r))
		if !a.wantsJSON() {
			a.out.line(bold.of(r.Budget), plain.of(outcome(change)), r.where())
			drawChanges(a.out, "  ", change)
		}
	}
	return a.print(results, func(*screen) {})
}

func outcome(change coordinator.Change) string {
	switch {
	case change.Created:
		return "created"
	case len(change.Changes) > 0:
		return "changed"
	}
	return "unchanged"
}

func newCheck(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "check [FILE]",
		Short: "Test a file and the store, changing nothing",
		Long: `Read the configuration, reach the store, and show what "apply" would change. It warns of
what in the store's set-up can lose budgets or dead letters, and of settings that "serve"
would refuse. Warnings leave the exit code at 0.`,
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
	stored, err := a.fleet.Budgets(ctx)
	if err != nil {
		return err
	}
	for _, name := range stored {
		if _, err := a.fleet.Budget(name).Status(ctx, coordinator.Query{}); errors.Is(err, coordinator.ErrUnavailable) {
			return err
		}
	}
	return a.print(c, c.draw)
}

// slips are what is valid in a budget, but often not meant.
func slips(budget config.Budget) (warnings []string) {
	for _, limit := range budget.Limits {
		if limit.Unit != bucket.Requests && !strings.HasSuffix(limit.Unit, tokens) {
			warnings = append(warnings, fmt.Sprintf("%s: %q counts only calls that give a cost in %s", budget.Name, limit, limit.Unit))
		}
	}
	if budget.URL != nil && strings.HasSuffix(strings.TrimSuffix(budget.URL.Path, "/"), "/v1") {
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
