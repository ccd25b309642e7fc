package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"syscall"

	"github.com/ratebudget/ratebudget/coordinator"
)

// The exit codes of sysexits.h, and the shell's.
const (
	exitUsage       = 64
	exitUnavailable = 69
	exitTryLater    = 75
	exitCannotRun   = 126
	exitNotFound    = 127
	exitSignal      = 128 // plus the signal's number
)

// exitStatus ends a command that has said all it has to say.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// A failure is an error that names its own exit code.
type failure struct {
	code int
	error
}

func (f failure) Unwrap() error { return f.error }

func exitCode(err error) int {
	if f, ok := errors.AsType[failure](err); ok {
		return f.code
	}
	switch {
	case errors.Is(err, coordinator.ErrUnavailable):
		return exitUnavailable
	case errors.As(err, new(*coordinator.WaitError)):
		return exitTryLater
	}
	return exitUsage
}

// explain words an error. It may quote a misplaced argument, so URLs lose their credentials.
func explain(err error) string {
	text := err.Error()
	if errors.As(err, new(*coordinator.WaitError)) {
		text = clean(text) // it quotes a pause's reason, which must not start a line
	}
	return regexp.MustCompile(`://\S*@`).ReplaceAllString(text, "://")
}

// interruptible returns a context that SIGINT or SIGTERM ends, with the exit code
// as its cause. A second signal ends the process.
func interruptible(parent context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(parent)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		defer signal.Stop(signals)
		select {
		case sig := <-signals:
			cancel(stoppedBy(sig))
		case <-ctx.Done():
		}
	}()
	return ctx, func() { cancel(nil) }
}

func stoppedBy(sig os.Signal) error {
	number, _ := sig.(syscall.Signal)
	return failure{exitSignal + int(number), fmt.Errorf("stopped by a signal (%v)", sig)}
}
