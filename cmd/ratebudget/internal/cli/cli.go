// Package cli is the command line: each command parses its arguments, makes the
// library's calls and prints the result.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// Main runs one command and returns its exit code.
func Main(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	a := &app{stdin: stdin, out: newScreen(stdout), errs: newScreen(stderr)}
	return a.execute(args)
}

func (a *app) execute(args []string) int {
	root := newRoot(a)
	root.SetArgs(append([]string{}, args...)) // given nil, cobra reads os.Args
	root.SetOut(a.out)
	root.SetErr(a.errs)

	cmd, err := root.ExecuteContextC(context.Background())
	a.close()
	if err == nil {
		return 0
	}
	if code, ok := errors.AsType[exitStatus](err); ok {
		return int(code)
	}
	message := explain(err)
	a.warnf("%s", message)
	// A wrong flag before "gate" can swallow the word, and the script must still stop.
	if cmd.Name() == "gate" || cmd == root && slices.Contains(args, "gate") {
		return closeGate(a, message)
	}
	return exitCode(err)
}

func newRoot(a *app) *cobra.Command {
	root := &cobra.Command{
		Use:   "ratebudget",
		Short: "One shared rate budget per upstream API, for a whole fleet",
		Long: `ratebudget shares one rate budget per upstream API among a fleet of workers. They
wait their turn instead of failing, and when one is told to stop, all of them stop.`,
		Example: `  ratebudget demo                 see what it does, with nothing to set up
  ratebudget serve                then OPENAI_BASE_URL=http://127.0.0.1:8429/openai/v1
  ratebudget gate && ./agent.sh   run a job only while the budget is healthy`,
		SilenceErrors: true,
		SilenceUsage:  true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().NFlag() > 0 {
				return errors.New("name a command; ratebudget --help lists them")
			}
			return cmd.Help()
		},
	}
	root.SetFlagErrorFunc(flagError)

	flags := root.PersistentFlags()
	flags.StringVarP(&a.budget, "budget", "b", "", "the budget's `name` (see: ratebudget help budgets)")
	flags.StringVar(&a.options.File, "config", "", "the configuration `file`")
	flags.StringVar(&a.options.Redis, "redis", "", "the shared store's `url`; without one, the embedded store")
	flags.BoolVar(&a.json, "json", false, "print JSON on a terminal too")
	_ = root.RegisterFlagCompletionFunc("budget", a.completeBudget) // fails only for an unknown flag

	group := func(id, title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: id, Title: title})
		for _, cmd := range commands {
			cmd.GroupID = id
			root.AddCommand(cmd)
		}
	}
	group("agents", "For agent loops:",
		newGate(a), newRecord(a), newWait(a), newRun(a), newObserve(a), newDecide(a))
	group("operators", "For operators:",
		newList(a), newStatus(a), newPause(a), newResume(a), newSetLimit(a), newReset(a), newDelete(a),
		newApply(a), newCheck(a), newLog(a), newDead(a))
	group("running", "Running it:", newServe(a), newDemo(a), newVersion(a))
	root.SetHelpCommandGroupID("running")
	root.SetCompletionCommandGroupID("running")
	root.AddCommand(helpTopics()...)
	return root
}

// flagError leaves out the rest of an unknown flag, which may be a credential.
func flagError(cmd *cobra.Command, err error) error {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok && unknown.GetSpecifiedShortnames() != "" {
		err = fmt.Errorf("unknown flag: -%s", unknown.GetSpecifiedName())
	}
	return fmt.Errorf("%w\nSee: %s --help", err, cmd.CommandPath())
}

// takes accepts from least to most arguments.
func takes(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return fmt.Errorf("an argument is missing\nUsage: %s", cmd.UseLine())
		case len(args) > most:
			return fmt.Errorf("too many arguments (a budget is named with -b NAME)\nUsage: %s", cmd.UseLine())
		}
		return nil
	}
}
