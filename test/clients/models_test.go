package clients

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/ratebudget/ratebudget/test/internal/rig"
	"github.com/ratebudget/ratebudget/test/internal/upstream"
)

// maxTokens is what every call allows itself, in call.mjs too.
const maxTokens = 100

type sdk struct {
	name, preset string
	dialect      upstream.Dialect
	connect      starter
}

func (s sdk) start(t *testing.T, config upstream.Config, limits ...string) worker {
	config.Dialect = s.dialect
	return s.connect(t, s.preset, upstream.Start(t, config), limits...)
}

func eachSDK(t *testing.T, test func(*testing.T, sdk)) {
	t.Parallel()
	for _, s := range []sdk{
		{"node openai chat", "openai", upstream.OpenAI, node("chat", "/v1")},
		{"node openai responses", "openai", upstream.OpenAI, node("responses", "/v1")},
		{"node anthropic", "anthropic", upstream.Anthropic, node("messages", "")},
		{"go openai", "openai", upstream.OpenAI, inProcess(goChat)},
		{"go anthropic", "anthropic", upstream.Anthropic, inProcess(goMessages)},
	} {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			test(t, s)
		})
	}
}

// throttle is a 429 that asks for a short wait, so that the tests are short.
func throttle() *upstream.Reply {
	return &upstream.Reply{
		Status: http.StatusTooManyRequests,
		Header: http.Header{"Retry-After-Ms": {"50"}},
		Body:   `{"type":"error","error":{"type":"rate_limit_error","message":"Rate limit reached."}}`,
	}
}

func TestCallsSucceedThroughA429(t *testing.T) {
	eachSDK(t, func(t *testing.T, s sdk) {
		w := s.start(t, upstream.Config{Script: func(n int, _ upstream.Arrival) *upstream.Reply {
			if n%2 == 0 {
				return throttle()
			}
			return nil
		}}, requests)
		w.mustSay(upstream.Text, false)
		w.mustSay(upstream.Text, true)

		log := w.Log()
		if len(log) != 4 {
			t.Fatalf("%d arrivals, want two for each call", len(log))
		}
		for i := 0; i < len(log); i += 2 {
			refused, retry := log[i], log[i+1]
			if gap := retry.Time.Sub(refused.Time); gap < 50*time.Millisecond {
				t.Errorf("the retry came after %v, before the reset", gap)
			}
			if retry.Checksum != refused.Checksum || retry.Key != apiKey {
				t.Errorf("the retry differs from the call: %+v, then %+v", refused, retry)
			}
			if n := retry.Header.Get("X-Stainless-Retry-Count"); n != "0" {
				t.Errorf("the SDK saw the 429: its retry count is %q", n)
			}
			for name := range retry.Header {
				if strings.HasPrefix(name, "Ratebudget-") {
					t.Errorf("%s reached the upstream", name)
				}
			}
		}
	})
}

func TestRefusalRaisesTheSDKsRateLimitError(t *testing.T) {
	eachSDK(t, func(t *testing.T, s sdk) {
		w := s.start(t, upstream.Config{}, "1 requests/day")
		w.mustSay(upstream.Text, false)
		for _, stream := range []bool{false, true} {
			if got := w.call(stream); !got.RateLimited {
				t.Errorf("%s call: %+v, want a rate-limit error", mode(stream), got)
			}
		}
		if n := len(w.Log()); n != 1 {
			t.Errorf("%d arrivals under a limit of 1", n)
		}
	})
}

func TestSDKRetriesDoNotMultiplyOurs(t *testing.T) {
	const maxAttempts = 5 // the default, and the bound in docs/sdks.md
	eachSDK(t, func(t *testing.T, s sdk) {
		always := func(int, upstream.Arrival) *upstream.Reply { return throttle() }
		w := s.start(t, upstream.Config{Script: always}, requests)
		if got := w.call(false); !got.RateLimited {
			t.Errorf("got %+v, want a rate-limit error", got)
		}
		arrivals := len(w.Log())
		if arrivals < 2 || arrivals > maxAttempts {
			t.Errorf("%d arrivals, want 2 to %d", arrivals, maxAttempts)
		}
		if charged := w.used(requests); charged != arrivals {
			t.Errorf("%d requests charged for %d arrivals", charged, arrivals)
		}
	})
}

func TestStreamedAndPlainCallsCostTheSame(t *testing.T) {
	eachSDK(t, func(t *testing.T, s sdk) {
		usage := func(upstream.Arrival) upstream.Usage { return upstream.Usage{Input: 40, Output: 7} }
		w := s.start(t, upstream.Config{Usage: usage}, tokens)
		// The stream goes first, while the estimate is still far from the truth.
		for _, stream := range []bool{true, false} {
			w.mustSay(upstream.Text, stream)
			want := w.Log().Total(upstream.Tokens)
			rig.Eventually(t, "the "+mode(stream)+" call to cost its 47 tokens", func() bool { return w.used(tokens) == want })
		}
	})
}

func TestCutStreamRaisesAndKeepsItsCharge(t *testing.T) {
	eachSDK(t, func(t *testing.T, s sdk) {
		whole := upstream.Start(t, upstream.Config{ChunkDelay: 10 * time.Millisecond})
		cut := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			whole.ServeHTTP(&cutter{ResponseWriter: w}, r)
		})
		w := s.start(t, upstream.Config{Handler: cut}, tokens, open)
		if got := w.call(true); got.Error == "" || got.RateLimited || got.Text == "" {
			t.Errorf("got %+v, want some text and then a broken connection", got)
		}
		rig.Eventually(t, "the call to be settled", func() bool { return w.used(open) == 0 })
		if charged := w.used(tokens); charged < maxTokens {
			t.Errorf("%d tokens charged, want the estimate of more than %d", charged, maxTokens)
		}
		if n := len(w.Log()); n != 1 {
			t.Errorf("%d arrivals: a call that had begun was sent again", n)
		}
	})
}

// cutter drops the connection in place of a stream's last word.
type cutter struct{ http.ResponseWriter }

func (c *cutter) Write(event []byte) (int, error) {
	if strings.Contains(string(event), "budget.") {
		panic(http.ErrAbortHandler)
	}
	return c.ResponseWriter.Write(event)
}

func (c *cutter) Unwrap() http.ResponseWriter { return c.ResponseWriter }
