package coordinator_test

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ratebudget/ratebudget/coordinator"
)

// A transportUpstream is a real HTTP server on pipes, so that it runs in fake time.
type transportUpstream struct {
	*http.Transport
	conns chan net.Conn
	close func()

	mu       sync.Mutex
	arrivals []transportArrival
}

type transportArrival struct {
	*http.Request
	at   time.Duration
	body string
}

// transportServe answers each request with the next handler, and the rest with the last.
func transportServe(w *world, handlers ...http.HandlerFunc) *transportUpstream {
	u := &transportUpstream{conns: make(chan net.Conn)}
	u.close = sync.OnceFunc(func() { close(u.conns) })
	u.Transport = &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
		client, server := net.Pipe()
		u.conns <- server
		return client, nil
	}}
	server := &http.Server{ReadHeaderTimeout: time.Hour, Handler: http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		u.mu.Lock()
		u.arrivals = append(u.arrivals, transportArrival{r, w.now(), string(body)})
		handler := handlers[min(len(u.arrivals), len(handlers))-1]
		u.mu.Unlock()
		handler(out, r)
	})}
	go func() { _ = server.Serve(u) }()
	w.t.Cleanup(func() { _ = server.Close() })
	return u
}

func (u *transportUpstream) Accept() (net.Conn, error) {
	if conn, ok := <-u.conns; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (u *transportUpstream) Close() error   { u.close(); return nil }
func (u *transportUpstream) Addr() net.Addr { return &net.TCPAddr{} }

func (u *transportUpstream) seen() []transportArrival {
	u.mu.Lock()
	defer u.mu.Unlock()
	return slices.Clone(u.arrivals)
}

func transportAnswer(status int, body string, header ...string) http.HandlerFunc {
	return func(out http.ResponseWriter, _ *http.Request) {
		out.Header().Set("Content-Type", "application/json")
		for pair := range slices.Chunk(header, 2) {
			out.Header().Set(pair[0], pair[1])
		}
		out.WriteHeader(status)
		_, _ = io.WriteString(out, body)
	}
}

var transportOK = transportAnswer(200, "{}")

func transportHangUp(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

// transportStall sends the start of a body, and then nothing.
func transportStall(start http.HandlerFunc) http.HandlerFunc {
	return func(out http.ResponseWriter, r *http.Request) {
		start(out, r)
		_ = http.NewResponseController(out).Flush()
		<-r.Context().Done()
	}
}

// A transportBody counts how often it is closed.
type transportBody struct {
	io.Reader
	closed int
}

func (b *transportBody) Close() error { b.closed++; return nil }

// transportRequest makes a request from "METHOD PATH".
func transportRequest(t testing.TB, line, body string, header ...string) *http.Request {
	method, path, _ := strings.Cut(line, " ")
	req, err := http.NewRequestWithContext(t.Context(), method, "http://127.0.0.1"+path, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	for pair := range slices.Chunk(header, 2) {
		req.Header.Add(pair[0], pair[1])
	}
	return req
}

// A transportResult is a response that has been read and closed.
type transportResult struct {
	*http.Response
	body string
}

func transportSend(t *testing.T, rt http.RoundTripper, req *http.Request) transportResult {
	t.Helper()
	resp, err := rt.RoundTrip(req)
	must(t, err)
	var body bytes.Buffer
	_, err = body.ReadFrom(resp.Body)
	must(t, err)
	must(t, resp.Body.Close())
	return transportResult{resp, body.String()}
}

func transportError(rt http.RoundTripper, req *http.Request) error {
	resp, err := rt.RoundTrip(req)
	if err != nil {
		return err
	}
	return resp.Body.Close()
}

// transportUsed is what the first limit on a unit has counted, once reports have landed.
func transportUsed(w *world, b *coordinator.Budget, unit string) int64 {
	time.Sleep(ms)
	for _, limit := range w.status(b).Limits {
		if limit.Unit == unit {
			return limit.Used
		}
	}
	return -1
}

func transportSpec(preset string, limits ...string) coordinator.Spec {
	spec := limited(limits...)
	spec.Preset = preset
	return spec
}

const (
	transportChat   = "POST /v1/chat/completions"
	transportPrompt = `{"model":"m","max_tokens":500,"messages":[{"role":"user","content":"hello"}]}`
	transportStream = `{"model":"m","stream":true,"max_tokens":500,"messages":[{"role":"user","content":"hello"}]}`
	transportUsage  = `{"usage":{"prompt_tokens":10,"completion_tokens":20,"total_tokens":30}}`
)
