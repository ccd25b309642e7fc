package server

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"strings"
	"testing"

	"github.com/ratebudget/ratebudget/lua/redistest"
)

func echoTarget(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.RequestURI) }

const upstreams = `budgets:
  - {name: api, url: UPSTREAM, limits: [1000 requests/h]}
  - {name: deep, url: UPSTREAM/base, limits: [1000 requests/h]}
  - {name: github, url: UPSTREAM, limits: [1000 requests/h]}
  - {name: enterprise, preset: github, url: UPSTREAM/api/v3, limits: [1000 requests/h]}
`

func TestPathsArriveAsTheyWereSent(t *testing.T) {
	r := start(t, upstreams, echoTarget)
	for sent, want := range map[string]string{
		"/api":                       "/",
		"/api/v1/x/?b=1;c&a=%zz":     "/v1/x/?b=1;c&a=%zz",
		"/api/a%2Fb//c":              "/a%2Fb//c",
		"/api//other.test/x":         "//other.test/x",
		"/api/a%2Fb|c":               "/a%2Fb%7Cc",
		"/api/compare/a...b":         "/compare/a...b",
		"/api@night%2Fly/x@y":        "/x@y",
		"/api%40nightly/x":           "/x",
		"/api/api/v3/x":              "/api/v3/x",
		"/deep":                      "/base",
		"/deep/x":                    "/base/x",
		"/github/api/v3/user":        "/user",
		"/github/api/v30":            "/api/v30",
		"/github/api/graphql":        "/graphql",
		"/enterprise/user":           "/api/v3/user",
		"/enterprise/api/v3/user":    "/api/v3/user",
		"/enterprise/graphql":        "/api/graphql",
		"/enterprise@ci/api/graphql": "/api/graphql",
	} {
		equal(t, sent, r.raw("GET", sent).is(200).body, want)
	}
}

func TestTheUpstreamSeesNoTraceOfTheProxy(t *testing.T) {
	requests := make(chan *http.Request, 1)
	r := start(t, "token: secret\n"+roomy, func(w http.ResponseWriter, r *http.Request) {
		requests <- r
		_, _ = io.Copy(w, r.Body)
	})
	answer := r.send("POST", "/api@nightly/x", "prompt", tokenHeader, "secret", "Authorization", "Bearer key", "Host", "other.test",
		"Ratebudget-Priority", "background", "X-Forwarded-For", "192.0.2.1", "X-Forwarded-Port", "1", "Forwarded", "for=x").is(200)
	equal(t, "body", answer.body, "prompt")
	got := <-requests
	equal(t, "Host", "http://"+got.Host, r.upstream.URL)
	equal(t, "Authorization", got.Header.Get("Authorization"), "Bearer key")
	for name := range got.Header {
		if strings.HasPrefix(name, "Ratebudget-") || strings.Contains(name, "Forwarded") {
			t.Errorf("the upstream got %s", name)
		}
	}
}

func TestThePathNamesTheWorkflowUnlessAHeaderDoes(t *testing.T) {
	r := start(t, roomy, ok)
	r.send("GET", "/api@night%20shift/x", "").is(200)
	r.send("GET", "/api@ignored/x", "", workflowHeader, "urgent").is(200)
	eventually(t, "both workflows show", func() bool {
		workflows := r.send("GET", own, "").get("usage.#.workflow")
		return workflows == `["night shift","urgent"]` || workflows == `["urgent","night shift"]`
	})
}

func TestLinksAndRedirectsStayOnTheProxy(t *testing.T) {
	r := start(t, upstreams, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Location", r.Header.Get("Refer-To"))
		w.Header().Set("Link", fmt.Sprintf(`<%s>; rel="next"; title="</base>", <%[1]s>; rel="last"`, r.Header.Get("Refer-To")))
		w.WriteHeader(http.StatusFound)
	})
	expand := strings.NewReplacer("UP", r.upstream.URL, "PROXY", r.url).Replace
	for _, c := range []struct{ path, reference, want string }{
		{"/api@ci/x", "UP/a%2Fb?page=2,3#top", "PROXY/api@ci/a%2Fb?page=2,3#top"},
		{"/api/x/y", "z", "PROXY/api/x/z"},
		{"/api/x", "/z?to=http://other.test", "PROXY/api/z?to=http://other.test"},
		{"/api/x", "https://other.test/a|b", "https://other.test/a|b"},
		{"/api/x", "http://127.0.0.1:1/x", "http://127.0.0.1:1/x"},
		{"/deep/x", "UP/base/y", "PROXY/deep/y"},
		{"/deep/x", "UP/basement", "UP/basement"},
		{"/deep/x", "/api/y", "UP/api/y"},
		{"/deep/x", "../api/y", "UP/api/y"},
		{"/github/api/v3/x", "UP/y", "PROXY/github/api/v3/y"},
		{"/enterprise/x", "UP/api/v3/y", "PROXY/enterprise/y"},
	} {
		h := r.send("GET", c.path, "", "Refer-To", expand(c.reference)).is(302).Header
		equal(t, c.reference, h.Get("Location"), expand(c.want))
		equal(t, c.reference, h.Get("Link"), fmt.Sprintf(`<%s>; rel="next"; title="</base>", <%[1]s>; rel="last"`, expand(c.want)))
	}
}

