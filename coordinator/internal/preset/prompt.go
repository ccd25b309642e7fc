package preset

import (
	"bytes"
	"slices"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
)

// maxChoices bounds n, so that multiplying an allowance by it cannot overflow.
const maxChoices = 1024

// prompt is what one pass over a request's JSON finds, in any provider's format.
type prompt struct {
	model     string
	maxOutput int64 // for each choice
	choices   int64
	text      int64 // bytes that the model will read
	media     int64 // images, sounds and files
	hasInput  bool
	stream    bool
	reuses    bool // it names a cache or an earlier response

	optionsFrom, optionsTo int // where the value of stream_options lies, if anywhere
	end                    int // where the closing brace lies
}

// readPrompt walks a JSON object without decoding or validating it; the upstream
// will do that. It jumps over strings, which are nearly all of a large prompt.
func readPrompt(body []byte) (q prompt, isJSON bool) {
	i := skipSpace(body, 0)
	if i == len(body) || body[i] != '{' {
		return prompt{}, false
	}
	for i++; i < len(body); i++ {
		switch body[i] {
		case '}':
			q.end = i
			return q, true
		case '"':
			keyEnd := stringEnd(body, i+1)
			from := skipSpace(body, skipSpace(body, keyEnd)+1) // past the colon
			if from >= len(body) {
				return prompt{}, false
			}
			i = q.readField(body[i+1:keyEnd-1], body, from) - 1
		}
	}
	return prompt{}, false
}

// readField takes in the top-level value that starts at from, and returns its end.
func (q *prompt) readField(key, body []byte, from int) int {
	to, text, media := q.weigh(body, from)
	value := body[from:to]
	switch string(key) {
	case "model":
		q.model = gjson.ParseBytes(value).Str
	case "max_tokens", "max_completion_tokens", "max_output_tokens", "max_tokens_to_sample":
		q.maxOutput = max(q.maxOutput, count(gjson.ParseBytes(value)))
	case "n", "best_of":
		q.choices = max(q.choices, count(gjson.ParseBytes(value)))
	case "generationConfig", "generation_config":
		config := gjson.ParseBytes(value)
		q.maxOutput = max(count(config.Get("maxOutputTokens")), count(config.Get("max_output_tokens")))
		q.choices = max(count(config.Get("candidateCount")), count(config.Get("candidate_count")))
	case "stream":
		q.stream = string(value) == "true"
	case "stream_options":
		q.optionsFrom, q.optionsTo = from, to
	case "previous_response_id", "conversation", "cachedContent", "cache_control":
		q.reuses = q.reuses || string(value) != "null"
	case "tools", "functions", "response_format":
		q.text += int64(len(value)) // the model reads a schema's keys too
	case "messages", "input", "prompt", "contents":
		q.hasInput = true
		fallthrough
	default:
		q.text += text
		q.media += media
	}
	return to
}

// weigh finds the end of the value that starts at i, and the text and media in it.
func (q *prompt) weigh(body []byte, i int) (end int, text, media int64) {
	var key, parent []byte // the latest key, and the one before the latest brace
	for depth := 0; i < len(body); {
		switch c := body[i]; {
		case c == '"':
			from := i + 1
			i = stringEnd(body, from)
			s := body[from:max(from, i-1)]
			if next := skipSpace(body, i); next < len(body) && body[next] == ':' {
				key = s
				q.reuses = q.reuses || string(key) == "cache_control"
			} else if isMedia(parent, key, s) {
				media++
			} else {
				text += int64(len(s))
			}
		case c == '{' || c == '[':
			depth, parent = depth+1, key
			i++
		case c == '}' || c == ']':
			depth--
			i++
		case c == ',' || c == ':' || c <= ' ':
			i++
		default:
			i = literalEnd(body, i)
			if depth > 0 {
				text += bytesPerToken // a prompt may be a list of token numbers
			}
		}
		if depth <= 0 {
			break
		}
	}
	return i, text, media
}

// isMedia reports whether the string s stands for an image, a sound or a file.
func isMedia(parent, key, s []byte) bool {
	switch string(key) {
	case "image_url", "file_data", "file_id", "file_url", "file_uri", "fileUri":
		return true
	case "url":
		return string(parent) == "image_url" || string(parent) == "source" || bytes.HasPrefix(s, []byte("data:"))
	case "data", "result", "images":
		return isBase64(s)
	}
	return false
}

// isBase64 judges by the start of s: prose has a space or a stop before long.
func isBase64(s []byte) bool {
	const sample = 128
	const alphabet = `ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/-_=\`
	return len(s) >= sample && len(bytes.TrimLeft(s[:sample], alphabet)) == 0
}

func (q *prompt) inputTokens(mediaTokens int64) int64 {
	return inRange((q.text+bytesPerToken-1)/bytesPerToken + q.media*mediaTokens)
}

func (q *prompt) allowance() int64 {
	return inRange(q.maxOutput * min(max(q.choices, 1), maxChoices))
}

// askForUsage returns a copy of body with stream_options.include_usage set, or
// body itself when the client set it or sent options that are not an object.
func (q *prompt) askForUsage(body []byte) (_ []byte, changed bool) {
	if q.optionsTo == 0 {
		return slices.Concat(body[:q.end], []byte(`,"stream_options":{"include_usage":true}`), body[q.end:]), true
	}
	options := gjson.ParseBytes(body[q.optionsFrom:q.optionsTo])
	if options.Get("include_usage").Bool() || !options.IsObject() && options.Raw != "null" {
		return body, false
	}
	asking, err := sjson.Set(options.Raw, "include_usage", true)
	if err != nil {
		return body, false
	}
	return slices.Concat(body[:q.optionsFrom], []byte(asking), body[q.optionsTo:]), true
}
