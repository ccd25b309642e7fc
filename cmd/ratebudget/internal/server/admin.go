package server

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"time"

	"github.com/ratebudget/ratebudget/bucket"
	"github.com/ratebudget/ratebudget/config"
	"github.com/ratebudget/ratebudget/coordinator"
)

// author says who makes a change and why, for the log.
type author struct {
	By     string `json:"by"`
	Reason string `json:"reason"`
}

// context falls back on the query, for methods whose body has no place for an author.
func (a author) context(r *http.Request) context.Context {
	query := r.URL.Query()
	peer, _, _ := net.SplitHostPort(r.RemoteAddr)
	return coordinator.WithAuthor(r.Context(), cmp.Or(a.By, query.Get("by"), "api@"+peer), cmp.Or(a.Reason, query.Get("reason")))
}

// specBody is a Spec with its durations and headroom written as in the file.
type specBody struct {
	coordinator.Spec
	Headroom     text `json:"headroom"`
	MaxWait      text `json:"max_wait"`
	MaxHold      text `json:"max_hold"`
	DefaultDelay text `json:"default_delay"`
	MaxBackoff   text `json:"max_backoff"`

	URL    text `json:"url"`
	Listen text `json:"listen"`
}

func (in specBody) spec(name string) (spec coordinator.Spec, err error) {
	switch {
	case in.URL != "" || in.Listen != "":
		return spec, invalidf("url and listen come from each server's own configuration only")
	case in.Name != "" && in.Name != name:
		return spec, invalidf("name: the path says %.64q, and the body %.64q", name, in.Name)
	}
	spec = in.Spec
	spec.Name = name
	var errs [5]error
	spec.Headroom, errs[0] = in.Headroom.headroom()
	spec.MaxWait, errs[1] = in.MaxWait.duration("max_wait")
	spec.MaxHold, errs[2] = in.MaxHold.duration("max_hold")
	spec.DefaultDelay, errs[3] = in.DefaultDelay.duration("default_delay")
	spec.MaxBackoff, errs[4] = in.MaxBackoff.duration("max_backoff")
	return spec, cmp.Or(errs[:]...)
}

func (t text) headroom() (*float64, error) {
	if t == "" {
		return nil, nil
	}
	fraction, err := config.ParseHeadroom(string(t))
	if err != nil {
		return nil, invalidf("headroom: %v", err)
	}
	return &fraction, nil
}

func (s *server) apply(r *http.Request, in specBody) (coordinator.Change, error) {
	spec, err := in.spec(r.PathValue("name"))
	if err != nil {
		return coordinator.Change{}, err
	}
	return s.coord.Apply(author{}.context(r), spec)
}

func remove(r *http.Request, b *coordinator.Budget, in author) (nothing, error) {
	return nothing{}, b.Delete(in.context(r))
}

type pauseBody struct {
	author
	Duration text `json:"duration"`
}

type paused struct {
	Until time.Time `json:"until"`
}

func pause(r *http.Request, b *coordinator.Budget, in pauseBody) (out paused, err error) {
	d, err := in.Duration.duration("duration")
	if err != nil {
		return out, err
	}
	out.Until, err = b.Pause(in.context(r), d)
	return out, err
}

type resumeBody struct {
	author
	Force bool `json:"force"`
}

func resume(r *http.Request, b *coordinator.Budget, in resumeBody) (coordinator.Resumed, error) {
	return b.Resume(in.context(r), in.Force)
}

type limitBody struct {
	author
	Limit text `json:"limit"`
}

func setLimit(r *http.Request, b *coordinator.Budget, in limitBody) (coordinator.Change, error) {
	if amount, err := bucket.ParseAmount(string(in.Limit)); err == nil {
		return b.SetRequests(in.context(r), amount)
	}
	limit, err := bucket.ParseLimit(string(in.Limit))
	if err != nil {
		return coordinator.Change{}, invalidf("%v", err)
	}
	return b.SetLimit(in.context(r), limit)
}

func clearOverrides(r *http.Request, b *coordinator.Budget, in author) (coordinator.Change, error) {
	return b.ClearOverrides(in.context(r))
}

func reset(r *http.Request, b *coordinator.Budget, in author) (coordinator.Change, error) {
	return b.Reset(in.context(r))
}
