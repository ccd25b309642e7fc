package upstream

import (
	"cmp"
	"time"
)

// Algorithm is a way to count a quota.
type Algorithm int

// The ways in which providers count.
const (
	SlidingLog  Algorithm = iota // at most Limit in any Period
	FixedWindow                  // at most Limit in each Period of the clock
	TokenBucket                  // Limit per Period flows into a bucket of Depth
)

// String is the algorithm's name in tests and reports.
func (a Algorithm) String() string {
	return [...]string{"sliding-log", "fixed-window", "token-bucket"}[a]
}

// Unit is what a quota counts. A call is charged in full when it arrives.
type Unit int

// The things that providers count.
const (
	Requests            Unit = iota
	Tokens                   // input, cached or not, and real output
	ReservedTokens           // the larger of the input and max_tokens
	InputTokens              // cached or not
	UncachedInputTokens      // cache reads are free
	OutputTokens             // real output, whatever max_tokens was
)

// String is the unit's name in headers.
func (u Unit) String() string {
	return [...]string{"requests", "tokens", "tokens", "input-tokens", "input-tokens", "output-tokens"}[u]
}

// Quota is one limit that a Server enforces. A refused call costs nothing.
type Quota struct {
	Algorithm Algorithm
	Unit      Unit
	Limit     int
	Period    time.Duration
	Depth     int // of a token bucket; Limit if zero
	Spent     int // used up at the start
	PerKey    bool
	PerModel  bool
}

// meter counts one quota. The times given to it never go back.
type meter interface {
	// room is how much could be taken now; it is negative in debt.
	room(now time.Time) float64
	// take charges a cost, whether there is room or not.
	take(now time.Time, cost float64)
	// until is how long it will be before there is room for a cost.
	until(now time.Time, cost float64) time.Duration
}

// account is a quota's state for one key and model.
type account struct {
	Quota
	meter

	outsiderAt time.Time
}

func newAccount(q Quota, start time.Time) *account {
	a := &account{Quota: q, outsiderAt: start}
	switch limit := float64(q.Limit); q.Algorithm {
	case SlidingLog:
		a.meter = &slidingLog{limit: limit, period: q.Period}
	case FixedWindow:
		a.meter = &fixedWindow{limit: limit, period: q.Period}
	case TokenBucket:
		a.meter = &tokenBucket{rate: limit / q.Period.Seconds(), depth: a.capacity(), level: a.capacity(), at: start}
	}
	a.take(start, float64(q.Spent))
	return a
}

func (a *account) capacity() float64 { return float64(cmp.Or(a.Depth, a.Limit)) }

// chargeOutsider catches up with a client that takes its share in small, even
// steps and is never refused, so that exactly the rest is available.
func (a *account) chargeOutsider(now time.Time, share float64) {
	if share == 0 {
		a.outsiderAt = now
		return
	}
	step := float64(max(1, a.Limit/1000))
	gap := time.Duration(float64(a.Period) * step / (share * float64(a.Limit)))
	for now.Sub(a.outsiderAt) >= gap {
		a.outsiderAt = a.outsiderAt.Add(gap)
		a.take(a.outsiderAt, step)
	}
}

type charge struct {
	at   time.Time
	cost float64
}

type slidingLog struct {
	limit, used float64
	period      time.Duration
	charges     []charge
}

func (s *slidingLog) room(now time.Time) float64 {
	for len(s.charges) > 0 && now.Sub(s.charges[0].at) >= s.period {
		s.used -= s.charges[0].cost
		s.charges = s.charges[1:]
	}
	return s.limit - s.used
}

func (s *slidingLog) take(now time.Time, cost float64) {
	s.used += cost
	s.charges = append(s.charges, charge{now, cost})
}

func (s *slidingLog) until(now time.Time, cost float64) time.Duration {
	room, wait := s.room(now), time.Duration(0)
	for _, c := range s.charges {
		if room >= cost {
			break
		}
		room += c.cost
		wait = s.period - now.Sub(c.at)
	}
	return wait
}

type fixedWindow struct {
	limit, used float64
	period      time.Duration
	end         time.Time
}

func (f *fixedWindow) room(now time.Time) float64 {
	if !now.Before(f.end) {
		f.used, f.end = 0, now.Truncate(f.period).Add(f.period)
	}
	return f.limit - f.used
}

func (f *fixedWindow) take(now time.Time, cost float64) {
	f.room(now)
	f.used += cost
}

func (f *fixedWindow) until(now time.Time, cost float64) time.Duration {
	if f.room(now) >= cost {
		return 0
	}
	return f.end.Sub(now)
}

type tokenBucket struct {
	rate, depth, level float64
	at                 time.Time
}

func (b *tokenBucket) room(now time.Time) float64 {
	return min(b.depth, b.level+b.rate*now.Sub(b.at).Seconds())
}

func (b *tokenBucket) take(now time.Time, cost float64) {
	b.level, b.at = b.room(now)-cost, now
}

func (b *tokenBucket) until(now time.Time, cost float64) time.Duration {
	return time.Duration(max(0, cost-b.room(now)) / b.rate * float64(time.Second))
}
