package bucket

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

const maxUnits = 16

var errManyUnits = fmt.Errorf("more than %d units", maxUnits)

// Cost is what a call takes, by unit.
type Cost map[string]int64

// ParseCost reads a cost such as "tokens=1200, requests=2". The result's units
// are canonical. Blank text is a nil cost.
func ParseCost(text string) (Cost, error) {
	cost, err := parseCost(text)
	if err != nil {
		return nil, fmt.Errorf("cost %s: %w", quote(text), err)
	}
	return cost, nil
}

func parseCost(text string) (cost Cost, err error) {
	if len(text) > maxLine {
		return nil, errLongLine
	}
	s := scanner{text}
	for s.skip(",;"); s.rest != ""; s.skip(",;") {
		word, rest, ok := strings.Cut(s.rest, "=")
		if !ok {
			return nil, errors.New("write UNIT=NUMBER, as in tokens=1200")
		}
		unit := Unit(word)
		if _, twice := cost[unit]; twice {
			return nil, fmt.Errorf("%s is given twice", quote(unit))
		}
		if cost == nil {
			cost = Cost{}
		}
		s.rest = rest
		if cost[unit], err = s.wholeAmount(); err != nil {
			return nil, err
		}
	}
	return cost, cost.check()
}

// String gives the cost as ParseCost reads it, with its units in order.
func (c Cost) String() string {
	parts := slices.Sorted(maps.Keys(c))
	for i, unit := range parts {
		parts[i] = unit + "=" + strconv.FormatInt(c[unit], 10)
	}
	return strings.Join(parts, ", ")
}

// Validate checks that the cost has at most 16 units, each spelled one way and
// with an amount from 0 to MaxAmount. It does not allocate for a valid cost.
func (c Cost) Validate() error {
	if err := c.check(); err != nil {
		return fmt.Errorf("cost: %w", err)
	}
	return nil
}

func (c Cost) check() error {
	if len(c) > maxUnits {
		return errManyUnits
	}
	for word, n := range c {
		if !isCanonical(word) {
			if err := c.checkSpelling(word); err != nil {
				return err
			}
		}
		if n < 0 || n > MaxAmount {
			return fmt.Errorf("%s must be from 0 to %d, not %d", quote(word), int64(MaxAmount), n)
		}
	}
	return nil
}

func (c Cost) checkSpelling(word string) error {
	var a, b [2 * maxUnit]byte
	if len(word) > len(a) {
		return errBadUnit(word)
	}
	unit := appendUnit(a[:0], word)
	if !validUnit(unit) {
		return errBadUnit(word)
	}
	for other := range c {
		if other != word && len(other) <= len(b) && bytes.Equal(unit, appendUnit(b[:0], other)) {
			return fmt.Errorf("%s and %s are one unit; give it once", quote(min(word, other)), quote(max(word, other)))
		}
	}
	return nil
}
