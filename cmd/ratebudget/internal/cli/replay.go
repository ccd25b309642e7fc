package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/ratebudget/ratebudget/coordinator"
)

// errOutput stops a replay: later answers would be paid for and lost too.
var errOutput = errors.New("cannot write the answer")

type replayOptions struct {
	all          bool
	headers      []string
	ids, command []string
}

func newDeadReplay(a *app) *cobra.Command {
	var o replayOptions
	cmd := &cobra.Command{
		Use:   "replay {ID... | --all} [-- COMMAND [ARGUMENT...]]",
		Short: "Send dead letters again, through the budget",
		Long: `Send dead letters again, oldest first, and write out each answer. A letter is removed only
after a success, so it may be sent twice, but never by two replayers at once.

A request goes to the URL in this host's configuration. No credential was stored: give
it with -H. A payload goes to the standard input of COMMAND, which finds
RATEBUDGET_LETTER_ID and RATEBUDGET_IDEMPOTENCY_KEY in its environment and succeeds by
exiting 0. --all takes the payloads if there is a command, and the requests if not.

As JSON, each answer is one line, and the last line is the total. If a letter stays
because it failed again, the exit code is 75.`,
		Example: `  ratebudget dead replay -b openai --all -H @<(echo "Authorization: Bearer $OPENAI_API_KEY")
  ratebudget dead replay -b jobs --all -- ./handle-task.sh`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if o.ids = args; cmd.ArgsLenAtDash() >= 0 {
				o.ids, o.command = args[:cmd.ArgsLenAtDash()], args[cmd.ArgsLenAtDash():]
			}
			return replay(cmd.Context(), a, o)
		},
	}
	cmd.Flags().BoolVar(&o.all, "all", false, "replay every letter")
	cmd.Flags().StringArrayVarP(&o.headers, "header", "H", nil, "a `header` to add, as 'Name: value'; @FILE has one on each line, and keeps them out of ps")
	return cmd
}

func replay(ctx context.Context, a *app, o replayOptions) error {
	credential, err := readHeaders(o.headers)
	if err != nil {
		return err
	}
	payloads := len(o.command) > 0
	if payloads {
		if _, err := exec.LookPath(o.command[0]); err != nil {
			return err
		}
	}
	t, ids, err := a.pick(ctx, o.ids, o.all, func(l coordinator.Letter) bool { return payloads == (l.Request == nil) })
	if err != nil {
		return err
	}
	r := replayer{app: a, upstream: a.upstream(t), credential: credential, command: o.command}
	if !payloads && r.upstream == nil && len(ids) > 0 {
		return fmt.Errorf("give %s a url in this host's configuration to replay requests, or add -- COMMAND to replay payloads", t.name)
	}
	if r.budget, err = a.declare(ctx, t); err != nil {
		return err
	}
	send := r.request
	if payloads {
		send = r.payload
	}
	sending, stop := interruptible(ctx)
	defer stop()
	replayed, failed := a.eachLetter(sending, ids, o.all, send)
	left, err := a.queueOf(ctx, r.budget)
	if err != nil {
		return cmp.Or(failed, err)
	}
	return cmp.Or(a.printLine(struct {
		queue
		Replayed int `json:"replayed"`
	}{left, replayed}, func(s *screen) { left.draw(s, "Replayed", replayed) }), failed)
}

// upstream never comes from the store, whose writers must not redirect a key.
func (a *app) upstream(t target) *url.URL {
	for _, b := range a.config.Served() {
		if b.Name == t.name {
			return b.URL
		}
	}
	return nil
}

// readHeaders quotes nothing in its errors but a file's name.
func readHeaders(args []string) (http.Header, error) {
	header := http.Header{}
	for _, text := range args {
		if file, ok := strings.CutPrefix(text, "@"); ok {
			data, err := os.ReadFile(file)
			if err != nil {
				return nil, fmt.Errorf("-H: %w", err)
			}
			text = strings.TrimPrefix(string(data), "\ufeff")
		}
		for line := range strings.Lines(text) {
			name, value, found := strings.Cut(strings.TrimSpace(line), ":")
			if name = strings.TrimSpace(name); found && name != "" && !strings.ContainsAny(name, " =\"") {
				header.Add(name, strings.TrimSpace(value))
			} else if found || name != "" {
				return nil, errors.New("-H: write each header as 'Name: value'")
			}
		}
	}
	return header, nil
}

type replayer struct {
	app        *app
	budget     *coordinator.Budget
	upstream   *url.URL
	credential http.Header
	command    []string
}

func (r replayer) request(ctx context.Context, id string) error {
	return r.budget.ReplayRequest(ctx, id, r.upstream, r.credential, nil, func(resp *http.Response) error {
		body, err := io.ReadAll(resp.Body)
		if err != nil {
			return fmt.Errorf("reading the response: %w", err)
		}
		if resp.StatusCode >= http.StatusMultipleChoices {
			body = r.redact(body)
		}
		return r.write(id, resp.StatusCode, body)
	})
}

// redact removes the credential from a refusal that quotes it.
func (r replayer) redact(body []byte) []byte {
	const shortest = 8 // "Bearer" is no secret
	for _, values := range r.credential {
		for word := range strings.FieldsSeq(strings.Join(values, " ")) {
			if len(word) >= shortest {
				body = bytes.ReplaceAll(body, []byte(word), []byte("[redacted]"))
			}
		}
	}
	return body
}

func (r replayer) payload(ctx context.Context, id string) error {
	return r.budget.Replay(ctx, id, func(ctx context.Context, _ *coordinator.Permit, l coordinator.Letter) error {
		child := exec.CommandContext(ctx, r.command[0], r.command[1:]...)
		child.Env = append(os.Environ(), "RATEBUDGET_LETTER_ID="+l.ID, "RATEBUDGET_IDEMPOTENCY_KEY="+l.IdempotencyKey)
		child.Stdin, child.Stderr = bytes.NewReader(l.Payload), r.app.errs.Writer
		child.Cancel = func() error { return child.Process.Signal(syscall.SIGTERM) }
		child.WaitDelay = 2 * time.Second // within what is left of a claim that cannot be renewed
		output, err := child.Output()
		if errors.Is(err, exec.ErrWaitDelay) { // it succeeded, and left something running
			err = nil
		}
		return cmp.Or(r.write(id, 0, output), err)
	})
}

// write runs before the letter is removed, so that no answer is lost.
func (r replayer) write(id string, status int, body []byte) error {
	answer := struct {
		ID     string `json:"id"`
		Status int    `json:"status,omitempty"`
		Text   string `json:"body,omitempty"`
		Binary []byte `json:"body_base64,omitempty"`
	}{ID: id, Status: status, Binary: body}
	if utf8.Valid(body) {
		answer.Text, answer.Binary = string(body), nil
	}
	err := r.app.printLine(answer, func(s *screen) {
		s.line(bold.of(id), dim.of(http.StatusText(status)))
		drawBody(s, body)
	})
	if err != nil {
		return fmt.Errorf("%w: %w", errOutput, err)
	}
	return nil
}
