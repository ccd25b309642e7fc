// Package bucket describes limits and costs: what an upstream allows, and what
// a call takes from it. The counting itself happens in the store.
package bucket

import (
	"errors"
	"fmt"
	"hash/fnv"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// Kind is the way in which a limit is counted.
type Kind string

// The kinds of limit.
const (
	Paced      Kind = "paced"      // spread evenly over the period
	Rolling    Kind = "rolling"    // spent freely, never more than Amount in any period
	Burst      Kind = "burst"      // a plain token bucket that holds Limit.Burst
	Calendar   Kind = "calendar"   // starts again at a time of day
	Concurrent Kind = "concurrent" // permits open at once
)

// Requests is the unit that every call costs one of, unless told otherwise.
const Requests = "requests"

// MaxAmount bounds every limit and cost, so that sums stay exact in the store.
const MaxAmount = 1_000_000_000_000

const (
	day   = 24 * time.Hour
	week  = 7 * day
	month = 30 * day

	maxPeriod = 366 * day
	maxGlob   = 128
)

// Limit is one line of the limit grammar. Make one with Parse.
type Limit struct {
	Kind     Kind
	Amount   int64
	Unit     string        // canonical; Requests for a concurrent limit
	Period   time.Duration // zero for a concurrent limit; 30 days for a calendar month
	Burst    int64         // the depth of a Burst limit
	ResetsAt time.Duration // a Calendar limit's time of day, plus the days after Monday or the 1st
	Zone     string        // a Calendar limit's IANA time zone
	PerKey   bool
	PerModel bool
	For      string // a glob over models or, with a leading slash, paths
}

// Capacity is the largest cost that one call can have under the limit.
func (l Limit) Capacity() int64 {
	if l.Kind == Burst {
		return l.Burst
	}
	return l.Amount
}

// ID is equal for two limits that count the same thing: one unit over one period
// and scope. A limit keeps its ID, and so what was spent, when its amount, burst
// or pacing changes. Besides the unit it holds only letters, digits and "/+#".
func (l Limit) ID() string {
	id := string(Concurrent)
	if l.Kind != Concurrent {
		id = l.Unit + "/" + formatPeriod(l.Period)
	}
	if l.PerKey {
		id += "+k"
	}
	if l.PerModel {
		id += "+m"
	}
	if l.Kind != Calendar && l.For == "" {
		return id
	}
	h := fnv.New64a()
	_, _ = fmt.Fprintf(h, "%d %s %s", l.ResetsAt, l.Zone, l.fold(l.For))
	return id + "#" + strconv.FormatUint(h.Sum64(), 36)
}

// Matches reports whether the limit covers a model or path. In For, * stands for
// any text, slashes included. Case matters in paths only.
func (l Limit) Matches(name string) bool {
	if l.For == "" {
		return true
	}
	name = l.fold(name)
	part, glob, more := strings.Cut(l.fold(l.For), "*")
	if !more {
		return name == part
	}
	name, ok := strings.CutPrefix(name, part)
	for ok {
		if part, glob, more = strings.Cut(glob, "*"); !more {
			return strings.HasSuffix(name, part)
		}
		_, name, ok = strings.Cut(name, part)
	}
	return false
}

func (l Limit) fold(name string) string {
	if strings.HasPrefix(l.For, "/") {
		return name
	}
	return strings.ToLower(name)
}

// String gives the limit's canonical line, which ParseLimit reads back unchanged.
func (l Limit) String() string {
	s := strconv.FormatInt(l.Amount, 10) + " "
	if l.Kind == Concurrent {
		s += string(Concurrent)
	} else {
		s += l.Unit + "/" + formatPeriod(l.Period)
	}
	switch l.Kind {
	case Burst:
		s += " burst " + strconv.FormatInt(l.Burst, 10)
	case Calendar:
		s += " resets " + l.formatReset()
	case Paced, Rolling:
		if l.Kind != defaultKind(l.Period) {
			s += " " + string(l.Kind)
		}
	case Concurrent:
	}
	if l.PerKey {
		s += " per key"
	}
	if l.PerModel {
		s += " per model"
	}
	if l.For != "" {
		s += " for " + l.For
	}
	return s
}

// MarshalText gives the canonical line of a valid limit.
func (l Limit) MarshalText() ([]byte, error) {
	if err := l.Validate(); err != nil {
		return nil, err
	}
	return []byte(l.String()), nil
}

// UnmarshalText reads one line of the grammar.
func (l *Limit) UnmarshalText(text []byte) error {
	parsed, err := ParseLimit(string(text))
	if err == nil {
		*l = parsed
	}
	return err
}

// Validate checks a limit that was built by hand. Parsed limits are valid.
func (l Limit) Validate() error {
	if err := l.check(); err != nil {
		return fmt.Errorf("limit %s: %w", quote(l.String()), err)
	}
	return nil
}

func (l Limit) check() error {
	switch {
	case l.Amount < 1 || l.Amount > MaxAmount:
		return fmt.Errorf("the amount must be from 1 to %d", int64(MaxAmount))
	case !validUnit([]byte(l.Unit)):
		return errBadUnit(l.Unit)
	case meantUnit(l.Unit) != "": // any word is a unit, so it would count nothing
		return fmt.Errorf("%s looks like a misspelling of %q: correct it, or choose another word", quote(l.Unit), meantUnit(l.Unit))
	case l.Unit != Unit(l.Unit):
		return fmt.Errorf("write the unit as %q", Unit(l.Unit))
	case endsUnit(l.Unit):
		return fmt.Errorf("%q is a word of the grammar and cannot be a unit", l.Unit)
	case l.Kind != Burst && l.Burst != 0:
		return errors.New("only a burst limit has a burst")
	case l.Kind != Calendar && (l.ResetsAt != 0 || l.Zone != ""):
		return errors.New("only a calendar limit has a reset time and zone")
	}
	if err := l.checkKind(); err != nil {
		return err
	}
	return checkGlob(l.For)
}

func (l Limit) checkKind() error {
	switch l.Kind {
	case Concurrent:
		if l.Period != 0 || l.Unit != Requests {
			return errors.New(`a concurrent limit counts requests and has no period, as in "20 concurrent"`)
		}
		return nil
	case Calendar:
		return l.checkCalendar()
	case Burst:
		if l.Burst < 1 || l.Burst > MaxAmount {
			return fmt.Errorf("the burst must be from 1 to %d", int64(MaxAmount))
		}
	case Paced, Rolling:
	default:
		return fmt.Errorf("unknown kind %s", quote(string(l.Kind)))
	}
	if l.Period < time.Millisecond || l.Period > maxPeriod || l.Period%time.Millisecond != 0 {
		return errPeriodRange
	}
	return nil
}

// checkGlob refuses patterns that could never match, so that no limit silently does nothing.
func checkGlob(glob string) error {
	switch {
	case len(glob) > maxGlob:
		return fmt.Errorf(`the pattern after "for" is longer than %d bytes`, maxGlob)
	case strings.ContainsAny(glob, `?{}|,;"'`) || strings.Contains(glob, "://"):
		return errors.New(`"for" takes one model or one path, and its only wildcard is *`)
	case !utf8.ValidString(glob) || strings.ContainsFunc(glob, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }):
		return errors.New(`the pattern after "for" has a space or a control character`)
	}
	return nil
}

func defaultKind(period time.Duration) Kind {
	if period <= time.Minute {
		return Paced
	}
	return Rolling
}

// quote makes a user's text safe and short enough for an error message.
func quote(s string) string {
	const most = 80
	if utf8.RuneCountInString(s) > most {
		return fmt.Sprintf("%.*q...", most, s)
	}
	return strconv.Quote(s)
}
