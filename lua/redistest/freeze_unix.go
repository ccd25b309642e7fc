//go:build unix

package redistest

import "syscall"

// Freeze suspends the process: its connections stay open and nothing answers.
func (p *Process) Freeze() { p.Signal(syscall.SIGSTOP) }

// Thaw lets a frozen process go on.
func (p *Process) Thaw() { p.Signal(syscall.SIGCONT) }
