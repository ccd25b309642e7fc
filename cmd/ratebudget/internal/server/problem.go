package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"time"

	"github.com/ratebudget/ratebudget/coordinator"
)

// A problem is an error as a client sees it.
type problem struct {
	status     int
	Code       string  `json:"code"`
	Message    string  `json:"message"`
	RetryAfter float64 `json:"retry_after_seconds,omitempty"`
}

func (p *problem) Error() string { return p.Message }

func problemf(status int, code, format string, args ...any) *problem {
	return &problem{status: status, Code: code, Message: fmt.Sprintf(format, args...)}
}

func invalidf(format string, args ...any) *problem {
	return problemf(http.StatusBadRequest, "invalid", format, args...)
}

var errorKinds = []struct {
	err    error
	status int
	code   string
}{
	{coordinator.ErrPaused, http.StatusTooManyRequests, "paused"},
	{coordinator.ErrLimited, http.StatusTooManyRequests, "limited"},
	{coordinator.ErrBreakerOpen, http.StatusTooManyRequests, "breaker_open"},
	{coordinator.ErrExhausted, http.StatusTooManyRequests, "exhausted"},
	{coordinator.ErrOverloaded, http.StatusTooManyRequests, "overloaded"},
	{coordinator.ErrClosed, http.StatusServiceUnavailable, "draining"},
	{coordinator.ErrTooLarge, http.StatusBadRequest, "cost_too_large"},
	{coordinator.ErrInvalid, http.StatusBadRequest, "invalid"},
	{coordinator.ErrUnknownBudget, http.StatusNotFound, "unknown_budget"},
	{coordinator.ErrUnknownPermit, http.StatusNotFound, "unknown_permit"},
	{coordinator.ErrUnknownLetter, http.StatusNotFound, "unknown_letter"},
	{coordinator.ErrLetterTaken, http.StatusConflict, "letter_taken"},
	{coordinator.ErrUnavailable, http.StatusServiceUnavailable, "store_unavailable"},
	{context.Canceled, http.StatusServiceUnavailable, "cancelled"},
}

// explain returns nil for an error that is neither this package's nor the coordinator's.
func explain(err error) *problem {
	if p, ok := errors.AsType[*problem](err); ok {
		return p
	}
	for _, kind := range errorKinds {
		if !errors.Is(err, kind.err) {
			continue
		}
		p := &problem{status: kind.status, Code: kind.code, Message: err.Error()}
		if wait, ok := errors.AsType[*coordinator.WaitError](err); ok {
			p.RetryAfter = (wait.RetryAfter + time.Millisecond - 1).Truncate(time.Millisecond).Seconds()
		} else if p.status == http.StatusServiceUnavailable {
			p.RetryAfter = 1
		}
		return p
	}
	return nil
}

func fail(w http.ResponseWriter, err error) {
	p := explain(err)
	if p == nil {
		p = problemf(http.StatusInternalServerError, "internal", "%v", err)
	}
	if p.RetryAfter > 0 {
		w.Header().Set("Retry-After", strconv.FormatFloat(math.Ceil(p.RetryAfter), 'f', 0, 64))
	}
	writeJSON(w, p.status, struct {
		Error *problem `json:"error"`
	}{p})
}

func writeJSON[T any](w http.ResponseWriter, status int, value T) {
	h := w.Header()
	h.Set("Content-Type", "application/json")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // it fails only when the client has gone
}
