package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ratebudget/ratebudget/coordinator"
)

var eventKinds = []coordinator.EventKind{
	coordinator.EventThrottle, coordinator.EventRetry, coordinator.EventPause, coordinator.EventResume,
	coordinator.EventBreaker, coordinator.EventLimit, coordinator.EventCreate, coordinator.EventReset,
	coordinator.EventDelete, coordinator.EventImport, coordinator.EventOutage, coordinator.EventRestore,
}

type logOptions struct {
	last                            int
	follow                          bool
	kinds                           []coordinator.EventKind
	workflow, model, tool, instance string
	since                           time.Time
}

func newLog(a *app) *cobra.Command {
	var o logOptions
	cmd := &cobra.Command{
		Use:   "log",
		Short: "Show a budget's throttles, pauses and changes",
		Long: `Show what happened to a budget in the whole fleet, oldest first: each throttle with its
decision, and each pause, resume and change of limits, with who and why. The store keeps
about the last 10,000 events. As JSON, each event is one line.`,
		Example: `  ratebudget log -b openai --follow
  ratebudget log --kind throttle --since 1h -n 1000 | jq .computed_backoff_ms`,
		Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error { return showLog(cmd.Context(), a, o) },
	}
	flags := cmd.Flags()
	flags.IntVarP(&o.last, "last", "n", 50, "show at most this `number` of past events")
	flags.BoolVarP(&o.follow, "follow", "f", false, "keep printing events as they happen")
	flags.Func("kind", fmt.Sprintf("only these `kinds`, with commas between: %v", eventKinds), o.addKinds)
	flags.StringVarP(&o.workflow, "workflow", "w", "", "only the workflow with this `label`")
	flags.StringVar(&o.model, "model", "", "only the model with this `name`")
	flags.StringVar(&o.tool, "tool", "", "only the tool with this `label`")
	flags.StringVar(&o.instance, "instance", "", "only the instance with this `name`")
	flags.Func("since", "only since this `time`, in RFC 3339 or as a duration ago", func(text string) (err error) {
		o.since, err = parseMoment(text, func(d time.Duration) time.Time { return time.Now().Add(-d) })
		return err
	})
	return cmd
}

func (o *logOptions) addKinds(text string) error {
	for word := range strings.SplitSeq(strings.ToLower(text), ",") {
		kind := coordinator.EventKind(strings.TrimSpace(word))
		if !slices.Contains(eventKinds, kind) {
			return fmt.Errorf("the kinds are %v", eventKinds)
		}
		o.kinds = append(o.kinds, kind)
	}
	return nil
}

func (o logOptions) wants(e coordinator.Event) bool {
	is := func(want, got string) bool { return want == "" || want == got }
	return (o.kinds == nil || slices.Contains(o.kinds, e.Kind)) && !e.Time.Before(o.since) &&
		is(o.workflow, e.Workflow) && is(o.model, e.Model) && is(o.tool, e.ToolName) && is(o.instance, e.Instance)
}

// past returns the wanted events, oldest first, and the ID of the newest of all.
func (o logOptions) past(ctx context.Context, b *coordinator.Budget) (events []coordinator.Event, newest string, err error) {
	for e, err := range b.Log(ctx) {
		if err != nil {
			return nil, "", err
		}
		if newest = cmp.Or(newest, e.ID); len(events) == o.last {
			break
		}
		if o.wants(e) {
			events = append(events, e)
		}
	}
	slices.Reverse(events)
	return events, newest, nil
}

func showLog(ctx context.Context, a *app, o logOptions) error {
	if o.last < 0 {
		return errors.New("-n: write 0 or more")
	}
	t, err := a.choose(ctx)
	if err != nil {
		return err
	}
	b := a.fleet.Budget(t.name)
	events, newest, err := o.past(ctx, b)
	if err == nil && newest == "" {
		err = a.exists(ctx, t)
	}
	if err != nil {
		return err
	}
	for _, e := range events {
		if err := a.printEvent(e); err != nil {
			return err
		}
	}
	if o.follow {
		return follow(ctx, a, o, b, cmp.Or(newest, "0-0"))
	}
	if len(events) == 0 && !a.wantsJSON() {
		a.out.lines("No such events in the log of " + t.name + ".")
	}
	return nil
}

// follow carries on through an outage, which it reports once.
func follow(ctx context.Context, a *app, o logOptions, b *coordinator.Budget, after string) error {
	ctx, stop := interruptible(ctx)
	defer stop()
	failing := false
	for e, err := range b.Follow(ctx, after) {
		if err != nil && !failing {
			a.warnf("%s", explain(err))
		}
		if failing = err != nil; failing || !o.wants(e) {
			continue
		}
		if err := a.printEvent(e); err != nil {
			return err
		}
	}
	return nil
}

func (a *app) printEvent(e coordinator.Event) error {
	return a.printLine(e, func(s *screen) { drawEvent(s, e) })
}

func drawEvent(s *screen, e coordinator.Event) {
	st := plain
	switch e.Kind {
	case coordinator.EventThrottle, coordinator.EventBreaker, coordinator.EventOutage:
		st = red
	case coordinator.EventPause:
		st = purple
	case coordinator.EventResume, coordinator.EventRetry:
		st = green
	}
	who := present(cmp.Or(e.By, e.Instance), e.Workflow, scopeText(e.Scope), e.ToolName)
	s.line(dim.of(clock(e.Time)), st.f("%-8s", e.Kind), plain.of(eventText(e)), dim.f("(%s)", strings.Join(who, ", ")))
}

func eventText(e coordinator.Event) string {
	var parts []string
	if e.Throttle != nil {
		parts = append(parts, fmt.Sprintf("%d %s %s", e.StatusCode, e.Action, span(milliseconds(e.ComputedBackoffMS))), e.Clamp)
	}
	if !e.Until.IsZero() {
		parts = append(parts, "until "+clock(e.Until))
	}
	if !e.ActualRetryAt.IsZero() {
		parts = append(parts, fmt.Sprintf("attempt %d, planned for %s", e.Attempt, clock(e.PlannedRetryAt)))
	}
	return strings.Join(present(slices.Concat(parts, []string{e.Reason}, e.Changes)...), "; ")
}

// present leaves out the empty texts.
func present(texts ...string) []string {
	return slices.DeleteFunc(texts, func(text string) bool { return text == "" })
}
