package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/ratebudget/ratebudget/coordinator"
)

// The exit codes of gate.
const (
	gateOpen   = 0
	gateNarrow = 1
	gateShut   = 2
)

func newGate(a *app) *cobra.Command {
	var call callFlags
	cmd := &cobra.Command{
		Use:   "gate",
		Short: "Say whether an agent may go ahead, spending nothing",
		Long: `Print the budget's tier as JSON, with what it asks of an agent, and exit by it:

  0  ok         go ahead
  0  cautious   skip background checks
  1  throttled  no sub-agents, short answers, no optional jobs
  2  critical   user messages only
  2  paused     stop

Any failure exits 2 as well, with "error" in the JSON.`,
		Example: `  ratebudget gate >/dev/null && ./optional-job.sh
  ratebudget gate -b openai --model gpt-4.1 | jq -r .advice`,
		Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error { return gate(cmd.Context(), a, call.query()) },
	}
	call.addScope(cmd)
	return cmd
}

func gate(ctx context.Context, a *app, q coordinator.Query) error {
	ctx, stop := interruptible(ctx) // so that a timeout's signal exits 2 as well
	defer stop()
	t, err := a.choose(ctx)
	if err != nil {
		return err
	}
	q.Jitter = true
	s, err := a.read(ctx, t, q)
	if err != nil {
		return err
	}
	result := struct {
		receipt
		Advice string `json:"advice"`
		Reason string `json:"reason,omitempty"`
	}{receipt: receiptOf(s)}
	if len(s.Pauses) > 0 {
		result.Reason = s.Pauses[0].Reason
	}
	var code exitStatus
	result.Advice, code = advise(s.Tier)
	if err := a.out.json(result, "  "); err != nil {
		return err
	}
	return code
}

func advise(tier coordinator.Tier) (string, exitStatus) {
	switch tier {
	case coordinator.TierOK:
		return "Go ahead.", gateOpen
	case coordinator.TierCautious:
		return "Go ahead, but skip background checks.", gateOpen
	case coordinator.TierThrottled:
		return "Start no sub-agents, keep answers short, and skip optional jobs.", gateNarrow
	case coordinator.TierCritical:
		return "Answer user messages only.", gateShut
	}
	return "Stop, and make no calls until the pause ends.", gateShut
}

// closeGate is gate's answer to any failure.
func closeGate(a *app, message string) int {
	_ = a.out.json(struct { // the exit code says it too
		Error  string `json:"error"`
		Advice string `json:"advice"`
	}{message, "Stop: the budget could not be checked."}, "  ")
	return gateShut
}
