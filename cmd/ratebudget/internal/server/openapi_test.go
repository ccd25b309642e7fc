package server

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/ratebudget/ratebudget/config"
)

var description = sync.OnceValues(func() (*openapi3.T, error) {
	return openapi3.NewLoader().LoadFromFile("../../../../docs/openapi.yaml")
})

func TestOpenAPIIsValidAndMatchesTheRoutes(t *testing.T) {
	doc, err := description()
	must(t, err)
	must(t, doc.Validate(t.Context()))
	described := map[string]*openapi3.Operation{}
	for path, item := range doc.Paths.Map() {
		for method, operation := range item.Operations() {
			described[method+" "+path] = operation
		}
	}
	for _, r := range newServer(Options{Config: &config.Config{}}).routes() {
		name := r.method + " " + r.path
		operation := described[name]
		if operation == nil {
			t.Errorf("%s is not described", name)
			continue
		}
		delete(described, name)
		equal(t, name+" is tagged admin", slices.Contains(operation.Tags, "admin"), r.needs == admin)
		equal(t, name+" is described as open", operation.Security != nil && len(*operation.Security) == 0, r.needs == anyone)
	}
	for name := range described {
		t.Errorf("%s is not served", name)
	}
}

// checkAgainstOpenAPI validates an answer of the API and, if it is a success, the request's body.
func checkAgainstOpenAPI(tb testing.TB, sent string, answer reply) {
	tb.Helper()
	doc, err := description()
	must(tb, err)
	segments := strings.Split(answer.Request.URL.Path, "/")
	for i, parameter := range map[int]string{4: "{name}", 6: "{id}"} {
		if i < len(segments) {
			segments[i] = parameter
		}
	}
	item := doc.Paths.Value(strings.Join(segments, "/"))
	if item == nil || item.GetOperation(answer.Request.Method) == nil {
		return
	}
	operation := item.GetOperation(answer.Request.Method)
	validate := func(content openapi3.Content, text string) {
		tb.Helper()
		if media := content["application/json"]; media != nil {
			var value any
			must(tb, json.Unmarshal([]byte(text), &value))
			must(tb, media.Schema.Value.VisitJSON(value))
		}
	}
	response := operation.Responses.Status(answer.StatusCode)
	if response == nil {
		response = operation.Responses.Default()
	}
	validate(response.Value.Content, answer.body)
	if answer.StatusCode == http.StatusOK && sent != "" {
		validate(operation.RequestBody.Value.Content, sent)
	}
}
