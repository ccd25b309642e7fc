package decision

import (
	"math"
	"net/http"
	"strings"
	"testing"
	"time"
)

const (
	none = -1 // the server gave no time
	ms   = time.Millisecond
	sec  = time.Second
)

var now = time.Unix(1798761600, 0).UTC() // Fri, 01 Jan 2027 00:00:00 GMT

func read(tb testing.TB, text string) Response {
	tb.Helper()
	r, err := Read(strings.NewReader(text))
	if err != nil {
		tb.Fatal(err)
	}
	return r
}

func decide(tb testing.TB, text string) Decision {
	tb.Helper()
	return Decide(read(tb, text), Policy{}, Call{Now: now, Attempt: 1, Random: 0.5})
}

// checkPromises checks what holds for every decision.
func checkPromises(tb testing.TB, d Decision, room time.Duration) {
	tb.Helper()
	switch {
	case d.Action == Wait && (d.Delay <= 0 || d.Delay < d.RetryAfter || d.Delay > room),
		d.Source == sourceDefault && d.Delay < d.MinBackoff,
		d.Action != Wait && (d.Delay != d.RetryAfter || !d.RetryAt.IsZero() || d.JitterApplied()),
		d.JitterApplied() && (d.Delay-d.RetryAfter < d.JitterLow || d.Delay-d.RetryAfter > d.JitterHigh),
		d.Throttled() != (d.Cause != ""),
		d.RetryAfter < 0 || d.Pause < 0 || d.Scope == ScopeCall && d.Pause != 0,
		d.Scope != ScopeCall && d.Pause < d.RetryAfter && d.Clamp == "":
		tb.Errorf("with %s to wait: %#v", room, d)
	}
}

