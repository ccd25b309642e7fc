package demo

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/ratebudget/ratebudget/config"
	"github.com/ratebudget/ratebudget/coordinator"
)

// isolate points every folder that the demo might write to at one, which must end empty.
func isolate(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"HOME", "TMPDIR", "XDG_CONFIG_HOME", "XDG_STATE_HOME", "RATEBUDGET_STATE"} {
		t.Setenv(name, dir)
	}
	t.Cleanup(func() {
		if left, _ := os.ReadDir(dir); len(left) > 0 {
			t.Errorf("the demo left %v behind", left)
		}
	})
}

func TestMeasuresBothRoundsAndThenServesThePage(t *testing.T) {
	isolate(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	in, out := io.Pipe()
	ended := make(chan error, 1)
	go func() {
		err := run(ctx, Options{Out: out, JSON: true, Keep: true}, 1)
		out.CloseWithError(err)
		ended <- err
	}()

	var r result
	var served struct{ Page string }
	lines := json.NewDecoder(in)
	if err := errors.Join(lines.Decode(&r), lines.Decode(&served)); err != nil {
		t.Fatal(err)
	}
	if r.Without.Refused == 0 || r.Without.Succeeded == 0 {
		t.Errorf("without a budget: %+v, want both successes and 429s", r.Without)
	}
	if r.With.Failed > 0 || r.With.Succeeded < r.Callers || r.With.Refused >= r.Without.Refused {
		t.Errorf("with a budget: %+v, want every call to succeed, and fewer 429s than %d", r.With, r.Without.Refused)
	}
	for deadline := time.Now().Add(30 * time.Second); !showsModelUse(t, served.Page); time.Sleep(200 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("no workflow's tokens reached the page")
		}
	}
	cancel()
	if err := <-ended; err != nil {
		t.Errorf("stopping: %v", err)
	}
}

func showsModelUse(t *testing.T, page string) bool {
	response, err := http.Get(page + "-/v1/budgets/llm")
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	var s coordinator.Status
	if err := json.NewDecoder(response.Body).Decode(&s); err != nil {
		t.Fatal(err)
	}
	return len(s.Usage) > 0 && s.Usage[0].Workflow != "" && s.Usage[0].Model != "" && s.Usage[0].Recent["tokens"] > 0
}

func TestInterruptedRunReportsNoResult(t *testing.T) {
	isolate(t)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	var out strings.Builder
	if err := Run(ctx, Options{Out: &out}); !errors.Is(err, context.Canceled) || strings.Contains(out.String(), "succeeded") {
		t.Errorf("got %v and %q", err, out.String())
	}
}

func TestRefusesAPublicAddressBeforeItStarts(t *testing.T) {
	isolate(t)
	var out strings.Builder
	if err := Run(t.Context(), Options{Out: &out, Keep: true, Listen: ":0"}); !errors.Is(err, config.ErrInvalid) || out.Len() > 0 {
		t.Errorf("got %v and %q", err, out.String())
	}
}

func TestUpstreamAllowsItsLimitInAnySecond(t *testing.T) {
	api, start := &strictAPI{}, time.Now()
	admit := func(after time.Duration) bool { return api.admit(func() time.Time { return start.Add(after) }) }
	for i := range perSecond {
		admit(time.Duration(i) * time.Millisecond)
	}
	if admit(999*time.Millisecond) || !admit(time.Second) || admit(time.Second) {
		t.Error("want room for one more call only, a second after the first")
	}
	if accepted, refused := api.counts(start.Add(time.Second)); accepted != perSecond || refused != 2 {
		t.Errorf("counted %d accepted and %d refused", accepted, refused)
	}
}
