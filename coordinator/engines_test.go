package coordinator_test

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/ratebudget/ratebudget/config"
	"github.com/ratebudget/ratebudget/lua/redistest"
)

// onBoth runs a test on the embedded store and on a real Redis, in fake time.
func onBoth(t *testing.T, test func(*testing.T, *world)) {
	t.Parallel()
	t.Run("embedded", func(t *testing.T) {
		store := config.Config{State: t.TempDir()}
		synctest.Test(t, func(t *testing.T) {
			test(t, &world{t: t, start: time.Now(), connect: func() redis.UniversalClient {
				rdb, err := store.Connect()
				must(t, err)
				return rdb
			}})
		})
	})
	t.Run("redis", func(t *testing.T) { onRedis(t, test) })
}

// onRedis runs a test on a real Redis, whose scripts are told the fake time.
func onRedis(t *testing.T, test func(*testing.T, *world)) {
	link := newLink(t)
	synctest.Test(t, func(t *testing.T) {
		link.hub = miniredis.NewMiniRedis()
		t.Cleanup(link.hub.Close)
		test(t, &world{t: t, start: time.Now(), link: link, connect: link.connect})
	})
}

// A link carries commands out of a fake-time bubble to a real Redis, and its
// messages back in through a hub. Time stands still while a command is out.
type link struct {
	hub *miniredis.Miniredis

	mu       sync.Mutex
	commands chan redis.Cmder
	messages chan []*redis.Message

	scripts     atomic.Int64
	deaf        atomic.Bool  // messages are lost
	down        atomic.Bool  // commands are refused
	frozen      atomic.Bool  // commands hang
	dropReplies atomic.Int64 // every so many scripts run, but their reply is lost
}

func newLink(t *testing.T) *link {
	rdb := redis.NewClient(&redis.Options{Addr: redistest.Start(t).Addr, ReadTimeout: time.Minute})
	ctx := context.Background()
	subscription := rdb.PSubscribe(ctx, "*")
	l := &link{commands: make(chan redis.Cmder), messages: make(chan []*redis.Message)}
	go func() {
		for cmd := range l.commands {
			_ = rdb.Process(ctx, cmd)
			_ = subscription.Ping(ctx) // its pong follows whatever the command published
			var heard []*redis.Message
			for {
				received, err := subscription.Receive(ctx)
				if message, ok := received.(*redis.Message); ok {
					heard = append(heard, message)
				} else if _, pong := received.(*redis.Pong); pong || err != nil {
					break
				}
			}
			l.messages <- heard
		}
	}()
	t.Cleanup(func() {
		close(l.commands)
		_ = errors.Join(subscription.Close(), rdb.Close())
	})
	return l
}

func (l *link) connect() redis.UniversalClient {
	rdb := redis.NewClient(&redis.Options{
		Addr:   "127.0.0.1:0", // never dialled, nor looked up
		Dialer: func(context.Context, string, string) (net.Conn, error) { return l.hub.Dial() },
	})
	rdb.AddHook(l)
	return rdb
}

func (*link) DialHook(next redis.DialHook) redis.DialHook { return next }

func (*link) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (l *link) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if cmd.Name() == "hello" || cmd.Name() == "client" {
			return next(ctx, cmd)
		}
		for l.frozen.Load() {
			time.Sleep(10 * time.Millisecond)
		}
		if l.down.Load() {
			return errors.New("connection refused")
		}
		if !strings.HasPrefix(cmd.Name(), "eval") {
			return l.send(cmd)
		}
		args := slices.Clone(cmd.Args())
		second := 4 + args[2].(int) // after the command, the script, the keys and their count, and one argument
		if second < len(args) && args[second] == "" && args[2] == 1 {
			args[second] = time.Now().UnixMilli()
		} else {
			args = append(args, time.Now().UnixMilli())
		}
		timed := redis.NewCmd(ctx, args...)
		err := l.send(timed)
		if n, every := l.scripts.Add(1), l.dropReplies.Load(); every > 0 && n%every == 0 {
			return errors.New("the reply was lost")
		}
		cmd.(*redis.Cmd).SetVal(timed.Val())
		return err
	}
}

func (l *link) send(cmd redis.Cmder) error {
	l.mu.Lock()
	l.commands <- cmd
	heard := <-l.messages
	l.mu.Unlock()
	for _, message := range heard {
		if !l.deaf.Load() {
			l.hub.Publish(message.Channel, message.Payload)
		}
	}
	return cmd.Err()
}

// do runs a command behind the fleet's back.
func (l *link) do(t *testing.T, args ...any) *redis.Cmd {
	t.Helper()
	cmd := redis.NewCmd(context.Background(), args...)
	must(t, l.send(cmd))
	return cmd
}
