package server

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/ratebudget/ratebudget/coordinator"
)

const (
	// A reading is renewed from the age of refreshAge, and serves until staleAge.
	refreshAge = time.Second
	staleAge   = 2 * time.Second
	// tierPatience is how long a response waits for its tier after a lull.
	tierPatience = 20 * time.Millisecond
)

// A monitor caches a budget's status. It reads only when asked, so an idle server costs the store nothing.
type monitor struct {
	budget *coordinator.Budget

	mu      sync.Mutex
	last    reading
	begun   time.Time     // when the latest read began
	pending chan struct{} // closed when that read is in; nil after that
}

type reading struct {
	at     time.Time
	status *coordinator.Status
	tier   []string // as a header's value
	err    error
}

// refresh returns the last reading, and starts another if one is due.
func (m *monitor) refresh() (last reading, pending <-chan struct{}, begun time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.pending == nil && time.Since(m.last.at) >= refreshAge {
		m.pending, m.begun = make(chan struct{}), time.Now()
		go m.read()
	}
	return m.last, m.pending, m.begun
}

func (m *monitor) read() {
	status, err := m.budget.Status(context.Background(), coordinator.Query{}) // the coordinator bounds it
	r := reading{at: time.Now(), err: err}
	if err == nil {
		r.status, r.tier = &status, []string{string(status.Tier)}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	close(m.pending)
	m.last, m.pending = r, nil
}

// recent returns a reading that is not stale, unless the store has been at it for longer than patience.
func (m *monitor) recent(patience time.Duration) reading {
	last, pending, begun := m.refresh()
	if pending == nil || time.Since(last.at) < staleAge {
		return last
	}
	select {
	case <-pending:
		last, _, _ = m.refresh()
		return last
	case <-time.After(patience - time.Since(begun)):
		return reading{err: coordinator.ErrUnavailable}
	}
}

// tier is nil while the store gives none.
func (m *monitor) tier() []string { return m.recent(tierPatience).tier }

// monitors are those of the budgets that this server declared or has seen in the store.
type monitors struct {
	mu     sync.Mutex
	byName map[string]*monitor
}

func (ms *monitors) of(b *coordinator.Budget) *monitor {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	if ms.byName == nil {
		ms.byName = map[string]*monitor{}
	}
	if ms.byName[b.Name()] == nil {
		ms.byName[b.Name()] = &monitor{budget: b}
	}
	return ms.byName[b.Name()]
}

// all leaves out the budgets that were deleted since they were seen.
func (ms *monitors) all(stored []string) []*monitor {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	maps.DeleteFunc(ms.byName, func(name string, m *monitor) bool {
		m.mu.Lock()
		defer m.mu.Unlock()
		return errors.Is(m.last.err, coordinator.ErrUnknownBudget) && !slices.Contains(stored, name)
	})
	return slices.Collect(maps.Values(ms.byName))
}
