package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/ratebudget/ratebudget/config"
	"github.com/ratebudget/ratebudget/coordinator"
)

// errNoChoice means that nothing says which budget is meant.
var errNoChoice = errors.New("name a budget with -b NAME or RATEBUDGET_BUDGET")

// A target is the budget that a command acts on.
type target struct {
	name string
	// local is what the file or the plan says of it, or nil if only the store knows it.
	local *config.Budget
	plan  bool
}

func planTarget(plan config.Budget) target { return target{plan.Name, &plan, true} }

func names(targets []target) []string {
	list := make([]string, len(targets))
	for i, t := range targets {
		list[i] = t.name
	}
	return list
}

// named is the budget that -b or the environment names, if any.
func (a *app) named() string {
	return strings.TrimSpace(cmp.Or(a.budget, os.Getenv("RATEBUDGET_BUDGET")))
}

// choose opens the store and picks the budget, by the rules of "help budgets".
func (a *app) choose(ctx context.Context) (target, error) {
	if err := a.open(); err != nil {
		return target{}, err
	}
	plan, planned, err := config.Plan()
	name := a.named()
	switch {
	case name != "" && (name != plan.Name || !planned && !a.bare()):
		return a.fromFile(name), nil
	case err != nil:
		return target{}, err
	case planned || name != "":
		return planTarget(plan), nil
	case len(a.config.Budgets) == 1:
		return a.fromFile(a.config.Budgets[0].Name), nil
	case a.bare() && !a.out.terminal:
		return planTarget(plan), nil
	}
	all, err := a.all(ctx)
	if err != nil {
		return target{}, err
	}
	if a.bare() && !slices.ContainsFunc(all, func(t target) bool { return t.name != plan.Name }) {
		return planTarget(plan), nil
	}
	return target{}, fmt.Errorf("%w; %s", errNoChoice, a.offer(all))
}

// bare reports whether nothing is configured.
func (a *app) bare() bool { return a.config.Embedded() && a.config.File == "" }

func (a *app) fromFile(name string) target {
	t := target{name: name}
	if i := slices.IndexFunc(a.config.Budgets, func(b config.Budget) bool { return b.Name == name }); i >= 0 {
		t.local = &a.config.Budgets[i]
	}
	return t
}

// all lists the budgets of the store, the file and the RATE_LIMIT_* variables, by name.
func (a *app) all(ctx context.Context) ([]target, error) {
	if err := a.open(); err != nil {
		return nil, err
	}
	plan, planned, err := config.Plan()
	if err != nil {
		return nil, err
	}
	list, err := a.fleet.Budgets(ctx)
	if err != nil {
		return nil, err
	}
	for _, b := range a.config.Budgets {
		list = append(list, b.Name)
	}
	if planned {
		list = append(list, plan.Name)
	}
	slices.Sort(list)
	var targets []target
	for _, name := range slices.Compact(list) {
		t := a.fromFile(name)
		if planned && name == plan.Name {
			t = planTarget(plan)
		}
		targets = append(targets, t)
	}
	return targets, nil
}

func (a *app) offer(all []target) string {
	if len(all) == 0 {
		return a.config.Store() + " has none yet: start serve, or apply a file"
	}
	return "there are: " + strings.Join(names(all), ", ")
}

// unknown adds the choices to the error for a name that is no budget's.
func (a *app) unknown(ctx context.Context, t target, err error) error {
	if !errors.Is(err, coordinator.ErrUnknownBudget) {
		return err
	}
	all, listErr := a.all(ctx)
	if listErr != nil {
		return err
	}
	return unknownBudget{t.name, a.offer(all)}
}

type unknownBudget struct{ name, choices string }

func (u unknownBudget) Error() string {
	return fmt.Sprintf("no budget is named %q; %s", u.name, u.choices)
}
func (unknownBudget) Unwrap() error { return coordinator.ErrUnknownBudget }

// exists tells a wrong name from a budget with an empty log or queue. Both
// outlive their budget, so a command reads them first.
func (a *app) exists(ctx context.Context, t target) error {
	if t.local != nil {
		return nil
	}
	_, err := a.fleet.Budget(t.name).Status(ctx, coordinator.Query{})
	return a.unknown(ctx, t, err)
}

// writable chooses the budget for a command that changes it, and stores it if need be.
func (a *app) writable(ctx context.Context) (*coordinator.Budget, error) {
	t, err := a.choose(ctx)
	if err != nil {
		return nil, err
	}
	return a.declare(ctx, t)
}

func (a *app) declare(ctx context.Context, t target) (*coordinator.Budget, error) {
	if t.local == nil {
		b, err := a.fleet.Lookup(ctx, t.name)
		return b, a.unknown(ctx, t, err)
	}
	if b, err := a.adopt(ctx, t); b != nil || err != nil {
		return b, err
	}
	return a.fleet.Declare(ctx, t.local.Spec)
}

// read gives a budget's status without storing the budget. A plan is read as
// this process describes it, since its next record will declare it so.
func (a *app) read(ctx context.Context, t target, q coordinator.Query) (s coordinator.Status, err error) {
	if _, err := a.adopt(ctx, t); err != nil {
		return s, err
	}
	if !t.plan {
		s, err = a.fleet.Budget(t.name).Status(ctx, q)
	}
	if t.plan || t.local != nil && errors.Is(err, coordinator.ErrUnknownBudget) {
		s, err = a.fleet.Preview(ctx, t.local.Spec, q)
	}
	s.Store = a.config.Store()
	return s, a.unknown(ctx, t, err)
}
