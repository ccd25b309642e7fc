package coordinator

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/ratebudget/ratebudget/bucket"
	"github.com/ratebudget/ratebudget/coordinator/internal/store"
)

const (
	mostTargets = 16   // in one heartbeat
	mostPlans   = 2048 // beyond this, idle targets are forgotten

	// trusted is how long a remainder may be relied on, when others spend from it too.
	trusted = time.Minute
)

// A memory is the store's records as this instance last saw them, for an outage
// and against a lost store. Budget.mu guards it.
type memory struct {
	store.Records
	trustedUntil map[string]instant // by field, also for those seen to be absent
}

func newMemory() memory { return memory{store.Records{}, map[string]instant{}} }

// remember keeps what a reply showed of the store. The caller holds b.mu.
func (b *Budget) remember(reply store.Reply) {
	b.setClock(reply.Now)
	until := b.c.now() + trusted
	for record := range slices.Chunk(reply.Records, 2) {
		field, text := record[0], record[1]
		b.memory.trustedUntil[field] = until
		if text == "" {
			delete(b.memory.Records, field)
		} else {
			b.memory.Records[field] = text
		}
	}
}

// targetsToRead picks those whose records a heartbeat reads: some in use, then
// those that have gone unread for longest. The caller holds b.mu.
func (b *Budget) targetsToRead() []target {
	active := b.dropIdleLanes()
	b.forgetIdlePlans(active)
	if len(b.plans) == 0 {
		return []target{{}}
	}
	due, favoured := make(map[target]instant, len(b.plans)), 0
	for t, p := range b.plans {
		if active[t] && favoured < mostTargets/2 {
			due[t] = -1
			favoured++
		} else {
			due[t] = b.memory.firstToLapse(p)
		}
	}
	targets := slices.SortedFunc(maps.Keys(due), func(x, y target) int { return cmp.Compare(due[x], due[y]) })
	return targets[:min(len(targets), mostTargets)]
}

func (m memory) firstToLapse(p *plan) instant {
	first := m.trustedUntil[store.ScopeField(p.Scopes[0].Name)]
	for _, field := range p.Pauses {
		first = min(first, m.trustedUntil[field])
	}
	return first
}

// dropIdleLanes returns the targets of the lanes used since the last heartbeat.
func (b *Budget) dropIdleLanes() map[target]bool {
	active := map[target]bool{}
	for key, l := range b.lanes {
		if !l.used && l.live == 0 && l.head == "" && !l.isReady {
			l.stopTimer()
			b.c.listener.remove(l.id)
			delete(b.lanes, key)
		} else {
			l.used, active[l.target] = false, true
		}
	}
	return active
}

func (b *Budget) forgetIdlePlans(active map[target]bool) {
	if len(b.plans) <= max(mostPlans, 2*len(active)) {
		return
	}
	maps.DeleteFunc(b.plans, func(t target, _ *plan) bool { return !active[t] })
	kept := newMemory()
	for _, p := range b.plans {
		b.memory.Keep(kept.Records, &p.Plan)
	}
	for field := range kept.Records {
		kept.trustedUntil[field] = b.memory.trustedUntil[field]
	}
	b.memory = kept
}

// longTallies returns the fields that a lost store could not soon do without.
func (p *plan) longTallies() (fields []string) {
	for _, scope := range p.Scopes {
		for _, limit := range scope.Limits {
			if limit.Kind == bucket.Rolling || limit.Kind == bucket.Paced && duration(limit.Period) > time.Minute {
				fields = append(fields, store.SlotsField(scope.Name, limit.ID))
			}
		}
	}
	return fields
}
