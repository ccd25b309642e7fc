package cli

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/ratebudget/ratebudget/cmd/ratebudget/internal/server"
	"github.com/ratebudget/ratebudget/config"
	"github.com/ratebudget/ratebudget/coordinator"
)

func newServe(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the proxy, the JSON API and the operator's page",
		Long: `Declare the file's budgets and proxy calls through them, at /NAME/ on the listen address.
With no file it offers openai, anthropic and github, and learns their limits.

SIGINT or SIGTERM drains it: calls in flight finish, and waiters are told to retry.
The log goes to standard error, as JSON unless that is a terminal.`,
		Example: `  ratebudget serve
  ratebudget serve --config fleet.yaml --redis redis://localhost:6379/0`,
		Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error { return serve(cmd.Context(), a) },
	}
	cmd.Flags().StringVar(&a.options.Listen, "listen", "", "the `address` to listen on (default "+config.DefaultListen+")")
	return cmd
}

func serve(ctx context.Context, a *app) error {
	if err := a.load(); err != nil {
		return err
	}
	// A server's heap should follow its waiters closely, yet not be collected all the
	// time while it is small. The ballast is never touched, so it takes no memory.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(100)
	}
	defer runtime.KeepAlive(make([]byte, 12<<20))
	log := newLogger(a.errs, a.json, a.config.LogLevel)
	if err := a.openAs(coordinator.WithLogger(log)); err != nil {
		return err
	}
	ctx, stop := interruptible(ctx)
	defer stop()
	return server.Run(ctx, server.Options{Config: a.config, Coordinator: a.fleet, Log: log, Ready: func(url string) {
		if a.wantsJSON() {
			log.Info("listening", zap.String("url", url), zap.String("store", a.config.Store()))
		} else {
			drawWelcome(a.out, a.config, url)
		}
	}})
}

// newLogger samples nothing, since each decision is on record.
func newLogger(s *screen, json bool, level zapcore.Level) *zap.Logger {
	format := zap.NewProductionEncoderConfig()
	format.EncodeTime, format.EncodeDuration = zapcore.RFC3339NanoTimeEncoder, zapcore.StringDurationEncoder
	encoder, sink := zapcore.NewJSONEncoder(format), zapcore.AddSync(s)
	if s.terminal {
		sink = zapcore.AddSync(cleaned{s})
	}
	if s.terminal && !json {
		format.EncodeTime, format.ConsoleSeparator = zapcore.TimeEncoderOfLayout(time.TimeOnly), " "
		encoder = zapcore.NewConsoleEncoder(format)
	}
	return zap.New(zapcore.NewCore(encoder, zapcore.Lock(sink), level))
}

// cleaned writes whole lines to a screen.
type cleaned struct{ screen *screen }

func (c cleaned) Write(p []byte) (int, error) {
	c.screen.lines(string(p))
	return len(p), nil
}

func drawWelcome(s *screen, c *config.Config, url string) {
	s.line(bold.of("ratebudget"), plain.of("is serving at"), green.of(url), dim.of("on "+c.Store()))
	var rows [][]cell
	for _, b := range c.Served() {
		if b.URL != nil {
			rows = append(rows, []cell{bold.of(b.Name), plain.of(b.URL.Host), plain.of(baseURL(b, url))})
		}
	}
	if len(rows) > 0 {
		s.line()
		s.table("BUDGET,UPSTREAM,POINT CLIENTS AT", rows)
	}
	s.line()
	if c.Token != "" {
		s.lines("Clients send the token in the Ratebudget-Token header.")
	}
	s.lines("The operator's page is at " + url + "/. Ctrl-C stops.")
}

// baseURL is written as the setting of a provider's SDKs, where they have one.
func baseURL(b config.Budget, server string) string {
	base := server + "/" + b.Name
	switch b.URL.String() {
	case coordinator.PresetURL("openai"):
		return "OPENAI_BASE_URL=" + base + "/v1"
	case coordinator.PresetURL("anthropic"):
		return "ANTHROPIC_BASE_URL=" + base
	}
	return base
}
