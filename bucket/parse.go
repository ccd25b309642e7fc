package bucket

import (
	"cmp"
	"errors"
	"fmt"
	"math/big"
	"strings"
	"time"
)

const maxLine = 1024

var errLongLine = fmt.Errorf("longer than %d bytes", maxLine)

// Parse reads limits, one to a line, and skips blank lines. Two limits with the
// same ID are an error.
func Parse(lines ...string) ([]Limit, error) {
	var limits []Limit
	seen := map[string]string{}
	for line := range strings.Lines(strings.Join(lines, "\n")) {
		if line = strings.TrimSpace(line); line == "" {
			continue
		}
		l, err := ParseLimit(line)
		if err != nil {
			return nil, err
		}
		if first, twice := seen[l.ID()]; twice {
			return nil, fmt.Errorf("limits %s and %s count the same thing over the same period; keep one", quote(first), quote(line))
		}
		seen[l.ID()] = line
		limits = append(limits, l)
	}
	return limits, nil
}

// MustParse is Parse for lines written in a program. It panics on an error.
func MustParse(lines ...string) []Limit {
	limits, err := Parse(lines...)
	if err != nil {
		panic(err)
	}
	return limits
}

// ParseLimit reads one limit, such as:
//
//	500 requests/min
//	2M tokens/day per model
//	60 rpm rolling for /v1/search*
//	100 requests/s burst 500
//	1000 requests/day resets 00:00 America/Los_Angeles
//	20 concurrent per key
//
// A period of up to a minute is paced and a longer one rolling, unless the line
// says otherwise.
func ParseLimit(line string) (Limit, error) {
	p := parser{scanner: scanner{line}}
	if err := p.parse(); err != nil {
		return Limit{}, fmt.Errorf("limit %s: %w", quote(strings.TrimSpace(line)), err)
	}
	return p.limit, nil
}

// parser reads an amount, a unit, and then clauses in any order.
type parser struct {
	scanner
	limit   Limit
	resetIn time.Duration // the period that the day after "resets" belongs to, if one was named
}

var bareMPattern = lazyPattern(`^[\d.]+\s*m\s*(?:$|/|per\b)`)

func (p *parser) parse() error {
	switch p.skip(""); {
	case len(p.rest) > maxLine:
		return errLongLine
	case p.rest == "":
		return errors.New(`it is empty; a limit reads like "500 requests/min"`)
	case bareMPattern().MatchString(p.rest):
		return errors.New(`"m" could be million or minutes: write a limit such as "5M tokens/day" or "100 requests/5min"`)
	}
	amount, err := p.amount()
	if err != nil {
		return err
	}
	if err := p.unit(); err != nil {
		return err
	}
	for p.skip(",;"); p.rest != "" && p.rest != "."; p.skip(",;") {
		if err := p.clause(); err != nil {
			return err
		}
	}
	return p.finish(amount)
}

func (p *parser) unit() error {
	var words []string
	for w := p.peek(); w != "" && !endsUnit(w); w = p.peek() {
		// "1e3/s" and "10-20/s" are numbers that we do not read, not units.
		if len(words) == 0 && exponentPattern().MatchString(w) || w[0] == '-' || startsWithDigit(w) {
			return fmt.Errorf(`unexpected %s: write a plain number, a unit and a period, as in "500 requests/min"`, quote(w))
		}
		words = append(words, p.word())
	}
	p.limit.Unit = Unit(strings.Join(words, " "))
	return nil
}

var exponentPattern = lazyPattern(`^e-?\d`)

// endsUnit reports whether a word starts a clause.
func endsUnit(word string) bool {
	switch word {
	case "per", "a", "an", "every", "each", "in", "hourly", "daily", "weekly", "monthly",
		"paced", "rolling", "sliding", "burst", "resets", "reset", "concurrent", "parallel", "for":
		return true
	}
	unit, _ := shorthand(word)
	return unit != ""
}

// shorthand reads providers' abbreviations, such as rpm and TPD.
func shorthand(word string) (unit string, period time.Duration) {
	n := len(word)
	if n < 3 || word[n-2] != 'p' || !strings.Contains("smhd", word[n-1:]) {
		return "", 0
	}
	period = timeUnit(word[n-1:])
	switch word[:n-2] {
	case "r", "q":
		return Requests, period
	case "t":
		return "tokens", period
	case "it":
		return "input_tokens", period
	case "ot":
		return "output_tokens", period
	}
	return "", 0
}