func TestEveryWayToGiveATime(t *testing.T) {
	const spent = "X-RateLimit-Remaining: 0\n"
	for _, tt := range []struct {
		text, source string
		wait, pause  time.Duration
	}{
		{"Retry-After: 5", "Retry-After", 5 * sec, 5 * sec},
		{"Retry-After: 97200", "Retry-After", 27 * time.Hour, 27 * time.Hour},
		{"Retry-After: 999999999", "Retry-After", 999999999 * sec, 87600 * time.Hour},
		{"Retry-After: " + strings.Repeat("9", 400), "Retry-After", 9223372036 * sec, 87600 * time.Hour},
		{"Retry-After: 2.0", "Retry-After", 2 * sec, 2 * sec},
		{"Retry-After: 1m30s", "Retry-After", 90 * sec, 90 * sec},
		{"Retry-After: 7, 9", "Retry-After", 9 * sec, 9 * sec},
		{"Retry-After: Fri Jan  1 00:00:25 2027", "Retry-After", 25 * sec, 26 * sec},
		{"Retry-After: Fri, 01 Jan 2027 00:00:25 GMT\nRetry-After: 3", "Retry-After", 3 * sec, 3 * sec},
		{"Retry-After: 3, Fri, 01 Jan 2027 00:00:25 GMT", "Retry-After", 3 * sec, 3 * sec},
		{"Retry-After: 1798761630000", "Retry-After", 30 * sec, 30 * sec},
		{"Retry-After: NaN\nretry-after-ms: Inf", "default", 0, 0},
		{"x-ms-retry-after-ms: 250\nRetry-After: 1", "X-Ms-Retry-After-Ms", 250 * ms, 250 * ms},
		{"X-RateLimit-Reset: 1798761605", "X-RateLimit-Reset", 5 * sec, 6 * sec},
		{spent + "X-RateLimit-Reset: 1798761600", "X-RateLimit-Reset", 0, sec},
		{spent + "X-RateLimit-Reset: 1798761602500000", "X-RateLimit-Reset", 2500 * ms, 2500 * ms},
		{spent + "X-RateLimit-Reset: Fri, 01 Jan 2027 00:00:09 GMT", "X-RateLimit-Reset", 9 * sec, 10 * sec},
		{spent + "X-RateLimit-Reset: 1798761640.5\nX-RateLimit-Reset-After: 4.5", "X-RateLimit-Reset-After", 4500 * ms, 4500 * ms},
		{spent + "X-RateLimit-Reset: 9\nX-RateLimit-Scope: shared", "default", 0, 0},
		{"RateLimit-Remaining: 0\nRateLimit-Reset: 4\nX-RateLimit-Remaining: 9\nX-RateLimit-Reset: 900", "RateLimit-Reset", 4 * sec, 5 * sec},
		{"RateLimit: \"a\";r=0;t=3;pk=:YQ==:\nRateLimit: b;r=0;t=8", "RateLimit", 8 * sec, 9 * sec},
		{"x-ratelimit-remaining-tokens: 0\nx-rate-limit-reset-tokens: 12", "X-Rate-Limit-Reset-Tokens", 12 * sec, 13 * sec},
		{"x-ratelimit-remaining-project-tokens: 0\nx-ratelimit-reset-project-tokens: 3s", "X-RateLimit-Reset-Project-Tokens", 3 * sec, 3 * sec},
		{"x-rate-limit-remaining: 9\nx-rate-limit-reset: 1798761660\nx-user-limit-24hour-remaining: 0\nx-user-limit-24hour-reset: 1798765200", "X-User-Limit-24hour-Reset", time.Hour, time.Hour + sec},
		{"ratelimit-remaining: 600\nratelimit-reset: 5\nzendesk-ratelimit-tickets-index: total=100; remaining=0; resets=41", "Zendesk-RateLimit-Tickets-Index", 41 * sec, 42 * sec},
		{"anthropic-ratelimit-unified-5h-status: rejected\nanthropic-ratelimit-unified-5h-reset: 1798761630\nanthropic-ratelimit-unified-overage-status: rejected\nanthropic-ratelimit-unified-overage-reset: 1799761630", "Anthropic-RateLimit-Unified-5h-Reset", 30 * sec, 31 * sec},
		{"HTTP/2 429\n\n" + `{"error":{"message":"Please try again in 20ms. Visit us."}}`, "body", 20 * ms, 20 * ms},
		{"HTTP/2 429\n\n" + `{"error":{"message":"Please retry after 86400 seconds."}}`, "body", 24 * time.Hour, 24 * time.Hour},
		{"HTTP/2 429\n\n" + `{"error":{"message":"Try again in 1 day 3 hours and 2 minutes."}}`, "body", 1622 * time.Minute, 1622 * time.Minute},
		{"HTTP/2 429\n\n" + `{"error":{"message":"Your quota will reset after 26h59m1.5s."}}`, "body", 97141500 * ms, 97141500 * ms},
		{"HTTP/2 429\n\n" + `{"error":{"details":[{"retryDelay":"36s"}],"message":"Please retry in 36.43s."}}`, "body", 36 * sec, 37 * sec},
		{"HTTP/2 429\n\n" + `{"error":{"type":"usage_limit_reached","resets_in_seconds":97200}}`, "body", 27 * time.Hour, 27 * time.Hour},
		{"HTTP/2 429\n\n" + `{"ok":false,"parameters":{"retry_after":35}}`, "body", 35 * sec, 35 * sec},
		{"HTTP/2 429\n\n" + `{"retryAfterMs":1500}`, "body", 1500 * ms, 1500 * ms},
		{"HTTP/2 429\n\n" + `{"error":{"message":"Over. Retry after 2027-01-01T00:15:00.724Z"}}`, "body", 900724 * ms, 900724 * ms},
		{"HTTP/2 429\n\n" + `{"detail":"Too many, retry after 2027-01-01 00:00:40 UTC: see the manual"}`, "body", 40 * sec, 41 * sec},
		{"HTTP/2 429\n\n" + `{"message":"Blocked until 2027-01-01T08:00:30+08:00."}`, "body", 30 * sec, 31 * sec},
		{"HTTP/2 429\n\n" + `{"message":"It will reset at 2027-01-01 11:32:10"}`, "default", 0, 0},
		{"HTTP/2 400\n\n" + `{"error_name":"throttle_violation","error_message":"more available in 82235 seconds"}`, "body", 82235 * sec, 82235 * sec},
		{"HTTP/2 200\n\n" + `{"json":{"errors":[["RATELIMIT","Take a break for 9 minutes."]]}}`, "body", 9 * time.Minute, 9 * time.Minute},
		{"HTTP/2 200\n\n" + `{"errors":[{"extensions":{"code":"COMPLEXITY_BUDGET_EXHAUSTED","retry_in_seconds":34}}]}`, "body", 34 * sec, 34 * sec},
		{"HTTP/2 429\n\n" + `{"status":{"error_message":"Retry after 45 seconds"}}`, "body", 45 * sec, 45 * sec},
		{"HTTP/2 429\n\nTry again in 2s. Your trial resets on 2027-03-01T00:00:00Z.", "body", 2 * sec, 2 * sec},
		{"HTTP/2 429\n\nYour trial is valid until 2027-03-01T00:00:00Z.", "default", 0, 0},
		{"HTTP/2 429\n\nSlow down. Retry in 4 secs", "body", 4 * sec, 4 * sec},
		{"HTTP/2 429\n\n" + `{"error":{"message":"Try again in 9s.","param":"cut sh`, "body", 9 * sec, 9 * sec},

		// A reset that means "full again".
		{"x-ratelimit-limit-requests: 500\nx-ratelimit-remaining-requests: 0\nx-ratelimit-reset-requests: 2s", "X-RateLimit-Reset-Requests", 2 * sec, 2 * sec},
		{"x-ratelimit-limit-requests: 200\nx-ratelimit-remaining-requests: 0\nx-ratelimit-reset-requests: 24h0m0s", "X-RateLimit-Reset-Requests", 24 * time.Hour, 432 * sec},
		{"x-ratelimit-limit-tokens: 30000\nx-ratelimit-remaining-tokens: 0\nx-ratelimit-reset-tokens: 59.5s", "X-RateLimit-Reset-Tokens", 59500 * ms, 5950 * ms},
	} {
		d := decide(t, tt.text)
		if d.Source != tt.source || d.RetryAfter != tt.wait || d.Pause != tt.pause {
			t.Errorf("%q: %s from %s, pause %s; want %s from %s, pause %s", tt.text, d.RetryAfter, d.Source, d.Pause, tt.wait, tt.source, tt.pause)
		}
		checkPromises(t, d, time.Minute)
	}
}

