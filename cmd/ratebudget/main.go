// Ratebudget keeps one shared rate budget per upstream API for a fleet of workers.
package main

import (
	"os"
	"runtime/debug"

	"github.com/redis/go-redis/v9/logging"

	"github.com/ratebudget/ratebudget/cmd/ratebudget/internal/cli"
)

func main() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(400) // most commands then end before their first collection
	}
	logging.Disable() // go-redis would print each failed dial, which the commands report once
	os.Exit(cli.Main(os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}
