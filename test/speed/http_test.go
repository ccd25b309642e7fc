package speed

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/ratebudget/ratebudget/bucket"
	"github.com/ratebudget/ratebudget/coordinator"
	"github.com/ratebudget/ratebudget/lua/redistest"
	"github.com/ratebudget/ratebudget/test/internal/rig"
)

const (
	connections = 64
	apiPath     = "/-/v1/budgets/api"
)

// limitsFor is limits with room, on the units that a preset prices.
func limitsFor(preset string) []string {
	if preset == "" || preset == "github" || preset == "stripe" {
		return roomy[:1]
	}
	return roomy
}

// serve starts the binary with one budget, "api". An empty store is the embedded one.
func serve(b *testing.B, store, preset, upstream string) *rig.Server {
	return rig.NewHost(b, rig.Config(store, rig.Budget{
		Name: "api", Preset: preset, URL: upstream, Limits: limitsFor(preset), Settings: []string{"on_outage: refuse"},
	})).Serve()
}

// BenchmarkProxy is serve beside httputil.ReverseProxy.
func BenchmarkProxy(b *testing.B) {
	b.Run("small", func(b *testing.B) {
		x, store := small(), redistest.Start(b)
		upstream := x.upstream(b)
		peer := func(p peerProxy) call {
			p.Upstream, p.Redis = upstream, store.Addr
			return x.through(b, p.start(b), connections)
		}
		race{callers: connections, redis: rig.Client(b, store)}.run(b,
			contestant{"ratebudget", x.through(b, serve(b, store.URL, "", upstream).URL+"/api", connections)},
			contestant{"stock", peer(peerProxy{})},
			contestant{"tuned", peer(peerProxy{Tuned: true})},
			contestant{"tuned, pipelined", peer(peerProxy{Tuned: true, Pipelined: true})},
		)
	})
	b.Run("prompt=1MB", func(b *testing.B) { raceBareProxy(b, chat(1e6, 50)) })
	b.Run("stream=2000", func(b *testing.B) { raceBareProxy(b, stream(2000)) })
	b.Run("burst=2000", func(b *testing.B) { raceBareProxy(b, stream(2000).inOneWrite()) })
}

// raceBareProxy sets the openai preset against a proxy that limits and reads nothing.
func raceBareProxy(b *testing.B, x exchange) {
	upstream := x.upstream(b)
	race{callers: 1}.run(b,
		contestant{"ratebudget", x.through(b, serve(b, redistest.Start(b).URL, "openai", upstream).URL+"/api", 1)},
		contestant{"stock", x.through(b, peerProxy{Upstream: upstream}.start(b), 1)},
	)
}

// BenchmarkServe times the proxy and the JSON API on each store.
func BenchmarkServe(b *testing.B) {
	completion := chat(50, 50)
	rows := []struct {
		name string
		call func(b *testing.B, url string, callers int) call
	}{
		{"chat", func(b *testing.B, url string, callers int) call { return completion.through(b, url+"/api", callers) }},
		{"acquire+done", acquireOverHTTP},
		{"record", exchange{path: apiPath + "/record", body: `{"cost":{"tokens":100}}`}.through},
		{"status", exchange{path: apiPath, size: 100}.through},
	}
	onEachStore(b, func(b *testing.B, start func(*testing.B) string) {
		for _, row := range rows {
			for _, callers := range []int{1, connections} {
				b.Run(fmt.Sprintf("%s/callers=%d", row.name, callers), func(b *testing.B) {
					server := serve(b, start(b), "openai", completion.upstream(b))
					race{callers: callers}.run(b, contestant{"ratebudget", row.call(b, server.URL, callers)})
				})
			}
		}
	})
}

// onEachStore gives rows a function that starts an empty store and returns its URL.
func onEachStore(b *testing.B, rows func(b *testing.B, start func(*testing.B) string)) {
	b.Run("redis", func(b *testing.B) { rows(b, func(b *testing.B) string { return redistest.Start(b).URL }) })
	b.Run("embedded", func(b *testing.B) { rows(b, func(*testing.B) string { return "" }) })
}

func acquireOverHTTP(b *testing.B, url string, callers int) call {
	links := dial(b, strings.TrimPrefix(url, "http://"), callers)
	request := wireRequest(apiPath+"/acquire", `{"cost":{"tokens":100}}`)
	return func(caller, _ int) error {
		var permit bytes.Buffer
		if _, err := links[caller].send(request, &permit); err != nil {
			return err
		}
		id := gjson.GetBytes(permit.Bytes(), "id").Raw
		_, err := links[caller].send(wireRequest(apiPath+"/done", `{"id":`+id+`,"cost":{"tokens":90}}`), io.Discard)
		return err
	}
}

// BenchmarkTransport is each preset's Transport beside the one that it wraps.
func BenchmarkTransport(b *testing.B) {
	azure := chat(1000, 200)
	azure.path = "/openai/deployments/m1/chat/completions"
	for _, row := range []struct {
		preset string
		exchange
	}{
		{"", small()},
		{"openai", chat(1000, 200)},
		{"azure-openai", azure},
		{"groq", chat(1000, 200)},
		{"anthropic", answered("/v1/messages", chatRequest(1000, false),
			`{"type":"message","content":[{"type":"text","text":"`+prose(200)+`"}],"usage":{"input_tokens":12,"output_tokens":7}}`)},
		{"gemini", answered("/v1beta/models/m1:generateContent", `{"contents":[{"parts":[{"text":"`+prose(1000)+`"}]}]}`,
			`{"candidates":[{"content":{"parts":[{"text":"`+prose(200)+`"}]}}],"usageMetadata":{"promptTokenCount":12,"candidatesTokenCount":7}}`)},
		{"github", small()},
		{"stripe", small()},
	} {
		b.Run(cmp.Or(row.preset, "none"), func(b *testing.B) {
			base, upstream := &http.Transport{MaxIdleConnsPerHost: connections}, row.upstream(b)
			b.Cleanup(base.CloseIdleConnections)
			budget := declare(b, instance(b, redistest.Start(b).Addr),
				coordinator.Spec{Name: "api", Preset: row.preset, Limits: bucket.MustParse(limitsFor(row.preset)...)})
			race{callers: connections}.run(b,
				contestant{"ratebudget", row.over(b, budget.Transport(base), upstream)},
				contestant{"no limiter", row.over(b, base, upstream)},
			)
		})
	}
}

// over makes the exchange with a transport.
func (x exchange) over(b *testing.B, transport http.RoundTripper, upstream string) call {
	ctx, method := b.Context(), http.MethodPost
	if x.body == "" {
		method = http.MethodGet
	}
	return func(_, _ int) error {
		request, err := http.NewRequestWithContext(ctx, method, upstream+x.path, strings.NewReader(x.body))
		if err != nil {
			return err
		}
		request.Header = http.Header{"Authorization": {credential}, "Content-Type": {"application/json"}}
		response, err := transport.RoundTrip(request)
		if err != nil {
			return err
		}
		return x.whole(receive(response, io.Discard))
	}
}
