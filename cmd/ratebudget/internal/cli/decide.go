package cli

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/spf13/cobra"

	"github.com/ratebudget/ratebudget/decision"
)

type decideOptions struct {
	callFlags
	now, deadline string
	attempt       int
}

func newDecide(a *app) *cobra.Command {
	var o decideOptions
	cmd := &cobra.Command{
		Use:   "decide",
		Short: "Say what a response means: PROCEED, WAIT or ESCALATE",
		Long: `Read a response from standard input and say what it means. The input is the output of
curl -i, or a JSON object with status, headers and body. Bare header lines, or a JSON
object of headers, stand for a 429.

It needs no store, tells nobody, and exits 0 with any decision.`,
		Example: `  echo 'Retry-After: 5' | ratebudget decide
  curl -si https://api.example.com/items | ratebudget decide --attempt 3 --deadline 20s`,
		Args: takes(0, 0),
		RunE: func(*cobra.Command, []string) error { return decide(a, o) },
	}
	o.addMaxWait(cmd, "escalate rather than wait longer than this `time` (default 60s)")
	cmd.Flags().StringVar(&o.now, "now", "", "the `time` of the response, in RFC 3339 (default: now)")
	cmd.Flags().StringVar(&o.deadline, "deadline", "", "when the call must be over: a `time` in RFC 3339, or a duration from --now")
	cmd.Flags().IntVar(&o.attempt, "attempt", 1, "which attempt got the response, from 1")
	return cmd
}

func (o decideOptions) call() (call decision.Call, err error) {
	call = decision.Call{Now: time.Now(), Attempt: o.attempt, Random: rand.Float64()}
	if o.attempt < 1 {
		return call, errors.New("--attempt: the first attempt is 1")
	}
	if o.now != "" {
		if call.Now, err = time.Parse(time.RFC3339, o.now); err != nil {
			return call, fmt.Errorf("--now: write a time such as 2027-01-01T12:00:00Z, not %.40q", o.now)
		}
	}
	if o.deadline != "" {
		if call.Deadline, err = parseMoment(o.deadline, call.Now.Add); err != nil {
			return call, fmt.Errorf("--deadline: %w", err)
		}
	}
	return call, nil
}

func decide(a *app, o decideOptions) error {
	if _, err := o.call(); err != nil {
		return err
	}
	response := a.readResponse()
	call, _ := o.call() // again, since the response may have been a long time coming
	d := decision.Decide(response, decision.Policy{MaxWait: o.maxWait}, call)
	return a.print(d, func(s *screen) { drawDecision(s, d) })
}

func (a *app) readResponse() decision.Response {
	if isTerminal(a.stdin) {
		a.errs.lines("Paste a response or its headers, then press Ctrl-D.")
	}
	response, err := decision.Read(a.stdin)
	if err != nil {
		a.warnf("%v; taking it as a 429 that names no time", err)
	}
	return response
}

func drawDecision(s *screen, d decision.Decision) {
	switch d.Action {
	case decision.Proceed:
		s.line(green.of(string(d.Action)))
	case decision.Wait:
		s.line(yellow.of(string(d.Action)), plain.f("%s, until %s", span(d.Delay), clock(d.RetryAt)), dim.f("(scope: %s)", d.Scope))
	default:
		s.line(red.of(string(d.Action)), dim.f("(scope: %s)", d.Scope))
	}
	s.lines(d.Reason)
}
