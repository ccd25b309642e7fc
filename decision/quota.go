package decision

import (
	"math"
	"net/http"
	"slices"
	"strings"
	"time"
)

const (
	maxQuotas    = 8
	maxQuotaSize = 1e12
	maxQuotaName = 40
)

// Quota is a limit that a response's headers reveal.
type Quota struct {
	Unit string // requests, tokens, input_tokens or output_tokens
	// Name tells apart two quotas of one unit, as in "requests-day". It is
	// stable, and made of at most 40 of the characters a-z, 0-9, "_" and "-".
	Name             string
	Limit, Remaining int64
	Period           time.Duration // zero when unknown; always set when Refills
	Reset            time.Duration // zero when unknown; measured against Date, and never early
	// Refills is true for a bucket that refills continuously and is full at
	// Reset, and false for a window that starts again at Reset.
	Refills bool
}

// Quotas lists up to eight quotas whose limit and remainder h gives, in a
// fixed order. It leaves out other units, and a response served from a cache.
func Quotas(h http.Header, now time.Time) []Quota {
	names := limitHeaders(h)
	if age, _ := parseNumber(h.Get("Age")); len(names) == 0 || age > 0 {
		return nil
	}
	meters := readMeters(h, names, serverTime(h, now))
	var quotas []Quota
	for _, m := range meters {
		if m.unit == "" || m.limit < 1 || m.limit > maxQuotaSize || m.remaining < 0 || m.summarises(meters) {
			continue
		}
		q := m.quota()
		switch i := slices.IndexFunc(quotas, func(other Quota) bool { return other.Name == q.Name }); {
		case i < 0 && len(quotas) < maxQuotas:
			quotas = append(quotas, q)
		case i >= 0 && (q.Remaining < quotas[i].Remaining || q.Remaining == quotas[i].Remaining && q.Reset > quotas[i].Reset):
			quotas[i] = q // two families of headers: the tighter one binds
		}
	}
	return quotas
}

// summarises reports Anthropic's "tokens", which only repeats the tighter of input and output.
func (m meter) summarises(meters []meter) bool {
	return m.family == "anthropic-" && m.unit == unitTokens &&
		slices.ContainsFunc(meters, func(other meter) bool { return strings.HasSuffix(other.unit, "_tokens") })
}

func (m meter) quota() Quota {
	q := Quota{
		Unit:      m.unit,
		Name:      safeName(m.unit + m.qualifier),
		Limit:     int64(m.limit),
		Remaining: int64(min(m.remaining, m.limit)),
		Period:    min(m.window, maxPause),
		Reset:     min(m.reset.in, maxPause),
		Refills:   m.refills(),
	}
	if m.reset.whole && m.reset.notation != asSpan {
		q.Reset += time.Second
	}
	if q.Refills && q.Period == 0 {
		q.Period = m.refillPeriod()
	}
	return q
}

func safeName(s string) string {
	s = strings.Map(func(r rune) rune {
		if isAlphanumeric(r) || r == '_' {
			return r
		}
		return '-'
	}, strings.ToLower(s))
	return s[:min(len(s), maxQuotaName)]
}

// refillPeriod infers how long an empty bucket takes to fill, from how long
// the used part takes. Counts and resets are rounded, so that gives a range,
// in which a usual period is believed before an unusual one.
func (m meter) refillPeriod() time.Duration {
	used, reset := m.limit-m.remaining, m.reset.in.Seconds()
	if used < 1 || reset <= 0 {
		return time.Minute
	}
	blur := 0.001
	if m.reset.whole || m.reset.notation == asInstant {
		blur = 1
	}
	estimate := m.limit * reset / used
	low := 0.98 * m.limit * (reset - blur) / (used + 0.5)
	high := 1.02 * m.limit * (reset + blur) / max(used-1, 1)
	if m.spent() {
		low /= 2 // the bucket may be overdrawn
	}
	if m.reset.notation == asInstant && m.reset.whole {
		// Anthropic counts when a call starts and dates the response when it
		// ends, and rounds tokens to thousands: only a long period can show.
		high = max(high, 60)
		if m.unit != unitRequests {
			low *= used / (used + 500)
		}
	}
	for _, usual := range [...]time.Duration{time.Minute, day, time.Hour} {
		if low <= usual.Seconds() && usual.Seconds() <= high {
			return usual
		}
	}
	switch {
	case estimate > day.Seconds():
		return time.Minute // the reset is not about this count
	case estimate > 8.5 && low <= 10 && 10 <= high:
		return 10 * time.Second
	case high < 1:
		return roundUp(scale(estimate, time.Second), 10*time.Millisecond)
	}
	// Remainders are rounded down, which makes the estimate short rather than long.
	return scale(max(math.Ceil(estimate-0.25), 1), time.Second)
}