func TestCauseAndScope(t *testing.T) {
	const stream = "HTTP/2 200\ncontent-type: text/event-stream; charset=utf-8\n\n"
	for _, tt := range []struct {
		text  string
		cause Cause
		scope Scope
	}{
		{"", RateLimited, ScopeBudget},
		{"HTTP/2 429\n\n" + `{"statusCode":429,"message":"Rate limit exceeded"}`, RateLimited, ScopeBudget},
		{"HTTP/2 429\n\n" + `{"error":{"type":"rate_limit_error"}}`, RateLimited, ScopeModel},
		{"x-ratelimit-remaining-requests: 3", RateLimited, ScopeModel},
		{"anthropic-ratelimit-unified-status: rejected", RateLimited, ScopeKey},
		{"HTTP/2 529", Overloaded, ScopeModel},
		{"HTTP/2 503\nretry-after: 3", Overloaded, ScopeBudget},
		{"HTTP/2 503\n\n" + `{"error":{"code":503,"message":"The model is overloaded.","status":"UNAVAILABLE"}}`, Overloaded, ScopeModel},
		{"HTTP/2 429\n\n" + `{"error":{"code":"project_spend_limit_exceeded"}}`, Billing, ScopeKey},
		{"HTTP/2 400\n\n" + `{"error":{"type":"invalid_request_error","message":"Your credit balance is too low."}}`, Billing, ScopeKey},
		{"HTTP/2 402\n\n" + `{"error":{"message":"Insufficient Balance","code":"invalid_request_error"}}`, Billing, ScopeKey},
		{"HTTP/2 200\n\n" + `{"error":{"code":402,"message":"Add funds"}}`, Billing, ScopeKey},
		{"HTTP/2 429\n\n" + `{"message":"Tokens per day limit exceeded","code":"token_quota_exceeded"}`, Exhausted, ScopeModel},
		{"HTTP/2 429\nretry-after: 900\n\n" + `{"message":"Tokens per day limit exceeded","code":"token_quota_exceeded"}`, RateLimited, ScopeModel},
		{"HTTP/2 429\n\n" + `{"message":"You get 5 per minute and 100 per day"}`, RateLimited, ScopeBudget},
		{"HTTP/2 429\n\n" + `{"error":{"message":"Limit 0, Used 0, Requested 1.","code":"rate_limit_exceeded"}}`, Exhausted, ScopeModel},
		{"HTTP/2 429\n\n" + `{"error":{"message":"limit: 0.5 a second"}}`, RateLimited, ScopeBudget},
		{"HTTP/2 429\n\n" + `{"error":{"message":"Limit 30,000, Requested 36,278"}}`, TooLarge, ScopeCall},
		{"HTTP/2 429\n\n" + `{"error":{"message":"Limit 30,000, Used 29,000, Requested 6,278"}}`, RateLimited, ScopeBudget},
		{"HTTP/2 403\nx-ratelimit-remaining: 0\nx-ratelimit-resource: core", RateLimited, ScopeModel},
		{"HTTP/2 403\nx-ratelimit-resource: core\n\n" + `{"message":"You have exceeded a secondary rate limit."}`, RateLimited, ScopeKey},
		{"HTTP/2 200\n\n" + `{"data":{"a":null},"errors":[{"type":"RATE_LIMIT"}]}`, RateLimited, ScopeBudget},
		{"HTTP/2 200\n\n" + `{"errors":[{"message":"Throttled"}]}`, RateLimited, ScopeBudget},
		{"HTTP/2 200\n\n" + `{"errors":[{"message":"Throttled"}],"extensions":{"cost":{"requestedQueryCost":1200,"throttleStatus":{"maximumAvailable":1000}}}}`, TooLarge, ScopeCall},
		{"Stripe-Rate-Limited-Reason: global-concurrency", RateLimited, ScopeKey},
		{"Stripe-Rate-Limited-Reason: endpoint-rate", RateLimited, ScopeModel},
		{"Stripe-Rate-Limited-Reason: resource-specific", RateLimited, ScopeCall},
		{"HTTP/2 429\n\n" + `{"error":{"code":"lock_timeout"}}`, Locked, ScopeCall},
		{"RateLimit-Reason: jira-per-issue-on-write\nRetry-After: 2", Locked, ScopeCall},
		{"HTTP/2 429\n\n" + `{"retry_after":1,"global":true}`, RateLimited, ScopeKey},
		{"HTTP/2 403\n\n<Error><Code>RequestThrottled</Code></Error>", RateLimited, ScopeBudget},
		{"HTTP/2 503\n\n<Response><Errors><Error><Code>RequestLimitExceeded</Code></Error></Errors></Response>", RateLimited, ScopeBudget},
		{"HTTP/2 400\nx-amzn-errortype: TooManyRequestsException:http://example.com/a/", RateLimited, ScopeBudget},
		{"HTTP/2 200\n\n" + `{"choices":[{"text":"` + strings.Repeat("x", 9000) + `","error":{"code":429}}]}`, RateLimited, ScopeModel},
		{"HTTP/2 429\n\n" + `{"error":{"message":"Your credits are depleted.","status":"RESOURCE_EXHAUSTED"}}`, Billing, ScopeKey},
		{"HTTP/2 429\n\n" + `{"error":{"message":"Past its monthly spending cap.","status":"RESOURCE_EXHAUSTED"}}`, Billing, ScopeKey},
		{"HTTP/2 403\n\n" + `{"error":{"message":"Key limit exceeded. Manage it using https://openrouter.ai/keys","code":403}}`, Billing, ScopeKey},
		{"HTTP/2 403\n\n" + `{"error":{"errors":[{"reason":"quotaExceeded","message":"You have exceeded your quota"}]}}`, Exhausted, ScopeKey},
		{"HTTP/2 403\n\n" + `{"error":{"errors":[{"reason":"quotaExceeded","message":"Too many concurrent calls"}]}}`, RateLimited, ScopeBudget},
		{"HTTP/2 403\n\n" + `{"error":{"errors":[{"reason":"quotaExceeded","message":"The storage quota is full"}]}}`, Exhausted, ScopeCall},
		{"HTTP/2 429\n\n" + `{"message":"Limited to 1000 calls / month"}`, Exhausted, ScopeKey},
		{"HTTP/2 429\n\n" + `{"message":"Limited to 10 calls / minute and 1000 / month"}`, RateLimited, ScopeBudget},
		{"HTTP/2 429\n\n" + `{"message":"Reached the TPD rate limit"}`, Exhausted, ScopeKey},
		{"HTTP/2 429\n\n" + `{"message":"Usage limit reached for 5 hours"}`, Exhausted, ScopeKey},
		{"HTTP/2 400\n\n" + `{"error":{"message":"(#4) Application request limit reached"}}`, RateLimited, ScopeBudget},
		{"HTTP/2 429\n\nToo many requests to /range/1/day/2027", RateLimited, ScopeBudget},
		{"HTTP/2 429\nretry-after: 2\n\nLimits rise with your monthly spending", RateLimited, ScopeBudget},
		{"HTTP/2 509", RateLimited, ScopeBudget},
		{stream + `data: {"type":"error","code":"rate_limit_exceeded"}`, RateLimited, ScopeModel},
		{stream + "event: error\r\ndata: {\"code\":\r\ndata: \"slow_down\"}\r\n\r\n", RateLimited, ScopeModel},
		{stream + ": busy\n\n" + `data: {"id":"1","error":{"code":429},"choices":[{"finish_reason":"error"}]}`, RateLimited, ScopeModel},
		{stream + `data: {"throttlingException":{"message":"Too many tokens"}}`, RateLimited, ScopeModel},
		{stream + `data: {"error":{"type":"insufficient_quota"}}`, Billing, ScopeKey},
	} {
		if d := decide(t, tt.text); d.Cause != tt.cause || d.Scope != tt.scope {
			t.Errorf("%q: %q for %s, want %q for %s", tt.text, d.Cause, d.Scope, tt.cause, tt.scope)
		}
	}
}

