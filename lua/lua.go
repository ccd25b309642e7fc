// Package lua holds the scripts that keep a budget in Redis. All of the
// arithmetic is here, on Redis's clock.
//
// Each file is one operation, headed by its input and its answer. A line
// "--- include NAME" pulls in include/NAME.lua, once. Unless its head says
// otherwise, a script takes the budget's keys, a JSON object as its first argument
// and, for tests, the time in milliseconds as an optional second.
package lua

import (
	"embed"
	"io/fs"
	"strings"
)

//go:embed *.lua include/*.lua
var files embed.FS

// Names lists the scripts.
func Names() []string {
	names, _ := fs.Glob(files, "*.lua") // the pattern is valid
	for i, name := range names {
		names[i] = strings.TrimSuffix(name, ".lua")
	}
	return names
}

// Source returns a script with its includes in place, and without its comments
// and indentation. It panics if there is no such script.
func Source(name string) string {
	var out strings.Builder
	expand(&out, name+".lua", map[string]bool{})
	return out.String()
}

func expand(out *strings.Builder, path string, seen map[string]bool) {
	if seen[path] {
		return
	}
	seen[path] = true
	text, err := files.ReadFile(path)
	if err != nil {
		panic(err)
	}
	for line := range strings.Lines(string(text)) {
		if name, ok := strings.CutPrefix(line, "--- include "); ok {
			expand(out, "include/"+strings.TrimSpace(name)+".lua", seen)
		} else if code := strings.TrimLeft(line, " "); !strings.HasPrefix(code, "--") {
			out.WriteString(code) // the embedded store parses it anew in every process
		}
	}
}
