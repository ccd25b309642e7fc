package coordinator

import (
	"errors"
	"fmt"
	"time"
)

// Why a call got no permit. Each comes inside a [WaitError].
var (
	// ErrPaused means that a pause outlasts what the caller may wait.
	ErrPaused = errors.New("paused")
	// ErrLimited means that the limits, or the line, have no room in time.
	ErrLimited = errors.New("no room in time")
	// ErrBreakerOpen means that the upstream keeps refusing, and only a probe may go.
	ErrBreakerOpen = errors.New("circuit breaker open")
	// ErrExhausted means that credit or a long quota has run out, and only a probe may go.
	ErrExhausted = errors.New("quota exhausted")
	// ErrOverloaded means that this instance holds as many waiters, or the budget as many scopes, as it will.
	ErrOverloaded = errors.New("overloaded")
	// ErrClosed means that the Coordinator is draining or closed.
	ErrClosed = errors.New("closed")
)

// Faults that waiting does not mend.
var (
	// ErrTooLarge means that a cost is above a limit, and can never be granted.
	ErrTooLarge = errors.New("cost too large")
	// ErrUnknownBudget means that nobody has declared the budget.
	ErrUnknownBudget = errors.New("unknown budget")
	// ErrUnknownPermit means that a detached permit has ended or expired.
	ErrUnknownPermit = errors.New("unknown permit")
	// ErrInvalid means that an argument is wrong.
	ErrInvalid = errors.New("invalid argument")
	// ErrUnavailable means that the store cannot be reached or read.
	ErrUnavailable = errors.New("store unavailable")
)

// WaitError says why a call got no permit, and when to come back.
type WaitError struct {
	Budget string
	// Err is the kind of refusal, such as ErrPaused. If the caller's deadline
	// passed in line, it matches context.DeadlineExceeded too.
	Err    error
	Reason string
	// RetryAfter is above zero, and RetryAt is that long after the refusal.
	RetryAfter time.Duration
	RetryAt    time.Time
}

// Error says why, and when to come back.
func (e *WaitError) Error() string {
	return fmt.Sprintf("budget %s: %s; come back in %v", e.Budget, e.Reason, rounded(e.RetryAfter))
}

// Unwrap returns Err.
func (e *WaitError) Unwrap() error { return e.Err }

func (b *Budget) refuse(kind error, after time.Duration, reason string) *WaitError {
	after = max(after, time.Millisecond)
	return &WaitError{Budget: b.name, Err: kind, Reason: reason, RetryAfter: after, RetryAt: time.Now().Add(after)}
}

func rounded(d time.Duration) time.Duration {
	if d >= 10*time.Second {
		return d.Round(time.Second)
	}
	return d.Round(time.Millisecond)
}

// A fault is an error of one kind that reads as its own message.
type fault struct {
	kind error
	error
}

func (f fault) Unwrap() []error { return []error{f.kind, f.error} }

// Permanent tells the dispatcher that sending again will not help.
func (fault) Permanent() bool { return true }

func faultf(kind error, format string, args ...any) error {
	return fault{kind, fmt.Errorf(format, args...)}
}

func isPermanent(err error) bool {
	var e interface{ Permanent() bool }
	return errors.As(err, &e) && e.Permanent()
}

// storeError marks what went wrong in the store as ErrUnavailable.
func storeError(err error) error {
	if err == nil || errors.As(err, new(fault)) || errors.Is(err, ErrUnavailable) {
		return err
	}
	return fmt.Errorf("%w: %w", ErrUnavailable, err)
}