func TestLookalikesProceed(t *testing.T) {
	for _, text := range []string{
		"HTTP/2 301\nretry-after: 5",
		"HTTP/2 522\nretry-after: 120",
		"HTTP/2 404\nx-ratelimit-remaining: 0\nx-ratelimit-reset: 30",
		"HTTP/2 413\n\n" + `{"error":{"type":"request_too_large"}}`,
		"HTTP/2 498\n\n" + `{"error":{"message":"Invalid token"}}`,
		"HTTP/2 404\n\n" + `{"message":"Cannot GET /rate_limit"}`,
		"HTTP/2 400\n\n" + `{"error":{"message":"Unknown model 'too many requests, try again in 5s'"}}`,
		"HTTP/2 422\n\n" + `{"detail":[{"type":"missing","input":{"code":"insufficient_quota"}}]}`,
		"HTTP/2 402\n\n" + `{"error":{"type":"card_error","message":"The card has an insufficient balance"}}`,
		"HTTP/2 400\n\n" + `{"error":{"message":"Metadata key limit exceeded, and the monthly spending limit is negative"}}`,
		"HTTP/2 400\n\n" + `{"message":"Friend request limit reached"}`,
		"HTTP/2 200\n\n" + `{"json":{"errors":["insufficient_quota"]}}`,
		"HTTP/2 403\n\n" + `{"message":"Personal access tokens are not allowed"}`,
		"HTTP/2 200\n\n" + `{"id":"run_1","status":"failed","error":{"code":"rate_limit_exceeded"}}`,
		"HTTP/2 200\n\n" + `{"data":{"made":{"id":1},"other":null},"errors":[{"type":"RATE_LIMITED"}]}`,
		"HTTP/2 200\n\n" + `{"responses":[{"status":429,"body":{"error":{"code":"TooManyRequests"}}}]}`,
		"HTTP/2 200\n\n" + `[{"error":{"code":429}}]`,
		"HTTP/2 200\n\n" + `{"content":[{"type":"tool_use","input":{"error":{"code":429}}}]}`,
		"HTTP/2 200\n\n" + `{"errors":[{"type":"NOT_FOUND"}]}`,
		"HTTP/2 200\ncontent-type: text/plain\n\n" + `{"error":{"code":429}}`,
		"HTTP/2 200\ncontent-type: application/vnd.github.raw+json\n\n" + `{"error":{"code":429}}`,
		"HTTP/2 200\ncontent-type: text/event-stream\n\n" + `data: {"delta":{"text":"error"},"code":"rate_limit_exceeded"}`,
	} {
		if d := decide(t, text); d.Action != Proceed {
			t.Errorf("%q: %s", text, d.Reason)
		}
	}
}

