package redistest_test

import (
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/ratebudget/ratebudget/lua/redistest"
)

func TestRestartComesBackEmptyAtTheSameAddress(t *testing.T) {
	server := redistest.Start(t)
	rdb := redis.NewClient(&redis.Options{Addr: server.Addr})
	defer rdb.Close()
	if err := rdb.Set(t.Context(), "key", "value", 0).Err(); err != nil {
		t.Fatal(err)
	}

	server.Restart()

	if keys, err := rdb.DBSize(t.Context()).Result(); err != nil || keys != 0 {
		t.Errorf("after a restart: %d keys, error %v; want none", keys, err)
	}
}
