package server

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/ratebudget/ratebudget/bucket"
	"github.com/ratebudget/ratebudget/coordinator"
)

const maxAPIBody = 1 << 20

// nothing is the body of a call that takes or gives none: {}.
type nothing struct{}

// answer makes an operation's handler: JSON in, JSON out.
func answer[In, Out any](operation func(*http.Request, In) (Out, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var in In
		if err := decode(w, r, &in); err != nil {
			fail(w, err)
			return
		}
		out, err := operation(r, in)
		if err != nil {
			fail(w, err)
			return
		}
		writeJSON(w, http.StatusOK, out)
	})
}

// onBudget is answer for an operation on the budget that the path names.
func onBudget[In, Out any](s *server, operation func(*http.Request, *coordinator.Budget, In) (Out, error)) http.Handler {
	return answer(func(r *http.Request, in In) (out Out, err error) {
		b, err := s.coord.Lookup(r.Context(), r.PathValue("name"))
		if err != nil {
			return out, err
		}
		return operation(r, b, in)
	})
}

// decode reads the body to its end, from when net/http watches for the client to leave. An empty one is {}.
func decode[T any](w http.ResponseWriter, r *http.Request, into *T) error {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxAPIBody))
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return problemf(http.StatusRequestEntityTooLarge, "body_too_large", "the body may be at most %d MiB", maxAPIBody>>20)
	}
	if err != nil {
		return invalidf("the body was cut short")
	}
	if body = bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\ufeff"))); len(body) == 0 {
		return nil
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil {
		return malformed(err)
	}
	if decoder.InputOffset() < int64(len(body)) {
		return invalidf("the body goes on after its JSON object")
	}
	return nil
}

// malformed words a decoder's error without Go's names for types.
func malformed(err error) error {
	wrong, mistyped := errors.AsType[*json.UnmarshalTypeError](err)
	_, syntax := errors.AsType[*json.SyntaxError](err)
	switch {
	case syntax, errors.Is(err, io.ErrUnexpectedEOF):
		return invalidf("the body is not JSON: %v", err)
	case mistyped && wrong.Field == "":
		return invalidf("the body must be a JSON object")
	case mistyped:
		field := wrong.Field[strings.LastIndexByte(wrong.Field, '.')+1:]
		return invalidf("%s: expected %s, not %.40s", field, jsonKind(wrong.Type), wrong.Value)
	}
	return invalidf("%.300s", strings.TrimPrefix(err.Error(), "json: "))
}

func jsonKind(t reflect.Type) string {
	switch kind := t.Kind(); {
	case kind == reflect.String, t == reflect.TypeFor[bucket.Limit]():
		return "a string"
	case kind == reflect.Bool:
		return "true or false"
	case kind == reflect.Int, kind == reflect.Int64:
		return "a whole number"
	case kind == reflect.Float64:
		return "a number"
	case kind == reflect.Slice:
		return "an array"
	}
	return "an object"
}

// text is a JSON string, or the JSON text of any other value.
type text string

func (t *text) UnmarshalJSON(data []byte) error {
	if data[0] == '"' || data[0] == 'n' { // null leaves it unset
		return json.Unmarshal(data, (*string)(t))
	}
	*t = text(data)
	return nil
}

// duration reads "30s", or a number of seconds. Unset, it is zero, which the
// coordinator takes for its default; so a zero that was written is refused.
func (t text) duration(field string) (time.Duration, error) {
	if t == "" {
		return 0, nil
	}
	written := string(t)
	if seconds, err := strconv.ParseFloat(written, 64); err == nil {
		if seconds <= 0 {
			return 0, notPositive(field)
		}
		written = strconv.FormatFloat(max(seconds, 0.001), 'f', 3, 64) + "s"
	}
	d, err := bucket.ParseDuration(written)
	switch {
	case err != nil:
		return 0, invalidf("%s: %v", field, err)
	case d == 0:
		return 0, notPositive(field)
	}
	return d, nil
}

func notPositive(field string) error {
	return invalidf("%s: it must be above zero; leave it out for the default", field)
}
