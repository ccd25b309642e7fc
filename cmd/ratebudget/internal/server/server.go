// Package server is what `ratebudget serve` runs: the proxy, the JSON API, the
// operator's page, metrics and probes.
package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/ratebudget/ratebudget/config"
	"github.com/ratebudget/ratebudget/coordinator"
)

const (
	maxHeaderBytes = 64 << 10
	headerTimeout  = 10 * time.Second
	// bodyTimeout bounds the reading of a request or, in the proxy, one silence in it.
	bodyTimeout = time.Minute
	// idleTimeout outlasts that of clients and balancers, so that none sends on a closing connection.
	idleTimeout = 11 * time.Minute
	// drainTimeout is how long calls in flight may go on after the order to stop.
	drainTimeout = 25 * time.Second
)

// Options are what Run needs.
type Options struct {
	Config      *config.Config
	Coordinator *coordinator.Coordinator
	// Log may be nil.
	Log *zap.Logger
	// Ready, if set, is called with the main listener's URL once every listener is open.
	Ready func(url string)
}

type server struct {
	config *config.Config
	coord  *coordinator.Coordinator
	log    *zap.Logger
	guard  guard

	budgets   []config.Budget
	upstreams map[string]*upstream
	outbound  *http.Transport
	monitors  monitors
	metrics   *metrics

	drainTimeout time.Duration
	draining     atomic.Bool
	proxying     atomic.Int64 // calls in flight; http.Server loses sight of upgraded ones
}

// Run declares the configured budgets and serves until ctx ends. It then tells
// waiters to retry, lets calls in flight finish, and closes the coordinator.
func Run(ctx context.Context, o Options) error { return newServer(o).run(ctx, o.Ready) }

func newServer(o Options) *server {
	s := &server{
		config: o.Config, coord: o.Coordinator, log: cmp.Or(o.Log, zap.NewNop()), guard: newGuard(o.Config),
		budgets: o.Config.Served(), upstreams: map[string]*upstream{}, outbound: newOutbound(),
		drainTimeout: drainTimeout,
	}
	s.metrics = newMetrics(s)
	return s
}

func (s *server) run(ctx context.Context, ready func(url string)) (err error) {
	defer func() {
		s.outbound.CloseIdleConnections()
		if err := s.coord.Close(); err != nil {
			s.log.Warn("the last reports did not reach the store", zap.Error(err))
		}
	}()
	// The ports come first, so that a server that cannot start changes no budget.
	listeners, err := s.listen()
	for _, l := range listeners {
		defer l.Close()
	}
	if err != nil {
		return err
	}
	if err := s.declare(ctx); err != nil {
		return err
	}

	calls, cut := context.WithCancel(context.WithoutCancel(ctx))
	defer cut()
	failed := make(chan error, len(listeners))
	servers := make([]*http.Server, len(listeners))
	for i, l := range listeners {
		servers[i] = s.httpServer(calls, l)
		go func() { failed <- servers[i].Serve(l.Listener) }()
	}
	if ready != nil {
		ready(listeners[0].url)
	}
	select {
	case <-ctx.Done():
	case err = <-failed:
	}
	s.drain(servers, cut)
	return err
}

// A listener is the main one or, if it names a budget, that budget's own.
type listener struct {
	net.Listener
	url    string
	budget string
}

// listen opens the main listener first. With an error it returns those that it had opened.
func (s *server) listen() (listeners []listener, err error) {
	if err := s.config.CheckListen(); err != nil {
		return nil, err
	}
	var secure *tls.Config
	if files := s.config.TLS; files.Cert != "" {
		pair, err := tls.LoadX509KeyPair(files.Cert, files.Key)
		if err != nil {
			return nil, fmt.Errorf("%w: tls: %w", config.ErrInvalid, err)
		}
		secure = &tls.Config{Certificates: []tls.Certificate{pair}, NextProtos: []string{"h2", "http/1.1"}}
	}
	for _, b := range append([]config.Budget{{Listen: cmp.Or(s.config.Listen, config.DefaultListen)}}, s.budgets...) {
		if b.Listen == "" {
			continue
		}
		socket, err := net.Listen("tcp", b.Listen)
		if err != nil {
			return listeners, fmt.Errorf("%w: %w; choose another address with listen", config.ErrInvalid, err)
		}
		l := listener{socket, "http://" + reachable(socket.Addr()), b.Name}
		if secure != nil {
			l.Listener, l.url = tls.NewListener(socket, secure), "https://"+reachable(socket.Addr())
		}
		listeners = append(listeners, l)
	}
	return listeners, nil
}

// reachable turns "every interface" into an address that a client can dial.
func reachable(address net.Addr) string {
	if tcp, ok := address.(*net.TCPAddr); ok && tcp.IP.IsUnspecified() {
		return fmt.Sprintf("127.0.0.1:%d", tcp.Port)
	}
	return address.String()
}

func (s *server) declare(ctx context.Context) error {
	warnings, err := s.coord.Check(ctx)
	if err != nil {
		return fmt.Errorf("cannot start without %s: %w", s.config.Store(), err)
	}
	for _, warning := range warnings {
		s.log.Warn(warning, zap.String("store", s.config.Store()))
	}
	for _, b := range s.budgets {
		budget, err := s.coord.Declare(ctx, b.Spec)
		if err != nil {
			return fmt.Errorf("declaring budget %s in %s: %w", b.Name, s.config.Store(), err)
		}
		if monitor := s.monitors.of(budget); b.URL != nil {
			s.upstreams[b.Name] = s.newUpstream(b, monitor)
		}
	}
	return nil
}

func (s *server) httpServer(calls context.Context, l listener) *http.Server {
	handler := s.mainHandler()
	if l.budget != "" {
		handler = s.prefixFreeHandler(s.upstreams[l.budget])
		s.log.Info("proxying with no prefix", zap.String("budget", l.budget), zap.String("url", l.url))
	}
	errorLog, _ := zap.NewStdLogAt(s.log, zap.WarnLevel) // the level is valid
	// There is no write timeout: it would cut waits and streams.
	return &http.Server{
		Handler: handler, ErrorLog: errorLog, MaxHeaderBytes: maxHeaderBytes,
		ReadHeaderTimeout: headerTimeout, ReadTimeout: bodyTimeout, IdleTimeout: idleTimeout,
		BaseContext: func(net.Listener) context.Context { return calls },
		ConnContext: withConn,
	}
}

// drain keeps listening while calls finish, so that a latecomer is told to retry
// and a permit can still be ended.
func (s *server) drain(servers []*http.Server, cut func()) {
	s.draining.Store(true)
	s.coord.Drain()
	s.log.Info("draining", zap.Int64("calls", s.proxying.Load()))
	for _, srv := range servers {
		srv.SetKeepAlivesEnabled(false)
	}
	if !s.awaitCalls(s.drainTimeout) {
		s.log.Warn("cutting the calls that outlasted the drain", zap.Int64("calls", s.proxying.Load()))
	}
	last, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	for _, srv := range servers {
		if srv.Shutdown(last) != nil {
			_ = srv.Close()
		}
	}
	cut()
	s.awaitCalls(time.Second) // they settle their permits as they end
}

func (s *server) awaitCalls(patience time.Duration) bool {
	for end := time.Now().Add(patience); s.proxying.Load() > 0; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(end) {
			return false
		}
	}
	return true
}
