package decision

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Statuses that have no name in net/http.
const (
	statusOverloaded        = 529
	statusBandwidthExceeded = 509
)

// A throttle is a refusal, as the response alone describes it.
type throttle struct {
	cause      Cause
	scope      Scope
	hint       hint
	minBackoff time.Duration
	noRetry    bool
	evidence   string // the status and the marker, in our own spelling
}

// A reading is a response taken apart.
type reading struct {
	Response
	*envelope
	meters     []meter
	retryAfter hint
	now        time.Time // the server's
}

// inspect reports whether r is a throttle, and of what kind.
func inspect(r Response, throttleStatuses []int, now time.Time) (throttle, bool) {
	r.Body = r.Body[:min(len(r.Body), MaxBody)]
	listed := slices.Contains(throttleStatuses, r.Status)
	if r.Status < 400 && !listed && (r.Status/100 != 2 || !mayHoldError(r)) {
		return throttle{}, false
	}
	rd := takeApart(r, serverTime(r.Header, now))
	cause := rd.causeByStatus()
	if listed {
		cause = cmp.Or(cause, RateLimited)
	}
	t := rd.byMarkers(cause != "")
	if t.cause = cmp.Or(t.cause, cause); t.cause == "" {
		return throttle{}, false
	}
	t.hint = rd.bestHint(t)
	t.cause = rd.hopeless(t)
	t.scope = rd.reach(t)
	t.noRetry = rd.headerIs("X-Should-Retry", "false") || rd.headerIs("Stripe-Should-Retry", "false")
	return t, true
}

func takeApart(r Response, now time.Time) reading {
	rd := reading{Response: r, envelope: readEnvelope(r, now), retryAfter: headerHint(r.Header, now), now: now}
	// On a shared limit, Discord's headers describe a bucket that did not refuse.
	if !rd.headerIs("X-Ratelimit-Scope", "shared") {
		rd.meters = readMeters(r.Header, limitHeaders(r.Header), now)
	}
	if relayed := headerHint(rd.header, now); relayed.given() {
		relayed.source = sourceBody
		rd.offer(relayed)
	}
	for _, m := range readMeters(rd.header, limitHeaders(rd.header), now) {
		m.source = sourceBody
		rd.meters = append(rd.meters, m)
	}
	return rd
}

func (r reading) headerIs(name, value string) bool {
	return strings.EqualFold(strings.TrimSpace(r.Header.Get(name)), value)
}

func (r reading) anyMeter(match func(meter) bool) bool { return slices.ContainsFunc(r.meters, match) }

// causeByStatus is what the status and headers say with no marker.
func (r reading) causeByStatus() Cause {
	status := r.Status
	if status < 300 && r.has("402") {
		status = http.StatusPaymentRequired
	}
	switch status {
	case http.StatusTooManyRequests, statusBandwidthExceeded:
		return RateLimited
	case statusOverloaded:
		return Overloaded
	case http.StatusPaymentRequired:
		switch {
		case r.has("card_error"), r.has("invalid_request_error"): // Stripe: a customer's payment failed
		case r.retryAfter.given(), r.has("openrouter_in_flight_budget"):
			return RateLimited
		default:
			return Billing
		}
	case http.StatusForbidden, http.StatusServiceUnavailable:
		switch {
		case r.anyMeter(meter.spent), r.retryAfter.given() && status == http.StatusForbidden:
			return RateLimited
		case r.retryAfter.given():
			return Overloaded
		}
	}
	return ""
}

func (r reading) byMarkers(throttled bool) throttle {
	t := throttle{evidence: "HTTP " + strconv.Itoa(r.Status)}
	if r.has("card_error") {
		return t // whatever else it says is about a customer's account
	}
	throttled = throttled || slices.ContainsFunc(markers[:], func(m marker) bool {
		return m.cause != "" && m.match(r.envelope, r.Status, false) != ""
	})
	for i := range markers {
		m := &markers[i]
		found := m.match(r.envelope, r.Status, throttled)
		if found == "" {
			continue
		}
		t.scope = cmp.Or(t.scope, m.scope)
		if t.cause == "" && m.cause != "" {
			t.cause, t.minBackoff = m.cause, m.minBackoff
			t.evidence += ", " + found
		}
	}
	return t
}

