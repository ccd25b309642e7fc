package coordinator

import (
	"cmp"
	"encoding/json"
	"math"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/ratebudget/ratebudget/bucket"
	"github.com/ratebudget/ratebudget/coordinator/internal/preset"
	"github.com/ratebudget/ratebudget/coordinator/internal/store"
	"github.com/ratebudget/ratebudget/decision"
)

// A view is a budget's spec as last loaded, with its defaults filled in. It never changes.
type view struct {
	Spec
	stored    store.Stored
	layers    layers
	sources   []Source // of each limit
	preset    *preset.Preset
	pace      float64 // the fraction of its rate that a paced limit runs at
	workflows map[string]Workflow
}

func newView(stored store.Stored, l layers) *view {
	v := &view{stored: stored, layers: l, pace: 0.95, workflows: map[string]Workflow{}}
	v.Spec, v.sources = l.inForce()
	var known bool
	if v.preset, known = preset.Lookup(cmp.Or(v.Preset, v.Name)); !known {
		v.preset, _ = preset.Lookup("")
	}
	v.Preset = v.preset.Name
	v.SeparateKeys = v.SeparateKeys || v.preset.SeparateKeys
	v.MaxWait = cmp.Or(v.MaxWait, time.Minute)
	v.MaxHold = cmp.Or(v.MaxHold, max(4*time.Minute, v.MaxWait))
	v.MaxAttempts = cmp.Or(v.MaxAttempts, 5)
	v.DefaultDelay = cmp.Or(v.DefaultDelay, time.Second)
	v.MaxBackoff = cmp.Or(v.MaxBackoff, max(time.Minute, v.DefaultDelay))
	v.MediaTokens = cmp.Or(v.MediaTokens, 1500)
	v.OnOutage = cmp.Or(v.OnOutage, Share)
	if v.Headroom != nil {
		v.pace = 1 - *v.Headroom
	}
	for _, w := range v.Workflows {
		v.workflows[w.Name] = w
	}
	return v
}

// policy is what decides a throttled call, which may have a maximum wait of its own.
func (v *view) policy(maxWait time.Duration) decision.Policy {
	return decision.Policy{
		MaxWait: cmp.Or(maxWait, v.MaxWait), MaxAttempts: v.MaxAttempts,
		DefaultDelay: v.DefaultDelay, MaxBackoff: v.MaxBackoff, ThrottleStatuses: v.ThrottleStatuses,
	}
}

func (v *view) backoff(jitter float64) store.Backoff {
	return store.Backoff{First: millis(v.DefaultDelay), Most: millis(v.MaxBackoff), Jitter: jitter}
}

// A target is what decides which limits and pauses cover a request.
type target struct {
	key       string // a fingerprint
	model     string
	endpoints string // the path globs that it matches, each between line ends
}

func (v *view) targetOf(r *Request) target {
	t := target{key: strings.Clone(r.fingerprint), model: cmp.Or(strings.Clone(r.Model), v.preset.DefaultModel)}
	if r.Key != "" {
		t.key = preset.FingerprintOf(r.Key)
	}
	path := cmp.Or(r.path, r.Model)
	if !strings.HasPrefix(path, "/") {
		return t
	}
	for _, limit := range v.Limits {
		if strings.HasPrefix(limit.For, "/") && limit.Matches(strings.Clone(path)) {
			t.endpoints += "\n" + limit.For + "\n"
			t.model = cmp.Or(t.model, limit.For)
		}
	}
	return t
}

func (t target) under(limit *bucket.Limit) bool {
	if strings.HasPrefix(limit.For, "/") {
		return strings.Contains(t.endpoints, "\n"+limit.For+"\n")
	}
	return limit.For == "" || limit.Matches(t.model)
}

// scope names a part of the budget. Escaping keeps any label mere text in a field.
func (t target) scope(perKey, perModel bool, glob string) string {
	parts := url.Values{}
	if perKey {
		parts.Set("key", t.key)
	}
	if perModel {
		parts.Set("model", t.model)
	}
	if glob != "" {
		parts.Set("for", glob)
	}
	return parts.Encode()
}

