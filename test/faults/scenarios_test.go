//go:build unix

package faults

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ratebudget/ratebudget/test/internal/rig"
	"github.com/ratebudget/ratebudget/test/internal/upstream"
)

// A scenario is one fault. Its strike returns when it is time for the repair.
type scenario struct {
	name   string
	store  func(testing.TB) store
	strike func(*fleet) (repair func())

	api     upstream.Config
	prepare func(f *fleet, worker int) // before the worker starts
	outage  bool                       // no worker can use the store
	split   bool                       // only some can
	wipes   bool                       // the store loses data
}

// times is the multiple of the limit that the upstream may see.
func (s scenario) times() int {
	if s.split {
		return 2
	}
	return 1
}

// oneServer are the faults that can follow each other on one relayed Redis.
var oneServer = []scenario{
	{name: "workers killed", store: standalone, strike: endWorkers((*rig.Server).Kill)},
	{name: "workers terminated", store: standalone, strike: endWorkers((*rig.Server).Terminate)},
	{name: "workers frozen", store: standalone, strike: freezeWorkers},
	{name: "redis stopped", store: standalone, strike: stopRedis, outage: true, wipes: true},
	{name: "redis frozen", store: standalone, strike: freezeRedis, outage: true},
	{name: "redis restarted empty", store: standalone, strike: restartRedis, wipes: true},
	{name: "redis out of memory", store: standalone, strike: fillRedis, outage: true},
	{name: "scripts flushed", store: standalone, strike: flushScripts},
	{name: "keys deleted", store: standalone, strike: deleteKeys, wipes: true},
	{name: "replies dropped", store: relayed, strike: dropReplies},
	{name: "subscriptions cut", store: relayed, strike: cutSubscriptions},
	{name: "all cut off", store: relayed, strike: partition(2), outage: true},
	{name: "half cut off", store: relayed, strike: partition(1), split: true},
}

var scenarios = slices.Concat(oneServer, []scenario{
	{name: "redis crashing twice", store: standalone, strike: crashTwice},
	{name: "sentinel failover", store: watched, strike: failOver},
	{name: "cluster slots moved", store: sharded, strike: moveSlots},
	{name: "tls redis restarted", store: encrypted, strike: restartRedis},
	{name: "acl redis restarted", store: restricted, strike: restartRestricted},
	{name: "upstream clock ahead", store: standalone, strike: carryOn, api: skewed(30 * time.Second)},
	{name: "upstream clock behind", store: standalone, strike: carryOn, api: skewed(-30 * time.Second)},
})

func TestFleetKeepsItsLimitsAndRecovers(t *testing.T) {
	t.Parallel()
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			f := startFleet(t, light, s)
			s.strike(f)()
			f.awaitRecovery()
			f.judge(s)
		})
	}
}

func (f *fleet) judge(s scenario) {
	if failed := f.stop(); len(failed) > 0 {
		f.tb.Errorf("%d calls failed, the first %v after the fault began: %v", len(failed), failed[0].Start.Sub(f.began), failed[0].Err)
	}
	f.checkRate(f.api.Log(), s.times())
	f.checkCount()
	if f.admin != nil {
		f.wantNothingDenied(f.tb)
	}
}

// skewed is an upstream that states its resets by a wrong clock. Its quota is
// above every fleet's limit, but is used up in a few seconds if a reset is missed.
func skewed(by time.Duration) upstream.Config {
	return upstream.Config{
		Dialect: upstream.XRateLimit, ClockSkew: by,
		Quotas: []upstream.Quota{{Algorithm: upstream.FixedWindow, Limit: 250, Period: 2 * time.Second}},
	}
}

func noRepair() {}

func carryOn(f *fleet) func() {
	f.endure()
	return noRepair
}

func endWorkers(end func(*rig.Server)) func(*fleet) func() {
	return func(f *fleet) func() {
		victims := f.victims()
		for _, n := range victims {
			f.members[n].ended = true
			end(f.members[n].Load())
		}
		f.endure(victims...)
		return func() {
			for _, n := range victims {
				f.members[n].Load().Wait()
				f.serve(n)
			}
		}
	}
}

