package bucket

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // zones must work in a container that has none
	"unicode"
)

// lastMonthDay is the last day that every month has.
const lastMonthDay = 28

// Window gives the calendar period that holds now, with start <= now < end. It
// follows the zone's wall clock, so a day can last 23 or 25 hours. Both times are
// zero unless l is a valid Calendar limit.
func (l Limit) Window(now time.Time) (start, end time.Time) {
	if l.Kind != Calendar {
		return start, end
	}
	zone, err := loadZone(l.Zone)
	if err != nil {
		return start, end
	}
	local := now.In(zone)
	n := 0
	for start = l.reset(local, n); start.After(now); start = l.reset(local, n) {
		n--
	}
	for end = l.reset(local, n+1); !end.After(now); end = l.reset(local, n+1) {
		start = end
		n++
	}
	return start, end
}

// reset is the instant of the reset n days, weeks or months after that of local's own.
func (l Limit) reset(local time.Time, n int) time.Time {
	y, m, d := local.Date()
	switch l.Period {
	case month:
		m, d = m+time.Month(n), 1
	case week:
		d += 7*n - afterMonday(local.Weekday())
	default:
		d += n
	}
	d += int(l.ResetsAt / day)
	minute := int(l.ResetsAt % day / time.Minute)
	t := time.Date(y, m, d, 0, minute, 0, 0, local.Location())

	// A time that the clocks skip comes at the moment of the change, never before it.
	_, offset := t.Zone()
	skew := t.Unix() + int64(offset) - time.Date(y, m, d, 0, minute, 0, 0, time.UTC).Unix()
	switch {
	case skew < 0:
		_, t = t.ZoneBounds()
	case skew > 0:
		t, _ = t.ZoneBounds()
	}
	return t
}

func afterMonday(d time.Weekday) int { return (int(d) + 6) % 7 }

var zones sync.Map // name to *time.Location

func loadZone(name string) (*time.Location, error) {
	if zone, ok := zones.Load(name); ok {
		return zone.(*time.Location), nil
	}
	// The host's own zone is refused, since the hosts of a fleet may differ.
	zone, err := time.LoadLocation(name)
	if err != nil || name == "Local" || !zonePattern().MatchString(name) {
		return nil, fmt.Errorf("unknown time zone %s: use UTC or a name such as America/Los_Angeles", quote(name))
	}
	zones.Store(name, zone)
	return zone, nil
}

func (l Limit) checkCalendar() error {
	switch {
	case l.Period != day && l.Period != week && l.Period != month:
		return errors.New("a limit that resets is per day, week or month")
	case l.ResetsAt < 0 || l.ResetsAt >= min(l.Period, lastMonthDay*day) || l.ResetsAt%time.Minute != 0:
		return errors.New("the reset must be a whole minute within the period")
	}
	_, err := loadZone(l.Zone)
	return err
}

func (l Limit) formatReset() string {
	s := fmt.Sprintf("%02d:%02d %s", l.ResetsAt%day/time.Hour, l.ResetsAt%time.Hour/time.Minute, l.Zone)
	switch days := int(l.ResetsAt / day); {
	case l.Period == week:
		return time.Weekday((days+1)%7).String() + " " + s
	case days > 0:
		return "day " + strconv.Itoa(days+1) + " " + s
	}
	return s
}

var (
	zonePattern     = lazyPattern(`^[A-Z][\w+-]*(?:/[\w+-]+)*$`)
	monthDayPattern = lazyPattern(`(?i)^(?:day\s+(\d\d?)|(\d\d?)(?:st|nd|rd|th))\b`)
	clockPattern    = lazyPattern(`(?i)^(\d\d?)(?::([0-5]\d)(?::00)?)?(?:\s*([ap])m\b)?`)
)

// resets reads what follows that word: [DAY] [TIME] [ZONE].
func (p *parser) resets() error {
	before := len(p.rest)
	p.accept("daily", "weekly", "monthly")
	p.accept("on", "every")
	p.accept("the")
	days, err := p.resetDay()
	if err != nil {
		return err
	}
	p.accept("at")
	clock, err := p.clock()
	if err != nil {
		return err
	}
	if len(p.rest) == before {
		return errors.New(`say when it resets, as in "resets 00:00 UTC"`)
	}
	p.limit.ResetsAt, p.limit.Zone = time.Duration(days)*day+clock, "UTC"
	if p.skip(","); p.rest != "" && !endsUnit(p.peek()) {
		p.limit.Zone = spellZone(p.field())
	}
	return nil
}

// resetDay reads a weekday or a day of the month, as the days after the period's first.
func (p *parser) resetDay() (int, error) {
	word := p.peek()
	for d := time.Sunday; d <= time.Saturday; d++ {
		if len(word) >= 3 && strings.HasPrefix(strings.ToLower(d.String())+"s", word) {
			p.word()
			p.resetIn = week
			return afterMonday(d), nil
		}
	}
	found := p.match(monthDayPattern())
	if found == nil {
		return 0, nil
	}
	p.resetIn = month
	n, _ := strconv.Atoi(found[1] + found[2])
	if n < 1 || n > lastMonthDay {
		return 0, fmt.Errorf("the day must be from 1 to %d, which every month has", lastMonthDay)
	}
	return n - 1, nil
}

// clock reads a time of day. Without one it is midnight.
func (p *parser) clock() (time.Duration, error) {
	if p.accept("midnight") {
		return 0, nil
	}
	if p.accept("noon") {
		return 12 * time.Hour, nil
	}
	found := p.match(clockPattern())
	if found == nil {
		return 0, nil
	}
	hour, _ := strconv.Atoi(found[1])
	minute, _ := strconv.Atoi("0" + found[2])
	half := strings.ToLower(found[3])
	if hour > 23 || half != "" && (hour < 1 || hour > 12) || half == "" && found[2] == "" {
		return 0, errors.New("write the time of day from 00:00 to 23:59")
	}
	if half != "" {
		hour %= 12
	}
	if half == "p" {
		hour += 12
	}
	return time.Duration(hour)*time.Hour + time.Duration(minute)*time.Minute, nil
}

// spellZone restores the capitals of a zone that was typed in one case.
func spellZone(name string) string {
	lower, upper := strings.ToLower(name), strings.ToUpper(name)
	switch {
	case name != lower && name != upper && strings.Contains(name, "/"):
		return name
	case !strings.Contains(name, "/"):
		if _, err := loadZone(upper); err == nil {
			return upper
		}
		return name
	}
	previous := '/'
	title := strings.Map(func(r rune) rune {
		if !unicode.IsLetter(previous) {
			r = unicode.ToUpper(r)
		}
		previous = r
		return r
	}, lower)
	if _, err := loadZone(title); err == nil {
		return title
	}
	return name
}
