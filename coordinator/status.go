package coordinator

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"net/url"
	"slices"
	"time"

	"github.com/ratebudget/ratebudget/bucket"
	"github.com/ratebudget/ratebudget/coordinator/internal/preset"
	"github.com/ratebudget/ratebudget/coordinator/internal/store"
)

// Tier says how much an agent should hold back.
type Tier string

// The tiers. The middle three begin at 90%, 95% and 98% of the fullest rolling
// or calendar limit. A busy paced or concurrent limit is healthy, and makes a
// budget cautious at most.
const (
	TierOK        Tier = "ok"
	TierCautious  Tier = "cautious"
	TierThrottled Tier = "throttled"
	TierCritical  Tier = "critical"
	TierPaused    Tier = "paused"
)

var tiers = []Tier{TierOK, TierCautious, TierThrottled, TierCritical, TierPaused}

// PauseKind says what caused a pause.
type PauseKind string

// The kinds of pause. The last three are stops: they hold until a probe succeeds.
const (
	ByOperator  PauseKind = "operator"
	ByServer    PauseKind = "server"  // it named a time
	ByBackoff   PauseKind = "backoff" // it named none
	ByRestore   PauseKind = "restore" // a lost store is being filled again
	BreakerOpen PauseKind = "breaker"
	OutOfCredit PauseKind = "billing"
	OutOfQuota  PauseKind = "exhausted"
)

// Scope is a part of a budget. The zero value is all of it.
type Scope struct {
	Model string `json:"model,omitempty"`
	Key   string `json:"key,omitempty"` // a fingerprint
}

func scopeOf(name string) Scope {
	parts, _ := url.ParseQuery(name) // as target.scope wrote it
	return Scope{Model: parts.Get("model"), Key: parts.Get("key")}
}

// Status is a budget as the whole fleet has it.
type Status struct {
	Budget string `json:"budget"`
	// Store is for a caller that shows the status to fill in.
	Store  string    `json:"store"`
	Preset string    `json:"preset,omitempty"`
	Time   time.Time `json:"time"` // on the store's clock, as are all times here
	Tier   Tier      `json:"tier"`
	// Pct is the use of the fullest rolling or calendar limit or, without one, of any.
	Pct float64 `json:"pct"`
	// Requests and Limit are those of the fullest request limit.
	Requests int64         `json:"requests"`
	Limit    int64         `json:"limit"`
	Limits   []LimitStatus `json:"limits"`
	// Outranked are declared limits that do not hold.
	Outranked []bucket.Limit `json:"outranked,omitempty"`

	Backoff     Backoff       `json:"backoff"`
	PausedUntil *time.Time    `json:"pausedUntil"` // spelled as agent scripts read it
	Pauses      []PauseStatus `json:"pauses"`
	// MaxWait is the budget's setting.
	MaxWait time.Duration `json:"-"`
	Ramping bool          `json:"ramping"`

	Waiting   int              `json:"waiting"`
	Line      []FlowStatus     `json:"line"`
	Instances []InstanceStatus `json:"instances"`
	Usage     []UsageStatus    `json:"usage"`
	History   []Activity       `json:"history"`

	// CreatedAt is when the store first had the budget. If it was lost before
	// that, RestoredAt says when an instance put it back; nil means that none did.
	CreatedAt  time.Time  `json:"created_at,omitzero"`
	RestoredAt *time.Time `json:"restored_at"`
}

// LimitStatus is one limit's use in one scope.
type LimitStatus struct {
	Limit  string      `json:"limit"`
	Kind   bucket.Kind `json:"kind"`
	Unit   string      `json:"unit"`
	Source Source      `json:"source"`
	Scope
	Amount int64   `json:"amount"`
	Used   int64   `json:"used"`
	Pct    float64 `json:"pct"`
	// RoomInMS is how long until it has room for a cost of one.
	RoomInMS int64 `json:"room_in_ms"`
}

// Backoff counts the throttles or pauses that came with no success between them.
type Backoff struct {
	Consecutive int   `json:"consecutive"`
	LastMS      int64 `json:"last_backoff_ms"`
}

