package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/ratebudget/ratebudget/coordinator"
)

func newPause(a *app) *cobra.Command {
	return withReason(&cobra.Command{
		Use:   "pause [minutes or duration]",
		Short: "Stop the whole fleet for a while",
		Long: `Stop every user of the budget, and print pausedUntil. The pause ends by itself.

With no argument it backs off: each pause that follows another with no record between
them is about twice as long. A pause never shortens one that holds.`,
		Example: `  ratebudget pause
  ratebudget pause 30
  ratebudget pause 90s -b openai --reason 'provider incident'`,
		Args: takes(0, 1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			var d time.Duration
			if len(args) == 1 && args[0] != "" { // a script may quote a variable that is unset
				if d, err = parseSpan(args[0], "min"); err == nil && d == 0 {
					err = errors.New("a pause is longer than 0; leave the time out to back off, or use resume")
				}
			}
			if err != nil {
				return err
			}
			return pause(cmd.Context(), a, d)
		},
	})
}

func pause(ctx context.Context, a *app, d time.Duration) error {
	b, err := a.writable(ctx)
	if err != nil {
		return err
	}
	until, err := b.Pause(ctx, d)
	if err != nil {
		return err
	}
	r := a.receipt(ctx, b, coordinator.Query{})
	return a.print(struct {
		receipt
		Until time.Time `json:"pausedUntil"` // the receipt's is the latest of any scope
	}{r, until}, func(s *screen) {
		r.draw(s, fmt.Sprintf("Paused for %s, until %s.", span(time.Until(until)), clock(until)))
	})
}

func newResume(a *app) *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use:   "resume",
		Short: "End a pause early",
		Long: `End a pause that "pause" set. The rate ramps back up, and the tier is cautious at best
until it has.

What the upstream caused stays unless --force is given: a wait that it asked for, an open
breaker, a billing stop. So it is safe to call from a timer.`,
		Example: `  ratebudget resume
  ratebudget resume -b openai --force --reason 'credit topped up'`,
		Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error { return resume(cmd.Context(), a, force) },
	}
	cmd.Flags().BoolVar(&force, "force", false, "also lift the upstream's pauses, an open breaker and a billing stop")
	return withReason(cmd)
}

func resume(ctx context.Context, a *app, force bool) error {
	b, err := a.writable(ctx)
	if err != nil {
		return err
	}
	resumed, err := b.Resume(ctx, force)
	if err != nil {
		return err
	}
	r := a.receipt(ctx, b, coordinator.Query{})
	done := "Lifted " + count(resumed.Lifted, "pause") + "."
	if resumed.Kept > 0 {
		done += fmt.Sprintf(" Kept %d that the upstream caused, which only --force lifts.", resumed.Kept)
	} else if resumed.Lifted == 0 {
		done = "Nothing was paused."
	}
	return a.print(struct {
		receipt
		coordinator.Resumed
	}{r, resumed}, func(s *screen) { r.draw(s, done) })
}