func TestDelayStaysWithinItsBounds(t *testing.T) {
	const secondary = "HTTP/2 403\n\n" + `{"message":"secondary rate limit"}`
	for _, tt := range []struct {
		name, text string
		policy     Policy
		call       Call
		low, high  time.Duration // of the delay; zero for Escalate
		clamped    bool
	}{
		{name: "jitter only adds", text: "Retry-After: 5", low: 5 * sec, high: 6 * sec},
		{name: "first backoff", low: 100 * ms, high: sec},
		{name: "zero is no tight loop", text: "Retry-After: 0", low: 100 * ms, high: sec},
		{name: "backoff doubles", call: Call{Attempt: 4}, low: 800 * ms, high: 8 * sec},
		{name: "backoff has a ceiling", policy: Policy{MaxAttempts: math.MaxInt, MaxBackoff: 10 * sec}, call: Call{Attempt: 1 << 30}, low: sec, high: 10 * sec},
		{name: "listed status", text: "HTTP/1.1 503", policy: Policy{ThrottleStatuses: []int{503}}, low: 100 * ms, high: sec},
		{name: "max_wait caps jitter", text: "Retry-After: 58", low: 58 * sec, high: 60 * sec, clamped: true},
		{name: "max_wait caps rounding", text: "X-RateLimit-Reset: 60", low: 60 * sec, high: 60 * sec, clamped: true},
		{name: "provider's floor", text: secondary, low: 60 * sec, high: 60 * sec, clamped: true},
		{name: "provider's floor does not fit", text: secondary, policy: Policy{MaxWait: 59 * sec}},
		{name: "earlier waits count", text: "Retry-After: 5", call: Call{Waited: 56 * sec}},
		{name: "nothing left", call: Call{Waited: time.Minute}},
		{name: "deadline", text: "Retry-After: 5", call: Call{Deadline: now.Add(4 * sec)}},
		{name: "deadline gone", call: Call{Deadline: now.Add(-sec)}},
		{name: "last attempt", text: "Retry-After: 5", call: Call{Attempt: 5}},
		{name: "told not to retry", text: "Retry-After: 5\nStripe-Should-Retry: false"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			for random, want := range map[float64]time.Duration{0: tt.low, math.Nextafter(1, 0): tt.high} {
				tt.call.Now, tt.call.Random = now, random
				d := Decide(read(t, tt.text), tt.policy, tt.call)
				if want == 0 && d.Action != Escalate || want > 0 && (d.Action != Wait || d.Delay != want) {
					t.Errorf("random %v: %s for %s, want %s", random, d.Action, d.Delay, want)
				}
				if (d.Clamp != "") != tt.clamped || !strings.Contains(d.Reason, d.Clamp) {
					t.Errorf("clamp %q, reason %q", d.Clamp, d.Reason)
				}
			}
		})
	}
}

