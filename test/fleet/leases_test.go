package fleet_test

import (
	"context"
	"io"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ratebudget/ratebudget/test/internal/rig"
	"github.com/ratebudget/ratebudget/test/internal/upstream"
)

// leasePeriod is the documented time in which a dead holder loses its slots.
const leasePeriod = 15 * time.Second

// hang answers only when the caller has gone.
func hang(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

func TestAKilledHolderLosesItsSlotsAndALiveOneKeepsThem(t *testing.T) {
	t.Parallel()
	api := upstream.Start(t, upstream.Config{Handler: http.HandlerFunc(hang)})
	fleet := newSite(t, rig.Budget{URL: api.URL, Limits: []string{"4 concurrent"}}).Fleet(3)
	doomed, live, waiting := fleet[0], fleet[1], fleet[2]
	long := burst(t, 1, rig.Request{}.To(live.URL+"/api/"))
	burst(t, 3, rig.Request{}.To(doomed.URL+"/api/"))
	awaitArrivals(t, api, 4)
	others := burst(t, 10, rig.Request{}.To(waiting.URL+"/api/"))

	doomed.Kill()
	killed := time.Now()
	awaitArrivals(t, api, 7)
	within(t, "time until the slots were free", api.Log()[6].Time.Sub(killed), 0, leasePeriod+2*lateness)

	time.Sleep(time.Until(killed.Add(leasePeriod * 3 / 2)))
	exactly(t, "arrivals while the long call ran", len(api.Log()), 7)
	noneFailed(t, long.Stop())
	awaitArrivals(t, api, 8)
	noneFailed(t, others.Stop())
}

func TestNoEndingOfACallLeaksItsSlot(t *testing.T) {
	t.Parallel()
	const slots = 16
	var held atomic.Int64
	mux := http.NewServeMux()
	mux.HandleFunc("/ok", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("/502", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) })
	mux.HandleFunc("/reset", func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	mux.HandleFunc("/timeout", hang)
	mux.HandleFunc("/stream", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = io.WriteString(w, "data: {}\n\n")
		_ = http.NewResponseController(w).Flush()
		hang(w, r)
	})
	mux.HandleFunc("/hold", func(w http.ResponseWriter, r *http.Request) {
		held.Add(1)
		hang(w, r)
	})
	api := upstream.Start(t, upstream.Config{Handler: mux})
	fleet := newSite(t, rig.Budget{URL: api.URL, Limits: []string{"16 concurrent", "10000 requests/s"}}).Fleet(2)

	endings := []string{"/ok", "/502", "/reset", "/timeout", "/stream"}
	var calls []rig.Call
	for _, path := range endings {
		calls = append(calls, func(ctx context.Context, caller int) error {
			ctx, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
			defer cancel()
			return rig.Request{Body: "{}"}.To(fleet.URLs("/api"+path)...)(ctx, caller)
		})
	}
	rig.Load{Callers: 20, Each: 50, Call: together(calls...)}.Start(t).Wait()
	for _, path := range endings {
		if len(api.Log().Where(on(path))) == 0 {
			t.Errorf("no call reached %s", path)
		}
	}

	began := time.Now()
	burst(t, slots, rig.Request{}.To(fleet.URLs("/api/hold")...))
	rig.Eventually(t, "every slot to be in use", func() bool { return held.Load() == slots })
	within(t, "time until every slot was in use", time.Since(began), 0, leasePeriod/3)
}

func TestEightProcessesShareOneCap(t *testing.T) {
	t.Parallel()
	api := upstream.Start(t, upstream.Config{Latency: 150 * time.Millisecond})
	fleet := newSite(t, rig.Budget{URL: api.URL, Limits: []string{"5 concurrent"}}).Fleet(8)
	noneFailed(t, rig.Load{Callers: 32, Each: 3, Call: rig.Request{}.To(fleet.URLs("/api/")...)}.Start(t).Wait())
	exactly(t, "most calls open at once", api.Log().MaxOpen(), 5)
}
