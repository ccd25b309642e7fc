//go:build !linux

package redistest

import "syscall"

// dieWithParent has nothing to ask for here: only the test's cleanup ends the child.
func dieWithParent() *syscall.SysProcAttr { return nil }
