package cli

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/ratebudget/ratebudget/coordinator"
)

func newWait(a *app) *cobra.Command {
	var call callFlags
	cmd := &cobra.Command{
		Use:   "wait",
		Short: "Wait in line for one request, and count it",
		Long: `Wait in the fleet's line until the budget has room for one request, and count it.
If there will be no room in time, exit 75 at once and say when to come back.

Without --model or --key it sits out the pause of any model or key. It cannot know how
the call went, so pass the response to "observe". To hold a place under a concurrent limit
while the work lasts, use run.`,
		Example: `  ratebudget wait -b github && gh api user
  ratebudget wait --cost tokens=1200 --priority background --max-wait 10m`,
		Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error { return wait(cmd.Context(), a, call) },
	}
	call.addPermit(cmd)
	return cmd
}

func wait(ctx context.Context, a *app, call callFlags) error {
	b, err := a.writable(ctx)
	if err != nil {
		return err
	}
	waiting, stop := interruptible(ctx)
	defer stop()
	start := time.Now()
	permit, err := a.acquire(waiting, b, call)
	if refusal, ok := errors.AsType[*coordinator.WaitError](err); ok && a.wantsJSON() {
		return cmp.Or(a.out.json(struct {
			Budget     string    `json:"budget"`
			Granted    bool      `json:"granted"`
			Error      string    `json:"error"`
			RetryAfter float64   `json:"retry_after_seconds"`
			RetryAt    time.Time `json:"retry_at_iso8601"`
		}{b.Name(), false, refusal.Reason, refusal.RetryAfter.Seconds(), refusal.RetryAt.UTC()}, "  "), err)
	}
	if err != nil {
		return err
	}
	waited := time.Since(start)
	permit.Release(ctx) // the call is yet to be made; observe or record says how it went
	r := a.receipt(ctx, b, call.query())
	a.warnUnpriced(r, call)
	return a.print(struct {
		receipt
		Granted  bool  `json:"granted"`
		WaitedMS int64 `json:"waited_ms"`
	}{r, true, waited.Milliseconds()}, func(s *screen) { r.draw(s, "Granted after "+span(waited)+".") })
}
