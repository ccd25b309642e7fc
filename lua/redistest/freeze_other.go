//go:build !unix

package redistest

// Freeze skips the test, as only Unix can suspend a process.
func (p *Process) Freeze() { p.tb.Skip("suspending a process needs SIGSTOP") }

// Thaw has nothing to undo.
func (p *Process) Thaw() {}
