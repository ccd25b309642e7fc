package coordinator

import (
	"fmt"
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
			subscription := c.rdb.Subscribe(c.life, store.WakeChannel(c.id), store.ChangedChannel)
			defer func() { _ = subscription.Close() }()
			messages := subscription.ChannelWithSubscriptions()
			for {
				select {
				case <-c.closing:
					return
				case message, open := <-messages:
					if !open {
						return
					}
					c.hear(message)
				}
			}
		}()
	})
}

func (c *Coordinator) hear(message any) {
	c.listener.hearing.Store(true)
	switch m := message.(type) {
	case *redis.Subscription: // whatever was said before it is lost
		if m.Channel == store.ChangedChannel {
			for _, b := range c.all() {
				b.changed()
			}
		}
	case *redis.Message:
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
	if b.waiting == 0 && b.pulse.next != 0 { // it will not ask, yet should know
		b.beatBy(max(b.c.now(), b.pulse.last+time.Second))
	}
}
