package upstream

import (
	"net/http"
	"slices"
	"time"
)

// Usage is what a model call consumes. Input includes Cached.
type Usage struct{ Input, Cached, Output int }

// Arrival is one request, as the upstream saw it.
type Arrival struct {
	Time   time.Time
	Status int // 200 if it was admitted, whatever Config.Handler then wrote
	Open   int // requests being served at that moment, this one included

	Method   string
	Path     string // as sent, with the query
	Header   http.Header
	Checksum uint32 // of the body
	Key      string // the bare credential

	Model     string
	MaxTokens int
	Stream    bool
	Usage     Usage
}

// Cost is what the request counts for in a unit.
func (a Arrival) Cost(unit Unit) int {
	switch unit {
	case Tokens:
		return a.Usage.Input + a.Usage.Output
	case ReservedTokens:
		return max(a.Usage.Input, a.MaxTokens)
	case InputTokens:
		return a.Usage.Input
	case UncachedInputTokens:
		return a.Usage.Input - a.Usage.Cached
	case OutputTokens:
		return a.Usage.Output
	default:
		return 1
	}
}

// Log is arrivals in order of time.
type Log []Arrival

// Where returns the arrivals that keep is true of.
func (l Log) Where(keep func(Arrival) bool) Log {
	return slices.DeleteFunc(slices.Clone(l), func(a Arrival) bool { return !keep(a) })
}

// Accepted returns the arrivals that were served.
func (l Log) Accepted() Log {
	return l.Where(func(a Arrival) bool { return a.Status < http.StatusBadRequest })
}

// Rejected returns the arrivals that got an error status.
func (l Log) Rejected() Log {
	return l.Where(func(a Arrival) bool { return a.Status >= http.StatusBadRequest })
}

// Between returns the arrivals at or after from and before to.
func (l Log) Between(from, to time.Time) Log {
	return l.Where(func(a Arrival) bool { return !a.Time.Before(from) && a.Time.Before(to) })
}

// Total is the cost of all the arrivals.
func (l Log) Total(unit Unit) int {
	total := 0
	for _, a := range l {
		total += a.Cost(unit)
	}
	return total
}

// MaxIn is the highest cost that arrived in any window of that length.
func (l Log) MaxIn(window time.Duration, unit Unit) int {
	highest, sum, first := 0, 0, 0
	for _, a := range l {
		sum += a.Cost(unit)
		for ; a.Time.Sub(l[first].Time) >= window; first++ {
			sum -= l[first].Cost(unit)
		}
		highest = max(highest, sum)
	}
	return highest
}

// MaxOpen is the most requests that were being served at once.
func (l Log) MaxOpen() int {
	highest := 0
	for _, a := range l {
		highest = max(highest, a.Open)
	}
	return highest
}
