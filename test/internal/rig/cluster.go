package rig

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/ratebudget/ratebudget/lua/redistest"
)

const shards, slots = 3, 16384

// Cluster is a Redis Cluster of three shards with no replicas.
type Cluster struct {
	Shards []*redistest.Server
	Addrs  []string
	URL    string // for redis.ParseClusterURL

	tb    testing.TB
	nodes []*redis.Client
}

// StartCluster returns once every shard serves its slots.
func StartCluster(tb testing.TB) *Cluster {
	tb.Helper()
	ctx, c := tb.Context(), &Cluster{tb: tb}
	for i := range shards {
		bus := strconv.Itoa(redistest.FreePort(tb))
		server := redistest.Start(tb, "--cluster-enabled", "yes", "--cluster-port", bus)
		node := Client(tb, server)
		check(tb, node.Do(ctx, "cluster", "set-config-epoch", i+1).Err())
		check(tb, node.Do(ctx, "cluster", "addslotsrange", i*slots/shards, (i+1)*slots/shards-1).Err())
		for _, earlier := range c.nodes {
			check(tb, earlier.Do(ctx, "cluster", "meet", "127.0.0.1", server.Port, bus).Err())
		}
		c.Shards, c.Addrs, c.nodes = append(c.Shards, server), append(c.Addrs, server.Addr), append(c.nodes, node)
	}
	for _, node := range c.nodes {
		Eventually(tb, "the cluster to form", func() bool {
			return strings.Contains(node.ClusterInfo(ctx).Val(), "cluster_state:ok")
		})
	}
	c.URL = "redis://" + c.Addrs[0] + "?addr=" + strings.Join(c.Addrs[1:], "&addr=")
	return c
}

// MoveSlots moves each slot that holds a key to the next shard, and returns
// how many there were.
func (c *Cluster) MoveSlots() int {
	c.tb.Helper()
	ctx, owners := c.tb.Context(), map[int]int{}
	for shard, node := range c.nodes {
		keys, err := node.Keys(ctx, "*").Result()
		check(c.tb, err)
		for _, key := range keys {
			slot, err := node.ClusterKeySlot(ctx, key).Result()
			check(c.tb, err)
			owners[int(slot)] = shard
		}
	}
	for slot, shard := range owners {
		c.move(slot, shard, (shard+1)%shards)
	}
	return len(owners)
}

// awaitAgreement waits until the shards share one view. A shard that claims a slot
// before it has heard the latest epoch loses it again, and drops its keys.
func (c *Cluster) awaitAgreement() {
	c.tb.Helper()
	Eventually(c.tb, "the shards to agree", func() bool {
		views := map[string]bool{}
		for _, node := range c.nodes {
			var shards []string
			for line := range strings.Lines(node.ClusterNodes(c.tb.Context()).Val()) {
				fields := strings.Fields(line)
				shards = append(shards, fields[0]+strings.Join(fields[6:], " ")) // its id, epoch and slots
			}
			slices.Sort(shards)
			views[strings.Join(shards, "\n")] = true
		}
		return len(views) == 1
	})
}

// move goes key by key, so that clients meet ASK and TRYAGAIN as well as MOVED.
func (c *Cluster) move(slot, from, to int) {
	c.tb.Helper()
	ctx, source, target := c.tb.Context(), c.nodes[from], c.nodes[to]
	c.awaitAgreement()
	sourceID, targetID := source.ClusterMyID(ctx).Val(), target.ClusterMyID(ctx).Val()
	check(c.tb, target.Do(ctx, "cluster", "setslot", slot, "importing", sourceID).Err())
	check(c.tb, source.Do(ctx, "cluster", "setslot", slot, "migrating", targetID).Err())
	for {
		keys, err := source.ClusterGetKeysInSlot(ctx, slot, 1).Result()
		check(c.tb, err)
		if len(keys) == 0 {
			break
		}
		check(c.tb, source.Do(ctx, "migrate", "127.0.0.1", c.Shards[to].Port, keys[0], 0, 5000, "replace").Err())
	}
	for _, node := range []*redis.Client{target, source} {
		check(c.tb, node.Do(ctx, "cluster", "setslot", slot, "node", targetID).Err())
	}
}
