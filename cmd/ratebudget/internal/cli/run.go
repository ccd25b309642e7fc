package cli

import (
	"context"
	"errors"
	"io/fs"
	"math"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

func newRun(a *app) *cobra.Command {
	var call callFlags
	cmd := &cobra.Command{
		Use:   "run [flags] -- COMMAND [ARGUMENT...]",
		Short: "Wait in line, then hold a permit while a command runs",
		Long: `Wait as "wait" does, then run a command and hold the permit until it ends. The command
gets the input, the output and the signals, and its exit code is passed on. Only an exit
code of 0 counts as a success, which can reopen a stopped budget.

If there will be no room in time, the command is not run and the exit code is 75.`,
		Example: `  ratebudget run -- ./summarise.sh inbox
  ratebudget run -b openai -w nightly -p background --max-wait 2h -- python batch.py`,
		Args: takes(1, math.MaxInt),
		RunE: func(cmd *cobra.Command, args []string) error { return run(cmd.Context(), a, call, args) },
	}
	cmd.Flags().SetInterspersed(false)
	call.addPermit(cmd)
	return cmd
}

func run(ctx context.Context, a *app, call callFlags, args []string) error {
	if _, err := exec.LookPath(args[0]); err != nil { // before the wait, which may be long
		return cannotRun(err)
	}
	b, err := a.writable(ctx)
	if err != nil {
		return err
	}
	waiting, stop := interruptible(ctx)
	defer stop()
	permit, err := a.acquire(waiting, b, call)
	if err != nil {
		return err
	}
	if a.errs.terminal {
		a.receipt(ctx, b, call.query()).draw(a.errs, "")
	}

	signals := make(chan os.Signal, 8)
	for _, sig := range passedOn {
		if !signal.Ignored(sig) { // as under nohup, which the command inherits
			signal.Notify(signals, sig)
		}
	}
	defer signal.Stop(signals)
	child := exec.Command(args[0], args[1:]...)
	child.Stdin, child.Stdout, child.Stderr = a.stdin, a.out.Writer, a.errs.Writer
	if err = context.Cause(waiting); err == nil {
		err = cannotRun(child.Start())
	}
	if err != nil {
		permit.Cancel(ctx)
		return err
	}
	code := supervise(child, signals)
	if code != 0 {
		permit.Release(ctx)
	} else if err := permit.Done(ctx, nil); err != nil {
		a.warnf("ending the permit: %s", explain(err))
	}
	return code
}

func cannotRun(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, exec.ErrNotFound), errors.Is(err, fs.ErrNotExist):
		return failure{exitNotFound, err}
	}
	return failure{exitCannotRun, err}
}

// supervise passes signals to a child until it ends, and returns its exit code as a shell would.
func supervise(child *exec.Cmd, signals <-chan os.Signal) exitStatus {
	ended := make(chan struct{})
	go func() {
		_ = child.Wait() // ProcessState says how it ended
		close(ended)
	}()
	for {
		select {
		case sig := <-signals:
			if !fromKeyboard(sig) {
				_ = child.Process.Signal(sig) // it may just have ended
			}
		case <-ended:
			if status, ok := child.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
				return exitStatus(exitSignal + int(status.Signal()))
			}
			return exitStatus(child.ProcessState.ExitCode())
		}
	}
}
