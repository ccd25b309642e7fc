package cli

import (
	"cmp"
	"errors"
	"maps"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ratebudget/ratebudget/bucket"
	"github.com/ratebudget/ratebudget/coordinator"
)

// tokens is the unit of record's argument.
const tokens = "tokens"

// callFlags describe a call. Each command adds the ones that it has a use for.
type callFlags struct {
	model, key, workflow, tool string
	priority                   coordinator.Priority
	cost                       bucket.Cost
	maxWait                    time.Duration
}

// noWait stands for --max-wait 0, since the library reads zero as its default.
const noWait = time.Nanosecond

func (f *callFlags) addScope(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.model, "model", "", "the model's `name`, or a path with its leading slash")
	cmd.Flags().StringVar(&f.key, "key", "", "the call's credential or any `name` for it; RATEBUDGET_KEY keeps it out of ps")
}

func (f *callFlags) addWorkflow(cmd *cobra.Command) {
	cmd.Flags().StringVarP(&f.workflow, "workflow", "w", "", "the caller's `label`, for fair shares and the status")
}

func (f *callFlags) addTool(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.tool, "tool", "", "the call's `label` in the log")
}

func (f *callFlags) addCost(cmd *cobra.Command) {
	cmd.Flags().Func("cost", "the call's `cost` beside its one request, such as tokens=1200", func(text string) error {
		cost, err := bucket.ParseCost(text)
		if err == nil && f.cost != nil {
			maps.Copy(f.cost, cost)
		} else {
			f.cost = cost
		}
		return err
	})
}

func (f *callFlags) addMaxWait(cmd *cobra.Command, usage string) {
	cmd.Flags().Func("max-wait", usage, func(text string) error {
		d, err := parseSpan(text, "s")
		f.maxWait = max(d, noWait)
		return err
	})
}

// addPermit adds all that wait and run take.
func (f *callFlags) addPermit(cmd *cobra.Command) {
	f.addScope(cmd)
	f.addWorkflow(cmd)
	f.addCost(cmd)
	f.addMaxWait(cmd, "give up after this `time`, such as 30s or 2h; 0 never waits (default: the budget's)")
	priorities := []string{string(coordinator.Interactive), string(coordinator.Normal), string(coordinator.Background)}
	cmd.Flags().FuncP("priority", "p", "the `rank` in line: interactive, normal or background", func(text string) error {
		f.priority = coordinator.Priority(strings.ToLower(strings.TrimSpace(text)))
		return nil // the library checks it
	})
	_ = cmd.RegisterFlagCompletionFunc("priority", cobra.FixedCompletions(priorities, cobra.ShellCompDirectiveNoFileComp))
}

func (f *callFlags) query() coordinator.Query {
	return coordinator.Query{Model: f.model, Key: cmp.Or(f.key, os.Getenv("RATEBUDGET_KEY"))}
}

func (f *callFlags) request() coordinator.Request {
	return coordinator.Request{
		Cost: f.cost, Priority: f.priority, Workflow: f.workflow,
		Model: f.model, Key: f.query().Key, Tool: f.tool, MaxWait: f.maxWait,
	}
}

// parseSpan reads a duration, or a bare number of the given unit.
func parseSpan(text, unit string) (time.Duration, error) {
	text = strings.TrimSpace(text)
	if n, err := strconv.ParseFloat(text, 64); err == nil {
		if n == 0 {
			return 0, nil
		}
		text += unit
	}
	return bucket.ParseDuration(text)
}

// parseMoment reads an RFC 3339 time, or a duration that shift turns into one.
func parseMoment(text string, shift func(time.Duration) time.Time) (time.Time, error) {
	if t, err := time.Parse(time.RFC3339, text); err == nil {
		return t, nil
	}
	d, err := parseSpan(text, "s")
	if err != nil {
		return time.Time{}, errors.New("write a duration such as 90s, or a time such as 2027-01-01T12:00:00Z")
	}
	return shift(d), nil
}
