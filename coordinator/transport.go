package coordinator

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"net/http/httptrace"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/ratebudget/ratebudget/bucket"
	"github.com/ratebudget/ratebudget/coordinator/internal/preset"
	"github.com/ratebudget/ratebudget/coordinator/internal/store"
	"github.com/ratebudget/ratebudget/decision"
)

// Transport returns a RoundTripper that sends each request under the budget. It
// waits for a permit, tells the fleet what the upstream answered, sends again
// what the upstream refused, and settles the real cost as the body is read. A nil
// base is http.DefaultTransport.
//
// The request headers Ratebudget-Workflow, Ratebudget-Priority, Ratebudget-Tool,
// Ratebudget-Cost ("tokens=1200") and Ratebudget-Max-Wait (seconds or a duration;
// 0 does not wait) describe the call. No Ratebudget-* header is sent on, and every
// response has Ratebudget-Waited-Ms.
//
// A call that it gives up on gets a response, in the provider's words, so that an
// SDK raises its own rate-limit error; [Refusal] reads it. Bad headers, an unknown
// budget, an ended context and network faults are errors.
//
// A body above 8 MiB is streamed, and so sent only once. The bodies of waiting
// calls take at most 256 MiB; past that, calls are refused as overloaded.
func (b *Budget) Transport(base http.RoundTripper) http.RoundTripper { return b.newTransport(base) }

type transport struct {
	budget *Budget
	base   http.RoundTripper
}

func (b *Budget) newTransport(base http.RoundTripper) *transport {
	if base == nil {
		base = http.DefaultTransport
	}
	return &transport{budget: b, base: base}
}

// A trip is one call, with all its attempts.
type trip struct {
	*transport
	in     *http.Request
	header http.Header // the caller's own map, unless it had to change
	labels Request
	told   bucket.Cost // by the caller
	try    bool
	body   requestBody
	call   preset.Call

	attempts int
	waited   time.Duration
	refusal  decision.Decision // the last, if the upstream's response is passed on as one
	failed   atomic.Bool       // an error came inside a successful response
}

// RoundTrip implements http.RoundTripper.
func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	x := t.begin(req)
	defer x.body.release()
	resp, err := x.run()
	if refusalKindOf(err) != nil {
		resp, err = x.giveUp(resp, err)
	}
	if err != nil {
		return nil, err
	}
	resp.Request = req
	resp.Header[waitedHeader] = []string{strconv.FormatInt(x.waited.Milliseconds(), 10)}
	return resp, nil
}

func (t *transport) begin(req *http.Request) *trip {
	return &trip{transport: t, in: req, header: req.Header, body: requestBody{rest: req.Body, kept: &t.budget.kept}}
}

// run makes the call. If it ends in the upstream's refusal, that comes with the error.
func (x *trip) run() (*http.Response, error) {
	ctx, b := x.in.Context(), x.budget
	if err := x.prepare(ctx); err != nil {
		return nil, err
	}
	began := b.c.now()
	p, err := b.acquire(ctx, &x.labels, x.try)
	for {
		if x.waited += b.c.now() - began; err != nil {
			return nil, err
		}
		resp, d, sendErr := x.attempt(ctx, p)
		if sendErr != nil || !d.Throttled() {
			return resp, sendErr
		}
		if d.Action == decision.Escalate || x.body.streamed {
			x.refusal = d
			return resp, b.throttled(d)
		}
		_ = resp.Body.Close() // its start was all that mattered
		began = b.c.now()
		p, err = p.retry(ctx, d)
	}
}

// prepare finds what the call is, and what it is likely to cost.
func (x *trip) prepare(ctx context.Context) error {
	b := x.budget
	labelled, err := x.readLabels()
	if err != nil {
		return err
	}
	v, err := b.current(ctx)
	if err != nil {
		return err
	}
	if err := x.body.load(b, x.in.ContentLength); err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	x.call = v.preset.Inspect(x.in, x.body.whole, &b.estimator, v.MediaTokens)
	if labelled || x.header["Accept-Encoding"] != nil {
		x.header = maps.Clone(x.header)
		maps.DeleteFunc(x.header, func(name string, _ []string) bool { return labelOf(name) != "" })
		x.call.Negotiate(x.header)
	}
	x.labels.Model, x.labels.path = x.call.Model, cmp.Or(x.in.URL.Path, "/")
	x.labels.fingerprint = preset.Fingerprint(x.in)
	return x.price(v)
}

