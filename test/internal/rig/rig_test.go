package rig_test

import (
	"context"
	"crypto/x509"
	"errors"
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ratebudget/ratebudget/lua/redistest"
	"github.com/ratebudget/ratebudget/test/internal/rig"
	"github.com/ratebudget/ratebudget/test/internal/upstream"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestSentinelPromotesTheReplica(t *testing.T) {
	t.Parallel()
	sentinel := rig.StartSentinel(t)
	options, err := redis.ParseFailoverURL(sentinel.URL)
	must(t, err)
	rdb := redis.NewFailoverClient(options)
	defer rdb.Close()
	must(t, rdb.Incr(t.Context(), "n").Err())
	replica := rig.Client(t, sentinel.Replica)
	rig.Eventually(t, "replication", func() bool { return replica.Get(t.Context(), "n").Val() == "1" })

	sentinel.Failover()

	if n, err := rdb.Incr(t.Context(), "n").Result(); n != 2 {
		t.Errorf("the new master counts %d (error %v), want 2", n, err)
	}
}

func TestClusterMovesASlotWithItsKeys(t *testing.T) {
	t.Parallel()
	cluster := rig.StartCluster(t)
	options, err := redis.ParseClusterURL(cluster.URL)
	must(t, err)
	rdb := redis.NewClusterClient(options)
	defer rdb.Close()
	must(t, rdb.MSet(t.Context(), "{b}:1", "x", "{b}:2", "y").Err()) // slot 3300, on the first shard

	if moved := cluster.MoveSlots(); moved != 1 {
		t.Errorf("moved %d slots, want 1", moved)
	}

	if n := rig.Client(t, cluster.Shards[1]).DBSize(t.Context()).Val(); n != 2 {
		t.Errorf("the second shard has %d keys, want 2", n)
	}
	must(t, rdb.Get(t.Context(), "{b}:2").Err())
}

func TestTLSCertificateVerifies(t *testing.T) {
	server := rig.StartTLS(t)
	options, err := redis.ParseURL(server.SecureURL)
	must(t, err)
	ca, err := os.ReadFile(server.CAFile)
	must(t, err)
	options.TLSConfig.RootCAs = x509.NewCertPool()
	options.TLSConfig.RootCAs.AppendCertsFromPEM(ca)
	rdb := redis.NewClient(options)
	defer rdb.Close()
	must(t, rdb.Ping(t.Context()).Err())
}

func TestACLAdmitsOnlyItsUser(t *testing.T) {
	server := rig.StartACL(t, "worker", "p@ss", "~*", "+@all")
	must(t, rig.Client(t, server).Ping(t.Context()).Err())
	stranger := redis.NewClient(&redis.Options{Addr: server.Addr})
	defer stranger.Close()
	if err := stranger.Ping(t.Context()).Err(); !redis.IsAuthError(err) {
		t.Errorf("without a password: %v", err)
	}
}

func throughRelay(t *testing.T) (relay *rig.Relay, direct, relayed *redis.Client) {
	t.Helper()
	server := redistest.Start(t)
	relay = rig.StartRelay(t, server)
	relayed = redis.NewClient(&redis.Options{Addr: relay.Addr, MaxRetries: -1, ContextTimeoutEnabled: true})
	t.Cleanup(func() { relayed.Close() })
	return relay, rig.Client(t, server), relayed
}

func TestRelayDropsAReplyAfterTheScriptRan(t *testing.T) {
	relay, direct, relayed := throughRelay(t)
	count := redis.NewScript(`return redis.call("incr", KEYS[1])`)
	relay.DropReplies(1, "")
	if err := count.Run(t.Context(), relayed, []string{"n"}).Err(); err == nil || relay.Dropped() != 1 {
		t.Errorf("error %v with %d replies dropped", err, relay.Dropped())
	}
	before := rig.ReadStats(t, direct)
	if n, err := count.Run(t.Context(), relayed, []string{"n"}).Int(); n != 2 {
		t.Errorf("the second run counts %d (error %v), want 2", n, err)
	}
	if calls := rig.ReadStats(t, direct).Since(before).ScriptCalls; calls != 1 {
		t.Errorf("%d script calls, want 1", calls)
	}
}

func TestRelayCutsOnlySubscriptions(t *testing.T) {
	relay, _, relayed := throughRelay(t)
	subscription := relayed.Subscribe(t.Context(), "wake")
	defer subscription.Close()
	_, err := subscription.Receive(t.Context())
	must(t, err)
	relay.CutSubscriptions()
	for range 2 { // the second is after it has reconnected
		if message, err := subscription.Receive(t.Context()); err == nil {
			t.Errorf("received %v", message)
		}
	}
	must(t, relayed.Ping(t.Context()).Err())
}

func TestRelayPartitionsAndHeals(t *testing.T) {
	relay, _, relayed := throughRelay(t)
	relay.Partition()
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if relayed.Ping(ctx).Err() == nil {
		t.Error("a ping crossed the partition")
	}
	relay.Heal()
	must(t, relayed.Ping(t.Context()).Err())
}

func TestLoadRecordsEveryCall(t *testing.T) {
	api := upstream.Start(t, upstream.Config{Quotas: []upstream.Quota{{Limit: 10, Period: time.Hour}}})
	results := rig.Load{Callers: 4, Each: 3, Call: rig.Request{}.To(api.URL)}.Start(t).Wait()
	failed := results.Failed()
	if len(results.Succeeded()) != 10 || len(failed) != 2 || len(api.Log().Rejected()) != 2 {
		t.Fatalf("want 10 served and 2 refused: %v", results)
	}
	if refusal, ok := errors.AsType[*rig.StatusError](failed[0].Err); !ok || refusal.Status != http.StatusTooManyRequests {
		t.Errorf("a refusal is %v", failed[0].Err)
	}
}

func TestPercentileIsTheNearestRank(t *testing.T) {
	results := rig.Results{{Wait: 40}, {Wait: 10}, {Wait: 30}, {Wait: 20}}
	if median, p99 := results.Percentile(50), results.Percentile(99); median != 20 || p99 != 40 {
		t.Errorf("median %d and p99 %d, want 20 and 40", median, p99)
	}
}
