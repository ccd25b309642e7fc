package upstream

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// Text is what every model says. A stream sends it a word at a time.
const Text = "All within the budget."

// answer is a JSON body, or the events of a stream.
type answer struct {
	body   string
	events []string
}

func answerTo(path string, a Arrival, request []byte) answer {
	switch {
	case strings.HasSuffix(path, "/chat/completions"):
		return chatCompletion(a, gjson.GetBytes(request, "stream_options.include_usage").Bool())
	case strings.HasSuffix(path, "/responses"):
		return response(a)
	case strings.HasSuffix(path, "/messages"):
		return message(a)
	default:
		return answer{body: `{"ok":true}`}
	}
}

func (a answer) write(ctx context.Context, w http.ResponseWriter, chunkDelay time.Duration) {
	if a.events == nil {
		_, _ = io.WriteString(w, a.body)
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	for i, data := range a.events {
		if i > 0 && !sleep(ctx, chunkDelay) {
			return
		}
		if name := gjson.Get(data, "type"); name.Exists() {
			fmt.Fprintf(w, "event: %s\n", name)
		}
		fmt.Fprintf(w, "data: %s\n\n", data)
		_ = http.NewResponseController(w).Flush()
	}
}

func (a *answer) add(format string, args ...any) {
	a.events = append(a.events, fmt.Sprintf(format, args...))
}

func chatCompletion(a Arrival, includeUsage bool) (out answer) {
	head := fmt.Sprintf(`"id":"chatcmpl-1","created":1,"model":%q`, a.Model)
	usage := fmt.Sprintf(`{"prompt_tokens":%d,"completion_tokens":%d,"total_tokens":%d,"prompt_tokens_details":{"cached_tokens":%d}}`,
		a.Usage.Input, a.Usage.Output, a.Cost(Tokens), a.Usage.Cached)
	if !a.Stream {
		const choice = `{"index":0,"message":{"role":"assistant","content":"` + Text + `"},"finish_reason":"stop"}`
		return answer{body: fmt.Sprintf(`{%s,"object":"chat.completion","choices":[%s],"usage":%s}`, head, choice, usage)}
	}

	head += `,"object":"chat.completion.chunk"`
	tail := ""
	if includeUsage {
		tail = `,"usage":null`
	}
	const chunk = `{%s,"choices":[{"index":0,"delta":{%s},"finish_reason":%s}]%s}`
	out.add(chunk, head, `"role":"assistant","content":""`, "null", tail)
	for word := range strings.SplitAfterSeq(Text, " ") {
		out.add(chunk, head, `"content":"`+word+`"`, "null", tail)
	}
	out.add(chunk, head, "", `"stop"`, tail)
	if includeUsage {
		out.add(`{%s,"choices":[],"usage":%s}`, head, usage)
	}
	out.add("[DONE]")
	return out
}

func response(a Arrival) (out answer) {
	const (
		whole = `{"id":"resp_1","object":"response","created_at":1,"model":%q,"status":%q,"output":[%s],"usage":%s}`
		item  = `{"id":"msg_1","type":"message","role":"assistant","status":%q,"content":[%s]}`
		part  = `{"type":"output_text","text":%q,"annotations":[]}`
		place = `"item_id":"msg_1","output_index":0,"content_index":0`
	)
	usage := fmt.Sprintf(`{"input_tokens":%d,"input_tokens_details":{"cached_tokens":%d},"output_tokens":%d,"output_tokens_details":{"reasoning_tokens":0},"total_tokens":%d}`,
		a.Usage.Input, a.Usage.Cached, a.Usage.Output, a.Cost(Tokens))
	donePart := fmt.Sprintf(part, Text)
	doneItem := fmt.Sprintf(item, "completed", donePart)
	done := fmt.Sprintf(whole, a.Model, "completed", doneItem, usage)
	if !a.Stream {
		return answer{body: done}
	}

	event := func(name, fields string) {
		out.add(`{"type":"response.%s","sequence_number":%d,%s}`, name, len(out.events), fields)
	}
	event("created", `"response":`+fmt.Sprintf(whole, a.Model, "in_progress", "", "null"))
	event("output_item.added", `"output_index":0,"item":`+fmt.Sprintf(item, "in_progress", ""))
	event("content_part.added", place+`,"part":`+fmt.Sprintf(part, ""))
	for word := range strings.SplitAfterSeq(Text, " ") {
		event("output_text.delta", place+`,"delta":"`+word+`"`)
	}
	event("output_text.done", place+`,"text":"`+Text+`"`)
	event("content_part.done", place+`,"part":`+donePart)
	event("output_item.done", `"output_index":0,"item":`+doneItem)
	event("completed", `"response":`+done)
	return out
}

func message(a Arrival) (out answer) {
	whole := func(content, stopReason string, output int) string {
		usage := fmt.Sprintf(`{"input_tokens":%d,"cache_creation_input_tokens":0,"cache_read_input_tokens":%d,"output_tokens":%d}`,
			a.Cost(UncachedInputTokens), a.Usage.Cached, output)
		return fmt.Sprintf(`{"id":"msg_1","type":"message","role":"assistant","model":%q,"content":[%s],"stop_reason":%s,"stop_sequence":null,"usage":%s}`,
			a.Model, content, stopReason, usage)
	}
	if !a.Stream {
		return answer{body: whole(`{"type":"text","text":"`+Text+`"}`, `"end_turn"`, a.Usage.Output)}
	}

	out.add(`{"type":"message_start","message":%s}`, whole("", "null", 1))
	out.add(`{"type":"content_block_start","index":0,"content_block":{"type":"text","text":""}}`)
	for word := range strings.SplitAfterSeq(Text, " ") {
		out.add(`{"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":%q}}`, word)
	}
	out.add(`{"type":"content_block_stop","index":0}`)
	out.add(`{"type":"message_delta","delta":{"stop_reason":"end_turn","stop_sequence":null},"usage":{"output_tokens":%d}}`, a.Usage.Output)
	out.add(`{"type":"message_stop"}`)
	return out
}
