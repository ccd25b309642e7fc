package fleet_test

import (
	"net"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/ratebudget/ratebudget/test/internal/rig"
	"github.com/ratebudget/ratebudget/test/internal/upstream"
)

func TestALargeCallIsServedInItsTurnAmongSmallOnes(t *testing.T) {
	t.Parallel()
	const callers = 20
	api := upstream.Start(t, upstream.Config{})
	fleet := newSite(t, rig.Budget{URL: api.URL, Limits: []string{"50 tokens/2s"}}).Fleet(3)
	small := rig.Load{Callers: callers, Call: priced("work", 1).To(fleet[:2].URLs("/api/small")...)}.Start(t)
	awaitArrivals(t, api, 50)

	asked := time.Now()
	must(t, priced("work", 40).Send(t.Context(), fleet[2].URL+"/api/large"))
	noneFailed(t, small.Stop())
	ahead := slices.IndexFunc(since(api.Log(), asked), on("/large"))
	// Those that were waiting already, and any that joined while the large one was on its way.
	within(t, "small calls that went first", ahead, 0, callers+int(25*lateness.Seconds()))
}

// Two workflows with weights of 3:1, whose calls cost differently.
const (
	weights              = "workflows: [{name: heavy, weight: 3}, {name: light, weight: 1}]"
	heavyCost, lightCost = 200, 100
)

// heavyShare is the heavy workflow's part of the tokens.
func heavyShare(log upstream.Log) float64 {
	heavy, light := heavyCost*len(log.Where(on("/heavy"))), lightCost*len(log.Where(on("/light")))
	return float64(heavy) / float64(heavy+light)
}

// flood sends n requests and leaves them waiting until the test ends. A client's
// goroutines for as many would take gigabytes under the race detector.
func flood(t *testing.T, n int, url string, header http.Header) {
	t.Helper()
	req, err := http.NewRequest(http.MethodGet, url, nil)
	must(t, err)
	req.Header = header
	for range n {
		conn, err := net.Dial("tcp", req.Host)
		must(t, err)
		t.Cleanup(func() { conn.Close() })
		must(t, req.Write(conn))
	}
}

func TestAWorkflowGetsItsShareBehindTenThousandCallsOfAnother(t *testing.T) {
	t.Parallel()
	api := upstream.Start(t, upstream.Config{})
	s := newSite(t, rig.Budget{URL: api.URL, Limits: []string{"6000 tokens/s"}, Settings: []string{weights}})
	fleet := s.Fleet(2)
	flood(t, 12_000, fleet[0].URL+"/api/light", priced("light", lightCost).Header)
	s.awaitLine(10_000)

	noneFailed(t, burst(t, 150, priced("heavy", heavyCost).To(fleet[1].URL+"/api/heavy")).Wait())
	log := api.Log()

	// The median leaves out the ends, and any stretch in which a stalled process lent its share out.
	var shares []float64
	for stretch := range slices.Chunk(log[slices.IndexFunc(log, on("/heavy")):], 25) {
		shares = append(shares, heavyShare(stretch))
	}
	slices.Sort(shares)
	within(t, "the share of weight 3 in 4", shares[len(shares)/2], 0.75*0.95, 0.75*1.05)
}

func TestWaitersThatHaveGoneHoldUpNobody(t *testing.T) {
	t.Parallel()
	for name, leave := range map[string]func(rig.Fleet, *rig.Running){
		"killed": func(fleet rig.Fleet, _ *rig.Running) {
			for _, server := range fleet {
				server.Kill()
			}
		},
		"disconnected": func(_ rig.Fleet, callers *rig.Running) { callers.Stop() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			api := upstream.Start(t, upstream.Config{})
			s := newSite(t, rig.Budget{URL: api.URL, Limits: []string{"5 requests/s"}})
			fleet := s.Fleet(4)
			ahead := burst(t, 990, rig.Request{}.To(fleet[1:].URLs("/api/ahead")...))
			s.awaitLine(800)
			behind := burst(t, 10, rig.Request{}.To(fleet[0].URL+"/api/behind"))
			rig.Eventually(t, "the fourth process to join the line", func() bool {
				line := s.status().Line
				return len(line) == 1 && line[0].Heads == 4
			})

			leave(fleet[1:], ahead)
			left := time.Now()
			noneFailed(t, behind.Wait())
			// Alone they take two seconds, and behind the others over three minutes.
			within(t, "time for the remaining ten", time.Since(left), 0, 10*time.Second)
			exactly(t, "calls made for those who had gone", len(since(api.Log(), left.Add(lateness)).Where(on("/ahead"))), 0)
		})
	}
}

func TestABurstInANewGoProgramCostsRedisAFewCalls(t *testing.T) {
	t.Parallel()
	const n = 2000
	api := upstream.Start(t, upstream.Config{})
	s := newSite(t, rig.Budget{URL: api.URL, Limits: []string{"1 requests/s"}})
	s.command("apply")
	program, rdb := s.join(), rig.Client(t, s.redis)
	before := rig.ReadStats(t, rdb)

	// Redis answers only when all have started, as it would across a network.
	s.redis.Freeze()
	load := burst(t, n, rig.Request{Client: &http.Client{Transport: program.Transport(nil)}}.To(api.URL))
	time.Sleep(lateness)
	s.redis.Thaw()
	rig.Eventually(t, "the burst to queue", func() bool {
		stats := program.Stats()
		return stats.Waiting+int(stats.Granted) == n
	})
	within(t, "script calls", rig.ReadStats(t, rdb).Since(before).ScriptCalls, 1, n/10)
	noneFailed(t, load.Stop())
}
