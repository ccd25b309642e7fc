package fleet_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ratebudget/ratebudget/coordinator"
	"github.com/ratebudget/ratebudget/test/internal/rig"
	"github.com/ratebudget/ratebudget/test/internal/upstream"
)

func TestCallsInFlightHoldTheirTokensAndRefundsLetOthersIn(t *testing.T) {
	t.Parallel()
	answer := make(chan struct{})
	api := upstream.Start(t, upstream.Config{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-answer:
			_, _ = io.WriteString(w, `{"usage":{"prompt_tokens":5,"completion_tokens":5,"total_tokens":10}}`)
		case <-r.Context().Done():
		}
	})})
	s := newSite(t, rig.Budget{Preset: "openai", URL: api.URL, Limits: []string{"1000 tokens/min rolling"}})
	load := burst(t, 50, prompt("gpt", 175).To(s.Fleet(3).URLs(chatPath)...))
	awaitArrivals(t, api, 5)
	s.awaitLine(45)
	exactly(t, "calls of nearly 200 tokens in flight", len(api.Log()), 5)

	close(answer)
	results := load.Wait()
	noneFailed(t, results)
	within(t, "longest wait, with a window of a minute", results.Percentile(100), 0, 30*time.Second)
}

// cachedPrompt has a thousand tokens, of which cachedUsage reads 80% from the cache.
func cachedPrompt(header ...string) rig.Request {
	const body = `{"model":"large","max_tokens":16,"messages":[{"role":"user","content":[` +
		`{"type":"text","text":%q,"cache_control":{"type":"ephemeral"}},{"type":"text","text":%q}]}]}`
	return rig.Request{Body: fmt.Sprintf(body, strings.Repeat("old ", 800), strings.Repeat("new ", 200)), Header: headers(header...)}
}

func cachedUsage(upstream.Arrival) upstream.Usage {
	return upstream.Usage{Input: 1000, Cached: 800, Output: 16}
}

// cachingProviders differ in whether cache reads count.
var cachingProviders = []struct {
	preset, path string
	unit         upstream.Unit
}{
	{"anthropic", messagesPath, upstream.UncachedInputTokens},
	{"openai", chatPath, upstream.InputTokens},
}

func TestCachedPromptsCostWhatTheProviderCharges(t *testing.T) {
	t.Parallel()
	for _, p := range cachingProviders {
		t.Run(p.preset, func(t *testing.T) {
			api := upstream.Start(t, upstream.Config{Usage: cachedUsage, Quotas: []upstream.Quota{{Unit: p.unit, Limit: 20_000, Period: time.Hour}}})
			fleet := newSite(t, rig.Budget{Preset: p.preset, URL: api.URL, Limits: []string{"20k input_tokens/h"}}).Fleet(2)
			untilRefused(t, cachedPrompt().To(fleet.URLs(p.path)...))
			within(t, "tokens used", api.Log().Total(p.unit), 18_000, 20_000)
			exactly(t, "calls that the upstream refused", len(api.Log().Rejected()), 0)
		})
	}
}

func TestRefusedCallsTakeNothingFromOtherLimits(t *testing.T) {
	t.Parallel()
	api := upstream.Start(t, upstream.Config{})
	urls := newSite(t, rig.Budget{URL: api.URL, Limits: []string{"20 requests/h", "1000 tokens/h"}}).Fleet(2).URLs("/api/")
	must(t, priced("greedy", 900).Send(t.Context(), urls[0]))
	refusal(t, priced("greedy", 1001).Send(t.Context(), urls[0]), coordinator.ErrTooLarge)
	for _, r := range (rig.Load{Callers: 4, Each: 250, Call: priced("greedy", 200).To(urls...)}).Start(t).Wait() {
		refusal(t, r.Err, coordinator.ErrLimited)
	}
	exactly(t, "calls left for another workflow", untilRefused(t, priced("modest", 1).To(urls...)), 19)
	exactly(t, "arrivals", len(api.Log()), 20)
}

func TestALostReplyFromRedisCountsOnce(t *testing.T) {
	t.Parallel()
	var relay atomic.Pointer[rig.Relay]
	api := upstream.Start(t, upstream.Config{
		Usage: func(upstream.Arrival) upstream.Usage { return upstream.Usage{Input: 20, Output: 80} },
		Script: func(int, upstream.Arrival) *upstream.Reply {
			relay.Load().DropReplies(1, "refund") // the call that settles and releases
			return nil
		},
	})
	s := newRelayedSite(t, rig.Budget{Preset: "openai", URL: api.URL, Limits: []string{"1000 tokens/h", "1 concurrent"}})
	relay.Store(s.relay)
	url := s.Serve().URL + chatPath

	// Each call reserves nearly 200 tokens and uses 100, so the tenth does not fit.
	served := untilRefused(t, func(ctx context.Context, n int) error {
		rig.Eventually(t, "the last call's two replies to be lost", func() bool { return s.relay.Dropped() >= 2*n })
		s.relay.DropReplies(1, "cost")
		return prompt("gpt", 175).Send(ctx, url)
	})
	exactly(t, "calls served", served, 9)
	exactly(t, "tokens used", api.Log().Total(upstream.Tokens), 900)
}
