package embedded

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
)

// longScript is 400 lines of functions followed by the calls of a typical grant.
func longScript(salt int) *redis.Script {
	var b strings.Builder
	for i := range 80 {
		fmt.Fprintf(&b, "local function f%d(a, b)\n  local c = math.max(a, b) + %d\n  if c > a * 2 then return {a, c} end\n  return {b, c}\nend\n", i, salt)
	}
	b.WriteString(`
local now = redis.call('TIME')
local state = redis.call('HMGET', KEYS[1], 'spent', 'at', 'limits')
redis.call('ZRANGE', KEYS[2], 0, 15)
redis.call('HSET', KEYS[1], 'at', now[2], 'limits', string.rep('x', 200))
redis.call('ZADD', KEYS[2], now[2], 'instance')
return redis.call('HINCRBY', KEYS[1], 'spent', f79(1, 2)[1])`)
	return redis.NewScript(b.String())
}

func BenchmarkScript(b *testing.B) {
	c, script := open(b, b.TempDir()), longScript(0)
	b.ReportAllocs()
	for b.Loop() {
		check(b, script.Run(b.Context(), c, []string{stateKey, lineKey}).Err())
	}
}

// BenchmarkOneShot is a command's whole use of the store, with a script that is compiled anew and without.
func BenchmarkOneShot(b *testing.B) {
	for _, compile := range []bool{false, true} {
		b.Run(fmt.Sprint("compile=", compile), func(b *testing.B) {
			dir, script := b.TempDir(), longScript(0)
			for i := 0; b.Loop(); i++ {
				if compile {
					script = longScript(b.N + i)
				}
				c := must(Open(dir))
				check(b, c.HMGet(b.Context(), stateKey, "limits").Err())
				check(b, script.Run(b.Context(), c, []string{stateKey, lineKey}).Err())
				check(b, c.Close())
			}
		})
	}
}

func BenchmarkLog(b *testing.B) {
	for _, size := range []int{10_000, 100_000} {
		dir := b.TempDir()
		c := open(b, dir)
		addEntries(b, c, size, int64(size))
		b.Run(fmt.Sprint("append/", size), func(b *testing.B) {
			for b.Loop() {
				addEntries(b, c, 1, int64(size))
			}
		})
		b.Run(fmt.Sprint("open-and-tail/", size), func(b *testing.B) {
			for b.Loop() {
				c := must(Open(dir))
				check(b, c.XRevRangeN(b.Context(), logKey, "+", "-", 50).Err())
				check(b, c.Close())
			}
		})
	}
}

func BenchmarkDeadLetters(b *testing.B) {
	store := redis.NewScript(`
for i = ARGV[1] + 1, ARGV[1] + ARGV[2] do
  redis.call('ZADD', KEYS[1], i, i)
  redis.call('HSET', KEYS[2], i, ARGV[3])
end
return 1`)
	for _, size := range []int{10_000, 100_000} {
		dir, keys, letter := b.TempDir(), []string{deadKey, lettersKey}, strings.Repeat("x", 1000)
		c := open(b, dir)
		for i := 0; i < size; i += 1000 {
			check(b, store.Run(b.Context(), c, keys, i, 1000, letter).Err())
		}
		b.Run("add/"+strconv.Itoa(size), func(b *testing.B) {
			for b.Loop() {
				check(b, store.Run(b.Context(), c, keys, size, 1, letter).Err())
			}
		})
		b.Run("open-and-count/"+strconv.Itoa(size), func(b *testing.B) {
			for b.Loop() {
				c := must(Open(dir))
				check(b, c.ZCard(b.Context(), deadKey).Err())
				check(b, c.Close())
			}
		})
	}
}