func TestABudgetsOwnListenerHasNoPrefix(t *testing.T) {
	address := fmt.Sprint("127.0.0.1:", redistest.FreePort(t))
	r := start(t, "token: secret\nbudgets: [{name: api, url: UPSTREAM, limits: [9 requests/h], listen: '"+address+"'}]",
		func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Location", "http://"+r.Host+"/next")
			echoTarget(w, r)
		})
	r.url = "http://" + address
	answer := r.send("GET", "/metrics", "", tokenHeader, "secret").is(200)
	equal(t, "path", answer.body, "/metrics")
	equal(t, "Location", answer.Header.Get("Location"), r.url+"/next")
	r.send("GET", "/x", "").is(401)
	r.send("GET", "/x", "", tokenHeader, "secret", "Origin", "null").is(403)
}

// stream sends one event, and a second when it is told to.
func stream(more <-chan struct{}) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, "data: 1\n\n")
		_ = http.NewResponseController(w).Flush()
		select {
		case _, open := <-more:
			if !open {
				panic(http.ErrAbortHandler)
			}
			fmt.Fprint(w, "data: 2\n\n")
		case <-r.Context().Done():
		}
	}
}

func (r *rig) openStream() *http.Response {
	r.tb.Helper()
	response := r.open("GET", "/api/x", "")
	_, err := io.ReadFull(response.Body, make([]byte, len("data: 1\n\n")))
	must(r.tb, err)
	return response
}

func TestEventsPassAtOnceAndABrokenStreamBreaks(t *testing.T) {
	more := make(chan struct{})
	r := start(t, roomy, stream(more))
	whole := r.openStream()
	more <- struct{}{}
	equal(t, "the rest", read(t, whole).body, "data: 2\n\n")

	broken := r.openStream()
	close(more)
	if _, err := io.ReadAll(broken.Body); err == nil {
		t.Error("a broken stream ended as if it were whole")
	}
}

func TestUpgradesPass(t *testing.T) {
	r := start(t, roomy, func(w http.ResponseWriter, _ *http.Request) {
		conn, buffered, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
		_, _ = io.Copy(conn, buffered.Reader)
	})
	conn := r.dial("GET /api/x HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
	incoming := bufio.NewReader(conn)
	response, err := http.ReadResponse(incoming, nil)
	must(t, err)
	equal(t, "status", response.StatusCode, 101)
	fmt.Fprintln(conn, "ping")
	line, err := incoming.ReadString('\n')
	must(t, err)
	equal(t, "echo", line, "ping\n")
}

func TestAnUploadOfUnknownLengthPasses(t *testing.T) {
	const size = 40 << 20
	r := start(t, roomy, func(w http.ResponseWriter, r *http.Request) {
		n, _ := io.Copy(io.Discard, r.Body)
		fmt.Fprint(w, n)
	})
	response, err := r.client.Post(r.url+"/api/files", "multipart/form-data; boundary=x", io.MultiReader(strings.NewReader(strings.Repeat("x", size))))
	must(t, err)
	equal(t, "bytes", read(t, response).is(200).body, fmt.Sprint(size))
}

func TestAClientThatDisconnectsLeavesTheLine(t *testing.T) {
	for name, rest := range map[string]string{
		"no body":        "\r\n",
		"a read body":    "Content-Length: 2\r\n\r\n{}",
		"an unread body": "Content-Type: multipart/form-data; boundary=x\r\nContent-Length: 1000000000\r\n\r\n--x",
	} {
		t.Run(name, func(t *testing.T) {
			if name == "an unread body" && runtime.GOOS != "linux" {
				t.Skip("only Linux reports a hang-up behind unread bytes")
			}
			r := start(t, roomy, never(t))
			r.send("POST", own+"/pause", `{"duration": 40}`).is(200)
			conn := r.dial("POST /api/x HTTP/1.1\r\nHost: localhost\r\n%s", rest)
			r.awaitWaiting(1)
			conn.Close()
			r.awaitWaiting(0)
			r.send("GET", own, "").is(200, "requests", "0")
		})
	}
}

func TestResponsesSayTheTierAndTheWait(t *testing.T) {
	r := start(t, roomy, ok)
	tierIs := func(tier string) func() bool {
		return func() bool { return r.send("GET", "/api/x", "").Header.Get(tierHeader) == tier }
	}
	r.send("POST", own+"/record", `{"cost": {"requests": 900}}`).is(200)
	eventually(t, "the tier is cautious", tierIs("cautious"))
	r.send("POST", own+"/pause", `{"duration": "1h"}`).is(200)
	eventually(t, "the tier is paused", tierIs("paused"))
	if h := r.send("GET", "/api/x", "").is(429).Header; h.Get("Retry-After") == "" || h.Get(waitedHeader) == "" {
		t.Errorf("a refusal has the headers %v", h)
	}
}

func TestFaultsHaveTheirStatus(t *testing.T) {
	r := start(t, roomy, never(t))
	r.send("GET", "/api/x", "", "Ratebudget-Priority", "urgent").is(400, "error.code", "invalid")
	r.receive(r.dial("POST /api/x HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n")).is(400)
	r.upstream.Close()
	r.send("GET", "/api/x", "").is(502, "error.code", "upstream_failed").says("dial tcp")
	r.send("DELETE", own, "").is(200)
	r.send("GET", "/api/x", "").is(404, "error.code", "unknown_budget")
}

func BenchmarkProxy(b *testing.B) {
	r := start(b, "redis: "+redistest.Start(b).URL+"\nbudgets: [{name: api, url: UPSTREAM, limits: [10M requests/s]}]", ok)
	b.ReportAllocs()
	b.SetParallelism(max(1, 64/runtime.GOMAXPROCS(0)))
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			response, err := r.client.Post(r.url+"/api/x", "application/json", strings.NewReader("{}"))
			if err != nil || response.StatusCode != http.StatusOK {
				b.Error(response, err)
				return
			}
			_, _ = io.Copy(io.Discard, response.Body)
		}
	})
}
