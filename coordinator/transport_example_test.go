package coordinator_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"

	"github.com/ratebudget/ratebudget/bucket"
	"github.com/ratebudget/ratebudget/config"
	"github.com/ratebudget/ratebudget/coordinator"
	"github.com/ratebudget/ratebudget/decision"
)

// transportExampleBudget declares a budget in a store of its own. A fleet uses coordinator.New on its Redis.
func transportExampleBudget() (budget *coordinator.Budget, cleanUp func()) {
	dir, err := os.MkdirTemp("", "ratebudget")
	if err != nil {
		log.Fatal(err)
	}
	c, closeStore, err := (&config.Config{State: dir}).Open()
	if err != nil {
		log.Fatal(err)
	}
	budget, err = c.Declare(context.Background(), coordinator.Spec{Name: "search", Limits: bucket.MustParse("100 requests/s")})
	if err != nil {
		log.Fatal(err)
	}
	return budget, func() { _ = errors.Join(closeStore(), os.RemoveAll(dir)) }
}

func ExampleBudget_Transport() {
	budget, cleanUp := transportExampleBudget()
	defer cleanUp()
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Println("the upstream asks for ten minutes")
		w.Header().Set("Retry-After", "600")
		w.WriteHeader(http.StatusTooManyRequests)
	}))
	defer upstream.Close()

	client := &http.Client{Transport: budget.Transport(nil)}
	for range 2 {
		resp, err := client.Get(upstream.URL)
		if err != nil {
			fmt.Println(err)
			return
		}
		_ = resp.Body.Close()
		if wait, ok := errors.AsType[*coordinator.WaitError](coordinator.Refusal(resp)); ok {
			fmt.Println(resp.StatusCode, wait.Err) // wait.RetryAt says when to come back
		}
	}
	// Output:
	// the upstream asks for ten minutes
	// 429 throttled by the upstream
	// 429 paused
}

func ExampleBudget_Do() {
	budget, cleanUp := transportExampleBudget()
	defer cleanUp()
	ctx := context.Background()

	task := coordinator.Task{Payload: []byte("index page 7"), IdempotencyKey: "page-7"}
	err := budget.Do(ctx, task, func(context.Context, *coordinator.Permit) error {
		// A short wait would be sat out, and the work run again. This one is too long.
		return coordinator.Throttled(decision.Response{Header: http.Header{"Retry-After": {"600"}}})
	})
	stored, ok := errors.AsType[*coordinator.LetterError](err)
	fmt.Println("stored:", ok)

	// Later, in any process:
	_, _ = budget.Resume(ctx, true)
	err = budget.Replay(ctx, stored.ID, func(_ context.Context, _ *coordinator.Permit, l coordinator.Letter) error {
		fmt.Printf("%s: %s\n", l.IdempotencyKey, l.Payload)
		return nil
	})
	fmt.Println("error:", err)
	// Output:
	// stored: true
	// page-7: index page 7
	// error: <nil>
}
