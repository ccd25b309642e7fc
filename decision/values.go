package decision

import (
	"cmp"
	"errors"
	"math"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	day = 24 * time.Hour
	// forever is where durations saturate. Whole seconds, so rounding up cannot overflow.
	forever = math.MaxInt64 - math.MaxInt64%time.Second
)

func pattern(expr string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expr) })
}

// add sums two durations that are not negative, saturating.
func add(a, b time.Duration) time.Duration {
	if a > forever-b {
		return forever
	}
	return a + b
}

func roundUp(d, unit time.Duration) time.Duration {
	return add(d, unit-1).Truncate(unit)
}

// scale gives n units, saturating.
func scale(n float64, unit time.Duration) time.Duration {
	if ns := math.Round(n * float64(unit)); ns < float64(forever) {
		return time.Duration(ns)
	}
	return forever
}

// parseNumber reads a decimal number that is not negative.
func parseNumber(s string) (float64, bool) {
	if s == "" || strings.Trim(s, "0123456789.eE+-") != "" {
		return 0, false
	}
	n, err := strconv.ParseFloat(s, 64)
	return n, n >= 0 && (err == nil || errors.Is(err, strconv.ErrRange))
}

var spanPart = pattern(`^(?i)(?:,? (?:and )?)?(\d+(?:\.\d+)?) ?([a-zµ]+)`)

var spanUnits = map[string]time.Duration{
	"us": time.Microsecond, "µs": time.Microsecond,
	"ms": time.Millisecond, "msec": time.Millisecond, "millisecond": time.Millisecond,
	"s": time.Second, "sec": time.Second, "second": time.Second, "secondly": time.Second,
	"m": time.Minute, "min": time.Minute, "minute": time.Minute,
	"h": time.Hour, "hr": time.Hour, "hour": time.Hour, "hourly": time.Hour,
	"d": day, "day": day, "daily": day, "week": 7 * day, "month": 30 * day, "monthly": 30 * day,
}

// parseSpan reads the duration that s starts with: "7m12s", "2 days and 3 hours".
func parseSpan(s string) (total time.Duration, ok bool) {
	if d, err := time.ParseDuration(s); err == nil {
		return min(max(d, 0), forever), d >= 0
	}
	for {
		part := spanPart().FindStringSubmatch(s)
		if part == nil {
			return total, ok
		}
		word := strings.ToLower(part[2])
		unit := cmp.Or(spanUnits[word], spanUnits[strings.TrimSuffix(word, "s")])
		if unit == 0 {
			return total, ok
		}
		n, _ := parseNumber(part[1])
		total, ok, s = add(total, scale(n, unit)), true, s[len(part[0]):]
	}
}

var timeLayouts = [...]string{
	http.TimeFormat, time.RFC3339, time.RFC850, time.ANSIC, time.RFC1123Z,
	"Mon, 2 Jan 2006 15:04:05 GMT", "Mon, 2 Jan 2006 15:04:05 UTC",
	"2006-01-02T15:04Z07:00", "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05", time.DateTime,
}

func parseTime(s string) (time.Time, bool) {
	for _, layout := range timeLayouts {
		if t, err := time.Parse(layout, s); err == nil {
			return t, true
		}
	}
	return time.Time{}, false
}

// serverTime is what absolute times are measured against, so that a wrong
// clock on either side cancels out.
func serverTime(h http.Header, now time.Time) time.Time {
	if date, err := http.ParseTime(h.Get("Date")); err == nil {
		return date
	}
	return now
}

// notation is how a server wrote a time.
type notation int

const (
	asSeconds notation = iota + 1 // 30
	asSpan                        // 6m0s
	asInstant                     // a date or a Unix time
)

// A moment is a time that a server named, as a distance from its present.
type moment struct {
	in       time.Duration
	notation notation // zero when there is no moment
	whole    bool     // written in whole seconds, so probably rounded
}

// parseMoment reads seconds, a duration, a date or a Unix time in any unit.
// A time in the past is no moment.
func parseMoment(s string, now time.Time) (moment, bool) {
	s = strings.Trim(s, " \t\"")
	if n, ok := parseNumber(s); ok {
		if at, ok := unixTime(n, now); ok {
			m, ok := until(at, now)
			m.whole = m.whole && n == float64(at.Unix()) // milliseconds are exact even on the second
			return m, ok
		}
		return moment{scale(n, time.Second), asSeconds, !strings.Contains(s, ".")}, true
	}
	if d, ok := parseSpan(s); ok {
		return moment{d, asSpan, d%time.Second == 0}, true
	}
	if at, ok := parseTime(s); ok {
		return until(at, now)
	}
	return moment{}, false
}

// parseRetryTime is parseMoment for a field that should hold a delay: there a
// number is a Unix time only when that is within a year of now.
func parseRetryTime(s string, now time.Time) (moment, bool) {
	if n, ok := parseNumber(strings.TrimSpace(s)); ok {
		if at, ok := unixTime(n, now); !ok || at.Sub(now).Abs() > 365*day {
			return moment{in: scale(n, time.Second), notation: asSeconds}, true
		}
	}
	return parseMoment(s, now)
}

func until(at, now time.Time) (moment, bool) {
	if at.Before(now) {
		return moment{}, false
	}
	return moment{min(at.Sub(now), forever), asInstant, at.Nanosecond() == 0}, true
}

// unixTime reads n as seconds, milli-, micro- or nanoseconds since 1970, if
// that puts it within some decades of now. Nobody means such a number as a delay.
func unixTime(n float64, now time.Time) (time.Time, bool) {
	present := float64(max(now.Unix(), 1e9))
	for _, perSecond := range [...]float64{1, 1e3, 1e6, 1e9} {
		if s := n / perSecond; s > present/2 && s < present*2 {
			return time.UnixMicro(int64(math.Round(s * 1e6))), true
		}
	}
	return time.Time{}, false
}
