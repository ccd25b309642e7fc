//go:build unix

// Package faults breaks a running fleet in every way that docs/faults.md lists,
// and judges it by what its upstreams receive. The tests assert safety, and the
// benchmarks run the same scenarios for their figures:
//
//	go test ./faults -run '^$' -bench Faults -benchtime 1x
//	go test ./faults -run '^$' -bench Soak -benchtime 1x -soak 10m -timeout 15m
package faults

import (
	"errors"
	"flag"
	"io"
	"net/http"
	"testing"

	"github.com/ratebudget/ratebudget/test/internal/rig"
)

var (
	seed = flag.Uint64("seed", 1, "chooses the victims, the moments and the soak's faults")
	soak = flag.Duration("soak", 0, "how long BenchmarkSoak runs; without it, not at all")
)

func TestMain(m *testing.M) {
	// These tests mostly wait, so more can run at once than there are cores.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	rig.Main(m)
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// get returns the body at a URL, whatever its status.
func get(tb testing.TB, url string) string {
	tb.Helper()
	req, err := http.NewRequestWithContext(tb.Context(), http.MethodGet, url, nil)
	check(tb, err)
	req.Close = true
	resp, err := http.DefaultClient.Do(req)
	check(tb, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	check(tb, err)
	return string(body)
}

// impatient is a call that takes a permit only if one is free.
var impatient = rig.Request{Header: http.Header{"Ratebudget-Max-Wait": {"0"}}}

// refusal returns why the proxy gave up on a call, if it did so and said when to come back.
func refusal(err error) string {
	if e, ok := errors.AsType[*rig.StatusError](err); ok && e.Header.Get("Retry-After") != "" {
		return e.Header.Get("Ratebudget-Refused")
	}
	return ""
}
