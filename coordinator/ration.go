package coordinator

import (
	"cmp"
	"math"
	"time"

	"golang.org/x/time/rate"

	"github.com/ratebudget/ratebudget/bucket"
	"github.com/ratebudget/ratebudget/coordinator/internal/store"
)

// A ration is this instance's share of one limit during an outage: a pace, or an
// allowance. It is the only arithmetic outside the store's scripts.
type ration struct {
	unit string

	pacer *rate.Limiter
	epoch time.Time // instant 0, for the pacer

	left, full float64 // the allowance until renews, and in each period after
	renews     instant
	period     time.Duration
	spent      []spending
	used       float64
}

type spending struct {
	at     instant
	amount float64
}

// rationsOf returns the rations that cover a target. The caller holds b.mu.
func (b *Budget) rationsOf(t target, now instant) []*ration {
	o := b.outage
	if list, ok := o.applied[t]; ok {
		return list
	}
	var list []*ration
	p := b.plan(t)
	for i, scope := range p.Scopes {
		for id, r := range b.divide(p, scope, i+1 == p.Home, now) {
			id = scope.Name + "\n" + id
			o.rations[id] = cmp.Or(o.rations[id], r)
			list = append(list, o.rations[id])
		}
	}
	o.applied[t] = list
	return list
}

// divide takes this instance's share of each of a scope's limits, as last seen.
func (b *Budget) divide(p *plan, scope store.Scope, home bool, now instant) map[string]*ration {
	o, rations := b.outage, map[string]*ration{}
	paced := func(unit string, perMilli float64) *ration {
		r := &ration{unit: unit, epoch: b.c.start, pacer: rate.NewLimiter(rate.Limit(perMilli*1000*o.share), 1)}
		r.pacer.AllowN(b.c.start.Add(now), 1) // every instance starts empty, or they would make a burst
		return r
	}
	allowance := func(unit string, left, full float64, renews instant, period int64) *ration {
		return &ration{unit: unit, left: left * o.share, full: full * o.share, renews: renews, period: duration(period)}
	}
	// Others may have spent all of a quota that this instance has not seen lately.
	record, unseen := b.memory.Scope(scope.Name), o.since >= b.memory.trustedUntil[store.ScopeField(scope.Name)]
	for _, l := range scope.Limits {
		full, meter := float64(cmp.Or(l.Allowed, l.Amount)), record.Meters[l.ID]
		if unseen {
			meter.Used, meter.From = full, l.From
		}
		switch l.Kind {
		case bucket.Paced, bucket.Burst:
			rations[l.ID] = paced(l.Unit, float64(l.Rate))
		case bucket.Rolling:
			rations[l.ID] = allowance(l.Unit, full-meter.Used, full, o.since+duration(l.Period), l.Period)
		case bucket.Calendar:
			if meter.From != l.From {
				meter.Used = 0
			}
			rations[l.ID] = allowance(l.Unit, full-meter.Used, full, b.localTime(l.To), l.Period)
		case bucket.Concurrent:
		}
	}
	for _, m := range record.Mirrors {
		switch {
		case m.Refills:
			rations[m.ID] = paced(m.Unit, m.Amount/float64(m.Period)*p.view.pace)
		case unseen:
			rations[m.ID] = allowance(m.Unit, 0, m.Amount, o.since+duration(m.Period), m.Period)
		default:
			rations[m.ID] = allowance(m.Unit, m.Left, m.Amount, b.localTime(m.Ends), m.Period)
		}
	}
	if gently := home && p.Unknown && !record.Unlimited && len(rations) == 0; gently || record.Guess.Base > 0 {
		rations["guess"] = paced(bucket.Requests, cmp.Or(record.Guess.Base, 0.004))
	}
	return rations
}

// wait returns how long until the ration has room for n, at a priority's reserve.
func (r *ration) wait(n int64, reserve float64, now instant) time.Duration {
	if r.pacer != nil {
		t, perSecond := r.epoch.Add(now), float64(r.pacer.Limit())
		if depth := int(n) + int(math.Ceil(perSecond/20)); depth > r.pacer.Burst() {
			r.pacer.SetBurstAt(t, depth)
		}
		return time.Duration(min(max(0, float64(n)-r.pacer.TokensAt(t))/perSecond, 3600) * float64(time.Second))
	}
	for len(r.spent) > 0 && now >= max(r.renews, r.spent[0].at+r.period+r.period/25) {
		r.used, r.spent = r.used-r.spent[0].amount, r.spent[1:]
	}
	need := r.used + max(float64(n), math.Floor(r.full*(1-reserve))+1)
	switch {
	case now < r.renews && need > r.left:
		return r.renews - now
	case now >= r.renews && need > r.full && len(r.spent) > 0:
		return r.spent[0].at + r.period + r.period/25 - now
	case float64(n) > r.full:
		return r.period
	}
	return 0
}

func (r *ration) charge(n int64, now instant) {
	if r.pacer != nil {
		r.wait(n, 1, now) // makes the bucket deep enough to owe n
		r.pacer.ReserveN(r.epoch.Add(now), int(n))
	} else if n > 0 {
		r.spent, r.used = append(r.spent, spending{now, float64(n)}), r.used+float64(n)
	}
}

// refund speeds a pace. An allowance keeps the estimate, which errs on the safe side.
func (r *ration) refund(n int64, now instant) {
	if r.pacer != nil {
		r.pacer.ReserveN(r.epoch.Add(now), int(-n))
	}
}