// bestHint gives the first of the server's times, from the most to the least direct.
func (r reading) bestHint(t throttle) hint {
	h := cmp.Or(r.retryAfter, r.hint, messageHint(r.message, r.now), resetHint(r.meters, meter.spent))
	switch {
	case h.given() || t.minBackoff > 0:
		return h
	case r.Status == http.StatusOK && r.Header.Get("X-Ratelimit-Resource") != "":
		// GitHub refuses a query that costs more than the points that are left.
		return resetHint(r.meters, func(meter) bool { return true })
	}
	return resetHint(r.meters, meter.unmetered)
}

var (
	zeroLimit   = pattern(`\blimit:? 0(?:[,;\s]|\.\s)`)
	requestSize = pattern(`\blimit:? (\d[\d,]*)\b.{0,40}?\brequested:? ~?(\d[\d,]*)`)
	longPeriod  = pattern(`(?:\bper[ -]|(?:^|\s)\d[\d,]*(?: [a-z]+){0,2} ?/ ?)(?:day|week|month)\b|\b(?:daily|weekly|monthly|[rt]pd)\b|usage limit (?:has been )?reached`)
	ownQuota    = pattern(`\bexceed(?:s|ed) your\b`)
	shortPeriod = pattern(`\bper[ -](?:sec|min)|/ ?(?:sec|second|min|minute)\b|\b(?:[rt]pm|concurrent)\b`)
)

// hopeless gives the cause again, changed if the details show that waiting cannot help.
func (r reading) hopeless(t throttle) Cause {
	switch {
	case t.cause != RateLimited:
		return t.cause
	case r.daily, zeroLimit().MatchString(r.message),
		r.anyMeter(func(m meter) bool { return m.limit == 0 && m.remaining < 1 }):
		return Exhausted
	case r.tooLarge, r.exceedsLimit(), r.Status == http.StatusRequestEntityTooLarge && !t.hint.given():
		return TooLarge
	case t.hint.given():
		return t.cause
	case r.has("DAILY"), (r.forbidsByQuota() || longPeriod().MatchString(r.message)) && !shortPeriod().MatchString(r.message),
		r.anyMeter(func(m meter) bool { return m.spent() && m.windowNamed && m.window >= day }):
		return Exhausted
	}
	return t.cause
}

// forbidsByQuota reports whether a quota is given as the reason for a 401 or a 403.
// That is an allowance, or a count of resources, and seldom a rate.
func (r reading) forbidsByQuota() bool {
	return r.has("quota_exceeded") && (r.Status == http.StatusUnauthorized || r.Status == http.StatusForbidden)
}

// exceedsLimit compares the numbers in "Limit 30000, Requested 36278". The
// words "too large" alone prove nothing: small requests get them too.
func (r reading) exceedsLimit() bool {
	match := requestSize().FindStringSubmatch(r.message)
	if match == nil {
		return false
	}
	limit, _ := parseNumber(plain(match[1]))
	requested, _ := parseNumber(plain(match[2]))
	return requested > limit
}

// reach gives the narrowest scope that the response justifies.
func (r reading) reach(t throttle) Scope {
	switch {
	case t.cause == TooLarge, t.cause == Locked:
		return ScopeCall
	case t.cause == Billing, r.global, r.headerIs("X-Ratelimit-Global", "true"), r.headerIs("X-Ratelimit-Scope", "global"),
		r.headerIs("Anthropic-Ratelimit-Unified-Status", "rejected"):
		return ScopeKey
	case t.scope != "":
		return t.scope
	case t.cause == Exhausted && r.forbidsByQuota() && !ownQuota().MatchString(r.message) && !longPeriod().MatchString(r.message):
		return ScopeCall // it may count only disks, or one table's updates
	case r.Status == statusOverloaded, r.modelAPI, r.anyMeter(func(m meter) bool { return m.named }):
		return ScopeModel
	}
	// Headers that only servers with a limit per model, resource or route send.
	for _, name := range [...]string{"X-Ratelimit-Resource", "X-Ratelimit-Bucket", "X-Ratelimit-Scope", "Retry-After-Ms"} {
		if r.Header.Get(name) != "" {
			return ScopeModel
		}
	}
	if t.cause == Exhausted {
		return ScopeKey
	}
	return ScopeBudget
}
