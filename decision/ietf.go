package decision

import (
	"strconv"
	"strings"
	"time"

	"github.com/dunglas/httpsfv"
)

// ietfFamily keeps the named limits of the RateLimit field apart from RateLimit-* headers.
const ietfFamily = "ietf"

// readIETF reads the RateLimit field: a dictionary in draft 7, a list of named limits since.
func (s *meterSet) readIETF(lines, policies []string, now time.Time) {
	limits := parseItems(lines)
	if len(limits) == 0 {
		s.readDictionary("", "", "RateLimit", lines, now)
		return
	}
	for _, item := range limits {
		name := itemName(item)
		m := s.at(ietfFamily, name)
		*m = meter{family: ietfFamily, label: name, unit: unitRequests, limit: unknown, remaining: param(item, "r")}
		if name != "default" {
			m.qualifier = "-" + name
		}
		if t := param(item, "t"); t != unknown {
			m.setReset("reset", "RateLimit", strconv.FormatFloat(t, 'f', -1, 64), now)
		}
	}
	for _, policy := range parseItems(withoutDescriptions(policies)) {
		m := s.at(ietfFamily, itemName(policy))
		m.limit, m.window = param(policy, "q"), window(policy)
		switch unit, _ := policy.Params.Get("qu"); unit {
		case nil, unitRequests:
		case unitTokens:
			m.unit = unitTokens
		default:
			m.unit = ""
		}
	}
}

// withoutDescriptions drops the extra string in Hugging Face's
// `"fixed window";"api";q=500`, which is not a valid structured field.
func withoutDescriptions(policies []string) []string {
	valid := make([]string, len(policies))
	for i, line := range policies {
		valid[i] = line
		if _, rest, ok := strings.Cut(line, `";"`); ok {
			valid[i] = `"` + rest
		}
	}
	return valid
}

// readDictionary reads "limit=100, remaining=0, reset=17".
func (s *meterSet) readDictionary(family, label, name string, lines []string, now time.Time) {
	dictionary, err := httpsfv.UnmarshalDictionary(lines)
	if err != nil {
		return
	}
	m := s.at(family, label)
	for _, key := range dictionary.Names() {
		member, _ := dictionary.Get(key)
		item, _ := member.(httpsfv.Item)
		switch n := number(item.Value); key {
		case "limit", "total":
			m.limit = n
		case "remaining":
			m.remaining = n
		case "reset", "resets":
			m.setReset("reset", name, strconv.FormatFloat(n, 'f', -1, 64), now)
		}
	}
}

// readDraftPolicy gives a limit the window of its policy in the older drafts, "100;w=60".
func (s meterSet) readDraftPolicy(lines []string) {
	for _, policy := range parseItems(lines) {
		for i := range s {
			if m := &s[i]; m.label == "" && m.window == 0 && m.limit > 0 && m.limit == number(policy.Value) {
				m.window = window(policy)
			}
		}
	}
}

// parseCountList reads "76;w=21600" or "10, 10;w=1, 50;w=60": the count in force comes first.
func parseCountList(value string) (count float64, w time.Duration, ok bool) {
	items := parseItems([]string{value})
	if len(items) == 0 {
		return 0, 0, false
	}
	count = number(items[0].Value)
	for _, item := range items {
		if number(item.Value) == count {
			w = max(w, window(item))
		}
	}
	return count, w, count != unknown
}

// parseItems reads a structured list. The drafts have clients drop a malformed one.
func parseItems(lines []string) []httpsfv.Item {
	var items []httpsfv.Item
	for _, line := range lines {
		list, err := httpsfv.UnmarshalList([]string{line})
		if err != nil {
			continue
		}
		for _, member := range list {
			if item, ok := member.(httpsfv.Item); ok {
				items = append(items, item)
			}
		}
	}
	return items
}

func itemName(item httpsfv.Item) string {
	if token, ok := item.Value.(httpsfv.Token); ok {
		return string(token)
	}
	name, _ := item.Value.(string)
	return name
}

func window(item httpsfv.Item) time.Duration { return scale(max(param(item, "w"), 0), time.Second) }

func param(item httpsfv.Item, key string) float64 {
	value, _ := item.Params.Get(key)
	return number(value)
}

func number(value any) float64 {
	if n, ok := value.(int64); ok && n >= 0 {
		return float64(n)
	}
	if n, ok := value.(float64); ok && n >= 0 {
		return n
	}
	return unknown
}
