package coordinator

import (
	"cmp"
	"context"
	"math/rand/v2"
	"net/http"
	"slices"
	"time"

	"github.com/ratebudget/ratebudget/coordinator/internal/store"
	"github.com/ratebudget/ratebudget/decision"
)

// Observe tells the fleet what the upstream answered to the permit's call, and
// returns what that means. A throttle pauses its scope before Observe returns;
// limits in the headers are learned. The permit stays open until Done.
//
// A client that is not HTTP describes its refusal as one: status 429, and
// Retry-After if it has a time.
func (p *Permit) Observe(ctx context.Context, response decision.Response) decision.Decision {
	d, t := p.observe(ctx, response)
	if t != nil {
		p.budget.awaitSent(ctx, t.done)
	}
	return d
}

// Observe is Permit.Observe for a call that was made without a permit. Its
// error says that the fleet could not be told; the decision holds all the same.
func (b *Budget) Observe(ctx context.Context, r Request, response decision.Response) (decision.Decision, error) {
	p := &Permit{grant: &grant{report: true}}
	v, err := b.current(ctx)
	if err == nil {
		r.Model = cmp.Or(r.Model, response.Header.Get(v.preset.ModelHeader))
		err = b.describe(ctx, &r, p)
	}
	if err != nil {
		return decision.Decide(response, decision.Policy{MaxWait: r.MaxWait}, decision.Call{Now: time.Now(), Attempt: 1, Random: rand.Float64()}), err
	}
	d, t := p.observe(ctx, response)
	b.mu.Lock()
	b.report(p.grant, p.key.target)
	sent := b.pending.sent() // reports follow throttles
	b.mu.Unlock()
	b.awaitSent(ctx, sent)
	select {
	case <-sent:
		if t != nil {
			<-t.done
			return d, t.err
		}
		return d, nil
	default:
		return d, cmp.Or(ctx.Err(), b.unavailable(), ErrClosed)
	}
}

// observe decides a response and queues what the store must hear of it.
func (p *Permit) observe(ctx context.Context, response decision.Response) (decision.Decision, *throttle) {
	b, g, v := p.budget, p.grant, p.budget.view.Load()
	call := decision.Call{Now: time.Now(), Attempt: p.attempt, Waited: p.waited, Random: rand.Float64()}
	call.Deadline = b.c.start.Add(p.arrived + cmp.Or(p.maxWait, v.MaxHold) + time.Second)
	if deadline, ok := ctx.Deadline(); ok && deadline.Before(call.Deadline) {
		call.Deadline = deadline
	}
	d := decision.Decide(response, v.policy(p.maxWait), call)
	quotas := v.quotas(response.Header, call.Now)
	accepted := !d.Throttled() && response.Status < http.StatusBadRequest && !p.streaming && (g.report || g.probe)
	pauses := d.Throttled() && d.Scope != decision.ScopeCall
	p.observed = true
	if pauses {
		d.Scope = v.reach(p.key.target, d)
	}
	if d.Throttled() {
		b.emit(p.throttleEvent(response, d))
	}
	if !pauses && !accepted && !g.probe && len(quotas) == 0 {
		return d, nil
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	var t *throttle
	if pauses {
		t = b.addThrottle(p.throttle(v, d, response), b.c.now())
	}
	if g.alone != nil && accepted {
		b.succeedAlone(p.key.target)
	}
	if g.alone == nil && (accepted || len(quotas) > 0 || g.probe && !pauses) {
		r := b.report(g, p.key.target)
		r.learn(quotas)
		r.Probe = g.probe && !pauses
		if accepted {
			r.Accepted++
		}
		p.quotas = slices.DeleteFunc(quotas, func(q store.Quota) bool { return !q.Refills })
	}
	return d, t
}

func (p *Permit) throttle(v *view, d decision.Decision, response decision.Response) *throttle {
	// The pause is everyone's, so its reason leaves out what this one caller could not wait for.
	reason := decision.Decide(response, v.policy(longest), decision.Call{Now: time.Now()}).Reason
	t := &throttle{target: p.key.target, scope: v.stopped(p.key.target, d.Scope)}
	t.Throttle = store.Throttle{
		Field: store.PauseField(t.scope), At: p.grant.at, Calls: 1, Cause: string(d.Cause), Every: millis(probeEvery[d.Cause]),
		Least: millis(d.MinBackoff), Backoff: v.backoff(0.25 + 0.75*rand.Float64()), Reason: reason, By: p.budget.c.name,
	}
	if d.Pause > 0 && (d.Cause != decision.Exhausted || d.Pause > probeEvery[d.Cause]) { // a short hint cannot end a spent quota
		t.until = p.budget.c.now() + min(d.Pause, longest)
	}
	if d.Action == decision.Wait && d.Pause > 0 {
		// The decision has judged that this wait fits, so the line must not judge it again.
		p.waited += min(d.Pause, d.RetryAfter)
		p.pausedUntil = max(p.pausedUntil, t.until+5*time.Millisecond)
	}
	return t
}

func (v *view) quotas(header http.Header, now time.Time) []store.Quota {
	var quotas []store.Quota
	for _, q := range decision.Quotas(header, now) {
		quotas = append(quotas, store.Quota{
			ID: q.Name, Unit: q.Unit, Amount: q.Limit, Remaining: min(q.Remaining, q.Limit),
			Period: millis(q.Period), Reset: millis(q.Reset), Refills: q.Refills, Fraction: v.pace,
		})
	}
	return quotas
}

// retry returns the permit for a throttled call's next attempt, which keeps the
// call's place in line. The caller has ended p, and d's action is Wait.
func (p *Permit) retry(ctx context.Context, d decision.Decision) (*Permit, error) {
	w := &waiter{Permit: Permit{
		budget: p.budget, key: p.key, cost: p.cost, tool: p.tool, attempt: p.attempt + 1,
		arrived: p.arrived, maxWait: p.maxWait, waited: p.waited, pausedUntil: p.pausedUntil,
	}}
	// The pause does not hold a call back for its own reasons: a lock, or a bucket that must fill.
	if d.Scope == decision.ScopeCall || d.RetryAfter > d.Pause {
		w.waited += d.Delay - d.Pause
		select {
		case <-time.After(time.Until(d.RetryAt)):
		case <-ctx.Done():
		}
	}
	next, err := p.budget.await(ctx, w)
	if err == nil {
		e := next.event(EventRetry)
		e.PlannedRetryAt, e.ActualRetryAt = d.RetryAt.UTC(), time.Now().UTC()
		p.budget.emit(e)
	}
	return next, err
}

func (p *Permit) event(kind EventKind) Event {
	return Event{
		Kind: kind, Workflow: p.key.workflow, ToolName: p.tool, Attempt: p.attempt,
		Scope: Scope{Model: p.key.model, Key: p.key.key},
	}
}

func (p *Permit) throttleEvent(response decision.Response, d decision.Decision) Event {
	e := p.event(EventThrottle)
	e.Reason, e.PlannedRetryAt = d.Reason, d.RetryAt.UTC()
	e.Throttle = &Throttle{
		Action: d.Action, StatusCode: response.Status, ComputedBackoffMS: d.Delay.Milliseconds(),
		JitterApplied: d.JitterApplied(), Clamp: d.Clamp,
	}
	// Only a header that was read as a time is kept: an upstream can echo anything.
	if header := response.Header.Get("Retry-After"); len(header) <= 64 && d.RetryAfter+d.Pause > 0 || header == "0" {
		e.RetryAfterHeader = header
	}
	return e
}
