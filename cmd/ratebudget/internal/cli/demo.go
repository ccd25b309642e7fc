package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/ratebudget/ratebudget/cmd/ratebudget/internal/demo"
)

func newDemo(a *app) *cobra.Command {
	var o demo.Options
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Run a small fleet without and with ratebudget",
		Long: `Run the same small fleet against a strict local upstream, without ratebudget and then with
it, and print the measured difference. It takes about 15 seconds, needs nothing installed,
and touches none of your budgets.`,
		Example: `  ratebudget demo
  ratebudget demo --keep --listen 127.0.0.1:8429`,
		Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := interruptible(cmd.Context())
			defer stop()
			o.Out, o.Progress, o.Terminal, o.JSON = a.out.Writer, a.errs.Writer, a.errs.terminal, a.wantsJSON()
			if err := demo.Run(ctx, o); err != nil {
				return cmp.Or(context.Cause(ctx), err)
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&o.Keep, "keep", false, "go on afterwards, with live traffic and the operator's page")
	cmd.Flags().StringVar(&o.Listen, "listen", "", "the page's `address` (default: a free loopback port)")
	return cmd
}
