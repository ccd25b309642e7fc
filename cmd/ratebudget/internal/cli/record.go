package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/spf13/cobra"

	"github.com/ratebudget/ratebudget/bucket"
)

func newRecord(a *app) *cobra.Command {
	var call callFlags
	cmd := &cobra.Command{
		Use:   "record [tokens]",
		Short: "Count one request that has already happened",
		Long: `Count one request that has already happened, even past the limit, and print how the
budget stands. After a pause, it also starts the backoff from the beginning again.`,
		Example: `  ratebudget record
  ratebudget record 3000
  ratebudget record -b anthropic -w nightly --cost input_tokens=2500,output_tokens=500`,
		Args: takes(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 1 && args[0] != "" { // a script may quote a variable that is unset
				if err := addTokens(&call, args[0]); err != nil {
					return err
				}
			}
			return record(cmd.Context(), a, call)
		},
	}
	call.addScope(cmd)
	call.addWorkflow(cmd)
	call.addCost(cmd)
	return cmd
}

func addTokens(call *callFlags, text string) error {
	n, err := bucket.ParseAmount(text)
	if err != nil {
		return fmt.Errorf("tokens: %w", err)
	}
	if _, twice := call.cost[tokens]; twice {
		return errors.New("give the tokens as the argument or in --cost, not both")
	}
	cost := bucket.Cost{tokens: n}
	maps.Copy(cost, call.cost)
	call.cost = cost
	return nil
}

func record(ctx context.Context, a *app, call callFlags) error {
	b, err := a.writable(ctx)
	if err != nil {
		return err
	}
	if err := b.Record(ctx, call.request()); err != nil {
		return err
	}
	r, err := a.receipt(ctx, b, call.query())
	if err != nil {
		return err
	}
	cost := bucket.Cost{bucket.Requests: 1}
	maps.Copy(cost, call.cost)
	return a.print(struct {
		receipt
		Recorded bucket.Cost `json:"recorded"`
	}{r, cost}, func(s *screen) { r.draw(s, fmt.Sprintf("Recorded %s.", cost)) })
}
