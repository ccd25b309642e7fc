package coordinator

import (
	"cmp"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/ratebudget/ratebudget/coordinator/internal/preset"
	"github.com/ratebudget/ratebudget/decision"
)

// ErrThrottled means that the upstream refused a call, and it is not sent again.
// It comes inside a [WaitError].
var ErrThrottled = errors.New("throttled by the upstream")

// The headers that Transport adds to a response.
const (
	waitedHeader  = "Ratebudget-Waited-Ms"
	refusedHeader = "Ratebudget-Refused"
	budgetHeader  = "Ratebudget-Budget"
	reasonHeader  = "Ratebudget-Reason"
	letterHeader  = "Ratebudget-Dead-Letter"
)

// A refusalKind is a way to give up on a call.
type refusalKind struct {
	name string
	err  error
	// passing marks this instance's own trouble: the client should try again, so nothing is stored.
	passing bool
}

var refusalKinds = [...]refusalKind{
	{"exhausted", ErrExhausted, false},
	{"throttled", ErrThrottled, false},
	{"paused", ErrPaused, false},
	{"limited", ErrLimited, false},
	{"breaker", ErrBreakerOpen, false},
	{"too_large", ErrTooLarge, false},
	{"overloaded", ErrOverloaded, true},
	{"closed", ErrClosed, true},
	{"unavailable", ErrUnavailable, true},
}

// refusalKindOf returns the kind of refusal that err is, if it is one.
func refusalKindOf(err error) *refusalKind {
	for i := 0; err != nil && i < len(refusalKinds); i++ {
		if errors.Is(err, refusalKinds[i].err) {
			return &refusalKinds[i]
		}
	}
	return nil
}

// throttled is the error of a call that ends in the upstream's refusal.
func (b *Budget) throttled(d decision.Decision) error {
	kind, after := ErrThrottled, max(d.Delay, d.RetryAfter, d.Pause, d.MinBackoff)
	if every := probeEvery[d.Cause]; every > 0 && d.Scope != decision.ScopeCall {
		kind, after = errors.Join(ErrThrottled, ErrExhausted), max(after, every)
	}
	return b.refuse(kind, cmp.Or(after, max(time.Second, b.view.Load().DefaultDelay)), strings.TrimSuffix(d.Reason, "."))
}

// giveUp words a refusal as a response: the upstream's own if there is one. It
// stores the request if the budget keeps dead letters.
func (x *trip) giveUp(resp *http.Response, cause error) (*http.Response, error) {
	ctx, v, kind := x.in.Context(), x.budget.view.Load(), refusalKindOf(cause)
	err := cause
	if v != nil && v.DeadLetters && !kind.passing && !cancelled(ctx) {
		err = x.bury(ctx, v, cause)
	}
	if resp == nil && ctx.Err() != nil {
		if !errors.Is(err, ctx.Err()) {
			err = errors.Join(ctx.Err(), err)
		}
		return nil, err
	}

	why, reason := preset.Refusal{Message: "ratebudget: " + err.Error()}, cause.Error()
	if wait, ok := errors.AsType[*WaitError](cause); ok {
		why.RetryAfter, reason = wait.RetryAfter, wait.Reason
	}
	letter, stored := errors.AsType[*LetterError](err)
	if !stored {
		reason += strings.TrimPrefix(err.Error(), cause.Error()) // why not, if it was tried
	}
	retried := x.attempts > 0 && !kind.passing && x.refusal.Action != decision.Wait
	why.Final = stored || retried || errors.Is(cause, ErrTooLarge)
	why.Billing = errors.Is(cause, ErrExhausted)

	dialect, _ := preset.Lookup("")
	if v != nil {
		dialect = v.preset
	}
	if resp == nil {
		resp = dialect.Refuse(x.in, why)
	} else {
		dialect.PassOn(resp, why)
	}
	resp.Header.Set(refusedHeader, kind.name)
	resp.Header.Set(budgetHeader, x.budget.name)
	resp.Header.Set(reasonHeader, strconv.QuoteToASCII(reason))
	if stored {
		resp.Header.Set(letterHeader, letter.ID)
	}
	return resp, nil
}

// Refusal returns why [Budget.Transport], or a proxy, gave up on the call that
// resp answers, and nil if it did not. The error holds a [WaitError] unless it is
// ErrTooLarge, and a [LetterError] if the request was stored. Only headers are read.
func Refusal(resp *http.Response) error {
	if resp == nil {
		return nil
	}
	h := resp.Header
	for _, kind := range refusalKinds {
		if kind.name != h.Get(refusedHeader) {
			continue
		}
		reason, _ := strconv.Unquote(h.Get(reasonHeader)) // the kind alone will do
		ms, _ := strconv.ParseUint(h.Get("Retry-After-Ms"), 10, 40)
		after := duration(max(int64(ms), 1))
		var err error = &WaitError{Budget: h.Get(budgetHeader), Err: kind.err, Reason: reason, RetryAfter: after, RetryAt: time.Now().Add(after)}
		if errors.Is(kind.err, ErrTooLarge) {
			err = faultf(ErrTooLarge, "%s", reason)
		}
		if id := h.Get(letterHeader); id != "" {
			return &LetterError{ID: id, Err: err}
		}
		return err
	}
	return nil
}
