package clients

import (
	"context"
	"errors"
	"net/http"
	"testing"

	"github.com/anthropics/anthropic-sdk-go"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/option"
	"github.com/openai/openai-go/v3"
	openaioption "github.com/openai/openai-go/v3/option"

	"github.com/ratebudget/ratebudget/bucket"
	"github.com/ratebudget/ratebudget/coordinator"
	"github.com/ratebudget/ratebudget/test/internal/upstream"
)

// A goCall makes one call with a Go SDK, and returns the text that arrived.
type goCall func(ctx context.Context, client *http.Client, url string, stream bool) (string, error)

// inProcess starts a Go SDK on the budget's Transport.
func inProcess(call goCall) starter {
	return func(t *testing.T, preset string, up *upstream.Server, limits ...string) worker {
		_, c := newStore(t)
		budget, err := c.Declare(t.Context(), coordinator.Spec{Name: preset, Limits: bucket.MustParse(limits...)})
		if err != nil {
			t.Fatal(err)
		}
		client := &http.Client{Transport: budget.Transport(nil)}
		return worker{Server: up, t: t, budget: budget, call: func(stream bool) outcome {
			text, err := call(t.Context(), client, up.URL, stream)
			if err != nil {
				return outcome{Text: text, Error: err.Error(), RateLimited: isRateLimit(err)}
			}
			return outcome{Text: text}
		}}
	}
}

func isRateLimit(err error) bool {
	if e, ok := errors.AsType[*openai.Error](err); ok {
		return e.StatusCode == http.StatusTooManyRequests && coordinator.Refusal(e.Response) != nil
	}
	e, ok := errors.AsType[*anthropic.Error](err)
	return ok && e.StatusCode == http.StatusTooManyRequests && coordinator.Refusal(e.Response) != nil
}

func goChat(ctx context.Context, client *http.Client, url string, stream bool) (text string, err error) {
	sdk := openai.NewClient(openaioption.WithHTTPClient(client), openaioption.WithBaseURL(url+"/v1"), openaioption.WithAPIKey(apiKey))
	params := openai.ChatCompletionNewParams{
		Model:     "test-model",
		MaxTokens: openai.Int(maxTokens),
		Messages:  []openai.ChatCompletionMessageParamUnion{openai.UserMessage("Is there room?")},
	}
	if !stream {
		answer, err := sdk.Chat.Completions.New(ctx, params)
		if err != nil {
			return "", err
		}
		return answer.Choices[0].Message.Content, nil
	}
	events := sdk.Chat.Completions.NewStreaming(ctx, params)
	defer events.Close()
	for events.Next() {
		choices := events.Current().Choices
		if len(choices) == 0 {
			return text, errors.New("a usage chunk that was not asked for")
		}
		text += choices[0].Delta.Content
	}
	return text, events.Err()
}

func goMessages(ctx context.Context, client *http.Client, url string, stream bool) (text string, err error) {
	sdk := anthropic.NewClient(anthropicoption.WithHTTPClient(client), anthropicoption.WithBaseURL(url), anthropicoption.WithAPIKey(apiKey))
	params := anthropic.MessageNewParams{
		Model:     "test-model",
		MaxTokens: maxTokens,
		Messages:  []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock("Is there room?"))},
	}
	if !stream {
		answer, err := sdk.Messages.New(ctx, params)
		if err != nil {
			return "", err
		}
		return answer.Content[0].Text, nil
	}
	events := sdk.Messages.NewStreaming(ctx, params)
	defer events.Close()
	for events.Next() {
		text += events.Current().Delta.Text
	}
	return text, events.Err()
}