// price joins the preset's estimate, which must fit the limits, and the caller's own cost.
func (x *trip) price(v *view) error {
	told, estimate := x.labels.Cost, x.call.Cost
	for i := range v.Limits {
		limit := &v.Limits[i]
		if v.Preset == "" && limit.For != "" && limit.For[0] != '/' {
			return faultf(ErrInvalid, "budget %s has the limit %q, but no preset to read a call's model: give it one", v.Name, limit)
		}
		if _, ok := told[limit.Unit]; ok || limit.Unit == bucket.Requests {
			continue
		}
		n, priced := estimate[limit.Unit]
		if priced && n <= limit.Capacity() || !v.targetOf(&x.labels).under(limit) {
			continue
		}
		if !priced {
			return faultf(ErrInvalid, "budget %s limits %s, but nothing prices this call in them: send Ratebudget-Cost: %[2]s=N",
				v.Name, limit.Unit)
		}
		estimate[limit.Unit] = limit.Capacity()
	}
	if estimate != nil {
		maps.Copy(estimate, told)
		x.labels.Cost = estimate
	}
	x.told = told
	return nil
}

// attempt sends the call once, and sees to it that p ends.
func (x *trip) attempt(ctx context.Context, p *Permit) (*http.Response, decision.Decision, error) {
	x.attempts++
	if x.try {
		p.maxWait = time.Nanosecond // so that a throttle escalates
	}
	s := &sending{permit: p}
	returned := false
	defer func() {
		if !returned { // a fault, or a panic in the base: the outcome is unknown
			p.observed = true
			s.settle(nil)
		}
	}()
	resp, err := x.base.RoundTrip(x.outgoing(ctx, s))
	if err != nil {
		return nil, decision.Decision{}, withoutSecrets(err, x.in)
	}
	returned = true
	if resp.Header == nil {
		resp.Header = http.Header{}
	}
	if resp.Body == nil {
		resp.Body = http.NoBody
	}
	answer := decision.Response{Status: resp.StatusCode, Header: resp.Header}
	if resp.StatusCode >= http.StatusBadRequest || x.call.ThrottledAs200 && resp.StatusCode == http.StatusOK {
		answer.Body = peek(x.in.Method, resp)
	}
	// A stream can still turn into a throttle, so only its end is a success. A probe need not wait for that.
	p.streaming = p.grant.report && !p.grant.probe && resp.StatusCode == http.StatusOK &&
		strings.HasPrefix(resp.Header.Get("Content-Type"), "text/event-stream") && x.call.Corrects(resp)
	d := p.Observe(ctx, answer)
	switch {
	case d.Throttled():
		s.settle(p.refusedCost())
	case len(p.grant.leased) > 0 || x.call.Corrects(resp):
		x.meter(ctx, s, resp)
	default:
		s.settle(nil)
	}
	return resp, d, nil
}

// meter keeps the permit open until the response's body has ended.
func (x *trip) meter(ctx context.Context, s *sending, resp *http.Response) {
	p, status := s.permit, resp.StatusCode
	hooks := preset.Hooks{Done: s.settle, Error: func(event []byte) {
		x.failed.Store(true)
		s.failed.Store(true)
		// The headers have been heard already, and are older than the event.
		answer := decision.Response{Status: status, Body: event}
		if decision.Decide(answer, decision.Policy{}, decision.Call{}).Throttled() {
			p.observe(ctx, answer)
		}
	}}
	if len(p.grant.leased) > 0 {
		hooks.Context = ctx
	}
	x.call.Meter(resp, hooks)
}

// A sending is one attempt.
type sending struct {
	permit *Permit
	failed atomic.Bool  // an error came inside its stream
	writes atomic.Int64 // how often net/http sent it, if that can be more than once
}

// outgoing builds an attempt's request. When a kept connection breaks, net/http
// silently sends again a request that looks idempotent. One with a body is denied
// the means, and one without is counted.
func (x *trip) outgoing(ctx context.Context, s *sending) *http.Request {
	idempotent := looksIdempotent(x.in)
	if idempotent && x.body.empty() {
		ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteHeaders: func() { s.writes.Add(1) }})
	}
	out := x.in.WithContext(ctx)
	out.Header = x.header
	x.body.attach(out, x.call.Body)
	if idempotent {
		out.GetBody = nil
	}
	return out
}

func looksIdempotent(r *http.Request) bool {
	switch r.Method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace:
		return true
	}
	return r.Header["Idempotency-Key"] != nil || r.Header["X-Idempotency-Key"] != nil
}

// settle ends the attempt's permit, without waiting for the store.
func (s *sending) settle(actual bucket.Cost) {
	var room [4]store.Amount
	p, cost := s.permit, canonical(room[:0], actual)
	if resent := s.writes.Load() - 1; resent > 0 {
		if _, told := actual[bucket.Requests]; !told {
			resent++
		}
		cost = cost.Add(bucket.Requests, min(resent*p.cost.Of(bucket.Requests), bucket.MaxAmount))
	}
	p.settle(cost, p.streaming && !s.failed.Load()) // Observe has reported any other success
}

// refusedCost is what a call costs that the upstream refused: its request alone.
func (p *Permit) refusedCost() bucket.Cost {
	cost := bucket.Cost{}
	for _, a := range p.cost {
		if a.Unit != bucket.Requests {
			cost[a.Unit] = 0
		}
	}
	return cost
}
