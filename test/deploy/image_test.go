package deploy

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"regexp"
	"testing"
)

// instruction returns the command of one of the Dockerfile's instructions.
func instruction(t *testing.T, name string) (command []string) {
	t.Helper()
	match := regexp.MustCompile(`(?m)^` + name + ` .*?(\[.*\])$`).FindStringSubmatch(read(t, "deploy/Dockerfile"))
	if match == nil {
		t.Fatalf("the Dockerfile has no %s in the form that needs no shell", name)
	}
	check(t, json.Unmarshal([]byte(match[1]), &command))
	return command
}

func TestImageIsHealthyOnlyWhileItServes(t *testing.T) {
	s := newSite(t)
	env := []string{"RATEBUDGET_CONFIG=/etc/ratebudget/ratebudget.yaml", "HOME=" + t.TempDir()}
	c := s.start(env, append(instruction(t, "ENTRYPOINT"), instruction(t, "CMD")...)...)
	healthcheck := instruction(t, "HEALTHCHECK")
	c.Await(func() bool { return c.passes(healthcheck...) })
	c.mustProxy(c.addr, "/openai/v1/models", "")
	c.Kill()
	if c.passes(healthcheck...) {
		t.Error("a dead server is healthy")
	}

	secure := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/-/ready" {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer secure.Close()
	if !c.passes("probe", secure.URL+"/-/healthy") || c.passes("probe", secure.URL+"/-/ready") {
		t.Error("over TLS, the probe does not follow the status")
	}
}
