// Package embedded is the store for one host: miniredis in process, running the same scripts as Redis,
// with its state in a folder that all of one user's processes share.
//
// Keys that are used together live in one file. A command locks its files, catches up with what other
// processes wrote, runs, and saves its writes before it answers. Plain reads take no lock.
//
// Only what a budget needs is supported: single commands on hashes, sets, sorted sets and the log's
// stream, scripts that declare their keys, and pub/sub. Anything else is refused, since it would not be kept.
package embedded

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// Open returns a client of the store in dir, which it creates if need be. Close releases everything.
//
// An error about a file that is damaged or in a newer format has a method Permanent that returns true.
func Open(dir string) (redis.UniversalClient, error) {
	dir, err := filepath.Abs(dir)
	if err == nil {
		err = os.MkdirAll(dir, dirMode)
	}
	if err != nil {
		return nil, fmt.Errorf("embedded store: %w", err)
	}
	s := &store{
		dir:    dir,
		memory: miniredis.NewMiniRedis(),
		groups: map[place]*group{},
		closed: make(chan struct{}),
		active: make(chan struct{}, 1),
	}
	// Dialling is the only way to start miniredis without a port.
	conn, err := s.memory.Dial()
	if err != nil {
		return nil, fmt.Errorf("embedded store: %w", err)
	}
	_ = conn.Close()
	s.server = s.memory.Server()
	s.server.SetPreHook(s.intercept)

	c := &client{Client: newClient(s.dial), store: s}
	c.AddHook(s)
	c.subscriber = sync.OnceValue(func() *redis.Client { return newClient(s.dialSubscriber) })
	return c, nil
}

// client sends subscriptions through connections of their own kind; see [outbox].
type client struct {
	*redis.Client
	store      *store
	subscriber func() *redis.Client
}

func newClient(dial func() (net.Conn, error)) *redis.Client {
	return redis.NewClient(&redis.Options{
		Addr:   "embedded",
		Dialer: func(context.Context, string, string) (net.Conn, error) { return dial() },
		// A command must run once and to its end while its files are locked.
		MaxRetries:               -1,
		DialerRetries:            1,
		ReadTimeout:              -1,
		WriteTimeout:             -1,
		ConnMaxIdleTime:          -1,
		Protocol:                 2,
		DisableIdentity:          true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	})
}

// Subscribe listens to messages from every process that shares the store.
func (c *client) Subscribe(ctx context.Context, channels ...string) *redis.PubSub {
	return c.subscriber().Subscribe(ctx, channels...)
}

// PSubscribe is like Subscribe, but hears only about budgets that this client has used.
func (c *client) PSubscribe(ctx context.Context, patterns ...string) *redis.PubSub {
	return c.subscriber().PSubscribe(ctx, patterns...)
}

// Close lets running commands finish, fails those that wait for a lock, and ends every goroutine
// but one that is queued behind a suspended process, which ends when that lets go.
func (c *client) Close() error {
	if !c.store.stop() {
		return redis.ErrClosed
	}
	err := errors.Join(c.Client.Close(), c.subscriber().Close())
	c.store.memory.Close()
	c.store.writers.Wait()
	return err
}
