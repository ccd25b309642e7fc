package faults

import (
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/ratebudget/ratebudget/lua/redistest"
	"github.com/ratebudget/ratebudget/test/internal/rig"
	"github.com/ratebudget/ratebudget/test/internal/upstream"
)

// A limit on the size of files stands in for a full disk, which would need privileges.
func TestFullDiskKeepsTheLastGoodState(t *testing.T) {
	t.Parallel()
	prlimit := redistest.Need(t, "prlimit")
	api := upstream.Start(t, upstream.Config{})
	p := &pair{t: t, api: api, host: rig.NewHost(t, rig.Config("", rig.Budget{
		Name: "api", URL: api.URL, Limits: []string{"1000 requests/day"}, Settings: []string{"on_outage: refuse"},
	}))}
	wantState := func(requests int) {
		t.Helper()
		if s := gjson.Parse(p.run("status")); s.Get("requests").Int() != int64(requests) || s.Get("limit").Int() != 1000 || s.Get("tier").Str != "ok" {
			t.Fatalf("want %d of 1000 requests and no pause: %s", requests, s)
		}
	}
	for range 3 {
		p.run("record")
	}

	for _, command := range []string{"record", "wait", "pause 1h", "set-limit 5", "reset --yes"} {
		cmd := p.host.Command(strings.Fields(command)...)
		cmd.Path, cmd.Args = prlimit, append([]string{prlimit, "--fsize=64"}, cmd.Args...)
		process := redistest.Spawn(t, cmd)
		if code := process.Wait(); code != 69 || !strings.Contains(process.Output(), "file too large") {
			t.Errorf("%s: want code 69 and the cause, got %d: %s", command, code, process.Output())
		}
		wantState(3)
	}

	p.workers = p.host.Fleet(1)
	limitFiles := func(size string) {
		check(t, exec.Command(prlimit, "--pid", strconv.Itoa(p.workers[0].Pid()), "--fsize="+size+":").Run())
	}
	p.awaitService(0)
	limitFiles("64")
	p.awaitRefusal(0, "unavailable")
	wantState(3 + len(api.Log()))

	limitFiles("unlimited")
	p.awaitService(0)
	p.workers[0].Kill()
	// The call that met the full disk is sent to the store again, and may count.
	if counted, spent := int(gjson.Get(p.run("status"), "requests").Int()), 3+len(api.Log()); counted < spent || counted > spent+1 {
		t.Errorf("%d requests are counted, and %d were spent", counted, spent)
	}
}
