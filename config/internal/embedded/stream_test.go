package embedded

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
)

func addEntries(t testing.TB, c redis.Cmdable, count int, limit int64) {
	t.Helper()
	for i := range count {
		values := []any{"n", i, "event", strings.Repeat("x", 150)}
		check(t, c.XAdd(t.Context(), &redis.XAddArgs{Stream: logKey, MaxLen: limit, Approx: true, Values: values}).Err())
	}
}

func TestLogAnswersAsMiniredisDoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, dir, random := t.Context(), t.TempDir(), rand.New(rand.NewPCG(1, 2))
		memory := miniredis.NewMiniRedis()
		defer memory.Close()
		model := newClient(memory.Dial)
		defer func() { check(t, model.Close()) }()
		clients := []redis.UniversalClient{open(t, dir), open(t, dir)}

		var ids []string
		pick := func(open string) string {
			id := ids[len(ids)-1-random.IntN(min(len(ids), 60))]
			ms, _, _ := strings.Cut(id, "-")
			return []string{open, id, "(" + id, ms}[random.IntN(4)]
		}
		for i := range 400 {
			c := clients[i%2]
			time.Sleep(time.Duration(random.IntN(2)) * time.Millisecond)
			add := &redis.XAddArgs{Stream: logKey, MaxLen: int64(20 + i/50%2*20), Approx: true, Values: []any{"text", strings.Repeat("\x00", random.IntN(3000))}}
			ids = append(ids, must(c.XAdd(ctx, add).Result()))
			equal(t, ids[i], model.XAdd(ctx, add).Val())
			equal(t, c.XLen(ctx, logKey).Val(), model.XLen(ctx, logKey).Val())
			low, high, count := pick("-"), pick("+"), random.Int64N(50)+1
			equal(t, must(c.XRangeN(ctx, logKey, low, high, count).Result()), model.XRangeN(ctx, logKey, low, high, count).Val())
			equal(t, must(c.XRevRangeN(ctx, logKey, high, low, count).Result()), model.XRevRangeN(ctx, logKey, high, low, count).Val())
		}
		if size := len(folder(t, dir)["budget-api.log"]); size > 2*41*3100 {
			t.Fatalf("the file has grown to %d bytes", size)
		}
	})
}

func TestDamagedLogIsNamedAndLeavesTheBudgetAlone(t *testing.T) {
	dir := t.TempDir()
	path, c := filepath.Join(dir, "budget-api.log"), open(t, dir)
	addEntries(t, c, 3, 10)
	b := must(os.ReadFile(path))
	b[headerSize+40] ^= 1
	check(t, os.WriteFile(path, b, fileMode))

	err := c.XRange(t.Context(), logKey, "-", "+").Err()
	mentions(t, err, path, "damaged", "the log")
	equal(t, isPermanent(err), true)
	equal(t, must(spendOne(c, "")), 1)
}
