package cli

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"
)

// person returns a function that runs a command as on a terminal, with a fresh embedded store.
func person(t *testing.T, colour bool) func(args ...string) (string, int) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "RATE") {
			t.Setenv(name, "")
		}
	}
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	t.Setenv("RATEBUDGET_STATE", t.TempDir())
	return func(args ...string) (string, int) {
		var shown bytes.Buffer
		s := &screen{&shown, true, colour}
		code := (&app{stdin: strings.NewReader(""), out: s, errs: s}).execute(args)
		return shown.String(), code
	}
}

func TestATerminalGetsTables(t *testing.T) {
	run := person(t, false)
	for _, step := range []struct{ command, want string }{
		{"list", `No budgets yet`},
		{"status", `(?s)claude-max-5x ok .*Not in the store yet.*200 requests/5h +░{12} +0% +0/200`},
		{"record 1200 --cost requests=100 -w nightly", `claude-max-5x ok \(100 of 200 requests\) on embedded:.*, 0 live instances`},
		{"pause 30 --reason lunch", `Paused for (30m|29m5\ds), until`},
		{"status", `(?s)Paused \(operator\) for another .*\n  by .*: lunch.*Created anew.*█{6}░{6} +50%.*nightly +- +100 requests, 1,200 tokens`},
		{"list", `claude-max-5x +paused +█{6}░{6} +50% +0 +0 +0 +.* left: lunch`},
		{"log", `pause +until .*; lunch`},
		{"set-limit 150", `200 requests/5h -> 150 requests/5h`},
		{"status --json", `"tier": "paused"`},
	} {
		if shown, code := run(strings.Fields(step.command)...); code != 0 || !regexp.MustCompile(step.want).MatchString(shown) {
			t.Errorf("%s exited %d and does not match %s:\n%s", step.command, code, step.want, shown)
		}
	}
}

func TestStoredTextCannotDriveATerminal(t *testing.T) {
	run := person(t, true)
	run("pause", "30", "--reason", "one\x1b[2Jtwo\r\nthree\u009bfour\u202efive\a")
	ours := regexp.MustCompile("\x1b\\[\\d+m")
	for _, command := range []string{"status", "list", "log", "gate", "log --json", "wait"} {
		shown, _ := run(strings.Fields(command)...)
		if shown = ours.ReplaceAllString(shown, ""); strings.ContainsAny(shown, "\x1b\r\u009b\u202e\a") || !strings.Contains(shown, "fourfive") || strings.Contains(shown, "\nthree") {
			t.Errorf("%s shows %q", command, shown)
		}
	}
}

func TestAPersonIsNotGivenTheDefaultPlanAmongOtherBudgets(t *testing.T) {
	run := person(t, false)
	file := filepath.Join(t.TempDir(), "api.yaml")
	if err := os.WriteFile(file, []byte("budgets: [{name: api}]"), 0o600); err != nil {
		t.Fatal(err)
	}
	run("apply", file)
	if shown, code := run("pause"); code != exitUsage || !strings.Contains(shown, "there are: api") {
		t.Errorf("pause exited %d: %s", code, shown)
	}
	if shown, code := run("status"); code != 0 || !strings.HasPrefix(shown, "api ok") {
		t.Errorf("status exited %d: %s", code, shown)
	}
}

func TestOnlyYesConfirms(t *testing.T) {
	for answer, want := range map[string]bool{"y\n": true, " YES\r\n": true, "\n": false, "": false, "no\n": false, "yesterday\n": false} {
		a := &app{stdin: strings.NewReader(answer), errs: &screen{Writer: &bytes.Buffer{}}}
		if got := a.confirm("Reset") == nil; got != want {
			t.Errorf("%q confirms: %v, want %v", answer, got, want)
		}
	}
}

func TestSpansReadAsPeopleSayThem(t *testing.T) {
	for text, want := range map[string]string{
		"-1s": "0s", "12.4ms": "12ms", "5.26s": "5.3s", "90.2s": "1m30s", "10m": "10m", "59m59.9s": "1h", "5h10m20s": "5h10m", "30h": "30h",
	} {
		if d, _ := time.ParseDuration(text); span(d) != want {
			t.Errorf("span(%s) = %s, want %s", text, span(d), want)
		}
	}
}
