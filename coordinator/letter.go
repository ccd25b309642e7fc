package coordinator

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/ratebudget/ratebudget/bucket"
	"github.com/ratebudget/ratebudget/coordinator/internal/store"
)

// What can go wrong with a dead letter.
var (
	// ErrUnknownLetter means that no dead letter has the id.
	ErrUnknownLetter = errors.New("unknown dead letter")
	// ErrLetterTaken means that somebody is replaying the letter.
	ErrLetterTaken = errors.New("dead letter taken")
	// ErrQueueFull means that a budget has 100,000 dead letters, or 256 MiB of them.
	ErrQueueFull = errors.New("dead letter queue full")
)

// Letter is work that a budget gave up on: a task's payload, or an HTTP request.
type Letter struct {
	ID       string    `json:"id,omitempty"`
	Time     time.Time `json:"time,omitzero"`
	Reason   string    `json:"reason"`
	Attempts int       `json:"attempts"`

	Workflow string   `json:"workflow,omitempty"`
	Model    string   `json:"model,omitempty"`
	Tool     string   `json:"tool,omitempty"`
	Priority Priority `json:"priority,omitempty"`
	// Cost is what the caller gave. A preset's estimate is made anew at a replay.
	Cost bucket.Cost `json:"cost,omitempty"`
	// Key is the fingerprint of the call's credential.
	Key            string `json:"key,omitempty"`
	IdempotencyKey string `json:"idempotency_key,omitempty"`

	// Size is the length of the payload or the request's body, which a listing leaves out.
	Size    int            `json:"size"`
	Payload []byte         `json:"payload,omitempty"`
	Request *StoredRequest `json:"request,omitempty"` // nil for a task
}

// LetterError says that work was given up on, and stored.
type LetterError struct {
	ID string
	// Err is why. It usually holds a WaitError, which says when to come back.
	Err error
}

// Error gives the cause and the id.
func (e *LetterError) Error() string { return fmt.Sprintf("%v; stored as dead letter %s", e.Err, e.ID) }

// Unwrap returns Err.
func (e *LetterError) Unwrap() error { return e.Err }

func newLetter(r *Request, attempts int) Letter {
	return Letter{
		Attempts: attempts, Workflow: r.Workflow, Model: r.Model, Tool: r.Tool, Priority: r.Priority,
		Cost: r.Cost, Key: r.fingerprint,
	}
}

// labels describes the letter's call to the budget.
func (l *Letter) labels() Request {
	return Request{Cost: l.Cost, Priority: l.Priority, Workflow: l.Workflow, Model: l.Model, Tool: l.Tool, fingerprint: l.Key}
}

// body is the part that is stored on its own.
func (l *Letter) body() *[]byte {
	if l.Request != nil {
		return &l.Request.Body
	}
	return &l.Payload
}

// bury stores a letter, even past the caller's deadline, and adds the outcome to cause.
func (b *Budget) bury(ctx context.Context, l Letter, cause error) error {
	stored := store.Letter{ID: newID(), Body: *l.body()}
	l.Reason, l.Size, *l.body() = cause.Error(), len(stored.Body), nil
	if wait, ok := errors.AsType[*WaitError](cause); ok {
		l.Reason = wait.Reason
	}
	text, _ := json.Marshal(l) // plain numbers and strings
	stored.Text = string(text)
	answer, err := query(context.WithoutCancel(ctx), b, func(ctx context.Context) (store.LetterAnswer, error) {
		return b.store.PutLetter(ctx, stored)
	})
	if err == nil {
		err = b.letterFault(answer, stored.ID)
	}
	if err != nil {
		return b.unburied(cause, err)
	}
	return &LetterError{ID: stored.ID, Err: cause}
}

func (b *Budget) unburied(cause, err error) error {
	b.warn("storing a dead letter", err)
	return fmt.Errorf("%w; not stored as a dead letter: %w", cause, err)
}

func (b *Budget) letterFault(answer store.LetterAnswer, id string) error {
	switch answer {
	case store.LetterUnknown:
		return faultf(ErrUnknownLetter, "budget %s has no dead letter %.64q", b.name, id)
	case store.LetterTaken:
		return faultf(ErrLetterTaken, "dead letter %s is being replayed", id)
	case store.LettersFull:
		return faultf(ErrQueueFull, "the queue is full at %d letters or %d MiB: replay or drop some", store.MostLetters, store.MostLetterBytes>>20)
	default:
		return nil
	}
}

// letterID reads an id as it may be typed.
func letterID(id string) string { return strings.ToUpper(strings.TrimSpace(id)) }

func readLetter(stored store.Letter) (Letter, error) {
	var l Letter
	err := json.Unmarshal([]byte(stored.Text), &l)
	l.ID, l.Time = stored.ID, time.UnixMilli(stored.Arrival/1000).UTC()
	if err != nil {
		return l, fmt.Errorf("dead letter %s is damaged: %w", l.ID, err)
	}
	if len(stored.Body) > 0 {
		*l.body() = stored.Body
	}
	return l, nil
}

// DeadLetters yields the budget's dead letters, newest first and without their
// payloads and bodies. It reads only as far as the caller does, who may replay or
// drop them meanwhile.
func (b *Budget) DeadLetters(ctx context.Context) iter.Seq2[Letter, error] {
	return func(yield func(Letter, error) bool) {
		for before, n := int64(1<<53), 64; ; n = min(4*n, 4096) {
			from, most := before, n
			page, err := query(ctx, b, func(ctx context.Context) ([]store.Letter, error) { return b.store.LettersBefore(ctx, from, most) })
			if err != nil {
				yield(Letter{}, err)
				return
			}
			for _, stored := range page {
				if before = stored.Arrival; stored.Text != "" && !yield(readLetter(stored)) {
					return
				}
			}
			if len(page) < n {
				return
			}
		}
	}
}

// CountDeadLetters returns how many dead letters the budget has.
func (b *Budget) CountDeadLetters(ctx context.Context) (int, error) {
	n, err := query(ctx, b, b.store.CountLetters)
	return int(n), err
}

// DeadLetter returns one dead letter, whole.
func (b *Budget) DeadLetter(ctx context.Context, id string) (Letter, error) {
	stored, err := query(ctx, b, func(ctx context.Context) (store.Letter, error) { return b.store.Letter(ctx, letterID(id)) })
	if err != nil {
		return Letter{}, err
	} else if stored.Text == "" {
		return Letter{}, b.letterFault(store.LetterUnknown, id)
	}
	return readLetter(stored)
}

// DropDeadLetter removes a dead letter that nobody is replaying.
func (b *Budget) DropDeadLetter(ctx context.Context, id string) error {
	// Looking first tells a wrong id from a removal that the client sent twice.
	found, err := query(ctx, b, func(ctx context.Context) (bool, error) { return b.store.HasLetter(ctx, letterID(id)) })
	if err != nil {
		return err
	} else if !found {
		return b.letterFault(store.LetterUnknown, id)
	}
	return claim{b, letterID(id), newID()}.remove(ctx, store.DropLetter)
}
