package coordinator_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ratebudget/ratebudget/coordinator"
)

func letterURL(path string) *url.URL {
	u, _ := url.Parse("http://127.0.0.2" + path)
	return u
}

// letterOfRequest has Transport store a request.
func letterOfRequest(w *world, b *coordinator.Budget, req *http.Request) string {
	w.t.Helper()
	defer letterPause(w.t, b)()
	got := transportSend(w.t, b.Transport(transportServe(w, transportOK)), req)
	stored, ok := errors.AsType[*coordinator.LetterError](coordinator.Refusal(got.Response))
	if !ok || !strings.Contains(got.body, stored.ID) || got.Header.Get("X-Should-Retry") != "false" {
		w.t.Fatalf("not stored: %v %s", got.Header, got.body)
	}
	return stored.ID
}

func TestALetterHasOneReplayerAndLeavesOnlyAfterSuccess(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		fleet := w.fleet(2, letterSpec(""))
		resume := letterPause(t, fleet[0])
		id := letterOf(t, fleet[0], "job")
		is(t, "under the pause", errors.Is(fleet[0].Replay(t.Context(), id, nil), coordinator.ErrPaused), true)
		resume()
		err := fleet[0].Replay(t.Context(), id, func(ctx context.Context, _ *coordinator.Permit, _ coordinator.Letter) error {
			time.Sleep(20 * sec)
			is(t, "the claim holds", ctx.Err(), nil)
			is(t, "a second replay", errors.Is(fleet[1].Replay(ctx, id, nil), coordinator.ErrLetterTaken), true)
			is(t, "a drop", errors.Is(fleet[1].DropDeadLetter(ctx, id), coordinator.ErrLetterTaken), true)
			return io.EOF
		})
		is(t, "error", err, io.EOF)
		is(t, "count", letterCount(t, fleet[0]), 1)
		must(t, fleet[1].Replay(t.Context(), id, func(_ context.Context, _ *coordinator.Permit, l coordinator.Letter) error {
			is(t, "letter", string(l.Payload)+", "+l.IdempotencyKey, "job, key job")
			return nil
		}))
		is(t, "count", letterCount(t, fleet[0]), 0)
	})
}

func TestAReplayerThatIsCutOffStopsBeforeItsClaimLapses(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		b := w.declare(letterSpec(""))
		resume := letterPause(t, b)
		id := letterOf(t, b, "job")
		resume()
		var cut atomic.Bool
		lost := letterBudget(w, func(run func() *redis.Cmd) *redis.Cmd {
			if cut.Load() {
				return redis.NewCmdResult(nil, io.EOF)
			}
			return run()
		})
		succeed := func(context.Context, *coordinator.Permit, coordinator.Letter) error { return nil }
		err := lost.Replay(t.Context(), id, func(ctx context.Context, _ *coordinator.Permit, _ coordinator.Letter) error {
			cut.Store(true)
			<-ctx.Done()
			return ctx.Err()
		})
		is(t, "why", errors.Is(err, coordinator.ErrUnavailable), true)
		is(t, "still claimed", errors.Is(b.Replay(t.Context(), id, succeed), coordinator.ErrLetterTaken), true)
		time.Sleep(4 * sec)
		must(t, b.Replay(t.Context(), id, succeed))
	})
}

func TestAStoredRequestHoldsNoCredentialAndReplaysAsItWas(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		spec := letterSpec("openai")
		spec.KeepHeaders, spec.KeepQuery = []string{"x-trace", "Authorization", "X-Copy"}, []string{"tenant", "key"}
		b := w.declare(spec)
		req := transportRequest(t, "POST /MARKER-0/a%2Fb/completions?api-version=1&tenant=7&key=MARKER-1&x=MARKER-2&MARKER-3", transportStream,
			"Authorization", "Bearer MARKER-4", "Cookie", "s=MARKER-5", "X-Custom", "MARKER-6", "X-Copy", "MARKER-4", "Ratebudget-Token", "MARKER-7",
			"X-Trace", "t1", "Idempotency-Key", "once", "Content-Type", "application/json", "Ratebudget-Workflow", "nightly")
		id := letterOfRequest(w, b, req.WithContext(coordinator.WithBasePath(t.Context(), "/MARKER-0")))
		stored := fmt.Sprint(letterStore(w).HGetAll(t.Context(), letterKeys[1]).Val())
		if strings.Contains(stored, "MARKER") || !strings.Contains(stored, "nightly") {
			t.Errorf("stored %s", stored)
		}

		u, written := transportServe(w, transportAnswer(429, "{}", "Retry-After", "1"), transportAnswer(200, "answer")), ""
		must(t, b.ReplayRequest(t.Context(), id, letterURL("/v1/"), http.Header{"authorization": {"Bearer new"}}, u, func(resp *http.Response) error {
			body, err := io.ReadAll(resp.Body)
			written = string(body)
			return errors.Join(err, resp.Body.Close())
		}))
		got := u.seen()[1]
		is(t, "written", written, "answer")
		is(t, "address", got.Method+" "+got.Host+got.RequestURI, "POST 127.0.0.2/v1/a%2Fb/completions?api-version=1&tenant=7")
		is(t, "headers", fmt.Sprint(got.Header["Authorization"], got.Header["Idempotency-Key"], got.Header["X-Trace"]), "[Bearer new] [once] [t1]")
		is(t, "body", strings.Contains(got.body, `"content":"hello"`), true)
		is(t, "count", letterCount(t, b), 0)
	})
}

