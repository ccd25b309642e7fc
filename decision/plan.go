package decision

import (
	"fmt"
	"time"
)

const (
	minJitter = 100 * time.Millisecond
	maxJitter = 5 * time.Second
	// maxPause keeps sums with a pause far from overflow.
	maxPause = 10 * 365 * day
)

// wording holds, for each cause, the start of Reason and of UserMessage.
var wording = map[Cause]struct{ log, user string }{
	RateLimited: {"Rate limited", "The service's rate limit was reached"},
	Overloaded:  {"Upstream overloaded", "The service is overloaded"},
	Exhausted:   {"Quota exhausted", "The quota is used up or the plan has none"},
	Billing:     {"Billing limit reached", "The account is out of credit or over its spend limit"},
	TooLarge:    {"Request too large", "The request is larger than the rate limit allows"},
	Locked:      {"Object locked", "Another request is using the same object"},
}

// remedies says what helps when waiting cannot.
var remedies = map[Cause]string{
	Exhausted: "wait for it to renew, or raise it",
	Billing:   "check its billing",
	TooLarge:  "make it smaller",
}

// decide plans the retry, or says why there is none.
func (t throttle) decide(p Policy, c Call) Decision {
	d := Decision{Cause: t.cause, Scope: t.scope, RetryAfter: t.hint.wait, Source: sourceNone, MinBackoff: t.minBackoff}
	if t.hint.given() {
		d.Source = t.hint.source
	}
	if t.scope != ScopeCall {
		d.Pause, d.Clamp = t.hint.fleetPause()
	}

	room, bound := p.MaxWait-max(c.Waited, 0), "max_wait"
	if left := c.Deadline.Sub(c.Now); !c.Deadline.IsZero() && left < room {
		room, bound = left, "the deadline"
	}
	low, high := t.delayRange(p, c.Attempt)
	need := low
	if t.hint.wait > 0 {
		need = t.hint.wait // an allowance for rounding is no reason to give up
	}

	switch {
	case remedies[t.cause] != "":
		return t.escalate(d, "waiting cannot help")
	case t.noRetry:
		return t.escalate(d, "the server says not to retry")
	case need > room:
		return t.escalate(d, fmt.Sprintf("a wait of %s passes %s", roundUp(need, time.Millisecond), bound))
	case c.Attempt >= p.MaxAttempts:
		return t.escalate(d, fmt.Sprintf("attempt %d of %d was the last", c.Attempt, p.MaxAttempts))
	}
	if high > room {
		low, high = min(low, room), room
		d.Clamp = join(d.Clamp, "the delay is capped by "+bound)
	}
	return t.wait(d, low, high, c)
}

// delayRange gives the bounds of the delay. The server's time is a floor that
// jitter adds to; only our own backoff is drawn from below its ceiling.
func (t throttle) delayRange(p Policy, attempt int) (low, high time.Duration) {
	switch {
	case t.hint.wait > 0 || t.hint.pause > 0:
		low = max(t.hint.wait, t.hint.pause)
	case t.minBackoff > 0:
		low = backoff(t.minBackoff, max(p.MaxBackoff, t.minBackoff), attempt)
	default:
		high = backoff(p.DefaultDelay, p.MaxBackoff, attempt)
		return max(high/10, 1), high
	}
	return low, add(low, min(max(low/5, minJitter), maxJitter))
}

func backoff(first, ceiling time.Duration, attempt int) time.Duration {
	d := first
	for ; attempt > 1 && d < min(ceiling, forever); attempt-- {
		d = add(d, d)
	}
	return min(d, ceiling)
}

func (t throttle) wait(d Decision, low, high time.Duration, c Call) Decision {
	d.Action, d.Delay = Wait, low
	if c.Random > 0 {
		d.Delay += time.Duration(min(c.Random, 1) * float64(min(high-low, maxPause)))
	}
	d.Delay = max(low, min(roundUp(d.Delay, time.Millisecond), high))
	d.RetryAt = c.Now.Add(d.Delay)
	if high > low {
		d.JitterLow, d.JitterHigh = low-d.RetryAfter, high-d.RetryAfter
	}
	why := fmt.Sprintf("the server asks for %s (%s)", roundUp(d.RetryAfter, time.Millisecond), d.Source)
	if !t.hint.given() {
		d.Source, why = sourceDefault, "the server gave no time, so the default backoff applies"
	}
	return t.explain(d, why, "retrying in "+roundUp(d.Delay, 100*time.Millisecond).String())
}

func (t throttle) escalate(d Decision, why string) Decision {
	d.Action, d.Delay = Escalate, d.RetryAfter
	advice := "try again later"
	if remedy := remedies[t.cause]; remedy != "" {
		advice = remedy
	} else if d.RetryAfter > 0 {
		advice = "try again in " + roundUp(d.RetryAfter, time.Second).String()
	}
	return t.explain(d, why, advice)
}

func (t throttle) explain(d Decision, why, advice string) Decision {
	words := wording[t.cause]
	d.Reason = fmt.Sprintf("%s (%s): %s.", words.log, t.evidence, join(why, d.Clamp))
	d.UserMessage = words.user + "; " + advice + "."
	return d
}

func join(a, b string) string {
	if a == "" || b == "" {
		return a + b
	}
	return a + "; " + b
}
