package server

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

func TestEveryRouteAsksForItsToken(t *testing.T) {
	r := start(t, "token: user-secret\nadmin_token: admin-secret\n"+roomy, ok)
	refusal := func(rt route, token string) int {
		path := strings.NewReplacer("{name}", "none", "{id}", "1-1").Replace(rt.path)
		if status := r.send(rt.method, path, "", tokenHeader, token).StatusCode; status == 401 || status == 403 {
			return status
		}
		return 0
	}
	for _, rt := range append(r.routes(), route{method: "GET", path: "/api/x", needs: client}) {
		want := map[access][4]int{client: {401, 401, 0, 0}, scraper: {401, 401, 0, 0}, admin: {401, 401, 403, 0}}[rt.needs]
		got := [4]int{refusal(rt, ""), refusal(rt, "user-secreT"), refusal(rt, "user-secret"), refusal(rt, "admin-secret")}
		equal(t, rt.method+" "+rt.path, got, want)
	}
	r.send("GET", "/", "").is(200).says("<html")
	r.send("GET", "/metrics", "", "Authorization", "Bearer user-secret").is(200)
	r.send("GET", "/api/x", "", "Authorization", "Bearer user-secret").is(401)
}

func TestOneTokenAlone(t *testing.T) {
	r := start(t, "token: secret\n"+roomy, never(t))
	r.send("POST", own+"/reset", "").is(401)
	r.send("POST", own+"/reset", "", tokenHeader, "secret").is(200)

	r = start(t, "admin_token: secret\n"+roomy, never(t))
	r.send("GET", own, "").is(200)
	r.send("POST", own+"/reset", "").is(403, "error.code", "admin_only")
	r.send("POST", own+"/reset", "", tokenHeader, "secret").is(200)
}

func TestOnlyKnownHostNamesAreAnswered(t *testing.T) {
	for settings, hosts := range map[string]map[string]int{
		"allowed_hosts: [Budget.test]\n": {
			"localhost:1": 200, "LOCALHOST.": 200, "a.localhost": 200, "[::1]:1": 200, "192.0.2.1": 200, "budget.test:1": 200,
			"rebound.test": 403, "localhost.rebound.test": 403, "127.0.0.1.rebound.test": 403, "0.0.0.0:1": 403, "[::ffff:7f00:1]:1": 403,
		},
		"token: secret\n": {"service-name:8429": 200},
		"token: secret\nallowed_hosts: [budget.test]\n": {"budget.test": 200, "service-name": 403},
	} {
		r := start(t, settings+roomy, ok)
		for host, want := range hosts {
			for _, path := range []string{"/api/x", own, "/", "/metrics"} {
				equal(t, host+path, r.send("GET", path, "", "Host", host, tokenHeader, "secret").StatusCode, want)
			}
			r.send("GET", "/-/ready", "", "Host", host).is(200)
		}
	}
}

func TestAForeignPageCanUseNothing(t *testing.T) {
	r := start(t, roomy, never(t))
	for _, headers := range [][]string{
		{"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"}, {"Origin", "http://other.test"},
		{"Origin", "http://127.0.0.1:1"}, {"Origin", "null"},
	} {
		r.send("GET", "/api/x", "", headers...).is(403, "error.code", "cross_origin")
		r.send("OPTIONS", "/api/x", "", headers...).is(403)
		r.send("POST", own+"/pause", "", headers...).is(403)
		r.send("GET", "/", "", headers...).is(200) // a link from a dashboard
	}
	for _, headers := range [][]string{{"Sec-Fetch-Mode", "cors"}, {"Sec-Fetch-Site", "same-origin"}, {"Origin", r.url}} {
		r.send("POST", own+"/record", "", headers...).is(200)
	}
	r.send("GET", own, "").is(200, "tier", "ok", "requests", "3")
}

func TestNoRequestLeadsOutOfTheConfiguredURL(t *testing.T) {
	r := start(t, roomy, never(t))
	for _, target := range []string{
		"/api/../x", "/api/a/..", "/api/%2e%2E/x", "/api/./x", "/api/a%2F..%2Fx", "/api/..%5Cx", "/api/..;/x", r.upstream.URL + "/api/x",
	} {
		r.raw("GET", target).is(400, "error.code", "invalid")
	}
	r.raw("CONNECT", r.upstream.Listener.Addr().String()).is(400)
	r.raw("GET", "//api/x").is(404)
	r.raw("GET", "/api%2Fx").is(404)
}

func TestAnUpstreamCannotScriptThisOrigin(t *testing.T) {
	r := start(t, roomy, func(w http.ResponseWriter, _ *http.Request) {
		w.Header()["Content-Type"] = nil
		w.Header().Set("Content-Security-Policy", "default-src *")
		w.Header().Set("Alt-Svc", `h2=":1"`)
		fmt.Fprint(w, "<html><script></script>")
	})
	h := r.send("GET", "/api/x", "").is(200).Header
	equal(t, "policy", fmt.Sprint(h["Content-Security-Policy"]), "[sandbox; default-src 'none']")
	equal(t, "sniffing", h.Get("X-Content-Type-Options"), "nosniff")
	equal(t, "type and Alt-Svc", h.Get("Content-Type")+h.Get("Alt-Svc"), "")
}

func TestHugeHeadersAreRefused(t *testing.T) {
	start(t, roomy, never(t)).send("GET", "/api/x", "", "Padding", strings.Repeat("x", 2*maxHeaderBytes)).is(431)
}

func TestCredentialsStayOutOfErrorsLogsAndMetrics(t *testing.T) {
	const marker = "sk-marker"
	r := start(t, "token: "+marker+"\n"+roomy, func(w http.ResponseWriter, r *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		fmt.Fprintf(conn, "%s\r\n\r\n", r.RequestURI) // no HTTP, and net/http quotes it
	})
	headers := []string{tokenHeader, marker, "Authorization", "Bearer " + marker}
	seen := r.send("GET", "/api/"+marker+"?key="+marker, "", headers...).is(502, "error.code", "upstream_failed").body +
		r.send("GET", "/"+marker+"/x", "", headers...).is(404).body +
		r.send("GET", own, "", tokenHeader, marker+"2").is(401).body +
		r.send("POST", own+"/observe", `{"key": "`+marker+`", "response": {"status": 429, "body": "`+marker+`"}}`, headers...).is(200).body
	for _, path := range []string{"/metrics", own, own + "/log"} {
		seen += r.send("GET", path, "", headers...).is(200).body
	}
	if seen += fmt.Sprint(r.logs.All()); strings.Contains(seen, marker) {
		t.Errorf("the credential shows in %s", seen)
	}
}
