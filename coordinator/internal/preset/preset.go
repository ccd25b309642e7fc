// Package preset knows what each provider counts: what a request is likely to
// cost, what its response says that it did cost, and how to refuse a call in
// words that the provider's clients understand. It keeps no shared state.
package preset

import (
	"net/http"
	"slices"
	"strings"
)

// The units that model presets price.
const (
	tokens       = "tokens" // input and output together
	inputTokens  = "input_tokens"
	outputTokens = "output_tokens"
)

// Preset describes one provider. Presets are shared: do not change one.
type Preset struct {
	Name         string   // empty for the generic preset
	URL          string   // the default upstream; empty when each account has its own
	SeparateKeys bool     // each credential has a quota of its own
	Units        []string // what it prices besides requests
	// For calls that it does not see: the model to assume, and the response header that names it.
	DefaultModel, ModelHeader string

	scope   func(*http.Request) string // the model or resource that the URL names
	dialect dialect

	admitsOnMax    bool     // max_tokens must fit the quota when the call starts
	noRefund       bool     // and what the call leaves unused stays spent
	cacheIsFree    bool     // input read from the prompt cache is not counted
	cacheCountsFor []string // except by models whose names hold one of these
	asksForUsage   bool     // chat streams report usage only when asked
	freeWhenFresh  bool     // a 304 costs nothing
}

var tokenUnits = []string{tokens, inputTokens, outputTokens}

var generic = Preset{dialect: openAIDialect}

var presets = []Preset{
	{
		Name: "anthropic", URL: "https://api.anthropic.com", Units: tokenUnits,
		dialect:     anthropicDialect,
		cacheIsFree: true, cacheCountsFor: []string{"3-5-haiku", "3.5-haiku", "haiku-3-5"},
	},
	{
		// It does not ask for usage: older API versions reject the option, and
		// the answer would refund nothing.
		Name: "azure-openai", Units: tokenUnits,
		dialect: openAIDialect, scope: azureDeployment,
		admitsOnMax: true, noRefund: true,
	},
	{
		Name: "gemini", URL: "https://generativelanguage.googleapis.com", Units: tokenUnits,
		dialect: geminiDialect, scope: geminiModel,
	},
	{
		Name: "github", URL: "https://api.github.com", SeparateKeys: true,
		DefaultModel: "core", ModelHeader: "X-Ratelimit-Resource",
		dialect: gitHubDialect, scope: gitHubResource,
		freeWhenFresh: true,
	},
	{
		Name: "groq", URL: "https://api.groq.com", Units: tokenUnits,
		dialect:     openAIDialect,
		admitsOnMax: true, cacheIsFree: true, asksForUsage: true,
	},
	{
		Name: "openai", URL: "https://api.openai.com", Units: tokenUnits,
		dialect: openAIDialect, scope: realtimeModel,
		admitsOnMax: true, asksForUsage: true,
	},
	{
		Name: "stripe", URL: "https://api.stripe.com",
		dialect: stripeDialect,
	},
}

// Lookup finds a preset by name. The empty name gives the generic preset, which
// counts requests only.
func Lookup(name string) (*Preset, bool) {
	if name == "" {
		return &generic, true
	}
	i := slices.IndexFunc(presets, func(p Preset) bool { return strings.EqualFold(p.Name, name) })
	if i < 0 {
		return nil, false
	}
	return &presets[i], true
}

// Names lists the named presets in alphabetical order.
func Names() []string {
	names := make([]string, len(presets))
	for i := range presets {
		names[i] = presets[i].Name
	}
	return names
}
