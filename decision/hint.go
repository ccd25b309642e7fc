package decision

import (
	"cmp"
	"net/http"
	"strings"
	"time"
)

// minRefillPause is the least pause for a bucket that takes longer to fill:
// enough that the calls which follow do not find it empty again.
const minRefillPause = 5 * time.Second

// A hint is the server's word on when to come back.
type hint struct {
	wait   time.Duration // the figure as it was given
	pause  time.Duration // what that figure means for the fleet
	source string
}

func (h hint) given() bool { return h.source != "" }

// exactly is the hint of a figure that needs no allowance.
func exactly(d time.Duration, source string) hint { return hint{d, d, source} }

// rounded is the hint of a figure that may have lost its fraction of a second.
func rounded(m moment, source string) hint {
	if m.whole {
		return hint{m.in, add(m.in, time.Second), source}
	}
	return exactly(m.in, source)
}

// advised is the hint of a retry time. A server rounds a delay up, but
// formatting a date cuts its fraction off.
func advised(m moment, source string) hint {
	if m.notation == asInstant {
		return rounded(m, source)
	}
	return exactly(m.in, source)
}

func (h hint) fleetPause() (pause time.Duration, clamp string) {
	switch {
	case h.pause > maxPause:
		return maxPause, "the pause is capped at ten years"
	case h.pause < h.wait:
		return h.pause, "the reset means full again, so others pause for only " + h.pause.String()
	}
	return h.pause, ""
}

// headerHint reads the headers that say outright when to retry.
func headerHint(h http.Header, now time.Time) hint {
	for _, name := range [...]string{"Retry-After-Ms", "X-Ms-Retry-After-Ms"} {
		if n, ok := largestNumber(h[name]); ok {
			return exactly(scale(n, time.Millisecond), name)
		}
	}
	const name = "Retry-After"
	var delay, date moment
	for _, line := range h[name] {
		// A proxy may have joined two lines with a comma, which dates contain too.
		for _, value := range append(strings.Split(line, ","), line) {
			switch m, ok := parseRetryTime(value, now); {
			case !ok:
			case m.notation == asInstant && m.in >= date.in:
				date = m
			case m.notation != asInstant && m.in >= delay.in:
				delay = m
			}
		}
	}
	switch {
	case delay.notation != 0:
		return advised(delay, name)
	case date.notation != 0:
		return advised(date, name)
	}
	return hint{}
}

func largestNumber(lines []string) (largest float64, found bool) {
	for value := range strings.SplitSeq(strings.Join(lines, ","), ",") {
		if n, ok := parseNumber(strings.TrimSpace(value)); ok {
			largest, found = max(largest, n), true
		}
	}
	return largest, found
}

var (
	retryPhrase = pattern(`(?:(?:try again|retry|retrying|resets?|replenished|available(?: again)?) (?:in|after)|wait(?: for)?|break for):? (?:about |at least |~)?((?:\d|one |an? ).{0,60})`)
	// A time with no zone could be anywhere's.
	retryInstant = pattern(`(?:(?:try again|retry|resets?) (?:at|after|on)|(?:blocked|limited|banned|wait) until):? (\d{4}-\d\d-\d\d)[t ](\d\d:\d\d[\d:.]*) ?(?:z\b|utc|gmt|([+-]\d\d:?\d\d))`)
	leadingOne   = pattern(`^(?:one|an?) `)
	clockSpan    = pattern(`^(\d+):(\d\d):(\d\d)`)
)

// messageHint reads wording such as "try again in 6.379s" or "retry after 2027-01-01T00:15:00Z".
func messageHint(message string, now time.Time) hint {
	if match := retryPhrase().FindStringSubmatch(message); match != nil {
		if d, ok := parseSpan(inFigures(match[1])); ok && match[1] != "0" {
			return exactly(d, sourceBody)
		}
	}
	if match := retryInstant().FindStringSubmatch(message); match != nil {
		if m, ok := parseMoment(match[1]+"T"+match[2]+cmp.Or(match[3], "Z"), now); ok {
			return advised(m, sourceBody)
		}
	}
	return hint{}
}

// inFigures turns "one minute" and "00:00:42" into what parseSpan reads.
func inFigures(text string) string {
	return clockSpan().ReplaceAllString(leadingOne().ReplaceAllString(text, "1 "), "${1}h ${2}m ${3}s")
}

// resetHint gives the latest reset among the meters that match.
func resetHint(meters []meter, match func(meter) bool) hint {
	var latest hint
	for _, m := range meters {
		if m.reset.notation == 0 || !match(m) {
			continue
		}
		h := m.hint()
		if !latest.given() || h.wait > latest.wait {
			latest.wait, latest.source = h.wait, h.source
		}
		latest.pause = max(latest.pause, h.pause)
	}
	return latest
}

// hint says what the reset of a spent meter means. A bucket that refills
// continuously has room long before it is full: the fleet pauses until one
// request, or a tenth of the tokens, is back.
func (m meter) hint() hint {
	h := rounded(m.reset, m.source)
	if m.reset.notation == asSpan {
		h = exactly(m.reset.in, m.source)
	}
	if m.refills() && m.limit >= 1 {
		parts := 10.0
		if m.unit == unitRequests {
			parts = m.limit
		}
		share := roundUp(scale(1/parts, h.pause), time.Millisecond)
		h.pause = min(h.pause, max(share, minRefillPause))
	}
	return h
}
