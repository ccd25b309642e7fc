package embedded

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gofrs/flock"
	"github.com/redis/go-redis/v9"
)

const (
	stateKey   = "ratebudget:{api}:state"
	lineKey    = "ratebudget:{api}:line"
	logKey     = "ratebudget:{api}:log"
	deadKey    = "ratebudget:{api}:dead"
	lettersKey = "ratebudget:{api}:letters"
	channel    = "ratebudget:{api}:events"
	stateFile  = "budget-api.state"
)

// spend raises a counter in each of two keys, and stores its argument.
var spend = redis.NewScript(`
local n = redis.call('HINCRBY', KEYS[1], 'spent', 1)
redis.call('HSET', KEYS[1], 'note', ARGV[1])
redis.call('ZADD', KEYS[2], n, 'spent')
redis.call('PUBLISH', 'ratebudget:{api}:events', n)
return n`)

func spendOne(c redis.Scripter, note string) (int, error) {
	return spend.Run(context.Background(), c, []string{stateKey, lineKey}, note).Int()
}

func open(t testing.TB, dir string) redis.UniversalClient {
	t.Helper()
	c := must(Open(dir))
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t testing.TB, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %.200v, want %.200v", fmt.Sprint(got), fmt.Sprint(want))
	}
}

func mentions(t testing.TB, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Fatalf("got error %v, want one that mentions %q", err, word)
		}
	}
}

func isPermanent(err error) bool {
	var p interface{ Permanent() bool }
	return errors.As(err, &p) && p.Permanent()
}

// spent checks that both of spend's counters agree.
func spent(t testing.TB, c redis.Cmdable) int {
	t.Helper()
	n := must(c.HGet(t.Context(), stateKey, "spent").Int())
	equal(t, must(c.ZScore(t.Context(), lineKey, "spent").Result()), float64(n))
	return n
}

func folder(t *testing.T, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	for _, e := range must(os.ReadDir(dir)) {
		files[e.Name()] = string(must(os.ReadFile(filepath.Join(dir, e.Name()))))
	}
	return files
}

func TestEveryTypeSurvivesRewritesAndReopening(t *testing.T) {
	ctx, dir := t.Context(), t.TempDir()
	c := open(t, dir)
	big := strings.Repeat("\x00\xff\r\n", 1<<19)
	scores := []redis.Z{{Score: math.Inf(-1), Member: "a"}, {Score: 0.1, Member: ""}, {Score: 1798761600000001, Member: "c"}}
	check(t, c.SAdd(ctx, "ratebudget:budgets", "api", "gone").Err())
	check(t, c.SRem(ctx, "ratebudget:budgets", "gone").Err())
	check(t, c.ZAdd(ctx, deadKey, scores...).Err())
	check(t, c.HSet(ctx, lettersKey, "big", big, "", "").Err())
	check(t, c.HSet(ctx, lettersKey, "next", big[:blockSize]).Err())
	check(t, c.Close())

	c = open(t, dir)
	equal(t, c.SMembers(ctx, "ratebudget:budgets").Val(), []string{"api"})
	equal(t, c.ZRangeWithScores(ctx, deadKey, 0, -1).Val(), scores)
	equal(t, c.HGetAll(ctx, lettersKey).Val(), map[string]string{"big": big, "": "", "next": big[:blockSize]})
}

func TestClientsSeeEachOtherAndTheFileStaysSmall(t *testing.T) {
	dir := t.TempDir()
	clients := []redis.UniversalClient{open(t, dir), open(t, dir)}
	for i := range 300 {
		equal(t, must(spendOne(clients[i%2], strings.Repeat("x", 1000))), i+1)
	}
	if size := len(folder(t, dir)[stateFile]); size > 2*minRoom {
		t.Fatalf("the file has grown to %d bytes", size)
	}
}

func TestReadingWritesNothing(t *testing.T) {
	ctx, dir := t.Context(), t.TempDir()
	must(spendOne(open(t, dir), ""))
	before := folder(t, dir)
	c := open(t, dir)
	equal(t, spent(t, c), 1)
	equal(t, must(c.Eval(ctx, `return redis.call('EXISTS', KEYS[1], KEYS[2])`, []string{stateKey, lineKey}).Int()), 2)
	equal(t, must(c.XLen(ctx, logKey).Result()), 0)
	equal(t, must(c.HLen(ctx, "ratebudget:{other}:state").Result()), 0)
	check(t, c.Ping(ctx).Err())
	check(t, c.Info(ctx).Err())
	equal(t, folder(t, dir), before)
}

