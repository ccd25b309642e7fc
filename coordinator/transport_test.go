package coordinator_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ratebudget/ratebudget/coordinator"
	"github.com/ratebudget/ratebudget/lua/redistest"
)

func TestTransportRetriesARefusalWithTheSameBytes(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		b := w.declare(transportSpec("groq", "100 requests/h", "10k tokens/h"))
		u := transportServe(w, transportAnswer(429, "{}", "Retry-After", "3"), transportAnswer(200, transportUsage))
		req := transportRequest(t, transportChat, transportPrompt,
			"Idempotency-Key", "once", "Ratebudget-Workflow", "nightly", "Ratebudget-Token", "ours", "Accept-Encoding", "br")
		req.Header["ratebudget-priority"] = []string{" Interactive"}
		body, header := &transportBody{Reader: req.Body}, req.Header.Clone()
		req.Body = body

		got := transportSend(t, b.Transport(u), req)
		is(t, "body", got.body, transportUsage)
		is(t, "refusal", coordinator.Refusal(got.Response), nil)
		waited, _ := strconv.Atoi(got.Header.Get("Ratebudget-Waited-Ms"))
		within(t, "waited", waited, 3000, 5500)
		is(t, "closes", body.closed, 1)
		is(t, "the caller's header is unchanged", reflect.DeepEqual(req.Header, header), true)
		is(t, "arrivals", len(u.seen()), 2)
		within(t, "the retry", u.seen()[1].at, 3*sec, 5500*ms)
		for _, a := range u.seen() {
			is(t, "bytes", a.body, transportPrompt)
			is(t, "key", a.Header.Get("Idempotency-Key"), "once")
			is(t, "encoding", a.Header.Get("Accept-Encoding"), "gzip")
			is(t, "labels sent on", strings.Contains(fmt.Sprint(a.Header), "Ratebudget"), false)
		}
		is(t, "requests", transportUsed(w, b, "requests"), 2)
		is(t, "tokens", transportUsed(w, b, "tokens"), 30)
	})
}

func TestTransportNamesWhatIsWrongWithARequest(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		u := transportServe(w, transportOK)
		rt := w.declare(limited("100 credits/h for /paid*")).Transport(u)
		for _, c := range []struct {
			path, want string
			header     []string
		}{
			{"/", "Ratebudget-Priority", []string{"Ratebudget-Priority", "urgent"}},
			{"/", "Ratebudget-Max-Wait", []string{"Ratebudget-Max-Wait", "-1"}},
			{"/", "Ratebudget-Max-Wait", []string{"Ratebudget-Max-Wait", "NaN"}},
			{"/", "Ratebudget-Max-Wait", []string{"Ratebudget-Max-Wait", "soon"}},
			{"/", "Ratebudget-Cost", []string{"Ratebudget-Cost", "credits=-5"}},
			{"/", "twice", []string{"Ratebudget-Workflow", "a", "Ratebudget-Workflow", "b"}},
			{"/", "256 bytes", []string{"Ratebudget-Tool", strings.Repeat("x", 300)}},
			{"/paid", "credits", nil},
		} {
			req := transportRequest(t, "POST "+c.path, "x", c.header...)
			body := &transportBody{Reader: req.Body}
			req.Body = body
			if err := transportError(rt, req); !errors.Is(err, coordinator.ErrInvalid) || !strings.Contains(err.Error(), c.want) {
				t.Errorf("%v: got %v, want it to name %s", c.header, err, c.want)
			}
			is(t, "closes", body.closed, 1)
		}
		cut := transportRequest(t, "POST /", "")
		cut.Body = io.NopCloser(io.MultiReader(strings.NewReader("half"), iotest.ErrReader(io.ErrUnexpectedEOF)))
		is(t, "a body that is cut off", errors.Is(transportError(rt, cut), io.ErrUnexpectedEOF), true)
		err := transportError(w.instance().Budget("other").Transport(u), transportRequest(t, "GET /", ""))
		is(t, "an unknown budget", errors.Is(err, coordinator.ErrUnknownBudget), true)
		is(t, "arrivals", len(u.seen()), 0)

		for _, wait := range []string{"30", "1.5", "500ms", "2 minutes", "0", "0s"} {
			is(t, wait, transportSend(t, rt, transportRequest(t, "GET /free", "", "Ratebudget-Max-Wait", wait)).StatusCode, 200)
			time.Sleep(sec)
		}
	})
}

