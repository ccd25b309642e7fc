package embedded

import (
	"bytes"
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// The watcher looks every fastPoll while the client is in use, and slows to slowPoll as it idles.
	fastPoll = 10 * time.Millisecond
	slowPoll = 250 * time.Millisecond
	// filesPerPoll bounds the cost of watching many budgets.
	filesPerPoll = 32
	// outboxSize is how many messages a subscriber may fall behind.
	outboxSize = 4096
)

// outbox is the server's end of a subscriber's connection. miniredis publishes under its one lock, so
// a subscriber that stopped reading would freeze the store. Like Redis, an outbox hangs up on it instead.
type outbox struct {
	net.Conn
	queue  chan []byte
	done   chan struct{}
	hangUp func()
}

func (o *outbox) Write(b []byte) (int, error) {
	select {
	case o.queue <- bytes.Clone(b):
		return len(b), nil
	default:
		o.hangUp()
		return 0, errors.New("the subscriber has stopped reading")
	}
}

func (o *outbox) Close() error {
	o.hangUp()
	return nil
}

func (o *outbox) drain() {
	for {
		select {
		case b := <-o.queue:
			_, _ = o.Conn.Write(b) // the server's next read fails too, and it closes the outbox
		case <-o.done:
			return
		}
	}
}

func (s *store) dialSubscriber() (net.Conn, error) {
	if !s.begin() {
		return nil, redis.ErrClosed
	}
	defer s.busy.Done()
	near, far := net.Pipe()
	o := &outbox{Conn: far, queue: make(chan []byte, outboxSize), done: make(chan struct{})}
	o.hangUp = sync.OnceFunc(func() {
		close(o.done)
		_ = far.Close()
	})
	s.addSubscriber()
	s.writers.Go(func() {
		defer s.removeSubscriber()
		o.drain()
	})
	s.server.ServeConn(o)
	return near, nil
}

func (s *store) addSubscriber() {
	s.mu.Lock()
	s.subscribers++
	groups, start := s.watched, !s.watching
	s.watching = true
	s.mu.Unlock()
	if start {
		for _, g := range groups {
			g.poll() // what was published until now is not for this subscriber
		}
		s.busy.Go(s.watch)
	}
}

func (s *store) removeSubscriber() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.subscribers--
}

// follow has the files of some channels watched from now on.
func (s *store) follow(channels []string) {
	for _, channel := range channels {
		s.group(placeOf(channel)).poll()
	}
	s.nudge()
}

func (s *store) nudge() {
	select {
	case s.active <- struct{}{}:
	default:
	}
}

// watch brings in other processes' messages for as long as this one has a subscriber.
func (s *store) watch() {
	next, used := 0, time.Now()
	for {
		pause, wake := min(time.Since(used)/100, slowPoll), s.active
		if pause <= fastPoll {
			pause, wake = fastPoll, nil
		}
		select {
		case <-time.After(pause):
		case <-wake:
			used = time.Now()
		case <-s.closed:
			return
		}
		groups, ok := s.toWatch()
		if !ok {
			return
		}
		for range min(len(groups), filesPerPoll) {
			next = (next + 1) % len(groups)
			groups[next].poll()
		}
	}
}

// toWatch returns false, once, when the watcher is to end.
func (s *store) toWatch() ([]*group, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.watching = s.subscribers > 0
	return s.watched, s.watching
}

// poll catches up with the file, which passes on its new messages. Errors are left for a command to meet.
func (g *group) poll() {
	ctx, cancel := context.WithTimeout(context.Background(), fastPoll)
	defer cancel()
	if g.enter(ctx, "EXISTS") == nil {
		g.leave()
	}
}
