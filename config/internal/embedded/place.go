package embedded

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// kind is what a file holds, and the end of its name.
type kind string

const (
	stateKind kind = "state"
	logKind   kind = "log"
	deadKind  kind = "dead"
)

// place names the file of a key or a channel. Those of no budget have an empty one.
type place struct {
	budget string
	kind   kind
}

func placeOf(key string) place {
	rest, tagged := strings.CutPrefix(key, "ratebudget:{")
	budget, part, closed := strings.Cut(rest, "}")
	switch {
	case !tagged || !closed:
		return place{"", stateKind}
	case part == ":log":
		return place{budget, logKind}
	case part == ":dead" || part == ":letters":
		return place{budget, deadKind}
	}
	return place{budget, stateKind}
}

// placesOf lists the files of a command in the one order that all processes lock them in.
func placesOf(name string, args []any) []place {
	keys := args[1:]
	switch {
	case isScript(name) && len(keys) >= 2:
		count, _ := strconv.Atoi(text(keys[1])) // miniredis reports a bad count
		keys = keys[2:]
		keys = keys[:min(max(count, 0), len(keys))]
	case !takesKeys(name):
		keys = keys[:min(1, len(keys))]
	}
	places := make([]place, len(keys))
	for i, key := range keys {
		places[i] = placeOf(text(key))
	}
	slices.SortFunc(places, func(a, b place) int {
		return cmp.Or(cmp.Compare(a.budget, b.budget), cmp.Compare(a.kind, b.kind))
	})
	return slices.Compact(places)
}

func text(arg any) string {
	if b, ok := arg.([]byte); ok {
		return string(b)
	}
	return fmt.Sprint(arg)
}

func (p place) carriesMessages() bool { return p.kind == stateKind }

// fileName escapes capitals too, for file systems that ignore case. The prefix avoids Windows's device names.
func (p place) fileName() string {
	if p == (place{"", stateKind}) {
		return "budgets.state"
	}
	name := []byte("budget-")
	for _, c := range []byte(p.budget) {
		if 'a' <= c && c <= 'z' || '0' <= c && c <= '9' || c == '.' || c == '-' || c == '_' {
			name = append(name, c)
		} else {
			name = fmt.Appendf(name, "%%%02X", c)
		}
	}
	return string(name) + "." + string(p.kind)
}

// holds says what is lost with the file.
func (p place) holds() string {
	switch {
	case p.kind == logKind:
		return fmt.Sprintf("the log of budget %q", p.budget)
	case p.kind == deadKind:
		return fmt.Sprintf("the dead letters of budget %q", p.budget)
	case p.budget == "":
		return "the list of budgets"
	}
	return fmt.Sprintf("the limits, usage and pauses of budget %q", p.budget)
}
