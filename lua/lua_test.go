package lua

import (
	"regexp"
	"strings"
	"testing"
)

func TestScriptsAvoidAssignmentsThatTheEmbeddedEngineGetsWrong(t *testing.T) {
	several := regexp.MustCompile(`^[\w.]+, [\w.]+ = `)
	conjunction := regexp.MustCompile(`^\w+ = [^{]* and `)
	for _, name := range Names() {
		for line := range strings.Lines(Source(name)) {
			if several.MatchString(line) || conjunction.MatchString(line) && !strings.Contains(line, " or ") {
				t.Errorf("%s: %s", name, line)
			}
		}
	}
}
