package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"time"

	"github.com/ratebudget/ratebudget/config"
	"github.com/ratebudget/ratebudget/coordinator"
)

// loopback ignores the environment's proxy, and keeps a connection for every caller.
var loopback = &http.Transport{MaxIdleConnsPerHost: workers * callersEach, IdleConnTimeout: 10 * time.Second}

// A fleet is workers that, like separate processes, have only the store in common.
type fleet struct {
	coordinators []*coordinator.Coordinator
	closers      []func() error
}

func openFleet(cfg *config.Config) (*fleet, error) {
	f := &fleet{}
	for i := range workers {
		c, closer, err := cfg.Open(coordinator.WithName(fmt.Sprintf("worker-%d", i+1)))
		if err != nil {
			return nil, errors.Join(err, f.close())
		}
		f.coordinators, f.closers = append(f.coordinators, c), append(f.closers, closer)
	}
	return f, nil
}

// declare has every worker declare a budget, and returns their transports.
func (f *fleet) declare(ctx context.Context, spec coordinator.Spec) ([]http.RoundTripper, error) {
	var transports []http.RoundTripper
	for _, c := range f.coordinators {
		budget, err := c.Declare(ctx, spec)
		if err != nil {
			return nil, err
		}
		transports = append(transports, budget.Transport(loopback))
	}
	return transports, nil
}

func (f *fleet) close() (err error) {
	for _, closer := range f.closers {
		err = errors.Join(err, closer())
	}
	return err
}

// A retrier does what the providers' SDKs do by default: it retries a 429 twice,
// when Retry-After says to. It is for requests without a body.
type retrier struct{ next http.RoundTripper }

func (t retrier) RoundTrip(r *http.Request) (*http.Response, error) {
	for retries := 0; ; retries++ {
		response, err := t.next.RoundTrip(r)
		if err != nil || response.StatusCode != http.StatusTooManyRequests || retries == 2 {
			return response, err
		}
		response.Body.Close()
		seconds, _ := strconv.Atoi(response.Header.Get("Retry-After"))
		if !sleep(r.Context(), time.Duration(seconds)*time.Second+rand.N(50*time.Millisecond)) {
			return nil, r.Context().Err()
		}
	}
}

// send makes one call, and reports whether it succeeded.
func send(transport http.RoundTripper, r *http.Request) bool {
	response, err := transport.RoundTrip(r)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	return err == nil && response.StatusCode == http.StatusOK
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
