package preset

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"io"
	"maps"
	"net"
	"net/http"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"

	"github.com/ratebudget/ratebudget/bucket"
)

const (
	jsonType   = "application/json"
	streamType = "text/event-stream; charset=utf-8"
	geminiPath = "/v1beta/models/m:streamGenerateContent"

	chatDelta = `data: {"id":"chatcmpl-9x","object":"chat.completion.chunk","created":1767225600,"model":"gpt-4.1",` +
		`"choices":[{"index":0,"delta":{"content":"word"},"logprobs":null,"finish_reason":null}],"usage":null}` + "\n\n"
	chatUsage = `data: {"choices":[],"usage":{"prompt_tokens":100,"completion_tokens":7,"prompt_tokens_details":{"cached_tokens":80}}}` + "\n\n"
	chatDone  = "data: [DONE]\n\n"

	messageStart = "event: message_start\n" +
		`data: {"type":"message_start","message":{"content":[],"usage":{"input_tokens":15,"cache_creation_input_tokens":5,"cache_read_input_tokens":80,"output_tokens":1}}}` + "\n\n"
	messageText  = "event: content_block_delta\n" + `data: {"type":"content_block_delta","delta":{"type":"text_delta","text":"two word"}}` + "\n\n"
	messageDelta = "event: message_delta\n" + `data: {"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"input_tokens":null,"output_tokens":7}}` + "\n\n"

	geminiPart = `{"candidates":[{"content":{"parts":[{"text":"word"}]}}],"usageMetadata":{"promptTokenCount":100,"candidatesTokenCount":1}}`
	geminiLast = `{"candidates":[{"finishReason":"STOP"}],"usageMetadata":{"promptTokenCount":100,"cachedContentTokenCount":80,"candidatesTokenCount":4,"thoughtsTokenCount":3}}`
)

var streamed = chat("m", 50, `,"max_tokens":500,"stream":true`)

func reply(contentType string, body io.Reader) *http.Response {
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {contentType}}, Body: io.NopCloser(body)}
}

type outcome struct {
	body     string
	err      error
	cost     bucket.Cost
	failures []string
}

// play reads a metered response to its end, and checks that Done is called once.
func play(t *testing.T, c Call, resp *http.Response) (got outcome) {
	t.Helper()
	calls := 0
	c.Meter(resp, Hooks{
		Done:  func(cost bucket.Cost) { got.cost, calls = cost, calls+1 },
		Error: func(event []byte) { got.failures = append(got.failures, string(event)) },
	})
	body, err := io.ReadAll(resp.Body)
	got.body, got.err = string(body), err
	atEnd := calls
	if err := resp.Body.Close(); err != nil || atEnd != 1 || calls != 1 {
		t.Errorf("Done was called %d times by the end and %d after Close, which gave %v", atEnd, calls, err)
	}
	return got
}

// pieces reads at most size bytes at a time.
type pieces struct {
	r    io.Reader
	size int
}

func (p pieces) Read(b []byte) (int, error) { return p.r.Read(b[:min(len(b), p.size)]) }

