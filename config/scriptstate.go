package config

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ratebudget/ratebudget/bucket"
)

const maxScriptState = 16 << 20

// ScriptState is what a single-host limiter script left in its state file.
type ScriptState struct {
	// Path is absolute and has no links, so it identifies the file.
	Path     string
	Provider string
	Plan     string
	// Window and EstimatedLimit are zero if the file has none.
	Window         time.Duration
	EstimatedLimit int64
	// Requests are oldest first, and may be older than Window.
	Requests        []ScriptRequest
	Consecutive429s int
	// PausedUntil is zero if there is no pause. It may be past.
	PausedUntil time.Time
}

// ScriptRequest is one request that the script counted.
type ScriptRequest struct {
	Time   time.Time
	Tokens int64
}

// ReadScriptState reads the file that RATE_LIMIT_STATE names, by default
// ./rate-limit-state.json. It gives nil if there is no such file.
func ReadScriptState() (*ScriptState, error) {
	path := wholePath(".", cmp.Or(getenv(envState), "rate-limit-state.json"))
	data, err := readAtMost(path, maxScriptState)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var state *ScriptState
	if err == nil {
		state, err = parseScriptState(data)
	}
	if err == nil {
		state.Path, err = filepath.EvalSymlinks(path)
	}
	if err != nil {
		return nil, invalid("cannot import the state file %s: %w; repair it, or move it away to go on without the use that it records", path, err)
	}
	return state, nil
}

func parseScriptState(data []byte) (*ScriptState, error) {
	var file struct {
		Provider, Plan string
		Window         *struct {
			DurationMs, EstimatedLimit count
			Requests                   []struct {
				TS     instant
				Tokens count
			}
		}
		Backoff     struct{ Consecutive429s count }
		PausedUntil instant
	}
	if err := json.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), &file); err != nil {
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			return nil, fmt.Errorf("%s cannot be a JSON %s", cmp.Or(wrong.Field, "the file"), wrong.Value)
		}
		return nil, err
	}
	if file.Window == nil {
		return nil, errors.New(`it has no "window"`)
	}
	state := &ScriptState{
		Provider:        strings.ToLower(strings.TrimSpace(file.Provider)),
		Plan:            strings.ToLower(strings.TrimSpace(file.Plan)),
		Window:          time.Duration(file.Window.DurationMs) * time.Millisecond,
		EstimatedLimit:  int64(file.Window.EstimatedLimit),
		Consecutive429s: int(min(file.Backoff.Consecutive429s, math.MaxInt32)),
		PausedUntil:     time.Time(file.PausedUntil),
	}
	for i, r := range file.Window.Requests {
		if time.Time(r.TS).IsZero() {
			return nil, fmt.Errorf(`request %d has no "ts"`, i+1)
		}
		state.Requests = append(state.Requests, ScriptRequest{time.Time(r.TS), int64(r.Tokens)})
	}
	slices.SortStableFunc(state.Requests, func(a, b ScriptRequest) int { return a.Time.Compare(b.Time) })
	return state, nil
}

// count is a whole number, which a script may have written as 200.0 or "200".
type count int64

func (c *count) UnmarshalJSON(data []byte) error {
	if string(data) == "null" {
		return nil
	}
	n, err := strconv.ParseFloat(strings.Trim(string(data), `"`), 64)
	if inRange := n >= 0 && n <= bucket.MaxAmount; err != nil || !inRange {
		return fmt.Errorf("%.40q is not a count", data)
	}
	*c = count(n)
	return nil
}

// instant is a time in epoch seconds, epoch milliseconds or ISO 8601.
type instant time.Time

func (t *instant) UnmarshalJSON(data []byte) error {
	const firstMilli = 1e11 // 1973 in milliseconds, but the year 5138 in seconds
	text := strings.Trim(string(data), `"`)
	if text == "null" || text == "false" || text == "" || text == "0" {
		return nil
	}
	if n, err := strconv.ParseFloat(text, 64); err == nil && n > 0 && n < firstMilli*1000 {
		if n < firstMilli {
			n *= 1000
		}
		*t = instant(time.UnixMilli(int64(math.Round(n))))
		return nil
	}
	text = strings.Replace(text, " ", "T", 1)
	if exact, err := time.Parse(time.RFC3339, text); err == nil {
		*t = instant(exact)
		return nil
	}
	// With no zone it may be local or UTC. The later reading never ends a pause early.
	const zoneless = "2006-01-02T15:04:05"
	utc, err := time.Parse(zoneless, text)
	if err != nil {
		return fmt.Errorf("%.40q is not a time", text)
	}
	local, _ := time.ParseInLocation(zoneless, text, time.Local)
	*t = instant(slices.MaxFunc([]time.Time{utc, local}, time.Time.Compare))
	return nil
}
