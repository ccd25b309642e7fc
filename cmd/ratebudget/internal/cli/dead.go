package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/ratebudget/ratebudget/coordinator"
)

func newDead(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dead",
		Short: "List, show, replay or drop the work that was given up on",
		Long: `A dead letter is work that a budget gave up on: an HTTP request, if the budget has
dead_letters on, or the payload of a Go program's task. It stays until it is replayed
with success or dropped.`,
		Example: `  ratebudget dead list -b openai
  ratebudget dead replay -b openai --all -H @auth.txt`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				return errors.New("the commands of dead are list, show, replay and drop")
			}
			return cmd.Help()
		},
	}
	cmd.AddCommand(newDeadList(a), newDeadShow(a), newDeadReplay(a), newDeadDrop(a))
	return cmd
}

// letters chooses the budget and lists its dead letters, newest first; all of them if most is 0.
func (a *app) letters(ctx context.Context, most int) (target, []coordinator.Letter, error) {
	t, err := a.choose(ctx)
	if err != nil {
		return t, nil, err
	}
	letters := []coordinator.Letter{}
	for l, err := range a.fleet.Budget(t.name).DeadLetters(ctx) {
		if err != nil {
			return t, nil, err
		}
		if letters = append(letters, l); len(letters) == most {
			break
		}
	}
	if len(letters) == 0 {
		err = a.exists(ctx, t)
	}
	return t, letters, err
}

func newDeadList(a *app) *cobra.Command {
	var most int
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List dead letters, newest first, without their bodies",
		Example: `  ratebudget dead list -b openai | jq -r '.[] | select(.workflow == "nightly") | .id'`,
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			t, letters, err := a.letters(cmd.Context(), most)
			if err != nil {
				return err
			}
			return a.print(letters, func(s *screen) {
				if len(letters) == 0 {
					s.lines(t.name + " has no dead letters.")
				} else {
					s.table("ID,TIME,WORK,WORKFLOW,REASON", rowsOf(letters, letterRow))
				}
			})
		},
	}
	cmd.Flags().IntVarP(&most, "last", "n", 0, "show at most this `number` (default: all)")
	return cmd
}

func letterRow(l coordinator.Letter) []cell {
	return []cell{bold.of(l.ID), dim.of(clock(l.Time)), plain.of(clip(work(l), 32)), plain.of(cmp.Or(l.Workflow, "-")), plain.of(clip(l.Reason, 40))}
}

func work(l coordinator.Letter) string {
	if l.Request == nil {
		return "payload of " + count(l.Size, "byte")
	}
	return strings.TrimSuffix(l.Request.Method+" "+l.Request.Path+"?"+l.Request.Query.Encode(), "?")
}

func newDeadShow(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "show ID",
		Short:   "Show one dead letter, whole",
		Long:    `Show one dead letter. In JSON its payload, or its request's body, is in base64.`,
		Example: `  ratebudget dead show -b openai ID | jq -r .request.body | base64 -d`,
		Args:    takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			t, err := a.choose(cmd.Context())
			if err != nil {
				return err
			}
			l, err := a.fleet.Budget(t.name).DeadLetter(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			return a.print(l, func(s *screen) { drawLetter(s, l) })
		},
	}
}

func drawLetter(s *screen, l coordinator.Letter) {
	s.line(bold.of(l.ID), plain.f("given up at %s after %s: %s", clock(l.Time), count(l.Attempts, "attempt"), l.Reason))
	for _, label := range [][2]string{
		{"workflow", l.Workflow}, {"model", l.Model}, {"tool", l.Tool}, {"priority", string(l.Priority)},
		{"cost", l.Cost.String()}, {"key", l.Key}, {"idempotency key", l.IdempotencyKey},
	} {
		if label[1] != "" {
			s.line(dim.of(label[0]+":"), plain.of(label[1]))
		}
	}
	s.line()
	s.line(bold.of(work(l)))
	body := l.Payload
	if r := l.Request; r != nil {
		for _, name := range slices.Sorted(maps.Keys(r.Header)) {
			s.line(dim.of(name+":"), plain.of(strings.Join(r.Header[name], ", ")))
		}
		if len(r.Omitted) > 0 {
			s.line(yellow.of("Query parameters that were not kept: " + strings.Join(r.Omitted, ", ")))
		}
		body = r.Body
	}
	s.line()
	drawBody(s, body)
}

