package server

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
)

const metered = "budgets: [{name: api, limits: [100 requests/h, 1000 tokens/h]}]\n"

const tokensUsed = `limits.#(unit=="tokens").used`

func withID(permit reply, more string) string {
	return fmt.Sprintf(`{"id": %q%s}`, permit.get("id"), more)
}

func TestListShowsEveryBudgetAndWhereItIsProxied(t *testing.T) {
	r := start(t, roomy, never(t))
	r.send("PUT", "/-/v1/budgets/other", `{"limits": ["5 requests/s"]}`).is(200, "created", "true")
	r.send("GET", "/-/v1/budgets", "").is(200, "store", r.config.Store(), "budgets.#.budget", `["api","other"]`,
		"budgets.0.proxy", "/api", "budgets.0.tier", "ok", "budgets.0.dead_letters", "0", "budgets.1.proxy", "")
	r.send("GET", "/other/x", "").is(404, "error.code", "unknown_budget").says("(api)")
}

func TestAPermitIsSettledOnce(t *testing.T) {
	r := start(t, metered, never(t))
	permit := r.send("POST", own+"/acquire", `{"cost": {"tokens": 600}, "workflow": "w", "priority": "interactive"}`).is(200)
	r.send("GET", own, "").is(200, tokensUsed, "600")
	r.send("POST", own+"/renew", withID(permit, "")).is(200, "id", permit.get("id"))

	for _, wrong := range []string{`, "cost": {"tokens": -1}`, `, "response": {}`, `, "cancel": true, "cost": {}`} {
		r.send("POST", own+"/done", withID(permit, wrong)).is(400, "error.code", "invalid")
	}
	r.send("POST", own+"/done", withID(permit, `, "cost": {"tokens": 250}`)).is(200)
	r.send("POST", own+"/done", withID(permit, `, "cost": {"tokens": 1}`)).is(404, "error.code", "unknown_permit")
	r.send("GET", own, "").is(200, tokensUsed, "250", "requests", "1")
}

func TestACancelledPermitCostsNothing(t *testing.T) {
	r := start(t, metered, never(t))
	permit := r.send("POST", own+"/acquire", `{"cost": {"tokens": 600}}`).is(200)
	r.send("POST", own+"/done", withID(permit, `, "cancel": true`)).is(200)
	r.send("GET", own, "").is(200, tokensUsed, "0", "requests", "0")
}

func TestARefusalSaysWhenToComeBack(t *testing.T) {
	r := start(t, metered, never(t))
	r.send("POST", own+"/record", `{"cost": {"tokens": 1500}}`).is(200)
	for _, body := range []string{`{"cost": {"tokens": 1}, "try": true}`, `{"cost": {"tokens": 1}, "max_wait": 0.5}`} {
		refusal := r.send("POST", own+"/acquire", body).is(429, "error.code", "limited")
		if len(refusal.Header.Get("Retry-After")) != len("3600") || refusal.get("error.retry_after_seconds") == "" {
			t.Errorf("Retry-After is %q in %s, want about an hour", refusal.Header.Get("Retry-After"), refusal.body)
		}
	}
	r.send("POST", own+"/acquire", `{"cost": {"tokens": 1001}}`).is(400, "error.code", "cost_too_large")
}

func TestAcquireWaitsItsTurnUnlessItsClientLeaves(t *testing.T) {
	r := start(t, "budgets: [{name: api, limits: [1 concurrent]}]", never(t))
	const request = "POST " + own + "/acquire HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\n\r\n{}"
	first := r.send("POST", own+"/acquire", "").is(200)
	leaver := r.dial(request)
	r.awaitWaiting(1)
	stayer := r.dial(request)
	r.awaitWaiting(2)
	leaver.Close()
	r.awaitWaiting(1)
	r.send("POST", own+"/done", withID(first, "")).is(200)
	r.receive(stayer).is(200)
}

func TestAnObservedThrottlePausesTheBudget(t *testing.T) {
	const throttle = `"response": {"status": 429, "headers": {"retry-after": 30}, "body": {"error": "slow down"}}`
	for _, operation := range []string{"/observe", "/done"} {
		r := start(t, metered, never(t))
		body := "{" + throttle + "}"
		if operation == "/done" {
			body = withID(r.send("POST", own+"/acquire", "").is(200), ", "+throttle)
		}
		r.send("POST", own+operation, body).is(200, "decision.action", "WAIT", "decision.retry_after_seconds", "30")
		r.send("POST", own+"/acquire", `{"max_wait": "1s"}`).is(429, "error.code", "paused")
		r.send("POST", own+"/resume", "").is(200, "lifted", "0", "kept", "1")
		r.send("POST", own+"/resume", `{"force": true}`).is(200, "lifted", "1")
	}
}

func TestChangesAreLoggedWithTheirAuthor(t *testing.T) {
	r := start(t, metered, never(t))
	until := r.send("POST", own+"/pause", `{"duration": "5m", "by": "on call", "reason": "<incident>"}`).is(200).get("until")
	r.send("GET", own, "").is(200, "tier", "paused", "pausedUntil", until, "pauses.0.by", "on call", "pauses.0.reason", "<incident>")
	r.send("POST", own+"/resume", "").is(200, "lifted", "1")
	r.send("GET", own+"/log?limit=2", "").is(200, "events.#.kind", `["resume","pause"]`, "events.0.by", "api@127.0.0.1")
	r.send("PUT", own+"?by=planner&reason=upgrade", `{"limits": ["9 requests/h"]}`).is(200)
	r.send("GET", own+"/log?limit=1", "").is(200, "events.#.by", `["planner"]`, "events.0.reason", "apply: upgrade")
}

