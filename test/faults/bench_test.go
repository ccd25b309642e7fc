//go:build unix

package faults

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/ratebudget/ratebudget/test/internal/upstream"
)

// wrongClocks loses Redis under workers whose clocks are 30 s ahead and behind.
// It is no test because its binary takes minutes to build.
var wrongClocks = scenario{
	name: "redis stopped under wrong clocks", store: standalone, outage: true,
	prepare: func(f *fleet, worker int) { f.host.SkewClock(time.Duration(30-worker%2*60) * time.Second) },
	strike: func(f *fleet) func() {
		started := func(worker int) time.Time {
			line, _, _ := strings.Cut(f.members[worker].Load().Output(), "\n")
			return gjson.Get(line, "ts").Time()
		}
		if apart := started(0).Sub(started(1)); apart < 30*time.Second {
			f.tb.Fatalf("the workers' clocks are only %v apart", apart)
		}
		return stopRedis(f)
	},
}

// BenchmarkFaults gives, for each fault, the rate before it and from its start to
// its repair as parts of the full rate, the upstream's worst second as a part of
// the limit, and the time from the repair to the full rate.
func BenchmarkFaults(b *testing.B) {
	const before, after = 3 * time.Second, 7 * time.Second
	for _, s := range append(slices.Clip(scenarios), wrongClocks) {
		b.Run(s.name, func(b *testing.B) {
			f := startFleet(b, full, s)
			time.Sleep(before)
			struck := time.Now()
			repair := s.strike(f)
			mending := time.Now()
			repair()
			repaired := time.Now()
			time.Sleep(after)
			f.judge(s)

			log := f.api.Log()
			usual := 0.95 * float64(f.limit) // less the headroom
			kept, recovery := rate(log, struck, mending)/usual, timeToFull(log, usual, repaired, after)
			if s.outage && kept < 0.8 || recovery > 5*time.Second {
				b.Errorf("%.0f%% of the rate was kept, and all of it was back after %v", 100*kept, recovery)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(100*rate(log, struck.Add(-before), struck)/usual, "before-%")
			if mending.Sub(struck) > time.Second {
				b.ReportMetric(100*kept, "kept-%")
			}
			b.ReportMetric(100*float64(log.MaxIn(time.Second, upstream.Requests))/float64(f.limit), "worst-second-%")
			b.ReportMetric(recovery.Seconds(), "recovery-s")
		})
	}
}

func rate(log upstream.Log, from, to time.Time) float64 {
	return float64(len(log.Between(from, to))) / to.Sub(from).Seconds()
}

// timeToFull is when the seconds begin that all have 90% of the usual rate. The
// first good one would not do, since a dip can come after the repair.
func timeToFull(log upstream.Log, usual float64, repaired time.Time, watched time.Duration) time.Duration {
	const step = 100 * time.Millisecond
	for d := watched - time.Second; d >= 0; d -= step {
		if from := repaired.Add(d); rate(log, from, from.Add(time.Second)) < 0.9*usual {
			return d + step
		}
	}
	return 0
}