func drawBody(s *screen, body []byte) {
	if utf8.Valid(body) {
		s.lines(string(body))
	} else {
		s.line(dim.f("(%s that are not text)", count(len(body), "byte")))
	}
}

func newDeadDrop(a *app) *cobra.Command {
	var all, yes bool
	cmd := &cobra.Command{
		Use:     "drop {ID... | --all}",
		Short:   "Remove dead letters for good",
		Long:    `Remove dead letters for good. With --all it asks first on a terminal.`,
		Example: `  ratebudget dead drop -b openai --all --yes`,
		RunE:    func(cmd *cobra.Command, ids []string) error { return drop(cmd.Context(), a, ids, all, yes) },
	}
	cmd.Flags().BoolVar(&all, "all", false, "drop every letter")
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	return cmd
}

// pick returns the ids that were given or, with all, those of the wanted letters, oldest first.
func (a *app) pick(ctx context.Context, ids []string, all bool, wanted func(coordinator.Letter) bool) (target, []string, error) {
	if all == (len(ids) > 0) {
		return target{}, nil, errors.New("give either the ids of dead letters or --all")
	}
	if !all {
		t, err := a.choose(ctx)
		return t, ids, err
	}
	t, letters, err := a.letters(ctx, 0)
	for _, l := range slices.Backward(letters) {
		if wanted(l) {
			ids = append(ids, l.ID)
		}
	}
	return t, ids, err
}

func drop(ctx context.Context, a *app, ids []string, all, yes bool) error {
	t, ids, err := a.pick(ctx, ids, all, func(coordinator.Letter) bool { return true })
	if err != nil {
		return err
	}
	if all && !yes && len(ids) > 0 && a.canAsk() {
		if err := a.confirm(fmt.Sprintf("Drop %s of %s on %s", count(len(ids), "dead letter"), t.name, a.config.Store())); err != nil {
			return err
		}
	}
	b := a.fleet.Budget(t.name)
	dropped, failed := a.eachLetter(ctx, ids, all, b.DropDeadLetter)
	left, err := a.queueOf(ctx, b)
	if err != nil {
		return cmp.Or(failed, err)
	}
	return cmp.Or(a.print(struct {
		queue
		Dropped int `json:"dropped"`
	}{left, dropped}, func(s *screen) { left.draw(s, "Dropped", dropped) }), failed)
}

// eachLetter goes on past a letter that fails, unless the rest would fail too.
// With all, a letter that another process has taken or finished is no failure.
func (a *app) eachLetter(ctx context.Context, ids []string, all bool, do func(context.Context, string) error) (done int, failed error) {
	for _, id := range ids {
		err := do(ctx, id)
		taken, unknown := errors.Is(err, coordinator.ErrLetterTaken), errors.Is(err, coordinator.ErrUnknownLetter)
		switch {
		case err == nil:
			done++
		case all && (taken || unknown):
		case ctx.Err() != nil, exitCode(err) != exitUsage, errors.Is(err, errOutput):
			return done, cmp.Or(context.Cause(ctx), err)
		default:
			a.warnf("%s: %s", id, explain(err))
			if failed = cmp.Or[error](failed, exitStatus(exitTryLater)); unknown || errors.Is(err, coordinator.ErrInvalid) {
				failed = exitStatus(exitUsage)
			}
		}
	}
	return done, failed
}

// A queue is the receipt for a change to dead letters, which outlive their budget.
type queue struct {
	place
	Left int `json:"dead_letters"`
}

func (a *app) queueOf(ctx context.Context, b *coordinator.Budget) (queue, error) {
	s, err := b.Status(ctx, coordinator.Query{})
	if err != nil && !errors.Is(err, coordinator.ErrUnknownBudget) {
		return queue{}, err
	}
	left, err := b.CountDeadLetters(ctx)
	return queue{place{b.Name(), a.config.Store(), new(len(s.Instances))}, left}, err
}

func (q queue) draw(s *screen, verb string, n int) {
	s.line(plain.f("%s %s; %d left in", verb, count(n, "dead letter"), q.Left), bold.of(q.Budget), q.where())
}
