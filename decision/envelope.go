package decision

import (
	"bytes"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

const (
	// errorMargin is how much of each end of a successful JSON body is searched
	// for an error: one stands alone, or before or after a partial answer.
	errorMargin = 2 << 10
	// Bounds on what is kept of an error.
	maxDepth   = 8
	maxCodes   = 64
	maxMessage = 4 << 10
)

// An envelope is what a response's error says, whatever its shape.
type envelope struct {
	codes    []string    // plain
	message  string      // in lower case
	hint     hint        // from a field, not from the message
	header   http.Header // OpenRouter relays limit headers in the body
	daily    bool        // Google names the spent quota as a daily one
	modelAPI bool        // the code repeats the status, as Google, Azure and OpenRouter have it
	global   bool        // Discord says that the limit covers every route
	tooLarge bool        // Shopify's query costs more than its bucket holds
}

func (e *envelope) has(code string) bool { return slices.Contains(e.codes, plain(code)) }

func (e *envelope) says(phrase string) bool { return strings.Contains(e.message, phrase) }

// addCode keeps the last part of a code that is namespaced or a URI.
func (e *envelope) addCode(code string) {
	if code = code[strings.LastIndexAny(code, "#/")+1:]; code != "" && len(e.codes) < maxCodes {
		e.codes = append(e.codes, plain(code))
	}
}

func (e *envelope) addMessage(text string) {
	if room := maxMessage - len(e.message); room > 0 {
		e.message += strings.ToLower(text[:min(len(text), room)]) + "\n"
	}
}

func isStream(r Response) bool {
	if kind := r.Header.Get("Content-Type"); kind != "" {
		const stream = "text/event-stream"
		return len(kind) >= len(stream) && strings.EqualFold(kind[:len(stream)], stream)
	}
	return bytes.HasPrefix(r.Body, []byte("event:")) || bytes.HasPrefix(r.Body, []byte("data:"))
}

// mayHoldError cheaply rules out nearly every successful response.
func mayHoldError(r Response) bool {
	if isStream(r) {
		return namesError(r.Body) || bytes.Contains(r.Body, []byte("event: error")) ||
			bytes.Contains(r.Body, []byte(`"throttlingException"`))
	}
	// GitHub serves the contents of files as application/vnd.github.raw+json.
	kind := r.Header.Get("Content-Type")
	isJSON := kind == "" || strings.Contains(kind, "json") && !strings.Contains(kind, ".raw")
	if len(r.Body) <= 2*errorMargin {
		return isJSON && namesError(r.Body)
	}
	return isJSON && (namesError(r.Body[:errorMargin]) || namesError(r.Body[len(r.Body)-errorMargin:]))
}

// namesError looks for "error" or "errors" with a value other than null.
func namesError(body []byte) bool {
	for {
		_, rest, found := bytes.Cut(body, []byte(`"error`))
		if !found {
			return false
		}
		body = bytes.TrimPrefix(rest, []byte("s"))
		if bytes.HasPrefix(body, []byte(`"`)) && !bytes.HasPrefix(bytes.TrimLeft(body, "\": "), []byte("null")) {
			return true
		}
	}
}

var xmlField = pattern(`<(Code|Message)>([^<]*)<`)

// readEnvelope collects the error of r. now is the server's time.
func readEnvelope(r Response, now time.Time) *envelope {
	e := &envelope{}
	for _, name := range [...]string{"X-Amzn-Errortype", "Stripe-Rate-Limited-Reason", "Ratelimit-Reason"} {
		code, _, _ := strings.Cut(r.Header.Get(name), ":")
		e.addCode(code)
	}
	body := strings.TrimLeft(string(r.Body), "\ufeff \t\r\n")
	isJSON := strings.HasPrefix(body, "{") || strings.HasPrefix(body, "[")
	switch {
	case isJSON && r.Status >= 300:
		e.walk(gjson.Parse(body), 0, now)
	case isJSON:
		e.readSuccess(gjson.Parse(body), now)
	case isStream(r):
		e.readStream(body, now)
	case r.Status < 300:
	case strings.Contains(body, "<Code>"):
		for _, field := range xmlField().FindAllStringSubmatch(body, maxCodes) {
			e.readText(plain(field[1]), field[2], now)
		}
	default:
		e.addMessage(body)
	}
	return e
}

// readStream reads the error events of a stream; its last event may be cut short.
func (e *envelope) readStream(body string, now time.Time) {
	for event := range strings.SplitSeq(strings.ReplaceAll(body, "\r\n", "\n"), "\n\n") {
		var data strings.Builder
		isError := false
		for line := range strings.Lines(event) {
			switch field, value, _ := strings.Cut(line, ":"); field {
			case "event":
				isError = strings.TrimSpace(value) == "error"
			case "data":
				data.WriteString(value)
			}
		}
		if doc := gjson.Parse(data.String()); isError {
			e.walk(doc, 0, now)
		} else {
			e.readSuccess(doc, now)
		}
	}
}

// readSuccess reads the places where a 2xx reports that this call failed.
// Everything else in it is the answer, whose words never count.
func (e *envelope) readSuccess(doc gjson.Result, now time.Time) {
	if doc.IsArray() && doc.Get("0.@keys").Raw == `["error"]` && doc.Get("0.error.status").Str == "RESOURCE_EXHAUSTED" {
		doc = doc.Get("0") // Gemini wraps its error
	}
	if doc.Get("id").Exists() && doc.Get("status").Exists() {
		return // a stored job, whose error is about some earlier call
	}
	if slices.ContainsFunc(doc.Get("data.@values").Array(), func(v gjson.Result) bool { return v.Type != gjson.Null }) {
		return // GraphQL did part of the work, which a retry would repeat
	}
	if doc.Get("type").Str == "error" || doc.Get("object").Str == "error" {
		e.walk(doc, 0, now)
		return
	}
	for _, path := range [...]string{"error", "errors", "response.error", "choices.0.error"} {
		e.readField("error", doc.Get(path), 0, now)
	}
	if reddit := doc.Get("json.errors.0"); reddit.Get("0").Str == "RATELIMIT" {
		e.walk(reddit, 0, now)
	}
	if doc.Get("throttlingException").Exists() {
		e.addCode("ThrottlingException")
		e.walk(doc.Get("throttlingException"), 0, now)
	}
	e.readCost(doc.Get("extensions.cost"))
}

func (e *envelope) walk(node gjson.Result, depth int, now time.Time) {
	if depth > maxDepth || node.Type != gjson.JSON {
		return
	}
	isArray := node.IsArray()
	node.ForEach(func(key, value gjson.Result) bool {
		name := "error"
		if !isArray {
			name = plain(key.Str)
		}
		e.readField(name, value, depth+1, now)
		return true
	})
}

// readField descends only into the parts of an error that the server wrote:
// others may repeat the request.
func (e *envelope) readField(name string, value gjson.Result, depth int, now time.Time) {
	if value.Type != gjson.JSON {
		if text := value.String(); text != "" {
			e.readText(name, text, now)
		}
		return
	}
	switch name {
	case "error", "errors", "innererror", "detail", "details", "message", "metadata", "status", "violations", "extensions", "parameters":
		e.walk(value, depth, now)
	case "cost":
		e.readCost(value)
	case "headers":
		e.header, _ = jsonHeader(value)
	}
}

func (e *envelope) readText(name, text string, now time.Time) {
	switch name {
	case "code", "type", "status", "statuscode", "reason", "errorcode", "errorname", "errortype", "policyname", "limitsource":
		e.addCode(text)
		e.modelAPI = e.modelAPI || name == "code" && text == "429"
	case "error", "errors", "message", "errormessage", "title", "detail", "description":
		e.addMessage(text)
		if !strings.ContainsAny(text, " /#") { // one word: some servers have no other code
			e.addCode(text)
		}
	case "quotaid", "quotalimit":
		e.daily = e.daily || strings.Contains(text, "PerDay") || strings.Contains(text, "Daily")
	case "global":
		e.global = text == "true"
	case "retryafterms":
		if n, ok := parseNumber(text); ok {
			e.offer(exactly(scale(n, time.Millisecond), sourceBody))
		}
	case "retryafter", "retryafterseconds", "retryinseconds", "resetsinseconds", "resetsat":
		if m, ok := parseRetryTime(text, now); ok {
			e.offer(advised(m, sourceBody))
		}
	case "retrydelay", "quotaresetdelay": // Google rounds these down
		if m, ok := parseMoment(text, now); ok {
			e.offer(rounded(m, sourceBody))
		}
	}
}

// offer keeps the longest hint.
func (e *envelope) offer(h hint) {
	if !e.hint.given() || h.wait > e.hint.wait {
		e.hint = h
	}
}

// readCost works out when Shopify's bucket will hold the query.
func (e *envelope) readCost(cost gjson.Result) {
	bucket, requested := cost.Get("throttleStatus"), cost.Get("requestedQueryCost").Float()
	if size := bucket.Get("maximumAvailable").Float(); size > 0 && requested > size {
		e.tooLarge = true
		return
	}
	missing, rate := requested-bucket.Get("currentlyAvailable").Float(), bucket.Get("restoreRate").Float()
	if missing > 0 && rate > 0 {
		e.offer(exactly(scale(missing/rate, time.Second), sourceBody))
	}
}
