package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ratebudget/ratebudget/bucket"
	"github.com/ratebudget/ratebudget/coordinator"
)

func drawList(s *screen, store string, all []standing) {
	if len(all) == 0 {
		s.lines("No budgets yet on " + store + ".\nStart serve, apply a file, or record a request.")
		return
	}
	var rows [][]cell
	for _, b := range all {
		st := tierStyle(b.Tier)
		rows = append(rows, []cell{
			bold.of(b.Budget), st.of(string(b.Tier)), st.f("%s %3d%%", bar(b.Pct), int(b.Pct)),
			plain.f("%d", b.Waiting), plain.f("%d", len(b.Instances)), plain.f("%d", b.DeadLetters), plain.of(headline(b)),
		})
	}
	s.table("BUDGET,TIER,USE,WAITING,LIVE,DEAD,DETAIL", rows)
	s.line(dim.of("on " + store))
}

// headline is the one thing to know of a budget: its pause, or else its fullest limit.
func headline(b standing) string {
	if len(b.Pauses) > 0 {
		p := b.Pauses[0]
		return fmt.Sprintf("%s left: %s", span(p.Until.Sub(b.Time)), clip(cmp.Or(p.Reason, "paused by "+p.By), 28))
	}
	if i := slices.IndexFunc(b.Limits, func(l coordinator.LimitStatus) bool { return l.Pct == b.Pct }); i >= 0 {
		return b.Limits[i].Limit
	}
	return "no limits known yet"
}

func drawAll(s *screen, store string, all []standing) {
	if len(all) == 0 {
		drawList(s, store, all)
	}
	for i, b := range all {
		if i > 0 {
			s.line()
			s.line()
		}
		drawStatus(s, b)
	}
}

func drawStatus(s *screen, b standing) {
	s.line(bold.of(b.Budget), tierStyle(b.Tier).of(string(b.Tier)), placeOf(b.Status).where())
	for _, p := range b.Pauses {
		s.line(purple.of(pauseText(p, b.Time)))
		s.line(plain.of("  by " + strings.Join(present(p.By, p.Reason), ": ")))
	}
	for _, note := range notes(b) {
		s.line(note)
	}
	section := func(heading string, rows [][]cell) {
		if len(rows) > 0 {
			s.line()
			s.table(heading, rows)
		}
	}
	section("LIMIT,USE,USED,ROOM IN,SOURCE", rowsOf(b.Limits, limitRow))
	section("WORKFLOW,MODEL,LAST 5 MIN,LAST DAY", rowsOf(b.Usage, func(u coordinator.UsageStatus) []cell {
		return []cell{plain.of(cmp.Or(u.Workflow, "-")), plain.of(cmp.Or(u.Model, "-")), plain.of(costText(u.Recent)), plain.of(costText(u.Day))}
	}))
	section("IN LINE,WORKFLOW,WAITING", rowsOf(b.Line, func(f coordinator.FlowStatus) []cell {
		return []cell{plain.of(string(f.Priority)), plain.of(cmp.Or(f.Workflow, "-")), plain.f("%d", f.Waiting)}
	}))
	section("INSTANCE,WAITING,SEEN", rowsOf(b.Instances, func(i coordinator.InstanceStatus) []cell {
		return []cell{plain.of(i.Name), plain.f("%d", i.Waiting), dim.of(span(b.Time.Sub(i.SeenAt).Round(time.Second)) + " ago")}
	}))
}

func rowsOf[T any](items []T, row func(T) []cell) [][]cell {
	rows := make([][]cell, len(items))
	for i, item := range items {
		rows[i] = row(item)
	}
	return rows
}

func pauseText(p coordinator.PauseStatus, now time.Time) string {
	what := "Paused"
	if scope := scopeText(p.Scope); scope != "" {
		what += " " + scope
	}
	if !p.ProbeAt.IsZero() && p.ProbeAt.Equal(p.Until) {
		return fmt.Sprintf("%s (%s) until a probe succeeds, the next in %s", what, p.Kind, span(p.Until.Sub(now)))
	}
	return fmt.Sprintf("%s (%s) for another %s, until %s", what, p.Kind, span(p.Until.Sub(now)), clock(p.Until))
}

// notes are the lines of a status that apply only sometimes.
func notes(b standing) []cell {
	var lines []cell
	note := func(applies bool, c cell) {
		if applies {
			lines = append(lines, c)
		}
	}
	note(b.Ramping, yellow.of("Ramping back up after a pause."))
	note(b.Waiting > 0, plain.f("%s waiting.", count(b.Waiting, "caller")))
	note(b.DeadLetters > 0, yellow.f("%s: see ratebudget dead list -b %s", count(b.DeadLetters, "dead letter"), b.Budget))
	note(len(b.Limits) == 0, dim.of("No limits known yet: they are learned from the upstream's answers."))
	for _, limit := range b.Outranked {
		note(true, yellow.f("Declared, but outranked by apply or set-limit: %s.", limit))
	}
	switch {
	case b.CreatedAt.IsZero():
		note(true, dim.of("Not in the store yet."))
	case b.RestoredAt != nil:
		note(true, yellow.f("The store lost this budget, and an instance restored it at %s.", clock(*b.RestoredAt)))
	case b.Time.Sub(b.CreatedAt) < 24*time.Hour:
		note(true, dim.f("Created anew at %s; any earlier use is not counted.", clock(b.CreatedAt)))
	}
	return lines
}

func limitRow(l coordinator.LimitStatus) []cell {
	name, room, st := l.Limit, "-", green
	if scope := scopeText(l.Scope); scope != "" {
		name += " (" + scope + ")"
	}
	if l.RoomInMS > 0 {
		room = span(milliseconds(l.RoomInMS))
	}
	if l.Pct >= 95 && (l.Kind == bucket.Rolling || l.Kind == bucket.Calendar) {
		st = red
	} else if l.Pct >= 90 {
		st = yellow
	}
	return []cell{
		plain.of(name), st.f("%s %3d%%", bar(l.Pct), int(l.Pct)),
		plain.f("%s/%s", grouped(l.Used), grouped(l.Amount)), plain.of(room), dim.of(string(l.Source)),
	}
}

func costText(cost bucket.Cost) string {
	var parts []string
	for _, unit := range slices.Sorted(maps.Keys(cost)) {
		if n := cost[unit]; n == 1 && unit == bucket.Requests {
			parts = append(parts, "1 request")
		} else if n != 0 {
			parts = append(parts, grouped(n)+" "+unit)
		}
	}
	return cmp.Or(strings.Join(parts, ", "), "-")
}
