package config

import (
	"errors"
	"fmt"
	"math"
	"net/url"
	"reflect"
	"strconv"
	"strings"
	"time"

	"go.uber.org/zap/zapcore"

	"github.com/ratebudget/ratebudget/bucket"
	"github.com/ratebudget/ratebudget/coordinator"
)

// A zero in a Spec means the default, so one in the file would be silently ignored.
var errZero = errors.New("it must be above zero; leave it out for the default")

// convert is viper's decode hook. Every value arrives as the text that was
// written, and its setting's type says how to read it.
func convert(_, to reflect.Type, value any) (any, error) {
	text, ok := value.(string)
	if !ok {
		return value, nil
	}
	text = strings.TrimSpace(text)
	switch reflect.Zero(to).Interface().(type) {
	case *Redis:
		return parseRedis(text)
	case *url.URL:
		return parseUpstream(text)
	case bucket.Limit:
		return bucket.ParseLimit(text)
	case time.Duration:
		return parseDuration(text)
	case *float64: // headroom is the only one
		return ParseHeadroom(text)
	case float64:
		return parsePositive(text)
	case int, int64:
		return parseCount(text)
	case bool:
		return parseBool(text)
	case zapcore.Level:
		return parseLevel(text)
	case coordinator.Priority, coordinator.OutagePolicy:
		return strings.ToLower(text), nil
	case []string:
		return splitList(text, ", \n"), nil
	}
	return text, nil
}

// isValue reports whether a struct is written as one value, not as settings.
func isValue(t reflect.Type) bool { return t == reflect.TypeFor[bucket.Limit]() }

func splitList(text, separators string) []string {
	var items []string
	for item := range strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune(separators, r) }) {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

// parseUpstream never quotes the URL, which may hold a key.
func parseUpstream(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	switch {
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		return nil, errors.New("write a full URL, such as https://api.example.com")
	case u.User != nil || strings.ContainsAny(text, "?#"):
		return nil, errors.New("remove the user, password, query or fragment: callers send their own credentials")
	case u.Port() != "" && !validPort(u.Port()):
		return nil, errors.New("the port must be at most 65535")
	}
	u.Path, u.RawPath = strings.TrimRight(u.Path, "/"), strings.TrimRight(u.RawPath, "/")
	return u, nil
}

func parseDuration(text string) (time.Duration, error) {
	d, err := bucket.ParseDuration(text)
	if text == "0" || err == nil && d == 0 {
		return 0, errors.New("it must be above zero; write 1ms for no waiting, or leave it out for the default")
	}
	return d, err
}

// ParseHeadroom reads "5%" as the fraction 0.05. A bare number other than 0 is
// refused, since it could mean either.
func ParseHeadroom(text string) (float64, error) {
	number, marked := strings.CutSuffix(text, "%")
	percent, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if inRange := percent >= 0 && percent < 100; err != nil || !inRange || !marked && percent != 0 {
		return 0, fmt.Errorf("write a percentage below 100 with its sign, such as 5%%, not %.40q", text)
	}
	return percent / 100, nil
}

func parsePositive(text string) (float64, error) {
	n, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsNaN(n) || math.IsInf(n, 0) || n <= 0 {
		return 0, fmt.Errorf("write a number above zero, such as 2 or 0.5, not %.40q", text)
	}
	return n, nil
}

func parseCount(text string) (int64, error) {
	n, err := bucket.ParseAmount(text)
	if err == nil && n == 0 {
		return 0, errZero
	}
	return n, err
}

func parseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, fmt.Errorf("write true or false, not %.40q", text)
}

func parseLevel(text string) (zapcore.Level, error) {
	level, err := zapcore.ParseLevel(text)
	if err != nil || level > zapcore.ErrorLevel {
		return 0, fmt.Errorf("write debug, info, warn or error, not %.40q", text)
	}
	return level, nil
}
