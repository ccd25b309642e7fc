package cli

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ratebudget/ratebudget/bucket"
	"github.com/ratebudget/ratebudget/coordinator"
)

// An edit is one of the library's calls that change a budget's limits.
type edit func(*coordinator.Budget, context.Context) (coordinator.Change, error)

func newSetLimit(a *app) *cobra.Command {
	var undo bool
	cmd := &cobra.Command{
		Use:   `set-limit {N | "LIMIT" | --clear}`,
		Short: "Change a limit for the whole fleet, now",
		Long: `Override a limit. A number changes the budget's one request limit. A whole limit
replaces the one with the same unit, period and scope, or is added.

Running workers follow within a second and keep what they have spent. An override
outranks the file and "apply" until --clear or "reset".`,
		Example: `  ratebudget set-limit 150
  ratebudget set-limit -b openai '100k tokens/min per model' --reason 'provider incident'
  ratebudget set-limit -b openai --clear`,
		RunE: func(cmd *cobra.Command, args []string) error {
			change, err := parseOverride(strings.Join(args, " "), undo)
			if err != nil {
				return err
			}
			b, err := a.writable(cmd.Context())
			if err != nil {
				return err
			}
			return a.edit(cmd.Context(), b, change, "")
		},
	}
	cmd.Flags().BoolVar(&undo, "clear", false, "undo every override")
	return withReason(cmd)
}

func parseOverride(text string, undo bool) (edit, error) {
	if undo == (text != "") {
		return nil, errors.New(`give one of: a number of requests, a limit such as "500 requests/min", or --clear`)
	}
	if undo {
		return (*coordinator.Budget).ClearOverrides, nil
	}
	if n, err := bucket.ParseAmount(text); err == nil {
		return func(b *coordinator.Budget, ctx context.Context) (coordinator.Change, error) {
			return b.SetRequests(ctx, n)
		}, nil
	}
	limit, err := bucket.ParseLimit(text)
	return func(b *coordinator.Budget, ctx context.Context) (coordinator.Change, error) {
		return b.SetLimit(ctx, limit)
	}, err
}

// edited is a receipt with what changed.
type edited struct {
	receipt
	Created   bool           `json:"created"`
	Changes   []string       `json:"changes"`
	Limits    []bucket.Limit `json:"limits"`
	Outranked []bucket.Limit `json:"outranked,omitempty"`
}

func editedBy(change coordinator.Change, r receipt) edited {
	return edited{r, change.Created, change.Changes, change.Limits, change.Outranked}
}

func (a *app) edit(ctx context.Context, b *coordinator.Budget, do edit, done string) error {
	change, err := do(b, ctx)
	if err != nil {
		return err
	}
	r := a.receipt(ctx, b, coordinator.Query{})
	if done == "" && len(change.Changes) == 0 {
		done = "The limits are as they were."
	}
	return a.print(editedBy(change, r), func(s *screen) {
		drawChanges(s, "", change)
		r.draw(s, done)
	})
}

func drawChanges(s *screen, indent string, change coordinator.Change) {
	for _, line := range change.Changes {
		st := yellow
		if strings.HasPrefix(line, "+") {
			st = green
		} else if strings.HasPrefix(line, "-") {
			st = red
		}
		s.line(st.of(indent + line))
	}
	for _, limit := range change.Outranked {
		s.line(yellow.f("%s%s does not hold: set-limit outranks it until set-limit --clear", indent, limit))
	}
}