func freezeWorkers(f *fleet) func() {
	victims := f.victims()
	for _, n := range victims {
		f.members[n].Load().Freeze()
	}
	f.endure(victims...)
	return func() {
		for _, n := range victims {
			f.members[n].Load().Thaw()
		}
	}
}

func stopRedis(f *fleet) func() {
	f.server.Stop()
	f.endure()
	return f.server.Restart
}

func freezeRedis(f *fleet) func() {
	f.server.Freeze()
	f.endure()
	return f.server.Thaw
}

func restartRedis(f *fleet) func() {
	f.server.Stop()
	return f.server.Restart
}

// crashTwice stops Redis again just as it has begun to hand out shares anew.
func crashTwice(f *fleet) func() {
	f.server.Restart()
	rig.Eventually(f.tb, "two workers to be back", func() bool { return f.status().Get("instances.#").Int() >= 2 })
	return stopRedis(f)
}

func restartRestricted(f *fleet) func() {
	f.wantNothingDenied(f.tb)
	return restartRedis(f)
}

func fillRedis(f *fleet) func() {
	limitMemory := func(bytes string) { check(f.tb, f.admin.ConfigSet(f.tb.Context(), "maxmemory", bytes).Err()) }
	limitMemory("1")
	f.endure()
	return func() { limitMemory("0") }
}

// repeatedly does something at random moments, for as long as a fault lasts.
func (f *fleet) repeatedly(do func()) {
	for end := time.Now().Add(f.lasts); time.Now().Before(end); {
		do()
		time.Sleep(time.Duration(f.rand.Int64N(int64(400 * time.Millisecond))))
	}
}

func flushScripts(f *fleet) func() {
	f.repeatedly(func() { check(f.tb, f.admin.ScriptFlush(f.tb.Context()).Err()) })
	return noRepair
}

// deleteKeys takes each kind of key in turn, from every budget at once.
func deleteKeys(f *fleet) func() {
	keys, err := f.admin.Keys(f.tb.Context(), "*").Result()
	check(f.tb, err)
	byKind := map[string][]string{}
	var kinds []string
	for _, key := range keys {
		kind := key[strings.LastIndexByte(key, ':')+1:]
		byKind[kind], kinds = append(byKind[kind], key), append(kinds, kind)
	}
	slices.Sort(kinds)
	kinds = slices.Compact(kinds)
	for _, i := range f.rand.Perm(len(kinds)) {
		f.awaitService()
		check(f.tb, f.admin.Del(f.tb.Context(), byKind[kinds[i]]...).Err())
	}
	return noRepair
}

func dropReplies(f *fleet) func() {
	for before := f.relays[0].Dropped(); f.relays[0].Dropped() < before+3*f.callers(); {
		f.repeatedly(func() {
			for _, relay := range f.relays {
				relay.DropReplies(2+f.rand.IntN(4), "")
			}
		})
		f.awaitService()
	}
	return f.heal
}

func cutSubscriptions(f *fleet) func() {
	for _, relay := range f.relays {
		relay.CutSubscriptions()
	}
	f.endure()
	return f.heal
}

func partition(relays int) func(*fleet) func() {
	return func(f *fleet) func() {
		for _, relay := range f.relays[len(f.relays)-relays:] {
			relay.Partition()
		}
		f.endure()
		return f.heal
	}
}

func (f *fleet) heal() {
	for _, relay := range f.relays {
		relay.Heal()
	}
}

func failOver(f *fleet) func() {
	f.sentinel.Failover()
	return noRepair
}

// moveSlots goes on until every budget has been on every shard.
func moveSlots(f *fleet) func() {
	for range f.cluster.Shards {
		f.awaitService()
		if moved := f.cluster.MoveSlots(); moved != 4 {
			f.tb.Errorf("the keys are in %d slots, want one for each of three budgets and one for their list", moved)
		}
	}
	return noRepair
}
