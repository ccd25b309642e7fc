package coordinator

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"
)

// Check reaches the store, and returns what in its set-up can lose budgets or
// dead letters. It reads INFO, because managed services forbid CONFIG.
func (c *Coordinator) Check(ctx context.Context) (warnings []string, err error) {
	return bounded(ctx, c, func(ctx context.Context) (warnings []string, err error) {
		if err := c.rdb.Ping(ctx).Err(); err != nil {
			return nil, err
		}
		cluster, ok := c.rdb.(*redis.ClusterClient)
		if !ok {
			return risks(ctx, c.rdb), nil
		}
		var mu sync.Mutex
		err = cluster.ForEachMaster(ctx, func(ctx context.Context, shard *redis.Client) error {
			found := risks(ctx, shard)
			mu.Lock()
			defer mu.Unlock()
			for _, risk := range found {
				warnings = append(warnings, shard.Options().Addr+": "+risk)
			}
			return nil
		})
		return warnings, err
	})
}

// risks finds none where INFO is refused, or silent on a setting.
func risks(ctx context.Context, rdb redis.Cmdable) (found []string) {
	info := map[string]string{}
	for line := range strings.Lines(rdb.Info(ctx).Val()) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		info[name] = value
	}
	// No key has a TTL, so the volatile policies are safe.
	if policy := info["maxmemory_policy"]; strings.HasPrefix(policy, "allkeys") {
		found = append(found, fmt.Sprintf("maxmemory-policy is %s, which can evict budgets and dead letters: set it to noeviction", policy))
	}
	if info["aof_enabled"] == "0" {
		found = append(found, "appendonly is off, so a restart of Redis can lose dead letters and spent quota: set it to yes")
	}
	return found
}
