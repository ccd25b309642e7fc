package decision

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

const openAIHeaders = `x-ratelimit-limit-requests: 500
x-ratelimit-remaining-requests: 499
x-ratelimit-reset-requests: 120ms
x-ratelimit-limit-tokens: 200000
x-ratelimit-remaining-tokens: 41167
x-ratelimit-reset-tokens: 47.649s
`

func anthropicHeaders(label string, limit, remaining int, reset string) string {
	return fmt.Sprintf("%[1]s-limit: %d\n%[1]s-remaining: %[3]d\n%[1]s-reset: 2027-01-01T%[4]sZ\n",
		"anthropic-ratelimit-"+label, limit, remaining, reset)
}

func TestQuotas(t *testing.T) {
	const minute = time.Minute
	for _, tt := range []struct {
		name, text string
		want       []Quota
	}{
		{"OpenAI", openAIHeaders, []Quota{
			{"requests", "requests", 500, 499, minute, 120 * ms, true},
			{"tokens", "tokens", 200000, 41167, minute, 47649 * ms, true},
		}},
		{"Anthropic", anthropicHeaders("requests", 50, 49, "00:00:01") + anthropicHeaders("tokens", 38000, 30000, "00:00:09") +
			anthropicHeaders("input-tokens", 30000, 29000, "00:00:03") + anthropicHeaders("output-tokens", 8000, 4000, "00:00:09"), []Quota{
			{"input_tokens", "input_tokens", 30000, 29000, minute, 4 * sec, true},
			{"output_tokens", "output_tokens", 8000, 4000, minute, 10 * sec, true},
			{"requests", "requests", 50, 49, minute, 2 * sec, true},
		}},
		{"Anthropic, reset before Date", "Date: Fri, 01 Jan 2027 00:00:09 GMT\n" + anthropicHeaders("tokens", 8000, 7000, "00:00:02"),
			[]Quota{{"tokens", "tokens", 8000, 7000, minute, 0, true}}},
		{"GitHub, by its own clock", "Date: Thu, 31 Dec 2026 23:59:00 GMT\nx-ratelimit-limit: 5000\nx-ratelimit-remaining: 4200\nx-ratelimit-reset: 1798761600",
			[]Quota{{"requests", "requests", 5000, 4200, 0, 61 * sec, false}}},
		{"Cerebras", "x-ratelimit-limit-requests-day: 1000\nx-ratelimit-remaining-requests-day: 900\nx-ratelimit-reset-requests-day: 30.5",
			[]Quota{{"requests", "requests-day", 1000, 900, day, 30500 * ms, false}}},
		{"Mistral", "x-ratelimit-limit-req-minute: 720\nx-ratelimit-remaining-req-minute: 7\nx-ratelimit-tokens-query-cost: 20",
			[]Quota{{"requests", "requests-minute", 720, 7, minute, 0, false}}},
		{"HubSpot", "X-HubSpot-RateLimit-Max: 100\nX-HubSpot-RateLimit-Remaining: 9\nX-HubSpot-RateLimit-Interval-Milliseconds: 10000\nX-HubSpot-RateLimit-Daily: 2500\nX-HubSpot-RateLimit-Daily-Remaining: 20", []Quota{
			{"requests", "requests-daily", 2500, 20, day, 0, false},
			{"requests", "requests", 100, 9, 10 * sec, 0, false},
		}},
		{"IETF", `RateLimit: "Burst {1}";r=4;t=2, "up";r=1` + "\n" + `RateLimit-Policy: "Burst {1}";q=10;w=3, "up";q=99;qu="content-bytes"`,
			[]Quota{{"requests", "requests-burst--1-", 10, 4, 3 * sec, 3 * sec, false}}},
		{"IETF draft 7", "RateLimit: limit=100, remaining=5, reset=17\nRateLimit-Policy: 10;w=1, 100;w=60",
			[]Quota{{"requests", "requests", 100, 5, minute, 18 * sec, false}}},
		{"Hugging Face", `RateLimit: "api";r=3;t=55` + "\n" + `RateLimit-Policy: "fixed window";"api";q=500;w=300`,
			[]Quota{{"requests", "requests-api", 500, 3, 5 * minute, 56 * sec, false}}},
		{"Docker Hub", "ratelimit-limit: 100;w=21600\nratelimit-remaining: 76;w=21600",
			[]Quota{{"requests", "requests", 100, 76, 6 * time.Hour, 0, false}}},
		{"one limit in two families", "X-Rate-Limit: 700\nX-Rate-Limit-Remaining: 5\nratelimit-limit: 700\nratelimit-remaining: 5\nratelimit-reset: 9",
			[]Quota{{"requests", "requests", 700, 5, 0, 10 * sec, false}}},
		{"unknown counts", "x-ratelimit-limit-tokens: -1\nx-ratelimit-remaining-tokens: -1", nil},
		{"no allowance", "x-ratelimit-limit: 0\nx-ratelimit-remaining: 0", nil},
		{"absurd limit", "x-ratelimit-limit: 1e13\nx-ratelimit-remaining: 1", nil},
		{"other unit", "x-ratelimit-limit-images: 5\nx-ratelimit-remaining-images: 1", nil},
		{"cached", "Age: 30\n" + openAIHeaders, nil},
	} {
		if got := Quotas(read(t, tt.text).Header, now); !slices.Equal(got, tt.want) {
			t.Errorf("%s:\n got %v\nwant %v", tt.name, got, tt.want)
		}
	}
}

func TestRefillPeriodIsInferred(t *testing.T) {
	for _, tt := range []struct {
		limit, remaining int
		reset            string
		want             time.Duration
	}{
		{14400, 14370, "2m59.56s", day},
		{14400, 14399, "6s", day},
		{1000, 990, "36s", time.Hour},
		{20, 19, "100ms", 2 * sec},
		{240, 100, "1.745s", 3 * sec},
		{100, 40, "6s", 10 * sec},
		{50, 0, "995ms", sec},
		{60, 59, "1s", time.Minute},
		{500, 498, "130ms", time.Minute},
		{2000000, 1999950, "1ms", time.Minute},
		{30000, 0, "1m35s", time.Minute},
		{30000, 30000, "0s", time.Minute},
		{150000, 149984, "6m0s", time.Minute},
	} {
		text := fmt.Sprintf("x-ratelimit-limit-requests: %d\nx-ratelimit-remaining-requests: %d\nx-ratelimit-reset-requests: %s", tt.limit, tt.remaining, tt.reset)
		if got := Quotas(read(t, text).Header, now); len(got) != 1 || got[0].Period != tt.want {
			t.Errorf("%d of %d, full in %s: %v, want a period of %s", tt.remaining, tt.limit, tt.reset, got, tt.want)
		}
	}
}

func TestQuotasAreBounded(t *testing.T) {
	var text strings.Builder
	for i := range 100 {
		fmt.Fprintf(&text, "RateLimit: p%d;r=1\nRateLimit-Policy: p%[1]d;q=5\n", i)
	}
	if got := Quotas(read(t, text.String()).Header, now); len(got) != maxQuotas {
		t.Errorf("%d quotas, want %d", len(got), maxQuotas)
	}
}

func BenchmarkQuotas(b *testing.B) {
	h := read(b, "Date: Fri, 01 Jan 2027 00:00:00 GMT\n"+openAIHeaders).Header
	b.ReportAllocs()
	for b.Loop() {
		Quotas(h, now)
	}
}
