package config

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap/zapcore"

	"github.com/ratebudget/ratebudget/bucket"
	"github.com/ratebudget/ratebudget/coordinator"
)

// secret is a marker that no error or description may contain.
const secret = "hunter2"

// isolate gives the test an empty home and none of our variables.
func isolate(t *testing.T) (home string) {
	t.Helper()
	for _, pair := range os.Environ() {
		name, _, _ := strings.Cut(pair, "=")
		ours := strings.HasPrefix(name, "RATEBUDGET_") || strings.HasPrefix(name, "RATE_LIMIT_") || strings.HasPrefix(name, "XDG_")
		if ours && !strings.HasPrefix(name, "RATEBUDGET_TEST_") {
			t.Setenv(name, "")
		}
	}
	home = t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("AppData", home)
	t.Setenv("XDG_STATE_HOME", home)
	return home
}

func write(t *testing.T, path, text string) string {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
		t.Fatal(err)
	}
	return path
}

func mustLoad(t *testing.T, opts Options) *Config {
	t.Helper()
	c, err := Load(opts)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func wantInvalid(t *testing.T, input string, err error, want string) {
	t.Helper()
	if !errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), secret) {
		t.Errorf("%.80q\n got %v\nwant %s", input, err, want)
	}
}

func TestEverySettingIsReadAsWritten(t *testing.T) {
	isolate(t)
	got := mustLoad(t, Options{File: "testdata/full.yaml"})
	dir, _ := filepath.Abs("testdata")
	upstream, _ := parseUpstream("http://127.0.0.1:9001/base")
	want := &Config{
		File: "testdata/full.yaml", Redis: got.Redis, State: filepath.Join(dir, "state"),
		Listen: "127.0.0.1:9000", Token: "0123", AdminToken: "admin",
		TLS:          TLS{filepath.Join(dir, "tls", "cert.pem"), filepath.Join(dir, "tls", "key.pem")},
		AllowedHosts: []string{"ratebudget.internal"}, LogLevel: zapcore.WarnLevel,
		Budgets: []Budget{{
			Spec: coordinator.Spec{Name: "openai", Limits: bucket.MustParse("500 rpm", "200k tpm per model")},
			URL:  new(Config).Served()[0].URL,
		}, {
			Spec: coordinator.Spec{
				Name: "4.10", Preset: "anthropic", Limits: bucket.MustParse("20 concurrent"), Headroom: new(0.2),
				MaxWait: 90 * time.Second, MaxHold: 24 * time.Hour, MaxAttempts: 10,
				DefaultDelay: 500 * time.Millisecond, MaxBackoff: 2 * time.Minute,
				ThrottleStatuses: []int{503}, SeparateKeys: true, MediaTokens: 2000, OnOutage: coordinator.Refuse,
				DeadLetters: true, KeepHeaders: []string{"X-Trace"}, KeepQuery: []string{"page"},
				Workflows: []coordinator.Workflow{{Name: "Nightly", Priority: coordinator.Background, Weight: 0.5}},
			},
			URL: upstream, Listen: "127.0.0.1:9002",
		}},
	}
	if !reflect.DeepEqual(got, want) || got.Store() != "redis://localhost:6379/2" {
		t.Errorf("\n got %+v\nwant %+v", got, want)
	}
}

