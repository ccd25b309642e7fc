package cli

import "github.com/spf13/cobra"

func helpTopics() []*cobra.Command {
	return []*cobra.Command{{
		Use:   "budgets",
		Short: "Which budget a command acts on",
		Long: `A command acts on the first of:

  1. the budget that -b or RATEBUDGET_BUDGET names
  2. the plan, if any RATE_LIMIT_* variable is set; its budget is named PROVIDER-PLAN
  3. the configuration file's only budget
  4. the default plan, claude-max-5x, on the embedded store with no file, but not on a
     terminal while other budgets exist

Otherwise it fails and lists the budgets, and "status" shows them all.`,
	}, {
		Use:   "environment",
		Short: "The variables that ratebudget reads",
		Long: `RATEBUDGET_BUDGET        the budget, as -b
RATEBUDGET_CONFIG        the configuration file, as --config
RATEBUDGET_REDIS         the shared store, as --redis
RATEBUDGET_STATE         the embedded store's folder
RATEBUDGET_KEY           the call's credential, as --key
RATEBUDGET_LISTEN, RATEBUDGET_TOKEN, RATEBUDGET_ADMIN_TOKEN, RATEBUDGET_TLS_CERT,
RATEBUDGET_TLS_KEY, RATEBUDGET_ALLOWED_HOSTS, RATEBUDGET_LOG_LEVEL
                         the settings of those names, for serve

RATE_LIMIT_PROVIDER      claude, openai or custom
RATE_LIMIT_PLAN          max-5x or max-20x (claude), plus or pro (openai), or custom
RATE_LIMIT_ESTIMATE      the plan's number of requests
RATE_LIMIT_WINDOW_HOURS  the plan's window
RATE_LIMIT_STATE         a single-host script's state file, which is imported once

NO_COLOR                 turns colour off`,
	}, {
		Use:   "exit-codes",
		Short: "What each exit code means",
		Long: `   0  done
  64  wrong usage or configuration
  69  the store cannot be reached or read
  75  no budget in time; try again later

gate has its own: 0 (ok, cautious), 1 (throttled), 2 (critical, paused, any failure).
run exits as its command does, or 126 or 127 if that cannot be started.
A signal that ends a wait gives 128 plus its number.`,
	}}
}
