package decision

import (
	"encoding/json"
	"time"
)

// MarshalJSON writes the form that decision.schema.json describes.
func (d Decision) MarshalJSON() ([]byte, error) {
	out := struct {
		Action        Action   `json:"action"`
		ShouldRetry   bool     `json:"should_retry"`
		RetryAfter    *float64 `json:"retry_after_seconds"`
		Source        string   `json:"retry_after_source"`
		Delay         float64  `json:"delay_seconds"`
		Backoff       int64    `json:"backoff_ms"`
		JitterApplied bool     `json:"jitter_applied"`
		JitterRange   [2]int64 `json:"jitter_range_ms"`
		RetryAt       *string  `json:"retry_at_iso8601"`
		Feasible      bool     `json:"feasible"`
		Scope         Scope    `json:"scope"`
		Reason        string   `json:"reason"`
		UserMessage   string   `json:"user_message"`
	}{
		Action:        d.Action,
		ShouldRetry:   d.Action == Wait,
		Source:        d.Source,
		Delay:         inSeconds(d.Delay),
		Backoff:       roundUp(d.Delay, time.Millisecond).Milliseconds(),
		JitterApplied: d.JitterApplied(),
		JitterRange:   [2]int64{d.JitterLow.Milliseconds(), roundUp(d.JitterHigh, time.Millisecond).Milliseconds()},
		Feasible:      d.Action != Escalate,
		Scope:         d.Scope,
		Reason:        d.Reason,
		UserMessage:   d.UserMessage,
	}
	if d.Source != sourceDefault && d.Source != sourceNone && d.Source != "" {
		out.RetryAfter = new(inSeconds(d.RetryAfter))
	}
	if !d.RetryAt.IsZero() {
		// Formatting cuts digits off, which would name a moment that is too early.
		at := d.RetryAt.Add(time.Millisecond - 1)
		out.RetryAt = new(at.UTC().Format("2006-01-02T15:04:05.000Z"))
	}
	return json.Marshal(out)
}

// inSeconds divides once; Duration.Seconds adds two parts and prints 1.118 as 1.1179999999999999.
func inSeconds(d time.Duration) float64 { return float64(d) / float64(time.Second) }
