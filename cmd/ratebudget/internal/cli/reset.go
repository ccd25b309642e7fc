package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/ratebudget/ratebudget/coordinator"
)

func newReset(a *app) *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:   "reset",
		Short: "Forget a budget's usage, pauses and overrides",
		Long: `Forget one budget's usage, pauses, learned limits and set-limit overrides, for the whole
fleet. Its log and dead letters stay. The upstream forgets nothing, so expect 429s if
the usage was real. On a terminal it asks first.`,
		Example: `  ratebudget reset -b openai --yes --reason 'new API key'`,
		Args:    takes(0, 0),
		RunE:    func(cmd *cobra.Command, _ []string) error { return reset(cmd.Context(), a, yes) },
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	return withReason(cmd)
}

func reset(ctx context.Context, a *app, yes bool) error {
	t, err := a.choose(ctx)
	if err != nil {
		return err
	}
	if !yes && a.canAsk() {
		s, err := a.read(ctx, t, coordinator.Query{})
		if err != nil {
			return err
		}
		if err := a.confirm("Forget the usage, pauses and overrides of " + placeOf(s).String()); err != nil {
			return err
		}
	}
	b, err := a.declare(ctx, t)
	if err != nil {
		return err
	}
	return a.edit(ctx, b, (*coordinator.Budget).Reset, "Reset: the usage, pauses and overrides are forgotten.")
}

func newDelete(a *app) *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:   "delete -b NAME",
		Short: "Remove a budget from the store",
		Long: `Remove a budget from the store, but for its log and dead letters. Its callers fail until
it is declared or applied again. The budget must be named with -b, and on a terminal it
asks first.`,
		Example: `  ratebudget delete -b old-provider --yes`,
		Args:    takes(0, 0),
		RunE:    func(cmd *cobra.Command, _ []string) error { return remove(cmd.Context(), a, yes) },
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	return withReason(cmd)
}

func remove(ctx context.Context, a *app, yes bool) error {
	if a.named() == "" {
		return errNoChoice
	}
	if err := a.open(); err != nil {
		return err
	}
	s, err := a.read(ctx, target{name: a.named()}, coordinator.Query{})
	if err == nil && !yes && a.canAsk() {
		err = a.confirm("Delete " + placeOf(s).String())
	}
	if err != nil {
		return err
	}
	if err := a.fleet.Budget(s.Budget).Delete(ctx); err != nil {
		return err
	}
	return a.print(struct {
		place
		Deleted bool `json:"deleted"`
	}{placeOf(s), true}, func(out *screen) {
		out.line(plain.of("Deleted"), bold.of(s.Budget), placeOf(s).where())
	})
}
