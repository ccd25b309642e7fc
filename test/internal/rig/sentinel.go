package rig

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/ratebudget/ratebudget/lua/redistest"
)

// MasterName is what the sentinels call their master.
const MasterName = "budgets"

// Sentinel is a master and a replica, watched by three sentinels.
type Sentinel struct {
	Master, Replica *redistest.Server
	Addrs           []string // of the sentinels
	URL             string   // for redis.ParseFailoverURL

	tb       testing.TB
	watchers []*redis.SentinelClient
}

// StartSentinel returns once a failover could succeed.
func StartSentinel(tb testing.TB) *Sentinel {
	tb.Helper()
	s := &Sentinel{tb: tb, Master: redistest.Start(tb, "--repl-diskless-sync-delay", "0")}
	masterPort := strconv.Itoa(s.Master.Port)
	s.Replica = redistest.Start(tb, "--replicaof", "127.0.0.1", masterPort)
	// A replica that was there first is known at once, not in ten seconds.
	master := Client(tb, s.Master)
	Eventually(tb, "the replica to catch up", func() bool {
		return strings.Contains(master.Info(tb.Context(), "replication").Val(), "state=online")
	})

	for range 3 {
		server := redistest.Start(tb,
			"--sentinel", "monitor", MasterName, "127.0.0.1", masterPort, "2",
			"--sentinel", "down-after-milliseconds", MasterName, "1000",
			"--sentinel", "failover-timeout", MasterName, "3000")
		watcher := redis.NewSentinelClient(&redis.Options{Addr: server.Addr})
		tb.Cleanup(func() { watcher.Close() })
		s.Addrs, s.watchers = append(s.Addrs, server.Addr), append(s.watchers, watcher)
	}
	s.await("the sentinels to meet", func(master map[string]string) bool {
		return master["num-slaves"] == "1" && master["num-other-sentinels"] == "2"
	})
	s.URL = "redis://" + s.Addrs[0] + "/0?master_name=" + MasterName + "&addr=" + strings.Join(s.Addrs[1:], "&addr=")
	return s
}

// Failover kills the master and returns when every sentinel names the replica
// in its place. Master and Replica trade places; the latter stays down.
func (s *Sentinel) Failover() {
	s.tb.Helper()
	s.Master.Stop()
	s.Master, s.Replica = s.Replica, s.Master
	s.await("the replica's promotion", func(master map[string]string) bool {
		return master["port"] == strconv.Itoa(s.Master.Port)
	})
}

// await waits until something holds in every sentinel's view of the master.
func (s *Sentinel) await(what string, holds func(master map[string]string) bool) {
	s.tb.Helper()
	Eventually(s.tb, what, func() bool {
		return !slices.ContainsFunc(s.watchers, func(w *redis.SentinelClient) bool {
			return !holds(w.Master(s.tb.Context(), MasterName).Val())
		})
	})
}
