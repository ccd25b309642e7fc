package coordinator

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ratebudget/ratebudget/bucket"
	"github.com/ratebudget/ratebudget/coordinator/internal/preset"
)

// Bounds on what callers send, well above real use.
const (
	maxName      = 64
	maxLabel     = 256
	maxReason    = 1024
	maxLimits    = 64
	maxWorkflows = 1000
	maxWaiters   = 100_000
)

// PresetURL returns the upstream that a preset stands for, or "" if it has none.
func PresetURL(name string) string {
	if p, ok := preset.Lookup(name); ok {
		return p.URL
	}
	return ""
}

// Validate reports the first thing wrong with a spec, as "setting: fault". The
// error matches ErrInvalid.
func (s Spec) Validate() error {
	if err := cmp.Or(checkName(s.Name), s.checkSettings(), checkLimits(s.Limits), checkWorkflows(s.Workflows)); err != nil {
		return fault{ErrInvalid, err}
	}
	return nil
}

func checkName(name string) error {
	plain := func(r rune) bool {
		return r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || strings.ContainsRune("._-", r)
	}
	switch {
	case name == "" || len(name) > maxName:
		return fmt.Errorf("name: a budget needs a name of 1 to %d characters", maxName)
	case strings.ContainsFunc(name, func(r rune) bool { return !plain(r) }):
		return fmt.Errorf("name: %q may hold only letters, digits, dots, dashes and underscores", name)
	case name == "metrics" || name[0] == '-' || name[0] == '.':
		return fmt.Errorf("name: %q is reserved; a name is not metrics, and starts with no dash or dot", name)
	}
	return nil
}

func (s Spec) checkSettings() error {
	_, known := preset.Lookup(s.Preset)
	switch {
	case !known:
		return fmt.Errorf("preset: there is no %q; choose from %s", s.Preset, strings.Join(preset.Names(), ", "))
	case s.Headroom != nil && !(*s.Headroom >= 0 && *s.Headroom <= 0.99):
		return errors.New("headroom: must be from 0% to 99%")
	case s.MaxAttempts < 0 || s.MaxAttempts > 1000:
		return errors.New("max_attempts: must be from 1 to 1000")
	case s.MediaTokens < 0 || s.MediaTokens > 1_000_000:
		return errors.New("media_tokens: must be from 1 to 1,000,000")
	case s.OnOutage != "" && s.OnOutage != Share && s.OnOutage != Refuse:
		return fmt.Errorf("on_outage: %q is neither share nor refuse", s.OnOutage)
	case slices.ContainsFunc(s.ThrottleStatuses, func(status int) bool { return status < 400 || status > 599 }):
		return errors.New("throttle_statuses: each must be from 400 to 599")
	}
	return cmp.Or(checkDuration("max_wait", s.MaxWait), checkDuration("max_hold", s.MaxHold),
		checkDuration("default_delay", s.DefaultDelay), checkDuration("max_backoff", s.MaxBackoff))
}

func checkDuration(setting string, d time.Duration) error {
	if d != 0 && (d < time.Millisecond || d > longest) {
		return fmt.Errorf("%s: %v is not from a millisecond to ten years", setting, d)
	}
	return nil
}

func checkLimits(limits []bucket.Limit) error {
	if len(limits) > maxLimits {
		return fmt.Errorf("limits: a budget takes at most %d", maxLimits)
	}
	for i, limit := range limits {
		if err := limit.Validate(); err != nil {
			return fmt.Errorf("limits: %w", err)
		}
		if twin := indexOf(limits[:i], limit); twin >= 0 {
			return fmt.Errorf("limits: %q and %q are the same limit; keep one", limits[twin], limit)
		}
	}
	return nil
}

// indexOf finds the limit that differs from this one at most in its amount.
func indexOf(limits []bucket.Limit, limit bucket.Limit) int {
	id := limit.ID()
	return slices.IndexFunc(limits, func(l bucket.Limit) bool { return l.ID() == id })
}

func checkWorkflows(workflows []Workflow) error {
	if len(workflows) > maxWorkflows {
		return fmt.Errorf("workflows: a budget takes at most %d", maxWorkflows)
	}
	seen := map[string]bool{}
	for _, w := range workflows {
		switch {
		case w.Name == "" || len(w.Name) > maxLabel:
			return fmt.Errorf("workflows: each needs a name of 1 to %d bytes", maxLabel)
		case seen[w.Name]:
			return fmt.Errorf("workflows: %q is listed twice", w.Name)
		case w.Weight != 0 && !(w.Weight >= 0.001 && w.Weight <= 1_000_000):
			return fmt.Errorf("workflows: the weight of %q must be from 0.001 to 1,000,000", w.Name)
		}
		if err := w.Priority.check(); err != nil {
			return fmt.Errorf("workflows: %q: %w", w.Name, err)
		}
		seen[w.Name] = true
	}
	return nil
}

func (p Priority) check() error {
	if p != "" && p != Normal && p != Interactive && p != Background {
		return fmt.Errorf("priority %.32q is not interactive, normal or background", strings.Clone(string(p)))
	}
	return nil
}

func (r *Request) check() error {
	err := cmp.Or(r.Priority.check(), r.Cost.Validate())
	switch {
	case err != nil:
		return fault{ErrInvalid, err}
	case max(len(r.Workflow), len(r.Model), len(r.Tool)) > maxLabel:
		return faultf(ErrInvalid, "a workflow, model or tool name may be at most %d bytes long", maxLabel)
	case r.MaxWait < 0:
		return faultf(ErrInvalid, "the maximum wait of %v is negative", r.MaxWait)
	}
	return nil
}
