package coordinator_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/ratebudget/ratebudget/bucket"
	"github.com/ratebudget/ratebudget/coordinator"
	"github.com/ratebudget/ratebudget/decision"
)

// exampleBudget declares a budget in a Redis of its own.
func exampleBudget(limits ...string) (c *coordinator.Coordinator, budget *coordinator.Budget, stop func()) {
	server, err := miniredis.Run()
	if err != nil {
		log.Fatal(err)
	}
	rdb := redis.NewClient(&redis.Options{Addr: server.Addr()})
	c = coordinator.New(rdb)
	budget, err = c.Declare(context.Background(), coordinator.Spec{Name: "search", Limits: bucket.MustParse(limits...)})
	if err != nil {
		log.Fatal(err)
	}
	return c, budget, func() {
		_ = errors.Join(c.Close(), rdb.Close())
		server.Close()
	}
}

func ExampleBudget_Acquire() {
	ctx := context.Background()
	_, budget, stop := exampleBudget("2M tokens/day")
	defer stop()

	permit, err := budget.Acquire(ctx, coordinator.Request{Cost: bucket.Cost{"tokens": 1200}})
	if err != nil {
		fmt.Println(err)
		return
	}
	// The call turns out to cost less than its estimate.
	_ = permit.Done(ctx, bucket.Cost{"tokens": 950})

	status, _ := budget.Status(ctx, coordinator.Query{})
	fmt.Println(status.Limits[0].Used, "of", status.Limits[0].Limit)
	// Output: 950 of 2000000 tokens/day
}

func ExampleBudget_TryAcquire() {
	ctx := context.Background()
	_, budget, stop := exampleBudget("1 request/h")
	defer stop()
	_ = budget.Record(ctx, coordinator.Request{})

	_, err := budget.TryAcquire(ctx, coordinator.Request{})
	if wait, ok := errors.AsType[*coordinator.WaitError](err); ok {
		fmt.Println(errors.Is(err, coordinator.ErrLimited), wait.RetryAfter.Round(time.Hour))
	}
	// Output: true 1h0m0s
}

func ExamplePermit_Observe() {
	ctx := context.Background()
	_, budget, stop := exampleBudget("500 requests/min")
	defer stop()

	permit, _ := budget.Acquire(ctx, coordinator.Request{})
	d := permit.Observe(ctx, decision.Response{Status: 429, Header: http.Header{"Retry-After": {"120"}}})
	_ = permit.Done(ctx, nil)

	_, err := budget.Acquire(ctx, coordinator.Request{}) // in this process or any other
	fmt.Println(d.Action, errors.Is(err, coordinator.ErrPaused))
	// Output: ESCALATE true
}

func ExampleCoordinator_Apply() {
	ctx := coordinator.WithAuthor(context.Background(), "scheduler", "the plan was upgraded")
	c, _, stop := exampleBudget("500 requests/min")
	defer stop()

	change, _ := c.Apply(ctx, coordinator.Spec{Name: "search", Limits: bucket.MustParse("800 requests/min")})
	fmt.Println(change.Changes)
	// Output: [500 requests/min -> 800 requests/min]
}

func ExampleBudget_Log() {
	ctx := coordinator.WithAuthor(context.Background(), "on-call", "vendor incident")
	_, budget, stop := exampleBudget("500 requests/min")
	defer stop()
	_, _ = budget.Pause(ctx, 5*time.Minute)

	for event, err := range budget.Log(ctx) {
		if err != nil {
			fmt.Println(err)
		}
		fmt.Printf("%s by %s: %s\n", event.Kind, event.By, event.Reason)
		break
	}
	// Output: pause by on-call: vendor incident
}
