package config

import (
	"fmt"
	"reflect"
	"strings"
)

// lookUp finds a setting however its words are joined or capitalised, or says what was probably meant.
func lookUp(written string, known []setting) (setting, error) {
	if set, ok := find(written, known); ok {
		return set, nil
	}
	// Only the leading word is shown: "token:abc" is a name to YAML.
	shown := written
	if end := strings.IndexFunc(written, func(r rune) bool { return !inName(r) }); end >= 0 {
		shown = written[:end] + "..."
	}
	return setting{}, fmt.Errorf("unknown setting %.40q; %s", shown, hint(written, known))
}

func find(written string, known []setting) (setting, bool) {
	want := squash(written)
	for _, set := range known {
		if squash(set.name) == want {
			return set, true
		}
	}
	return setting{}, false
}

func squash(name string) string {
	return strings.Map(func(r rune) rune {
		if r == '_' || r == '-' || r == ' ' {
			return -1
		}
		return r
	}, strings.ToLower(name))
}

func inName(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '_' || r == '-'
}

func hint(written string, known []setting) string {
	if _, ok := find(written, settingsOf(reflect.TypeFor[Budget]())); ok {
		return `it belongs to a budget: line it up with the "name" of one under "budgets"`
	}
	if _, ok := find(written, settingsOf(reflect.TypeFor[Config]())); ok {
		return "it belongs at the top of the file, not indented"
	}
	word := squash(fmt.Sprintf("%.40s", written))
	best, least := "", len(word)/3+1
	for _, set := range known {
		name := squash(set.name)
		edits := distance(word, name)
		if strings.HasPrefix(word, name) || strings.HasSuffix(word, name) {
			edits = min(edits, 2) // redis_url, base_url
		}
		if edits < least {
			best, least = set.name, edits
		}
	}
	if best == "" {
		return "the settings here are " + names(known)
	}
	return fmt.Sprintf("did you mean %q?", best)
}

func names(known []setting) string {
	all := make([]string, len(known))
	for i, set := range known {
		all[i] = set.name
	}
	return strings.Join(all, ", ")
}

// distance counts the letters added, dropped, changed or swapped between a and b.
func distance(a, b string) int {
	d := make([][]int, len(a)+1)
	for i := range d {
		d[i] = make([]int, len(b)+1)
		for j := range d[i] {
			switch {
			case i == 0 || j == 0:
				d[i][j] = i + j
			case a[i-1] == b[j-1]:
				d[i][j] = d[i-1][j-1]
			case i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1]:
				d[i][j] = 1 + min(d[i-1][j], d[i][j-1], d[i-2][j-2])
			default:
				d[i][j] = 1 + min(d[i-1][j], d[i][j-1], d[i-1][j-1])
			}
		}
	}
	return d[len(a)][len(b)]
}