func TestTransportClampsEstimatesButNotTheCallersCost(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		u := transportServe(w, transportOK)
		b := w.declare(transportSpec("openai", "100 tokens/h", "50 credits/h"))
		rt := b.Transport(u)
		got := transportSend(t, rt, transportRequest(t, transportChat, transportPrompt, "Ratebudget-Cost", "tokens=101, credits=1"))
		is(t, "refused", got.Header.Get("Ratebudget-Refused"), "too_large")
		is(t, "retry", got.Header.Get("X-Should-Retry"), "false")
		is(t, "typed", errors.Is(coordinator.Refusal(got.Response), coordinator.ErrTooLarge), true)

		is(t, "status", transportSend(t, rt, transportRequest(t, transportChat, transportPrompt, "Ratebudget-Cost", "Credit=7")).StatusCode, 200)
		is(t, "tokens", transportUsed(w, b, "tokens"), 100)
		is(t, "credits", transportUsed(w, b, "credits"), 7)
	})
}

func TestTransportRefusesWithAResponse(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		u := transportServe(w, transportOK)
		c := w.instance()
		b, err := c.Declare(t.Context(), limited("1 request/10s"))
		must(t, err)
		refused := func(name string, kind error, low, high time.Duration, retry string, header ...string) {
			t.Helper()
			before := w.now()
			got := transportSend(t, b.Transport(u), transportRequest(t, "GET /", "", header...))
			is(t, "time taken", w.now()-before, 0)
			is(t, "status", got.StatusCode, 429)
			is(t, "refused", got.Header.Get("Ratebudget-Refused"), name)
			is(t, "waited", got.Header.Get("Ratebudget-Waited-Ms"), "0")
			is(t, "retry", got.Header.Get("X-Should-Retry"), retry)
			wait, ok := errors.AsType[*coordinator.WaitError](coordinator.Refusal(got.Response))
			if !ok || !errors.Is(wait, kind) || wait.Budget != "api" || wait.Reason == "" {
				t.Fatalf("got %v, want %v", wait, kind)
			}
			within(t, "come back in", wait.RetryAfter, low, high)
		}
		transportSend(t, b.Transport(u), transportRequest(t, "GET /", ""))
		refused("limited", coordinator.ErrLimited, 9*sec, 12*sec, "", "Ratebudget-Max-Wait", "0")
		_, err = b.Pause(coordinator.WithAuthor(t.Context(), "ops", "two\r\nlines é"), 10*time.Minute)
		must(t, err)
		refused("paused", coordinator.ErrPaused, 600*sec, 700*sec, "false")
		c.Drain()
		refused("closed", coordinator.ErrClosed, sec, sec, "")
		is(t, "arrivals", len(u.seen()), 1)
	})
}

func TestTransportPassesOnTheLastRefusalWhole(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		spec, long := limited("100 requests/s"), strings.Repeat("slow down ", 20_000)
		spec.MaxAttempts = 3
		u := transportServe(w, transportAnswer(429, long, "Retry-After", "0"))
		got := transportSend(t, w.declare(spec).Transport(u), transportRequest(t, "GET /", ""))
		is(t, "arrivals", len(u.seen()), 3)
		is(t, "the body is whole", got.body == long, true)
		is(t, "retry", got.Header.Get("X-Should-Retry"), "false")
		seconds, _ := strconv.Atoi(got.Header.Get("Retry-After"))
		within(t, "Retry-After", seconds, 1, 10)
		is(t, "typed", errors.Is(coordinator.Refusal(got.Response), coordinator.ErrThrottled), true)
	})
}

func TestTransportNamesABillingStopToTheCallThatFindsIt(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		u := transportServe(w, transportAnswer(429, string(outOfCredit().Body)))
		transport := w.declare(limited("100 requests/s")).Transport(u)
		for range 2 {
			got := transportSend(t, transport, transportRequest(t, "GET /", ""))
			is(t, "refused", got.Header.Get("Ratebudget-Refused"), "exhausted")
			is(t, "Retry-After", got.Header.Get("Retry-After"), "60")
		}
		is(t, "arrivals", len(u.seen()), 1)
	})
}

