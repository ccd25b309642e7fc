package store

import (
	"context"
	"hash/fnv"
	"slices"
	"strconv"

	"github.com/ratebudget/ratebudget/bucket"
)

var spendScript = newScript("spend")

// tabUnits is how many units a tab has fields for.
const tabUnits = 3

// Tab names the room that the store sets aside for a hot plan. lua/include/tab.lua explains it.
type Tab struct {
	ID    string   `json:"id"`
	Units []string `json:"units"`
}

// TabOf returns the tab of a plan at one priority, or nil if it can have none.
// Every instance arrives at the same.
func TabOf(plan *Plan, text PlanText, rank int) *Tab {
	tab := &Tab{}
	for _, scope := range plan.Scopes {
		for _, limit := range scope.Limits {
			if limit.Kind == bucket.Concurrent {
				return nil
			}
			if !slices.Contains(tab.Units, limit.Unit) {
				tab.Units = append(tab.Units, limit.Unit)
			}
		}
	}
	if len(tab.Units) == 0 || len(tab.Units) > tabUnits {
		return nil
	}
	hash := fnv.New64a()
	_, _ = hash.Write(text) // a hash never fails
	tab.ID = strconv.Itoa(rank) + strconv.FormatUint(hash.Sum64(), 36)
	return tab
}

// Spend is grants and settlements to put on a tab.
type Spend struct {
	Tab      *Tab
	Instance string
	Seq      int64
	Oldest   int64 // when the oldest permit being settled was granted, or 0
	Net      Cost
}

// Spend returns the time, or 0 if the tab is closed or short.
func (b *Budget) Spend(ctx context.Context, s *Spend) (int64, error) {
	args := append(make([]any, 0, 5+tabUnits), s.Tab.ID, "", "spent "+s.Instance, s.Seq, s.Oldest)
	for _, unit := range s.Tab.Units {
		args = append(args, s.Net.Of(unit))
	}
	return spendScript().Run(ctx, b.rdb, b.keys[:1], args...).Int64()
}
