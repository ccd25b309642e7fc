package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

// go-redis has one parser for each kind of server, none that takes several hosts,
// and errors that quote the password. No error in this file quotes any of the URL.

var errRedisEscape = errors.New("in a password, write / ? # @ % & as %2F %3F %23 %40 %25 %26")

func parseRedis(text string) (*Redis, error) {
	scheme, rest, ok := strings.Cut(text, "://")
	switch {
	case !ok && strings.HasPrefix(text, "/"):
		scheme, rest = "unix", text
	case !ok:
		scheme, rest = "redis", text
	}
	r := &Redis{}
	if err := r.setScheme(strings.ToLower(scheme)); err != nil {
		return nil, err
	}
	rest, err := r.cutCredentials(rest)
	if err != nil {
		return nil, err
	}
	rest, rawQuery, _ := strings.Cut(rest, "?")
	query, err := url.ParseQuery(rawQuery)
	if err != nil {
		return nil, errRedisEscape
	}
	switch {
	case r.kind != standalone:
	case query.Has("master_name"):
		// In go-redis's form of URL, the credentials before the @ are the sentinels'.
		o := &r.options
		r.kind, o.SentinelUsername, o.SentinelPassword = sentinel, o.Username, o.Password
		o.Username, o.Password = "", ""
	case query.Has("addr"):
		r.kind = cluster
	}
	if err := cmp.Or(r.setLocation(rest, query), r.setParameters(query), r.check()); err != nil {
		return nil, err
	}
	return r, nil
}

func (r *Redis) setScheme(scheme string) error {
	base, kind, _ := strings.Cut(scheme, "+")
	if scheme == "unix" {
		base, kind = "redis", scheme
	}
	r.kind, r.secure = redisKind(kind), base == "rediss" || base == "valkeys"
	if !r.secure && base != "redis" && base != "valkey" ||
		!slices.Contains([]redisKind{standalone, socket, sentinel, cluster}, r.kind) {
		return errors.New("start the URL with redis://, rediss://, redis+sentinel://, redis+cluster:// or unix://")
	}
	return nil
}

// cutCredentials takes USER:PASSWORD@ or PASSWORD@ off the front.
func (r *Redis) cutCredentials(text string) (rest string, err error) {
	at := strings.LastIndex(text, "@")
	credentials, rest := text[:max(at, 0)], text[at+1:]
	if strings.ContainsAny(credentials, "/?") || strings.Contains(text, "#") {
		return "", errRedisEscape
	}
	user, password, ok := strings.Cut(credentials, ":")
	if !ok {
		user, password = "", credentials
	}
	if r.options.Username, err = url.PathUnescape(user); err != nil {
		return "", errRedisEscape
	}
	if r.options.Password, err = url.PathUnescape(password); err != nil {
		return "", errRedisEscape
	}
	return rest, nil
}

// setLocation reads HOST[:PORT][,HOST[:PORT]...][/MASTER][/DB], or a socket's path.
func (r *Redis) setLocation(location string, query url.Values) error {
	if r.kind == socket {
		path, err := url.PathUnescape(location)
		if err != nil || !strings.HasPrefix(path, "/") {
			return errors.New("write a socket's whole path, as in unix:///run/redis/redis.sock")
		}
		r.options.Addrs = []string{path}
		return nil
	}
	hosts, path, _ := strings.Cut(location, "/")
	for _, host := range append(strings.Split(hosts, ","), query["addr"]...) {
		if err := r.addHost(strings.TrimSpace(host)); err != nil {
			return err
		}
	}
	query.Del("addr")
	if r.kind == sentinel && !query.Has("master_name") {
		r.options.MasterName, path, _ = strings.Cut(path, "/")
	}
	if path = strings.TrimSuffix(path, "/"); path != "" && !setCount(&r.options.DB)(path) {
		return errors.New("the path must be a database number, as in redis://localhost:6379/0")
	}
	return nil
}

func (r *Redis) addHost(address string) error {
	u := url.URL{Host: address}
	host, port := u.Hostname(), cmp.Or(u.Port(), "6379")
	if r.kind == sentinel {
		port = cmp.Or(u.Port(), "26379")
	}
	if host == "" && u.Port() != "" {
		host = "localhost"
	}
	if !validHost(host) || !validPort(port) {
		return errors.New("write each server as HOST or HOST:PORT, as in redis://:PASSWORD@localhost:6379/0")
	}
	r.options.Addrs = append(r.options.Addrs, net.JoinHostPort(host, port))
	return nil
}

// A parameter stores its value and reports whether it was good.
type parameter func(value string) bool

func (r *Redis) setParameters(query url.Values) error {
	o := &r.options
	known := map[string]parameter{
		"db":                setCount(&o.DB),
		"username":          setText(&o.Username),
		"password":          setText(&o.Password),
		"master_name":       setText(&o.MasterName),
		"sentinel_username": setText(&o.SentinelUsername),
		"sentinel_password": setText(&o.SentinelPassword),
		"client_name":       setText(&o.ClientName),
		"protocol":          setCount(&o.Protocol),
		"pool_size":         setCount(&o.PoolSize),
		"dial_timeout":      setDuration(&o.DialTimeout),
		"read_timeout":      setDuration(&o.ReadTimeout),
		"write_timeout":     setDuration(&o.WriteTimeout),
		"tls_ca":            setText(&r.tls.ca),
		"tls_cert":          setText(&r.tls.cert),
		"tls_key":           setText(&r.tls.key),
		"tls_server_name":   setText(&r.tls.serverName),
		"skip_verify":       setBool(&r.tls.skipVerify),
	}
	for _, name := range slices.Sorted(maps.Keys(query)) {
		set := known[name]
		if set == nil {
			return fmt.Errorf("unknown parameter after the ?; there are %s", strings.Join(slices.Sorted(maps.Keys(known)), ", "))
		}
		if !set(query.Get(name)) {
			return fmt.Errorf("parameter %s has a wrong value; write a count like 3, a time like 2s, and a switch as true", name)
		}
	}
	return nil
}

func setText(to *string) parameter {
	return func(value string) bool { *to = value; return true }
}

func setCount(to *int) parameter {
	return func(value string) bool {
		n, err := strconv.ParseUint(value, 10, 16)
		*to = int(n)
		return err == nil
	}
}

func setDuration(to *time.Duration) parameter {
	return func(value string) bool {
		d, err := parseDuration(value)
		*to = d
		return err == nil
	}
}

func setBool(to *bool) parameter {
	return func(value string) bool {
		b, err := parseBool(value)
		*to = b
		return err == nil
	}
}

func (r *Redis) check() error {
	o := &r.options
	switch {
	case r.kind == standalone && len(o.Addrs) > 1:
		return errors.New("with several hosts, start the URL with redis+sentinel:// or redis+cluster://")
	case r.kind == sentinel && o.MasterName == "":
		return errors.New("name the master, as in redis+sentinel://HOST1,HOST2/mymaster")
	case r.kind != sentinel && o.MasterName+o.SentinelUsername+o.SentinelPassword != "":
		return errors.New("master_name and sentinel credentials need a redis+sentinel:// URL")
	case r.kind == cluster && o.DB != 0:
		return errors.New("a cluster has only database 0")
	case r.kind == socket && r.secure:
		return errors.New("a socket has no TLS; start the URL with unix://")
	case !r.secure && r.tls != redisTLS{}:
		return errors.New("TLS parameters need rediss://, with two s")
	case (r.tls.cert == "") != (r.tls.key == ""):
		return errors.New("give tls_cert and tls_key together")
	}
	return nil
}