func TestTransportReadsThrottlesInBodies(t *testing.T) {
	var packed bytes.Buffer
	zip := gzip.NewWriter(&packed)
	_, _ = io.WriteString(zip, `{"message":"You have exceeded a secondary rate limit."}`)
	must(t, zip.Close())
	for name, c := range map[string]struct {
		line     string
		first    http.HandlerFunc
		arrivals int
	}{
		"compressed": {"GET /user", transportAnswer(403, packed.String(), "Content-Encoding", "gzip"), 2},
		"as a 200":   {"POST /graphql", transportAnswer(200, `{"errors":[{"type":"RATE_LIMITED","message":"API rate limit exceeded"}]}`), 2},
		"stalled":    {"GET /user", transportStall(transportAnswer(429, "{", "Retry-After", "2")), 2},
		"forbidden":  {"GET /user", transportAnswer(403, `{"message":"Resource not accessible by integration"}`), 1},
		"broken":     {"POST /repos", transportAnswer(500, "{}"), 1},
	} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, func(t *testing.T, w *world) {
				u := transportServe(w, c.first, transportOK)
				req := transportRequest(t, c.line, "", "Accept-Encoding", "gzip, br", "Ratebudget-Max-Wait", "5m")
				transportSend(t, w.declare(transportSpec("github", "100 requests/h")).Transport(u), req)
				is(t, "arrivals", len(u.seen()), c.arrivals)
			})
		})
	}
}

func TestTransportChargesNothingForAFreshCopy(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		b := w.declare(transportSpec("github", "100 requests/h"))
		rt := b.Transport(transportServe(w, transportOK, transportAnswer(304, "")))
		for range 3 {
			transportSend(t, rt, transportRequest(t, "GET /user", ""))
		}
		is(t, "requests", transportUsed(w, b, "requests"), 1)
	})
}

func TestTransportSettlesAStreamAndHearsItsThrottle(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		const text = "data: {\"choices\":[{\"delta\":{\"content\":\"hi\"}}]}\n\n"
		const usage = "data: {\"choices\":[],\"usage\":{\"prompt_tokens\":10,\"completion_tokens\":900}}\n\n"
		events := func(body string) http.HandlerFunc {
			return transportAnswer(200, body, "Content-Type", "text/event-stream")
		}
		u := transportServe(w, events(text+usage+"data: [DONE]\n\n"))
		fleet := w.fleet(2, transportSpec("openai", "100k tokens/h"))
		got := transportSend(t, fleet[0].Transport(u), transportRequest(t, transportChat, transportStream))
		is(t, "stream", got.body, text+"data: [DONE]\n\n")
		is(t, "usage asked for", strings.Contains(u.seen()[0].body, "include_usage"), true)
		is(t, "tokens", transportUsed(w, fleet[0], "tokens"), 910)

		for _, event := range []string{
			`data: {"error":{"code":429,"message":"Rate limit exceeded"}}`,
			"event: error\n" + `data: {"type":"error","error":{"type":"overloaded_error","message":"Overloaded"}}`,
			"event: error\n" + `data: {"type":"error","code":"rate_limit_exceeded","message":"Please try again in 3s."}`,
			`data: {"type":"response.failed","response":{"error":{"code":"rate_limit_exceeded","message":"Slow down"}}}`,
		} {
			u = transportServe(w, events(text+event+"\n\n"))
			got = transportSend(t, fleet[0].Transport(u), transportRequest(t, transportChat, transportStream))
			is(t, "stream", got.body, text+event+"\n\n")
			is(t, "arrivals", len(u.seen()), 1)
			time.Sleep(ms)
			_, err := fleet[1].TryAcquire(t.Context(), coordinator.Request{Model: "m"})
			is(t, "paused by "+event, errors.Is(err, coordinator.ErrPaused), true)
			_, err = fleet[0].Reset(t.Context())
			must(t, err)
		}
	})
}

