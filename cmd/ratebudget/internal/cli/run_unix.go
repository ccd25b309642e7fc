//go:build unix

package cli

import (
	"os"

	"golang.org/x/sys/unix"
)

var passedOn = []os.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2}

// fromKeyboard reports whether the terminal has sent the signal to the child too,
// as it does for a shell's foreground job. Many programs take a second Ctrl-C as
// an order to skip their clean-up.
func fromKeyboard(sig os.Signal) bool {
	foreground, err := unix.IoctlGetInt(unix.Stderr, unix.TIOCGPGRP)
	return err == nil && foreground == os.Getpid() && (sig == unix.SIGINT || sig == unix.SIGQUIT)
}
