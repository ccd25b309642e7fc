package clients

import (
	"cmp"
	"fmt"
	"net/http"
	"strconv"
	"testing"
	"time"

	"github.com/ratebudget/ratebudget/test/internal/upstream"
)

// octokit lists three pages of issues, which link to each other as GitHub's do:
// by absolute URLs.
func octokit(t *testing.T, limit string) worker {
	t.Parallel()
	pages := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		page, _ := strconv.Atoi(cmp.Or(r.FormValue("page"), "1"))
		if page < 3 {
			const link = `<http://%s/repositories/1/issues?page=%d>; rel=%q`
			w.Header().Set("Link", fmt.Sprintf(link+", "+link, r.Host, page+1, "next", r.Host, 3, "last"))
		}
		fmt.Fprintf(w, `[{"title":"issue %d"}]`, page)
	})
	up := upstream.Start(t, upstream.Config{Dialect: upstream.GitHub, Handler: pages})
	return node("issues", "")(t, "github", up, limit)
}

func TestOctokitPaginatesInsideTheProxyThroughASecondaryLimit(t *testing.T) {
	w := octokit(t, requests)
	w.Throttle(time.Second)
	w.mustSay("issue 1, issue 2, issue 3", false)

	log := w.Log()
	if len(log) != 4 || log[3].Key != apiKey {
		t.Fatalf("want one refusal and three pages, each with the token: %+v", log)
	}
	if gap := log[1].Time.Sub(log[0].Time); gap < time.Second {
		t.Errorf("the retry came after %v, before the reset", gap)
	}
	if charged := w.used(requests); charged != len(log) {
		t.Errorf("%d requests charged for %d arrivals: some went around the proxy", charged, len(log))
	}
}

func TestOctokitsThrottlingRecognisesARefusal(t *testing.T) {
	w := octokit(t, "2 requests/day")
	got := w.call(false)
	if !got.RateLimited || got.Error == "" {
		t.Fatalf("got %+v, want onRateLimit and then an error", got)
	}
	if hours := got.RetryAfter / 3600; hours < 23 || hours > 25 {
		t.Errorf("told to wait %.1f hours, want a day", hours)
	}
	if n := len(w.Log()); n != 2 {
		t.Errorf("%d arrivals under a limit of 2", n)
	}
}
