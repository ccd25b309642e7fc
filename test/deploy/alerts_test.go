package deploy

import (
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/ratebudget/ratebudget/test/internal/rig"
	"github.com/ratebudget/ratebudget/test/internal/upstream"
)

func TestAlertsFireOnTroubleOnly(t *testing.T) {
	const cases = "test/deploy/testdata/alerts_test.yaml"
	output(t, tool(t, "promtool", "check", "rules", "deploy/alerts.yaml"))
	output(t, tool(t, "promtool", "test", "rules", cases))
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(read(t, "deploy/alerts.yaml"), -1) {
		if !strings.Contains(read(t, cases), "alertname: "+alert[1]+"\n") {
			t.Errorf("%s has no case in %s", alert[1], cases)
		}
	}
}

func TestAlertsUseMetricsThatServeExports(t *testing.T) {
	up := upstream.Start(t, upstream.Config{})
	host := rig.NewHost(t, rig.Config("", rig.Budget{Name: "api", URL: up.URL, Limits: []string{"200 requests/5h"}}))
	server := host.Serve()
	if out := host.Run("pause", "5m"); out.Code != 0 {
		t.Fatal(out)
	}
	resp, err := http.Get(server.URL + "/metrics")
	check(t, err)
	defer resp.Body.Close()
	metrics, err := io.ReadAll(resp.Body)
	check(t, err)

	wanted := []string{`ratebudget_paused\{.*kind="operator"`, `ratebudget_limit_used_ratio\{.*kind="rolling",limit="200 requests/5h"`}
	for _, name := range regexp.MustCompile(`ratebudget_\w+`).FindAllString(read(t, "deploy/alerts.yaml"), -1) {
		wanted = append(wanted, name+`\{budget="api"`)
	}
	for _, series := range wanted {
		if !regexp.MustCompile(`(?m)^` + series).Match(metrics) {
			t.Errorf("no series matches %s", series)
		}
	}
}
