package coordinator

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/ratebudget/ratebudget/coordinator/internal/preset"
	"github.com/ratebudget/ratebudget/decision"
)

const (
	// maxBody is the largest body that is kept, to price it, send it again or store it.
	maxBody = 8 << 20
	// maxKept bounds the bodies of all the calls that have no answer yet.
	maxKept = 256 << 20
	// peekPatience is how long an error's body may take before its headers alone decide.
	peekPatience = time.Second
)

// A requestBody is a caller's body: kept whole or, if it is too large, streamed once.
type requestBody struct {
	whole    []byte
	streamed bool
	rest     io.ReadCloser // what is unread, while it is ours to close

	kept     *atomic.Int64
	reserved int64
}

func (r *requestBody) empty() bool { return !r.streamed && len(r.whole) == 0 }

// load reads a body of the given length, which is unknown unless it is above zero.
func (r *requestBody) load(b *Budget, length int64) error {
	if r.rest == nil || r.rest == http.NoBody {
		return nil
	}
	if r.streamed = length > maxBody; r.streamed {
		return nil
	}
	var read []byte
	size := length + 1 // a spare byte finds the end
	if length <= 0 {
		size = 4 << 10
	}
	for ; len(read) <= maxBody; size = min(4*size, maxBody+1) {
		if !r.reserve(size) {
			return b.refuse(ErrOverloaded, 5*time.Second, fmt.Sprintf("the requests that wait here hold %d MiB already", maxKept>>20))
		}
		var err error
		read, err = fill(append(make([]byte, 0, size), read...), r.rest)
		switch {
		case err != nil && !errors.Is(err, io.EOF):
			return fmt.Errorf("reading the request's body: %w", err)
		case length > 0 && int64(len(read)) != length:
			return faultf(ErrInvalid, "the request's body is not the %d bytes that its length says", length)
		case err != nil && len(read) <= maxBody:
			r.whole = read
			r.close()
			return nil
		}
	}
	r.streamed, r.rest = true, readCloser{io.MultiReader(bytes.NewReader(read), r.rest), r.rest}
	return nil
}

// fill reads into the spare room of buf. Unlike io.ReadFull, it tells a short
// body from one that was cut off.
func fill(buf []byte, r io.Reader) (_ []byte, err error) {
	for len(buf) < cap(buf) && err == nil {
		var n int
		n, err = r.Read(buf[len(buf):cap(buf)])
		buf = buf[:len(buf)+n]
	}
	return buf, err
}

type readCloser struct {
	io.Reader
	io.Closer
}

// reserve raises this body's part of maxKept to size.
func (r *requestBody) reserve(size int64) bool {
	total := r.kept.Add(size - r.reserved)
	r.reserved = size
	return total <= maxKept
}

func (r *requestBody) release() {
	r.close()
	if r.reserved > 0 {
		r.reserve(0)
	}
}

func (r *requestBody) close() {
	if r.rest != nil {
		_ = r.rest.Close() // all that is wanted of it has been read
		r.rest = nil
	}
}

// attach gives out its body: the stream, or else content.
func (r *requestBody) attach(out *http.Request, content []byte) {
	out.GetBody = nil
	switch {
	case r.streamed:
		out.Body, r.rest = r.rest, nil
	case len(content) > 0:
		// With GetBody, net/http can resend what it knows that the upstream never took.
		out.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(content)), nil }
		out.Body, _ = out.GetBody()
		if len(out.Trailer) == 0 || out.ContentLength > 0 { // trailers need chunks
			out.ContentLength, out.TransferEncoding = int64(len(content)), nil
		}
	case out.Body != nil:
		out.Body, out.ContentLength, out.TransferEncoding = http.NoBody, 0, nil
	}
}

// peek returns the start of a response's body, and leaves all of it to be read.
func peek(method string, resp *http.Response) []byte {
	if resp.Body == http.NoBody || method == http.MethodHead || !preset.Decode(resp) {
		return nil
	}
	p := &peeked{ReadCloser: resp.Body, ready: make(chan struct{})}
	resp.Body = p
	go func() {
		defer close(p.ready)
		p.start, p.err = io.ReadAll(io.LimitReader(p.ReadCloser, decision.MaxBody))
	}()
	select {
	case <-p.ready:
		return p.start
	case <-time.After(peekPatience):
		return nil
	}
}

// peeked is a body whose start is read ahead.
type peeked struct {
	io.ReadCloser
	ready chan struct{}
	start []byte
	err   error
}

func (p *peeked) Read(buf []byte) (int, error) {
	<-p.ready
	if len(p.start) > 0 {
		n := copy(buf, p.start)
		p.start = p.start[n:]
		return n, nil
	} else if p.err != nil {
		return 0, p.err
	}
	return p.ReadCloser.Read(buf)
}