var answers = []struct {
	name, preset, path, model, contentType, body string
	want                                         bucket.Cost
}{
	{"chat", "openai", chatPath, "m", jsonType, chatUsage[6:], tokenCost(100, 7)},
	{"chat stream", "openai", chatPath, "m", streamType, chatDelta + chatUsage + chatDone, tokenCost(100, 7)},
	{"chat stream with CRLF", "openai", chatPath, "m", streamType, strings.ReplaceAll(chatDelta+chatUsage+chatDone, "\n", "\r\n"), tokenCost(100, 7)},
	{"cached input exempt", "groq", chatPath, "m", streamType, chatDelta + chatUsage + chatDone, tokenCost(20, 7)},
	{"groq's own field", "groq", chatPath, "m", streamType, `data:{"choices":[{}],"x_groq":{"usage":{"prompt_tokens":3,"completion_tokens":4}}}`, tokenCost(3, 4)},
	{"no refund", "azure-openai", chatPath, "m", jsonType, chatUsage[6:], bucket.Cost{tokens: 550, inputTokens: 100, outputTokens: 7}},
	{"only a total", "openai", "/v1/rerank", "m", jsonType, `{"usage": {"total_tokens": 9}}`, tokenCost(9, 0)},
	{"message stream", "anthropic", messagesPath, "m", streamType, messageStart + messageText + messageDelta + messageDelta, tokenCost(20, 7)},
	{"cache reads counted", "anthropic", messagesPath, "claude-3-5-haiku-latest", streamType, messageStart + messageDelta, tokenCost(100, 7)},
	{
		"namesakes in the content", "anthropic", messagesPath, "m", jsonType,
		`{"usage":{"input_tokens":3,"output_tokens":4},"content":[{"usage":{"input_tokens":1},"input":{"error":{}},"text":"\\\",\"usage\":{\"input_tokens\":1}\\"}]}`,
		tokenCost(3, 4),
	},
	{
		"long last event", "openai", "/v1/responses", "m", streamType,
		`data: {"response":{"error":null,"usage":null}}` + "\n\n" +
			`data: {"type":"response.completed","response":{"text":"` + strings.Repeat(`a\"`, maxLine/2) + `","usage":{"input_tokens":3,"output_tokens":4}}}` + "\n\n",
		tokenCost(3, 4),
	},
	{"gemini stream", "gemini", geminiPath, "m", streamType, "data: " + geminiPart + "\r\n\r\ndata: " + geminiLast + "\r\n\r\n", tokenCost(100, 7)},
	{"gemini list", "gemini", geminiPath, "m", jsonType, "[" + geminiPart + ",\n" + geminiLast + "]", tokenCost(100, 7)},

	{"no usage", "openai", "/v1/responses", "m", jsonType, `{"status":"queued","usage":null}`, nil},
	{"zeros for usage", "openai", chatPath, "m", jsonType, `{"usage":{"prompt_tokens":0,"completion_tokens":-4}}`, nil},
	{"stream without usage", "openai", chatPath, "m", streamType, chatDelta + chatDone, nil},
	{"early usage", "openai", "/v1/responses", "m", streamType, `data: {"response":{"usage":{"input_tokens":3}}}` + "\n\n" + `data: {"delta":"a"}` + "\n\n", nil},
	{"message cut short", "anthropic", messagesPath, "m", streamType, messageStart + messageText, nil},
	{"gemini stream cut short", "gemini", geminiPath, "m", streamType, "data: " + geminiPart + "\n\n", tokenCost(100, 500)},
	{"gemini list cut short", "gemini", geminiPath, "m", jsonType, "[" + geminiPart, tokenCost(100, 500)},
}

func TestSettlesFromUsageHoweverItArrives(t *testing.T) {
	for _, tt := range answers {
		t.Run(tt.name, func(t *testing.T) {
			request := chat(tt.model, 50, `,"max_tokens":500,"stream":true,"stream_options":{"include_usage":true}`)
			for _, size := range []int{1, 7, 1 << 20} {
				got := play(t, post(t, tt.preset, tt.path, request, new(Estimator)), reply(tt.contentType, pieces{strings.NewReader(tt.body), size}))
				if got.body != tt.body || got.err != nil || got.failures != nil || !reflect.DeepEqual(got.cost, tt.want) {
					t.Errorf("in pieces of %d: cost %v, want %v; error %v, failures %q, same body %t", size, got.cost, tt.want, got.err, got.failures, got.body == tt.body)
				}
			}
		})
	}
}

func TestStripsOnlyTheChunkItAskedFor(t *testing.T) {
	const (
		filter    = `data: {"choices":[],"usage":null,"prompt_filter_results":[]}` + "\n\n: keep-alive\n\n"
		withWords = `data: {"choices":[{"delta":{"content":"a"}}],"usage":{"prompt_tokens":1}}` + "\n\n"
	)
	for _, newline := range []string{"\n", "\r\n"} {
		sent := strings.ReplaceAll(filter+chatDelta+withWords+chatUsage+chatDone, "\n", newline)
		want := strings.ReplaceAll(filter+chatDelta+withWords+chatDone, "\n", newline)
		resp := reply(streamType, iotest.DataErrReader(strings.NewReader(sent)))
		resp.ContentLength = int64(len(sent))
		got := play(t, post(t, "openai", chatPath, streamed, new(Estimator)), resp)
		if got.body != want || !maps.Equal(got.cost, tokenCost(100, 7)) || resp.ContentLength != -1 {
			t.Errorf("got %+v with length %d", got, resp.ContentLength)
		}
	}
}

func TestChunksPassAtOnceAndCloseSettles(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // a held chunk deadlocks, which fails the test
		r, w := io.Pipe()
		resp := reply(streamType, nil)
		resp.Body = r
		var costs []bucket.Cost
		c := post(t, "openai", chatPath, streamed, new(Estimator))
		c.Meter(resp, Hooks{Done: func(cost bucket.Cost) { costs = append(costs, cost) }})
		for _, chunk := range []string{chatDelta, chatDelta, chatUsage + chatDone} {
			go io.WriteString(w, chunk) //nolint:errcheck // the read below checks it
			buf := make([]byte, 1024)
			if n, err := resp.Body.Read(buf); err != nil || string(buf[:n]) != strings.TrimPrefix(chunk, chatUsage) {
				t.Fatalf("read %q, %v", buf[:n], err)
			}
		}
		go io.Copy(io.Discard, resp.Body) //nolint:errcheck // a read for Close to interrupt
		synctest.Wait()
		_ = resp.Body.Close()
		synctest.Wait()
		if len(costs) != 1 || !maps.Equal(costs[0], tokenCost(100, 7)) {
			t.Errorf("settled %v", costs)
		}
	})
}

