// Package decision says what an HTTP response means to a client that shares a
// rate limit: proceed, wait or escalate, for how long, and who else must stop.
//
// It needs no knowledge of which provider answered. It does no I/O beyond the
// reader given to [Read], and time and randomness are passed in, so the same
// arguments always give the same answer.
package decision

import (
	"net/http"
	"time"
)

// MaxBody is how much of the start of a body is looked at.
const MaxBody = 64 << 10

// Response is what an upstream answered.
type Response struct {
	Status int
	Header http.Header // with canonical keys, as net/http makes them
	// Body is the decompressed body or its start. Of a text/event-stream it may
	// also be a single event.
	Body []byte
}

// Policy bounds the retries of a call. A zero field means its default.
type Policy struct {
	MaxWait          time.Duration // all the waits of one call together; 60s
	MaxAttempts      int           // 5
	DefaultDelay     time.Duration // the first backoff when the server gives no time; 1s
	MaxBackoff       time.Duration // where that backoff stops doubling; 60s
	ThrottleStatuses []int         // further statuses that mean "throttled", such as nginx's 503
}

func (p Policy) withDefaults() Policy {
	p.MaxWait = positiveOr(p.MaxWait, time.Minute)
	p.MaxAttempts = positiveOr(p.MaxAttempts, 5)
	p.DefaultDelay = positiveOr(p.DefaultDelay, time.Second)
	p.MaxBackoff = positiveOr(p.MaxBackoff, time.Minute)
	return p
}

func positiveOr[T int | time.Duration](v, fallback T) T {
	if v > 0 {
		return v
	}
	return fallback
}

// Call is the state of the call that got the response.
type Call struct {
	Now      time.Time
	Deadline time.Time     // zero for none
	Attempt  int           // 1 for the first
	Waited   time.Duration // how much of MaxWait is already used
	Random   float64       // in [0, 1); picks the jitter
}

// Action is what the caller should do next.
type Action string

// The actions.
const (
	Proceed  Action = "PROCEED"  // not a throttle: use the response as it is
	Wait     Action = "WAIT"     // retry after Delay
	Escalate Action = "ESCALATE" // give up, and say why
)

// Scope is who must stop: the narrowest group that the response justifies.
type Scope string

// The scopes, from narrow to wide.
const (
	ScopeCall   Scope = "call"   // this call only
	ScopeModel  Scope = "model"  // calls to the same model, resource or endpoint
	ScopeKey    Scope = "key"    // calls with the same credential
	ScopeBudget Scope = "budget" // all calls to the upstream
)

// Cause is why the upstream refused a call. It is empty for [Proceed].
type Cause string

// The causes. Waiting cannot help with Exhausted, Billing or TooLarge.
const (
	RateLimited Cause = "rate_limited" // a limit that passes with time
	Overloaded  Cause = "overloaded"   // the upstream lacks capacity
	Exhausted   Cause = "exhausted"    // a long quota or zero allowance with no usable reset
	Billing     Cause = "billing"      // credit or a spend limit has run out
	TooLarge    Cause = "too_large"    // the request is larger than the limit itself
	Locked      Cause = "locked"       // one object is busy
)

// The values of [Decision.Source] that are not header names.
const (
	sourceBody    = "body"
	sourceDefault = "default"
	sourceNone    = "none"
)

// Decision is what one response means.
type Decision struct {
	Action Action
	Cause  Cause
	Scope  Scope

	// RetryAfter is the server's own figure, and Source is where it stood: a
	// header's name or "body". When the server gave none, Source is "default"
	// if Delay is our own backoff, and otherwise "none".
	RetryAfter time.Duration
	Source     string

	// Pause is how long the whole scope must stop by the server's word, without
	// jitter, whatever the action. It is up to a second above a rounded
	// RetryAfter, and below one that only says when a bucket is full again.
	// It is zero for ScopeCall and when the server gave no time.
	Pause time.Duration
	// MinBackoff is the least that the provider wants when it gives no time.
	MinBackoff time.Duration

	// Delay is this call's wait. For Wait it is above zero, at least RetryAfter,
	// and within MaxWait and the deadline. For Escalate it is RetryAfter.
	Delay time.Duration
	// JitterLow and JitterHigh bound what Delay adds to RetryAfter. Both are
	// zero when no jitter was applied.
	JitterLow, JitterHigh time.Duration
	// RetryAt is Now plus Delay for Wait, and otherwise zero.
	RetryAt time.Time

	// Clamp says in words which cap was applied, if any.
	Clamp string
	// Reason is a sentence for the log, and UserMessage one for the person
	// waiting. Neither quotes the response, which can echo a credential.
	Reason, UserMessage string
}

// Throttled reports whether the upstream refused the call.
func (d Decision) Throttled() bool { return d.Action == Wait || d.Action == Escalate }

// JitterApplied reports whether Delay has a random part.
func (d Decision) JitterApplied() bool { return d.JitterHigh > d.JitterLow }

// Decide says what r means for the call c. An ordinary success costs no allocation.
func Decide(r Response, p Policy, c Call) Decision {
	if t, ok := inspect(r, p.ThrottleStatuses, c.Now); ok {
		return t.decide(p.withDefaults(), c)
	}
	return Decision{
		Action:      Proceed,
		Scope:       ScopeCall,
		Source:      sourceNone,
		Reason:      "The response is not a throttle.",
		UserMessage: "No wait is needed.",
	}
}
