//go:build unix

package faults

import (
	"io"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/ratebudget/ratebudget/test/internal/rig"
	"github.com/ratebudget/ratebudget/test/internal/upstream"
)

// held is an upstream whose answers begin at once, and end when release is called.
func held() (api upstream.Config, release func()) {
	released := make(chan struct{})
	return upstream.Config{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = io.WriteString(w, "data: first\n\n")
		_ = http.NewResponseController(w).Flush()
		select {
		case <-released:
			_, _ = io.WriteString(w, "data: last\n\n")
		case <-r.Context().Done():
		}
	})}, sync.OnceFunc(func() { close(released) })
}

// start makes calls in the background, one for each caller.
func (p *pair) start(callers, worker int) *rig.Running {
	return rig.Load{Callers: callers, Each: 1, Call: rig.Request{}.To(p.workers[worker].URL + "/api/")}.Start(p.t)
}

func TestLostWorkersLeaseGoesToAnother(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(*rig.Server){"killed": (*rig.Server).Kill, "frozen": (*rig.Server).Freeze} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			api, _ := held()
			p := startPair(t, api, "1 concurrent")
			p.start(1, 0)
			p.awaitArrivals(1)
			if err := p.send(impatient, 1); refusal(err) == "" {
				t.Fatalf("a call while the lease is held: %v", err)
			}

			lose(p.workers[0])

			p.start(1, 1)
			p.awaitArrivals(2)
		})
	}
}

func TestOutageOpensNoFurtherLease(t *testing.T) {
	t.Parallel()
	for name, outage := range outages {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			api, release := held()
			p := startPair(t, api, "2 concurrent")
			calls := []*rig.Running{p.start(4, 0)}
			p.awaitArrivals(2)
			calls = append(calls, p.start(4, 1))
			rig.Eventually(t, "both workers to have a share", func() bool { return p.status().Get("instances.#(share>0)#|#").Int() == 2 })

			outage.begin(p.redis)
			for _, w := range p.workers {
				w.AwaitOutput("the store is unreachable")
			}
			time.Sleep(time.Second)
			outage.end(p.redis)
			for _, w := range p.workers {
				w.AwaitOutput("the store was unreachable")
			}
			time.Sleep(3 * time.Second)

			if n := len(p.api.Log()); n != 2 {
				t.Errorf("%d calls are open, want 2", n)
			}
			release()
			for _, c := range calls {
				if failed := c.Wait().Failed(); len(failed) > 0 {
					t.Errorf("%d calls failed: %v", len(failed), failed[0].Err)
				}
			}
		})
	}
}

func TestTerminationDrains(t *testing.T) {
	t.Parallel()
	api, release := held()
	p := startPair(t, api, "1 concurrent")
	stream, err := http.Get(p.workers[0].URL + "/api/")
	check(t, err)
	defer stream.Body.Close()
	waiters := p.start(3, 0)
	rig.Eventually(t, "three waiters", func() bool { return p.status().Get("waiting").Int() == 3 })

	p.workers[0].Terminate()

	for _, r := range waiters.Wait() {
		if refusal(r.Err) != "closed" {
			t.Errorf("a waiter was not told to retry: %v", r.Err)
		}
	}
	if p.workers[0].Ready() {
		t.Error("a draining worker is ready")
	}
	release()
	if body, err := io.ReadAll(stream.Body); err != nil || string(body) != "data: first\n\ndata: last\n\n" {
		t.Errorf("the stream is %q, with error %v", body, err)
	}
	if code := p.workers[0].Wait(); code != 0 {
		t.Errorf("exit code %d", code)
	}
	if err := p.send(impatient, 1); err != nil {
		t.Errorf("the lease was not released: %v", err)
	}
	if n := len(p.api.Log()); n != 2 {
		t.Errorf("%d calls went out, want the stream and the last", n)
	}
}
