// Package config turns the configuration file, the environment and flags into
// checked values, and opens a coordinator on the store that they name.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"

	"github.com/go-viper/mapstructure/v2"
	"github.com/spf13/viper"
	"go.uber.org/zap/zapcore"

	"github.com/ratebudget/ratebudget/coordinator"
)

// DefaultListen is where serve listens unless told otherwise.
const DefaultListen = "127.0.0.1:8429"

// ErrInvalid matches, with errors.Is, every error that a change of configuration would cure.
var ErrInvalid = errors.New("invalid configuration")

type invalidError struct{ error }

func (e invalidError) Unwrap() error      { return e.error }
func (invalidError) Is(target error) bool { return target == ErrInvalid }

func invalid(format string, args ...any) error {
	return invalidError{fmt.Errorf(format, args...)}
}

// Options are the values of flags. They win over the environment and the file.
type Options struct {
	File   string
	Redis  string
	Listen string
}

// Config is a checked configuration. Its json tags are the names of the settings.
type Config struct {
	// File is the file that was read, or "" if there is none.
	File string `json:"-"`
	// Redis is the shared store, or nil for the embedded one.
	Redis *Redis `json:"redis"`
	// State is the embedded store's folder.
	State string `json:"state"`
	// Listen is the address of serve.
	Listen string `json:"listen"`
	// Token is what clients of serve must send, if it is set.
	Token string `json:"token"`
	// AdminToken is what admin calls must send, if it is set.
	AdminToken string `json:"admin_token"`
	// TLS makes serve speak HTTPS.
	TLS TLS `json:"tls"`
	// AllowedHosts are further Host names that serve answers to.
	AllowedHosts []string `json:"allowed_hosts"`
	// LogLevel is the least severe level that is logged. Default: info.
	LogLevel zapcore.Level `json:"log_level"`
	// Budgets are the file's budgets, in its order.
	Budgets []Budget `json:"budgets"`
}

// TLS names the PEM files of a certificate and its key: both or neither.
type TLS struct {
	Cert string `json:"cert"`
	Key  string `json:"key"`
}

// Budget is a budget's shared spec, and the settings that stay on this host.
type Budget struct {
	coordinator.Spec
	// URL is the upstream: the configured one, else the preset's, else nil.
	URL *url.URL `json:"url"`
	// Listen, if set, is an address that proxies to this upstream with no path prefix.
	Listen string `json:"listen"`
}

// fromEnvironment lists the settings that a RATEBUDGET_* variable overrides.
var fromEnvironment = []string{
	"redis", "state", "listen", "token", "admin_token", "tls.cert", "tls.key", "allowed_hosts", "log_level",
}

func variable(setting string) string {
	return "RATEBUDGET_" + strings.ToUpper(strings.ReplaceAll(setting, ".", "_"))
}

// Load reads and checks the configuration. The file is Options.File, else
// RATEBUDGET_CONFIG, else ratebudget/ratebudget.yaml in the user's configuration
// folder if it exists. Errors match ErrInvalid and hold no credential.
func Load(opts Options) (*Config, error) {
	src, settings, err := readFile(cmp.Or(opts.File, os.Getenv(variable("config"))))
	if err != nil {
		return nil, err
	}
	v := viper.New()
	v.SetDefault("listen", DefaultListen)
	if err := v.MergeConfigMap(settings); err != nil {
		return nil, invalid("%s: %w", src.file, err)
	}
	for _, setting := range fromEnvironment {
		if name := variable(setting); os.Getenv(name) != "" {
			v.MustBindEnv(setting, name)
			src.overridden[setting] = name
		}
	}
	for setting, value := range map[string]string{"redis": opts.Redis, "listen": opts.Listen} {
		if value != "" {
			v.Set(setting, value)
			src.overridden[setting] = "--" + setting
		}
	}

	c := &Config{File: src.file}
	err = v.Unmarshal(c, viper.DecodeHook(convert), func(d *mapstructure.DecoderConfig) {
		d.TagName, d.Squash, d.WeaklyTypedInput = "json", true, false
	})
	if wrong, ok := errors.AsType[*mapstructure.DecodeError](err); ok {
		return nil, src.fault(wrong.Name(), wrong.Unwrap())
	}
	if err != nil {
		return nil, invalid("%s: %w", src.file, err)
	}
	if err := c.finish(src); err != nil {
		return nil, err
	}
	return c, nil
}

// Served gives the budgets that serve offers: the file's or, with no file,
// openai, anthropic and github, which have no limits and so learn them.
func (c *Config) Served() []Budget {
	if c.File != "" || len(c.Budgets) > 0 {
		return c.Budgets
	}
	var budgets []Budget
	for _, name := range []string{"openai", "anthropic", "github"} {
		budgets = append(budgets, Budget{Spec: coordinator.Spec{Name: name}, URL: presetURL(name)})
	}
	return budgets
}

// presetURL is nil for a preset that has no URL, and for a name that is no preset's.
func presetURL(preset string) *url.URL {
	u, _ := parseUpstream(coordinator.PresetURL(preset))
	return u
}
