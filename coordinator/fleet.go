package coordinator

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/ratebudget/ratebudget/bucket"
	"github.com/ratebudget/ratebudget/coordinator/internal/store"
)

// FlowStatus is one priority and workflow that stands in line.
type FlowStatus struct {
	Priority Priority `json:"priority"`
	Workflow string   `json:"workflow"`
	// Waiting counts its callers, and lags by a heartbeat.
	Waiting int `json:"waiting"`
	// Heads counts its places in the store's line: one for each instance, model
	// and key that has callers waiting, unless they are paused.
	Heads int `json:"heads"`
}

// InstanceStatus is one live process that uses the budget.
type InstanceStatus struct {
	Name    string    `json:"name"`
	SeenAt  time.Time `json:"seen_at"`
	Waiting int       `json:"waiting"`
	// Share is the fraction of the budget that it may spend if it loses the store.
	Share float64 `json:"share"`
}

// UsageStatus is what one workflow spent on one model, in about the last five
// minutes and the last day. It lags by a heartbeat, about two seconds.
type UsageStatus struct {
	Workflow string      `json:"workflow"`
	Model    string      `json:"model"`
	Recent   bucket.Cost `json:"recent"`
	Day      bucket.Cost `json:"day"`
}

// Activity counts five seconds of calls. A status has those of the last five
// minutes in which anything happened.
type Activity struct {
	At        time.Time `json:"at"`
	Granted   int64     `json:"granted"`
	Throttled int64     `json:"throttled"`
}

func (s *Status) addFleet(snapshot *store.Snapshot) {
	s.Instances, s.Usage, s.History, s.Line = []InstanceStatus{}, []UsageStatus{}, []Activity{}, flows(snapshot)
	for _, instance := range snapshot.Instances {
		if instance.Keep > snapshot.Now {
			s.Waiting += instance.Waiting
			if instance.Name != "" {
				s.Instances = append(s.Instances, InstanceStatus{instance.Name, timeOf(instance.Seen), instance.Waiting, instance.Share})
			}
		}
	}
	slices.SortFunc(s.Instances, func(a, b InstanceStatus) int { return cmp.Compare(a.Name, b.Name) })

	recently, today := snapshot.Now-millis(5*time.Minute), snapshot.Now-millis(24*time.Hour)
	for name, record := range snapshot.Usage {
		workflow, model, _ := strings.Cut(name, "\n")
		if day := total(record.Hours, today); len(day) > 0 {
			s.Usage = append(s.Usage, UsageStatus{unescape(workflow), unescape(model), total(record.Minutes, recently), day})
		}
	}
	slices.SortFunc(s.Usage, func(a, b UsageStatus) int {
		return cmp.Or(cmp.Compare(b.Recent[bucket.Requests], a.Recent[bucket.Requests]), cmp.Compare(b.Day[bucket.Requests], a.Day[bucket.Requests]),
			cmp.Compare(a.Workflow, b.Workflow), cmp.Compare(a.Model, b.Model))
	})
	for _, period := range snapshot.History {
		if period.At > recently {
			s.History = append(s.History, Activity{timeOf(period.At), int64(period.Sums["granted"]), int64(period.Sums["throttled"])})
		}
	}
}

func flows(snapshot *store.Snapshot) []FlowStatus {
	byName := map[string]FlowStatus{}
	add := func(name string, waiting, heads int) {
		if f := byName[name]; waiting+heads > 0 {
			byName[name] = FlowStatus{priorities[name[0]-'0'], unescape(name[1:]), f.Waiting + waiting, f.Heads + heads}
		}
	}
	for _, scope := range snapshot.Scopes {
		for _, flow := range scope.Flows {
			add(flow.Name, 0, flow.Heads)
		}
	}
	for _, instance := range snapshot.Instances {
		for name, waiting := range instance.Flows {
			if instance.Keep > snapshot.Now && instance.Waiting > 0 {
				add(name, waiting, 0)
			}
		}
	}
	list := []FlowStatus{}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		f := byName[name]
		f.Waiting = max(f.Waiting, f.Heads)
		list = append(list, f)
	}
	return list
}

// total sums the periods that began after since. A refund can land a period after its charge.
func total(periods []store.Period, since int64) bucket.Cost {
	sum := bucket.Cost{}
	for _, period := range periods {
		for unit, n := range period.Sums {
			if period.At > since {
				sum[unit] += int64(n)
			}
		}
	}
	maps.DeleteFunc(sum, func(_ string, n int64) bool { return n <= 0 })
	return sum
}

func unescape(label string) string {
	text, _ := url.QueryUnescape(label) // as usageRow or newLane wrote it
	return text
}
