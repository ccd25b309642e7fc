package server

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/zap"

	"github.com/ratebudget/ratebudget/config"
	"github.com/ratebudget/ratebudget/coordinator"
	"github.com/ratebudget/ratebudget/lua/redistest"
)

func TestAServerThatCannotStartSaysWhy(t *testing.T) {
	for cause, spoil := range map[string]func(*rig){
		"set token":       func(r *rig) { r.config.Listen = ":0" },
		"another address": func(r *rig) { r.config.Listen = r.upstream.Listener.Addr().String() },
		"missing.pem":     func(r *rig) { r.config.TLS = config.TLS{Cert: "missing.pem", Key: "missing.pem"} },
	} {
		r := prepare(t, roomy, never(t))
		spoil(r)
		if err := r.launch(); !errors.Is(err, config.ErrInvalid) || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want an invalid configuration that mentions %q", err, cause)
		}
	}
}

func TestARedisThatIsDownStopsTheStart(t *testing.T) {
	redis := redistest.Start(t)
	redis.Stop()
	err := prepare(t, "redis: redis://user:sk-marker@"+redis.Addr+"\n"+roomy, never(t)).launch()
	if !errors.Is(err, coordinator.ErrUnavailable) || !strings.Contains(err.Error(), redis.Addr) || strings.Contains(err.Error(), "sk-marker") {
		t.Errorf("got %v, want the store's address without its password", err)
	}
}

func TestWithNoFileItOffersTheDefaults(t *testing.T) {
	r := prepare(t, "", never(t))
	r.config.File = ""
	r.server = newServer(Options{Config: r.config, Coordinator: r.coord})
	must(t, r.launch())
	r.send("GET", "/-/v1/budgets", "").is(200, "budgets.#.proxy", `["/anthropic","/github","/openai"]`)
}

func TestTLSIsASetting(t *testing.T) {
	donor := httptest.NewUnstartedServer(nil)
	donor.EnableHTTP2 = true
	donor.StartTLS()
	defer donor.Close()
	key, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	must(t, err)
	file := filepath.Join(t.TempDir(), "pair.pem")
	must(t, os.WriteFile(file, append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...), 0o600))

	r := prepare(t, roomy, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Location", "/next")
		_, _ = io.Copy(w, r.Body)
	})
	r.config.TLS, r.client = config.TLS{Cert: file, Key: file}, donor.Client()
	must(t, r.launch())
	answer := r.send("POST", "/api/x", "prompt").is(200).says("prompt")
	equal(t, "protocol", answer.Proto, "HTTP/2.0")
	equal(t, "Location", answer.Header.Get("Location"), r.url+"/api/next")
}

func TestDrainingSendsWaitersAwayAndLetsStreamsFinish(t *testing.T) {
	more := make(chan struct{})
	r := start(t, "budgets: [{name: api, url: UPSTREAM, limits: [1 concurrent]}]", stream(more))
	streaming := r.openStream()
	waiter := r.dial("GET /api/x HTTP/1.1\r\nHost: localhost\r\n\r\n")
	r.awaitWaiting(1)

	r.stop()
	if answer := r.receive(waiter); answer.StatusCode < 400 || answer.Header.Get("Retry-After") == "" {
		t.Errorf("the waiter got %d %v", answer.StatusCode, answer.Header)
	}
	r.raw("GET", "/-/ready").is(503)
	r.raw("GET", "/-/healthy").is(200)
	r.raw("POST", own+"/acquire").is(503, "error.code", "draining")
	more <- struct{}{}
	equal(t, "the stream's end", read(t, streaming).body, "data: 2\n\n")
	must(t, r.wait())
	expectFreeLease(t, r.config)
}

func TestDrainingCutsAStreamThatNeverEnds(t *testing.T) {
	r := prepare(t, "budgets: [{name: api, url: UPSTREAM, limits: [1 concurrent]}]", stream(nil))
	r.drainTimeout = 0
	must(t, r.launch())
	streaming := r.openStream()
	r.stop()
	must(t, r.wait())
	if _, err := io.ReadAll(streaming.Body); err == nil {
		t.Error("a cut stream ended as if it were whole")
	}
	expectFreeLease(t, r.config)
}

func expectFreeLease(t *testing.T, c *config.Config) {
	t.Helper()
	next, closeStore, err := c.Open()
	must(t, err)
	_, err = next.Budget("api").TryAcquire(t.Context(), coordinator.Request{})
	must(t, errors.Join(err, closeStore()))
}

func TestItStaysReadyThroughAnOutage(t *testing.T) {
	redis := redistest.Start(t)
	r := start(t, "redis: "+redis.URL+"\nbudgets: [{name: api, url: UPSTREAM, limits: [1000 requests/s]}]", ok)
	if r.logs.FilterLevelExact(zap.WarnLevel).FilterFieldKey("store").Len() == 0 {
		t.Error("no warning about a Redis without persistence")
	}
	r.send("GET", "/api/x", "").is(200)
	eventually(t, "the instance has a share", func() bool { return r.send("GET", own, "").get("instances.#(share>0).name") != "" })

	redis.Stop()
	r.send("GET", "/api/x", "").is(200)
	r.send("GET", "/-/ready", "").is(200)
	r.send("GET", "/-/v1/budgets", "").is(503, "error.code", "store_unavailable")
	r.send("GET", "/metrics", "").is(200).says(`ratebudget_store_up{budget="api"} 0`, `ratebudget_grants_total{budget="api"} 2`)
}
