package speed

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/ratebudget/ratebudget/coordinator"
	"github.com/ratebudget/ratebudget/lua/redistest"
	"github.com/ratebudget/ratebudget/test/internal/rig"
)

// BenchmarkMemory is the resident size of serve, with a new process for each row.
func BenchmarkMemory(b *testing.B) {
	if runtime.GOOS != "linux" {
		b.Skip("it reads /proc")
	}
	b.Run("busy", func(b *testing.B) { peak(b, chat(1000, 200), connections) })
	for _, mb := range []int{10, 100} {
		b.Run(fmt.Sprintf("response=%dMB", mb), func(b *testing.B) { peak(b, chat(50, mb*1e6), 1) })
	}
	for _, mb := range []int{10, 100} {
		b.Run(fmt.Sprintf("upload=%dMB", mb), func(b *testing.B) { peak(b, chat(mb*1e6, 50), 1) })
	}
	for _, n := range []int{400, 4000} {
		b.Run(fmt.Sprint("waiting=", n), func(b *testing.B) { waiting(b, n) })
	}
}

// peak reports the most that serve holds while callers repeat an exchange.
func peak(b *testing.B, x exchange, callers int) {
	server := serve(b, redistest.Start(b).URL, "openai", x.upstream(b))
	report(b, residentKB(b, server, "VmRSS")/1000, "MB-idle")
	drive(b, callers, watch/2, contestant{"ratebudget", x.through(b, server.URL+"/api", callers)})
	report(b, residentKB(b, server, "VmHWM")/1000, "MB-peak")
}

// waiting holds small requests behind a pause, and then lets them all through.
func waiting(b *testing.B, n int) {
	x, store := chat(50, 50), redistest.Start(b)
	server := serve(b, store.URL, "openai", x.upstream(b))
	check(b, x.through(b, server.URL+"/api", 1)(0, 0))
	budget := instance(b, store.Addr).Budget("api")
	_, err := budget.Pause(b.Context(), 45*time.Second)
	check(b, err)

	before := residentKB(b, server, "VmRSS")
	send, answers := x.through(b, server.URL+"/api", n), make(chan error, n)
	for caller := range n {
		go func() { answers <- send(caller, 0) }()
	}
	rig.Eventually(b, "every request to be in line", func() bool {
		status, err := budget.Status(b.Context(), coordinator.Query{})
		check(b, err)
		return status.Waiting == n
	})
	report(b, (residentKB(b, server, "VmRSS")-before)/float64(n), "KB/request")

	_, err = budget.Resume(b.Context(), false)
	check(b, err)
	for range n {
		check(b, <-answers)
	}
}

func residentKB(b *testing.B, server *rig.Server, field string) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", server.Pid()))
	check(b, err)
	_, rest, _ := strings.Cut(string(status), field+":")
	var kibibytes float64
	_, err = fmt.Sscan(rest, &kibibytes)
	check(b, err)
	return kibibytes * 1.024
}
