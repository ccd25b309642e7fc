package coordinator_test

import (
	"fmt"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/ratebudget/ratebudget/coordinator"
	"github.com/ratebudget/ratebudget/lua/redistest"
)

func BenchmarkAcquire(b *testing.B) {
	rdb := redis.NewClient(&redis.Options{Addr: redistest.Start(b).Addr})
	c := coordinator.New(rdb)
	defer func() { _ = c.Close() }()
	budget, err := c.Declare(b.Context(), limited("1000M requests/min", "100000M tokens/min"))
	if err != nil {
		b.Fatal(err)
	}
	for _, callers := range []int{1, 16, 256} {
		b.Run(fmt.Sprint(callers, " callers"), func(b *testing.B) {
			b.ReportAllocs()
			var group sync.WaitGroup
			for range callers {
				group.Go(func() {
					request := tokens(100)
					for range b.N / callers {
						permit, err := budget.Acquire(b.Context(), request)
						if err != nil {
							b.Error(err)
							return
						}
						_ = permit.Done(b.Context(), nil)
					}
				})
			}
			group.Wait()
		})
	}
}
