package decision

import (
	"net/http"
	"reflect"
	"strings"
	"testing"
	"time"
)

func checkResponse(t *testing.T, r Response, p Policy, c Call) {
	t.Helper()
	d := Decide(r, p, c)
	checkPromises(t, d, p.withDefaults().MaxWait)
	marshal(t, d)
	if again := Decide(r, p, c); again != d {
		t.Errorf("two answers:\n%#v\n%#v", d, again)
	}
	for _, q := range Quotas(r.Header, now) {
		if q.Limit < 1 || q.Limit > maxQuotaSize || q.Remaining < 0 || q.Remaining > q.Limit ||
			q.Period < 0 || q.Reset < 0 || q.Refills && q.Period == 0 || q.Name != safeName(q.Name) {
			t.Errorf("%+v", q)
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, s := range corpus(f) {
		f.Add(s.curl())
	}
	for _, text := range inputForms {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		r, err := Read(strings.NewReader(text))
		if len(r.Body) > MaxBody || err != nil && !reflect.DeepEqual(r, bare429()) {
			t.Errorf("%v with error %v", r, err)
		}
		checkResponse(t, r, Policy{}, Call{Now: now, Attempt: 1, Random: 0.5})
	})
}

func FuzzHeader(f *testing.F) {
	for _, s := range corpus(f) {
		for _, field := range s.Headers {
			f.Add(field[0], field[1], int64(time.Minute), 1, 0.5)
		}
	}
	for _, value := range []string{`%"`, `%"%`, `a;b=%`, `a=%"a`, `@`, `a;t=@`, `:`, `(`, `?`, `-`, `a;`} { // structured fields cut short
		f.Add("RateLimit", value, int64(0), 1, 0.5)
	}
	f.Fuzz(func(t *testing.T, name, value string, maxWait int64, attempt int, random float64) {
		h := http.Header{"X-Ratelimit-Limit-Tokens": {"100"}, "X-Ratelimit-Remaining-Tokens": {"0"}}
		h.Set(name, value)
		checkResponse(t, Response{Status: 429, Header: h},
			Policy{MaxWait: time.Duration(maxWait)}, Call{Now: now, Attempt: attempt, Random: random})
	})
}

func FuzzBody(f *testing.F) {
	for _, s := range corpus(f) {
		if s.Body != "" {
			f.Add(s.Status, []byte(s.Body))
		}
	}
	f.Fuzz(func(t *testing.T, status int, body []byte) {
		checkResponse(t, Response{Status: status, Body: body}, Policy{}, Call{Now: now, Attempt: 1, Random: 0.5})
	})
}
