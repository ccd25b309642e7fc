package config

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

const redisTimeout = time.Second

// redisKind is what follows the + in a URL's scheme.
type redisKind string

const (
	standalone redisKind = ""
	socket     redisKind = "unix"
	sentinel   redisKind = "sentinel"
	cluster    redisKind = "cluster"
)

// Redis is a parsed redis setting. It prints without its credentials.
type Redis struct {
	kind    redisKind
	secure  bool
	tls     redisTLS
	options redis.UniversalOptions
}

type redisTLS struct {
	ca, cert, key, serverName string
	skipVerify                bool
}

// String gives the servers and the database as a URL.
func (r *Redis) String() string {
	o := &r.options
	scheme, hosts := "redis", strings.Join(o.Addrs, ",")
	if r.secure {
		scheme = "rediss"
	}
	switch r.kind {
	case socket:
		return fmt.Sprintf("unix://%s?db=%d", hosts, o.DB)
	case sentinel:
		return fmt.Sprintf("%s+sentinel://%s/%s/%d", scheme, hosts, o.MasterName, o.DB)
	case cluster:
		return fmt.Sprintf("%s+cluster://%s", scheme, hosts)
	default:
		return fmt.Sprintf("%s://%s/%d", scheme, hosts, o.DB)
	}
}

// loadTLS reads the files that the URL names, once locate has made their paths whole.
func (r *Redis) loadTLS(locate func(string) string) error {
	if !r.secure {
		return nil
	}
	// With no ServerName, each node is checked against the name it is dialled by.
	conf := &tls.Config{
		MinVersion:         tls.VersionTLS12,
		ServerName:         r.tls.serverName,
		InsecureSkipVerify: r.tls.skipVerify, //nolint:gosec // only when the URL asks for it
	}
	r.options.TLSConfig = conf
	if r.tls.ca != "" {
		pem, err := readAtMost(locate(r.tls.ca), maxFile)
		if err != nil {
			return fmt.Errorf("tls_ca %s: %w", locate(r.tls.ca), err)
		}
		if conf.RootCAs = x509.NewCertPool(); !conf.RootCAs.AppendCertsFromPEM(pem) {
			return errors.New("tls_ca holds no PEM certificate")
		}
	}
	if r.tls.cert != "" {
		pair, err := tls.LoadX509KeyPair(locate(r.tls.cert), locate(r.tls.key))
		if err != nil {
			return fmt.Errorf("tls_cert and tls_key: %w", err)
		}
		conf.Certificates = []tls.Certificate{pair}
	}
	return nil
}

// timeout is how long Redis may stay silent before it counts as down.
func (r *Redis) timeout() time.Duration { return cmp.Or(r.options.ReadTimeout, redisTimeout) }

// client connects in one round trip and fails fast. The coordinator does the
// retrying, since only it can resend a script safely.
func (r *Redis) client() redis.UniversalClient {
	rdb := r.newClient()
	rdb.AddHook(plainErrors{r})
	return rdb
}

func (r *Redis) newClient() redis.UniversalClient {
	o := r.options
	o.ReadTimeout = r.timeout()
	o.WriteTimeout = cmp.Or(o.WriteTimeout, r.timeout())
	o.DialTimeout = cmp.Or(o.DialTimeout, r.timeout())
	o.ContextTimeoutEnabled = true
	o.MaxRetries = -1
	o.DialerRetries = 1 // the number of tries
	o.DisableIdentity = true
	o.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	switch r.kind {
	case sentinel:
		return redis.NewFailoverClient(o.Failover())
	case cluster:
		// A frozen master redirects nobody, so only a fresh slot map shows its successor.
		c := o.Cluster()
		c.ClusterStateReloadInterval, c.FailingTimeoutSeconds = 2*time.Second, 1
		return redis.NewClusterClient(c)
	default:
		return redis.NewClient(o.Simple()) // it takes an address that starts with / for a socket
	}
}

// plainErrors rewords the errors that would say too much, or too little.
type plainErrors struct{ store *Redis }

func (plainErrors) DialHook(next redis.DialHook) redis.DialHook { return next }

func (plainErrors) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (h plainErrors) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		err := next(ctx, cmd)
		switch {
		case err == nil:
			return nil
		case os.IsTimeout(err):
			return fmt.Errorf("%s does not answer: %w", h.store, err)
		case redis.HasErrorPrefix(err, "unknown command 'auth'"): // it goes on to quote the password
			return fmt.Errorf("%s takes no password: it has no AUTH command", h.store)
		}
		return err
	}
}
