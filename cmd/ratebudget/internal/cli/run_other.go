//go:build !unix

package cli

import "os"

var passedOn = []os.Signal{os.Interrupt}

// fromKeyboard is always true: a console sends Ctrl-C to all of its processes.
func fromKeyboard(os.Signal) bool { return true }
