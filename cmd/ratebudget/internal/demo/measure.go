package demo

import (
	"context"
	"math"
	"net/http"
	"slices"
	"sync"
	"time"
)

type result struct {
	Workers   int   `json:"workers"`
	Callers   int   `json:"callers"`
	PerSecond int   `json:"upstream_limit_per_second"`
	Seconds   int   `json:"seconds"`
	Without   round `json:"without"`
	With      round `json:"with"`
}

// A round is what the callers and the upstream counted. Nothing in it comes from ratebudget.
type round struct {
	Succeeded     int     `json:"succeeded"`
	Failed        int     `json:"failed"`
	Refused       int     `json:"responses_429"`
	QuotaUsedPct  float64 `json:"quota_used_pct"`
	MedianWaitMS  int64   `json:"median_wait_ms"`
	LongestWaitMS int64   `json:"longest_wait_ms"`
}

// A progressFunc is told of a round so far. The fraction reaches 1 on the last call only.
type progressFunc func(r round, fraction float64)

// A tally gathers the outcomes of calls.
type tally struct {
	mu     sync.Mutex
	waits  []time.Duration // from a call's start to its final answer
	failed int
}

func (t *tally) add(wait time.Duration, ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.waits = append(t.waits, wait)
	if !ok {
		t.failed++
	}
}

func (t *tally) round(api *strictAPI, end time.Time, seconds int) round {
	t.mu.Lock()
	defer t.mu.Unlock()
	accepted, refused := api.counts(end)
	r := round{
		Succeeded: len(t.waits) - t.failed, Failed: t.failed, Refused: refused,
		QuotaUsedPct: math.Round(1000*float64(accepted)/float64(perSecond*seconds)) / 10,
	}
	if n := len(t.waits); n > 0 {
		slices.Sort(t.waits)
		r.MedianWaitMS, r.LongestWaitMS = t.waits[n/2].Milliseconds(), t.waits[n-1].Milliseconds()
	}
	return r
}

// measure has every caller make one call after another to a new upstream for
// some seconds, and lets the last calls finish.
func measure(ctx context.Context, seconds int, transport func(worker int) http.RoundTripper, progress progressFunc) (round, error) {
	api := &strictAPI{}
	url, stop, err := listen(api)
	if err != nil {
		return round{}, err
	}
	defer stop() //nolint:errcheck // every call has ended by then
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return round{}, err
	}

	length := time.Duration(seconds) * time.Second
	end := time.Now().Add(length)
	var calls tally
	var callers sync.WaitGroup
	for caller := range workers * callersEach {
		callers.Go(func() {
			for began := time.Now(); began.Before(end) && ctx.Err() == nil; began = time.Now() {
				ok := send(transport(caller%workers), request.Clone(ctx))
				calls.add(time.Since(began), ok)
			}
		})
	}
	done := make(chan struct{})
	go func() {
		callers.Wait()
		close(done)
	}()
	for tick := time.Tick(100 * time.Millisecond); ; {
		select {
		case <-tick:
			progress(calls.round(api, end, seconds), min(0.99, 1-time.Until(end).Seconds()/length.Seconds()))
		case <-done:
			r := calls.round(api, end, seconds)
			if ctx.Err() == nil {
				progress(r, 1)
			}
			return r, ctx.Err()
		}
	}
}
