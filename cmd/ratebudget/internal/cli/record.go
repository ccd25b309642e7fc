package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/ratebudget/ratebudget/bucket"
	"github.com/ratebudget/ratebudget/coordinator"
)

func newRecord(a *app) *cobra.Command {
	var call callFlags
	cmd := &cobra.Command{
		Use:   "record [tokens]",
		Short: "Count one request that has already happened",
		Long: `Count one request that has already happened, even past the limit, and print how the
budget stands. It counts as a success: after a pause it starts the backoff from the
beginning again, and once a probe is due it reopens a stopped budget.`,
		Example: `  ratebudget record
  ratebudget record 3000
  ratebudget record -b anthropic -w nightly --cost input_tokens=2500,output_tokens=500`,
		Args: takes(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 1 && args[0] != "" && args[0] != "null" { // an unset variable, or jq finding no usage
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

// recordPatience bounds a store call with its resends. Each try keeps the client's own timeout.
const recordPatience = 30 * time.Second

func timedOut(err error) bool {
	return errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, context.DeadlineExceeded)
}

func record(ctx context.Context, a *app, call callFlags) error {
	// A record that fails is lost, so it outlasts a busy host's late answers. The
	// library resends the record itself, which only it can do without counting twice.
	if err := a.open(coordinator.WithTimeout(recordPatience)); err != nil {
		return err
	}
	b, err := a.writable(ctx)
	for tries := 1; tries < 3 && timedOut(err); tries++ {
		b, err = a.writable(ctx)
	}
	if err != nil {
		return err
	}
	if err := b.Record(ctx, call.request()); err != nil {
		return err
	}
	r := a.receipt(ctx, b, call.query())
	a.warnUnpriced(r, call)
	cost := bucket.Cost{bucket.Requests: 1}
	maps.Copy(cost, call.cost)
	return a.print(struct {
		receipt
		Recorded bucket.Cost `json:"recorded"`
	}{r, cost}, func(s *screen) { r.draw(s, fmt.Sprintf("Recorded %s.", cost)) })
}
