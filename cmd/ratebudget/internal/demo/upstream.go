package demo

import (
	"net"
	"net/http"
	"sync"
	"time"
)

// latency is how long the upstream takes over a call that it accepts.
const latency = 100 * time.Millisecond

// A strictAPI accepts at most perSecond calls in any second, and counts what it gets.
type strictAPI struct {
	mu       sync.Mutex
	accepted []time.Time
	refused  int
}

func (a *strictAPI) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !a.admit(time.Now) {
		w.Header().Set("Retry-After", "1")
		w.WriteHeader(http.StatusTooManyRequests)
		return
	}
	sleep(r.Context(), latency)
}

func (a *strictAPI) admit(clock func() time.Time) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	now := clock()
	if n := len(a.accepted); n >= perSecond && now.Sub(a.accepted[n-perSecond]) < time.Second {
		a.refused++
		return false
	}
	a.accepted = append(a.accepted, now)
	return true
}

// counts returns the calls that it accepted before a time, and all that it refused.
func (a *strictAPI) counts(before time.Time) (accepted, refused int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, at := range a.accepted {
		if at.Before(before) {
			accepted++
		}
	}
	return accepted, a.refused
}

// listen serves a handler on a free loopback port until stop is called.
func listen(h http.Handler) (url string, stop func() error, err error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", nil, err
	}
	s := &http.Server{Handler: h, ReadHeaderTimeout: 10 * time.Second}
	go s.Serve(l) //nolint:errcheck // it ends when it is closed
	return "http://" + l.Addr().String(), s.Close, nil
}
