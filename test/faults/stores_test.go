//go:build unix

package faults

import (
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ratebudget/ratebudget/lua/redistest"
	"github.com/ratebudget/ratebudget/test/internal/rig"
)

// aclRule is all that a Redis user needs, as docs/faults.md gives it.
const aclRule = "~ratebudget:* &ratebudget:* +@read +@write +@scripting +@pubsub +@connection -@dangerous +time +info"

// A store is a Redis deployment, and the handles with which to break it.
type store struct {
	url string // as a user would configure it

	server   *redistest.Server
	admin    *redis.Client
	relays   []*rig.Relay // worker n connects through relay n mod 2
	sentinel *rig.Sentinel
	cluster  *rig.Cluster
}

func withTimeout(url string, timeout time.Duration) string {
	if strings.Contains(url, "?") {
		return url + "&read_timeout=" + timeout.String()
	}
	return url + "?read_timeout=" + timeout.String()
}

func standalone(tb testing.TB) store {
	server := redistest.Start(tb)
	return store{url: server.URL, server: server, admin: rig.Client(tb, server)}
}

func relayed(tb testing.TB) store {
	s := standalone(tb)
	s.relays = []*rig.Relay{rig.StartRelay(tb, s.server), rig.StartRelay(tb, s.server)}
	return s
}

func encrypted(tb testing.TB) store {
	server := rig.StartTLS(tb)
	return store{url: server.SecureURL + "?tls_ca=" + url.QueryEscape(server.CAFile), server: server.Server}
}

func restricted(tb testing.TB) store {
	server := rig.StartACL(tb, "worker", marker, strings.Fields(aclRule+" --user admin on >admin ~* +@all")...)
	admin := redis.NewClient(&redis.Options{Addr: server.Addr, Username: "admin", Password: "admin"})
	tb.Cleanup(func() { admin.Close() })
	return store{url: server.URL, server: server, admin: admin}
}

// wantNothingDenied finds what the rule lacks even where ratebudget gets by without it.
func (s store) wantNothingDenied(tb testing.TB) {
	denied, err := s.admin.Do(tb.Context(), "acl", "log").Slice()
	check(tb, err)
	if len(denied) > 0 {
		tb.Errorf("the ACL rule denied %v", denied)
	}
}

func watched(tb testing.TB) store {
	s := rig.StartSentinel(tb)
	return store{url: "redis+sentinel://" + strings.Join(s.Addrs, ",") + "/" + rig.MasterName, sentinel: s}
}

func sharded(tb testing.TB) store {
	c := rig.StartCluster(tb)
	return store{url: "redis+cluster://" + strings.Join(c.Addrs, ","), cluster: c}
}
