package preset

import (
	"context"
	"io"
	"net/http"
	"strings"
	"sync"

	"github.com/ratebudget/ratebudget/bucket"
)

// Hooks hear what Meter finds. They run inside the body's Read or Close, before
// the reader gets the bytes that caused them, and must not use the body.
type Hooks struct {
	// Done is called exactly once, when the body ends, breaks or is closed. The
	// cost has only the units to correct, and is nil when the estimate stands. A
	// call that ends without its final usage never costs less than Call.Cost.
	Done func(bucket.Cost)
	// Error, if set, is called at most once, before Done, with the JSON of an
	// error that came inside a successful response.
	Error func(event []byte)
	// Context, if set, counts as the end of a body that its reader has abandoned.
	Context context.Context
}

// onAbandon has end called when the hooks' context ends, until stop is.
func (h Hooks) onAbandon(end func(cause error)) (stop func() bool) {
	ctx := h.Context
	if ctx == nil || ctx.Done() == nil {
		return func() bool { return false }
	}
	return context.AfterFunc(ctx, func() { end(ctx.Err()) })
}

// Corrects reports whether Meter may find that resp cost other than the estimate.
func (c *Call) Corrects(resp *http.Response) bool {
	return c.kind.work != noWork && resp.StatusCode/100 == 2 || c.isFree(resp)
}

func (c *Call) isFree(resp *http.Response) bool {
	return resp.StatusCode == http.StatusNotModified && c.preset.freeWhenFresh
}

// Meter wraps resp.Body to learn the call's real cost as the body is read, in
// bounded memory. Bytes and read errors pass at once and unchanged, except that
// a body with usage in it is decompressed, and a usage chunk that only Inspect
// asked for is removed. With no body to wait for, Done is called at once.
func (c *Call) Meter(resp *http.Response, hooks Hooks) {
	switch {
	case c.isFree(resp):
		hooks.Done(bucket.Cost{bucket.Requests: 0})
	case resp.Body == nil || resp.Body == http.NoBody:
		hooks.Done(nil)
	case c.kind.work == noWork || resp.StatusCode/100 != 2 || !Decode(resp):
		resp.Body = watchEnd(resp.Body, hooks)
	default:
		m := &meter{call: *c, body: resp.Body, hooks: hooks}
		m.isStream = strings.HasPrefix(strings.ToLower(resp.Header.Get("Content-Type")), "text/event-stream")
		if m.events.strips = m.isStream && c.askedForUsage; m.events.strips {
			forgetLength(resp)
		}
		m.call.Body = nil // a long stream need not keep its prompt
		m.stop = hooks.onAbandon(func(cause error) { m.observe(nil, cause) })
		resp.Body = m
	}
}

// endWatcher is the body of a response that has no usage to read.
type endWatcher struct {
	io.ReadCloser
	once sync.Once
	done func(bucket.Cost)
	stop func() bool
}

func watchEnd(body io.ReadCloser, hooks Hooks) io.ReadCloser {
	w := &endWatcher{ReadCloser: body, done: hooks.Done}
	w.stop = hooks.onAbandon(func(error) { w.end() })
	if upgraded, ok := body.(io.Writer); ok {
		return struct {
			io.ReadCloser
			io.Writer
		}{w, upgraded}
	}
	return w
}

func (w *endWatcher) Read(p []byte) (int, error) {
	n, err := w.ReadCloser.Read(p)
	if err != nil {
		w.end()
	}
	return n, err
}

func (w *endWatcher) Close() error {
	w.stop()
	defer w.end()
	return w.ReadCloser.Close()
}

func (w *endWatcher) end() { w.once.Do(func() { w.done(nil) }) }

// meter is the body of a response that may report usage.
type meter struct {
	call     Call
	body     io.ReadCloser
	hooks    Hooks
	stop     func() bool
	isStream bool

	mu     sync.Mutex // Close may interrupt a Read
	events events     // a plain JSON body uses only its finder
	err    error      // what ended the body
}

func (m *meter) Read(p []byte) (int, error) {
	if !m.events.strips {
		n, err := m.body.Read(p)
		m.observe(p[:n], err)
		return n, err
	}
	for {
		if n, err := m.drain(p); n > 0 || err != nil || len(p) == 0 {
			return n, err
		}
		n, err := m.body.Read(p)
		m.observe(p[:n], err)
	}
}

// drain hands over the lines that are ready and, after the last, the error.
func (m *meter) drain(p []byte) (int, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.events.out.Len() > 0 {
		return m.events.out.Read(p)
	}
	return 0, m.err
}

func (m *meter) Close() error {
	m.stop()
	defer m.observe(nil, http.ErrBodyReadAfterClose)
	return m.body.Close()
}

// observe takes in the result of one read.
func (m *meter) observe(b []byte, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.err != nil {
		return
	}
	s := &m.events
	reported := s.failed != nil
	if m.isStream {
		s.write(b)
	} else {
		s.finder.write(b)
		s.failed, s.final = s.finder.failure, s.finder.complete()
	}
	if m.err = err; err != nil {
		s.flush()
	}
	if s.failed != nil && !reported && m.hooks.Error != nil {
		m.hooks.Error(s.failed)
	}
	if err != nil {
		m.hooks.Done(m.cost())
	}
}

func (m *meter) cost() bucket.Cost {
	s := &m.events
	if s.hasFinalUsage() {
		return m.call.settle(s.finder.usage)
	}
	return m.call.atLeast(s.finder.usage, s.streamed())
}
