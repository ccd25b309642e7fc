package speed

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
)

// The load and the upstream share the processor with what they measure, so both
// write prepared bytes straight to a socket.

// exchange is a request, and the answer that the upstream gives to it.
type exchange struct {
	path, body string   // with no body, it is a GET
	answer     [][]byte // as on the wire, a write for each
	size       int      // of the answer's body that must arrive
}

const (
	chatPath   = "/v1/chat/completions"
	chatUsage  = `"usage":{"prompt_tokens":12,"completion_tokens":7,"total_tokens":19}`
	credential = "Bearer not-a-real-key"
)

func answered(path, body, answer string) exchange {
	wire := fmt.Appendf(nil, "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s", len(answer), answer)
	return exchange{path, body, [][]byte{wire}, len(answer)}
}

func small() exchange { return answered("/items/1", "", `{"id":1,"name":"first"}`) }

// chat is a completion whose prompt and answer have about those sizes.
func chat(prompt, answer int) exchange {
	return answered(chatPath, chatRequest(prompt, false),
		`{"object":"chat.completion","choices":[{"message":{"content":"`+prose(answer)+`"}}],`+chatUsage+`}`)
}

func chatRequest(size int, stream bool) string {
	return fmt.Sprintf(`{"model":"m1","max_tokens":64,"stream":%t,"messages":[{"role":"user","content":"%s"}]}`, stream, prose(size))
}

func prose(size int) string {
	const line = `Fifty workers share one key, and each of them believes that the quota is its own.\n`
	return strings.Repeat(line, 1+size/len(line))
}

// stream is a completion that comes as that many events.
func stream(events int) exchange {
	const start = `data: {"id":"chatcmpl-1","object":"chat.completion.chunk","created":1700000000,"model":"m1",`
	const event = start + `"choices":[{"index":0,"delta":{"content":" word"},"finish_reason":null}],"usage":null}` + "\n\n"
	const last = "data: [DONE]\n\n"
	chunk := func(text string) []byte { return fmt.Appendf(nil, "%x\r\n%s\r\n", len(text), text) }
	answer := [][]byte{[]byte("HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n")}
	for range events {
		answer = append(answer, chunk(event))
	}
	answer = append(answer, chunk(start+`"choices":[],`+chatUsage+"}\n\n"), chunk(last), chunk(""))
	return exchange{chatPath, chatRequest(50, true), answer, events*len(event) + len(last)}
}

// inOneWrite has the whole answer arrive at once, as from a cache.
func (x exchange) inOneWrite() exchange {
	x.answer = [][]byte{bytes.Join(x.answer, nil)}
	return x
}

// upstream gives every request the answer, and returns its URL.
func (x exchange) upstream(b *testing.B) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(b, err)
	b.Cleanup(func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go x.answerAll(conn)
		}
	}()
	return "http://" + listener.Addr().String()
}

func (x exchange) answerAll(conn net.Conn) {
	defer conn.Close()
	for in := bufio.NewReader(conn); ; {
		request, err := http.ReadRequest(in)
		if err != nil {
			return
		}
		if n, err := io.Copy(io.Discard, request.Body); err != nil || int(n) < len(x.body) {
			return
		}
		for _, part := range x.answer {
			if _, err := conn.Write(part); err != nil {
				return
			}
		}
	}
}

// through makes the exchange below a base URL, on a connection for each caller.
func (x exchange) through(b *testing.B, base string, callers int) call {
	addr, prefix, found := strings.Cut(strings.TrimPrefix(base, "http://"), "/")
	if found {
		prefix = "/" + prefix
	}
	links, request := dial(b, addr, callers), wireRequest(prefix+x.path, x.body)
	return func(caller, _ int) error { return x.whole(links[caller].send(request, io.Discard)) }
}

// whole fails unless all of the answer arrived.
func (x exchange) whole(n int, err error) error {
	if err == nil && n < x.size {
		return fmt.Errorf("%d of the answer's %d bytes arrived", n, x.size)
	}
	return err
}

func wireRequest(path, body string) []byte {
	const headers = "Host: 127.0.0.1\r\nAuthorization: " + credential + "\r\n"
	if body == "" {
		return fmt.Appendf(nil, "GET %s HTTP/1.1\r\n%s\r\n", path, headers)
	}
	return fmt.Appendf(nil, "POST %s HTTP/1.1\r\n%sContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s", path, headers, len(body), body)
}

// link is one kept-alive connection.
type link struct {
	out net.Conn
	in  *bufio.Reader
}

func dial(b *testing.B, addr string, n int) []link {
	links := make([]link, n)
	for i := range links {
		conn, err := net.Dial("tcp", addr)
		check(b, err)
		b.Cleanup(func() { conn.Close() })
		links[i] = link{conn, bufio.NewReaderSize(conn, 32<<10)}
	}
	return links
}

func (l link) send(request []byte, body io.Writer) (int, error) {
	if _, err := l.out.Write(request); err != nil {
		return 0, err
	}
	response, err := http.ReadResponse(l.in, nil)
	if err != nil {
		return 0, err
	}
	return receive(response, body)
}

// receive copies the body of a successful response, and returns its size.
func receive(response *http.Response, body io.Writer) (int, error) {
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		text, _ := io.ReadAll(response.Body)
		return 0, fmt.Errorf("%s: %.300s", response.Status, text)
	}
	n, err := io.Copy(body, response.Body)
	return int(n), err
}