func TestLimitsAreOverriddenRestoredResetAndDeleted(t *testing.T) {
	r := start(t, metered, never(t))
	for body, want := range map[string]string{`{"limit": "150"}`: "150", `{"limit": 160}`: "160", `{"limit": "170 requests/h"}`: "170"} {
		r.send("POST", own+"/set-limit", body).is(200)
		r.send("GET", own, "").is(200, "limit", want)
	}
	r.send("DELETE", own+"/overrides", "").is(200, "limits.0", "100 requests/h")
	r.send("POST", own+"/record", "").is(200)
	r.send("GET", own, "").is(200, "requests", "1")
	r.send("POST", own+"/reset", "").is(200)
	r.send("GET", own, "").is(200, "requests", "0")
	r.send("DELETE", own, "").is(200)
	r.send("GET", own, "").is(404, "error.code", "unknown_budget")
	r.send("GET", "/-/v1/budgets", "").is(200, "budgets", "[]")
}

func TestApplyTakesTheSettingsOfTheFile(t *testing.T) {
	r := start(t, metered, never(t))
	r.send("PUT", own, `{"limits": ["200 requests/h", "9 requests/h for big*"], "headroom": "10%", "max_wait": "2m", "max_hold": 600,
		"workflows": [{"name": "nightly", "priority": "background"}]}`).is(200, "created", "false").says("max_wait", "max_hold")
	r.send("GET", own+"?model=small", "").is(200, "limits.#.amount", "[180]", "limits.0.source", "applied")
}

func TestBadInputIsRefusedByName(t *testing.T) {
	r := start(t, metered, never(t))
	for _, c := range []struct{ method, path, body, names string }{
		{"POST", "/acquire", `{"costs": {}}`, `unknown field \"costs\"`},
		{"POST", "/acquire", `{"cost": {"tokens": 1.5}}`, "a whole number"},
		{"POST", "/acquire", `{"cost": {"tokens": 1e30}}`, "a whole number"},
		{"POST", "/acquire", `{"cost": {"tokens": -5}}`, "tokens"},
		{"POST", "/acquire", `{"model": 4}`, "model: expected a string"},
		{"POST", "/acquire", `{"priority": "urgent"}`, "priority"},
		{"POST", "/acquire", `{"max_wait": 0}`, "max_wait"},
		{"POST", "/acquire", `{"max_wait": "soon"}`, "max_wait"},
		{"POST", "/acquire", `{} {}`, "goes on"},
		{"POST", "/acquire", `[]`, "JSON object"},
		{"POST", "/acquire", `cost=1`, "not JSON"},
		{"POST", "/record", `{"cost": {"requests": -1}}`, "requests"},
		{"POST", "/renew", ``, "id"},
		{"POST", "/observe", ``, "response.status"},
		{"POST", "/pause", `{"duration": -1}`, "duration"},
		{"POST", "/pause", `{"duration": "0s"}`, "duration"},
		{"POST", "/pause", `{"duration": "NaN"}`, "duration"},
		{"POST", "/pause", `{"duration": 1e300}`, "duration"},
		{"POST", "/set-limit", `{"limit": "fast"}`, "fast"},
		{"POST", "/set-limit", `{"limit": -3}`, "-3"},
		{"PUT", "", `{"url": "http://127.0.0.1:1"}`, "own configuration"},
		{"PUT", "", `{"name": "other"}`, "name"},
		{"PUT", "", `{"headroom": 0.5}`, "headroom"},
		{"PUT", "", `{"headroom": "NaN%"}`, "headroom"},
		{"PUT", "", `{"limits": ["many"]}`, "many"},
		{"GET", "/log?limit=0", ``, "limit"},
		{"GET", "%7Bx%7D", ``, "name"},
	} {
		r.send(c.method, own+c.path, c.body).is(400, "error.code", "invalid").says(c.names)
	}
	r.send("POST", own+"/record", strings.Repeat(" ", maxAPIBody+1)).is(413, "error.code", "body_too_large")
	r.send("POST", "/-/v1/budgets/none/acquire", "").is(404, "error.code", "unknown_budget")
	r.send("GET", "/-/v2", "").is(404, "error.code", "not_found")
	equal(t, "Allow", r.send("GET", own+"/pause", "").is(405).Header.Get("Allow"), "POST")
	r.send("GET", own, "").is(200, "requests", "0", "tier", "ok", "limit", "100")
}

func TestDeadLettersAreListedShownAndDropped(t *testing.T) {
	r := start(t, "budgets: [{name: api, url: UPSTREAM/base, dead_letters: true}]", never(t))
	r.send("GET", own+"/dead", "").is(200, "letters", "[]")
	r.send("POST", own+"/pause", `{"duration": "1h"}`).is(200)
	r.send("POST", "/api/first", "").is(429)
	id := r.send("POST", "/api@nightly/second", "prompt").is(429).Header.Get("Ratebudget-Dead-Letter")

	r.send("GET", own, "").is(200, "dead_letters", "2")
	r.send("GET", own+"/dead?limit=1", "").is(200, "letters.#", "1", "letters.0.id", id, "letters.0.workflow", "nightly", "letters.0.request.body", "")
	r.send("GET", own+"/dead/"+id, "").is(200, "request.path", "/second", "request.body", base64.StdEncoding.EncodeToString([]byte("prompt")))
	r.send("DELETE", own+"/dead/"+id, "").is(200)
	r.send("DELETE", own+"/dead/"+id, "").is(404, "error.code", "unknown_letter")
	r.send("GET", "/metrics", "").says(`ratebudget_dead_letters{budget="api"} 1`)
}
