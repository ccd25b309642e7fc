package decision

import (
	"slices"
	"strings"
	"time"
	"unicode"
)

// A marker is a provider's way of naming a refusal. Of those that match, the
// first with a cause gives the cause, and the first with a scope the scope.
type marker struct {
	// codes match a whole error code, ignoring case and punctuation.
	codes []string
	// phrases match inside the message of a response already known to be a
	// throttle, or of one with a status in on: elsewhere they may be an echo.
	phrases []string
	on      []int

	cause      Cause
	scope      Scope
	minBackoff time.Duration
}

var markers = [...]marker{
	// OpenAI, Anthropic, OpenRouter and the APIs that imitate them.
	{cause: Billing, scope: ScopeKey, on: []int{400, 402, 403},
		codes: []string{
			"insufficient_quota", "credit_balance_exhausted", "organization_usage_limit_exceeded",
			"organization_spend_limit_exceeded", "project_spend_limit_exceeded", "billing_hard_limit_reached",
			"billing_not_active", "billing_error", "enforced_spend_limit_reached", "insufficient_credits",
		},
		phrases: []string{
			"specified api usage limit", "specified workspace api usage limit", "credit balance is too low",
			"credits are depleted", "used all available credits", "manage it using https://openrouter.ai",
		}},
	// On another status these may be about the caller's own business, such as a transfer.
	{cause: Billing, scope: ScopeKey, on: []int{402},
		phrases: []string{"insufficient credits", "insufficient balance", "its spending cap", "monthly spending cap"}},
	// X, Google, Salesforce.
	{cause: Exhausted, scope: ScopeKey, on: []int{403},
		codes: []string{"UsageCapExceeded", "usage-capped", "dailyLimitExceeded"}, phrases: []string{"totalrequests limit"}},
	// Shopify.
	{cause: TooLarge, scope: ScopeCall, codes: []string{"MAX_COST_EXCEEDED"}},
	// Stripe, DynamoDB, Jira.
	{cause: Locked, scope: ScopeCall,
		codes: []string{"lock_timeout", "TransactionInProgressException", "jira-per-issue-on-write"}},
	// GitHub's secondary limit.
	{cause: RateLimited, scope: ScopeKey, minBackoff: time.Minute, on: []int{200, 403},
		phrases: []string{"secondary rate limit", "abuse detection"}},

	// AWS has one code for a rate and for a count of resources.
	{scope: ScopeCall, phrases: []string{"cannot exceed quota for"}},
	// Stripe, Discord and Jira say how far a limit reaches.
	{scope: ScopeCall, codes: []string{"resource-specific"}},
	{scope: ScopeKey, codes: []string{
		"global-rate", "global-concurrency", "jira-quota-global-based", "jira-quota-tenant-based",
		"openrouter_in_flight_budget", "usage_limit_reached",
	}},
	{scope: ScopeModel, codes: []string{"endpoint-rate", "endpoint-concurrency", "jira-burst-based"}},

	// Anthropic, OpenAI, Groq, Mistral, Gemini.
	{cause: Overloaded, scope: ScopeModel, on: []int{498, 503},
		codes:   []string{"overloaded_error", "server_is_overloaded", "engine_overloaded", "capacity_exceeded", "service_tier_capacity_exceeded", "529"},
		phrases: []string{"capacity exceeded", "is overloaded", "currently overloaded", "experiencing high demand"}},
	// The IETF's problem types.
	{cause: Overloaded, codes: []string{"temporary-reduced-capacity"}},
	{cause: RateLimited, codes: []string{"quota-exceeded", "abnormal-usage-detected"}},
	// Model APIs, GitHub's GraphQL, Slack, and S3's limit per prefix.
	{cause: RateLimited, scope: ScopeModel, codes: []string{
		"rate_limit_exceeded", "rate_limit_error", "rate_limited", "slow_down", "RESOURCE_EXHAUSTED",
		"token_quota_exceeded", "request_quota_exceeded", "too_many_tokens_error",
	}},
	// AWS, Shopify, Salesforce, Stripe, HubSpot, Microsoft, Google, Stack Exchange, monday.com.
	{cause: RateLimited, on: []int{200, 403, 503},
		codes: []string{
			"Throttling", "ThrottlingException", "ThrottledException", "RequestThrottled", "RequestThrottledException",
			"TooManyRequestsException", "ProvisionedThroughputExceededException", "RequestLimitExceeded",
			"BandwidthLimitExceeded", "LimitExceededException", "PriorRequestNotComplete", "EC2ThrottledException",
			"THROTTLED", "rate_limit", "TooManyRequests", "userRateLimitExceeded", "429",
			"throttle_violation", "COMPLEXITY_BUDGET_EXHAUSTED",
		},
		phrases: []string{"rate limit exceeded", "rate limit already exceeded", "too many requests", "quota is exceeded", "out of call volume quota"}},
	// Meta.
	{cause: RateLimited, on: []int{400, 403}, phrases: []string{"application request limit reached", "user request limit reached"}},
	// Bedrock and Azure show only in their wording that they limit a model.
	{scope: ScopeModel, phrases: []string{"tokens", "token rate limit", "token quota", "call rate limit"}},
}

// match returns the code or phrase of m that the envelope carries, or "".
func (m *marker) match(e *envelope, status int, throttled bool) string {
	if i := slices.IndexFunc(m.codes, e.has); i >= 0 {
		return m.codes[i]
	}
	if throttled || slices.Contains(m.on, status) {
		if i := slices.IndexFunc(m.phrases, e.says); i >= 0 {
			return m.phrases[i]
		}
	}
	return ""
}

func isAlphanumeric(r rune) bool { return 'a' <= r && r <= 'z' || '0' <= r && r <= '9' }

// plain reduces a code to its letters and digits in lower case.
func plain(code string) string {
	return strings.Map(func(r rune) rune {
		if r = unicode.ToLower(r); isAlphanumeric(r) {
			return r
		}
		return -1
	}, code)
}