func TestNamesGetPrivateFilesOfTheirOwn(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "state")
	c := open(t, dir)
	names := []string{"api", "API", "..", "../up", "con", strings.Repeat("A", 64)}
	for _, name := range names {
		check(t, c.HSet(t.Context(), "ratebudget:{"+name+"}:state", "name", name).Err())
	}
	folded := map[string]bool{}
	for name := range folder(t, dir) {
		folded[strings.ToLower(name)] = true
		if runtime.GOOS != "windows" {
			equal(t, must(os.Stat(filepath.Join(dir, name))).Mode().Perm(), fileMode)
			equal(t, must(os.Stat(dir)).Mode().Perm(), dirMode)
		}
	}
	equal(t, len(folded), 2*len(names))
}

func TestDeletingReachesEveryFile(t *testing.T) {
	ctx, dir := t.Context(), t.TempDir()
	c, keys := open(t, dir), []string{stateKey, lineKey, logKey, lettersKey, deadKey}
	must(spendOne(c, ""))
	addEntries(t, c, 1, 10)
	check(t, c.HSet(ctx, lettersKey, "1", "a private prompt").Err())
	equal(t, must(c.Eval(ctx, `return redis.call('DEL', unpack(KEYS))`, keys).Int()), 4)
	equal(t, must(open(t, dir).Exists(ctx, keys...).Result()), 0)
	equal(t, strings.Contains(folder(t, dir)["budget-api.dead"], "private"), false)
}

func TestDeadLettersAreCountedRightAfterEveryChange(t *testing.T) {
	ctx, dir := t.Context(), t.TempDir()
	writer, reader := open(t, dir), open(t, dir)
	counted := func(ids, letters int64) {
		t.Helper()
		equal(t, must(reader.ZCard(ctx, deadKey).Result()), ids)
		equal(t, must(reader.HLen(ctx, lettersKey).Result()), letters)
		equal(t, int64(len(must(reader.HKeys(ctx, lettersKey).Result()))), letters)
	}
	counted(0, 0)
	for i := range int64(6) {
		check(t, writer.HSet(ctx, lettersKey, i, strings.Repeat("x", minRoom/3)).Err())
		counted(i, i+1)
		check(t, writer.ZAdd(ctx, deadKey, redis.Z{Member: i}).Err())
		counted(i+1, i+1)
	}
	check(t, writer.Del(ctx, deadKey).Err())
	counted(0, 6)
	check(t, writer.Del(ctx, lettersKey).Err())
	counted(0, 0)
}

func TestWhatWouldNotBeKeptIsRefused(t *testing.T) {
	ctx, c := t.Context(), open(t, t.TempDir())
	mentions(t, c.Set(ctx, stateKey, 1, 0).Err(), "does not support", "SET")
	mentions(t, c.Expire(ctx, stateKey, time.Hour).Err(), "does not support")
	mentions(t, c.FlushAll(ctx).Err(), "does not support")
	mentions(t, c.Eval(ctx, `redis.call('HSET', ARGV[1], 'a', 1)`, []string{stateKey}, lettersKey).Err(), "did not declare")
	_, err := c.Pipelined(ctx, func(p redis.Pipeliner) error { return p.HSet(ctx, stateKey, "a", 1).Err() })
	mentions(t, err, "pipelines")
}

func TestDamageIsNeverAFreshBudget(t *testing.T) {
	dir := t.TempDir()
	path, c := filepath.Join(dir, stateFile), open(t, dir)
	for range 3 {
		must(spendOne(c, "note"))
	}
	good := must(os.ReadFile(path))
	cases := map[string]string{"emptied": "", "garbage": "{not ours}", "halved": string(good[:len(good)/2]), "zeroed": strings.Repeat("\x00", len(good))}
	for i := range len(strings.TrimRight(string(good), "\x00")) {
		cases["byte "+strconv.Itoa(i)] = string(good[:i]) + string([]byte{good[i] ^ 0x40}) + string(good[i+1:])
	}
	for name, bad := range cases {
		check(t, os.WriteFile(path, []byte(bad), fileMode))
		c := must(Open(dir))
		_, err := spendOne(c, "")
		if !isPermanent(err) || !isPermanent(c.HLen(t.Context(), stateKey).Err()) {
			t.Fatalf("%s: got %v", name, err)
		}
		mentions(t, err, path, "damaged", "delete it")
		equal(t, string(must(os.ReadFile(path))), bad)
		check(t, c.Close())
	}
	check(t, os.RemoveAll(dir))
	equal(t, must(spendOne(c, "")), 1)
}

