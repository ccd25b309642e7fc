package coordinator

import "time"

// Stats counts what this instance has done with a budget since it started.
// Status has the figures of the whole fleet.
type Stats struct {
	Granted   int64         // permits
	Refused   int64         // callers who got none, or gave up
	Throttled int64         // responses that paused a scope
	Waited    time.Duration // by those who were granted, in all
	Waiting   int           // callers in line now
	Outage    bool          // the store is unreachable now
}

// Stats returns this instance's counters. It does no I/O.
func (b *Budget) Stats() Stats {
	b.mu.Lock()
	defer b.mu.Unlock()
	stats := b.stats
	stats.Waiting, stats.Outage = b.waiting, b.outage != nil
	return stats
}
