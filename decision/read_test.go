package decision

import (
	"io"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"
)

const refusal = "HTTP/1.1 429 Too Many Requests\r\nRetry-After: 5\r\n\r\n"

var inputForms = map[string]string{
	"curl":          refusal,
	"HTTP/2 and LF": "HTTP/2 429 \nretry-after: 5\n\n",
	"no line end":   "HTTP/2 429\nretry-after:5",
	"BOM":           "\ufeff" + refusal,
	"UTF-16":        "\xff\xfe" + strings.Join(strings.Split(refusal, ""), "\x00") + "\x00",
	"indented":      "\n\n  HTTP/1.1 429\n  Retry-After : 5  \n",
	"stray line":    "HTTP/1.1 429\n...\nRetry-After: 5\n",
	"continue":      "HTTP/1.1 100 Continue\r\n\r\n" + refusal,
	"redirect":      "HTTP/1.1 302 Found\r\nRetry-After: 99\r\nContent-Length: 7\r\n\r\n" + refusal,
	"redirect body": "HTTP/1.1 302 Found\n\nMoved\n" + refusal,
	"tunnel":        "HTTP/1.1 407 Who\r\n\r\nHTTP/1.1 200 Connection established\r\n\r\n" + refusal,
	"bare":          "\r\nRETRY-AFTER: 5\r\n\r\n",
	"JSON string":   `{"retry-after": "5", "other": null}`,
	"JSON number":   "\ufeff {\r\n\"Retry-After\": 5\r\n}\r\n",
	"CR":            strings.ReplaceAll(refusal, "\n", ""),
	"JSON response": `{"status": 429, "headers": {"Retry-After": "5"}}`,
	"JSON array":    `{"Retry-After": ["5"]}`,
}

func TestReadGivesEveryFormTheSameMeaning(t *testing.T) {
	want := bare429()
	want.Header.Set("Retry-After", "5")
	for name, text := range inputForms {
		if got := read(t, text); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: %v, want %v", name, got, want)
		}
	}
}

func TestReadFindsTheBody(t *testing.T) {
	for _, tt := range []struct {
		text   string
		status int
		body   string
	}{
		{" \n", 429, ""},
		{"HTTP/2 400\n{\"a\":1}", 400, `{"a":1}`},
		{"A: 1\n\nB: 2\n\n{\"a\":1}", 429, `{"a":1}`},
		{"HTTP/2 200\ncontent-type: text/plain\n\n" + refusal, 200, refusal},
		{"HTTP/2 500\n\n" + strings.Repeat("x", 1<<20), 500, strings.Repeat("x", MaxBody)},
	} {
		if got := read(t, tt.text); got.Status != tt.status || string(got.Body) != tt.body {
			t.Errorf("%.40q: status %d, body %.40q", tt.text, got.Status, got.Body)
		}
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return copy(p, "Name: value\n"), nil }

func TestUnreadableInputIsABare429WithAReason(t *testing.T) {
	for _, tt := range []struct {
		input io.Reader
		want  string
	}{
		{strings.NewReader("\nA: 1\nhunter2"), "line 3"},
		{strings.NewReader("HTTP/1.1 hunter2"), "line 1"},
		{strings.NewReader(`{"Retry-After": hunter2`), "not valid JSON"},
		{strings.NewReader(`{"headers": {"hunter2": 5}}`), "not objects"},
		{endless{}, "longer than 256 KiB"},
		{iotest.ErrReader(io.ErrClosedPipe), "closed pipe"},
	} {
		got, err := Read(tt.input)
		if err == nil || !strings.Contains(err.Error(), tt.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("error %v, want one with %q", err, tt.want)
		}
		if !reflect.DeepEqual(got, bare429()) {
			t.Errorf("%s: %v, want a bare 429", tt.want, got)
		}
	}
}
