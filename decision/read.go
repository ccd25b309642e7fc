package decision

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxHead bounds the status lines and headers, those of redirects included.
const maxHead = 256 << 10

var (
	statusLine     = pattern(`^(?i)HTTP/\d(?:\.\d)?[ \t]+([1-5]\d\d)\b`)
	nextStatusLine = pattern(`(?m)^HTTP/\d`)
	headerName     = pattern("^[\\w!#$%&'*+.^`|~-]+$")

	lineEnds = strings.NewReplacer("\r\n", "\r\n", "\r", "\n")

	errLongHead = errors.New("the headers are longer than 256 KiB")
)

// Read reads a response as people have it: the output of curl -i, of which the
// last response counts; a JSON object of status, headers and body; or, meaning a
// 429, bare header lines, a JSON object of headers, or nothing. It stops after
// 256 KiB of headers and [MaxBody] of body.
//
// For unreadable input it returns a bare 429, which leads to the default
// backoff, together with an error that says why and quotes none of the input.
func Read(r io.Reader) (Response, error) {
	input, err := io.ReadAll(transform.NewReader(io.LimitReader(r, maxHead+MaxBody), unicode.BOMOverride(transform.Nop)))
	var response Response
	if err == nil {
		response, err = parse(lineEnds.Replace(string(input)))
	}
	if err != nil {
		return bare429(), fmt.Errorf("reading the response: %w", err)
	}
	return response, nil
}

func bare429() Response { return Response{Status: http.StatusTooManyRequests, Header: http.Header{}} }

func parse(input string) (Response, error) {
	text := trimStart(input)
	var (
		r    = bare429()
		body string
		err  error
	)
	switch {
	case strings.HasPrefix(text, "{"):
		r, body, err = parseObject(text)
	case statusLine().MatchString(text):
		r, body = parseExchange(text)
	default:
		body, err = parseBareHeaders(input, r.Header)
	}
	if len(input)-len(body) > maxHead {
		return r, errLongHead
	}
	if body != "" {
		r.Body = []byte(body[:min(len(body), MaxBody)])
	}
	return r, err
}

func trimStart(s string) string { return strings.TrimLeft(s, " \t\r\n") }

// parseExchange reads the last response of those that curl printed.
func parseExchange(text string) (r Response, body string) {
	for {
		status, _ := strconv.Atoi(statusLine().FindStringSubmatch(text)[1])
		r = Response{Status: status, Header: http.Header{}}
		_, text, _ = strings.Cut(text, "\n")
		body = parseHeaders(text, r.Header)

		text = trimStart(body)
		if status/100 == 3 {
			if at := nextStatusLine().FindStringIndex(text); at != nil {
				text = text[at[0]:]
			}
		}
		// A proxy's answer to CONNECT has no content. In any other success,
		// what looks like a response is content.
		hasContent := r.Header.Get("Content-Type") != "" || strings.TrimLeft(r.Header.Get("Content-Length"), "0") != ""
		if status/100 == 2 && hasContent || !statusLine().MatchString(text) {
			return r, body
		}
	}
}

// parseHeaders reads up to the end of a head, and returns what follows. Like a
// browser it skips a line that is no header, rather than lose the others.
func parseHeaders(text string, h http.Header) string {
	for text != "" && !startsBody(text) && !statusLine().MatchString(text) {
		var line string
		line, text, _ = strings.Cut(text, "\n")
		if strings.TrimSpace(line) == "" {
			break
		}
		addHeader(h, line)
	}
	return text
}

// parseBareHeaders reads header lines that have no status line, and returns the body, if any.
func parseBareHeaders(text string, h http.Header) (string, error) {
	afterBlank := false
	for number := 1; text != ""; number++ {
		line, rest, _ := strings.Cut(text, "\n")
		blank := strings.TrimSpace(line) == ""
		if !blank && !addHeader(h, line) {
			if len(h) > 0 && (afterBlank || startsBody(text)) {
				return text, nil
			}
			return "", fmt.Errorf(`line %d is neither a status line ("HTTP/1.1 429") nor a header ("Retry-After: 5")`, number)
		}
		text, afterBlank = rest, blank
	}
	return "", nil
}

func startsBody(text string) bool { return strings.ContainsAny(text[:1], "{[<") }

func addHeader(h http.Header, line string) bool {
	name, value, ok := strings.Cut(line, ":")
	if name = strings.TrimSpace(name); !ok || !headerName().MatchString(name) {
		return false
	}
	h.Add(name, strings.TrimSpace(value))
	return true
}

// parseObject reads an object of headers, or one with a status, headers and a body.
func parseObject(text string) (r Response, body string, err error) {
	r = bare429()
	if !json.Valid([]byte(text)) {
		return r, "", errors.New("the input starts like a JSON object of headers, but is not valid JSON")
	}
	doc := gjson.Parse(text)
	headers := doc
	if status := doc.Get("status").Int(); doc.Get("headers").IsObject() && status >= 100 && status <= 599 {
		r.Status, headers, body = int(status), doc.Get("headers"), doc.Get("body").String()
	}
	var ok bool
	if r.Header, ok = jsonHeader(headers); !ok {
		return r, "", errors.New("a JSON object of headers holds strings, numbers or arrays of them, not objects")
	}
	return r, body, nil
}

// jsonHeader converts an object of headers, and reports whether all of it was one.
func jsonHeader(object gjson.Result) (h http.Header, ok bool) {
	h, ok = http.Header{}, true
	object.ForEach(func(name, values gjson.Result) bool {
		for _, value := range values.Array() {
			if value.Type == gjson.JSON {
				ok = false
			} else {
				h.Add(strings.TrimSpace(name.Str), strings.TrimSpace(value.String()))
			}
		}
		return true
	})
	return h, ok
}
