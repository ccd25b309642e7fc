package bucket_test

import (
	"strings"
	"testing"
	"time"

	"github.com/ratebudget/ratebudget/bucket"
)

func limit(line string) bucket.Limit { return bucket.MustParse(line)[0] }

func TestIDIgnoresOnlyAmountBurstAndPacing(t *testing.T) {
	// IDs name stored fields, so a changed one forgets what was spent.
	for want, lines := range map[string][]string{
		"requests/min":            {"5/min", "9/60s rolling", "5 rpm burst 9"},
		"tokens/5h+k+m":           {"5 tokens/5h per model per key"},
		"concurrent":              {"5 concurrent", "6 concurrent"},
		"requests/s#tolqsgzo1tci": {"5/s for gpt*", "6/s for GPT*"},
	} {
		for _, line := range lines {
			if got := limit(line).ID(); got != want {
				t.Errorf("%q has ID %q, want %q", line, got, want)
			}
		}
	}
	if _, err := bucket.Parse(
		"5/day", "5/h", "5 tpd", "5/day per key", "5/day per model", "5/day for /a", "5/day for /A", "5 concurrent",
		"5/day resets 00:00 UTC", "5/day resets 01:00 UTC", "5/day resets 00:00 Asia/Tokyo",
	); err != nil {
		t.Errorf("different limits share an ID: %v", err)
	}
}

func TestMatches(t *testing.T) {
	for _, c := range []struct {
		glob, name string
		want       bool
	}{
		{"", "anything", true},
		{"*", "", true},
		{"gpt-4.1", "gpt-4.1", true},
		{"gpt-4.1", "gpt-4.1-mini", false},
		{"gpt-4.1*", "GPT-4.1-mini", true},
		{"gpt-4.1*", "gpt-401", false},
		{"*mini", "openai/o4-mini", true},
		{"a*a", "a", false},
		{"/repos/*/issues*", "/repos/o/r/issues/7", true},
		{"/repos/*/issues*", "/repos/o/r/pulls", false},
		{"/v1/search*", "/V1/search", false},
	} {
		if got := (bucket.Limit{For: c.glob}).Matches(c.name); got != c.want {
			t.Errorf("%q matches %q: got %v", c.glob, c.name, got)
		}
	}
}

func TestCapacityIsTheBurstOrTheAmount(t *testing.T) {
	if a, b := limit("100/s burst 7").Capacity(), limit("100/s").Capacity(); a != 7 || b != 100 {
		t.Errorf("got %d and %d, want 7 and 100", a, b)
	}
}

func TestValidateNamesWhatAHandBuiltLimitLacks(t *testing.T) {
	for want, spoil := range map[string]func(*bucket.Limit){
		"amount":                     func(l *bucket.Limit) { l.Amount = bucket.MaxAmount + 1 },
		"unknown kind":               func(l *bucket.Limit) { l.Kind = "" },
		"is no unit":                 func(l *bucket.Limit) { l.Unit = "" },
		`write the unit as "tokens"`: func(l *bucket.Limit) { l.Unit = "Token" },
		"word of the grammar":        func(l *bucket.Limit) { l.Unit = "rps" },
		"period":                     func(l *bucket.Limit) { l.Period = 30 },
		"only a burst":               func(l *bucket.Limit) { l.Burst = 5 },
		"only a calendar":            func(l *bucket.Limit) { l.Zone = "UTC" },
		"time zone":                  func(l *bucket.Limit) { l.Kind = bucket.Calendar },
		"within the period":          func(l *bucket.Limit) { l.Kind, l.ResetsAt = bucket.Calendar, 24*time.Hour },
		"space":                      func(l *bucket.Limit) { l.For = "a b" },
	} {
		l := limit("5/day")
		spoil(&l)
		if err := l.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%#v: got %v, want %q", l, err, want)
		}
	}
}

func TestWindowFollowsTheWallClock(t *testing.T) {
	const layout = "2006-01-02 15:04"
	for name, c := range map[string]struct{ limit, now, start, end string }{
		"at the reset":     {"1/day resets 08:00 UTC", "2026-05-02 08:00", "2026-05-02 08:00", "2026-05-03 08:00"},
		"before the reset": {"1/day resets 08:00 UTC", "2026-05-02 07:59", "2026-05-01 08:00", "2026-05-02 08:00"},
		"short day":        {"1/day resets 00:00 America/Los_Angeles", "2026-03-08 20:00", "2026-03-08 08:00", "2026-03-09 07:00"},
		"long day":         {"1/day resets 00:00 America/Los_Angeles", "2026-11-02 07:30", "2026-11-01 07:00", "2026-11-02 08:00"},
		"skipped, west":    {"1/day resets 02:30 America/New_York", "2026-03-08 06:45", "2026-03-07 07:30", "2026-03-08 07:00"},
		"skipped, east":    {"1/day resets 02:30 Europe/Berlin", "2026-03-29 01:00", "2026-03-29 01:00", "2026-03-30 00:30"},
		"skipped midnight": {"1/day resets 00:00 America/Havana", "2026-03-08 04:30", "2026-03-07 05:00", "2026-03-08 05:00"},
		"week":             {"1/week resets Sunday 12:00 UTC", "2026-05-02 00:00", "2026-04-26 12:00", "2026-05-03 12:00"},
		"leap month":       {"1/month resets 00:00 UTC", "2028-02-29 23:59", "2028-02-01 00:00", "2028-03-01 00:00"},
		"mid-month":        {"1/month resets 15th 00:00 Asia/Tokyo", "2026-01-03 00:00", "2025-12-14 15:00", "2026-01-14 15:00"},
	} {
		now, _ := time.Parse(layout, c.now)
		start, end := limit(c.limit).Window(now)
		if s, e := start.UTC().Format(layout), end.UTC().Format(layout); s != c.start || e != c.end {
			t.Errorf("%s: got %s to %s, want %s to %s", name, s, e, c.start, c.end)
		}
	}
}

func TestWindowsTileAYearWithOneResetADay(t *testing.T) {
	for _, reset := range []string{"01:30 America/New_York", "02:30 Europe/Berlin", "00:00 America/Santiago", "02:15 Australia/Lord_Howe"} {
		l := limit("1/day resets " + reset)
		now := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
		start, end := l.Window(now)
		resets := 0
		for range 365 * 48 {
			now = now.Add(30 * time.Minute)
			s, e := l.Window(now)
			if s.Equal(end) {
				start, end = s, e
				resets++
			}
			if !s.Equal(start) || !e.Equal(end) || now.Before(s) || !now.Before(e) {
				t.Fatalf("%s at %v: got %v to %v after %v to %v", reset, now, s, e, start, end)
			}
		}
		if resets != 365 {
			t.Errorf("%s: %d resets in 365 days", reset, resets)
		}
	}
}

func BenchmarkWindow(b *testing.B) {
	l, now := limit("1/day resets 00:00 America/Los_Angeles"), time.Now()
	for b.Loop() {
		l.Window(now)
	}
}
