package demo

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ratebudget/ratebudget/bucket"
	"github.com/ratebudget/ratebudget/cmd/ratebudget/internal/server"
	"github.com/ratebudget/ratebudget/config"
	"github.com/ratebudget/ratebudget/coordinator"
)

// A scene is a budget, and the jobs that every worker runs on it.
type scene struct {
	spec coordinator.Spec
	jobs []job
}

// A job is a loop of calls, a mean time apart.
type job struct {
	workflow, model string
	think           time.Duration
}

// scenes has one budget that is throttled now and then, one that runs out, and one with room to spare.
func scenes() []scene {
	return []scene{
		{coordinator.Spec{
			Name: "llm", Preset: "openai", Limits: bucket.MustParse("600 requests/min", "4M tokens/h"),
			Workflows: []coordinator.Workflow{{Name: "support-chat", Priority: coordinator.Interactive}, {Name: "nightly-evals", Priority: coordinator.Background}},
		}, []job{{"nightly-evals", "large", 700 * time.Millisecond}, {"code-review", "large", 3 * time.Second}, {"support-chat", "small", 2 * time.Second}}},
		{coordinator.Spec{Name: "search", Limits: bucket.MustParse("600 requests/5min")},
			[]job{{"research", "", 2500 * time.Millisecond}, {"support-chat", "", 7 * time.Second}}},
		{coordinator.Spec{Name: "code-host", Limits: bucket.MustParse("6000 requests/h", "20 concurrent")},
			[]job{{"code-review", "", 3 * time.Second}}},
	}
}

// keep serves the page, with traffic to watch on it, until ctx ends.
func keep(ctx context.Context, cfg *config.Config, ready func(url string)) (err error) {
	address, stop, err := listen(&moodyAPI{})
	if err != nil {
		return err
	}
	defer stop() //nolint:errcheck // every call has ended by then
	upstream, err := url.Parse(address)
	if err != nil {
		return err
	}
	f, err := openFleet(cfg)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.close()) }()

	ctx, cancel := context.WithCancel(ctx)
	var jobs sync.WaitGroup
	defer jobs.Wait()
	defer cancel()
	for _, s := range scenes() {
		cfg.Budgets = append(cfg.Budgets, config.Budget{Spec: s.spec, URL: upstream})
		transports, err := f.declare(ctx, s.spec)
		if err != nil {
			return err
		}
		for _, transport := range transports {
			for _, j := range s.jobs {
				jobs.Go(func() { j.run(ctx, transport, address) })
			}
		}
	}
	c, closeStore, err := cfg.Open(coordinator.WithName("proxy"))
	if err != nil {
		return err
	}
	return errors.Join(server.Run(ctx, server.Options{Config: cfg, Coordinator: c, Ready: ready}), closeStore())
}

const chatPath = "/v1/chat/completions"

func (j job) run(ctx context.Context, transport http.RoundTripper, address string) {
	body := ""
	if j.model != "" {
		address += chatPath
		body = fmt.Sprintf(`{"model":%q,"max_tokens":200,"messages":[{"role":"user","content":"Hello"}]}`, j.model)
	}
	for sleep(ctx, rand.N(2*j.think)) {
		r, _ := http.NewRequestWithContext(ctx, http.MethodPost, address, strings.NewReader(body)) // the address has been parsed
		r.Header.Set("Content-Type", "application/json")
		r.Header.Set("Ratebudget-Workflow", j.workflow)
		send(transport, r)
	}
}

// A moodyAPI answers as a model would, and about once a minute tells its callers to wait.
type moodyAPI struct{ chats atomic.Int64 }

func (a *moodyAPI) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == chatPath && a.chats.Add(1)%400 == 150 {
		w.Header().Set("Retry-After", "15")
		w.WriteHeader(http.StatusTooManyRequests)
		return
	}
	sleep(r.Context(), latency+rand.N(2*latency))
	output := rand.N(200)
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{"usage":{"prompt_tokens":50,"completion_tokens":%d,"total_tokens":%d}}`, output, 50+output)
}