func TestAFileGivesOneResultHoweverItIsTyped(t *testing.T) {
	path := filepath.Join(isolate(t), "c.yaml")
	const clean = "budgets:\n  - name: a\n    limits: [5/s, 9 tpm]\n    max_wait: 1m\n    dead_letters: true\n    on_outage: refuse\n"
	want := mustLoad(t, Options{File: write(t, path, clean)})
	for name, text := range map[string]string{
		"Windows":     "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"markers":     "---\n" + clean + "\n---\n",
		"empty parts": "redis:\ntoken: ''\ntls: {}\n" + clean + "    workflows:\n  -\n",
		"other case":  "Budgets: [{NAME: a, Limits: [5/S, 9 TPM], maxWait: 60 S, dead-letters: Yes, On_Outage: Refuse}]",
		"text block":  strings.Replace(clean, "[5/s, 9 tpm]", "|\n      5/s\n\n      9 tpm", 1),
		"merged":      "budgets: [{<<: {max_wait: 1m, name: b, dead_letters: on}, name: a, limits: [5/s, 9 tpm], on_outage: refuse}]",
		"JSON":        "\ufeff{\n\t\"budgets\": [{\"name\": \"a\", \"limits\": [\"5/s\", \"9 tpm\"], \"max_wait\": \"1m\", \"dead_letters\": true, \"on_outage\": \"refuse\"}]\n}",
	} {
		if got, err := Load(Options{File: write(t, path, text)}); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestAnchorsShareSettingsBetweenBudgets(t *testing.T) {
	c := mustLoad(t, Options{File: write(t, filepath.Join(isolate(t), "c.yaml"),
		"budgets:\n- &a {name: a, limits: &l [5/s], headroom: 0}\n- {<<: *a, name: b}\n- {name: c, limits: *l}")})
	if b := c.Budgets; len(b) != 3 || b[1].Name != "b" || *b[1].Headroom != 0 || b[2].Limits[0].Amount != 5 || b[2].URL != nil {
		t.Errorf("got %+v", b)
	}
}

func TestAWrongFileIsToldWhereAndHowToFixIt(t *testing.T) {
	path := filepath.Join(isolate(t), "c.yaml")
	const b = "budgets:\n  - name: a\n    "
	for text, want := range map[string]string{
		"lisen:":                                   `:1: unknown setting "lisen"; did you mean "listen"?`,
		"redis_url: {}":                            `:1: unknown setting "redis_url"; did you mean "redis"?`,
		"colour: red":                              `:1: unknown setting "colour"; the settings here are redis, state`,
		"limits: [5/s]":                            `:1: unknown setting "limits"; it belongs to a budget`,
		"token: a\nToken: b":                       ":2: token: already set on line 1",
		"budgets:\n  a: {}":                        `:1: budgets: expected a list, each entry starting "- name: NAME"`,
		"budgets: [openai]":                        ":1: budgets[0]: expected YAML settings",
		"listen: [a]":                              ":1: listen: expected one value",
		"listen: http://localhost:80":              ":1: listen: write HOST:PORT",
		"log_level: loud":                          ":1: log_level: write debug, info",
		"tls: {cert: c.pem}":                       ":1: tls.cert: set tls.key too",
		"allowed_hosts: ['*']":                     ":1: allowed_hosts: list whole host names",
		"token: ${TOKEN}":                          ":1: token: ${...} is not expanded",
		"token: !" + secret:                        ":1: token: a value that starts with ! or & needs quotes",
		"token: &" + secret:                        ":1: token: a value that starts with ! or & needs quotes",
		"token: *" + secret:                        ": a value starts with *",
		"token: é" + secret:                        ":1: token: a header must carry it",
		"token:" + secret:                          ":1: expected YAML settings",
		"{token:" + secret + "}":                   `:1: unknown setting "token..."`,
		"token: a\n\tredis: " + secret:             ": not valid YAML: line 2",
		"redis: redis://:" + secret + "/@h":        ":1: redis: in a password",
		"token: a\n---\ntoken: b":                  ": a second document starts at line 2",
		"&a {<<: *a}":                              ":1: expected YAML settings",
		"#" + strings.Repeat(" ", maxFile):         ": larger than 1 MiB",
		"budgets:\n  - limits: [5/s]":              ":2: budgets[0].name: ",
		b + "max_wiat:":                            `:3: budgets[0]: unknown setting "max_wiat"; did you mean "max_wait"?`,
		b + "redis: x":                             `:3: budgets[0]: unknown setting "redis"; it belongs at the top`,
		b + "max_wait: 30":                         ":3: budgets[0].max_wait: expected a length of time with its unit",
		b + "max_wait: 0s":                         ":3: budgets[0].max_wait: it must be above zero",
		b + "max_attempts: 0":                      ":3: budgets[0].max_attempts: it must be above zero",
		b + "max_attempts: 0.5":                    ":3: budgets[0].max_attempts: expected a whole number",
		b + "max_attempts: true":                   ":3: budgets[0].max_attempts: expected a number",
		b + "headroom: 5":                          ":3: budgets[0].headroom: write a percentage",
		b + "headroom: NaN%":                       ":3: budgets[0].headroom: write a percentage",
		b + "dead_letters: maybe":                  ":3: budgets[0].dead_letters: write true or false",
		b + "on_outage: open":                      ":3: budgets[0].on_outage: ",
		b + "preset: opnai":                        ":3: budgets[0].preset: ",
		b + "limits:\n    - 5/s\n    - 1,5/h":      `:5: budgets[0].limits[1]: limit "1,5/h": "1,5" is ambiguous`,
		b + "limits: {rpm: 5}":                     ":3: budgets[0].limits: expected a list of lines",
		b + "limits: [5/s, 6 rps]":                 ":3: budgets[0].limits: ",
		b + "workflows: [{name: w, weight: -1}]":   ":3: budgets[0].workflows[0].weight: write a number above zero",
		b + "url: api.example.com":                 ":3: budgets[0].url: write a full URL",
		b + "url: http://u:" + secret + "@h":       ":3: budgets[0].url: remove the user",
		b + "url: http://h/?key=" + secret:         ":3: budgets[0].url: remove the user",
		b + "url: http://u:" + secret + "%@h":      ":3: budgets[0].url: write a full URL",
		b + "listen: 9000":                         ":3: budgets[0].listen: there is no upstream",
		b + "url: http://h\n    listen: 8429":      ":4: budgets[0].listen: 127.0.0.1:8429 is used twice",
		"budgets:\n  - name: a\n  - {name: a}":     `:3: budgets[1].name: there is already a budget "a"`,
		"redis: rediss://h?tls_ca=" + "absent.pem": ":1: redis: tls_ca " + filepath.Join(filepath.Dir(path), "absent.pem"),

		"budgets: [&a {keep_query: [" + strings.Repeat("q,", 999) + "]}" + strings.Repeat(",*a", 999) + "]": ":1: more than 100000 values",
	} {
		_, err := Load(Options{File: write(t, path, text)})
		wantInvalid(t, text, err, path+want)
	}
	_, err := Load(Options{File: path + ".absent"})
	wantInvalid(t, "no file", err, path+".absent")
}

func TestFlagsWinOverVariablesAndVariablesOverTheFile(t *testing.T) {
	isolate(t)
	for name, value := range map[string]string{
		"CONFIG": "testdata/full.yaml", "REDIS": "from-env", "LISTEN": "1", "TOKEN": "t\n", "TLS_KEY": "k.pem",
		"ALLOWED_HOSTS": "a, b:80", "LOG_LEVEL": "DEBUG",
	} {
		t.Setenv("RATEBUDGET_"+name, value)
	}
	c := mustLoad(t, Options{Listen: "2"})
	key, _ := filepath.Abs("k.pem")
	cert, _ := filepath.Abs("testdata/tls/cert.pem")
	got := []any{c.Store(), c.Listen, c.Token, c.AdminToken, c.TLS, c.AllowedHosts, c.LogLevel}
	want := []any{"redis://from-env:6379/0", "127.0.0.1:2", "t", "admin", TLS{cert, key}, []string{"a", "b"}, zapcore.DebugLevel}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("\n got %v\nwant %v", got, want)
	}

	_, err := Load(Options{Redis: "http://h"})
	wantInvalid(t, "flag", err, "--redis: start the URL")
	t.Setenv("RATEBUDGET_LOG_LEVEL", "loud")
	_, err = Load(Options{})
	wantInvalid(t, "variable", err, "RATEBUDGET_LOG_LEVEL: write debug")
}

func TestTheFileComesFromTheUsersFolderAndNeverTheWorkingOne(t *testing.T) {
	home := isolate(t)
	t.Chdir(filepath.Dir(write(t, filepath.Join(t.TempDir(), "ratebudget.yaml"), "listen: 1")))
	c := mustLoad(t, Options{})
	if c.File != "" || c.Listen != DefaultListen || c.Store() != "embedded:"+filepath.Join(home, "ratebudget") {
		t.Errorf("with no file: %+v", c)
	}
	dir, _ := os.UserConfigDir()
	path := write(t, filepath.Join(dir, "ratebudget", "ratebudget.yaml"), "# nothing yet\n")
	if c := mustLoad(t, Options{}); c.File != path {
		t.Errorf("read %q, want %q", c.File, path)
	}
}

func TestAMisnamedRedisVariableDoesNotSelectTheEmbeddedStore(t *testing.T) {
	isolate(t)
	t.Setenv("RATEBUDGET_REDIS_URL", "redis://:"+secret+"@h")
	_, err := Load(Options{})
	wantInvalid(t, "variable", err, "did you mean RATEBUDGET_REDIS?")
}

func TestOnlyLoopbackIsServedWithoutAToken(t *testing.T) {
	path := filepath.Join(isolate(t), "c.yaml")
	for text, allowed := range map[string]bool{
		"": true, "listen: localhost:1": true, "listen: '[::1]:1'": true, "listen: :1\ntoken: t": true,
		"listen: :1": false, "listen: 0.0.0.0:1\nadmin_token: t": false, "listen: localhost.example:1": false,
		"budgets: [{name: openai, listen: ':1'}]": false,
	} {
		err := mustLoad(t, Options{File: write(t, path, text)}).CheckListen()
		if !allowed {
			wantInvalid(t, text, err, "set token")
		} else if err != nil {
			t.Errorf("%q: %v", text, err)
		}
	}
}

func TestDefaultsAreValidAndHaveUpstreams(t *testing.T) {
	for _, b := range new(Config).Served() {
		if err := b.Validate(); err != nil || b.URL == nil || !strings.Contains(b.URL.Host, b.Name) {
			t.Errorf("%s: URL %v, %v", b.Name, b.URL, err)
		}
	}
}

func TestTheManualListsEverySetting(t *testing.T) {
	data, err := os.ReadFile("../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	manual := string(data)
	for _, set := range append(settingsOf(reflect.TypeFor[Config]()), settingsOf(reflect.TypeFor[Budget]())...) {
		if !strings.Contains(manual, "`"+set.name) {
			t.Errorf("%s is not in the manual", set.name)
		}
	}
}

func TestEveryConfigurationInTheManualLoads(t *testing.T) {
	top, _ := filepath.Glob("../*.md") // the patterns are valid
	docs, _ := filepath.Glob("../docs/*.md")
	examples := 0
	for _, name := range append(top, docs...) {
		text, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		for _, block := range regexp.MustCompile("(?s)```ya?ml\\s(.*?)```").FindAllStringSubmatch(string(text), -1) {
			examples++
			c, err := Load(Options{File: write(t, filepath.Join(isolate(t), "c.yaml"), block[1])})
			if err != nil || len(c.Budgets) == 0 {
				t.Errorf("%s: this example gives no budgets: %v\n%s", name, err, block[1])
			}
		}
	}
	if examples == 0 {
		t.Error("no example was found")
	}
}
