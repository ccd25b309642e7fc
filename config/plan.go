package config

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ratebudget/ratebudget/bucket"
	"github.com/ratebudget/ratebudget/coordinator"
)

const (
	envProvider = "RATE_LIMIT_PROVIDER"
	envPlan     = "RATE_LIMIT_PLAN"
	envWindow   = "RATE_LIMIT_WINDOW_HOURS"
	envEstimate = "RATE_LIMIT_ESTIMATE"
	envState    = "RATE_LIMIT_STATE"

	custom = "custom"
)

// plan is an estimate of what a subscription allows.
type plan struct {
	provider, name string
	requests       int64
	window         time.Duration
}

// plans has each provider's default first.
var plans = []plan{
	{"claude", "max-5x", 200, 5 * time.Hour},
	{"claude", "max-20x", 540, 5 * time.Hour},
	{"openai", "plus", 80, 3 * time.Hour},
	{"openai", "pro", 200, 3 * time.Hour},
}

func getenv(name string) string { return strings.TrimSpace(os.Getenv(name)) }

// Plan gives the budget that the RATE_LIMIT_* variables describe, named
// PROVIDER-PLAN, and reports whether any of the five is set. With none, it is
// the default plan, claude-max-5x.
func Plan() (budget Budget, set bool, err error) {
	set = getenv(envProvider)+getenv(envPlan)+getenv(envWindow)+getenv(envEstimate)+getenv(envState) != ""
	p, err := findPlan(getenv(envProvider), getenv(envPlan))
	if err != nil {
		return Budget{}, set, err
	}
	if text := getenv(envEstimate); text != "" {
		if p.requests, err = parseCount(text); err != nil {
			return Budget{}, set, invalid("%s: %w", envEstimate, err)
		}
	}
	if text := getenv(envWindow); text != "" {
		if p.window, err = parseHours(text); err != nil {
			return Budget{}, set, invalid("%s: %w", envWindow, err)
		}
	}
	return Budget{Spec: coordinator.Spec{
		Name:         p.provider + "-" + p.name,
		Limits:       []bucket.Limit{{Kind: bucket.Rolling, Amount: p.requests, Unit: bucket.Requests, Period: p.window}},
		DefaultDelay: time.Minute,
		MaxBackoff:   30 * time.Minute,
	}}, set, nil
}

// findPlan starts a custom plan from the figures of the provider's default one.
func findPlan(provider, name string) (plan, error) {
	provider = cmp.Or(strings.ToLower(provider), plans[0].provider)
	offered := slices.DeleteFunc(slices.Clone(plans), func(p plan) bool { return provider != custom && p.provider != provider })
	if len(offered) == 0 {
		return plan{}, invalid("%s: write claude, openai or custom, not %.40q", envProvider, provider)
	}
	offered = append(offered, plan{provider, custom, offered[0].requests, offered[0].window})
	if name == "" && provider == custom {
		name = custom
	}
	var choices []string
	for _, p := range offered {
		if name == "" || squash(name) == squash(p.name) {
			p.provider = provider
			return p, nil
		}
		choices = append(choices, p.name)
	}
	return plan{}, invalid("%s: with %s=%s write one of %s, not %.40q", envPlan, envProvider, provider, strings.Join(choices, ", "), name)
}

func parseHours(text string) (time.Duration, error) {
	const most = 366 * 24
	hours, err := strconv.ParseFloat(strings.TrimSuffix(strings.ToLower(text), "h"), 64)
	if inRange := hours*3600 >= 1 && hours <= most; err != nil || !inRange {
		return 0, fmt.Errorf("write hours above 0 and up to %d, such as 5 or 0.5, not %.40q", most, text)
	}
	return time.Duration(hours * float64(time.Hour)).Round(time.Second), nil
}
