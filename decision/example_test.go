package decision_test

import (
	"fmt"
	"net/http"
	"time"

	"github.com/ratebudget/ratebudget/decision"
)

func ExampleDecide() {
	response := decision.Response{
		Status: http.StatusTooManyRequests,
		Header: http.Header{"Retry-After": {"5"}},
		Body:   []byte(`{"error": {"type": "rate_limit_error"}}`),
	}
	// A real caller passes rand.Float64().
	d := decision.Decide(response, decision.Policy{}, decision.Call{Now: time.Now(), Attempt: 1, Random: 0.25})

	fmt.Println(d.Action, d.Delay)
	fmt.Println("pause the", d.Scope, "for", d.Pause)
	fmt.Println(d.Reason)
	// Output:
	// WAIT 5.25s
	// pause the model for 5s
	// Rate limited (HTTP 429, rate_limit_error): the server asks for 5s (Retry-After).
}
