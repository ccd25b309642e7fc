package server

import (
	"strings"
	"testing"
)

func TestMetricsShowTheInstanceAndTheFleet(t *testing.T) {
	r := start(t, "budgets: [{name: api, url: UPSTREAM, limits: [10 requests/h per model]}]", ok)
	r.send("PUT", "/-/v1/budgets/other", "").is(200)
	r.send("POST", own+"/acquire", `{"model": "chosen-a", "workflow": "chosen"}`).is(200)
	r.send("POST", own+"/acquire", `{"model": "chosen-b", "cost": {"requests": 4}}`).is(200)
	r.send("POST", own+"/observe", `{"response": {"status": 429, "headers": {"Retry-After": "3000"}}}`).is(200)
	r.send("GET", "/api/x", "").is(429)

	metrics := r.send("GET", "/metrics", "").is(200).says(
		`ratebudget_grants_total{budget="api"} 2`,
		`ratebudget_refusals_total{budget="api"} 1`,
		`ratebudget_throttles_total{budget="api"} 1`,
		`ratebudget_wait_seconds_total{budget="api"}`,
		`ratebudget_waiting{budget="api"} 0`,
		`ratebudget_store_up{budget="api"} 1`,
		`ratebudget_paused{budget="api",kind="server"} 1`,
		`ratebudget_paused{budget="api",kind="operator"} 0`,
		`ratebudget_tier{budget="api"} 4`,
		`ratebudget_tier{budget="other"} 0`,
		`ratebudget_limit_used_ratio{budget="api",kind="rolling",limit="10 requests/h per model",source="declared"} 0.4`,
		`ratebudget_instances{budget="api"}`,
		`ratebudget_dead_letters{budget="api"} 0`,
		`ratebudget_proxy_wait_seconds_count{budget="api"} 1`,
	)
	if strings.Contains(metrics.body, "chosen") {
		t.Errorf("a label holds a name that a caller chose:\n%s", metrics.body)
	}

	r.send("DELETE", "/-/v1/budgets/other", "").is(200)
	eventually(t, "a deleted budget has no series", func() bool { return !strings.Contains(r.send("GET", "/metrics", "").body, `"other"`) })
}
