package config

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

// finish fills in defaults and checks what no single value shows.
func (c *Config) finish(src *source) (err error) {
	if c.Listen, err = listenAddress(c.Listen); err != nil {
		return src.fault("listen", err)
	}
	if err := c.finishServer(src); err != nil {
		return err
	}
	if err := c.finishStore(src); err != nil {
		return err
	}
	for i := range c.Budgets {
		if setting, err := c.finishBudget(i); err != nil {
			return src.fault(strings.TrimSuffix(fmt.Sprintf("budgets[%d].%s", i, setting), "."), err)
		}
	}
	return nil
}

func (c *Config) finishServer(src *source) error {
	unsendable := func(r rune) bool { return r < ' ' || r > '~' }
	for setting, token := range map[string]string{"token": c.Token, "admin_token": c.AdminToken} {
		if strings.ContainsFunc(token, unsendable) {
			return src.fault(setting, errors.New("a header must carry it, so use printable ASCII on one line"))
		}
	}
	switch {
	case c.TLS.Cert != "" && c.TLS.Key == "":
		return src.fault("tls.cert", errors.New("set tls.key too"))
	case c.TLS.Key != "" && c.TLS.Cert == "":
		return src.fault("tls.key", errors.New("set tls.cert too"))
	case strings.Contains(c.TLS.Key, "-----BEGIN"):
		return src.fault("tls.key", errors.New("give the path of the key's file, not the key"))
	}
	c.TLS = TLS{Cert: src.path("tls.cert", c.TLS.Cert), Key: src.path("tls.key", c.TLS.Key)}
	for i, host := range c.AllowedHosts {
		if name, _, err := net.SplitHostPort(host); err == nil && !strings.Contains(host, "/") {
			host = name
		}
		if !validHost(host) {
			return src.fault("allowed_hosts", errors.New("list whole host names, such as ratebudget.internal, with no scheme or wildcard"))
		}
		c.AllowedHosts[i] = strings.ToLower(host)
	}
	return nil
}

func (c *Config) finishStore(src *source) error {
	c.State = src.path("state", c.State)
	if c.Redis != nil {
		if err := c.Redis.loadTLS(func(name string) string { return src.path("redis", name) }); err != nil {
			return src.fault("redis", err)
		}
		return nil
	}
	// This slip would quietly give each host a whole quota of its own.
	if name := variable("redis_url"); os.Getenv(name) != "" {
		return invalid("%s is no setting; did you mean %s?", name, variable("redis"))
	}
	if c.State == "" {
		dir, err := userStateDir()
		if err != nil {
			return invalid("the embedded store has no folder (%w): set %s or %s", err, variable("state"), variable("redis"))
		}
		c.State = filepath.Join(dir, "ratebudget")
	}
	return nil
}

func userStateDir() (string, error) {
	if dir := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(dir) {
		return dir, nil
	}
	if runtime.GOOS == "windows" {
		return os.UserCacheDir() // %LocalAppData%
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, ".local", "state"), err
}

// finishBudget returns the setting that is at fault with its error.
func (c *Config) finishBudget(i int) (setting string, err error) {
	b, earlier := &c.Budgets[i], c.Budgets[:i]
	b.Preset = strings.ToLower(b.Preset)
	if err := b.Validate(); err != nil {
		if setting, what, ok := strings.Cut(err.Error(), ": "); ok && !strings.Contains(setting, " ") {
			return setting, errors.New(what)
		}
		return "", err
	}
	if slices.ContainsFunc(earlier, func(o Budget) bool { return o.Name == b.Name }) {
		return "name", fmt.Errorf("there is already a budget %q; put its limits in one list, or rename one", b.Name)
	}
	if b.URL == nil {
		b.URL = presetURL(cmp.Or(b.Preset, b.Name))
	}
	if b.Listen == "" {
		return "", nil
	}
	if b.Listen, err = listenAddress(b.Listen); err != nil {
		return "listen", err
	}
	if b.URL == nil {
		return "listen", errors.New("there is no upstream to proxy to; set url")
	}
	taken := b.Listen == c.Listen || slices.ContainsFunc(earlier, func(o Budget) bool { return o.Listen == b.Listen })
	if taken && !strings.HasSuffix(b.Listen, ":0") {
		return "listen", fmt.Errorf("%s is used twice; choose another port", b.Listen)
	}
	return "", nil
}

// listenAddress checks HOST:PORT. A bare port is on loopback.
func listenAddress(text string) (string, error) {
	if !strings.Contains(text, ":") {
		text = "127.0.0.1:" + text
	}
	host, port, err := net.SplitHostPort(text)
	if err != nil || !validPort(port) || host != "" && !validHost(host) {
		return "", errors.New("write HOST:PORT, such as " + DefaultListen)
	}
	return text, nil
}

func validPort(port string) bool {
	_, err := strconv.ParseUint(port, 10, 16)
	return err == nil
}

func validHost(host string) bool {
	if _, err := netip.ParseAddr(host); err == nil {
		return true
	}
	return host != "" && !strings.ContainsFunc(host, func(r rune) bool { return r != '.' && !inName(r) })
}

// CheckListen refuses to serve without a token on any address but loopback. Only
// serve calls it, so one file can do for the server and for the other commands.
func (c *Config) CheckListen() error {
	if c.Token != "" {
		return nil
	}
	addresses := []string{c.Listen}
	for _, b := range c.Budgets {
		if b.Listen != "" {
			addresses = append(addresses, b.Listen)
		}
	}
	for _, address := range addresses {
		host, _, _ := net.SplitHostPort(address)
		if !strings.EqualFold(host, "localhost") && !net.ParseIP(host).IsLoopback() {
			return invalid("listen: other hosts can reach %s; set token (or %s), or listen on 127.0.0.1", address, variable("token"))
		}
	}
	return nil
}
