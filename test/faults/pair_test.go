//go:build unix

package faults

import (
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/ratebudget/ratebudget/lua/redistest"
	"github.com/ratebudget/ratebudget/test/internal/rig"
	"github.com/ratebudget/ratebudget/test/internal/upstream"
)

// A pair is two idle workers on one budget, for tests that make their own calls.
type pair struct {
	t       *testing.T
	redis   *redistest.Server
	api     *upstream.Server
	host    *rig.Host
	workers rig.Fleet
}

func startPair(t *testing.T, api upstream.Config, limit string, settings ...string) *pair {
	p := &pair{t: t, redis: redistest.Start(t), api: upstream.Start(t, api)}
	p.host = rig.NewHost(t, rig.Config(withTimeout(p.redis.URL, patient), rig.Budget{Name: "api", URL: p.api.URL, Limits: []string{limit}, Settings: settings}))
	p.workers = p.host.Fleet(2)
	return p
}

func (p *pair) send(r rig.Request, worker int) error {
	return r.Send(p.t.Context(), p.workers[worker].URL+"/api/")
}

// join has both workers make calls until each has a share.
func (p *pair) join() {
	rig.Eventually(p.t, "both workers to have a share", func() bool {
		for n := range p.workers {
			_ = p.send(rig.Request{}, n) // a stall of the machine can look like an outage
		}
		return p.status().Get("instances.#(share>0.2)#|#").Int() == 2
	})
}

func (p *pair) status() gjson.Result {
	time.Sleep(200 * time.Millisecond) // it is asked for in loops
	return gjson.Parse(p.host.Run("status").Stdout)
}

// run runs a command that must succeed.
func (p *pair) run(args ...string) string {
	p.t.Helper()
	out := p.host.Run(args...)
	if out.Code != 0 {
		p.t.Fatalf("%s: %+v", strings.Join(args, " "), out)
	}
	return out.Stdout
}

// awaitRefusal returns once a worker refuses calls for that reason.
func (p *pair) awaitRefusal(worker int, reason string) {
	p.t.Helper()
	rig.Eventually(p.t, "a refusal as "+reason, func() bool {
		time.Sleep(50 * time.Millisecond)
		return refusal(p.send(impatient, worker)) == reason
	})
}

// awaitService returns once a worker serves a call.
func (p *pair) awaitService(worker int) {
	p.t.Helper()
	rig.Eventually(p.t, "a call to be served", func() bool {
		time.Sleep(50 * time.Millisecond)
		return p.send(impatient, worker) == nil
	})
}

func (p *pair) awaitArrivals(n int) {
	p.t.Helper()
	rig.Eventually(p.t, "calls to arrive", func() bool { return len(p.api.Log()) >= n })
}
