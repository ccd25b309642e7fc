package server

import (
	"context"
	"net/http"
	"time"

	"github.com/ratebudget/ratebudget/bucket"
	"github.com/ratebudget/ratebudget/coordinator"
	"github.com/ratebudget/ratebudget/decision"
)

// call describes a call to an upstream.
type call struct {
	Workflow string `json:"workflow"`
	Model    string `json:"model"`
	Key      string `json:"key"`
	Tool     string `json:"tool"`
}

func (c call) request(cost bucket.Cost) coordinator.Request {
	return coordinator.Request{Cost: cost, Workflow: c.Workflow, Model: c.Model, Key: c.Key, Tool: c.Tool}
}

type acquireBody struct {
	call
	Cost     bucket.Cost          `json:"cost"`
	Priority coordinator.Priority `json:"priority"`
	MaxWait  text                 `json:"max_wait"`
	Try      bool                 `json:"try"`
}

type acquired struct {
	coordinator.Detached
	WaitedMS int64 `json:"waited_ms"`
}

func acquire(r *http.Request, b *coordinator.Budget, in acquireBody) (out acquired, err error) {
	request := in.request(in.Cost)
	request.Priority = in.Priority
	if request.MaxWait, err = in.MaxWait.duration("max_wait"); err != nil {
		return out, err
	}
	take, start := b.Acquire, time.Now()
	if in.Try {
		take = b.TryAcquire
	}
	permit, err := take(r.Context(), request)
	if err != nil {
		return out, err
	}
	out.WaitedMS = time.Since(start).Milliseconds()
	out.Detached, err = permit.Detach(r.Context())
	return out, err
}

type permitBody struct {
	ID string `json:"id"`
}

func (p permitBody) check() error {
	if p.ID == "" {
		return invalidf("id: give the id that acquire returned")
	}
	return nil
}

func renew(r *http.Request, b *coordinator.Budget, in permitBody) (coordinator.Detached, error) {
	if err := in.check(); err != nil {
		return coordinator.Detached{}, err
	}
	return b.Renew(r.Context(), in.ID)
}

// upstreamResponse is what the upstream answered to the client.
type upstreamResponse struct {
	Status  int             `json:"status"`
	Headers map[string]text `json:"headers"`
	Body    text            `json:"body"`
}

func (u *upstreamResponse) check() error {
	if u.Status < 100 || u.Status > 599 {
		return invalidf("response.status: give an HTTP status, from 100 to 599")
	}
	return nil
}

func (u *upstreamResponse) response() decision.Response {
	header := http.Header{}
	for name, value := range u.Headers {
		header.Add(name, string(value))
	}
	return decision.Response{Status: u.Status, Header: header, Body: []byte(u.Body)}
}

type decided struct {
	Decision *decision.Decision `json:"decision,omitempty"`
}

type doneBody struct {
	permitBody
	Cost     bucket.Cost       `json:"cost"`
	Response *upstreamResponse `json:"response"`
	Cancel   bool              `json:"cancel"`
}

func (d doneBody) check() error {
	switch err := d.Cost.Validate(); {
	case err != nil:
		return invalidf("%v", err)
	case d.Cancel && (d.Cost != nil || d.Response != nil):
		return invalidf("cancel: a call that was never made has no cost or response")
	case d.Response != nil && d.Response.check() != nil:
		return d.Response.check()
	}
	return d.permitBody.check()
}

func done(r *http.Request, b *coordinator.Budget, in doneBody) (out decided, err error) {
	// A permit is attached only once, so nothing may stop the call after that.
	if err := in.check(); err != nil {
		return out, err
	}
	ctx := context.WithoutCancel(r.Context())
	permit, err := b.Attach(ctx, in.ID)
	if err != nil {
		return out, err
	}
	if in.Cancel {
		permit.Cancel(ctx)
		return out, nil
	}
	if in.Response != nil {
		out.Decision = new(permit.Observe(ctx, in.Response.response()))
	}
	return out, permit.Done(ctx, in.Cost)
}

type observeBody struct {
	call
	Response upstreamResponse `json:"response"`
}

func observe(r *http.Request, b *coordinator.Budget, in observeBody) (decided, error) {
	if err := in.Response.check(); err != nil {
		return decided{}, err
	}
	d, err := b.Observe(context.WithoutCancel(r.Context()), in.request(nil), in.Response.response())
	return decided{&d}, err
}

type recordBody struct {
	call
	Cost bucket.Cost `json:"cost"`
}

func record(r *http.Request, b *coordinator.Budget, in recordBody) (nothing, error) {
	return nothing{}, b.Record(context.WithoutCancel(r.Context()), in.request(in.Cost))
}
