package bucket_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ratebudget/ratebudget/bucket"
)

// spellings maps a canonical line to other ways of typing it.
var spellings = map[string][]string{
	"500 requests/min": {
		"500/min", "500/m", "500 Requests per minute", "500 REQUESTS/MIN", "500 rpm", "500RPM", "500 req / min",
		"500 request a minute", " 500\trequests/60s\r\n", "500 requests each minute.", "500r/m", "0.5k/min", "500 qpm",
		"500 requests/min paced", "500\u00a0requests/min", "500.0/min", "500 requests in 1 minute",
	},
	"10000 tokens/day": {
		"10,000 tokens/day", "10_000 tokens/d", "10 000 tokens daily", "10'000 Token/24h", "10K TPD", "10 thousand tok/day",
	},
	"1500000 tokens/min":            {"1.5M tokens/min", "1.5m tpm", "1,500,000 TPM", "1.5 million tokens per min"},
	"40000 input_tokens/min":        {"40k input tokens/min", "40k Input-Token/min", "40k ITPM"},
	"240 requests/3s":               {"240 every 3 s", "240 per 3 seconds", "240/3000ms"},
	"1 requests/2s":                 {"0.5/s", ".5 rps", "0.500/s"},
	"5 requests/2min paced":         {"2.5/min"},
	"1 requests/2h":                 {"0.5/h"},
	"200 requests/5h":               {"200 per 5 hours", "200/5h rolling", "200 per 5-hour rolling window"},
	"100 requests/90min":            {"100/1h30m", "100/1.5h", "100 per 1 hour 30 minutes"},
	"5000 requests/h paced":         {"5,000 hourly, paced"},
	"60 requests/min rolling":       {"60 rpm sliding window"},
	"7 images/week":                 {"7 image/7d", "7 images weekly"},
	"9 queries/month":               {"9 query per month", "9 Queries/30 days"},
	"50 usd/day":                    {"50 USD a day"},
	"100 requests/s burst 500":      {"100 rps, burst=500", "100/s BURST of 0.5k"},
	"20 concurrent":                 {"20 Concurrent Requests", "20 requests concurrent", "20 parallel"},
	"1000000000000 tokens/day":      {"1000B tokens/day"},
	"5 concurrent per key":          {"5 concurrent per API key", "5 concurrent/key"},
	"9 tokens/s per key per model":  {"9 tokens per model per second per key", "9 tps/model/key"},
	"9 requests/s for gpt-4.1*":     {`9/s FOR "gpt-4.1*"`, "9 requests for gpt-4.1* per second"},
	"9 requests/s for /v1/Search/*": {"9 rps, for /v1/Search/*"},

	"1000 requests/day resets 00:00 America/Los_Angeles": {
		"1000 rpd resets at midnight america/los_angeles", "1000/DAY RESETS 12AM AMERICA/LOS_ANGELES", "1k/day, resets 0:00 America/Los_Angeles",
	},
	"9 requests/day resets 17:30 UTC per key":     {"9/day resets 5:30 pm per key", "9/day per key resets daily at 17:30 utc"},
	"9 requests/week resets Sunday 12:00 UTC":     {"9/week resets on sun at noon", "9 weekly resets Sundays 12pm UTC"},
	"9 requests/month resets 00:00 UTC":           {"9/month resets on the 1st", "9/month resets UTC"},
	"9 requests/month resets day 15 09:00 Israel": {"9/month resets 15th 9am Israel"},
}

func TestEverySpellingGivesTheCanonicalLimit(t *testing.T) {
	for canonical, others := range spellings {
		want := bucket.MustParse(canonical)[0]
		for _, line := range append(others, canonical) {
			if got, err := bucket.ParseLimit(line); err != nil || got != want || got.String() != canonical {
				t.Errorf("ParseLimit(%q) = %q, %v; want %q", line, got, err, canonical)
			}
		}
	}
}

func TestParseFillsTheFields(t *testing.T) {
	const day = 24 * time.Hour
	for line, want := range map[string]bucket.Limit{
		"0.5/s":                {Kind: bucket.Paced, Amount: 1, Unit: "requests", Period: 2 * time.Second},
		"3/min":                {Kind: bucket.Paced, Amount: 3, Unit: "requests", Period: time.Minute},
		"3/61s per key":        {Kind: bucket.Rolling, Amount: 3, Unit: "requests", Period: 61 * time.Second, PerKey: true},
		"3 tps burst 7 for o*": {Kind: bucket.Burst, Amount: 3, Unit: "tokens", Period: time.Second, Burst: 7, For: "o*"},
		"3 parallel per model": {Kind: bucket.Concurrent, Amount: 3, Unit: "requests", PerModel: true},
		"3/day resets 08:00":   {Kind: bucket.Calendar, Amount: 3, Unit: "requests", Period: day, ResetsAt: 8 * time.Hour, Zone: "UTC"},
	} {
		if got, err := bucket.ParseLimit(line); err != nil || got != want {
			t.Errorf("ParseLimit(%q) = %#v, %v; want %#v", line, got, err, want)
		}
	}
}

