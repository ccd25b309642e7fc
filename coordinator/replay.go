package coordinator

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/ratebudget/ratebudget/coordinator/internal/store"
)

const (
	// claimLease is how long a dead replayer keeps a letter from others.
	claimLease = 15 * time.Second
	claimRenew = claimLease / 5
)

// Replay hands a task's dead letter to handler, which runs under the budget as
// work does under [Budget.Do], and removes the letter once that has succeeded.
//
// It is at least once: a letter stays if the handler fails or its process dies.
// Nobody else can replay it meanwhile (ErrLetterTaken), and the handler's context
// ends if that can no longer be assured.
func (b *Budget) Replay(ctx context.Context, id string, handler func(context.Context, *Permit, Letter) error) error {
	return b.replay(ctx, id, func(ctx context.Context, l Letter) error {
		if l.Request != nil {
			return faultf(ErrInvalid, "dead letter %s is an HTTP request, not a payload", l.ID)
		}
		_, _, err := b.persist(ctx, new(l.labels()), func(ctx context.Context, p *Permit) error { return handler(ctx, p, l) })
		return err
	})
}

// ReplayRequest is [Budget.Replay] for a stored HTTP request. It sends it through
// the budget and base (nil is http.DefaultTransport) to upstream and nowhere else,
// with the credential's headers and any query that upstream has.
//
// Unless the budget gives up again, use is given the response to write out; it
// may be nil. The letter is removed only if use returns nil, and the response is
// a 2xx or 304 that arrives whole and holds no error event.
func (b *Budget) ReplayRequest(
	ctx context.Context, id string, upstream *url.URL, credential http.Header, base http.RoundTripper, use func(*http.Response) error,
) error {
	if upstream == nil || upstream.Host == "" {
		return faultf(ErrInvalid, "budget %s: replaying a request needs the upstream's URL", b.name)
	}
	return b.replay(ctx, id, func(ctx context.Context, l Letter) error {
		if l.Request == nil {
			return faultf(ErrInvalid, "dead letter %s is a payload, not an HTTP request", l.ID)
		}
		req, err := l.Request.build(ctx, upstream, credential)
		if err != nil {
			return faultf(ErrInvalid, "dead letter %s cannot be replayed: %w", l.ID, err)
		}
		x := b.newTransport(base).begin(req)
		x.labels = l.labels()
		return x.deliver(use)
	})
}

func (r *StoredRequest) build(ctx context.Context, upstream *url.URL, credential http.Header) (*http.Request, error) {
	to, err := r.address(upstream)
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, r.Method, "", bytes.NewReader(r.Body))
	if err != nil {
		return nil, err
	}
	req.URL = to
	if user := upstream.User; user != nil {
		password, _ := user.Password()
		req.SetBasicAuth(user.Username(), password)
	}
	for _, header := range []http.Header{r.Header, credential} {
		for name, values := range header {
			req.Header[http.CanonicalHeaderKey(name)] = values
		}
	}
	return req, nil
}

// deliver makes the call, and returns nil only if all of a successful response came.
func (x *trip) deliver(use func(*http.Response) error) error {
	defer x.body.release()
	resp, err := x.run()
	if resp == nil {
		return err
	}
	body := resp.Body
	defer body.Close()
	if err != nil {
		return err
	}
	if use != nil {
		resp.Body = io.NopCloser(body) // its end is still to be seen
		if err := use(resp); err != nil {
			return err
		}
	}
	if resp.StatusCode/100 != 2 && resp.StatusCode != http.StatusNotModified {
		return fmt.Errorf("the upstream answered HTTP %d", resp.StatusCode)
	}
	if _, err := io.Copy(io.Discard, body); err != nil {
		return fmt.Errorf("reading the response: %w", err)
	}
	if x.failed.Load() {
		return errors.New("the upstream's response ended in an error")
	}
	return nil
}

// replay runs work on a letter while holding its claim.
func (b *Budget) replay(ctx context.Context, id string, work func(context.Context, Letter) error) error {
	c, asked := claim{b, letterID(id), newID()}, time.Now()
	if err := c.send(ctx, store.HoldLetter); err != nil {
		return err
	}
	err := c.during(ctx, asked, func(ctx context.Context) error {
		l, err := b.DeadLetter(ctx, id)
		if err != nil {
			return err
		}
		return work(ctx, l)
	})
	ctx = context.WithoutCancel(ctx)
	if err != nil {
		_ = c.send(ctx, store.ReleaseLetter) // or else it lapses
		return err
	}
	if err := c.remove(ctx, store.FinishLetter); err != nil {
		return fmt.Errorf("dead letter %s was replayed, but is still stored: %w", c.id, err)
	}
	return nil
}

// A claim is one replayer's hold on a letter.
type claim struct {
	budget     *Budget
	id, holder string
}

func (c claim) send(ctx context.Context, action store.LetterAction) error {
	answer, err := query(ctx, c.budget, func(ctx context.Context) (store.LetterAnswer, error) {
		return c.budget.store.ClaimLetter(ctx, store.LetterClaim{ID: c.id, Holder: c.holder, Action: action, Lease: millis(claimLease)})
	})
	if err != nil {
		return err
	}
	return c.budget.letterFault(answer, c.id)
}

// remove is content with a letter that has gone already.
func (c claim) remove(ctx context.Context, action store.LetterAction) error {
	if err := c.send(ctx, action); !errors.Is(err, ErrUnknownLetter) {
		return err
	}
	return nil
}

// during renews a claim while work runs, and ends its context before the claim can lapse.
func (c claim) during(ctx context.Context, asked time.Time, work func(context.Context) error) error {
	working, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	lost := faultf(ErrUnavailable, "the claim on dead letter %s could not be renewed", c.id)
	safeFor := func(asked time.Time) time.Duration { return time.Until(asked.Add(claimLease - claimRenew)) }
	lapse := time.AfterFunc(safeFor(asked), func() { stop(lost) })

	// Work that is slow to notice its caller's cancellation still needs the claim.
	done, renewed := make(chan struct{}), make(chan struct{})
	defer func() { close(done); <-renewed }()
	go func() {
		defer close(renewed)
		defer lapse.Stop()
		for {
			select {
			case <-done:
				return
			case <-time.After(claimRenew):
			}
			asked := time.Now()
			if err := c.send(context.WithoutCancel(ctx), store.HoldLetter); err == nil {
				lapse.Reset(safeFor(asked))
			} else if isPermanent(err) {
				stop(err)
				return
			}
		}
	}()

	err := work(working)
	if err != nil && working.Err() != nil && ctx.Err() == nil {
		return context.Cause(working)
	}
	return err
}
