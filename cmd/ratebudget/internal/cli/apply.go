package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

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
