package upstream

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ratebudget/ratebudget/lua/redistest"
)

// With no master process there is no worker to outlive a kill. The answer is
// behind try_files because a plain return would come before limit_req.
const nginxConfig = `
daemon off;
master_process off;
pid nginx.pid;
error_log stderr crit;
events { worker_connections 1000; }
http {
	client_body_temp_path body;
	proxy_temp_path proxy;
	fastcgi_temp_path fastcgi;
	uwsgi_temp_path uwsgi;
	scgi_temp_path scgi;
	log_format arrivals '$msec $status $request_method $request_uri';
	access_log access.log arrivals;
	default_type application/json;
	limit_req_zone $server_port zone=quota:1m rate=%dr/s;
	limit_req_status 429;
	server {
		listen %s;
		location / { limit_req zone=quota burst=%d nodelay; try_files /none @answer; }
		location @answer { return 200 '{"ok":true}'; }
		location = /unlogged { access_log off; return 204; }
	}
}
`

// Nginx is a real nginx that limits requests with limit_req.
type Nginx struct {
	URL string

	tb  testing.TB
	dir string
}

// StartNginx allows perSecond requests a second with a burst of a tenth of
// that, and refuses the rest with a bare 429.
func StartNginx(tb testing.TB, perSecond int) *Nginx {
	tb.Helper()
	program := redistest.Need(tb, "nginx")
	addr := fmt.Sprintf("127.0.0.1:%d", redistest.FreePort(tb))
	n := &Nginx{URL: "http://" + addr, tb: tb, dir: tb.TempDir()}
	config := fmt.Appendf(nil, nginxConfig, perSecond, addr, max(1, perSecond/10))
	if err := os.WriteFile(filepath.Join(n.dir, "nginx.conf"), config, 0o600); err != nil {
		tb.Fatal(err)
	}
	redistest.Spawn(tb, exec.Command(program, "-p", n.dir, "-c", "nginx.conf", "-e", "stderr")).Await(func() bool {
		_, err := os.Stat(filepath.Join(n.dir, "nginx.pid")) // written once it listens
		return err == nil
	})
	return n
}

// Log reads the access log: the time, status, method and path of each arrival.
func (n *Nginx) Log() Log {
	n.tb.Helper()
	// nginx logs after it answers, but before it turns to another request.
	resp, err := http.Get(n.URL + "/unlogged")
	if err != nil {
		n.tb.Fatal(err)
	}
	resp.Body.Close()
	text, err := os.ReadFile(filepath.Join(n.dir, "access.log"))
	if err != nil {
		n.tb.Fatal(err)
	}
	var log Log
	for line := range strings.Lines(string(text)) {
		if !strings.HasSuffix(line, "\n") {
			break // still being written
		}
		var a Arrival
		var seconds float64
		if _, err := fmt.Sscan(line, &seconds, &a.Status, &a.Method, &a.Path); err != nil {
			n.tb.Fatalf("access log line %q: %v", line, err)
		}
		a.Time = time.UnixMilli(int64(seconds*1000 + 0.5))
		log = append(log, a)
	}
	return log
}
