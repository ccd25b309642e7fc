package config

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
)

func setPlan(t *testing.T, variables string) {
	t.Helper()
	isolate(t)
	for pair := range strings.FieldsSeq(variables) {
		name, value, _ := strings.Cut(pair, "=")
		t.Setenv("RATE_LIMIT_"+name, value)
	}
}

func TestPlanVariablesDescribeOneRollingBudget(t *testing.T) {
	for variables, want := range map[string]string{
		"":                                 "claude-max-5x: 200 requests/5h",
		"STATE=s.json":                     "claude-max-5x: 200 requests/5h",
		"PLAN=Max_20x":                     "claude-max-20x: 540 requests/5h",
		"PROVIDER=OpenAI":                  "openai-plus: 80 requests/3h",
		"PROVIDER=openai PLAN=pro":         "openai-pro: 200 requests/3h",
		"PROVIDER=custom":                  "custom-custom: 200 requests/5h",
		"PLAN=custom ESTIMATE=1,000":       "claude-custom: 1000 requests/5h",
		"PROVIDER=openai WINDOW_HOURS=0.1": "openai-plus: 80 requests/6min",
		"WINDOW_HOURS=0.01":                "claude-max-5x: 200 requests/36s rolling",
	} {
		setPlan(t, variables)
		b, set, err := Plan()
		if err != nil {
			t.Fatalf("%q: %v", variables, err)
		}
		if got := b.Name + ": " + b.Limits[0].String(); got != want || set != (variables != "") || b.DefaultDelay != time.Minute || b.Validate() != nil {
			t.Errorf("%q: got %+v, set %v, %v; want %s", variables, b, set, b.Validate(), want)
		}
	}
}

func TestAWrongPlanVariableIsNamed(t *testing.T) {
	for variables, want := range map[string]string{
		"PROVIDER=gemini":  "RATE_LIMIT_PROVIDER: write claude, openai or custom",
		"PLAN=pro":         "RATE_LIMIT_PLAN: with RATE_LIMIT_PROVIDER=claude write one of max-5x, max-20x, custom",
		"ESTIMATE=0":       "RATE_LIMIT_ESTIMATE: it must be above zero",
		"ESTIMATE=-5":      "RATE_LIMIT_ESTIMATE: an amount cannot be negative",
		"WINDOW_HOURS=NaN": "RATE_LIMIT_WINDOW_HOURS: write hours",
		"WINDOW_HOURS=1e9": "RATE_LIMIT_WINDOW_HOURS: write hours",
	} {
		setPlan(t, variables)
		_, _, err := Plan()
		wantInvalid(t, variables, err, want)
	}
}

func TestTheScriptsStateIsReadWithTimesInAnyForm(t *testing.T) {
	dir, _ := filepath.EvalSymlinks(isolate(t))
	t.Chdir(dir)
	if state, err := ReadScriptState(); state != nil || err != nil {
		t.Errorf("no file gave %v, %v", state, err)
	}
	at := time.UnixMilli(1798761600000)
	for until, want := range map[string]time.Time{
		"null": {}, "0": {}, "1798761600": at, "1798761600000.0": at, `"1798761600000"`: at,
		`"2027-01-01T00:00:00.000Z"`: at, `"2027-01-01 01:00:00+01:00"`: at,
	} {
		path := write(t, filepath.Join(dir, "rate-limit-state.json"), "\ufeff"+`{"provider":"claude","plan":"max-5x","extra":1,
			"window":{"durationMs":18000000,"requests":[{"ts":1798761600.5},{"ts":1798761600000,"tokens":3000}],"estimatedLimit":150},
			"backoff":{"consecutive429s":2,"lastBackoffMs":0},"pausedUntil":`+until+`}`)
		got, err := ReadScriptState()
		if err != nil {
			t.Fatalf("%s: %v", until, err)
		}
		rest := &ScriptState{path, "claude", "max-5x", 5 * time.Hour, 150, []ScriptRequest{{at, 3000}, {at.Add(500 * time.Millisecond), 0}}, 2, got.PausedUntil}
		if !got.PausedUntil.Equal(want) || !reflect.DeepEqual(got, rest) {
			t.Errorf("%s: got %+v", until, got)
		}
	}
}

func TestADamagedStateFileIsAnErrorAndIsLeftAlone(t *testing.T) {
	path := filepath.Join(isolate(t), "s.json")
	t.Setenv(envState, path)
	for text, want := range map[string]string{
		"":                                   "unexpected end",
		`{"window":{"requests":[{"ts":17`:    "unexpected end",
		"null":                               `it has no "window"`,
		"[]":                                 "the file cannot be a JSON array",
		`{"window":{"requests":[{}]}}`:       `request 1 has no "ts"`,
		`{"window":{"estimatedLimit":-1}}`:   `"-1" is not a count`,
		`{"window":{},"pausedUntil":"soon"}`: `"soon" is not a time`,
	} {
		write(t, path, text)
		_, err := ReadScriptState()
		wantInvalid(t, text, err, path+": "+want)
		wantInvalid(t, text, err, "move it away")
		if after, _ := os.ReadFile(path); string(after) != text {
			t.Errorf("%q became %q", text, after)
		}
	}
}
