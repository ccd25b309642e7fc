package server

import (
	"cmp"
	"crypto/tls"
	"errors"
	"log"
	"maps"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/ratebudget/ratebudget/config"
	"github.com/ratebudget/ratebudget/coordinator"
)

const (
	workflowHeader = "Ratebudget-Workflow"
	waitedHeader   = "Ratebudget-Waited-Ms"
	tierHeader     = "Ratebudget-Tier"
)

// newOutbound sets no timeout on a response: a model may think for minutes, and
// the call ends when its client leaves.
func newOutbound() *http.Transport {
	return &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
		TLSHandshakeTimeout: 10 * time.Second,
		ForceAttemptHTTP2:   true,
		HTTP2:               &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
		MaxIdleConnsPerHost: 1024,
		IdleConnTimeout:     50 * time.Second, // under the minute at which many balancers hang up
		DisableCompression:  true,
		ReadBufferSize:      16 << 10,

		MaxResponseHeaderBytes: 1 << 20,
	}
}

// An upstream is a budget that has a URL on this host.
type upstream struct {
	url       *url.URL
	base      string // the URL's path, escaped
	gitHub    bool
	transport http.RoundTripper
	monitor   *monitor
	waits     prometheus.Observer
	log       *zap.Logger
	errorLog  *log.Logger
}

func (s *server) newUpstream(b config.Budget, m *monitor) *upstream {
	logger := s.log.With(zap.String("budget", b.Name))
	errorLog, _ := zap.NewStdLogAt(logger, zap.WarnLevel) // the level is valid
	return &upstream{
		url: b.URL, base: b.URL.EscapedPath(), gitHub: strings.EqualFold(cmp.Or(b.Preset, b.Name), "github"),
		transport: m.budget.Transport(s.outbound), monitor: m, waits: s.metrics.waits.WithLabelValues(b.Name),
		log: logger, errorLog: errorLog,
	}
}

// An exchange is one call through the proxy.
type exchange struct {
	*upstream
	prefix   string // the start of the client's path, which stands for the upstream's URL
	path     string // the rest; both are escaped
	workflow string

	in     *http.Request
	out    http.ResponseWriter
	target *url.URL
}

func (s *server) proxyByName(w http.ResponseWriter, r *http.Request) {
	path := rawPath(r.URL)
	first, _, _ := strings.Cut(path[1:], "/")
	name, workflow, _ := strings.Cut(unescape(first), "@")
	u := s.upstreams[name]
	if u == nil {
		served := cmp.Or(strings.Join(slices.Sorted(maps.Keys(s.upstreams)), ", "), "none")
		fail(w, problemf(http.StatusNotFound, "unknown_budget",
			"a proxied path starts with the name of a budget that has a url in this server's configuration (%s)", served))
		return
	}
	s.proxy(w, r, &exchange{upstream: u, prefix: path[:1+len(first)], path: path[1+len(first):], workflow: workflow})
}

func (s *server) proxy(w http.ResponseWriter, r *http.Request, x *exchange) {
	if hasDotSegment(r.URL.Path) {
		fail(w, invalidf("a path may have no . or .. segment"))
		return
	}
	s.proxying.Add(1)
	defer s.proxying.Add(-1)
	if r.ContentLength != 0 {
		var body *upload
		r, body = watchUpload(w, r)
		defer body.stop()
	}
	x.in, x.out = r, w
	x.monitor.refresh()
	proxy := httputil.ReverseProxy{
		Rewrite: x.rewrite, Transport: x.transport, ModifyResponse: x.respond, ErrorHandler: x.fail,
		BufferPool: &buffers, ErrorLog: x.errorLog,
	}
	proxy.ServeHTTP(w, r)
}

func (x *exchange) rewrite(p *httputil.ProxyRequest) {
	path := x.upstreamPath()
	x.target = p.Out.URL
	*x.target = url.URL{Scheme: x.url.Scheme, Host: x.url.Host, Path: unescape(path), RawPath: path, RawQuery: p.In.URL.RawQuery}
	p.Out.Host = ""
	*p.Out = *p.Out.WithContext(coordinator.WithBasePath(p.Out.Context(), x.base))

	h := p.Out.Header
	for name := range h {
		// The client has its 100 Continue from this server.
		if strings.HasPrefix(name, "X-Forwarded-") || name == "X-Real-Ip" || name == "Expect" {
			delete(h, name)
		}
	}
	if x.workflow != "" && h.Get(workflowHeader) == "" {
		h.Set(workflowHeader, x.workflow)
	}
}

// Responses share these values, which nothing changes.
var (
	sandbox = []string{"sandbox; default-src 'none'"}
	noSniff = []string{"nosniff"}
)

func (x *exchange) respond(response *http.Response) error {
	h := response.Header
	x.relink(h)
	// A browser takes the response for this server's own, so it must neither run nor speak for the origin.
	h["Content-Security-Policy"], h["X-Content-Type-Options"] = sandbox, noSniff
	delete(h, "Alt-Svc")
	delete(h, "Clear-Site-Data")
	delete(h, "Strict-Transport-Security")
	if h["Content-Type"] == nil {
		x.out.Header()["Content-Type"] = nil // or net/http would guess one
	}
	if tier := x.monitor.tier(); tier != nil {
		h[tierHeader] = tier
	} else {
		delete(h, tierHeader)
	}
	if waited := h[waitedHeader]; len(waited) > 0 {
		ms, _ := strconv.Atoi(waited[0]) // the transport wrote it
		x.waits.Observe(float64(ms) / 1000)
	}
	return nil
}

func (x *exchange) fail(w http.ResponseWriter, _ *http.Request, err error) {
	if x.in.Context().Err() != nil {
		panic(http.ErrAbortHandler) // the client has gone, or is being cut off
	}
	p := explain(err)
	if p == nil {
		p = problemf(http.StatusBadGateway, "upstream_failed", "the call to %s failed: %s", x.url.Host, networkFault(err))
		x.log.Warn(p.Message)
	}
	fail(w, p)
}

// networkFault repeats only errors that cannot quote a request or a response, and so a credential.
func networkFault(err error) string {
	if e, ok := errors.AsType[*net.OpError](err); ok {
		return e.Error()
	}
	if e, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return e.Error()
	}
	if e, ok := errors.AsType[net.Error](err); ok && e.Timeout() {
		return "it timed out"
	}
	return "the connection ended without a valid response"
}

const bufferSize = 32 << 10

// bufferPool holds arrays, because putting a slice in a sync.Pool allocates.
type bufferPool struct{ pool sync.Pool }

var buffers bufferPool

func (p *bufferPool) Get() []byte {
	if b, ok := p.pool.Get().(*[bufferSize]byte); ok {
		return b[:]
	}
	return make([]byte, bufferSize)
}

func (p *bufferPool) Put(b []byte) { p.pool.Put((*[bufferSize]byte)(b)) }
