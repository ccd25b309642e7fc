package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/spf13/cobra"

	"github.com/ratebudget/ratebudget/decision"
)

func newObserve(a *app) *cobra.Command {
	var call callFlags
	cmd := &cobra.Command{
		Use:   "observe",
		Short: "Decide what a response means, and tell the fleet",
		Long: `Read a response as "decide" does, and record it for the fleet: a throttle pauses
everyone in its scope, and limits in the headers are learned. It counts no request.

It exits 0 with any decision. If the fleet cannot be told, it still prints the decision.`,
		Example: `  ratebudget wait -b github &&
    curl -si https://api.github.com/rate_limit | ratebudget observe -b github --tool curl`,
		Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error { return observe(cmd.Context(), a, call) },
	}
	call.addScope(cmd)
	call.addWorkflow(cmd)
	call.addTool(cmd)
	call.addMaxWait(cmd, "escalate rather than wait longer than this `time` (default: the budget's)")
	return cmd
}

func observe(ctx context.Context, a *app, call callFlags) error {
	response := a.readResponse()
	alone := decision.Call{Now: time.Now(), Attempt: 1, Random: rand.Float64()}
	d := decision.Decide(response, decision.Policy{MaxWait: call.maxWait}, alone)
	b, err := a.writable(ctx)
	if err == nil {
		d, err = b.Observe(ctx, call.request(), response)
	}
	if err != nil {
		return cmp.Or(a.print(d, func(s *screen) { drawDecision(s, d) }), err)
	}
	r := a.receipt(ctx, b, call.query())
	return a.print(observation{d, r}, func(s *screen) {
		drawDecision(s, d)
		r.draw(s, "")
	})
}

// An observation has the fields of a decision and of a receipt.
type observation struct {
	decision decision.Decision
	receipt  receipt
}

func (o observation) MarshalJSON() ([]byte, error) {
	first, err := json.Marshal(o.decision)
	if err != nil {
		return nil, err
	}
	second, err := json.Marshal(o.receipt)
	if err != nil {
		return nil, err
	}
	return fmt.Appendf(nil, "%s,%s", first[:len(first)-1], second[1:]), nil
}
