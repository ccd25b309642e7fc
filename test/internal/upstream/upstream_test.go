package upstream

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidwall/gjson"
)

func post(s *Server, path, body string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	s.ServeHTTP(w, httptest.NewRequest(http.MethodPost, path, strings.NewReader(body)))
	return w
}

// drain counts the calls that are admitted before one is refused.
func drain(s *Server, body string) (admitted int) {
	for post(s, "/", body).Code == http.StatusOK {
		admitted++
	}
	return admitted
}

func TestAlgorithmsAdmitWhatTheyShould(t *testing.T) {
	for name, c := range map[string]struct {
		quota Quota
		want  [3]int // at 0.5 s, 1 s and 1.5 s
	}{
		"sliding log":    {Quota{Algorithm: SlidingLog}, [3]int{10, 0, 10}},
		"fixed window":   {Quota{Algorithm: FixedWindow}, [3]int{10, 10, 0}},
		"token bucket":   {Quota{Algorithm: TokenBucket}, [3]int{10, 5, 5}},
		"shallow bucket": {Quota{Algorithm: TokenBucket, Depth: 2}, [3]int{2, 2, 2}},
		"spent bucket":   {Quota{Algorithm: TokenBucket, Spent: 9}, [3]int{6, 5, 5}},
		"output tokens":  {Quota{Algorithm: SlidingLog, Unit: OutputTokens}, [3]int{3, 0, 3}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c.quota.Limit, c.quota.Period = 10, time.Second
				s := newServer(Config{Quotas: []Quota{c.quota}})
				var got [3]int
				for i := range got {
					time.Sleep(500 * time.Millisecond)
					got[i] = drain(s, `{"max_tokens":3}`)
				}
				if got != c.want {
					t.Errorf("admitted %v, want %v", got, c.want)
				}
			})
		})
	}
}

func TestOutsiderLeavesTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer(Config{Outsider: 0.4, Quotas: []Quota{{Algorithm: TokenBucket, Limit: 100, Period: time.Second, Spent: 100}}})
		time.Sleep(time.Second)
		shared := drain(s, "")
		s.SetOutsider(0)
		time.Sleep(time.Second + time.Millisecond)
		if alone := drain(s, ""); shared < 59 || shared > 60 || alone != 100 {
			t.Errorf("admitted %d beside the outsider and %d alone, want 60 and 100", shared, alone)
		}
	})
}

func TestModelsHaveQuotasOfTheirOwn(t *testing.T) {
	s := newServer(Config{Quotas: []Quota{{Limit: 2, Period: time.Hour, PerModel: true}}})
	if a, b := drain(s, `{"model":"a"}`), drain(s, `{"model":"b"}`); a != 2 || b != 2 {
		t.Errorf("admitted %d and %d, want 2 of each", a, b)
	}
}

func TestThrottleRefusesOnceAndShutReopensEmpty(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer(Config{Quotas: []Quota{{Algorithm: TokenBucket, Limit: 10, Period: time.Second}}})
		s.Throttle(4 * time.Second)
		if got := post(s, "/", "").Header().Get("Retry-After"); got != "4" {
			t.Errorf("Retry-After is %q, want 4", got)
		}
		if got := post(s, "/", "").Code; got != http.StatusOK {
			t.Errorf("the next call got %d", got)
		}
		time.Sleep(time.Until(s.Shut(5*time.Second)) + 250*time.Millisecond)
		if got := drain(s, ""); got != 2 {
			t.Errorf("admitted %d a quarter second after reopening, want 2", got)
		}
	})
}

func TestDialectsReportAnExhaustedQuota(t *testing.T) {
	for dialect, want := range map[Dialect]map[string]string{
		Bare:       {"Retry-After": ""},
		RetryAfter: {"Retry-After": "30"},
		XRateLimit: {"X-RateLimit-Limit": "2", "X-RateLimit-Reset": "946684860"},
		OpenAI:     {"retry-after-ms": "30000", "x-ratelimit-remaining-requests": "0", "x-ratelimit-reset-requests": "1m0s"},
		Anthropic:  {"retry-after": "30", "anthropic-ratelimit-requests-reset": "2000-01-01T00:01:00Z"},
		GitHub:     {"retry-after": "", "x-ratelimit-remaining": "0", "x-ratelimit-resource": "core"},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := newServer(Config{Dialect: dialect, Quotas: []Quota{{Algorithm: TokenBucket, Limit: 2, Period: time.Minute}}})
			drain(s, "")
			header := post(s, "/", "").Header()
			for name, value := range want {
				if got := header.Get(name); got != value {
					t.Errorf("dialect %d: %s is %q, want %q", dialect, name, got, value)
				}
			}
		})
	}
}

func TestModelAnswersCarryUsage(t *testing.T) {
	s := newServer(Config{Usage: func(Arrival) Usage { return Usage{Input: 100, Cached: 80, Output: 7} }})
	for path, want := range map[string]string{
		"/v1/chat/completions": `"completion_tokens":7`,
		"/v1/responses":        `"output_tokens":7`,
		"/v1/messages":         `"output_tokens":7`,
	} {
		plain := post(s, path, `{}`).Body.String()
		stream := post(s, path, `{"stream":true,"stream_options":{"include_usage":true}}`).Body.String()
		if !gjson.Valid(plain) || !strings.Contains(plain, want) || !strings.Contains(stream, want) {
			t.Errorf("%s: want %s in\n%s\n%s", path, want, plain, stream)
		}
		for line := range strings.Lines(stream) {
			if data, ok := strings.CutPrefix(line, "data: {"); ok && !gjson.Valid("{"+data) {
				t.Errorf("%s: not JSON: %s", path, line)
			}
		}
	}
}

func TestLogFindsTheFullestWindow(t *testing.T) {
	var log Log
	for _, ms := range []int64{0, 900, 950, 1000, 1899, 1900, 5000} {
		log = append(log, Arrival{Time: time.UnixMilli(ms)})
	}
	if got := log.MaxIn(time.Second, Requests); got != 4 {
		t.Errorf("the fullest second has %d, want 4", got)
	}
	if got := len(log.Between(time.UnixMilli(900), time.UnixMilli(1000))); got != 2 {
		t.Errorf("%d arrivals from 900 ms to 1 s, want 2", got)
	}
}

func TestNginxRefusesABurstAndLogsIt(t *testing.T) {
	nginx := StartNginx(t, 1)
	for range 20 {
		resp, err := http.Post(nginx.URL+"/v1/call", "application/json", strings.NewReader("{}"))
		if err != nil {
			t.Fatal(err)
		}
		resp.Body.Close()
	}
	log := nginx.Log()
	if rejected := log.Rejected(); len(log) != 20 || log[0].Status != http.StatusOK || len(rejected) == 0 || rejected[0].Status != http.StatusTooManyRequests {
		t.Errorf("want 20 arrivals, the first served and some refused with 429: %v", log)
	}
}
