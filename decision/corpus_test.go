package decision

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// A sample is one line of testdata/responses.jsonl. Its expectations are
// model-labelled, for the default policy.
type sample struct {
	ID      string
	Now     time.Time
	Status  int
	Headers [][2]string
	Body    string
	Expect  struct {
		Action Action
		Wait   *float64 `json:"server_wait_seconds"`
	}
}

func corpus(tb testing.TB) []sample {
	tb.Helper()
	data, err := os.ReadFile("testdata/responses.jsonl")
	if err != nil {
		tb.Fatal(err)
	}
	var samples []sample
	for line := range bytes.Lines(data) {
		var s sample
		if err := json.Unmarshal(line, &s); err != nil {
			tb.Fatal(err)
		}
		samples = append(samples, s)
	}
	if len(samples) != 121 {
		tb.Fatalf("the corpus has %d cases, want 121", len(samples))
	}
	return samples
}

func (s sample) response() Response {
	h := http.Header{}
	for _, field := range s.Headers {
		h.Add(field[0], field[1])
	}
	return Response{Status: s.Status, Header: h, Body: []byte(s.Body)}
}

// curl gives the sample as curl -i prints it.
func (s sample) curl() string {
	var b strings.Builder
	fmt.Fprintf(&b, "HTTP/1.1 %d %s\r\n", s.Status, http.StatusText(s.Status))
	for _, field := range s.Headers {
		fmt.Fprintf(&b, "%s: %s\r\n", field[0], field[1])
	}
	return b.String() + "\r\n" + s.Body
}

// serverWait is retry_after_seconds, or none for null.
func serverWait(tb testing.TB, d Decision) float64 {
	tb.Helper()
	var out struct {
		Wait *float64 `json:"retry_after_seconds"`
	}
	if err := json.Unmarshal(marshal(tb, d), &out); err != nil {
		tb.Fatal(err)
	}
	if out.Wait == nil {
		return none
	}
	return *out.Wait
}

func marshal(tb testing.TB, d Decision) []byte {
	tb.Helper()
	data, err := json.Marshal(d)
	if err != nil {
		tb.Fatal(err)
	}
	return data
}

func TestCorpus(t *testing.T) {
	for _, s := range corpus(t) {
		t.Run(s.ID, func(t *testing.T) {
			want := float64(none)
			if s.Expect.Wait != nil {
				want = min(*s.Expect.Wait, float64(math.MaxInt64/time.Second))
			}
			call := Call{Now: s.Now, Attempt: 1, Random: 0.5}
			for way, r := range map[string]Response{"direct": s.response(), "curl": read(t, s.curl())} {
				d := Decide(r, Policy{}, call)
				if got := serverWait(t, d); d.Action != s.Expect.Action || math.Abs(got-want) > 1e-6 {
					t.Errorf("%s: %s after %v, want %s after %v: %s", way, d.Action, got, s.Expect.Action, want, d.Reason)
				}
				checkPromises(t, d, time.Minute)
			}
		})
	}
}

func TestDecisionsMatchTheSchema(t *testing.T) {
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	schema, err := compiler.Compile("decision.schema.json")
	if err != nil {
		t.Fatal(err)
	}
	validate := func(data []byte) error {
		doc, err := jsonschema.UnmarshalJSON(bytes.NewReader(data))
		if err != nil {
			t.Fatal(err)
		}
		return schema.Validate(doc)
	}
	for _, s := range corpus(t) {
		for _, attempt := range []int{1, 5} {
			d := Decide(s.response(), Policy{}, Call{Now: s.Now, Attempt: attempt, Random: 0.3})
			if err := validate(marshal(t, d)); err != nil {
				t.Errorf("%s: %v", s.ID, err)
			}
		}
	}
	tightLoop := decide(t, "Retry-After: 5")
	tightLoop.Delay = 0
	if validate(marshal(t, tightLoop)) == nil {
		t.Error("the schema accepts a WAIT of zero")
	}
}
