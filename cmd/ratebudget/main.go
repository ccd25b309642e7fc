// Ratebudget keeps one shared rate budget per upstream API for a fleet of workers.
package main

import (
	"os"

	"github.com/redis/go-redis/v9/logging"

	"github.com/ratebudget/ratebudget/cmd/ratebudget/internal/cli"
)

// ballast is never touched, so it takes no memory. It spares a command any garbage
// collection, and the proxy most of those that its small heap would cause.
var ballast []byte //nolint:unused // being there is its use

func main() {
	ballast = make([]byte, 12<<20)
	logging.Disable() // go-redis would print each failed dial, which the commands report once
	os.Exit(cli.Main(os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}
