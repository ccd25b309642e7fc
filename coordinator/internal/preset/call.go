package preset

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/ratebudget/ratebudget/bucket"
)

const (
	bytesPerToken = 4
	maxModelName  = 200

	// maxUnseenInput caps the guess for a body too large to read, which is mostly media.
	maxUnseenInput = 100_000
)

// Call is what a preset makes of one request. It serves every attempt to send it.
type Call struct {
	// Model is the model, Azure deployment or GitHub resource; empty when unknown.
	Model string
	// Cost is the estimate to reserve. It has every unit in the preset's Units,
	// and leaves requests to their default.
	Cost bucket.Cost
	// Body is what to send: the body that was inspected, or a longer copy that
	// asks for the stream's usage.
	Body []byte
	// ThrottledAs200 reports that the upstream may refuse this call in the body
	// of a 200, as GitHub's GraphQL API does.
	ThrottledAs200 bool

	preset        *Preset
	estimator     *Estimator
	kind          callKind
	guessedInput  int64 // from the request alone
	allowance     int64 // the most output that it asks for, or zero
	askedForUsage bool
}

// Inspect estimates the cost of r, whose URL is the upstream's. The body is nil
// when it was too large to keep; Inspect reads it once and never changes it.
// Each image, sound or file in a prompt counts as mediaTokens.
func (p *Preset) Inspect(r *http.Request, body []byte, e *Estimator, mediaTokens int64) Call {
	c := Call{Body: body, preset: p, estimator: e}
	if p.scope != nil {
		c.Model = p.scope(r)
	}
	if len(p.Units) == 0 {
		c.ThrottledAs200 = c.Model == graphQL
		return c
	}

	q, isJSON := readPrompt(body)
	if c.Model = cmp.Or(c.Model, strings.TrimPrefix(q.model, "models/")); len(c.Model) > maxModelName {
		c.Model = ""
	}
	path, w := strings.TrimSuffix(r.URL.Path, "/"), noWork
	if r.Method == http.MethodPost {
		w = workOf(path, &q)
	}
	if w == noWork {
		c.Cost = tokenCost(0, 0)
		return c
	}

	c.kind, c.allowance = kindOf(c.Model, w, &q), q.allowance()
	c.guessedInput = q.inputTokens(mediaTokens)
	if !isJSON {
		c.guessedInput = unseenInput(r, mediaTokens)
	}
	c.Cost = c.estimate()
	if p.asksForUsage && q.stream && strings.HasSuffix(path, "/completions") {
		c.Body, c.askedForUsage = q.askForUsage(body)
	}
	return c
}

// unseenInput guesses the input of a request whose body could not be read.
func unseenInput(r *http.Request, mediaTokens int64) int64 {
	if r.ContentLength <= 0 || strings.HasPrefix(r.Header.Get("Content-Type"), "multipart/") {
		return mediaTokens
	}
	return min(r.ContentLength/bytesPerToken, maxUnseenInput)
}

func (c *Call) estimate() bucket.Cost {
	recent := c.estimator.recall(c.kind)
	input := recent.expectedInput(c.guessedInput)
	if c.preset.admitsOnMax && !c.cacheIsFree() {
		input = max(input, c.guessedInput) // the provider admits on a count of characters too
	}
	switch {
	case c.kind.work == reads:
		return tokenCost(input, 0)
	case c.preset.admitsOnMax && c.allowance > 0:
		return tokenCost(input, c.allowance)
	}
	return tokenCost(input, recent.expectedOutput(c.allowance))
}

func (c *Call) cacheIsFree() bool {
	inModel := func(name string) bool { return strings.Contains(c.Model, name) }
	return c.preset.cacheIsFree && !slices.ContainsFunc(c.preset.cacheCountsFor, inModel)
}

// settle prices a call whose final usage is known, and learns from it.
func (c *Call) settle(u usage) bucket.Cost {
	input, output := u.charged(c.kind.work, c.cacheIsFree())
	c.estimator.learn(c.kind, c.guessedInput, input, output)
	cost := tokenCost(input, output)
	if c.preset.noRefund {
		cost[tokens] = max(cost[tokens], c.Cost[tokens])
	}
	return cost
}

// atLeast prices a call that ended without its final usage, from any early usage
// and the output seen to pass. It is nil when the reservation covers them.
func (c *Call) atLeast(early usage, streamed int64) bucket.Cost {
	input, output := early.charged(c.kind.work, c.cacheIsFree())
	if !early.known() && streamed > 0 {
		input = c.guessedInput // nothing says that the cache helped
	}
	if c.allowance > 0 {
		streamed = min(streamed, c.allowance)
	}
	output = max(output, streamed)
	if input <= c.Cost[inputTokens] && output <= c.Cost[outputTokens] {
		return nil
	}
	cost := tokenCost(max(input, c.Cost[inputTokens]), max(output, c.Cost[outputTokens]))
	cost[tokens] = max(cost[tokens], c.Cost[tokens]) // the caller may have priced it higher
	return cost
}

func tokenCost(input, output int64) bucket.Cost {
	input, output = inRange(input), inRange(output)
	return bucket.Cost{tokens: inRange(input + output), inputTokens: input, outputTokens: output}
}

func inRange(n int64) int64 { return min(max(n, 0), bucket.MaxAmount) }
