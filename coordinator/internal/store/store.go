// Package store is the coordinator's side of the scripts: key names, what each
// script is sent, and what it answers. Times are milliseconds on the store's clock.
package store

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/ratebudget/ratebudget/lua"
)

// Format is the version of what is stored. docs/operations.md describes it.
const Format = 1

const (
	prefix   = "ratebudget:"
	registry = prefix + "budgets"

	// ChangedChannel carries the state key of a budget whose waiters should ask again.
	ChangedChannel = prefix + "changed"
)

// WakeChannel carries "LANE MILLISECONDS": when one of an instance's lanes should ask.
func WakeChannel(instance string) string { return prefix + "wake:" + instance }

// ChangedBudget returns the budget that a message on ChangedChannel is about.
func ChangedBudget(message string) string {
	return strings.TrimSuffix(strings.TrimPrefix(message, prefix+"{"), "}:state")
}

// Budget is one budget's keys. They share a hash tag, and so a Cluster slot.
type Budget struct {
	rdb  redis.UniversalClient
	name string
	keys []string
}

// Open returns the named budget without touching the store.
func Open(rdb redis.UniversalClient, name string) *Budget {
	b := &Budget{rdb: rdb, name: name}
	b.keys = []string{b.key("state"), b.key("pauses"), b.key("line"), b.key("expiry")}
	return b
}

func (b *Budget) key(part string) string { return prefix + "{" + b.name + "}:" + part }

// Names lists the budgets that have been stored and not deleted, in order.
func Names(ctx context.Context, rdb redis.UniversalClient) ([]string, error) {
	names, err := rdb.SMembers(ctx, registry).Result()
	slices.Sort(names)
	return names, err
}

// Register adds the budget to Names.
func (b *Budget) Register(ctx context.Context) error {
	return b.rdb.SAdd(ctx, registry, b.name).Err()
}

// Unregister removes the budget from Names.
func (b *Budget) Unregister(ctx context.Context) error {
	return b.rdb.SRem(ctx, registry, b.name).Err()
}

// A script is expanded on first use, so that a one-shot command pays only for its own.
type script func() *redis.Script

func newScript(name string) script {
	return sync.OnceValue(func() *redis.Script { return redis.NewScript(lua.Source(name)) })
}

func (b *Budget) run(ctx context.Context, s script, call any) *redis.Cmd {
	text, err := json.Marshal(call)
	if err != nil {
		cmd := redis.NewCmd(ctx)
		cmd.SetErr(err)
		return cmd
	}
	return s().Run(ctx, b.rdb, b.keys, text)
}

// A brokenError is a script's failure, which sending it again would only repeat.
type brokenError struct{ error }

func (brokenError) Permanent() bool { return true }

// Records are stored texts, by field.
type Records map[string]string

// texts splits a reply that is the time followed by strings.
func texts(cmd *redis.Cmd) (now int64, rest []string, err error) {
	values, err := cmd.Slice()
	// These begin a script's own failure, on Redis and on the embedded store.
	if redis.HasErrorPrefix(err, "user_script") || redis.HasErrorPrefix(err, "Error compiling") || redis.HasErrorPrefix(err, "WRONGTYPE") {
		return 0, nil, brokenError{err}
	} else if err != nil {
		return 0, nil, err
	}
	rest = make([]string, 0, len(values))
	for _, value := range values {
		switch value := value.(type) {
		case int64:
			now = value
		case string:
			rest = append(rest, value)
		default:
			return 0, nil, fmt.Errorf("unexpected %T in a script's reply", value)
		}
	}
	return now, rest, nil
}
