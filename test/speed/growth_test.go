package speed

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ratebudget/ratebudget/bucket"
	"github.com/ratebudget/ratebudget/coordinator"
	"github.com/ratebudget/ratebudget/lua/redistest"
	"github.com/ratebudget/ratebudget/test/internal/rig"
)

// watch spans two heartbeats, whose calls count with the rest.
const watch = 4 * time.Second

// BenchmarkGrowth is what Redis does and holds, at a usual size and at ten times it.
func BenchmarkGrowth(b *testing.B) {
	sizes := func(name string, row func(b *testing.B, n int), sizes ...int) {
		for _, n := range sizes {
			b.Run(fmt.Sprint(name, "=", n), func(b *testing.B) { row(b, n) })
		}
	}
	sizes("callers", func(b *testing.B, n int) { line{perSecond: 5000, instances: 1, callers: n}.run(b) }, 10, 100, 1000, 5000)
	sizes("waiters", func(b *testing.B, n int) { line{perSecond: 500, instances: 4, callers: n}.run(b) }, 1000, 10_000)
	sizes("instances", func(b *testing.B, n int) { line{perSecond: 500, instances: n, callers: 2 * n}.run(b) }, 50, 500)
	sizes("unsubscribed", func(b *testing.B, n int) { line{perSecond: 500, instances: n, callers: 2 * n, cut: true}.run(b) }, 50, 500)
	sizes("budgets", func(b *testing.B, n int) { spread(b, n, 1) }, 100, 1000)
	sizes("scopes", func(b *testing.B, n int) { spread(b, 1, n) }, 100, 1000)
	sizes("rolling", rolling, 10_000, 100_000)
	sizes("traffic", traffic, 10_000, 100_000)
	sizes("idle-instances", func(b *testing.B, n int) { idle(b, n, 1) }, 50, 500)
	sizes("idle-budgets", func(b *testing.B, n int) { idle(b, 1, n) }, 100, 1000)
}

// line is more callers than a quota has room for, shared out among instances.
type line struct {
	perSecond, instances, callers int
	cut                           bool // no instance can subscribe
}

func (l line) run(b *testing.B) {
	server := redistest.Start(b)
	rdb, addr := rig.Client(b, server), server.Addr
	if l.cut {
		relay := rig.StartRelay(b, server)
		relay.CutSubscriptions()
		addr = relay.Addr
	}
	budgets := fleet(b, addr, l.instances, 1, fmt.Sprint(l.perSecond, " requests/s"))

	ctx, stop := context.WithCancelCause(b.Context())
	var (
		callers sync.WaitGroup
		granted atomic.Int64
	)
	defer callers.Wait()
	defer stop(nil)
	for i := range l.callers {
		callers.Go(func() {
			for take := acquire(ctx, budgets[i%l.instances], equal, false); ctx.Err() == nil; granted.Add(1) {
				if err := take(i, 0); err != nil {
					stop(err)
				}
			}
		})
	}
	time.Sleep(watch / 2) // for the line to form
	took, grants := reportScripts(b, rdb, func() int {
		before := granted.Load()
		time.Sleep(watch)
		return int(granted.Load() - before)
	})
	check(b, context.Cause(ctx))
	report(b, 100*float64(grants)/took.Seconds()/float64(l.perSecond), "%quota")
	report(b, storedKB(b, rdb), "KB")
}

// spread is calls with room that go round many budgets, or many models of one.
func spread(b *testing.B, budgets, models int) {
	server := redistest.Start(b)
	ctx, rdb := b.Context(), rig.Client(b, server)
	all := fleet(b, server.Addr, 1, budgets, roomy[0], "1000M requests/5h per model")
	var turn atomic.Int64
	next := contestant{"ratebudget", func(_, _ int) error {
		i := int(turn.Add(1))
		permit, err := all[i%budgets].Acquire(ctx, coordinator.Request{Model: "m" + strconv.Itoa(i%models)})
		if err != nil {
			return err
		}
		return permit.Done(ctx, nil)
	}}
	repeatCall(b, budgets*models, next.call)
	reportScripts(b, rdb, func() int {
		calls, _ := drive(b, connections, watch/2, next)
		return calls
	})
	report(b, storedKB(b, rdb)/float64(budgets*models), "KB/each")
	report(b, millis(b, func(_, _ int) error {
		_, err := all[0].Status(ctx, coordinator.Query{})
		return err
	}), "ms/status")
}

