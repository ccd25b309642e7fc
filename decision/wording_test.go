package decision

import (
	"strings"
	"testing"
	"time"
)

func TestWordingIsReadInItsContext(t *testing.T) {
	for _, c := range []struct {
		response string
		action   Action
		scope    Scope
		wait     time.Duration
	}{
		{`400 {"message":"Insufficient balance in the source account"}`, Proceed, ScopeCall, 0},
		{`200 [{"error":{"code":429,"status":"RESOURCE_EXHAUSTED"}}]`, Wait, ScopeModel, 0},
		{`200 [{"name":"job","error":{"code":429}}]`, Proceed, ScopeCall, 0},
		{`503 {"error":{"message":"This model is experiencing high demand."}}`, Wait, ScopeModel, 0},
		{`403 {"message":"Out of call volume quota. Quota will be replenished in 00:00:42."}`, Wait, ScopeBudget, 42 * time.Second},
		{`429 Take a break for 9 minutes.`, Escalate, ScopeBudget, 9 * time.Minute},
		{`429 Try again in one minute.`, Wait, ScopeBudget, time.Minute},
		{`429 Try again in a moment.`, Wait, ScopeBudget, 0},
		{`400 {"__type":"LimitExceededException","message":"Cannot exceed quota for PoliciesPerRole: 10"}`, Wait, ScopeCall, 0},
	} {
		r, err := Read(strings.NewReader("HTTP/2 " + strings.Replace(c.response, " ", "\n\n", 1)))
		d := Decide(r, Policy{}, Call{Now: time.Now()})
		if err != nil || d.Action != c.action || d.Scope != c.scope || d.RetryAfter != c.wait {
			t.Errorf("%s: got %s for %s after %v (%v)", c.response, d.Action, d.Scope, d.RetryAfter, err)
		}
	}
}
