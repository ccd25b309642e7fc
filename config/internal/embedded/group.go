package embedded

import (
	"context"
	"path/filepath"
	"time"

	"github.com/alicebob/miniredis/v2/server"
	"github.com/gofrs/flock"
)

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
	closed  <-chan struct{}

	turn   chan struct{} // holds a token while the group is free
	held   *flock.Flock
	queued chan grant // set while this process is in the kernel's queue for the lock
}

func newGroup(s *store, p place) *group {
	path := filepath.Join(s.dir, p.fileName())
	g := &group{
		place:  p,
		file:   &file{path: path, holds: p.holds(), durable: p.kind == deadKind},
		turn:   make(chan struct{}, 1),
		closed: s.closed,
	}
	g.turn <- struct{}{}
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
	if g.held != nil {
		_ = g.held.Unlock() // cannot fail on a descriptor that is open
		g.held = nil
	}
	g.turn <- struct{}{}
}
