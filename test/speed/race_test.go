package speed

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ratebudget/ratebudget/test/internal/rig"
)

var (
	rounds = flag.Int("rounds", 5, "turns that each contestant gets")
	round  = flag.Duration("round", 200*time.Millisecond, "length of a turn")
	only   = flag.String("only", "", "the one contestant to run")
)

// call makes a caller's nth call, and fails unless that did its whole job.
type call func(caller, n int) error

type contestant struct {
	name string
	call call
}

// race is a closed loop of callers, run for each contestant in turn.
type race struct {
	callers int
	redis   *redis.Client // if set, its CPU time is reported too
}

// laps holds a contestant's figures, one for each round.
type laps struct{ perSecond, redisMicros []float64 }

// run compares the first contestant with each of the others.
func (r race) run(b *testing.B, field ...contestant) {
	b.Helper()
	if *only != "" {
		field = slices.DeleteFunc(field, func(c contestant) bool { return c.name != *only })
	}
	if len(field) == 0 {
		b.Skip("no contestant is called ", *only)
	}
	for _, c := range field {
		drive(b, r.callers, *round/2, c) // opens connections and loads scripts
	}
	results := make([]laps, len(field))
	for lap := range *rounds {
		for turn := range field {
			i := (lap + turn) % len(field)
			before := r.redisCPU(b)
			calls, took := drive(b, r.callers, *round, field[i])
			results[i].perSecond = append(results[i].perSecond, float64(calls)/took.Seconds())
			results[i].redisMicros = append(results[i].redisMicros, micros(r.redisCPU(b)-before)/float64(calls))
		}
	}
	r.print(b, field, results)
}

func (r race) redisCPU(b *testing.B) time.Duration {
	if r.redis == nil {
		return 0
	}
	return rig.ReadStats(b, r.redis).CPU
}

func (r race) print(b *testing.B, field []contestant, results []laps) {
	b.Helper()
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	ours, ourCPU, best := median(results[0].perSecond), median(results[0].redisMicros), 0.0
	for i, result := range results {
		rate, cpu := median(result.perSecond), median(result.redisMicros)
		fmt.Fprintf(table, "\n%s\t%.0f/s\t(%.0f to %.0f)\t%.3f ms a call", field[i].name,
			rate, slices.Min(result.perSecond), slices.Max(result.perSecond), 1000*float64(r.callers)/rate)
		if r.redis != nil {
			fmt.Fprintf(table, "\t%.2f µs of Redis", cpu)
		}
		if i == 0 {
			fmt.Fprint(table, "\t")
			continue
		}
		best = max(best, rate)
		fmt.Fprintf(table, "\tours: %.2f× the rate, %.2f× the time", ours/rate, rate/ours)
		if r.redis != nil && cpu > 0 {
			fmt.Fprintf(table, ", %.2f× the Redis CPU", ourCPU/cpu)
		}
	}
	check(b, table.Flush())
	report(b, ours, "calls/s")
	if best > 0 {
		report(b, ours/best, "x-best-peer")
	}
	b.Log(text.String())
}

// drive keeps the callers busy for about d, and returns how many calls they
// finished in how long.
func drive(b *testing.B, callers int, d time.Duration, c contestant) (int, time.Duration) {
	b.Helper()
	var (
		over  atomic.Bool
		total atomic.Int64
	)
	start := time.Now()
	defer time.AfterFunc(d, func() { over.Store(true) }).Stop()
	together(b, callers, func(caller int) error {
		for n := 1; ; n++ {
			if err := c.call(caller, n); err != nil {
				return fmt.Errorf("%s: %w", c.name, err)
			}
			if over.Load() {
				total.Add(int64(n))
				return nil
			}
		}
	})
	return int(total.Load()), time.Since(start)
}

// together runs n goroutines to their end, and fails the row if any fails.
func together(b *testing.B, n int, work func(i int) error) {
	b.Helper()
	var group sync.WaitGroup
	errs := make([]error, n)
	for i := range n {
		group.Go(func() { errs[i] = work(i) })
	}
	group.Wait()
	for _, err := range errs {
		check(b, err)
	}
}

// report adds a figure to the row's line, in place of the time of the whole row.
func report(b *testing.B, value float64, unit string) {
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(value, unit)
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func micros(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }

func check(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}
