package embedded

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"github.com/alicebob/miniredis/v2/server"
	"github.com/gofrs/flock"
	"github.com/redis/go-redis/v9"
)

// lockPatience is how long a file may stay locked and unchanged before those who wait for it give up.
const lockPatience = 10 * time.Second

// content gives meaning to the records of a file.
type content interface {
	// load catches up with the file, as far as the named command needs.
	load(f *file, name string) error
	// serve answers a command, or reports that miniredis is to.
	serve(f *file, peer *server.Peer, cmd command) (answered bool, err error)
	// count runs DEL or EXISTS on one key, and reports whether it was there.
	count(f *file, peer *server.Peer, name, key string) (bool, error)
	// save ends an operation.
	save(f *file) error
}

// group is the keys of one file. One goroutine at a time is inside it, and one process of those that write.
type group struct {
	place   place
	file    *file
	content content
	turn    chan struct{}
	lock    *flock.Flock
	closed  <-chan struct{}
}

func newGroup(s *store, p place) *group {
	path := filepath.Join(s.dir, p.fileName())
	g := &group{
		place:  p,
		file:   &file{path: path, holds: p.holds(), durable: p.kind == deadKind},
		turn:   make(chan struct{}, 1),
		lock:   flock.New(path+".lock", flock.SetPermissions(fileMode)),
		closed: s.closed,
	}
	j := &journal{memory: s.memory, server: s.server, keys: map[string]struct{}{}}
	switch p.kind {
	case stateKind:
		g.content = j
	case deadKind:
		g.content = &letters{journal: j}
	case logKind:
		g.content = stream{}
	}
	return g
}

// enter waits for the group and readies it for the named command. Unless it fails, leave must follow.
func (g *group) enter(ctx context.Context, name string) error {
	w := waiter{group: g, since: time.Now()}
	if err := w.takeTurn(ctx); err != nil {
		return err
	}
	// A reader can catch a header half written, so only a failure under the lock counts.
	if isRead(name) && g.load(name) == nil {
		return nil
	}
	err := w.takeLock(ctx)
	if err == nil {
		err = g.load(name)
	}
	if err != nil {
		g.leave()
	}
	return err
}

func (g *group) load(name string) error {
	if err := g.file.open(); err != nil {
		return err
	}
	return g.content.load(g.file, name)
}

func (g *group) leave() {
	g.file.close()
	_ = g.lock.Unlock() // cannot fail on a descriptor that is open
	<-g.turn
}

// waiter is one goroutine's wait for a group.
type waiter struct {
	*group
	since time.Time
}

func (w waiter) takeTurn(ctx context.Context) error {
	for {
		select {
		case w.turn <- struct{}{}:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-w.closed:
			return redis.ErrClosed
		case <-time.After(lockPatience):
		}
		if err := w.stuck(); err != nil {
			return err
		}
	}
}

// takeLock polls, because a blocking lock cannot be cancelled.
func (w waiter) takeLock(ctx context.Context) error {
	for {
		locked, err := w.lock.TryLock()
		if errors.Is(err, fs.ErrNotExist) { // the folder was removed while in use
			if err = os.MkdirAll(filepath.Dir(w.file.path), dirMode); err == nil {
				locked, err = w.lock.TryLock()
			}
		}
		if locked || err != nil {
			return err
		}
		if err := w.stuck(); err != nil {
			return err
		}
		// Slowing down keeps a crowd from taking the processor from the holder.
		pause := min(time.Millisecond+time.Since(w.since)/8, 25*time.Millisecond)
		select {
		case <-time.After(rand.N(pause) + 1): //nolint:gosec // jitter
		case <-ctx.Done():
			return fmt.Errorf("waiting for the lock on %s: %w", w.file.path, ctx.Err())
		case <-w.closed:
			return redis.ErrClosed
		}
	}
}

// stuck tells a holder that has stopped from a long queue that moves.
func (w waiter) stuck() error {
	if time.Since(w.since) < lockPatience {
		return nil
	}
	if info, err := os.Stat(w.file.path); err == nil && time.Since(info.ModTime()).Abs() < lockPatience {
		return nil
	}
	return fmt.Errorf("another process has held %s for over %v: if it is suspended, resume or end it", w.lock.Path(), lockPatience)
}
