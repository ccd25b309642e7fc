package preset

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
)

const (
	chatPath     = "/v1/chat/completions"
	messagesPath = "/v1/messages"
	testMedia    = 1500
)

func mustLookup(t testing.TB, name string) *Preset {
	t.Helper()
	p, ok := Lookup(name)
	if !ok {
		t.Fatalf("no preset %q", name)
	}
	return p
}

func post(t testing.TB, preset, path, body string, e *Estimator) Call {
	t.Helper()
	return mustLookup(t, preset).Inspect(httptest.NewRequest(http.MethodPost, path, nil), []byte(body), e, testMedia)
}

// chat builds a request whose prompt, with its role, is guessed at input tokens.
func chat(model string, input int, fields string) string {
	return fmt.Sprintf(`{"model":%q,"messages":[{"role":"user","content":%q}]%s}`, model, strings.Repeat("word", input-1), fields)
}

func TestEstimatesFollowTheProvider(t *testing.T) {
	blob := strings.Repeat("iVBORw0K", 1<<17)
	for _, tt := range []struct {
		name, preset, path, body, model string
		input, output                   int64
	}{
		{"all of max_tokens", "openai", chatPath, chat("m", 100, `,"max_tokens":9000`), "m", 100, 9000},
		{"for each choice", "groq", "/openai" + chatPath, chat("m", 100, `,"n":3,"max_completion_tokens":50`), "m", 100, 150},
		{"no max_tokens", "openai", chatPath, chat("m", 100, `,"max_tokens":null`), "m", 100, firstOutputOpen},
		{"cautious at first", "anthropic", messagesPath, chat("m", 100, `,"max_tokens":600`), "m", 100, 600},
		{"but not absurd", "anthropic", messagesPath, chat("m", 100, `,"max_tokens":64000`), "m", 100, firstOutputCapped},
		{"deployment", "azure-openai", "/openai/deployments/prod/completions", chat("m", 9, `,"best_of":2,"max_tokens":5`), "prod", 9, 10},
		{"deployment in the body", "azure-openai", "/openai/v1/responses", `{"model":"prod","input":"12345678","max_output_tokens":7}`, "prod", 2, 7},
		{
			"model in the path", "gemini", "/v1beta/models/gemini-2.5-pro:streamGenerateContent",
			`{"contents":[{"parts":[{"text":"1234"},{"inlineData":{"data":"` + blob + `"}}]}],"generationConfig":{"maxOutputTokens":70}}`,
			"gemini-2.5-pro", 1 + testMedia, 70,
		},
		{"embedding", "openai", "/v1/embeddings", `{"model":"e","input":[[11,22,33],[44]]}`, "e", 4, 0},
		{"compatible path", "openai", "/api/chat", chat("m", 10, `,"max_tokens":5`), "m", 10, 5},
		{"counting", "anthropic", messagesPath + "/count_tokens", chat("m", 100, ""), "m", 0, 0},
		{"batch", "anthropic", messagesPath + "/batches", `{"requests":[{"params":` + chat("m", 100, "") + `}]}`, "", 0, 0},
		{"cancelling", "openai", "/v1/responses/r1/cancel", ``, "", 0, 0},
		{
			"inline and linked images", "openai", chatPath,
			`{"max_tokens":1,"messages":[{"content":[{"image_url":{"url":"data:image/png;base64,` + blob + `"}},{"image_url":{"url":"https://a.test/b"}}]}]}`,
			"", 2 * testMedia, 1,
		},
		{"base64 source", "anthropic", messagesPath, `{"max_tokens":1,"messages":[{"source":{"data":"` + blob + `"}}]}`, "", testMedia, 1},
		{"text source", "anthropic", messagesPath, `{"max_tokens":1,"messages":[{"source":{"data":"` + strings.Repeat("the ", 9000) + `"}}]}`, "", 9000, 1},
		{"nested namesakes", "openai", chatPath, `{"x":{"model":"no!!"},"input":"\"model\":\\\\!!!","max_tokens":3,"model":"a\/b"}`, "a/b", 6, 3},
		{"laid out by hand", "openai", chatPath, "\r\n{ \"model\" : \"m\" ,\r\n\t\"prompt\" : [ \"1234\" ] , \"max_tokens\" : 2e1 }\n", "m", 1, 20},
		{"negative max_tokens", "openai", chatPath, chat("m", 1, `,"max_tokens":-5`), "m", 1, firstOutputOpen},
		{"huge max_tokens", "openai", chatPath, chat("m", 1, `,"max_tokens":1e99,"n":1e99`), "m", 1, 1e12},
		{"huge model", "openai", chatPath, chat(strings.Repeat("m", 999), 1, `,"max_tokens":1`), "", 1, 1},
	} {
		t.Run(tt.name, func(t *testing.T) {
			c := post(t, tt.preset, tt.path, tt.body, new(Estimator))
			if want := tokenCost(tt.input, tt.output); c.Model != tt.model || !maps.Equal(c.Cost, want) {
				t.Errorf("got %q %v, want %q %v", c.Model, c.Cost, tt.model, want)
			}
			if string(c.Body) != tt.body {
				t.Error("the body changed")
			}
		})
	}
}

