package page_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/ratebudget/ratebudget/lua/redistest"
	"github.com/ratebudget/ratebudget/test/internal/rig"
	"github.com/ratebudget/ratebudget/test/internal/upstream"
)

const search = "[data-budget=search] "

// configuration has two budgets. By name, search comes last.
func configuration(redis string, api *upstream.Server) string {
	return rig.Config(redis,
		rig.Budget{Name: "maps", URL: api.URL, Limits: []string{"50 requests/s"}},
		rig.Budget{Name: "search", URL: api.URL, Limits: []string{"10 requests/h"}, Settings: []string{"max_wait: 1s", "dead_letters: true"}})
}

func post(t *testing.T, url, body string) {
	t.Helper()
	if err := (rig.Request{Body: body}).Send(t.Context(), url); err != nil {
		t.Fatal(err)
	}
}

func TestShowsHowToConnectAndThenWhoUsesABudget(t *testing.T) {
	t.Parallel()
	server := rig.NewHost(t, configuration("", upstream.Start(t, upstream.Config{}))).Serve()
	p := open(t, server)
	p.shows("h1", "No traffic")
	p.shows(".connect", server.URL+"/search")
	p.press(search + "summary")

	const markup = "<img src=x onerror=alert(1)>"
	call := func(n int, workflow string) {
		for range n {
			request := rig.Request{Header: http.Header{"Ratebudget-Workflow": {workflow}}}
			if err := request.Send(t.Context(), server.URL+"/search/q"); err != nil {
				t.Fatal(err)
			}
		}
	}
	call(4, markup)
	p.await(`document.querySelector('[role=meter][aria-label="10 requests/h"]').ariaValueNow == 40`)
	p.shows(search+".gauge", "configured")
	p.shows(search+"figcaption", "4 granted")
	p.shows(search+".user", markup)

	call(6, strings.Repeat("w", 60))
	p.shows("h1", "search is critical")
	p.shows(".verdict", "10 requests/h is used up: room in ")
	p.shows(".verdict", "www, with 60% of recent requests")
	p.shows("article h2", "search")
	p.shows(search+".tables", markup)
	if eval[int](p, `document.querySelectorAll("main img").length`) > 0 {
		t.Error("a workflow's name became an element")
	}
	if !p.focused(search + "details[open] summary") {
		t.Error("moving the budget to the top took the focus, or closed its details")
	}

	p.do(chromedp.EmulateViewport(320, 640))
	if width := eval[int](p, "document.documentElement.scrollWidth"); width > 320 {
		t.Errorf("the page is %d px wide on a screen of 320", width)
	}
}

func TestPausesResumesAndSetsALimitByKeyboard(t *testing.T) {
	t.Parallel()
	host := rig.NewHost(t, configuration("", upstream.Start(t, upstream.Config{})))
	server := host.Serve()
	p := open(t, server, "status of 400")
	stored := func(text string) {
		t.Helper()
		if status := host.Run("status", "-b", "search", "--json"); !strings.Contains(status.Stdout, text) {
			t.Errorf("the status lacks %s: %+v", text, status)
		}
	}

	p.press(search + "[data-action=pause]")
	p.keys("10m" + kb.Tab + "key ")
	post(t, server.URL+"/-/v1/budgets/maps/record", "{}")
	p.await(`!document.querySelector(".connect")`) // an update comes in the middle of typing
	p.keys("<b>rotation" + kb.Enter)
	p.shows("h1", "search is paused")
	p.shows(search+".problem", "key <b>rotation")
	stored("rotation")

	eval[bool](p, "Boolean(Date.now = () => 0)") // the countdown must not depend on this computer's clock
	p.shows(search+"[role=timer]", "9m ")

	p.press(search + "[data-action=resume]")
	p.shows("#notice", "search has resumed")
	p.await(`!document.querySelector(".problem")`)

	p.press(search + "[data-limit]")
	p.keys("many" + kb.Enter)
	p.shows("#limit [role=alert]", "many")
	p.keys(strings.Repeat(kb.Backspace, 4) + "25 requests/h" + kb.Enter)
	p.shows(search+".gauge", "25 requests/h")
	p.shows(search+".gauge", "set by an operator")
	stored("25 requests/h")

	p.press(search + "[data-action=undo]")
	p.keys(kb.Enter)
	p.shows(search+".gauge", "10 requests/h")
}

func TestAsksBeforeLiftingAnUpstreamsPause(t *testing.T) {
	t.Parallel()
	api := upstream.Start(t, upstream.Config{Script: func(int, upstream.Arrival) *upstream.Reply {
		return &upstream.Reply{Status: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {"120"}}}
	}})
	server := rig.NewHost(t, configuration("", api)).Serve()
	p := open(t, server)
	if err := (rig.Request{}).Send(t.Context(), server.URL+"/search/lost"); err == nil {
		t.Fatal("the call succeeded")
	}
	p.shows(".verdict", "The upstream asked to wait: resumes in ")
	p.shows(search+"figcaption", "1 refused")
	p.shows(search+"summary", "1 dead letter")
	p.press(search + "summary")
	p.shows(search+"[aria-label='Recent decisions']", "429")
	p.shows(search+"[aria-label='Dead letters']", "/lost")

	p.press(search + "[data-action=resume]")
	p.await("document.querySelector('#force').open")
	p.keys(kb.Enter) // the default is to keep waiting
	p.press(search + "[data-action=resume]")
	p.await("document.querySelector('#force').open") // so the pause still held
	p.press("#force .danger")
	p.await(`!document.querySelector(".problem")`)
}

func TestAsksForEachToken(t *testing.T) {
	t.Parallel()
	const token, adminToken = "token-for-looking", "token-for-changing"
	config := configuration("", upstream.Start(t, upstream.Config{})) + "token: " + token + "\nadmin_token: " + adminToken + "\n"
	p := open(t, rig.NewHost(t, config).Serve(), "status of 401", "status of 403")

	p.await("document.querySelector('#token').open")
	p.keys("wrong" + kb.Enter)
	p.shows("#token[open] [role=alert]", "token")
	p.keys(token + kb.Enter)

	p.press(search + "[data-action=pause]")
	p.keys(kb.Enter)
	p.shows("#token[open] [role=alert]", "admin token")
	p.keys(adminToken + kb.Enter)
	p.shows("h1", "search is paused")
}

func TestSaysWhatIsUnreachable(t *testing.T) {
	t.Parallel()
	store := redistest.Start(t)
	server := rig.NewHost(t, configuration(store.URL, upstream.Start(t, upstream.Config{}))).Serve()
	p := open(t, server, "status of 503", "net::ERR_")
	p.shows("h1", "No traffic")

	store.Freeze()
	p.shows("h1", "The store is unreachable")
	p.shows(".stale", "search")
	store.Thaw()
	p.shows("h1", "No traffic")

	server.Kill()
	p.shows("h1", "The server is unreachable")
}
