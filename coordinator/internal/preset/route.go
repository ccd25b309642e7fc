package preset

import (
	"net/http"
	"slices"
	"strings"
)

// work is what a call makes a model do.
type work int

const (
	noWork    work = iota // listing, polling, uploading, counting tokens
	reads                 // input only, such as an embedding
	generates             // input and output
)

// The ends of the paths that take a POST, by the work that they cause.
var (
	countingPaths = []string{"/count_tokens", "/input_tokens", ":countTokens", "/tokenize"}
	readingPaths  = []string{
		"/embeddings", "/moderations", "/rerank", ":embedContent", ":batchEmbedContents",
		"/audio/speech", "/audio/transcriptions", "/audio/translations",
		"/images/generations", "/images/edits", "/images/variations",
	}
	generatingPaths = []string{"/completions", "/responses", "/v1/messages", ":generateContent", ":streamGenerateContent"}
)

// workOf classifies a POST. Compatible APIs have paths of their own, so any
// other path that is sent a model and a prompt is taken to generate.
func workOf(path string, q *prompt) work {
	endsPath := func(suffix string) bool { return strings.HasSuffix(path, suffix) }
	switch {
	case slices.ContainsFunc(countingPaths, endsPath):
		return noWork
	case slices.ContainsFunc(readingPaths, endsPath):
		return reads
	case slices.ContainsFunc(generatingPaths, endsPath), q.model != "" && q.hasInput:
		return generates
	}
	return noWork
}

// segmentAfter returns what follows marker in path, up to a slash or a colon.
func segmentAfter(path, marker string) string {
	_, rest, _ := strings.Cut(path, marker)
	if i := strings.IndexAny(rest, "/:"); i >= 0 {
		return rest[:i]
	}
	return rest
}

func azureDeployment(r *http.Request) string {
	return segmentAfter(r.URL.Path, "/deployments/")
}

func geminiModel(r *http.Request) string {
	if tuned := segmentAfter(r.URL.Path, "/tunedModels/"); tuned != "" {
		return tuned
	}
	return segmentAfter(r.URL.Path, "/models/")
}

func realtimeModel(r *http.Request) string {
	if !strings.HasSuffix(r.URL.Path, "/realtime") {
		return ""
	}
	return r.URL.Query().Get("model")
}

const graphQL = "graphql"

// gitHubResource names the quota as the X-RateLimit-Resource header does.
func gitHubResource(r *http.Request) string {
	switch path := strings.TrimPrefix(r.URL.Path, "/api/v3"); {
	case path == "/graphql", path == "/api/graphql":
		return graphQL
	case path == "/search/code":
		return "code_search"
	case strings.HasPrefix(path, "/search/"):
		return "search"
	}
	return "core"
}