func TestNewerFormatIsRefusedByName(t *testing.T) {
	dir := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, stateFile), []byte("ratebudget store 12\n"), fileMode))
	_, err := spendOne(open(t, dir), "")
	mentions(t, err, stateFile, "format 12", "upgrade")
	equal(t, isPermanent(err), true)
}

func TestPowerCutLosesOnlyTheLastWrites(t *testing.T) {
	dir := t.TempDir()
	path, c := filepath.Join(dir, stateFile), open(t, dir)
	for range 3 {
		must(spendOne(c, ""))
	}
	b := must(os.ReadFile(path))
	clear(b[len(strings.TrimRight(string(b), "\x00"))-20:])
	check(t, os.WriteFile(path, b, fileMode))
	equal(t, must(spendOne(open(t, dir), "")), 3)
	equal(t, spent(t, open(t, dir)), 3)
}

func TestStoppedHolderHangsNobody(t *testing.T) {
	usual := lockPatience
	t.Cleanup(func() { lockPatience = usual })
	dir := t.TempDir()
	c, closing := open(t, dir), open(t, dir)
	must(spendOne(c, ""))
	holder := flock.New(filepath.Join(dir, stateFile+".lock"))
	check(t, holder.Lock())

	equal(t, spent(t, c), 1)
	check(t, c.HSet(t.Context(), "ratebudget:{other}:state", "a", 1).Err())
	errs := make(chan error)
	write := func(ctx context.Context, c redis.Cmdable) { errs <- c.HSet(ctx, stateKey, "spent", 99).Err() }

	go write(t.Context(), closing)
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	go write(ctx, c)
	equal(t, errors.Is(<-errs, context.DeadlineExceeded), true)
	check(t, closing.Close())
	equal(t, errors.Is(<-errs, redis.ErrClosed), true)

	lockPatience = 10 * time.Millisecond
	for range 3 {
		go write(t.Context(), c)
	}
	for range 3 {
		err := <-errs
		mentions(t, err, holder.Path(), "suspended")
		equal(t, isPermanent(err), false)
	}

	lockPatience = usual
	check(t, holder.Unlock())
	equal(t, must(spendOne(open(t, dir), "")), 2)
	equal(t, must(spendOne(c, "")), 3)
}

func TestContendingInABubbleTakesNoTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, start := t.TempDir(), time.Now()
		var wg sync.WaitGroup
		for range 4 {
			c := open(t, dir)
			for range 25 {
				wg.Go(func() { must(spendOne(c, "")) })
			}
		}
		wg.Wait()
		equal(t, spent(t, open(t, dir)), 100)
		equal(t, time.Since(start), 0)
	})
}

func TestScriptsReadTheBubblesClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := open(t, t.TempDir())
		time.Sleep(time.Hour)
		equal(t, must(c.Eval(t.Context(), `return redis.call('TIME')[1]`, []string{stateKey}).Int64()), time.Now().Unix())
	})
}

func TestMessagesArriveOnceAndInOrderAcrossRewrites(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		speaker, listener := open(t, dir), open(t, dir)
		must(spendOne(speaker, "before the subscription"))
		sub := listener.Subscribe(t.Context(), channel)
		defer func() { check(t, sub.Close()) }()
		messages := sub.Channel()
		synctest.Wait()

		for range 20 {
			must(spendOne(speaker, strings.Repeat("x", minRoom/4)))
		}
		time.Sleep(fastPoll)
		synctest.Wait()
		equal(t, len(messages), 20)
		must(spendOne(listener, ""))
		time.Sleep(time.Minute)
		must(spendOne(speaker, ""))
		time.Sleep(slowPoll)
		synctest.Wait()
		equal(t, len(messages), 22)
		for i := range 22 {
			equal(t, (<-messages).Payload, strconv.Itoa(i+2))
		}
	})
}

func TestSubscriberThatNeverReadsFreezesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := open(t, t.TempDir())
		c.Subscribe(t.Context(), channel)
		synctest.Wait()
		flood := `for i = 1, tonumber(ARGV[2]) do redis.call('PUBLISH', ARGV[1], i) end return 1`
		check(t, c.Eval(t.Context(), flood, []string{stateKey}, channel, outboxSize+10).Err())
		equal(t, must(spendOne(c, "")), 1)
	})
}
