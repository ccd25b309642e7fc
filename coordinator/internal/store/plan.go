package store

import (
	"encoding/json"

	"github.com/ratebudget/ratebudget/bucket"
)

// PlanText is a Plan as JSON, made once and sent often.
type PlanText = json.RawMessage

// Plan is what applies to one kind of request. Working it out takes globs and
// time zones, which scripts lack, so callers send it with the stamp of its spec.
type Plan struct {
	Scopes  []Scope  `json:"scopes"` // narrowest first
	Home    int      `json:"home"`   // the scope that learns, counted from 1
	Pauses  []string `json:"pauses"`
	Unknown bool     `json:"unknown,omitempty"` // no limit is configured
	From    int64    `json:"from,omitempty"`    // the calendar windows are right from here
	To      int64    `json:"to,omitempty"`      // to here
}

// Scope is one part of a budget, with its configured limits.
type Scope struct {
	Name   string  `json:"name"`
	Limits []Limit `json:"limits,omitempty"`
}

// Limit is a configured limit, as scripts count it.
type Limit struct {
	ID      string      `json:"id"`
	Kind    bucket.Kind `json:"kind"`
	Unit    string      `json:"unit"`
	Amount  int64       `json:"amount"`            // the most that it holds
	Allowed int64       `json:"allowed,omitempty"` // a quota less its headroom
	Period  int64       `json:"period,omitempty"`
	Rate    float32     `json:"rate,omitempty"` // per millisecond, less the headroom
	From    int64       `json:"from,omitempty"` // a calendar limit's window
	To      int64       `json:"to,omitempty"`
	Scoped  *string     `json:"scoped,omitempty"` // for the status only
}

// ManualPause is the field of the pause that operators set.
const ManualPause = pausePrefix + "manual"

const (
	pausePrefix = "pause:"
	scopePrefix = "scope:"
)

// PauseField returns the field of a scope's pause.
func PauseField(scope string) string { return pausePrefix + scope }

// ScopeField returns the field of a scope's record.
func ScopeField(scope string) string { return scopePrefix + scope }

// SlotsField returns the field of a rolling count's closed slots.
func SlotsField(scope, limit string) string { return "slots:" + scope + "\n" + limit }