func TestThrottlesInsideStreamsOpenTheBreaker(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		u := transportServe(w, transportAnswer(200, `data: {"error":{"code":429}}`+"\n\n", "Content-Type", "text/event-stream"))
		b := w.declare(transportSpec("openai", "100 requests/s"))
		for range 5 {
			transportSend(t, b.Transport(u), transportRequest(t, transportChat, transportStream))
			time.Sleep(ms)
		}
		w.refused(b, coordinator.Request{Model: "m"}, coordinator.ErrBreakerOpen)
	})
}

func TestTransportNeverResendsAnUnknownOutcomeUncharged(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		b := w.declare(limited("100 requests/h", "1 concurrent"))
		u := transportServe(w, transportOK, transportHangUp, transportOK, transportHangUp, transportOK)
		rt := b.Transport(u)
		transportSend(t, rt, transportRequest(t, "GET /", ""))
		if transportError(rt, transportRequest(t, "POST /", "pay", "Idempotency-Key", "once")) == nil {
			t.Error("a POST was sent again after its connection broke")
		}
		is(t, "arrivals", len(u.seen()), 2)
		transportSend(t, rt, transportRequest(t, "GET /", ""))
		transportSend(t, rt, transportRequest(t, "GET /", "")) // net/http sends this one twice
		is(t, "arrivals", len(u.seen()), 5)
		is(t, "requests", transportUsed(w, b, "requests"), 5)
	})
}

func TestTransportHoldsALeaseAsLongAsTheBody(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		b := w.declare(transportSpec("openai", "1 concurrent"))
		rt := b.Transport(transportServe(w, transportStall(transportAnswer(200, "data: {}\n\n", "Content-Type", "text/event-stream"))))
		for _, line := range []string{transportChat, "GET /v1/files"} {
			for _, abandoned := range []bool{false, true} {
				ctx, cancel := context.WithCancel(t.Context())
				resp, err := rt.RoundTrip(transportRequest(t, line, transportStream).WithContext(ctx))
				must(t, err)
				time.Sleep(20 * sec)
				_ = w.refused(b, one, coordinator.ErrLimited)
				if abandoned {
					cancel()
				} else {
					must(t, resp.Body.Close())
				}
				before := w.now()
				w.take(b, one).Cancel(t.Context())
				within(t, "the lease is back", w.now()-before, 0, 200*ms)
				cancel()
			}
		}
	})
}

func TestTransportPassesAnUpgrade(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		b := w.declare(limited("1 concurrent"))
		u := transportServe(w, func(out http.ResponseWriter, _ *http.Request) {
			conn, _, _ := http.NewResponseController(out).Hijack()
			_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n")
			_, _ = io.Copy(conn, conn)
		})
		resp, err := b.Transport(u).RoundTrip(transportRequest(t, "GET /", "", "Connection", "Upgrade", "Upgrade", "echo"))
		must(t, err)
		_, err = io.WriteString(resp.Body.(io.Writer), "ping")
		must(t, err)
		echo, _ := io.ReadAll(io.LimitReader(resp.Body, 4))
		is(t, "echo", string(echo), "ping")
		_ = w.refused(b, one, coordinator.ErrLimited)
		must(t, resp.Body.Close())
		w.take(b, one)
	})
}

func TestTransportStreamsALargeBodyOnce(t *testing.T) {
	large := strings.Repeat("0123456789abcdef", 1<<19) + "!"
	onRedis(t, func(t *testing.T, w *world) {
		b := w.declare(limited("100 requests/s"))
		for _, c := range []struct {
			body     string
			length   int64
			arrivals int
		}{{large, int64(len(large)), 1}, {large, -1, 1}, {large[1:], -1, 2}} {
			u := transportServe(w, transportAnswer(429, "{}", "Retry-After", "1"), transportOK)
			req := transportRequest(t, "POST /upload", c.body)
			req.ContentLength = c.length
			got := transportSend(t, b.Transport(u), req)
			is(t, "arrivals", len(u.seen()), c.arrivals)
			is(t, "the body is whole", u.seen()[c.arrivals-1].body == c.body, true)
			is(t, "the client may retry", got.Header.Get("X-Should-Retry"), "")
			time.Sleep(time.Minute)
		}
	})
}

