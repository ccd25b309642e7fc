package coordinator

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"time"

	"github.com/ratebudget/ratebudget/bucket"
	"github.com/ratebudget/ratebudget/coordinator/internal/store"
)

// Detached is a permit that lives in the store, for a holder outside the fleet.
// Any instance can renew it, or attach it in order to end it.
type Detached struct {
	ID string `json:"id"`
	// ExpiresAt is when it lapses unless renewed: it keeps its estimate, and loses any lease.
	ExpiresAt time.Time `json:"expires_at"`
}

// storedPermit is what another instance needs to end a permit.
type storedPermit struct {
	Key       string          `json:"key,omitempty"`
	Model     string          `json:"model,omitempty"`
	Endpoints string          `json:"endpoints,omitempty"`
	Workflow  string          `json:"workflow,omitempty"`
	Tool      string          `json:"tool,omitempty"`
	Cost      bucket.Cost     `json:"cost"`
	At        int64           `json:"at"`
	Marks     json.RawMessage `json:"marks,omitempty"`
	Report    bool            `json:"report,omitempty"`
	Probe     bool            `json:"probe,omitempty"`
}

// Detach moves the permit to the store, and ends it here. If that fails, the
// permit is cancelled.
func (p *Permit) Detach(ctx context.Context) (Detached, error) {
	b, g := p.budget, p.grant
	if p.ended.Load() {
		return Detached{}, faultf(ErrUnknownPermit, "the permit has ended")
	}
	stored := storedPermit{
		p.key.key, p.key.model, p.key.endpoints, p.key.workflow, p.tool, bucket.Cost{}, g.at, g.marks, g.report, g.probe,
	}
	for _, a := range p.cost {
		stored.Cost[a.Unit] = a.N
	}
	text, _ := json.Marshal(stored) // plain numbers and strings
	call := store.Permit{ID: rand.Text(), Action: "put", Permit: string(text), Scopes: g.leased}
	reply, err := b.permitCall(ctx, call)
	if err != nil {
		p.Cancel(ctx)
		return Detached{}, err
	}
	p.observed = true // its outcome is the new holder's to report
	p.settle(nil, false)
	return Detached{call.ID, time.UnixMilli(reply.Ends).UTC()}, nil
}

// Renew extends a detached permit.
func (b *Budget) Renew(ctx context.Context, id string) (Detached, error) {
	reply, err := b.permitCall(ctx, store.Permit{ID: id, Action: "renew"})
	return Detached{id, time.UnixMilli(reply.Ends).UTC()}, err
}

// Attach takes a detached permit out of the store and releases its leases, for
// the caller to observe and end. Only one caller gets it.
func (b *Budget) Attach(ctx context.Context, id string) (*Permit, error) {
	reply, err := b.permitCall(ctx, store.Permit{ID: id, Action: "take"})
	if err != nil {
		return nil, err
	}
	var s storedPermit
	if err := json.Unmarshal([]byte(reply.Permit), &s); err != nil {
		return nil, storeError(err)
	}
	return &Permit{
		budget: b, key: laneKey{target: target{s.Key, s.Model, s.Endpoints}, workflow: s.Workflow},
		grant: &grant{at: s.At, marks: s.Marks, report: s.Report, probe: s.Probe},
		cost:  canonical(nil, s.Cost), tool: s.Tool, attempt: 1, arrived: b.c.now(),
	}, nil
}

func (b *Budget) permitCall(ctx context.Context, call store.Permit) (store.Reply, error) {
	if len(call.ID) > maxName {
		return store.Reply{}, faultf(ErrUnknownPermit, "no permit has so long an id")
	}
	reply, err := b.call(ctx, func(*view, *planList) store.Call { return new(call) })
	if err == nil && reply.Permit == "" {
		err = faultf(ErrUnknownPermit, "permit %q has ended or expired", call.ID)
	}
	return reply, err
}
