package coordinator

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ratebudget/ratebudget/bucket"
)

const labelPrefix = "Ratebudget-"

// labelOf returns one of our headers' names in lower case, and "" for any other.
func labelOf(name string) string {
	if len(name) < len(labelPrefix) || !strings.EqualFold(name[:len(labelPrefix)], labelPrefix) {
		return ""
	}
	return strings.ToLower(name)
}

// readLabels takes in the request's Ratebudget-* headers, and reports whether it has any.
func (x *trip) readLabels() (found bool, err error) {
	for name, values := range x.header {
		label := labelOf(name)
		if label == "" {
			continue
		}
		found = true
		if err := x.readLabel(label, values); err != nil {
			return true, fault{ErrInvalid, fmt.Errorf("header %s: %w", name, err)}
		}
	}
	return found, nil
}

func (x *trip) readLabel(label string, values []string) (err error) {
	values = slices.Compact(slices.Clone(values))
	text := strings.TrimSpace(strings.Join(values, ","))
	if text == "" {
		return nil
	}
	switch r := &x.labels; label {
	case "ratebudget-cost":
		r.Cost, err = bucket.ParseCost(text)
		return err
	case "ratebudget-workflow":
		r.Workflow = text
	case "ratebudget-tool":
		r.Tool = text
	case "ratebudget-priority":
		r.Priority = Priority(strings.ToLower(text))
		err = r.Priority.check()
	case "ratebudget-max-wait":
		r.MaxWait, err = parseMaxWait(text)
		x.try = r.MaxWait == 0
	default:
		return nil
	}
	if len(values) > 1 {
		return errors.New("it is given twice, with different values")
	}
	return err
}

func parseMaxWait(text string) (time.Duration, error) {
	seconds, err := strconv.ParseFloat(text, 64)
	if err != nil {
		d, err := time.ParseDuration(text)
		if err != nil {
			d, err = bucket.ParseDuration(text)
		}
		if seconds = d.Seconds(); err != nil {
			seconds = -1
		}
	}
	if !(seconds >= 0 && seconds <= longest.Seconds()) {
		return 0, fmt.Errorf("%.32q is not a wait: give seconds, or a duration such as 90s", text)
	}
	return time.Duration(seconds * float64(time.Second)), nil
}
