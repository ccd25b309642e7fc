package deploy

import (
	"regexp"
	"strings"
	"testing"
)

func TestLibraryLinksNothingThatOnlyTheProgramNeeds(t *testing.T) {
	const library = "github.com/ratebudget/ratebudget/"
	deps, err := tool(t, "go", "list", "-deps", library+"coordinator", library+"bucket", library+"decision").Output()
	check(t, err)
	if !strings.Contains(string(deps), "go-redis") {
		t.Fatalf("these are not the library's dependencies:\n%s", deps)
	}
	if heavy := regexp.MustCompile(`.*(viper|cobra|prometheus|miniredis).*`).FindAllString(string(deps), -1); heavy != nil {
		t.Errorf("importing the library links %v", heavy)
	}
}
