package rig

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// Call makes one call for a caller, numbered from 0.
type Call func(ctx context.Context, caller int) error

// Load is a closed loop: each caller makes its next call when the last has ended.
type Load struct {
	Callers int
	Call    Call
	Each    int           // calls for each caller; zero for no end
	Think   time.Duration // between a caller's calls
}

// Result is how one call went.
type Result struct {
	Caller int
	Start  time.Time
	Wait   time.Duration // until it ended
	Err    error
	Cut    bool // it was still waiting when the load stopped
}

// Running is a load under way.
type Running struct {
	cancel  context.CancelFunc
	callers sync.WaitGroup
	results []Results // by caller
}

// Start runs the load in the background, at most until the test ends.
func (l Load) Start(tb testing.TB) *Running {
	ctx, cancel := context.WithCancel(tb.Context())
	r := &Running{cancel: cancel, results: make([]Results, l.Callers)}
	for caller := range l.Callers {
		r.callers.Go(func() { r.results[caller] = l.loop(ctx, caller) })
	}
	tb.Cleanup(r.callers.Wait)
	return r
}

// For runs the load for that long.
func (l Load) For(tb testing.TB, d time.Duration) Results {
	r := l.Start(tb)
	time.Sleep(d)
	return r.Stop()
}

func (l Load) loop(ctx context.Context, caller int) (results Results) {
	for ctx.Err() == nil {
		r := Result{Caller: caller, Start: time.Now()}
		r.Err = l.Call(ctx, caller)
		r.Wait, r.Cut = time.Since(r.Start), r.Err != nil && ctx.Err() != nil
		if results = append(results, r); len(results) == l.Each {
			break
		}
		if l.Think > 0 {
			select {
			case <-time.After(l.Think):
			case <-ctx.Done():
			}
		}
	}
	return results
}

// Wait returns the results once every caller has made its calls.
func (r *Running) Wait() Results {
	r.callers.Wait()
	all := slices.Concat(r.results...)
	slices.SortFunc(all, func(a, b Result) int { return a.Start.Compare(b.Start) })
	return all
}

// Stop cancels the calls that are waiting and returns the results.
func (r *Running) Stop() Results {
	r.cancel()
	return r.Wait()
}

// Results is calls in the order in which they started.
type Results []Result

// Where returns the calls that keep is true of.
func (rs Results) Where(keep func(Result) bool) Results {
	return slices.DeleteFunc(slices.Clone(rs), func(r Result) bool { return !keep(r) })
}

// Succeeded returns the calls that ended well.
func (rs Results) Succeeded() Results {
	return rs.Where(func(r Result) bool { return r.Err == nil })
}

// Failed returns the calls that ended in an error of their own.
func (rs Results) Failed() Results {
	return rs.Where(func(r Result) bool { return r.Err != nil && !r.Cut })
}

// Percentile is the wait that p percent of the calls kept within; 100 gives the
// longest. Cut calls count with their wait so far, so a starved caller shows.
func (rs Results) Percentile(p float64) time.Duration {
	if len(rs) == 0 {
		return 0
	}
	byWait := slices.SortedFunc(slices.Values(rs), func(a, b Result) int { return cmp.Compare(a.Wait, b.Wait) })
	return byWait[max(1, int(math.Ceil(p*float64(len(rs))/100)))-1].Wait
}

// StatusError is an HTTP answer with an error status.
type StatusError struct {
	Status int
	Header http.Header
	Body   string
}

// Error gives the status and the body.
func (e *StatusError) Error() string { return fmt.Sprintf("status %d: %s", e.Status, e.Body) }

// Request is an HTTP call: a GET, or a POST of JSON if it has a body.
type Request struct {
	Body   string
	Header http.Header
	Client *http.Client // by default, one that keeps a connection for each caller
}

var loadClient = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 1024}}

// To spreads the callers evenly over the URLs.
func (r Request) To(urls ...string) Call {
	return func(ctx context.Context, caller int) error { return r.Send(ctx, urls[caller%len(urls)]) }
}

// Send makes the call and reads the whole answer. A status from 400 up is a *StatusError.
func (r Request) Send(ctx context.Context, url string) error {
	method, header := http.MethodGet, http.Header{}
	if r.Header != nil {
		header = r.Header.Clone()
	}
	if r.Body != "" {
		method = http.MethodPost
		header.Set("Content-Type", "application/json")
	}
	req, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(r.Body))
	if err != nil {
		return err
	}
	req.Header = header
	resp, err := cmp.Or(r.Client, loadClient).Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode >= http.StatusBadRequest {
		body, _ := io.ReadAll(resp.Body)
		return &StatusError{Status: resp.StatusCode, Header: resp.Header, Body: string(body)}
	}
	_, err = io.Copy(io.Discard, resp.Body)
	return err
}
