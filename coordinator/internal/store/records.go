package store

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
)

var statusScript = newScript("status")

// PauseRecord is a stored pause. lua/include/pauses.lua explains it.
type PauseRecord struct {
	Since   int64  `json:"since"`
	Ends    int64  `json:"ends"`
	Spread  int64  `json:"spread"`
	Ramp    int64  `json:"ramp"`
	Probe   int64  `json:"probe"`
	Lifted  int64  `json:"lifted"`
	Stop    bool   `json:"stop"`
	Strikes int    `json:"strikes"`
	Kind    string `json:"kind"`
	Reason  string `json:"reason"`
	By      string `json:"by"`
}

// ScopeRecord is as much of a stored scope as an instance needs without the store.
type ScopeRecord struct {
	Meters map[string]struct {
		Used float64 `json:"used"`
		From int64   `json:"from"`
	} `json:"meters"`
	Mirrors []struct {
		ID      string  `json:"id"`
		Unit    string  `json:"unit"`
		Amount  float64 `json:"amount"`
		Left    float64 `json:"left"`
		Period  int64   `json:"period"`
		Ends    int64   `json:"ends"`
		Refills bool    `json:"refills"`
	} `json:"mirrors"`
	Guess struct {
		Base float64 `json:"base"`
	} `json:"guess"`
	Unlimited bool `json:"unlimited"`
}

// Pause returns the pause in a field, or a zero one.
func (r Records) Pause(field string) (pause PauseRecord) {
	_ = json.Unmarshal([]byte(r[field]), &pause) // an absent record is zero
	return pause
}

// Scope returns a scope's record, or a zero one.
func (r Records) Scope(name string) (scope ScopeRecord) {
	_ = json.Unmarshal([]byte(r[ScopeField(name)]), &scope) // an absent record is zero
	return scope
}

// Keep copies a scope's records, with its pause, into kept.
func (r Records) Keep(kept Records, plan *Plan) {
	keep := func(field string) {
		if text, ok := r[field]; ok {
			kept[field] = text
		}
	}
	for _, field := range plan.Pauses {
		keep(field)
	}
	for _, scope := range plan.Scopes {
		keep(ScopeField(scope.Name))
		for _, limit := range scope.Limits {
			keep(SlotsField(scope.Name, limit.ID))
		}
	}
}

// Snapshot is a budget's state, for people to look at.
type Snapshot struct {
	Now       int64
	Scopes    map[string]ScopeState
	Pauses    map[string]PauseRecord // by scope, or "manual"
	Instances map[string]Instance
	Usage     map[string]UsageRecord // by "workflow\nmodel"
	History   []Period
}

// ScopeState is a scope's meters and line.
type ScopeState struct {
	Gauges []Gauge `json:"gauges"`
	Flows  []struct {
		Name  string `json:"name"`
		Heads int    `json:"heads"`
	} `json:"flows"`
}

// Gauge is one limit's use. Only a learned one has a Source, and describes itself.
type Gauge struct {
	ID     string  `json:"id"`
	Used   float64 `json:"used"`
	Wait   int64   `json:"wait"`
	Source string  `json:"source"`
	Unit   string  `json:"unit"`
	Amount float64 `json:"amount"`
	Period int64   `json:"period"`
}

// Instance is a process that has a heartbeat.
type Instance struct {
	Name    string         `json:"name"`
	Seen    int64          `json:"seen"`
	Keep    int64          `json:"keep"`
	Waiting int            `json:"waiting"`
	Flows   map[string]int `json:"flows"`
	Share   float64        `json:"share"`
}

// UsageRecord is one workflow's use of one model.
type UsageRecord struct {
	Minutes []Period `json:"minutes"`
	Hours   []Period `json:"hours"`
}

// Period is sums over a stretch of time that begins At.
type Period struct {
	At   int64              `json:"at"`
	Sums map[string]float64 `json:"sums"`
}

// Snapshot reads the budget a page at a time, so that no script runs long.
func (b *Budget) Snapshot(ctx context.Context, limits []Limit) (*Snapshot, error) {
	s := &Snapshot{
		Scopes: map[string]ScopeState{}, Pauses: map[string]PauseRecord{},
		Instances: map[string]Instance{}, Usage: map[string]UsageRecord{},
	}
	call := struct {
		Cursor string  `json:"cursor"`
		Limits []Limit `json:"limits,omitempty"`
	}{"0", limits}
	for {
		now, page, err := texts(b.run(ctx, statusScript, call))
		if err != nil {
			return nil, err
		}
		s.Now = now
		for i := 1; i+1 < len(page); i += 2 {
			if err := s.add(page[i], []byte(page[i+1])); err != nil {
				return nil, fmt.Errorf("record %q: %w", page[i], err)
			}
		}
		if call.Cursor = page[0]; call.Cursor == "0" {
			return s, nil
		}
	}
}

func (s *Snapshot) add(field string, text []byte) error {
	switch kind, name, _ := strings.Cut(field, ":"); kind {
	case "scope":
		return decodeInto(s.Scopes, name, text)
	case "pause":
		return decodeInto(s.Pauses, name, text)
	case "instance":
		return decodeInto(s.Instances, name, text)
	case "usage":
		return decodeInto(s.Usage, name, text)
	case "history":
		return json.Unmarshal(text, &struct {
			Periods *[]Period `json:"periods"`
		}{&s.History})
	}
	return nil
}

func decodeInto[T any](records map[string]T, name string, text []byte) error {
	var record T
	err := json.Unmarshal(text, &record)
	records[name] = record
	return err
}

// Imported reports whether a Record call with one of these names has been made.
func (b *Budget) Imported(ctx context.Context, names []string) (bool, error) {
	for _, name := range names {
		if done, err := b.rdb.HExists(ctx, b.keys[0], "imported:"+name).Result(); done || err != nil {
			return done, err
		}
	}
	return false, nil
}
