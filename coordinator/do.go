package coordinator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/ratebudget/ratebudget/coordinator/internal/preset"
	"github.com/ratebudget/ratebudget/decision"
)

// Task is work for [Budget.Do].
type Task struct {
	Request
	// Payload is what a handler needs to do the work later, in at most 8 MiB. It is
	// stored as it is, so it must hold no credential.
	Payload []byte
	// IdempotencyKey lets that handler do the work only once.
	IdempotencyKey string
}

// Do runs work under the budget. Work that the upstream refuses returns
// [Throttled]: the fleet pauses, and it runs again in its turn. Any other error is
// returned as it is, and keeps its charge. Work that succeeds may end its permit
// with the real cost; otherwise Do ends it.
//
// When Do gives up, the error holds a [WaitError] or is ErrTooLarge or
// ErrUnavailable. Unless ctx was cancelled, a task with a payload or an
// idempotency key is then stored for [Budget.Replay], and the error holds a
// [LetterError] too, or says why it does not.
func (b *Budget) Do(ctx context.Context, task Task, work func(context.Context, *Permit) error) error {
	if len(task.Payload) > maxBody || len(task.IdempotencyKey) > maxReason {
		return faultf(ErrInvalid, "a payload may be at most %d MiB, and an idempotency key %d bytes", maxBody>>20, maxReason)
	}
	attempts, gaveUp, err := b.persist(ctx, &task.Request, work)
	if !gaveUp || cancelled(ctx) || len(task.Payload) == 0 && task.IdempotencyKey == "" {
		return err
	}
	letter := newLetter(&task.Request, attempts)
	letter.Key, letter.IdempotencyKey, letter.Payload = preset.FingerprintOf(task.Key), task.IdempotencyKey, task.Payload
	return b.bury(ctx, letter, err)
}

// persist runs work until it is not refused, or the budget gives up on it.
func (b *Budget) persist(ctx context.Context, r *Request, work func(context.Context, *Permit) error) (attempts int, gaveUp bool, err error) {
	p, err := b.acquire(ctx, r, false)
	for err == nil {
		attempts++
		d, workErr := p.perform(ctx, work)
		switch {
		case !d.Throttled():
			return attempts, false, workErr
		case d.Action == decision.Escalate:
			return attempts, true, b.throttled(d)
		}
		p, err = p.retry(ctx, d)
	}
	return attempts, refusalKindOf(err) != nil || errors.Is(err, context.DeadlineExceeded), err
}

// perform runs work once and ends the permit, even if it panics.
func (p *Permit) perform(ctx context.Context, work func(context.Context, *Permit) error) (d decision.Decision, err error) {
	defer func() {
		p.observed = true // a failure is no success
		p.settle(nil, false)
	}()
	if err = work(ctx, p); err == nil {
		return d, p.Done(ctx, nil)
	}
	if refused, ok := errors.AsType[*refusedError](err); ok {
		if d = p.Observe(ctx, refused.response); d.Throttled() {
			p.settle(canonical(nil, p.refusedCost()), false)
		}
	}
	return d, err
}

// Throttled is the error by which work under [Budget.Do] hands over the upstream's
// refusal; it may be wrapped. No status means 429. A response that turns out not
// to be a throttle fails the work like any other error.
func Throttled(response decision.Response) error {
	response.Status = cmp.Or(response.Status, http.StatusTooManyRequests)
	return &refusedError{response}
}

type refusedError struct{ response decision.Response }

func (e *refusedError) Error() string {
	return fmt.Sprintf("the upstream answered HTTP %d", e.response.Status)
}

// cancelled reports whether the caller no longer wants the work, as opposed to having run out of time.
func cancelled(ctx context.Context) bool { return errors.Is(ctx.Err(), context.Canceled) }