func TestTransportBoundsTheBytesOfItsWaiters(t *testing.T) {
	onRedis(t, func(t *testing.T, w *world) {
		rt := w.declare(limited("100 requests/s")).Transport(transportServe(w, transportOK))
		rest, uploads := io.Pipe()
		var callers sync.WaitGroup
		for range 32 {
			req := transportRequest(t, "POST /", "")
			req.Body, req.ContentLength = io.NopCloser(rest), 8<<20-1
			callers.Go(func() { _ = transportError(rt, req) })
		}
		time.Sleep(ms)
		is(t, "refused", transportSend(t, rt, transportRequest(t, "POST /", "x")).Header.Get("Ratebudget-Refused"), "overloaded")
		must(t, uploads.Close())
		callers.Wait()
		is(t, "status", transportSend(t, rt, transportRequest(t, "POST /", "x")).StatusCode, 200)
	})
}

func TestTransportLetsAWaiterLeave(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		spec := limited("1 concurrent")
		spec.DeadLetters = true
		b, u := w.declare(spec), transportServe(w, transportOK)
		w.take(b, one)
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(sec, cancel)
		err := transportError(b.Transport(u), transportRequest(t, "GET /", "").WithContext(ctx))
		is(t, "cancelled", errors.Is(err, context.Canceled), true)
		is(t, "letters", letterCount(t, b), 0)

		ctx, cancel = context.WithTimeout(t.Context(), 5*sec)
		defer cancel()
		err = transportError(b.Transport(u), transportRequest(t, "GET /", "").WithContext(ctx))
		is(t, "out of time", errors.Is(err, context.DeadlineExceeded), true)
		is(t, "letters", letterCount(t, b), 1)
		is(t, "arrivals", len(u.seen()), 0)
	})
}

type transportFunc func(*http.Request) (*http.Response, error)

func (f transportFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestTransportKeepsCredentialsOutOfErrors(t *testing.T) {
	onRedis(t, func(t *testing.T, w *world) {
		rt := w.declare(limited("100 requests/s")).Transport(transportFunc(func(r *http.Request) (*http.Response, error) {
			return nil, &url.Error{Op: r.Header.Get("Authorization"), URL: r.URL.String(), Err: io.EOF}
		}))
		err := transportError(rt, transportRequest(t, "GET /?key=MARKER-1&x=MARKER-2", "", "Authorization", "Bearer MARKER-3"))
		if !errors.Is(err, io.EOF) || strings.Contains(err.Error(), "MARKER") {
			t.Errorf("got %v", err)
		}
	})
}

// The upstream is a function, so that this times Transport and Redis alone.
func BenchmarkTransport(b *testing.B) {
	c := coordinator.New(redis.NewClient(&redis.Options{Addr: redistest.Start(b).Addr}))
	defer func() { _ = c.Close() }()
	upstream := transportFunc(func(*http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(transportUsage))}, nil
	})
	for _, call := range []struct{ name, preset, line, body string }{
		{"get", "", "GET /", ""},
		{"post", "", "POST /", transportPrompt},
		{"github", "github", "GET /user", ""},
		{"openai", "openai", transportChat, transportPrompt},
		{"anthropic", "anthropic", "POST /v1/messages", transportPrompt},
		{"openai-1MB", "openai", transportChat, strings.Replace(transportPrompt, "hello", strings.Repeat("word ", 200_000), 1)},
	} {
		b.Run(call.name, func(b *testing.B) {
			spec := transportSpec(call.preset, "1000M requests/min")
			spec.Name = call.name
			budget, err := c.Declare(b.Context(), spec)
			if err != nil {
				b.Fatal(err)
			}
			rt := budget.Transport(upstream)
			b.ReportAllocs()
			b.SetParallelism(32)
			b.RunParallel(func(pb *testing.PB) {
				req, body := transportRequest(b, call.line, call.body, "Authorization", "Bearer sk-test"), new(strings.Reader)
				for req.Body = io.NopCloser(body); pb.Next(); {
					if body.Reset(call.body); call.body == "" {
						req.Body = nil
					}
					resp, err := rt.RoundTrip(req)
					if err != nil || resp.StatusCode != http.StatusOK {
						b.Error(resp, err)
						return
					}
					_, _ = io.Copy(io.Discard, resp.Body)
					_ = resp.Body.Close()
				}
			})
		})
	}
}