func TestBrokenStreamCostsAtLeastWhatPassed(t *testing.T) {
	e := new(Estimator)
	teach(t, e, "anthropic", messagesPath, streamed, `"input_tokens":10,"output_tokens":10`)
	sent := messageStart + strings.Repeat(messageText, 100) + "data: {"
	got := play(t, post(t, "anthropic", messagesPath, streamed, e), reply(streamType, io.MultiReader(strings.NewReader(sent), iotest.ErrReader(io.ErrUnexpectedEOF))))
	if got.body != sent || !errors.Is(got.err, io.ErrUnexpectedEOF) || !maps.Equal(got.cost, tokenCost(20, 250)) {
		t.Errorf("got cost %v and error %v", got.cost, got.err)
	}
	if next := post(t, "anthropic", messagesPath, streamed, e); !maps.Equal(next.Cost, tokenCost(10, 10)) {
		t.Errorf("the broken stream changed the estimate to %v", next.Cost)
	}
}

func TestReportsTheFirstErrorInsideASuccess(t *testing.T) {
	for _, tt := range []struct{ event, want string }{
		{event: `{"type":"error","error":{"type":"overloaded_error"}}`},
		{event: `{"error": {"code": 429}}`},
		{event: `{"type":"error","code":"rate_limit_exceeded","message":"Try again in 2s."}`},
		{`{"type":"response.failed","response":{"error":{"code":"rate_limit_exceeded"}}}`, `{"error":{"code":"rate_limit_exceeded"}}`},
	} {
		if tt.want == "" {
			tt.want = tt.event
		}
		sent := `data: {"choices":[{"delta":{"content":"\"error\":{}"}}]}` + "\n\n" + strings.Repeat("data: "+tt.event+"\n\n", 2)
		got := play(t, post(t, "openai", chatPath, streamed, new(Estimator)), reply(streamType, pieces{strings.NewReader(sent), 9}))
		if got.body != sent || len(got.failures) != 1 || got.failures[0] != tt.want || got.cost != nil {
			t.Errorf("%s: got %+v", tt.event, got)
		}
	}
}

func TestCompressedAnswersAreDecoded(t *testing.T) {
	var gzipped, deflated bytes.Buffer
	for _, w := range []io.WriteCloser{gzip.NewWriter(&gzipped), zlib.NewWriter(&deflated)} {
		_, _ = io.WriteString(w, chatUsage[6:])
		_ = w.Close()
	}
	for _, tt := range []struct {
		encoding, sent, encodingAfter string
		want                          outcome
	}{
		{"gzip", gzipped.String(), "", outcome{body: chatUsage[6:], cost: tokenCost(100, 7)}},
		{"deflate", deflated.String(), "", outcome{body: chatUsage[6:], cost: tokenCost(100, 7)}},
		{"gzip", "this is not gzip", "", outcome{err: gzip.ErrHeader}},
		{"br", "opaque", "br", outcome{body: "opaque"}},
	} {
		resp := reply(jsonType, strings.NewReader(tt.sent))
		resp.Header.Set("Content-Encoding", tt.encoding)
		got := play(t, post(t, "openai", chatPath, streamed, new(Estimator)), resp)
		if !reflect.DeepEqual(got, tt.want) || resp.Header.Get("Content-Encoding") != tt.encodingAfter {
			t.Errorf("%s: got %+v, header %v", tt.encoding, got, resp.Header)
		}
	}
}

func TestOffersOnlyWhatItCanDecode(t *testing.T) {
	for _, tt := range []struct{ preset, offer, want string }{
		{"openai", "gzip, deflate, br", ""},
		{"", "br, GZIP;q=0.5", "gzip"},
		{"", "br, gzip; q=0", "identity"},
		{"", "zstd", "identity"},
	} {
		h := http.Header{"Accept-Encoding": {tt.offer}}
		c := post(t, tt.preset, chatPath, streamed, new(Estimator))
		if c.Negotiate(h); h.Get("Accept-Encoding") != tt.want {
			t.Errorf("%+v: got %v", tt, h)
		}
	}
}

