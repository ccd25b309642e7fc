package preset

import (
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidwall/gjson"

	"github.com/ratebudget/ratebudget/bucket"
)

func TestEveryPresetPricesItsUnits(t *testing.T) {
	if _, ok := Lookup("opnai"); ok || !slices.IsSorted(Names()) {
		t.Errorf("found a misspelt name, or %v is out of order", Names())
	}
	for _, name := range append(Names(), "") {
		c := post(t, name, "/v1/files", "", new(Estimator))
		for _, unit := range mustLookup(t, name).Units {
			if _, ok := c.Cost[unit]; !ok || bucket.Unit(unit) != unit {
				t.Errorf("%s: %s is not canonical, or not in %v", name, unit, c.Cost)
			}
		}
	}
}

func TestOneKeyHasOneFingerprint(t *testing.T) {
	const key = "not-a-real-key"
	want := FingerprintOf(key)
	if len(want) != 12 || want == FingerprintOf(key+"2") {
		t.Fatalf("fingerprint %q", want)
	}
	forms := []*http.Request{httptest.NewRequest(http.MethodGet, "/?alt=sse&key="+key, nil)}
	add := func() *http.Request {
		forms = append(forms, httptest.NewRequest(http.MethodGet, "/", nil))
		return forms[len(forms)-1]
	}
	for _, scheme := range []string{"Bearer ", "bearer  ", "token ", ""} {
		add().Header.Set("Authorization", scheme+key)
	}
	for _, name := range []string{"x-api-key", "api-key", "x-goog-api-key"} {
		add().Header.Set(name, key)
	}
	add().SetBasicAuth(key, "")
	add().SetBasicAuth(key, "x-oauth-basic")
	add().SetBasicAuth("x-access-token", key)
	for _, r := range forms {
		if got := Fingerprint(r); got != want {
			t.Errorf("%v %v: got %q, want %q", r.URL, r.Header, got, want)
		}
	}

	signed := httptest.NewRequest(http.MethodGet, "/?monkey=1", nil)
	signed.Header.Set("Authorization", "AWS4-HMAC-SHA256 Credential=a, Signature=b")
	if got := Fingerprint(signed); got != "" {
		t.Errorf("a signature gave %q", got)
	}
}

func TestRefusesInEachDialect(t *testing.T) {
	const message = `budget "a" is paused`
	for _, tt := range []struct {
		preset      string
		billing     bool
		status      int
		field, want string
	}{
		{"", false, 429, "error.message", message},
		{"openai", false, 429, "error.code", "rate_limit_exceeded"},
		{"openai", true, 429, "error.type", "insufficient_quota"},
		{"anthropic", false, 429, "[type,error.type]", `["error","rate_limit_error"]`},
		{"anthropic", true, 429, "error.type", "billing_error"},
		{"gemini", false, 429, "error.[code,status,details.0.retryDelay]", `[429,"RESOURCE_EXHAUSTED","3s"]`},
		{"stripe", false, 429, "error.code", "rate_limit"},
		{"github", false, 403, "message", "API rate limit exceeded: " + message},
	} {
		why := Refusal{Message: message, RetryAfter: 2500 * time.Millisecond, Billing: tt.billing}
		resp := mustLookup(t, tt.preset).Refuse(httptest.NewRequest(http.MethodGet, "/", nil), why)
		body, _ := io.ReadAll(resp.Body)
		_ = resp.Body.Close()
		if resp.StatusCode != tt.status || gjson.GetBytes(body, tt.field).String() != tt.want || resp.ContentLength != int64(len(body)) {
			t.Errorf("%q: got %d %s", tt.preset, resp.StatusCode, body)
		}
	}
}

func refusalHeader(t *testing.T, preset string, why Refusal) http.Header {
	t.Helper()
	resp := mustLookup(t, preset).Refuse(httptest.NewRequest(http.MethodGet, "/search/issues", nil), why)
	_ = resp.Body.Close()
	return resp.Header
}

func TestRefusalsNeverInviteAnEarlyRetry(t *testing.T) {
	for _, tt := range []struct {
		why                  Refusal
		seconds, shouldRetry string
	}{
		{Refusal{}, "1", ""},
		{Refusal{RetryAfter: 1}, "1", ""},
		{Refusal{RetryAfter: time.Minute}, "60", ""},
		{Refusal{RetryAfter: time.Minute + 1}, "61", "false"},
		{Refusal{RetryAfter: math.MaxInt64}, "9223372037", "false"},
		{Refusal{Final: true}, "1", "false"},
		{Refusal{Billing: true}, "1", "false"},
	} {
		h := refusalHeader(t, "openai", tt.why)
		if h.Get("Retry-After") != tt.seconds || h.Get("X-Should-Retry") != tt.shouldRetry || h.Get("Retry-After-Ms") == "0" {
			t.Errorf("%+v: got %v", tt.why, h)
		}
	}
	if h := refusalHeader(t, "stripe", Refusal{}); h.Get("Stripe-Should-Retry") != "false" {
		t.Errorf("stripe: got %v", h)
	}
	synctest.Test(t, func(t *testing.T) {
		h := refusalHeader(t, "github", Refusal{RetryAfter: 30 * time.Second})
		reset := strconv.FormatInt(time.Now().Unix()+31, 10)
		if h.Get("X-Ratelimit-Remaining") != "0" || h.Get("X-Ratelimit-Reset") != reset || h.Get("X-Ratelimit-Resource") != "search" {
			t.Errorf("github: got %v", h)
		}
	})
}
