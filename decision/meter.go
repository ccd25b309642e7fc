package decision

import (
	"net/http"
	"slices"
	"strings"
	"time"
)

const (
	unitRequests = "requests"
	unitTokens   = "tokens"

	unknown = -1 // a count that was not given

	// Bounds on the work that one response's headers can cause.
	maxMeters     = 32
	maxHeaderName = 80
)

// A meter is one limit as a response's headers describe it.
type meter struct {
	family string // what stands before "ratelimit" in its headers' names
	label  string // what tells it from the rest of its family: "tokens-minute"

	unit      string // empty for a unit that we cannot price
	qualifier string // the label without the unit
	named     bool   // the label names the unit, as those of model APIs do

	limit, remaining float64
	window           time.Duration
	windowNamed      bool // the window comes from the label
	reset            moment
	source           string // the header that gave reset
}

func (m meter) spent() bool { return m.remaining >= 0 && m.remaining < 1 }

// unmetered reports a reset that comes with no count to say whether it applies.
// Azure sends a reset of zero beside counts of -1, which says nothing.
func (m meter) unmetered() bool { return m.remaining == unknown && m.reset.in > 0 }

// refills reports a bucket whose reset means "full again". Azure and Cerebras
// use the same header names for windows, but write bare seconds.
func (m meter) refills() bool {
	switch {
	case !m.named:
		return false
	case m.reset.notation == 0:
		return m.window == 0
	}
	return m.reset.notation == asSpan || m.family == "anthropic-"
}

type meterSet []meter

// at finds or adds a meter. The pointer is good until the next call.
func (s *meterSet) at(family, label string) *meter {
	for i := range *s {
		if m := &(*s)[i]; m.family == family && m.label == label {
			return m
		}
	}
	m := meter{family: family, label: label, limit: unknown, remaining: unknown}
	if len(*s) == maxMeters {
		return &meter{}
	}
	m.readLabel()
	*s = append(*s, m)
	return &(*s)[len(*s)-1]
}

// readLabel takes the unit and the window from words like "input-tokens-minute".
func (m *meter) readLabel() {
	m.unit = unitRequests
	direction, priced := "", true
	for word := range strings.SplitSeq(m.label, "-") {
		switch word {
		case "", "per":
			continue
		case "requests", "request", "req":
			m.named = true
			continue
		case "tokens", "token":
			m.unit, m.named = unitTokens, true
			continue
		case "input", "output":
			direction = word + "_"
			continue
		case "project", "user", "app", "burst":
		default:
			window, _ := parseSpan(word)
			if window = max(window, spanUnits[word]); window > 0 {
				m.window, m.windowNamed = window, true
			} else {
				priced = false
			}
		}
		m.qualifier += "-" + word
	}
	if m.unit == unitTokens {
		m.unit = direction + unitTokens
	}
	if !priced {
		m.unit = ""
	}
}

// limitHeaders lists the headers that may describe a limit, in a fixed order.
func limitHeaders(h http.Header) []string {
	var names []string
	for name := range h {
		if strings.Contains(name, "imit") && len(name) <= maxHeaderName {
			if names == nil {
				names = make([]string, 0, 16)
			}
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// readMeters reads every family of limit headers. now is the server's time.
func readMeters(h http.Header, names []string, now time.Time) []meter {
	set := make(meterSet, 0, 4)
	for _, name := range names {
		family, rest, ok := splitName(strings.ToLower(name))
		switch {
		case !ok:
		case family == "" && rest == "":
			set.readIETF(h[name], h["Ratelimit-Policy"], now)
		default:
			field, label := splitField(rest)
			for _, value := range h[name] {
				set.read(family, label, field, name, strings.TrimSpace(value), now)
			}
		}
	}
	set.readDraftPolicy(h["Ratelimit-Policy"])
	return set
}

// splitName cuts a header's name around "ratelimit".
func splitName(name string) (family, rest string, ok bool) {
	for _, stem := range [...]string{"ratelimit", "rate-limit"} {
		if family, rest, ok = strings.Cut(name, stem); ok {
			// Anthropic reports paid overage as rejected whenever it is switched off.
			ok = (rest == "" || rest[0] == '-') && !strings.Contains(rest, "overage")
			return family, strings.TrimPrefix(rest, "-"), ok
		}
	}
	// X has x-user-limit-24hour-reset and x-app-limit-24hour-reset.
	owner, rest, ok := strings.Cut(strings.TrimPrefix(name, "x-"), "-limit-")
	return "x-", owner + "-" + rest, ok && (owner == "user" || owner == "app")
}

var fields = [...]string{
	"reset-after", "retry-after", "reset-ms", "resettime", "reset", "remaining", "limit", "max", "status", "interval-milliseconds",
}

// splitField parts "remaining-tokens" or "tokens-remaining" into field and label.
func splitField(s string) (field, label string) {
	for _, field := range fields {
		if rest, ok := strings.CutPrefix(s, field); ok && (rest == "" || rest[0] == '-') {
			return field, strings.TrimPrefix(rest, "-")
		}
		if rest, ok := strings.CutSuffix(s, field); ok && strings.HasSuffix(rest, "-") {
			return field, strings.TrimSuffix(rest, "-")
		}
	}
	return "", s
}

func (s *meterSet) read(family, label, field, name, value string, now time.Time) {
	if field == "" {
		if strings.Contains(value, "remaining=") { // Zendesk's limits per endpoint
			s.readDictionary(family, label, name, []string{strings.ReplaceAll(value, ";", ",")}, now)
			return
		}
		if label != "" && spanUnits[label] == 0 {
			return
		}
		field = "limit" // X-Rate-Limit: 700, X-HubSpot-RateLimit-Daily: 250000
	}
	m := s.at(family, label)
	switch field {
	case "limit", "max":
		m.setCount(&m.limit, value)
	case "remaining":
		m.setCount(&m.remaining, value)
	case "status":
		m.remaining = 1
		if strings.EqualFold(value, "rejected") {
			m.remaining = 0
		}
	case "interval-milliseconds":
		if n, ok := parseNumber(value); ok {
			m.window = scale(n, time.Millisecond)
		}
	default:
		m.setReset(field, name, value, now)
	}
}

// setCount keeps the lowest of repeated values.
func (m *meter) setCount(count *float64, value string) {
	n, ok := parseNumber(value)
	if !ok {
		var window time.Duration
		if n, window, ok = parseCountList(value); window > 0 {
			m.window = window
		}
	}
	if ok && (*count == unknown || n < *count) {
		*count = n
	}
}

// setReset keeps the latest of repeated values, but prefers a delay, which needs no clock.
func (m *meter) setReset(field, name, value string, now time.Time) {
	reset, ok := parseMoment(value, now)
	if field == "reset-ms" && reset.notation == asSeconds {
		reset = moment{in: reset.in / 1000, notation: asSeconds}
	}
	if ok && (m.reset.notation == 0 || field == "reset-after" || reset.in > m.reset.in) {
		m.reset, m.source = reset, strings.Replace(name, "Ratelimit", "RateLimit", 1)
	}
}
