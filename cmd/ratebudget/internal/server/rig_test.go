package server

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/ratebudget/ratebudget/config"
	"github.com/ratebudget/ratebudget/coordinator"
)

const (
	patience = 10 * time.Second
	// roomy is a configuration whose one budget never makes a caller wait.
	roomy = "budgets: [{name: api, url: UPSTREAM, limits: [1000 requests/h]}]\n"
	own   = "/-/v1/budgets/api"
)

func TestMain(m *testing.M) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "RATEBUDGET_") && !strings.Contains(name, "_TEST_") {
			_ = os.Unsetenv(name)
		}
	}
	m.Run()
}

// A rig is a running server, and the upstream that it proxies to.
type rig struct {
	*server
	tb       testing.TB
	url      string
	upstream *httptest.Server
	client   *http.Client
	logs     *observer.ObservedLogs
	stop     context.CancelFunc
	wait     func() error
}

func prepare(tb testing.TB, settings string, upstream http.HandlerFunc) *rig {
	tb.Helper()
	r := &rig{tb: tb, upstream: httptest.NewServer(upstream)}
	tb.Cleanup(r.upstream.Close)
	file := filepath.Join(tb.TempDir(), "ratebudget.yaml")
	must(tb, os.WriteFile(file, []byte("state: state\n"+strings.ReplaceAll(settings, "UPSTREAM", r.upstream.URL)), 0o600))
	cfg, err := config.Load(config.Options{File: file, Listen: "127.0.0.1:0"})
	must(tb, err)
	core, logs := observer.New(zap.DebugLevel)
	coord, closeStore, err := cfg.Open(coordinator.WithLogger(zap.New(core)))
	must(tb, err)
	tb.Cleanup(func() { _ = closeStore() })
	r.server, r.logs = newServer(Options{Config: cfg, Coordinator: coord, Log: zap.New(core)}), logs
	r.client = &http.Client{
		Transport: &http.Transport{MaxIdleConnsPerHost: 64}, Timeout: patience,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return r
}

func (r *rig) launch() error {
	ctx, stop := context.WithCancel(context.Background())
	ready, ended := make(chan string, 1), make(chan error, 1)
	go func() { ended <- r.run(ctx, func(url string) { ready <- url }) }()
	r.stop, r.wait = stop, sync.OnceValue(func() error { return <-ended })
	select {
	case err := <-ended:
		stop()
		return err
	case r.url = <-ready:
	}
	r.tb.Cleanup(func() {
		r.client.CloseIdleConnections()
		stop()
		must(r.tb, r.wait())
	})
	return nil
}

func start(tb testing.TB, settings string, upstream http.HandlerFunc) *rig {
	tb.Helper()
	r := prepare(tb, settings, upstream)
	must(tb, r.launch())
	return r
}

func ok(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok") }

// never is the upstream of a test in which no call may get through.
func never(t *testing.T) http.HandlerFunc {
	return func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("the upstream got %s %s", r.Method, r.RequestURI)
	}
}

type reply struct {
	*http.Response
	tb   testing.TB
	body string
}

// open sends a request, with headers as name, value, name, value.
func (r *rig) open(method, path, body string, headers ...string) *http.Response {
	r.tb.Helper()
	request, err := http.NewRequest(method, r.url+path, strings.NewReader(body))
	must(r.tb, err)
	for pair := range slices.Chunk(headers, 2) {
		if request.Header.Set(pair[0], pair[1]); pair[0] == "Host" {
			request.Host = pair[1]
		}
	}
	response, err := r.client.Do(request)
	must(r.tb, err)
	r.tb.Cleanup(func() { response.Body.Close() })
	return response
}

// send also holds each answer of the API to its description.
func (r *rig) send(method, path, body string, headers ...string) reply {
	r.tb.Helper()
	answer := read(r.tb, r.open(method, path, body, headers...))
	checkAgainstOpenAPI(r.tb, body, answer)
	return answer
}

func read(tb testing.TB, response *http.Response) reply {
	tb.Helper()
	body, err := io.ReadAll(response.Body)
	must(tb, err)
	return reply{response, tb, string(body)}
}

// dial writes bytes that net/http's client would tidy up.
func (r *rig) dial(format string, args ...any) net.Conn {
	r.tb.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(r.url, "http://"))
	must(r.tb, err)
	r.tb.Cleanup(func() { conn.Close() })
	must(r.tb, conn.SetDeadline(time.Now().Add(patience)))
	_, err = fmt.Fprintf(conn, format, args...)
	must(r.tb, err)
	return conn
}

func (r *rig) receive(conn net.Conn) reply {
	r.tb.Helper()
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	must(r.tb, err)
	return read(r.tb, response)
}

func (r *rig) raw(method, target string) reply {
	r.tb.Helper()
	return r.receive(r.dial("%s %s HTTP/1.1\r\nHost: localhost\r\n\r\n", method, target))
}

func (r *rig) awaitWaiting(n int) {
	r.tb.Helper()
	eventually(r.tb, fmt.Sprint(n, " callers wait"), func() bool { return r.coord.Budget("api").Stats().Waiting == n })
}

// is checks the status and, as path, value, path, value, parts of the JSON.
func (a reply) is(status int, fields ...string) reply {
	a.tb.Helper()
	if a.StatusCode != status {
		a.tb.Errorf("status %d, want %d: %s", a.StatusCode, status, a.body)
	}
	for pair := range slices.Chunk(fields, 2) {
		if got := a.get(pair[0]); got != pair[1] {
			a.tb.Errorf("%s is %q, want %q, in %s", pair[0], got, pair[1], a.body)
		}
	}
	return a
}

func (a reply) says(texts ...string) reply {
	a.tb.Helper()
	for _, text := range texts {
		if !strings.Contains(a.body, text) {
			a.tb.Errorf("no %q in %s", text, a.body)
		}
	}
	return a
}

func (a reply) get(path string) string { return gjson.Get(a.body, path).String() }

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func equal[T comparable](tb testing.TB, what string, got, want T) {
	tb.Helper()
	if got != want {
		tb.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func eventually(tb testing.TB, what string, holds func() bool) {
	tb.Helper()
	for end := time.Now().Add(patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(end) {
			tb.Fatal("never came true: " + what)
		}
	}
}
