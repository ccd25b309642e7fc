package embedded

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"

	"github.com/alicebob/miniredis/v2"
	"github.com/alicebob/miniredis/v2/server"
	"github.com/redis/go-redis/v9"
)

// store ties miniredis to the files. As a hook of the client it wraps each command in an [operation];
// as a hook of the server it sees each command that the operation runs, a script's included.
type store struct {
	dir    string
	memory *miniredis.Miniredis
	server *server.Server

	closed  chan struct{}
	active  chan struct{}  // tells the watcher that messages are likely
	busy    sync.WaitGroup // operations and the watcher
	writers sync.WaitGroup // one for each outbox

	mu          sync.Mutex
	groups      map[place]*group
	watched     []*group // the groups that can carry messages
	subscribers int
	watching    bool

	running sync.Mutex // held while current is set
	current *operation
}

// DialHook implements [redis.Hook].
func (s *store) DialHook(next redis.DialHook) redis.DialHook { return next }

// ProcessPipelineHook implements [redis.Hook].
func (s *store) ProcessPipelineHook(redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(_ context.Context, cmds []redis.Cmder) error {
		err := errors.New("the embedded store does not support pipelines")
		for _, cmd := range cmds {
			cmd.SetErr(err)
		}
		return err
	}
}

// ProcessHook implements [redis.Hook].
func (s *store) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		name := strings.ToUpper(cmd.Name())
		if isKeyless(name) {
			return next(ctx, cmd)
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		if !s.begin() {
			return redis.ErrClosed
		}
		defer s.busy.Done()
		s.nudge()

		op := &operation{}
		defer op.leave()
		for _, p := range placesOf(name, cmd.Args()) {
			g := s.group(p)
			if err := g.enter(ctx, name); err != nil {
				return fmt.Errorf("embedded store: %w", err)
			}
			op.groups = append(op.groups, g)
		}
		reply := s.run(op, func() error { return next(context.WithoutCancel(ctx), cmd) })
		if err := op.save(); err != nil {
			return fmt.Errorf("embedded store: %w", err)
		}
		return reply
	}
}

func (s *store) run(op *operation, send func() error) error {
	s.running.Lock()
	defer s.running.Unlock()
	s.current = op
	defer func() { s.current = nil }()
	return send()
}

// intercept sees every command before miniredis does, and reports whether it has answered it.
func (s *store) intercept(peer *server.Peer, name string, args ...string) bool {
	switch {
	case peer.ClientName == replayer:
		return false
	case name == "SUBSCRIBE":
		s.follow(args)
		return false
	case isKeyless(name) || isScript(name):
		return false
	case len(args) == 0 || s.current == nil:
		return refuse(peer, name)
	case takesKeys(name):
		s.current.countKeys(peer, name, args)
		return true
	}
	return s.current.route(peer, append(command{name}, args...))
}

func refuse(peer *server.Peer, name string) bool {
	peer.WriteError("ERR the embedded store does not support this use of " + name)
	return true
}

func (s *store) group(p place) *group {
	s.mu.Lock()
	defer s.mu.Unlock()
	g := s.groups[p]
	if g == nil {
		g = newGroup(s, p)
		s.groups[p] = g
		if p.carriesMessages() {
			s.watched = append(s.watched, g)
		}
	}
	return g
}

func (s *store) dial() (net.Conn, error) {
	if !s.begin() {
		return nil, redis.ErrClosed
	}
	defer s.busy.Done()
	near, far := net.Pipe()
	s.server.ServeConn(far)
	return near, nil
}

// begin counts a piece of work in busy, unless the store is closed.
func (s *store) begin() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.isClosed() {
		return false
	}
	s.busy.Add(1)
	return true
}

// stop refuses new work and waits for the rest. It reports whether the store was open.
func (s *store) stop() bool {
	s.mu.Lock()
	open := !s.isClosed()
	if open {
		close(s.closed)
	}
	s.mu.Unlock()
	s.busy.Wait()
	return open
}

func (s *store) isClosed() bool {
	select {
	case <-s.closed:
		return true
	default:
		return false
	}
}
