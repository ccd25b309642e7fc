package store

import "strconv"

// Cost is amounts by canonical unit. It is a list because it is short, and
// summed once for every grant.
type Cost []Amount

// Amount is one unit's part of a cost.
type Amount struct {
	Unit string
	N    int64
}

// Get returns a unit's amount, and whether the cost names the unit.
func (c Cost) Get(unit string) (int64, bool) {
	for _, a := range c {
		if a.Unit == unit {
			return a.N, true
		}
	}
	return 0, false
}

// Of returns a unit's amount.
func (c Cost) Of(unit string) int64 {
	n, _ := c.Get(unit)
	return n
}

// Add adds to a unit in place and, like append, returns the result.
func (c Cost) Add(unit string, n int64) Cost {
	for i := range c {
		if c[i].Unit == unit {
			c[i].N += n
			return c
		}
	}
	return append(c, Amount{unit, n})
}

// Plus adds a whole cost, as Add does.
func (c Cost) Plus(other Cost) Cost {
	for _, a := range other {
		c = c.Add(a.Unit, a.N)
	}
	return c
}

// Covers reports whether c is at least other in every unit.
func (c Cost) Covers(other Cost) bool {
	for _, a := range other {
		if c.Of(a.Unit) < a.N {
			return false
		}
	}
	return true
}

// MarshalJSON writes an object. Units are checked words, so they need no escaping.
func (c Cost) MarshalJSON() ([]byte, error) {
	out := append(make([]byte, 0, 24*len(c)+2), '{')
	for i, a := range c {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(append(append(out, '"'), a.Unit...), '"', ':')
		out = strconv.AppendInt(out, a.N, 10)
	}
	return append(out, '}'), nil
}