func TestARequestThatCannotBeStoredSaysWhy(t *testing.T) {
	onRedis(t, func(t *testing.T, w *world) {
		b := w.declare(letterSpec(""))
		letterPause(t, b)
		rt := b.Transport(transportServe(w, transportOK))
		for why, req := range map[string]*http.Request{
			"above 8 MiB": transportRequest(t, "POST /", strings.Repeat("x", 8<<20+1)),
			"credential":  transportRequest(t, "POST /", `{"api_key":"MARKER-1"}`, "X-Api-Key", "MARKER-1"),
			"upgrade":     transportRequest(t, "GET /", "", "Upgrade", "websocket"),
		} {
			is(t, why, strings.Contains(transportSend(t, rt, req).body, why), true)
		}
		is(t, "count", letterCount(t, b), 0)
	})
}

func TestReplayStaysBelowTheGivenURL(t *testing.T) {
	onRedis(t, func(t *testing.T, w *world) {
		b := w.declare(letterSpec(""))
		for _, c := range []struct{ line, base, want string }{
			{"GET /v1/models", "/v1", "/v1/models"},
			{"GET /v1/models", "", "/v1/models"},
			{"GET /v1beta/models", "/v1", "/v1/v1beta/models"},
			{"GET //127.0.0.3/x", "", "//127.0.0.3/x"},
			{"GET /v1/../admin", "/v1", ""},
			{"GET /v1/%2e%2E%2Fadmin", "/v1", ""},
			{"DELETE /items?owner=7", "", ""},
			{"DELETE /items?owner=7", "?owner=7", "/items?owner=7"},
		} {
			u := transportServe(w, transportAnswer(200, "{}"))
			err := b.ReplayRequest(t.Context(), letterOfRequest(w, b, transportRequest(t, c.line, "")), letterURL(c.base), nil, u, nil)
			if c.want == "" {
				is(t, c.line, errors.Is(err, coordinator.ErrInvalid) && len(u.seen()) == 0, true)
				continue
			}
			must(t, err)
			is(t, c.line, u.seen()[0].Host+u.seen()[0].RequestURI, "127.0.0.2"+c.want)
		}
	})
}

func TestAFailedReplayKeepsItsOneLetter(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		b := w.declare(letterSpec("openai"))
		id := letterOfRequest(w, b, transportRequest(t, transportChat, transportStream))
		for name, upstream := range map[string]http.HandlerFunc{
			"unauthorised": transportAnswer(401, "{}"),
			"redirected":   transportAnswer(307, "", "Location", "http://127.0.0.3/"),
			"throttled":    transportAnswer(429, "{}", "Retry-After", "120"),
			"hung up":      transportHangUp,
			"cut short":    transportAnswer(200, "{", "Content-Length", "100"),
			"error event":  transportAnswer(200, "data: {\"error\":{\"message\":\"broken\"}}\n\n", "Content-Type", "text/event-stream"),
		} {
			u := transportServe(w, upstream)
			is(t, name, b.ReplayRequest(t.Context(), id, letterURL(""), nil, u, nil) != nil, true)
			is(t, name+": arrivals", len(u.seen()), 1)
			_, err := b.Reset(t.Context())
			must(t, err)
		}
		err := b.ReplayRequest(t.Context(), id, letterURL(""), nil, transportServe(w, transportOK), func(*http.Response) error { return io.ErrShortWrite })
		is(t, "unwritten", err, io.ErrShortWrite)
		is(t, "as a payload", errors.Is(b.Replay(t.Context(), id, nil), coordinator.ErrInvalid), true)
		is(t, "count", letterCount(t, b), 1)
	})
}