func (p *parser) clause() error {
	if rest, ok := strings.CutPrefix(p.rest, "/"); ok {
		p.rest = rest
		return p.per()
	}
	at := p.rest
	switch word := p.word(); word {
	case "per", "a", "an", "every", "each", "in":
		return p.per()
	case "hourly", "daily", "weekly", "monthly":
		return p.setPeriod(timeUnit(strings.TrimSuffix(strings.Replace(word, "dai", "day", 1), "ly")))
	case "paced":
		return p.setKind(Paced)
	case "rolling", "sliding":
		p.accept("window")
		return p.setKind(Rolling)
	case "concurrent", "parallel":
		p.accept("requests", "request", "calls", "connections")
		return p.setKind(Concurrent)
	case "burst":
		return cmp.Or(p.setKind(Burst), p.burst())
	case "resets", "reset":
		return cmp.Or(p.setKind(Calendar), p.resets())
	case "for":
		return p.glob()
	default:
		if unit, period := shorthand(word); unit != "" && p.limit.Unit == "" {
			p.limit.Unit = unit
			return p.setPeriod(period)
		}
	}
	if startsWithDigit(at) {
		return fmt.Errorf("unexpected %s: give each limit a line of its own", quote(at))
	}
	return fmt.Errorf("unexpected %s: after the period may come paced, rolling, burst N, resets TIME ZONE, per key, per model or for PATTERN", quote(at))
}

// per reads a scope or a period.
func (p *parser) per() error {
	p.accept("api")
	switch {
	case p.accept("key", "api_key", "api-key"):
		p.limit.PerKey = true
	case p.accept("model"):
		p.limit.PerModel = true
	case p.limit.Period != 0 || p.limit.Kind == Concurrent:
		return fmt.Errorf(`unexpected %s: a limit has at most one period, and may be "per key" or "per model"`, quote(strings.TrimSpace(p.rest)))
	default:
		period, err := p.duration()
		return cmp.Or(err, p.setPeriod(period))
	}
	return nil
}

func (p *parser) setPeriod(period time.Duration) error {
	if period == 0 {
		return errPeriodRange
	}
	if p.limit.Period != 0 {
		return errors.New("it has two periods")
	}
	p.limit.Period = period
	return nil
}

func (p *parser) setKind(kind Kind) error {
	if p.limit.Kind != "" {
		return errors.New("choose one of paced, rolling, burst, resets and concurrent")
	}
	p.limit.Kind = kind
	return nil
}

func (p *parser) burst() (err error) {
	p.skip("=:")
	p.accept("of")
	if p.limit.Burst, err = p.wholeAmount(); err != nil {
		return fmt.Errorf("burst: %w", err)
	}
	return nil
}

func (p *parser) glob() error {
	glob := strings.Trim(p.field(), `"'`)
	if glob == "" || p.limit.For != "" {
		return errors.New(`"for" takes one model or one path, as in "for gpt-4.1*" or "for /v1/search*"`)
	}
	p.limit.For = glob
	return nil
}

// finish fills in what the line left unsaid, and checks the whole.
func (p *parser) finish(amount *big.Rat) error {
	l := &p.limit
	l.Unit = cmp.Or(l.Unit, Requests)
	switch {
	case l.Period == 0 && l.Kind != Concurrent:
		return errors.New(`it has no period: write it like "500 requests/min" or "20 concurrent"`)
	case !amount.IsInt() && (l.Kind == Concurrent || l.Kind == Calendar):
		return fmt.Errorf("a %s limit takes a whole number", l.Kind)
	case l.Kind == Calendar && l.Period == week && p.resetIn == 0:
		return errors.New(`say which day the week starts, as in "resets Monday 00:00 UTC"`)
	case p.resetIn != 0 && p.resetIn != l.Period:
		return fmt.Errorf("that day of reset needs a limit per %s", formatPeriod(p.resetIn))
	}
	l.Kind = cmp.Or(l.Kind, defaultKind(l.Period))

	// Amounts are whole, so 0.5/s is kept as 1 per 2 s.
	if !amount.IsInt() {
		stretch := amount.Denom()
		if stretch.Cmp(big.NewInt(int64(maxPeriod/l.Period))) > 0 || !amount.Num().IsInt64() {
			return errors.New("the fraction is too fine: give a whole number over a longer period")
		}
		l.Period *= time.Duration(stretch.Int64())
	}
	l.Amount = amount.Num().Int64()
	return l.check()
}