func TestEscalationStillPausesTheFleet(t *testing.T) {
	d := decide(t, "Retry-After: 120")
	const want = `{"action":"ESCALATE","should_retry":false,"retry_after_seconds":120,"retry_after_source":"Retry-After",` +
		`"delay_seconds":120,"backoff_ms":120000,"jitter_applied":false,"jitter_range_ms":[0,0],"retry_at_iso8601":null,` +
		`"feasible":false,"scope":"budget","reason":"Rate limited (HTTP 429): a wait of 2m0s passes max_wait.",` +
		`"user_message":"The service's rate limit was reached; try again in 2m0s."}`
	if got := string(marshal(t, d)); got != want || d.Pause != 120*sec {
		t.Errorf("pause %s, JSON\n%s, want\n%s", d.Pause, got, want)
	}
}

func TestDecisionsNeverQuoteTheResponse(t *testing.T) {
	const secret = "sk-hunter2"
	for _, s := range corpus(t) {
		r := s.response()
		r.Body = []byte(strings.ReplaceAll(s.Body, `"message":"`, `"reason":"`+secret+`","message":"`+secret+" "))
		r.Header.Add("Retry-After", secret)
		r.Header.Add("RateLimit", `"`+secret+`";r=0;t=1`)
		if out := marshal(t, Decide(r, Policy{}, Call{Now: now})); strings.Contains(string(out), "hunter") {
			t.Errorf("%s: %s", s.ID, out)
		}
	}
}

