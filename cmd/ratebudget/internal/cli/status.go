package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ratebudget/ratebudget/coordinator"
)

// A view reads something afresh, and returns it with the way to draw it.
type view func(context.Context) (result any, draw func(*screen), err error)

// A standing is a status with the number of dead letters.
type standing struct {
	coordinator.Status
	DeadLetters int `json:"dead_letters"`
}

func (a *app) standing(ctx context.Context, t target, q coordinator.Query) (s standing, err error) {
	if s.Status, err = a.read(ctx, t, q); err == nil {
		s.DeadLetters, err = a.fleet.Budget(t.name).CountDeadLetters(ctx)
	}
	return s, err
}

func newStatus(a *app) *cobra.Command {
	var call callFlags
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show a budget: its limits, pauses, line and users",
		Long: `Show each limit's use, the pauses with who set them and why, the line, the live instances,
and the use by workflow and model. When nothing says which budget, show them all.`,
		Example: `  ratebudget status -b openai --watch
  ratebudget status | jq .pct`,
		Args: takes(0, 0),
	}
	call.addScope(cmd)
	return a.showing(cmd, func(ctx context.Context) (any, func(*screen), error) {
		t, err := a.choose(ctx)
		if errors.Is(err, errNoChoice) {
			all, err := a.readAll(ctx, call.query())
			return all, func(s *screen) { drawAll(s, a.config.Store(), all) }, err
		} else if err != nil {
			return nil, nil, err
		}
		status, err := a.standing(ctx, t, call.query())
		return status, func(s *screen) { drawStatus(s, status) }, err
	})
}

func newList(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "Show every budget on one line each",
		Long:    `Show the budgets of the store, the file and the plan. The JSON is an array of statuses.`,
		Example: `  ratebudget list --watch
  ratebudget list | jq -r '.[] | select(.tier != "ok") | .budget'`,
		Args: takes(0, 0),
	}
	return a.showing(cmd, func(ctx context.Context) (any, func(*screen), error) {
		all, err := a.readAll(ctx, coordinator.Query{})
		return all, func(s *screen) { drawList(s, a.config.Store(), all) }, err
	})
}

func (a *app) readAll(ctx context.Context, q coordinator.Query) ([]standing, error) {
	targets, err := a.all(ctx)
	if err != nil {
		return nil, err
	}
	all := []standing{}
	for _, t := range targets {
		if s, err := a.standing(ctx, t, q); err == nil {
			all = append(all, s)
		} else if !errors.Is(err, coordinator.ErrUnknownBudget) { // deleted since it was listed
			return nil, err
		}
	}
	return all, nil
}

// showing has a command print a view: once or, with --watch, every second.
func (a *app) showing(cmd *cobra.Command, read view) *cobra.Command {
	watch := cmd.Flags().Bool("watch", false, "redraw every second; as JSON, print a line each time")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		result, draw, err := read(cmd.Context())
		switch {
		case err != nil:
			return err
		case *watch:
			return a.watch(cmd.Context(), read)
		}
		return a.print(result, draw)
	}
	return cmd
}

// watch carries on through failures: an outage is when people watch.
func (a *app) watch(ctx context.Context, read view) error {
	ctx, stop := interruptible(ctx)
	defer stop()
	if !a.wantsJSON() {
		fmt.Fprint(a.out, "\x1b[?1049h\x1b[?25l\x1b[?7l") // the other screen, no cursor, no wrapping
		defer fmt.Fprint(a.out, "\x1b[?7h\x1b[?25h\x1b[?1049l")
	}
	for tick := time.Tick(time.Second); ; {
		result, draw, err := read(ctx)
		switch {
		case ctx.Err() != nil:
			return nil
		case !a.wantsJSON() && err != nil:
			a.out.redraw(func(s *screen) { s.line(red.of(explain(err))) })
		case !a.wantsJSON():
			a.out.redraw(draw)
		case err != nil:
			a.warnf("%s", explain(err))
		default:
			if err := a.out.json(result, ""); err != nil {
				return err
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-tick:
		}
	}
}

// redraw writes a frame over the last one, in one piece so that it does not flicker.
func (s *screen) redraw(draw func(*screen)) {
	var frame bytes.Buffer
	next := &screen{&frame, s.terminal, s.colour}
	next.line(dim.f("%s, every second; Ctrl-C ends it", clock(time.Now())))
	next.line()
	draw(next)
	_, rows := s.size()
	lines := strings.Split(frame.String(), "\n")
	fmt.Fprint(s, "\x1b[H"+strings.Join(lines[:min(len(lines), rows)], "\x1b[K\n")+"\x1b[J")
}
