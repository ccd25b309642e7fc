package bucket

import (
	"errors"
	"fmt"
	"math/big"
	"strconv"
	"strings"
	"time"
)

var (
	errPeriodRange = errors.New("the period must be whole milliseconds, from 1 ms to 366 days")

	spanPattern = lazyPattern(`^(\d*\.?\d+)?[\s\pZ-]*(\pL+)`)
)

// ParseDuration reads a length of time as a limit's period is written: "30s",
// "1h30m", "1.5 hours", "2 days". A bare number is an error, since its unit
// would be a guess.
func ParseDuration(text string) (time.Duration, error) {
	return parseAll(text, (*scanner).duration)
}

// duration takes a length of time: min, 3s, 1.5 hours, 1h30m.
func (s *scanner) duration() (time.Duration, error) {
	total, err := s.span()
	for err == nil && s.rest != "" && startsWithDigit(strings.TrimPrefix(s.rest, " ")) {
		ahead := *s
		more, notSpan := ahead.span()
		if notSpan != nil {
			break
		}
		*s = ahead
		if total += more; total > maxPeriod {
			err = errPeriodRange
		}
	}
	return total, err
}

func startsWithDigit(s string) bool { return s != "" && '0' <= s[0] && s[0] <= '9' }

// span takes one unit of time and the number before it, if there is one.
func (s *scanner) span() (time.Duration, error) {
	s.skip("")
	at := s.rest
	found := s.match(spanPattern())
	switch {
	case found == nil || strings.HasPrefix(at, "-"):
		return 0, fmt.Errorf("expected a length of time with its unit, such as 30s, 5min or 1h, at %s", quote(at))
	case found[2] == "M":
		return 0, errors.New(`"M" could be minutes or months: write min or month`)
	}
	unit := timeUnit(strings.ToLower(found[2]))
	if unit == 0 {
		return 0, fmt.Errorf("%s is no unit of time: use ms, s, min, h, day, week or month", quote(found[2]))
	}
	if found[1] == "" {
		return unit, nil
	}
	ms := decimal(found[1])
	ms.Mul(ms, big.NewRat(unit.Milliseconds(), 1))
	if !ms.IsInt() || ms.Cmp(big.NewRat(maxPeriod.Milliseconds(), 1)) > 0 {
		return 0, errPeriodRange
	}
	return time.Duration(ms.Num().Int64()) * time.Millisecond, nil
}

func timeUnit(word string) time.Duration {
	switch word {
	case "ms", "msec", "millisecond", "milliseconds":
		return time.Millisecond
	case "s", "sec", "secs", "second", "seconds":
		return time.Second
	case "m", "min", "mins", "minute", "minutes":
		return time.Minute
	case "h", "hr", "hrs", "hour", "hours":
		return time.Hour
	case "d", "day", "days":
		return day
	case "w", "wk", "week", "weeks":
		return week
	case "mo", "month", "months":
		return month
	case "y", "yr", "year":
		return 365 * day
	}
	return 0
}

func formatPeriod(d time.Duration) string {
	count := func(unit time.Duration, name string) string {
		if d == unit {
			return name
		}
		return strconv.FormatInt(int64(d/unit), 10) + name
	}
	switch {
	case d == month:
		return "month"
	case d == week:
		return "week"
	case d == day:
		return "day"
	case d%day == 0:
		return count(day, "d")
	case d%time.Hour == 0:
		return count(time.Hour, "h")
	case d%time.Minute == 0:
		return count(time.Minute, "min")
	case d%time.Second == 0:
		return count(time.Second, "s")
	case d%time.Millisecond == 0:
		return count(time.Millisecond, "ms")
	}
	return d.String()
}
