package bucket

import (
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
)

// scanner hands out the words and numbers of one line.
type scanner struct{ rest string }

// skip drops leading space and any of the given punctuation.
func (s *scanner) skip(punctuation string) {
	s.rest = strings.TrimLeftFunc(s.rest, func(r rune) bool {
		return unicode.IsSpace(r) || strings.ContainsRune(punctuation, r)
	})
}

// run takes the next run of characters that all pass the test.
func (s *scanner) run(in func(rune) bool) string {
	s.skip("")
	rest := strings.TrimLeftFunc(s.rest, in)
	text := s.rest[:len(s.rest)-len(rest)]
	s.rest = rest
	return text
}

// word takes the next word, in lower case.
func (s *scanner) word() string {
	return strings.ToLower(s.run(func(r rune) bool { return r == '-' || inWord(r) }))
}

// peek is word without taking it.
func (s *scanner) peek() string {
	ahead := *s
	return ahead.word()
}

// field takes everything up to the next space, as it was written.
func (s *scanner) field() string {
	return strings.TrimRight(s.run(func(r rune) bool { return !unicode.IsSpace(r) }), ",;")
}

// accept takes the next word if it is one of these.
func (s *scanner) accept(words ...string) bool {
	found := slices.Contains(words, s.peek())
	if found {
		s.word()
	}
	return found
}

// match takes the text that an anchored pattern matches, and returns its groups.
func (s *scanner) match(pattern *regexp.Regexp) []string {
	s.skip("")
	groups := pattern.FindStringSubmatch(s.rest)
	if groups != nil {
		s.rest = s.rest[len(groups[0]):]
	}
	return groups
}

func lazyPattern(expr string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expr) })
}

const groupMarks = ",_' \u00a0\u202f"

var (
	numberPattern  = lazyPattern(`^\.?\d+(?:[.` + groupMarks + `]\d+)*`)
	decimalPattern = lazyPattern(`^(\d*|[1-9]\d{0,2}(?:[` + groupMarks + `]\d{3})+)(?:\.(\d+))?$`)
)

// ParseAmount reads a whole number from 0 to MaxAmount as a limit's amount is
// written: "1500", "1,500", "1.5k".
func ParseAmount(text string) (int64, error) {
	return parseAll(text, (*scanner).wholeAmount)
}

// parseAll reads one value, with nothing after it.
func parseAll[T any](text string, read func(*scanner) (T, error)) (value T, err error) {
	if len(text) > maxLine {
		return value, errLongLine
	}
	s := scanner{text}
	got, err := read(&s)
	if err != nil {
		return value, err
	}
	if s.skip(""); s.rest != "" {
		return value, fmt.Errorf("unexpected %s at the end of %s", quote(s.rest), quote(text))
	}
	return got, nil
}

// amount takes a number such as 500, 10,000, 0.5 or 1.5M.
func (s *scanner) amount() (*big.Rat, error) {
	found := s.match(numberPattern())
	if found == nil {
		if strings.HasPrefix(s.rest, "-") {
			return nil, errors.New("an amount cannot be negative")
		}
		return nil, fmt.Errorf("expected a number at %s", quote(s.rest))
	}
	text := found[0]
	parts := decimalPattern().FindStringSubmatch(text)
	if parts == nil {
		return nil, fmt.Errorf("%s is ambiguous: write a fraction as 1.5, and thousands as 1500 or 1,500", quote(text))
	}
	whole, fraction := parts[1], parts[2]
	if len(fraction) == 3 && len(whole) <= 3 && strings.Trim(whole, "0") != "" {
		return nil, fmt.Errorf("%s is ambiguous: write %s%s for thousands, or %s0 for a fraction", quote(text), whole, fraction, text)
	}
	n := decimal(text)
	if n.Mul(n, big.NewRat(s.multiplier(), 1)).Cmp(big.NewRat(MaxAmount, 1)) > 0 {
		return nil, fmt.Errorf("an amount can be at most %d", int64(MaxAmount))
	}
	return n, nil
}

func (s *scanner) wholeAmount() (int64, error) {
	n, err := s.amount()
	if err != nil {
		return 0, err
	}
	if !n.IsInt() {
		return 0, errors.New("expected a whole number, not a fraction")
	}
	return n.Num().Int64(), nil
}

func (s *scanner) multiplier() int64 {
	switch {
	case s.accept("k", "thousand"):
		return 1e3
	case s.accept("m", "million"):
		return 1e6
	case s.accept("b", "bn", "billion"):
		return 1e9
	}
	return 1
}

// decimal is the exact value of digits with at most one point, whatever groups them.
func decimal(text string) *big.Rat {
	n, _ := new(big.Rat).SetString(strings.Map(func(r rune) rune {
		if strings.ContainsRune(groupMarks, r) {
			return -1
		}
		return r
	}, text))
	return n
}
