package preset

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"
)

// longestObeyedWait is the longest Retry-After that every SDK honours. Some
// replace a longer one with half a second.
const longestObeyedWait = time.Minute

// Refusal says why a call is not sent, or not sent again.
type Refusal struct {
	Message    string
	RetryAfter time.Duration // a second when not known
	Final      bool          // the call was retried or stored already, so the client must not retry it
	Billing    bool          // the account has run out, and waiting will not help
}

// wait returns RetryAfter in whole units, rounded up.
func (why Refusal) wait(unit time.Duration) int64 { return int64((why.RetryAfter-1)/unit) + 1 }

func (why Refusal) forbidsRetry() bool {
	return why.Final || why.Billing || why.RetryAfter > longestObeyedWait
}

// stamp says in h when to come back, and returns the refusal with that time.
func (why Refusal) stamp(h http.Header) Refusal {
	if why.RetryAfter <= 0 {
		why.RetryAfter = time.Second
	}
	h.Set("Retry-After", strconv.FormatInt(why.wait(time.Second), 10))
	h.Set("Retry-After-Ms", strconv.FormatInt(why.wait(time.Millisecond), 10))
	if why.forbidsRetry() {
		h.Set("X-Should-Retry", "false")
	}
	return why
}

// A dialect words a refusal for one provider's clients, and may add to its header.
type dialect func(why Refusal, r *http.Request, h http.Header) (status int, body errorBody)

// errorBody holds the fields of every dialect.
type errorBody struct {
	Type    string      `json:"type,omitempty"`
	Error   errorDetail `json:"error,omitzero"`
	Message string      `json:"message,omitempty"`
	Docs    string      `json:"documentation_url,omitempty"`
}

type errorDetail struct {
	Type    string          `json:"type,omitempty"`
	Code    json.RawMessage `json:"code"` // a number for Google, a string for the others
	Message string          `json:"message"`
	Status  string          `json:"status,omitempty"`
	Details []retryInfo     `json:"details,omitempty"`
}

type retryInfo struct {
	Type  string `json:"@type"`
	Delay string `json:"retryDelay"`
}

// Refuse answers r as the provider would when it throttles, so that each SDK
// raises its own rate-limit error and none retries in a tight loop.
func (p *Preset) Refuse(r *http.Request, why Refusal) *http.Response {
	h := http.Header{}
	h.Set("Content-Type", "application/json")
	h.Set("X-Content-Type-Options", "nosniff")
	why = why.stamp(h)
	status, fields := p.dialect(why, r, h)
	body, _ := json.Marshal(fields) // strings and constants always encode
	h.Set("Content-Length", strconv.Itoa(len(body)))
	return &http.Response{
		Status:     fmt.Sprintf("%d %s", status, http.StatusText(status)),
		StatusCode: status,
		Proto:      "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header:        h,
		Body:          io.NopCloser(bytes.NewReader(body)),
		ContentLength: int64(len(body)),
		Request:       r,
	}
}

// PassOn adds to the upstream's own refusal when to come back, and whether to.
func (p *Preset) PassOn(resp *http.Response, why Refusal) {
	why.stamp(resp.Header)
	if p.Name == "stripe" {
		resp.Header.Set("Stripe-Should-Retry", "false") // as in stripeDialect
	}
}

func typedError(kind, code, message string) (int, errorBody) {
	detail := errorDetail{Type: kind, Code: strconv.AppendQuote(nil, code), Message: message}
	return http.StatusTooManyRequests, errorBody{Type: "error", Error: detail}
}

func openAIDialect(why Refusal, _ *http.Request, _ http.Header) (int, errorBody) {
	if why.Billing {
		return typedError("insufficient_quota", "insufficient_quota", why.Message)
	}
	return typedError("rate_limit_error", "rate_limit_exceeded", why.Message)
}

func anthropicDialect(why Refusal, r *http.Request, h http.Header) (int, errorBody) {
	if why.Billing {
		return typedError("billing_error", "insufficient_quota", why.Message)
	}
	return openAIDialect(why, r, h)
}

func stripeDialect(why Refusal, _ *http.Request, h http.Header) (int, errorBody) {
	// Stripe's SDKs never read Retry-After, so any retry of theirs would come early.
	h.Set("Stripe-Should-Retry", "false")
	return typedError("invalid_request_error", "rate_limit", why.Message)
}

func geminiDialect(why Refusal, _ *http.Request, _ http.Header) (int, errorBody) {
	return http.StatusTooManyRequests, errorBody{Error: errorDetail{
		Code: json.RawMessage("429"), Status: "RESOURCE_EXHAUSTED", Message: why.Message,
		Details: []retryInfo{{
			Type:  "type.googleapis.com/google.rpc.RetryInfo",
			Delay: fmt.Sprintf("%ds", why.wait(time.Second)),
		}},
	}}
}

// gitHubDialect imitates a spent primary limit, the one form that Octokit,
// PyGithub and go-github all recognise. None of them reacts to a plain 429.
func gitHubDialect(why Refusal, r *http.Request, h http.Header) (int, errorBody) {
	reset := time.Now().Unix() + why.wait(time.Second) + 1 // Unix rounds down
	h.Set("X-Ratelimit-Remaining", "0")
	h.Set("X-Ratelimit-Reset", strconv.FormatInt(reset, 10))
	h.Set("X-Ratelimit-Resource", gitHubResource(r))
	return http.StatusForbidden, errorBody{
		Message: "API rate limit exceeded: " + why.Message,
		Docs:    "https://docs.github.com/rest/using-the-rest-api/rate-limits-for-the-rest-api",
	}
}
