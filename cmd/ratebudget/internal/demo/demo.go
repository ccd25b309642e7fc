// Package demo runs one small fleet against a strict local upstream, without
// ratebudget and then with it, and reports the measured difference.
package demo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"

	"github.com/ratebudget/ratebudget/bucket"
	"github.com/ratebudget/ratebudget/config"
	"github.com/ratebudget/ratebudget/coordinator"
)

const (
	workers     = 4
	callersEach = 12
	perSecond   = 30 // what the upstream allows
)

// Options say how the demo reports, and whether it goes on afterwards.
type Options struct {
	Out io.Writer
	// Terminal says that Out can redraw a line of progress.
	Terminal bool
	// Progress gets what people read when Out gets JSON.
	Progress io.Writer
	// JSON prints the result as one object. Keep adds a second, with the page's URL.
	JSON bool
	// Keep goes on with live traffic and the operator's page until the context ends.
	Keep bool
	// Listen is the page's address. Default: a free loopback port.
	Listen string
}

// Run takes about 15 s. It keeps its store in a temporary folder, and reads no configuration.
func Run(ctx context.Context, o Options) error {
	return run(ctx, o, 6)
}

// run lets the callers start calls for that many seconds in each round.
func run(ctx context.Context, o Options, seconds int) error {
	dir, err := os.MkdirTemp("", "ratebudget-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	kept := &config.Config{State: filepath.Join(dir, "kept"), Listen: cmp.Or(o.Listen, "127.0.0.1:0")}
	if o.Keep && kept.CheckListen() != nil {
		return fmt.Errorf("%w: the demo has no token, so it listens on loopback only, not on %q", config.ErrInvalid, o.Listen)
	}

	show := display{o}
	show.intro(seconds)
	r := result{Workers: workers, Callers: workers * callersEach, PerSecond: perSecond, Seconds: seconds}
	alone := func(int) http.RoundTripper { return retrier{loopback} }
	if r.Without, err = measure(ctx, seconds, alone, show.progress("without ratebudget")); err != nil {
		return err
	}
	if r.With, err = measureShared(ctx, seconds, filepath.Join(dir, "measured"), show.progress("with ratebudget")); err != nil {
		return err
	}
	if err := show.result(r); err != nil || !o.Keep {
		return err
	}
	return keep(ctx, kept, show.page)
}

// measureShared is the round in which the workers share one budget.
func measureShared(ctx context.Context, seconds int, dir string, progress progressFunc) (_ round, err error) {
	f, err := openFleet(&config.Config{State: dir})
	if err != nil {
		return round{}, err
	}
	defer func() { err = errors.Join(err, f.close()) }()
	spec := coordinator.Spec{Name: "demo", Limits: bucket.MustParse(fmt.Sprintf("%d requests/s", perSecond))}
	transports, err := f.declare(ctx, spec)
	if err != nil {
		return round{}, err
	}
	return measure(ctx, seconds, func(worker int) http.RoundTripper { return transports[worker] }, progress)
}
