package cli

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/ratebudget/ratebudget/coordinator"
)

func count[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return grouped(int64(n)) + " " + noun
}

// grouped writes 1234567 as 1,234,567.
func grouped(n int64) string {
	if n < 1000 {
		return strconv.FormatInt(n, 10)
	}
	return fmt.Sprintf("%s,%03d", grouped(n/1000), n%1000)
}

// span writes a duration with the precision that a person wants of it.
func span(d time.Duration) string {
	switch d = max(d, 0); {
	case d < time.Second:
		return d.Round(time.Millisecond).String()
	case d < 10*time.Second:
		return d.Round(100 * time.Millisecond).String()
	case d.Round(time.Second) < time.Hour:
		return strings.Replace(d.Round(time.Second).String(), "m0s", "m", 1)
	}
	return strings.Replace(strings.TrimSuffix(d.Round(time.Minute).String(), "0s"), "h0m", "h", 1)
}

// clock writes a local time, with its date unless that is today.
func clock(t time.Time) string {
	if t = t.Local(); t.Format(time.DateOnly) == time.Now().Format(time.DateOnly) {
		return t.Format(time.TimeOnly)
	}
	return t.Format(time.DateTime)
}

func clip(text string, most int) string {
	if runes := []rune(text); len(runes) > most {
		return string(runes[:most-1]) + "…"
	}
	return text
}

func scopeText(s coordinator.Scope) string {
	if s.Key == "" {
		return s.Model
	}
	return strings.TrimSpace(s.Model + " key " + s.Key)
}

func bar(pct float64) string {
	const width = 12
	full := int(math.Ceil(min(max(pct, 0), 100) * width / 100))
	return strings.Repeat("█", full) + strings.Repeat("░", width-full)
}

func tierStyle(tier coordinator.Tier) style {
	switch tier {
	case coordinator.TierOK:
		return green
	case coordinator.TierCautious:
		return yellow
	case coordinator.TierPaused:
		return purple
	}
	return red
}

func milliseconds(n int64) time.Duration { return time.Duration(n) * time.Millisecond }
