package coordinator

import (
	"time"

	"github.com/ratebudget/ratebudget/bucket"
)

// Spec describes a budget. Only Name is required; a zero field means its default.
type Spec struct {
	// Name identifies the budget across the fleet: up to 64 letters, digits,
	// dots, dashes and underscores.
	Name string `json:"name"`
	// Preset says how the provider counts and refuses. It defaults to Name when
	// that is a preset's.
	Preset string `json:"preset,omitempty"`
	// Limits are taken all or nothing. With none, the budget learns them.
	Limits []bucket.Limit `json:"limits,omitempty"`
	// Headroom is the fraction of each limit to leave unused. Unset, paced limits
	// leave 5% and the others none.
	Headroom *float64 `json:"headroom,omitempty"`
	// MaxWait bounds the pauses and backoff that one call sits through. Default: 60 s.
	MaxWait time.Duration `json:"max_wait,omitempty"`
	// MaxHold bounds all of a call's waiting, the line included. Default: 4 min,
	// or MaxWait if that is longer.
	MaxHold time.Duration `json:"max_hold,omitempty"`
	// MaxAttempts bounds how often one call is sent. Default: 5.
	MaxAttempts int `json:"max_attempts,omitempty"`
	// DefaultDelay is the first backoff when the server gives no time. Default: 1 s.
	DefaultDelay time.Duration `json:"default_delay,omitempty"`
	// MaxBackoff is where that backoff stops doubling. Default: 60 s.
	MaxBackoff time.Duration `json:"max_backoff,omitempty"`
	// ThrottleStatuses are further statuses that mean "throttled", such as nginx's bare 503.
	ThrottleStatuses []int `json:"throttle_statuses,omitempty"`
	// SeparateKeys gives each credential its own pauses and learned limits.
	SeparateKeys bool `json:"separate_keys,omitempty"`
	// MediaTokens is the estimate for each image, sound or file in a prompt. Default: 1,500.
	MediaTokens int64 `json:"media_tokens,omitempty"`
	// OnOutage says what to do while the store is unreachable. Default: Share.
	OnOutage OutagePolicy `json:"on_outage,omitempty"`
	// DeadLetters makes Transport store the requests that it gives up on.
	DeadLetters bool `json:"dead_letters,omitempty"`
	// KeepHeaders and KeepQuery name further headers and query parameters that
	// are safe to store in a dead letter.
	KeepHeaders []string `json:"keep_headers,omitempty"`
	KeepQuery   []string `json:"keep_query,omitempty"`
	// Workflows give callers' labels a priority and a weight.
	Workflows []Workflow `json:"workflows,omitempty"`
}

// Workflow sets the place in the line of the calls that carry its name.
type Workflow struct {
	Name     string   `json:"name"`
	Priority Priority `json:"priority,omitempty"`
	// Weight is its share, by cost, among workflows of one priority. Default: 1.
	Weight float64 `json:"weight,omitempty"`
}

// Priority orders the line. The empty priority is the workflow's, or else Normal.
type Priority string

// The priorities, from first served to last.
const (
	Interactive Priority = "interactive"
	Normal      Priority = "normal"
	Background  Priority = "background"
)

// OutagePolicy says what an instance does while the store is unreachable.
type OutagePolicy string

// The outage policies.
const (
	Share  OutagePolicy = "share"  // go on with this instance's share of the budget
	Refuse OutagePolicy = "refuse" // fail every call at once
)
