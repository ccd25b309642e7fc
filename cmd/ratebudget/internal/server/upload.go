package server

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"sync"
	"time"
)

const uploadCheck = 100 * time.Millisecond

type connKey struct{}

func withConn(ctx context.Context, conn net.Conn) context.Context {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	return context.WithValue(ctx, connKey{}, conn)
}

// An upload is a request's body that cancels the request if its client hangs up
// or stalls. net/http notices neither before the body has been read to its end,
// and a large one lies unread while its call waits in line.
type upload struct {
	io.ReadCloser
	out    http.ResponseWriter
	conn   net.Conn
	cancel context.CancelFunc

	mu      sync.Mutex
	timer   *time.Timer
	reading bool
	silence time.Duration // of the Read in progress
	whole   bool
	stopped bool
}

func watchUpload(w http.ResponseWriter, r *http.Request) (*http.Request, *upload) {
	ctx, cancel := context.WithCancel(r.Context())
	conn, _ := ctx.Value(connKey{}).(net.Conn)
	u := &upload{ReadCloser: r.Body, out: w, conn: conn, cancel: cancel}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.timer = time.AfterFunc(uploadCheck, u.check)
	r = r.WithContext(ctx)
	r.Body = u
	return r, u
}

func (u *upload) Read(p []byte) (int, error) {
	u.mu.Lock()
	whole := u.whole
	u.reading, u.silence = true, 0
	u.mu.Unlock()
	if whole {
		return 0, io.EOF // the server closes the body once the response begins
	}
	n, err := u.ReadCloser.Read(p)
	u.mu.Lock()
	defer u.mu.Unlock()
	u.reading, u.whole = false, errors.Is(err, io.EOF)
	if err != nil && !u.whole {
		err = invalidf("the request's body is malformed or cut short")
	}
	return n, err
}

func (u *upload) check() {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.whole || u.stopped {
		return
	}
	if u.reading {
		u.silence += uploadCheck
	}
	if u.silence > bodyTimeout || hungUp(u.conn) {
		u.cancel()
		u.readUntil(time.Now())
		return
	}
	u.readUntil(time.Time{}) // neither the line nor a slow upload counts against the server's timeout
	u.timer.Reset(uploadCheck)
}

func (u *upload) stop() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.stopped = true
	u.timer.Stop()
	u.cancel()
	if !u.whole {
		u.readUntil(time.Now().Add(time.Second)) // the server reads on, hoping to keep the connection
	}
}

func (u *upload) readUntil(deadline time.Time) {
	_ = http.NewResponseController(u.out).SetReadDeadline(deadline) // it fails on a closed connection
}