// faults maps a wrong line to what its error must say.
var faults = map[string]string{
	"150 reqests/day":            `misspelling of "requests"`,
	"5 requsets/s":               `misspelling of "requests"`,
	"9k input tokins/min":        `misspelling of "input_tokens"`,
	"":                           "empty",
	"500":                        "no period",
	"500 requests":               "no period",
	"500 requests per model":     "no period",
	"5m":                         "million or minutes",
	"5m/h":                       "million or minutes",
	"100/5M":                     "minutes or months",
	"1,5/s":                      `"1,5" is ambiguous`,
	"1.500/s":                    "write 1500 for thousands",
	"1.000.000/day":              "ambiguous",
	"0,500/s":                    "ambiguous",
	"10 20/s":                    "ambiguous",
	"1e3/s":                      "plain number",
	"10-20/s":                    "plain number",
	"-5/s":                       "negative",
	"NaN/s":                      "expected a number",
	"0/s":                        "from 1 to",
	"99999999999999999999/s":     "at most",
	"0.00000000000000000001/s":   "too fine",
	"5/60":                       "with its unit",
	"5/-3s":                      "with its unit",
	"5/0s":                       "from 1 ms",
	"5/0.5ms":                    "whole milliseconds",
	"5/99999999999999999999d":    "366 days",
	"5/fortnight":                `"fortnight" is no unit of time`,
	"5 rpm/min":                  "at most one period",
	"5/min daily":                "two periods",
	"5/min per user":             `"per key" or "per model"`,
	"5/min, 9 tokens/min":        "line of its own",
	"5/min 9 tokens/min":         "line of its own",
	"5/min smooth":               `unexpected "smooth"`,
	"5/min paced rolling":        "choose one",
	"5/s burst":                  "burst: expected a number",
	"5/s burst 0":                "burst must be from 1",
	"5 concurrent/min":           "at most one period",
	"5 tokens concurrent":        "counts requests",
	"1.5 concurrent":             "whole number",
	"5/h resets 00:00 UTC":       "day, week or month",
	"5/day resets":               "say when",
	"5/day resets 24:00 UTC":     "00:00 to 23:59",
	"5/day resets 5 UTC":         "00:00 to 23:59",
	"5/day resets 00:00 PST":     `unknown time zone "PST"`,
	"5/day resets 00:00 Local":   "unknown time zone",
	"5/day resets 0:00 ../x":     "unknown time zone",
	"5/day resets Monday":        "per week",
	"5/week resets 00:00 UTC":    "which day",
	"5/month resets 31st":        "1 to 28",
	"5/s for":                    "one model or one path",
	"5/s for a,b":                "one model or one path",
	"5/s for /repos/{owner}":     "only wildcard",
	"5/s for https://x.test/v1*": "one model or one path",
	"5/s for a\x1bb":             "control character",
	"5 {tokens}/s":               "unexpected",

	"5 " + strings.Repeat("x", 60) + "/s": "is no unit",
	strings.Repeat("5", 1<<20):            "longer than",
}

func TestErrorsNameTheFault(t *testing.T) {
	for line, want := range faults {
		got, err := bucket.ParseLimit(line)
		if err == nil || !strings.Contains(err.Error(), want) || len(err.Error()) > 400 {
			t.Errorf("ParseLimit(%.50q) = %q, %.500v; want a short error with %q", line, got, err, want)
		}
	}
}

func TestParseSplitsLinesAndRefusesTwins(t *testing.T) {
	got, err := bucket.Parse("5/s\r\n\r\n9 tpm\n", "", "2 concurrent")
	if want := bucket.MustParse("5/s", "9 tpm", "2 concurrent"); err != nil || len(got) != 3 || !slices.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
	if _, err := bucket.Parse("5 rpm", "9/60s rolling"); err == nil || !strings.Contains(err.Error(), `"5 rpm" and "9/60s rolling"`) {
		t.Errorf("twins gave %v", err)
	}
}

func FuzzParsedLimitsAreValidAndRoundTrip(f *testing.F) {
	for canonical, others := range spellings {
		f.Add(canonical)
		f.Add(others[0])
	}
	f.Fuzz(func(t *testing.T, line string) {
		if unit := bucket.Unit(line); bucket.Unit(unit) != unit {
			t.Fatalf("Unit(%q) = %q, but that gives %q", line, unit, bucket.Unit(unit))
		}
		l, err := bucket.ParseLimit(line)
		if err != nil {
			return
		}
		var back bucket.Limit
		text, err := json.Marshal(l)
		if err == nil {
			err = json.Unmarshal(text, &back)
		}
		if err != nil || back != l {
			t.Fatalf("%q: %#v came back as %#v, %v", line, l, back, err)
		}
	})
}