// rolling takes a rolling limit from half spent to nine tenths.
func rolling(b *testing.B, amount int) {
	spend(b, amount/2, amount*4/10, fmt.Sprint(amount, " requests/5h"))
}

// traffic is a budget with three limits, whose size should not depend on its calls.
func traffic(b *testing.B, calls int) {
	spend(b, 1000, calls, roomy[0], roomy[1], "1000M requests/5h")
}

func spend(b *testing.B, past, calls int, limits ...string) {
	server := redistest.Start(b)
	rdb, budget := rig.Client(b, server), fleet(b, server.Addr, 1, 1, limits...)[0]
	fillWindow(b, budget, past)
	reportScripts(b, rdb, func() int { return repeatCall(b, calls, acquire(b.Context(), budget, varied, true)) })
	time.Sleep(watch) // for a heartbeat to store the usage
	report(b, storedKB(b, rdb), "KB")
}

// idle is instances that have used each of their budgets once.
func idle(b *testing.B, instances, budgets int) {
	server := redistest.Start(b)
	rdb := rig.Client(b, server)
	for _, budget := range fleet(b, server.Addr, instances, budgets, roomy...) {
		check(b, acquire(b.Context(), budget, equal, false)(0, 0))
	}
	time.Sleep(watch + time.Second) // two more heartbeats report that use, and then that it has ended
	check(b, rdb.ConfigResetStat(b.Context()).Err())
	time.Sleep(watch)
	each := watch.Seconds() * float64(instances)
	// Redis reads once for each round trip, so this has the pings too.
	reads, err := strconv.ParseFloat(info(b, rdb, "Stats", "total_reads_processed"), 64)
	check(b, err)
	report(b, (reads-1)/each, "trips/s/instance")
	report(b, float64(rig.ReadStats(b, rdb).ScriptCalls)/each, "scripts/s/instance")
}

// fleet starts instances that each declare the same budgets.
func fleet(b *testing.B, addr string, instances, budgets int, limits ...string) (all []*coordinator.Budget) {
	for range instances {
		c := instance(b, addr)
		for i := range budgets {
			all = append(all, declare(b, c, coordinator.Spec{Name: fmt.Sprint("api", i), Limits: bucket.MustParse(limits...)}))
		}
	}
	return all
}

// repeatCall shares out at least that many calls among callers, and returns how many it made.
func repeatCall(b *testing.B, calls int, c call) int {
	each := (calls + connections - 1) / connections
	together(b, connections, func(caller int) (err error) {
		for n := 0; n < each && err == nil; n++ {
			err = c(caller, n)
		}
		return err
	})
	return each * connections
}

// reportScripts reports what Redis ran for the grants that work counts.
func reportScripts(b *testing.B, rdb *redis.Client, work func() int) (took time.Duration, grants int) {
	check(b, rdb.ConfigResetStat(b.Context()).Err())
	start := time.Now()
	if grants = work(); grants == 0 {
		b.Fatal("nothing was granted")
	}
	took = time.Since(start)
	stats := rig.ReadStats(b, rdb)
	// These are wall times, so they grow whenever Redis has to wait for a core.
	var p50, p99 float64
	_, err := fmt.Sscanf(info(b, rdb, "Latencystats", "latency_percentiles_usec_evalsha"), "p50=%f,p99=%f", &p50, &p99)
	check(b, err)
	report(b, float64(grants)/took.Seconds(), "grants/s")
	report(b, float64(stats.ScriptCalls)/float64(grants), "scripts/grant")
	report(b, p50, "p50-µs/script")
	report(b, p99, "p99-µs/script")
	return took, grants
}

func info(b *testing.B, rdb *redis.Client, section, item string) string {
	reply := rdb.InfoMap(b.Context(), section)
	check(b, reply.Err())
	return reply.Item(section, item)
}

// storedKB is the size of all keys but the logs.
func storedKB(b *testing.B, rdb *redis.Client) float64 {
	keys, err := rdb.Keys(b.Context(), "*").Result()
	check(b, err)
	var total int64
	for _, key := range keys {
		if !strings.HasSuffix(key, ":log") {
			size, err := rdb.MemoryUsage(b.Context(), key, 0).Result()
			if !errors.Is(err, redis.Nil) { // a key can go meanwhile
				check(b, err)
			}
			total += size
		}
	}
	return float64(total) / 1000
}