func TestOnlyTheStartOfABodyCounts(t *testing.T) {
	const marker = `"error":{"code":"insufficient_quota"}`
	padding := `"pad":"` + strings.Repeat("x", MaxBody) + `"`
	for body, want := range map[string]Cause{"{" + marker + "," + padding + "}": Billing, "{" + padding + "," + marker + "}": RateLimited} {
		if d := Decide(Response{Status: 429, Body: []byte(body)}, Policy{}, Call{Now: now}); d.Cause != want {
			t.Errorf("%.20s: %s, want %s", body, d.Cause, want)
		}
	}
}

func success(contentType, body string) Response {
	return Response{Status: 200, Header: http.Header{"Content-Type": {contentType}}, Body: []byte(body)}
}

var successes = map[string]Response{
	"small JSON": success("application/json", `{"id":"resp_1","error": null,"output":[{"text":"an \"error\" is a word"}]}`),
	"large JSON": success("application/json", `{"data":[`+strings.Repeat(`{"name":"value","n":1},`, 3000)+`{}]}`),
	"event":      success("text/event-stream", `data: {"choices":[{"delta":{"content":"Hello"}}]}`+"\n\n"),
}

func TestSuccessCostsNoAllocation(t *testing.T) {
	for name, r := range successes {
		allocations := testing.AllocsPerRun(10, func() {
			Decide(r, Policy{}, Call{Now: now})
			Quotas(r.Header, now)
		})
		if allocations != 0 {
			t.Errorf("%s: %v allocations", name, allocations)
		}
	}
}

func BenchmarkDecide(b *testing.B) {
	run := func(name string, r Response) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				Decide(r, Policy{}, Call{Now: now, Attempt: 1})
			}
		})
	}
	for name, r := range successes {
		run(name, r)
	}
	run("throttle", read(b, "HTTP/2 429\n"+openAIHeaders+"\n"+`{"error":{"message":"Try again in 6.379s.","code":"rate_limit_exceeded"}}`))
}
