package speed

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"testing"

	"github.com/go-redis/redis_rate/v10"
	"github.com/redis/go-redis/v9"

	"github.com/ratebudget/ratebudget/lua/redistest"
	"github.com/ratebudget/ratebudget/test/internal/rig"
)

// peerVariable turns the test binary into the peerProxy that it describes.
const peerVariable = "SPEED_PEER_PROXY"

func TestMain(m *testing.M) {
	if text := os.Getenv(peerVariable); text != "" {
		var p peerProxy
		if err := json.Unmarshal([]byte(text), &p); err != nil {
			log.Fatal(err)
		}
		log.Fatal(p.serve())
	}
	rig.Main(m)
}

// peerProxy is httputil.ReverseProxy in a process of its own. Even the stock one
// keeps its upstream connections, without which it would mostly be dialling.
type peerProxy struct {
	Listen, Upstream string
	Redis            string // if set, each request asks redis_rate first
	Tuned            bool   // pooled buffers, no compression and a heap ballast, as in serve
	Pipelined        bool
}

// start returns the proxy's URL once it listens.
func (p peerProxy) start(b *testing.B) string {
	p.Listen = fmt.Sprint("127.0.0.1:", redistest.FreePort(b))
	text, err := json.Marshal(p)
	check(b, err)
	self, err := os.Executable()
	check(b, err)
	cmd := exec.Command(self)
	cmd.Env = []string{peerVariable + "=" + string(text)}
	redistest.Spawn(b, cmd).AwaitOutput("listening")
	return "http://" + p.Listen
}

func (p peerProxy) serve() error {
	target, err := url.Parse(p.Upstream)
	if err != nil {
		return err
	}
	proxy := &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(target) },
		Transport: &http.Transport{MaxIdleConnsPerHost: 1024, DisableCompression: p.Tuned},
	}
	if p.Tuned {
		proxy.Transport.(*http.Transport).ReadBufferSize = 16 << 10
		defer runtime.KeepAlive(make([]byte, 12<<20))
		proxy.BufferPool = &bufferPool{sync.Pool{New: func() any { return new(buffer) }}}
	}
	handler, err := p.limit(proxy)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", p.Listen)
	if err != nil {
		return err
	}
	fmt.Println("listening")
	return http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Otherwise a stream that starts at once closes the request's body under the transport, and breaks.
		_ = http.NewResponseController(w).EnableFullDuplex()
		handler.ServeHTTP(w, r)
	}))
}

func (p peerProxy) limit(next http.Handler) (http.Handler, error) {
	if p.Redis == "" {
		return next, nil
	}
	rdb := redis.NewClient(&redis.Options{Addr: p.Redis, PoolSize: connections})
	peer := redis_rate.NewLimiter(rdb)
	if p.Pipelined {
		piped, err := rdb.AutoPipeline()
		if err != nil {
			return nil, err
		}
		peer = redis_rate.NewLimiter(piped)
	}
	ask := allow(context.Background(), peer, equal)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := ask(0, 0); err != nil {
			http.Error(w, err.Error(), http.StatusTooManyRequests)
			return
		}
		next.ServeHTTP(w, r)
	}), nil
}

type (
	buffer     [32 << 10]byte
	bufferPool struct{ pool sync.Pool }
)

func (p *bufferPool) Get() []byte  { return p.pool.Get().(*buffer)[:] }
func (p *bufferPool) Put(b []byte) { p.pool.Put((*buffer)(b)) }
