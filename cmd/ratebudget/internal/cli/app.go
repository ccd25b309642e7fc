package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ratebudget/ratebudget/config"
	"github.com/ratebudget/ratebudget/coordinator"
)

// app is what the commands share: the streams, the global flags and, once
// opened, the store.
type app struct {
	stdin     io.Reader
	out, errs *screen

	options config.Options
	budget  string
	json    bool

	config     *config.Config
	fleet      *coordinator.Coordinator
	closeStore func() error
}

func (a *app) load() (err error) {
	if a.config == nil {
		a.config, err = config.Load(a.options)
	}
	return err
}

// open joins the fleet as a one-shot command.
func (a *app) open(options ...coordinator.Option) error {
	return a.openAs(append(options, coordinator.Transient(), coordinator.WithName(whoami()))...)
}

func (a *app) openAs(options ...coordinator.Option) error {
	err := a.load()
	if err != nil || a.fleet != nil {
		return err
	}
	if a.fleet, a.closeStore, err = a.config.Open(options...); err != nil && !errors.Is(err, config.ErrInvalid) {
		return failure{exitUnavailable, err}
	}
	return err
}

// close leaves the exit code alone: each command has already waited for its own writes.
func (a *app) close() {
	if a.closeStore == nil {
		return
	}
	if err := a.closeStore(); err != nil {
		a.warnf("closing the store: %s", explain(err))
	}
}

func whoami() string {
	host, _ := os.Hostname()
	return cmp.Or(os.Getenv("USER"), os.Getenv("LOGNAME"), os.Getenv("USERNAME"), "someone") + "@" + cmp.Or(host, "localhost")
}

// wantsJSON reports whether a program reads the output.
func (a *app) wantsJSON() bool { return a.json || !a.out.terminal }

// print gives a program the result, and a person what draw makes of it.
func (a *app) print(result any, draw func(*screen)) error {
	if a.wantsJSON() {
		return a.out.json(result, "  ")
	}
	draw(a.out)
	return nil
}

// printLine is print for one of a series of results.
func (a *app) printLine(result any, draw func(*screen)) error {
	if a.wantsJSON() {
		return a.out.json(result, "")
	}
	draw(a.out)
	return nil
}

// warnf writes to standard error, under the program's name.
func (a *app) warnf(format string, args ...any) {
	a.errs.lines("ratebudget: " + fmt.Sprintf(format, args...))
}

// withReason adds --reason to a command that changes a budget.
func withReason(cmd *cobra.Command) *cobra.Command {
	reason := cmd.Flags().String("reason", "", "why, as `text` for the status and the log")
	cmd.PreRun = func(cmd *cobra.Command, _ []string) {
		cmd.SetContext(coordinator.WithAuthor(cmd.Context(), whoami(), *reason))
	}
	return cmd
}

func (a *app) completeBudget(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	targets, _ := a.all(context.Background()) // a shell has nowhere to show the error
	return names(targets), cobra.ShellCompDirectiveNoFileComp
}

func (a *app) canAsk() bool { return isTerminal(a.stdin) && a.errs.terminal }

func (a *app) confirm(question string) error {
	fmt.Fprint(a.errs, clean(question)+"? [y/N] ")
	answer, _ := bufio.NewReader(a.stdin).ReadString('\n') // the end of the input is a no
	if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
		return errors.New("nothing was changed")
	}
	return nil
}