func TestOnlyGitHubWaivesA304(t *testing.T) {
	for preset, want := range map[string]bucket.Cost{"github": {bucket.Requests: 0}, "": nil} {
		resp := &http.Response{StatusCode: http.StatusNotModified, Body: http.NoBody}
		if got := play(t, post(t, preset, "/user", "", nil), resp); !reflect.DeepEqual(got.cost, want) {
			t.Errorf("%q: got %v", preset, got.cost)
		}
	}
}

func TestUpgradedConnectionStaysWritable(t *testing.T) {
	ours, theirs := net.Pipe()
	go func() {
		_, _ = io.CopyN(theirs, theirs, 4)
		_ = theirs.Close()
	}()
	resp, ended := &http.Response{StatusCode: http.StatusSwitchingProtocols, Body: ours}, false
	c := post(t, "openai", "/v1/realtime?model=m", "", new(Estimator))
	c.Meter(resp, Hooks{Done: func(bucket.Cost) { ended = true }})
	if _, err := resp.Body.(io.Writer).Write([]byte("ping")); err != nil || ended || c.Model != "m" {
		t.Fatalf("error %v, ended %t, model %q", err, ended, c.Model)
	}
	if echo, _ := io.ReadAll(resp.Body); string(echo) != "ping" || !ended {
		t.Errorf("echo %q, ended %t", echo, ended)
	}
}

func TestMemoryDoesNotGrowWithTheAnswer(t *testing.T) {
	const usage = `"usage":{"prompt_tokens":9}`
	vector := strings.Repeat("0.0123456,", 1<<18)
	for _, tt := range []struct{ contentType, body string }{
		{jsonType, `{"data":[` + vector + `0],` + usage + `}`},
		{streamType, `data: {"response":{"image":"` + vector + `",` + usage + "}}\n\n"},
		{streamType, strings.Repeat(chatDelta, 10_000) + "data: {" + usage + "}\n\n"},
	} {
		var cost bucket.Cost
		var before, after runtime.MemStats
		c, resp := post(t, "openai", chatPath, streamed, new(Estimator)), reply(tt.contentType, strings.NewReader(tt.body))
		runtime.ReadMemStats(&before)
		c.Meter(resp, Hooks{Done: func(c bucket.Cost) { cost = c }})
		_, _ = io.Copy(io.Discard, resp.Body)
		runtime.ReadMemStats(&after)
		if size, n := after.TotalAlloc-before.TotalAlloc, after.Mallocs-before.Mallocs; cost[tokens] != 9 || size > 1<<20 || n > 200 {
			t.Errorf("%.30s: cost %v after %d allocations of %d bytes", tt.body, cost, n, size)
		}
	}
}

func FuzzMeterIgnoresChunking(f *testing.F) {
	for i, tt := range answers {
		if len(tt.body) < maxLine {
			f.Add(tt.body, tt.contentType == streamType, uint8(i))
		}
	}
	f.Fuzz(func(t *testing.T, body string, isStream bool, size uint8) {
		contentType := jsonType
		if isStream {
			contentType = streamType
		}
		for _, preset := range []string{"openai", "anthropic"} {
			c := post(t, preset, chatPath, streamed, new(Estimator))
			whole := play(t, c, reply(contentType, strings.NewReader(body)))
			split := play(t, c, reply(contentType, pieces{strings.NewReader(body), int(size) + 1}))
			mayStrip := c.askedForUsage && isStream && strings.Contains(body, `"usage`)
			if !reflect.DeepEqual(whole, split) || !mayStrip && whole.body != body {
				t.Fatalf("%s: whole %+v, split %+v", preset, whole, split)
			}
		}
	})
}

func BenchmarkMeter(b *testing.B) {
	for _, tt := range []struct{ name, preset, contentType, body string }{
		{"small", "openai", jsonType, chatUsage[6:]},
		{"2000-chat-events", "openai", streamType, strings.Repeat(chatDelta, 2000) + chatUsage + chatDone},
		{"2000-message-events", "anthropic", streamType, messageStart + strings.Repeat(messageText, 2000) + messageDelta},
		{"10MB-embeddings", "openai", jsonType, `{"data":[` + strings.Repeat("0.0123456,", 1<<20) + `0],"usage":{"prompt_tokens":9}}`},
	} {
		b.Run(tt.name, func(b *testing.B) {
			c := post(b, tt.preset, chatPath, streamed, new(Estimator))
			b.SetBytes(int64(len(tt.body)))
			b.ReportAllocs()
			for b.Loop() {
				resp := reply(tt.contentType, strings.NewReader(tt.body))
				c.Meter(resp, Hooks{Done: func(bucket.Cost) {}})
				_, _ = io.Copy(io.Discard, resp.Body)
			}
		})
	}
}
