package server

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/ratebudget/ratebudget/coordinator"
)

// scrapePatience keeps a scrape within Prometheus's timeout when the store is frozen.
const scrapePatience = 3 * time.Second

var (
	tiers = []coordinator.Tier{
		coordinator.TierOK, coordinator.TierCautious, coordinator.TierThrottled, coordinator.TierCritical, coordinator.TierPaused,
	}
	pauseKinds = []coordinator.PauseKind{
		coordinator.ByOperator, coordinator.ByServer, coordinator.ByBackoff, coordinator.ByRestore,
		coordinator.BreakerOpen, coordinator.OutOfCredit, coordinator.OutOfQuota,
	}
)

// metrics is a prometheus.Collector. No label holds a model, a key or a workflow, which callers choose.
type metrics struct {
	server  *server
	handler http.Handler
	waits   *prometheus.HistogramVec

	grants, refusals, throttles, waited, waiting, storeUp *prometheus.Desc // of this instance
	paused, tier, used, instances, letters                *prometheus.Desc // of the fleet
}

func newMetrics(s *server) *metrics {
	describe := func(name, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc("ratebudget_"+name, help, append([]string{"budget"}, labels...), nil)
	}
	m := &metrics{
		server:    s,
		grants:    describe("grants_total", "Permits that this instance granted."),
		refusals:  describe("refusals_total", "Callers of this instance who got no permit, or gave up."),
		throttles: describe("throttles_total", "Upstream responses to this instance that paused a scope."),
		waited:    describe("wait_seconds_total", "Time that this instance's callers waited for the permits that they got."),
		waiting:   describe("waiting", "Callers in line on this instance."),
		storeUp:   describe("store_up", "Whether this instance can reach the store."),
		paused:    describe("paused", "Whether a pause of this kind holds any scope of the budget.", "kind"),
		tier:      describe("tier", "The budget's tier: 0 ok, 1 cautious, 2 throttled, 3 critical, 4 paused."),
		used:      describe("limit_used_ratio", "The part of a limit that the fleet has used, in its fullest scope.", "limit", "kind", "source"),
		instances: describe("instances", "Live processes that use the budget."),
		letters:   describe("dead_letters", "Dead letters in the budget's queue."),
		waits: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "ratebudget_proxy_wait_seconds", Help: "How long each proxied call waited for the budget.",
			Buckets: []float64{0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 60, 120, 240},
		}, []string{"budget"}),
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(m, m.waits, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	m.handler = promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
	return m
}

func (m *metrics) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{
		m.grants, m.refusals, m.throttles, m.waited, m.waiting, m.storeUp, m.paused, m.tier, m.used, m.instances, m.letters,
	} {
		out <- desc
	}
}

func (m *metrics) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), scrapePatience)
	defer cancel()
	s := m.server
	names, unreachable := s.coord.Budgets(ctx)
	for _, name := range names {
		s.monitors.of(s.coord.Budget(name))
	}
	each(s.monitors.all(names), func(_ int, mon *monitor) {
		emit := func(desc *prometheus.Desc, kind prometheus.ValueType, value float64, labels ...string) {
			if metric, err := prometheus.NewConstMetric(desc, kind, value, append([]string{mon.budget.Name()}, labels...)...); err == nil {
				out <- metric
			}
		}
		r := reading{err: unreachable}
		if unreachable == nil {
			r = mon.recent(scrapePatience)
		}
		m.collectInstance(emit, mon.budget.Stats(), r.err == nil || errors.Is(r.err, coordinator.ErrUnknownBudget))
		if r.err != nil {
			return
		}
		m.collectFleet(emit, r.status)
		if n, err := mon.budget.CountDeadLetters(ctx); err == nil {
			emit(m.letters, prometheus.GaugeValue, float64(n))
		}
	})
}

type emitter func(desc *prometheus.Desc, kind prometheus.ValueType, value float64, labels ...string)

func (m *metrics) collectInstance(emit emitter, stats coordinator.Stats, reached bool) {
	emit(m.grants, prometheus.CounterValue, float64(stats.Granted))
	emit(m.refusals, prometheus.CounterValue, float64(stats.Refused))
	emit(m.throttles, prometheus.CounterValue, float64(stats.Throttled))
	emit(m.waited, prometheus.CounterValue, stats.Waited.Seconds())
	emit(m.waiting, prometheus.GaugeValue, float64(stats.Waiting))
	emit(m.storeUp, prometheus.GaugeValue, oneIf(reached && !stats.Outage))
}

func (m *metrics) collectFleet(emit emitter, status *coordinator.Status) {
	emit(m.tier, prometheus.GaugeValue, float64(slices.Index(tiers, status.Tier)))
	emit(m.instances, prometheus.GaugeValue, float64(len(status.Instances)))
	for _, kind := range pauseKinds {
		holds := slices.ContainsFunc(status.Pauses, func(p coordinator.PauseStatus) bool { return p.Kind == kind })
		emit(m.paused, prometheus.GaugeValue, oneIf(holds), string(kind))
	}
	fullest := map[[3]string]float64{}
	for _, l := range status.Limits {
		labels := [3]string{limitLabel(l), string(l.Kind), string(l.Source)}
		fullest[labels] = max(fullest[labels], l.Pct/100)
	}
	for labels, ratio := range fullest {
		emit(m.used, prometheus.GaugeValue, ratio, labels[:]...)
	}
}

// limitLabel names a learned limit by its unit alone: its amount moves, and each would start a series.
func limitLabel(l coordinator.LimitStatus) string {
	switch l.Source {
	case coordinator.Declared, coordinator.Applied, coordinator.Overridden:
		return l.Limit
	default:
		return l.Unit
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
