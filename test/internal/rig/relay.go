package rig

import (
	"bytes"
	"net"
	"sync"
	"testing"

	"github.com/ratebudget/ratebudget/lua/redistest"
)

// Relay is an unreliable network in front of a Redis.
type Relay struct {
	Addr string
	URL  string

	mu              sync.Mutex
	healed          *sync.Cond
	links           map[*link]bool
	partitioned     bool
	noSubscriptions bool
	toDrop, dropped int
	dropping        []byte
}

// link is one client's connection.
type link struct {
	client, server net.Conn
	subscribed     bool
	doomed         bool // its last command was a script whose reply may be dropped
}

func (l *link) close() {
	l.client.Close()
	l.server.Close()
}

// StartRelay passes everything on until it is told otherwise.
func StartRelay(tb testing.TB, server *redistest.Server) *Relay {
	tb.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(tb, err)
	r := &Relay{Addr: listener.Addr().String(), links: map[*link]bool{}}
	r.URL = "redis://" + r.Addr + "/0"
	r.healed = sync.NewCond(&r.mu)
	var accepting sync.WaitGroup
	accepting.Go(func() { r.accept(listener, server.Addr) })
	tb.Cleanup(func() {
		listener.Close()
		accepting.Wait()
		r.Heal()
		r.locked(func() {
			for l := range r.links {
				l.close()
			}
		})
	})
	return r
}

// DropReplies lets the next n script calls that contain the text (any, if it is
// empty) run, and breaks the connection in place of each reply.
func (r *Relay) DropReplies(n int, containing string) {
	r.locked(func() { r.toDrop, r.dropping = n, []byte(containing) })
}

// Dropped is how many replies have been dropped.
func (r *Relay) Dropped() (n int) {
	r.locked(func() { n = r.dropped })
	return n
}

// CutSubscriptions breaks every connection that has subscribed or, until Heal, tries to.
func (r *Relay) CutSubscriptions() {
	r.locked(func() {
		r.noSubscriptions = true
		for l := range r.links {
			if l.subscribed {
				l.close()
			}
		}
	})
}

// Partition holds all traffic until Heal, when it arrives late, as TCP would have it.
func (r *Relay) Partition() { r.locked(func() { r.partitioned = true }) }

// Heal ends every fault.
func (r *Relay) Heal() {
	r.locked(func() { r.partitioned, r.noSubscriptions, r.toDrop = false, false, 0 })
	r.healed.Broadcast()
}

func (r *Relay) locked(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}

func (r *Relay) accept(listener net.Listener, target string) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		server, err := net.Dial("tcp", target)
		if err != nil {
			client.Close()
			continue
		}
		l := &link{client: client, server: server}
		r.locked(func() { r.links[l] = true })
		go r.pump(l, client, server, r.passCommand)
		go r.pump(l, server, client, r.passReply)
	}
}

// pump copies one direction of a link, and breaks the link when pass says no.
func (r *Relay) pump(l *link, from, to net.Conn, pass func(*link, []byte) bool) {
	defer r.locked(func() { delete(r.links, l) })
	defer l.close()
	buf := make([]byte, 64<<10)
	for {
		n, err := from.Read(buf)
		ok := err == nil
		r.locked(func() {
			for r.partitioned {
				r.healed.Wait()
			}
			ok = ok && pass(l, buf[:n])
		})
		if !ok {
			return
		}
		if _, err := to.Write(buf[:n]); err != nil {
			return
		}
	}
}

// passCommand knows commands by their names, in go-redis's lower case.
func (r *Relay) passCommand(l *link, data []byte) bool {
	if bytes.Contains(data, []byte("subscribe\r\n")) {
		l.subscribed = true
	}
	if r.toDrop > 0 && bytes.Contains(data, []byte("\r\neval")) && bytes.Contains(data, r.dropping) {
		l.doomed = true
	}
	return !l.subscribed || !r.noSubscriptions
}

func (r *Relay) passReply(l *link, data []byte) bool {
	drop := l.doomed && r.toDrop > 0 && !bytes.HasPrefix(data, []byte("-NOSCRIPT"))
	l.doomed = false
	if drop {
		r.toDrop--
		r.dropped++
	}
	return !drop
}