// PauseStatus is one pause that holds.
type PauseStatus struct {
	Kind PauseKind `json:"kind"`
	Scope
	Since   time.Time `json:"since"`
	Until   time.Time `json:"until"` // for a stop, its next probe
	ProbeAt time.Time `json:"probe_at,omitzero"`
	By      string    `json:"by"`
	Reason  string    `json:"reason"`
}

// Query narrows a status to what covers one model or key. With neither, the worst scope counts.
type Query struct {
	Model string
	Key   string // the credential, as in Request
	// Jitter has each pause end a random moment late, so that agents that poll
	// the status do not all come back at once.
	Jitter bool
}

// Status reads the budget's state. It spends nothing and writes nothing.
func (b *Budget) Status(ctx context.Context, q Query) (Status, error) {
	v, err := b.reload(ctx)
	if err != nil {
		return Status{}, err
	}
	return b.status(ctx, v, q)
}

// Preview returns the status that a budget would have once spec was declared, and writes nothing.
func (c *Coordinator) Preview(ctx context.Context, spec Spec, q Query) (Status, error) {
	if err := spec.Validate(); err != nil {
		return Status{}, err
	}
	b := c.Budget(spec.Name)
	v, err := query(ctx, b, func(ctx context.Context) (*view, error) { return b.sync(ctx, false) })
	if err != nil {
		return Status{}, err
	}
	l := v.layers
	if err := declare(spec)(&l, v.stored.Now); err != nil {
		return Status{}, err
	}
	return b.status(ctx, newView(v.stored, l), q)
}

func (b *Budget) status(ctx context.Context, v *view, q Query) (Status, error) {
	counted := make([]store.Limit, len(v.Limits))
	for i, limit := range v.Limits {
		counted[i] = v.counted(limit, b.storeTime(b.c.now()))
		counted[i].Scoped = new(target{}.scope(limit.PerKey, limit.PerModel, limit.For))
	}
	snapshot, err := query(ctx, b, func(ctx context.Context) (*store.Snapshot, error) { return b.store.Snapshot(ctx, counted) })
	if err != nil {
		return Status{}, err
	}
	s := Status{
		Budget: b.name, Preset: v.Preset, Time: timeOf(snapshot.Now), Tier: TierOK, MaxWait: v.MaxWait,
		Outranked: v.layers.outranked(v.layers.Declared.limits()), CreatedAt: timeOf(v.stored.Created),
	}
	if v.stored.Restored != 0 {
		s.RestoredAt = new(timeOf(v.stored.Restored))
	}
	s.addLimits(v, counted, snapshot, q)
	s.addPauses(snapshot, q)
	s.addFleet(snapshot)
	return s, nil
}

func timeOf(ms int64) time.Time {
	if ms == 0 {
		return time.Time{}
	}
	return time.UnixMilli(ms).UTC()
}

func (q Query) covers(s Scope) bool {
	return (q.Model == "" || s.Model == "" || s.Model == q.Model) &&
		(q.Key == "" || s.Key == "" || s.Key == preset.FingerprintOf(q.Key))
}

func (s *Status) raise(tier Tier) {
	if slices.Index(tiers, tier) > slices.Index(tiers, s.Tier) {
		s.Tier = tier
	}
}

func (s *Status) addLimits(v *view, counted []store.Limit, snapshot *store.Snapshot, q Query) {
	configured, learned := map[string][]LimitStatus{}, []LimitStatus{}
	for name, state := range snapshot.Scopes {
		for _, g := range state.Gauges {
			l := LimitStatus{Scope: scopeOf(name), Used: int64(math.Round(g.Used)), RoomInMS: g.Wait}
			if !q.covers(l.Scope) {
				continue
			}
			if Source(g.Source) == FromThrottles && outpaces(g, counted) {
				continue
			}
			if g.Source != "" {
				learned = append(learned, l.learned(g))
			} else {
				configured[g.ID] = append(configured[g.ID], l)
			}
		}
	}
	s.Limits = []LimitStatus{}
	for i, limit := range v.Limits {
		if q.Model != "" && !limit.Matches(q.Model) {
			continue
		}
		uses := configured[counted[i].ID]
		if len(uses) == 0 {
			uses = []LimitStatus{{}}
		}
		for _, l := range slices.SortedFunc(slices.Values(uses), compareLimits) {
			l.Limit, l.Kind, l.Unit, l.Source = limit.String(), limit.Kind, limit.Unit, v.sources[i]
			l.Amount = cmp.Or(counted[i].Allowed, counted[i].Amount)
			s.Limits = append(s.Limits, l)
		}
	}
	s.Limits = append(s.Limits, slices.SortedFunc(slices.Values(learned), compareLimits)...)
	s.summarize()
}