// exceeded returns the limit that a cost can never fit, if there is one.
func (v *view) exceeded(t target, cost store.Cost) *bucket.Limit {
	for i := range v.Limits {
		limit := &v.Limits[i]
		if limit.Kind != bucket.Concurrent && cost.Of(limit.Unit) > limit.Capacity() && t.under(limit) {
			return limit
		}
	}
	return nil
}

// counted turns a limit into what the scripts count, at a time on the store's clock.
func (v *view) counted(limit bucket.Limit, now int64) store.Limit {
	l := store.Limit{ID: limit.ID(), Kind: limit.Kind, Unit: limit.Unit, Amount: limit.Capacity(), Period: millis(limit.Period)}
	fraction := v.pace
	if limit.Kind != bucket.Paced && v.Headroom == nil {
		fraction = 1
	}
	switch limit.Kind {
	case bucket.Paced, bucket.Burst:
		l.Rate = float32(float64(limit.Amount) * fraction / float64(l.Period))
	case bucket.Calendar:
		from, to := limit.Window(time.UnixMilli(now))
		l.From, l.To = from.UnixMilli(), to.UnixMilli()
		fallthrough
	case bucket.Rolling:
		if fraction < 1 {
			l.Allowed = max(1, int64(math.Floor(float64(l.Amount)*fraction+1e-6)))
		}
	case bucket.Concurrent:
	}
	return l
}

// A plan is what applies to one target, under one view.
type plan struct {
	store.Plan
	view   *view
	text   store.PlanText
	leased []string // the scopes with a concurrent limit
	tabs   [len(priorities)]*store.Tab
}

func (v *view) planFor(t target, now int64) *plan {
	p := &plan{view: v}
	p.Unknown = true
	home := t.scope(v.SeparateKeys, t.model != "" || v.Preset != "", "")
	limits := map[string][]store.Limit{home: nil}
	for _, limit := range v.Limits {
		if !t.under(&limit) {
			continue
		}
		name, counted := t.scope(limit.PerKey, limit.PerModel, limit.For), v.counted(limit, now)
		limits[name] = append(limits[name], counted)
		p.Unknown = false
		if limit.Kind == bucket.Concurrent {
			p.leased = append(p.leased, name)
		}
		if limit.Kind == bucket.Calendar {
			p.From, p.To = max(p.From, counted.From), min(cmp.Or(p.To, counted.To), counted.To)
		}
	}
	for name, list := range limits {
		p.Scopes = append(p.Scopes, store.Scope{Name: name, Limits: list})
	}
	slices.SortFunc(p.Scopes, func(a, b store.Scope) int {
		return cmp.Or(strings.Count(b.Name, "=")-strings.Count(a.Name, "="), strings.Compare(b.Name, a.Name))
	})
	p.Home = 1 + slices.IndexFunc(p.Scopes, func(s store.Scope) bool { return s.Name == home })

	p.Pauses = []string{store.ManualPause, store.PauseField("")}
	if t.key != "" {
		p.Pauses = append(p.Pauses, store.PauseField(t.scope(true, false, "")))
	}
	if t.model != "" {
		p.Pauses = append(p.Pauses, store.PauseField(home))
	}
	p.text, _ = json.Marshal(p.Plan) // plain numbers and strings
	return p
}

// reach returns who must stop for a throttle. Under a preset, one that does not
// say otherwise is about its model; keys stop apart only if they are separate, or
// out of credit.
func (v *view) reach(t target, d decision.Decision) decision.Scope {
	billing := d.Cause == decision.Billing
	switch {
	case !billing && t.model != "" && (d.Scope == decision.ScopeModel || d.Scope == decision.ScopeBudget && v.Preset != ""):
		return decision.ScopeModel
	case t.key != "" && (billing || v.SeparateKeys):
		return decision.ScopeKey
	}
	return decision.ScopeBudget
}

// stopped names the scope of that reach.
func (v *view) stopped(t target, reach decision.Scope) string {
	byModel := reach == decision.ScopeModel
	return t.scope(reach == decision.ScopeKey || byModel && v.SeparateKeys, byModel, "")
}