func TestUnreadBodiesGetABoundedGuess(t *testing.T) {
	for contentType, want := range map[string]int64{"application/json": maxUnseenInput, "multipart/form-data; boundary=x": testMedia} {
		r := httptest.NewRequest(http.MethodPost, "/v1/audio/transcriptions", nil)
		r.ContentLength = 50 << 20
		r.Header.Set("Content-Type", contentType)
		if c := mustLookup(t, "openai").Inspect(r, nil, new(Estimator), testMedia); c.Cost[tokens] != want || c.Body != nil {
			t.Errorf("%s: got %v, want %d tokens", contentType, c.Cost, want)
		}
	}
}

func TestPollingIsNotChargedAgain(t *testing.T) {
	c := mustLookup(t, "openai").Inspect(httptest.NewRequest(http.MethodGet, "/v1/responses/r1", nil), nil, new(Estimator), testMedia)
	got := play(t, c, reply(jsonType, strings.NewReader(`{"usage":{"input_tokens":5,"output_tokens":9}}`)))
	if !maps.Equal(c.Cost, tokenCost(0, 0)) || got.cost != nil {
		t.Errorf("reserved %v and settled %v", c.Cost, got.cost)
	}
}

func TestGitHubResources(t *testing.T) {
	for path, want := range map[string]string{
		"/repos/a/b": "core", "/repos/a/search/issues": "core", "/search/issues": "search", "/api/v3/search/users": "search",
		"/search/code": "code_search", "/graphql": "graphql", "/api/graphql": "graphql",
	} {
		if c := post(t, "github", path, `{"model":"m"}`, nil); c.Model != want || c.ThrottledAs200 != (want == "graphql") {
			t.Errorf("%s: got %+v, want %s", path, c, want)
		}
	}
}

func TestAsksForUsageOnlyWhereNeeded(t *testing.T) {
	for _, tt := range []struct{ preset, path, body, want string }{
		{"openai", chatPath, `{"stream":true} `, `{"stream":true,"stream_options":{"include_usage":true}} `},
		{"groq", chatPath, `{"stream_options":null,"stream":true}`, `{"stream_options":{"include_usage":true},"stream":true}`},
		{"openai", chatPath, `{"stream":true,"stream_options":{"a":1}}`, `{"stream":true,"stream_options":{"a":1,"include_usage":true}}`},
		{"openai", chatPath, `{"stream":true,"stream_options":{"include_usage":false}}`, `{"stream":true,"stream_options":{"include_usage":true}}`},
		{"openai", chatPath, `{"stream":true,"stream_options":{"include_usage":true}}`, ""},
		{"openai", chatPath, `{"stream":true,"stream_options":"bad"}`, ""},
		{"openai", chatPath, `{"stream":true,"cut":"sho`, ""},
		{"openai", chatPath, `{"stream":false}`, ""},
		{"openai", "/v1/responses", `{"stream":true}`, ""},
		{"azure-openai", chatPath, `{"stream":true}`, ""},
		{"anthropic", messagesPath, `{"stream":true}`, ""},
	} {
		c := post(t, tt.preset, tt.path, tt.body, new(Estimator))
		if changed := tt.want != ""; c.askedForUsage != changed || changed && string(c.Body) != tt.want || !changed && string(c.Body) != tt.body {
			t.Errorf("%s %s: sends %s", tt.preset, tt.body, c.Body)
		}
	}
}

// teach answers a request twenty times with the same usage.
func teach(t *testing.T, e *Estimator, preset, path, body, usage string) {
	t.Helper()
	for range 20 {
		play(t, post(t, preset, path, body, e), reply(jsonType, strings.NewReader(`{"usage":{`+usage+`}}`)))
	}
}

