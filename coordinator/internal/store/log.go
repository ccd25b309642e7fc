package store

import (
	"context"

	"github.com/redis/go-redis/v9"
)

// logLength is about how many entries a budget's log keeps.
const logLength = 10_000

// Entry is one record of a budget's log.
type Entry struct {
	ID   string
	Text string
}

// sentOnce keeps go-redis from repeating a command whose reply was lost.
type sentOnce struct{ *redis.Cmd }

func (sentOnce) NoRetry() bool { return true }

// Append adds an entry to the log.
func (b *Budget) Append(ctx context.Context, text []byte) error {
	cmd := redis.NewCmd(ctx, "xadd", b.key("log"), "maxlen", "~", logLength, "*", "event", text)
	return b.rdb.Process(ctx, sentOnce{cmd})
}

// Before returns up to n entries older than id, newest first. An empty id is the end of the log.
func (b *Budget) Before(ctx context.Context, id string, n int) ([]Entry, error) {
	return entries(b.rdb.XRevRangeN(ctx, b.key("log"), bound(id, "+"), "-", int64(n)))
}

// After returns up to n entries newer than id, oldest first. An empty id is the start of the log.
func (b *Budget) After(ctx context.Context, id string, n int) ([]Entry, error) {
	return entries(b.rdb.XRangeN(ctx, b.key("log"), bound(id, "-"), "+", int64(n)))
}

func bound(id, end string) string {
	if id == "" {
		return end
	}
	return "(" + id
}

func entries(cmd *redis.XMessageSliceCmd) ([]Entry, error) {
	list := make([]Entry, len(cmd.Val()))
	for i, message := range cmd.Val() {
		text, _ := message.Values["event"].(string)
		list[i] = Entry{message.ID, text}
	}
	return list, cmd.Err()
}
