package upstream

import (
	"fmt"
	"net/http"
	"strconv"
	"time"
)

// Dialect is how an upstream speaks of its quotas.
type Dialect int

// The dialects. Resets are the time of a full refill, as with the providers.
const (
	Bare       Dialect = iota // a 429 and nothing else, except after Throttle and Shut
	RetryAfter                // a 429 with Retry-After
	XRateLimit                // that, and X-RateLimit-* with an epoch reset on every answer
	OpenAI
	Anthropic
	GitHub // 403 for the quota; Throttle and Shut are its secondary limit
)

// reading is the state of one quota after a request.
type reading struct {
	unit             Unit
	limit, remaining int
	refill           time.Duration
	reset            time.Time
}

// verdict says how long a request should have waited, and for what.
type verdict struct {
	wait     time.Duration
	unit     Unit
	scripted bool // by Throttle or Shut, not by a quota
}

func (d Dialect) report(h http.Header, r reading) {
	limit, remaining, unit := strconv.Itoa(r.limit), strconv.Itoa(r.remaining), r.unit.String()
	reset := r.reset.Add(time.Second - 1).Truncate(time.Second)
	switch d {
	case Bare, RetryAfter:
	case OpenAI:
		h.Set("X-Ratelimit-Limit-"+unit, limit)
		h.Set("X-Ratelimit-Remaining-"+unit, remaining)
		h.Set("X-Ratelimit-Reset-"+unit, roundUp(r.refill, time.Millisecond).String())
	case Anthropic:
		if r.unit != Requests {
			remaining = strconv.Itoa((r.remaining + 500) / 1000 * 1000)
		}
		h.Set("Anthropic-Ratelimit-"+unit+"-Limit", limit)
		h.Set("Anthropic-Ratelimit-"+unit+"-Remaining", remaining)
		h.Set("Anthropic-Ratelimit-"+unit+"-Reset", reset.UTC().Format(time.RFC3339))
	case GitHub:
		h.Set("X-Ratelimit-Resource", "core")
		h.Set("X-Ratelimit-Used", strconv.Itoa(r.limit-r.remaining))
		fallthrough
	case XRateLimit:
		h.Set("X-Ratelimit-Limit", limit)
		h.Set("X-Ratelimit-Remaining", remaining)
		h.Set("X-Ratelimit-Reset", strconv.FormatInt(reset.Unix(), 10))
	}
}

func (d Dialect) refuse(v verdict) *Reply {
	r := &Reply{Status: http.StatusTooManyRequests, Header: http.Header{}, Body: `{"message":"Too many requests"}`}
	retryAfter := true
	switch d {
	case RetryAfter, XRateLimit:
	case Bare:
		retryAfter = v.scripted
	case OpenAI:
		wait := roundUp(v.wait, time.Millisecond)
		r.Header.Set("Retry-After-Ms", strconv.FormatInt(wait.Milliseconds(), 10))
		r.Body = fmt.Sprintf(`{"error":{"message":"Rate limit reached. Please try again in %s.","type":%q,"param":null,"code":"rate_limit_exceeded"}}`, wait, v.unit)
	case Anthropic:
		r.Body = fmt.Sprintf(`{"type":"error","error":{"type":"rate_limit_error","message":"This request would exceed the rate limit on %s."}}`, v.unit)
	case GitHub:
		retryAfter = v.scripted
		r.Status = http.StatusForbidden
		r.Body = `{"message":"API rate limit exceeded for user ID 1."}`
		if v.scripted {
			r.Body = `{"message":"You have exceeded a secondary rate limit."}`
		}
	}
	if retryAfter {
		r.Header.Set("Retry-After", strconv.Itoa(int(roundUp(v.wait, time.Second).Seconds())))
	}
	return r
}

func roundUp(d, step time.Duration) time.Duration { return (d + step - 1).Truncate(step) }