func TestEstimatesLearnFromRecentCalls(t *testing.T) {
	e := new(Estimator)
	usual := chat("m", 1000, `,"max_tokens":600`)
	teach(t, e, "anthropic", messagesPath, usual, `"input_tokens":200,"cache_read_input_tokens":800,"output_tokens":100`)
	teach(t, e, "anthropic", messagesPath, chat("m", 1000, `,"max_tokens":1`), `"input_tokens":1000,"output_tokens":1`)
	for _, tt := range []struct {
		name, body    string
		input, output int64
	}{
		{"the usual call", usual, 200, 102},
		{"a far longer prompt is mostly uncached", chat("m", 100_000, `,"max_tokens":600`), 98_400, 102},
		{"never above max_tokens", chat("m", 1000, `,"max_tokens":1`), 1000, 1},
		{"another model", chat("n", 1000, `,"max_tokens":600`), 1000, 600},
		{"another use of the cache", chat("m", 1000, `,"max_tokens":600,"cache_control":{}`), 1000, 600},
	} {
		if got, want := post(t, "anthropic", messagesPath, tt.body, e).Cost, tokenCost(tt.input, tt.output); !maps.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", tt.name, got, want)
		}
	}
}

func TestOpenAIEstimatesOnlyLearnUpward(t *testing.T) {
	e := new(Estimator)
	plain, chained := chat("m", 1000, `,"max_output_tokens":600`), chat("m", 10, `,"max_output_tokens":600,"previous_response_id":"r"`)
	teach(t, e, "openai", "/v1/responses", plain, `"input_tokens":700,"output_tokens":100`)
	teach(t, e, "openai", "/v1/responses", chained, `"input_tokens":5000,"output_tokens":100`)
	for body, input := range map[string]int64{plain: 1000, chained: 5000} {
		if got, want := post(t, "openai", "/v1/responses", body, e).Cost, tokenCost(input, 600); !maps.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}

func TestEstimatorStaysBounded(t *testing.T) {
	e := new(Estimator)
	var wg sync.WaitGroup
	for worker := range 4 {
		wg.Go(func() {
			for i := range maxHistories {
				kind := callKind{model: fmt.Sprint(worker, "-", i)}
				e.learn(kind, 1, 1, 1)
				e.recall(kind)
			}
		})
	}
	wg.Wait()
	if len(e.histories) != maxHistories {
		t.Errorf("remembers %d kinds of call", len(e.histories))
	}
}

func FuzzInspect(f *testing.F) {
	f.Add([]byte(chat("m", 3, `,"stream":true,"max_tokens":5`)))
	f.Add([]byte(`{"stream":true,"stream_options":{},"a":[{"b":"\\\""}],"c":}`))
	r := httptest.NewRequest(http.MethodPost, chatPath, nil)
	f.Fuzz(func(t *testing.T, body []byte) {
		original := bytes.Clone(body)
		c := mustLookup(t, "openai").Inspect(r, body, new(Estimator), testMedia)
		if !bytes.Equal(body, original) || c.Cost[tokens] <= 0 {
			t.Fatalf("body is now %q, cost %v", body, c.Cost)
		}
		if json.Valid(body) && !json.Valid(c.Body) {
			t.Fatalf("sends %q", c.Body)
		}
	})
}

func BenchmarkInspect(b *testing.B) {
	for _, tt := range []struct{ name, text, fields string }{
		{"small", "Say hello.", ""},
		{"1MB-prose", strings.Repeat("Lorem ipsum sit\n", 1<<16), ""},
		{"1MB-code", strings.Repeat("\tfmt.Println(\"a value\", x, y, z)\n", 1<<15), ""},
		{"1MB-streamed", strings.Repeat("Lorem ipsum sit\n", 1<<16), `,"stream":true`},
	} {
		b.Run(tt.name, func(b *testing.B) {
			body := fmt.Appendf(nil, `{"model":"m","messages":[{"role":"user","content":%q}]%s}`, tt.text, tt.fields)
			p, r, e := mustLookup(b, "openai"), httptest.NewRequest(http.MethodPost, chatPath, nil), new(Estimator)
			b.SetBytes(int64(len(body)))
			b.ReportAllocs()
			for b.Loop() {
				p.Inspect(r, body, e, testMedia)
			}
		})
	}
}
