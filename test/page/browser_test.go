// Package page_test uses the operator's page in Chromium, against a real server.
package page_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/ratebudget/ratebudget/lua/redistest"
	"github.com/ratebudget/ratebudget/test/internal/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// A tab is the page in a browser of its own.
type tab struct {
	t   *testing.T
	ctx context.Context
}

// open loads the page. The test fails if a request leaves the server's origin,
// or the console shows an error that has none of the expected texts.
func open(t *testing.T, server *rig.Server, expected ...string) tab {
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(redistest.Need(t, "chromium")), chromedp.DisableGPU, chromedp.WindowSize(1200, 900),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	ctx, stopBrowser := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	var watchers sync.WaitGroup
	t.Cleanup(func() {
		closeTab()
		stopBrowser()
		watchers.Wait()
	})

	messages, requests := chromedp.Console(ctx), chromedp.Events(ctx, network.RequestWillBeSent)
	watchers.Go(func() {
		for m, err := range messages {
			if err != nil {
				break
			}
			bad := m.Type == chromedp.ConsoleError || m.Type == chromedp.ConsoleException
			for _, text := range expected {
				bad = bad && !strings.Contains(m.Text, text)
			}
			if bad {
				t.Errorf("console: %s", m.Text)
			}
		}
	})
	watchers.Go(func() {
		own := 0
		for r, err := range requests {
			if err != nil {
				break
			}
			if strings.HasPrefix(r.Request.URL, server.URL+"/") {
				own++
			} else {
				t.Errorf("the page asked for %s", r.Request.URL)
			}
		}
		if own == 0 {
			t.Error("no request was seen at all")
		}
	})
	p := tab{t, ctx}
	p.do(chromedp.Navigate(server.URL))
	return p
}

func (p tab) do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	if err := chromedp.Do(p.ctx, steps...); err != nil {
		p.t.Fatal(err)
	}
}

func eval[T any](p tab, expression string) T {
	p.t.Helper()
	value, err := chromedp.Run(p.ctx, chromedp.Evaluate[T](expression))
	if err != nil {
		p.t.Fatalf("%s: %v", expression, err)
	}
	return value
}

func (p tab) await(condition string) {
	p.t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !eval[bool](p, "Boolean("+condition+")"); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			p.t.Fatalf("never true: %s\nThe page says:\n%s", condition, eval[string](p, "document.body.innerText"))
		}
	}
}

// shows waits until the first element that matches a selector has a text.
func (p tab) shows(selector, text string) {
	p.t.Helper()
	p.await(fmt.Sprintf("document.querySelector(%q)?.innerText.includes(%q)", selector, text))
}

func (p tab) focused(selector string) bool {
	p.t.Helper()
	return eval[bool](p, fmt.Sprintf("document.activeElement.matches(%q)", selector))
}

func (p tab) keys(keys string) {
	p.t.Helper()
	p.do(chromedp.KeyEvent(keys))
}

// press tabs to a control and presses Enter.
func (p tab) press(selector string) {
	p.t.Helper()
	p.await(fmt.Sprintf("document.querySelector(%q)", selector))
	for tabs := 0; !p.focused(selector); tabs++ {
		if tabs == 50 {
			p.t.Fatalf("the keyboard does not reach %s", selector)
		}
		p.keys(kb.Tab)
	}
	p.keys(kb.Enter)
}
