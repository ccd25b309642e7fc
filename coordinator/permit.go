package coordinator

import (
	"context"
	"encoding/json"
	"sync/atomic"
	"time"

	"github.com/ratebudget/ratebudget/bucket"
	"github.com/ratebudget/ratebudget/coordinator/internal/store"
)

// Permit is one grant. It holds an estimated cost, and any lease, until Done,
// Release or Cancel ends it; ending it again does nothing.
type Permit struct {
	budget *Budget
	grant  *grant
	key    laneKey
	cost   store.Cost
	room   [2]store.Amount // backs a usual cost
	ended  atomic.Bool

	observed  bool          // its outcome has been reported
	streaming bool          // but for a success, which its end will be
	quotas    []store.Quota // the buckets that its response announced

	tool        string
	attempt     int
	arrived     instant
	maxWait     time.Duration
	waited      time.Duration // in pauses, by all attempts
	pausedUntil instant       // how far that is counted
}

// A grant is what permits that were granted together share.
type grant struct {
	at     int64           // on the store's clock; it is the permits' generation
	marks  json.RawMessage // how much had been spent, to judge late reports by
	leased []string
	report bool          // the store wants to hear of success
	probe  bool          // it tests a closed scope
	alone  *store.Charge // what it was added to, if granted in an outage
}

// Done ends the permit with its real cost. Units that actual leaves out, and all
// of them if it is nil, keep their estimate. A permit whose response was not
// observed counts as a success.
//
// If nothing changes there is no round trip. Otherwise Done returns once the
// store has it, or sooner if ctx ends or the store is down: it is sent all the same.
func (p *Permit) Done(ctx context.Context, actual bucket.Cost) error {
	err := actual.Validate()
	if err != nil {
		actual, err = nil, fault{ErrInvalid, err}
	}
	var room [4]store.Amount
	p.budget.awaitSent(ctx, p.settle(canonical(room[:0], actual), !p.observed))
	return err
}

// Release ends a permit whose outcome is unknown: it keeps its estimate, and
// counts as neither a success nor a throttle.
func (p *Permit) Release(ctx context.Context) {
	p.observed = true // a probe keeps its time to answer, through Budget.Observe or Record
	p.budget.awaitSent(ctx, p.settle(nil, false))
}

// Cancel ends a permit whose call was never made, and gives its whole cost back.
func (p *Permit) Cancel(ctx context.Context) {
	nothing := make(store.Cost, len(p.cost))
	for i, a := range p.cost {
		nothing[i].Unit = a.Unit
	}
	p.budget.awaitSent(ctx, p.settle(nothing, false))
}

// settle ends the permit without waiting. It returns a channel that is closed
// once the store knows, or nil if there is nothing to wait for.
func (p *Permit) settle(actual store.Cost, succeeded bool) <-chan struct{} {
	if p.ended.Swap(true) {
		return nil
	}
	var room [4]store.Amount
	change := store.Cost(room[:0])
	for _, a := range actual {
		if n := a.N - p.cost.Of(a.Unit); n != 0 {
			change = append(change, store.Amount{Unit: a.Unit, N: n})
		}
	}
	b, g := p.budget, p.grant
	succeeded = succeeded && (g.report || g.probe)
	if len(change) == 0 && len(g.leased) == 0 && !succeeded && !g.probe {
		return nil
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	b.returnLeases(g)
	b.use(p.key, change)
	if b.outage != nil {
		b.outage.serveIn(0)
		if g.alone != nil {
			b.settleAlone(p, change)
			if succeeded {
				b.succeedAlone(p.key.target)
			}
			return nil
		}
	}
	r := b.report(g, p.key.target)
	for _, a := range change {
		if a.N < 0 {
			r.Refund = r.Refund.Add(a.Unit, -a.N)
			// The upstream's own count may not refund, so a refund cannot lift ours above it.
			r.learn(p.quotas)
		} else {
			r.Extra = r.Extra.Add(a.Unit, a.N)
		}
	}
	if succeeded {
		r.Accepted++
	}
	r.Probe = r.Probe || g.probe && !p.observed
	return b.pending.sent()
}

// returnLeases lowers the totals that the next call carries. The caller holds b.mu.
func (b *Budget) returnLeases(g *grant) {
	for _, scope := range g.leased {
		if b.held[scope]--; b.held[scope] <= 0 {
			delete(b.held, scope)
		}
	}
}
