package bucket_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/ratebudget/ratebudget/bucket"
)

func TestUnitIsCanonicalAndIdempotent(t *testing.T) {
	for word, want := range map[string]string{
		"token": "tokens", "Tokens": "tokens", "query": "queries", "key": "keys", "search": "searches",
		"class": "classes", "REQ": "requests", "reqs": "requests", " Input  Token ": "input_tokens",
		"gpu-second": "gpu_seconds", "a__bs": "a_bs", "USD": "usd", "Größe": "größes", "请求": "请求", "h100": "h100", "": "",
	} {
		if got := bucket.Unit(word); got != want || bucket.Unit(got) != got {
			t.Errorf("Unit(%q) = %q, then %q; want %q", word, got, bucket.Unit(got), want)
		}
	}
}

func TestParseCost(t *testing.T) {
	want := bucket.Cost{"input_tokens": 1200, "requests": 0}
	for _, text := range []string{
		"input_tokens=1200, requests=0", "req=0,Input Token = 1,200", "input-tokens=1.2k; request=0;", "input_tokens=1200 requests=0",
	} {
		if got, err := bucket.ParseCost(text); err != nil || !maps.Equal(got, want) || got.String() != "input_tokens=1200, requests=0" {
			t.Errorf("ParseCost(%q) = %v, %v", text, got, err)
		}
	}
	if got, err := bucket.ParseCost(" "); got != nil || err != nil {
		t.Errorf("blank text gave %v, %v", got, err)
	}
	for text, want := range map[string]string{
		"1200": "UNIT=NUMBER", "tokens=": "expected a number", "tokens=-1": "negative", "tokens=NaN": "expected a number",
		"tokens=1.5": "whole number", "tokens=1e9": "UNIT=NUMBER", "tokens=99999999999999999999": "at most",
		"token=1,Tokens=2": "twice", "=5": "no unit", "{a}=5": "no unit", "tokens=1,5": "ambiguous",
	} {
		if _, err := bucket.ParseCost(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("ParseCost(%q): got %v, want %q", text, err, want)
		}
	}
}

func TestValidateRefusesACostThatCouldCreateCapacity(t *testing.T) {
	many := bucket.Cost{}
	for i := range 17 {
		many[fmt.Sprint("u", i)] = 1
	}
	for want, cost := range map[string]bucket.Cost{
		"not -1":            {"tokens": -1},
		"not 1000000000001": {"tokens": bucket.MaxAmount + 1},
		"more than 16":      many,
		`"a\nb:" is no`:     {"a\nb:": 1},
		`"" is no unit`:     {"": 1},
		"one unit":          {"Token": 1, "tokens": 2},
	} {
		if err := cost.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v, want %q", cost, err, want)
		}
	}
}

func TestTheHotPathDoesNotAllocate(t *testing.T) {
	cost := bucket.Cost{"tokens": bucket.MaxAmount, "Image": 0, "gpu_seconds": 3, "usd": 1}
	allocs := testing.AllocsPerRun(10, func() {
		if cost.Validate() != nil || bucket.Unit("gpu_seconds") != "gpu_seconds" || bucket.Unit("usd") != "usd" {
			t.Error("valid units were refused or changed")
		}
	})
	if allocs != 0 {
		t.Errorf("%v allocations", allocs)
	}
}

func BenchmarkCostValidate(b *testing.B) {
	cost := bucket.Cost{"tokens": 1200, "requests": 1}
	for b.Loop() {
		_ = cost.Validate()
	}
}