// outpaces reports whether a guess has climbed past a configured rate, and so no longer counts.
func outpaces(g store.Gauge, limits []store.Limit) bool {
	return slices.ContainsFunc(limits, func(l store.Limit) bool {
		return l.Unit == g.Unit && l.Rate > 0 && g.Amount/float64(g.Period) > float64(l.Rate)
	})
}

func compareLimits(a, b LimitStatus) int {
	return cmp.Or(cmp.Compare(a.Model, b.Model), cmp.Compare(a.Key, b.Key), cmp.Compare(a.Unit, b.Unit), cmp.Compare(a.Limit, b.Limit))
}

func (l LimitStatus) learned(g store.Gauge) LimitStatus {
	limit := bucket.Limit{Kind: bucket.Paced, Unit: g.Unit, Amount: max(1, int64(g.Amount)), Period: duration(g.Period)}
	if limit.Period > time.Minute {
		limit.Kind, limit.Period = bucket.Rolling, limit.Period.Round(time.Minute)
	}
	l.Limit, l.Kind, l.Unit, l.Amount, l.Source = limit.String(), limit.Kind, limit.Unit, limit.Amount, Source(g.Source)
	return l
}

// summarize works out the tier and the headline figures from the limits.
func (s *Status) summarize() {
	long, short, requests := -1.0, 0.0, -1.0
	for i := range s.Limits {
		l := &s.Limits[i]
		guessed := l.Source == Starting || l.Source == FromThrottles // its use is one second's, and jumps
		pct := float64(l.Used) * 100 / float64(l.Amount)
		l.Pct = math.Floor(pct*10+1e-9) / 10
		if l.Kind == bucket.Rolling || l.Kind == bucket.Calendar {
			long = max(long, l.Pct)
		} else if !guessed {
			short = max(short, l.Pct)
		}
		if l.Unit == bucket.Requests && l.Kind != bucket.Concurrent && !guessed && pct > requests {
			requests, s.Requests, s.Limit = pct, l.Used, l.Amount
		}
	}
	if s.Pct = long; long < 0 {
		s.Pct = short
	}
	switch {
	case long >= 98:
		s.raise(TierCritical)
	case long >= 95:
		s.raise(TierThrottled)
	case max(long, short) >= 90:
		s.raise(TierCautious)
	}
}

func (s *Status) addPauses(snapshot *store.Snapshot, q Query) {
	s.Pauses = []PauseStatus{}
	for name, p := range snapshot.Pauses {
		scope, ends := scopeOf(name), p.Ends
		if !q.covers(scope) {
			continue
		}
		if p.Strikes > s.Backoff.Consecutive {
			s.Backoff = Backoff{p.Strikes, p.Ends - p.Since}
		}
		if p.Stop {
			ends = p.Probe
		} else if q.Jitter && p.Lifted < p.Since && snapshot.Now >= ends {
			ends += int64(rand.Float64() * float64(p.Spread))
		}
		if snapshot.Now < ends {
			s.raise(TierPaused)
			if until := timeOf(ends); s.PausedUntil == nil || until.After(*s.PausedUntil) {
				s.PausedUntil = &until
			}
		} else if p.Stop || snapshot.Now < p.Ends+p.Ramp {
			s.raise(TierCautious)
			s.Ramping = s.Ramping || !p.Stop
		}
		if p.Stop || snapshot.Now < ends {
			s.Pauses = append(s.Pauses, PauseStatus{PauseKind(p.Kind), scope, timeOf(p.Since), timeOf(ends), timeOf(p.Probe), p.By, p.Reason})
		}
	}
	slices.SortFunc(s.Pauses, func(a, b PauseStatus) int { return b.Until.Compare(a.Until) })
}
