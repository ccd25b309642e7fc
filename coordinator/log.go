package coordinator

import (
	"cmp"
	"context"
	"encoding/json"
	"iter"
	"sync"
	"time"

	"github.com/tidwall/gjson"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/ratebudget/ratebudget/coordinator/internal/store"
	"github.com/ratebudget/ratebudget/decision"
)

// EventKind says what an Event records.
type EventKind string

// The kinds of event.
const (
	EventThrottle EventKind = "throttle" // the upstream refused a call
	EventRetry    EventKind = "retry"    // that call was granted again
	EventPause    EventKind = "pause"
	EventResume   EventKind = "resume"
	EventBreaker  EventKind = "breaker" // it opened or closed
	EventLimit    EventKind = "limit"   // limits or settings changed
	EventCreate   EventKind = "create"  // the budget was created anew
	EventReset    EventKind = "reset"
	EventDelete   EventKind = "delete"
	EventImport   EventKind = "import"
	EventOutage   EventKind = "outage"  // an instance is back from one
	EventRestore  EventKind = "restore" // an instance put back what the store lost
)

// Event is one entry in a budget's log, which keeps about the last 10,000.
type Event struct {
	ID       string    `json:"id,omitempty"`
	Time     time.Time `json:"time"`
	Budget   string    `json:"budget"`
	Kind     EventKind `json:"kind"`
	Instance string    `json:"instance"`
	By       string    `json:"by,omitempty"`
	Reason   string    `json:"reason,omitempty"`
	Scope
	Workflow string    `json:"workflow,omitempty"`
	ToolName string    `json:"tool_name,omitempty"`
	Attempt  int       `json:"attempt,omitempty"`
	Until    time.Time `json:"until,omitzero"`
	Changes  []string  `json:"changes,omitempty"`
	// Throttle is set for EventThrottle only.
	*Throttle
	PlannedRetryAt time.Time `json:"planned_retry_at,omitzero"`
	ActualRetryAt  time.Time `json:"actual_retry_at,omitzero"`
}

// Throttle is the decision on a refused call.
type Throttle struct {
	Action            decision.Action `json:"action"`
	StatusCode        int             `json:"status_code"`
	RetryAfterHeader  string          `json:"retry_after_header"`
	ComputedBackoffMS int64           `json:"computed_backoff_ms"`
	JitterApplied     bool            `json:"jitter_applied"`
	Clamp             string          `json:"clamp,omitempty"`
}

const logPage = 200

// Log yields the budget's events, newest first. It reads only as far as the caller does.
func (b *Budget) Log(ctx context.Context) iter.Seq2[Event, error] {
	return b.events(ctx, "", b.store.Before, false)
}

// Follow yields the whole fleet's events as they happen, until ctx ends. It
// starts after the event with the given ID or, if that is empty, now.
func (b *Budget) Follow(ctx context.Context, after string) iter.Seq2[Event, error] {
	if after == "" {
		for e, err := range b.Log(ctx) {
			if err != nil {
				return func(yield func(Event, error) bool) { yield(e, err) }
			}
			after = e.ID
			break
		}
	}
	return b.events(ctx, after, b.store.After, true)
}

func (b *Budget) events(ctx context.Context, id string, read func(context.Context, string, int) ([]store.Entry, error), follow bool) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		for id := id; ; {
			from := id
			page, err := query(ctx, b, func(ctx context.Context) ([]store.Entry, error) { return read(ctx, from, logPage) })
			if follow && ctx.Err() != nil || err != nil && (!yield(Event{}, err) || !follow) {
				return
			}
			for _, entry := range page {
				e := Event{}
				err := json.Unmarshal([]byte(entry.Text), &e)
				if e.ID, id = entry.ID, entry.ID; !yield(e, err) {
					return
				}
			}
			if len(page) < logPage && (!follow || !b.c.sleep(200*time.Millisecond)) {
				return
			}
		}
	}
}

// The journal writes events to the store in the background, so that no call waits for its log entry.
type journal struct {
	started sync.Once
	queue   chan entry
}

type entry struct {
	budget *Budget
	text   []byte
}

// emit logs an event. If the store has been away for thousands of events, only the logger gets it.
func (b *Budget) emit(e Event) {
	j := &b.c.journal
	j.started.Do(func() {
		j.queue = make(chan entry, 4096)
		b.c.spawn(b.c.writeJournal)
	})
	select {
	case j.queue <- entry{b, b.stamp(e)}:
	default:
	}
}

// emitNow logs an event before it returns, as an operator expects.
func (b *Budget) emitNow(ctx context.Context, e Event) {
	text := b.stamp(e)
	_, err := bounded(ctx, b.c, func(ctx context.Context) (struct{}, error) { return struct{}{}, b.store.Append(ctx, text) })
	b.warn("writing the log", err)
}

// stamp completes an event, gives it to the logger, and returns it as it is stored.
func (b *Budget) stamp(e Event) []byte {
	e.Time, e.Budget, e.Instance = time.UnixMilli(b.storeTime(b.c.now())).UTC(), b.name, b.c.name
	text, _ := json.Marshal(e) // plain numbers and strings
	b.c.log.Info(string(e.Kind), zap.Inline(eventFields(text)))
	return text
}

// eventFields gives the logger the same fields as the store.
type eventFields []byte

func (text eventFields) MarshalLogObject(enc zapcore.ObjectEncoder) error {
	var err error
	gjson.ParseBytes(text).ForEach(func(name, value gjson.Result) bool {
		if name.Str != "time" && name.Str != "kind" {
			err = cmp.Or(err, enc.AddReflected(name.Str, value.Value()))
		}
		return true
	})
	return err
}

func (c *Coordinator) writeJournal() {
	for {
		select {
		case e := <-c.journal.queue:
			for e.budget.unavailable() != nil && c.sleep(retryEvery) {
			}
			e.budget.warn("writing the log", e.budget.store.Append(c.life, e.text))
		case <-c.closing:
			if len(c.journal.queue) == 0 || c.life.Err() != nil {
				return
			}
		}
	}
}
