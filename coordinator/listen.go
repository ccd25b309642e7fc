package coordinator

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ratebudget/ratebudget/coordinator/internal/store"
)

// The listener wakes lanes early when the store says that their turn has come.
// Its messages are hints: a lost one costs latency, never correctness.
type listener struct {
	started sync.Once
	hearing atomic.Bool // messages seem to arrive

	mu     sync.Mutex
	lanes  map[int64]address
	lastID int64
}

type address struct {
	budget *Budget
	lane   *lane
}

func (l *listener) add(b *Budget, ln *lane) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.lanes == nil {
		l.lanes = map[int64]address{}
	}
	l.lastID++
	l.lanes[l.lastID] = address{b, ln}
	return l.lastID
}

func (l *listener) remove(id int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.lanes, id)
}

func (l *listener) find(id int64) (*Budget, *lane) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lanes[id].budget, l.lanes[id].lane
}

// listen subscribes. A short-lived process does so only once it has had to wait.
func (c *Coordinator) listen() {
	c.listener.started.Do(func() {
		go func() { // Close need not wait for a dial
			for delay := 100 * time.Millisecond; ; delay = min(2*delay, 4*time.Second) {
				began := c.now()
				if c.subscribe(); c.listener.hearing.Swap(false) {
					c.changed() // lanes must not sleep on timers that count on a message
				}
				if c.now()-began > quiet {
					delay = 100 * time.Millisecond
				}
				if !c.sleep(delay/2 + rand.N(delay/2)) {
					return
				}
			}
		}()
	})
}

// quiet is how long a subscription may be silent before it is pinged, and then dropped.
const quiet = 5 * time.Second

// subscribe hears messages until the connection fails. go-redis's own loop would
// hide that, and reconnect ten times a second.
func (c *Coordinator) subscribe() {
	subscription := c.rdb.Subscribe(c.life, store.WakeChannel(c.id), store.ChangedChannel)
	defer subscription.Close()
	defer context.AfterFunc(c.life, func() { _ = subscription.Close() })()
	for pinged := false; ; {
		message, err := subscription.ReceiveTimeout(c.life, quiet)
		switch {
		case err == nil:
			pinged = false
			c.hear(message)
		case pinged || !os.IsTimeout(err) || subscription.Ping(c.life) != nil:
			return
		default:
			pinged = true
		}
	}
}

func (c *Coordinator) changed() {
	for _, b := range c.all() {
		b.changed()
	}
}

func (c *Coordinator) hear(message any) {
	switch m := message.(type) {
	case *redis.Subscription: // whatever was said before it is lost
		if m.Channel == store.ChangedChannel {
			c.listener.hearing.Store(true)
			c.changed()
		}
	case *redis.Message:
		c.listener.hearing.Store(true)
		var id, wait int64
		if m.Channel == store.ChangedChannel {
			if b := c.known(store.ChangedBudget(m.Payload)); b != nil {
				b.changed()
			}
		} else if _, err := fmt.Sscan(m.Payload, &id, &wait); err == nil {
			c.wakeLane(id, wait)
		}
	}
}

func (c *Coordinator) wakeLane(id, wait int64) {
	if b, l := c.listener.find(id); b != nil {
		b.mu.Lock()
		defer b.mu.Unlock()
		l.woken = true
		b.wakeIn(l, duration(wait))
	}
}

func (b *Budget) changed() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.wakeAll()
	if b.pulse.next != 0 { // a heartbeat learns of pauses, and gives up spare share
		b.beatBy(max(b.c.now(), b.pulse.last+time.Second))
	}
}
