package speed

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/go-redis/redis_rate/v10"
	"github.com/redis/go-redis/v9"
	"github.com/ulule/limiter/v3"
	ulule "github.com/ulule/limiter/v3/drivers/store/redis"

	"github.com/ratebudget/ratebudget/bucket"
	"github.com/ratebudget/ratebudget/coordinator"
	"github.com/ratebudget/ratebudget/lua/redistest"
	"github.com/ratebudget/ratebudget/test/internal/rig"
)

// roomy is two paced limits that no row comes near.
var roomy = []string{"1000M requests/min", "1000000M tokens/min"}

// patience keeps a crowded machine from passing for an outage.
const patience = 30 * time.Second

var errRefused = errors.New("refused, though there was room")

// BenchmarkAcquire is one hot budget with room. The peers keep one limit to our
// two, and make one call even where we settle a different cost with a second.
func BenchmarkAcquire(b *testing.B) {
	for _, callers := range []int{1, 16, 64, 256} {
		for _, costs := range []string{"equal", "varied"} {
			for _, ending := range []string{"kept", "settled"} {
				b.Run(fmt.Sprintf("callers=%d/%s/%s", callers, costs, ending), func(b *testing.B) {
					price := equal
					if costs == "varied" {
						price = varied
					}
					raceLimiters(b, callers, price, ending == "settled")
				})
			}
		}
	}
}

// pricing gives the tokens of a caller's nth call.
type pricing func(caller, n int) int64

func equal(_, _ int) int64       { return 100 }
func varied(caller, n int) int64 { return 20 + int64(caller*131+n*37)%1000 }

func raceLimiters(b *testing.B, callers int, price pricing, settle bool) {
	ctx, server := b.Context(), redistest.Start(b)
	budget := declare(b, instance(b, server.Addr), coordinator.Spec{Name: "api", Limits: bucket.MustParse(roomy...)})
	plain := connect(b, server.Addr, callers)
	piped, err := connect(b, server.Addr, 0).AutoPipeline()
	check(b, err)
	race{callers: callers, redis: rig.Client(b, server)}.run(b,
		contestant{"ratebudget", acquire(ctx, budget, price, settle)},
		contestant{"redis_rate", allow(ctx, redis_rate.NewLimiter(plain), price)},
		contestant{"redis_rate, pipelined", allow(ctx, redis_rate.NewLimiter(piped), price)},
		contestant{"ulule", count(b, plain, price)},
		contestant{"ulule, pipelined", count(b, piped, price)},
	)
}

func acquire(ctx context.Context, budget *coordinator.Budget, price pricing, settle bool) call {
	return func(caller, n int) error {
		tokens := price(caller, n)
		permit, err := budget.Acquire(ctx, coordinator.Request{Cost: bucket.Cost{"tokens": tokens}})
		if err != nil {
			return err
		}
		if settle {
			return permit.Done(ctx, bucket.Cost{"tokens": tokens - 10})
		}
		return permit.Done(ctx, nil)
	}
}

func allow(ctx context.Context, peer *redis_rate.Limiter, price pricing) call {
	// The room is in the burst: a far higher rate would round each cost to nothing.
	limit := redis_rate.Limit{Rate: 1e6, Period: time.Second, Burst: 1e12}
	return func(caller, n int) error {
		result, err := peer.AllowN(ctx, "api", limit, int(price(caller, n)))
		if err == nil && result.Allowed == 0 {
			return errRefused
		}
		return err
	}
}

func count(b *testing.B, rdb ulule.Client, price pricing) call {
	store, err := ulule.NewStore(rdb)
	check(b, err)
	ctx, peer := b.Context(), limiter.New(store, limiter.Rate{Limit: 1e12, Period: time.Minute})
	return func(caller, n int) error {
		result, err := peer.Increment(ctx, "api", price(caller, n))
		if err == nil && result.Reached {
			return errRefused
		}
		return err
	}
}

// connect returns a client with that many connections, or go-redis's default for 0.
func connect(b *testing.B, addr string, pool int) *redis.Client {
	rdb := redis.NewClient(&redis.Options{Addr: addr, PoolSize: pool})
	b.Cleanup(func() { rdb.Close() })
	return rdb
}

// instance starts a coordinator with a client of its own.
func instance(b *testing.B, addr string) *coordinator.Coordinator {
	c := coordinator.New(connect(b, addr, 0), coordinator.WithTimeout(patience))
	b.Cleanup(func() { c.Close() })
	return c
}

// declare stores a budget that grants nothing without Redis, so that an outage fails the row.
func declare(b *testing.B, c *coordinator.Coordinator, spec coordinator.Spec) *coordinator.Budget {
	b.Helper()
	spec.OnOutage = coordinator.Refuse
	budget, err := c.Declare(b.Context(), spec)
	check(b, err)
	return budget
}
