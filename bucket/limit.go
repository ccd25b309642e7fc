// Package bucket describes limits and costs: what an upstream allows, and what
// a call takes from it. The counting itself happens in the store.
package bucket

import "time"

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

// Limit is one line of the limit grammar. Make one with Parse.
type Limit struct {
	Kind     Kind
	Amount   int64
	Unit     string        // canonical; Requests for a concurrent limit
	Period   time.Duration // zero for a concurrent limit
	Burst    int64         // the depth of a Burst limit
	ResetsAt time.Duration // a Calendar limit's time of day
	Zone     string        // a Calendar limit's IANA time zone
	PerKey   bool
	PerModel bool
	For      string // a glob over models or, with a leading slash, paths
}

// Cost is what a call takes, by unit.
type Cost map[string]int64
