//go:build unix

package faults

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ratebudget/ratebudget/test/internal/rig"
	"github.com/ratebudget/ratebudget/test/internal/upstream"
)

// A footprint is what the first worker, which lives throughout, and Redis hold.
type footprint struct {
	goroutines, files, resident, heapGoal float64
	redis, keys, logs                     float64 // the logs grow to their cap of 10,000 events
}

// BenchmarkSoak strikes one fleet with fault after fault. Those that wipe the
// store come only in the first fifth, or they would hide its growth.
func BenchmarkSoak(b *testing.B) {
	if *soak == 0 {
		b.Skip("runs only with -soak DURATION")
	}
	z := light
	z.timeout = full.timeout
	f := startFleet(b, z, scenario{store: relayed})
	faults, failed, worst := 0, 0, 0
	rest := func() footprint {
		failed += len(f.stop())
		return f.footprint()
	}
	strikeUntil := func(part time.Duration) {
		for time.Since(f.began) < part {
			s, from := oneServer[f.rand.IntN(len(oneServer))], time.Now()
			if s.wipes && time.Since(f.began) > *soak/5 {
				continue
			}
			s.strike(f)()
			f.awaitRecovery()
			time.Sleep(3 * time.Second) // for the shares to even out
			log := f.api.Log().Between(from, time.Now())
			if f.checkRate(log, s.times()); b.Failed() {
				b.Fatalf("at fault %d, %s", faults, s.name)
			}
			if faults++; !s.split {
				worst = max(worst, log.MaxIn(time.Second, upstream.Requests))
			}
		}
	}

	start := rest()
	f.startLoad()
	strikeUntil(*soak / 2)
	half := rest()
	f.startLoad()
	strikeUntil(*soak)
	end := rest()

	b.Logf("%d faults, %d calls, %d failed\nstart %+v\nhalf  %+v\nend   %+v", faults, len(f.api.Log()), failed, start, half, end)
	if end.goroutines > start.goroutines {
		b.Error("goroutines are left over")
	}
	if end.resident > 1.2*half.resident || end.heapGoal > 1.2*half.heapGoal {
		b.Error("the worker's memory grows")
	}
	if end.redis > 1.2*half.redis || end.keys > 1.2*half.keys {
		b.Error("the store's memory grows")
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(faults), "faults")
	b.ReportMetric(float64(failed), "failed-calls")
	b.ReportMetric(100*float64(worst)/float64(f.limit), "worst-second-%")
	b.ReportMetric(end.goroutines-start.goroutines, "goroutines-left")
	b.ReportMetric((end.resident-half.resident)/1024, "worker-growth-KiB")
	b.ReportMetric((end.keys-half.keys)/1024, "keys-growth-KiB")
	b.ReportMetric((end.logs-half.logs)/1024, "logs-growth-KiB")
}

// footprint measures an idle fleet with no connection open, and takes the fewest
// goroutines of several readings, since a heartbeat has some for a moment.
func (f *fleet) footprint() (p footprint) {
	time.Sleep(time.Second)
	f.client.CloseIdleConnections()
	f.front.CloseClientConnections()
	for i := range 10 {
		time.Sleep(200 * time.Millisecond)
		metrics := get(f.tb, f.members[0].Load().URL+"/metrics")
		read := func(name string) float64 {
			_, rest, _ := strings.Cut(metrics, "\n"+name+" ")
			text, _, _ := strings.Cut(rest, "\n")
			n, err := strconv.ParseFloat(text, 64)
			check(f.tb, err)
			return n
		}
		if n := read("go_goroutines"); i == 0 || n < p.goroutines {
			p.goroutines = n
		}
		p.files, p.resident, p.heapGoal = read("process_open_fds"), read("process_resident_memory_bytes"), read("go_memstats_next_gc_bytes")
	}
	p.redis = float64(rig.ReadStats(f.tb, f.admin).Memory)
	keys, err := f.admin.Keys(f.tb.Context(), "*").Result()
	check(f.tb, err)
	for _, key := range keys {
		if bytes := float64(f.admin.MemoryUsage(f.tb.Context(), key, 0).Val()); strings.HasSuffix(key, ":log") {
			p.logs += bytes
		} else {
			p.keys += bytes
		}
	}
	return p
}
