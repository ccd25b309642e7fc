package server

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/ratebudget/ratebudget/config"
)

const tokenHeader = "Ratebudget-Token"

// access is what a path asks of its callers.
type access int

const (
	anyone  access = iota // nothing
	visitor               // a known Host
	client                // that, no foreign web page, and the token
	scraper               // the same, but the token may be a bearer token
	admin                 // the same, with the admin token if there is one
)

// A secret is a token's hash, which compares in constant time whatever the lengths. Nil is unset.
type secret []byte

func newSecret(token string) secret {
	if token == "" {
		return nil
	}
	sum := sha256.Sum256([]byte(token))
	return sum[:]
}

func (s secret) is(other secret) bool { return s != nil && subtle.ConstantTimeCompare(s, other) == 1 }

type guard struct {
	token, adminToken secret
	hosts             []string
	origins           *http.CrossOriginProtection
}

func newGuard(c *config.Config) guard {
	return guard{newSecret(c.Token), newSecret(c.AdminToken), c.AllowedHosts, http.NewCrossOriginProtection()}
}

func (g *guard) protect(needs access, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := g.check(r, needs); err != nil {
			fail(w, err)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func (g *guard) check(r *http.Request, needs access) error {
	switch {
	case needs == anyone:
		return nil
	case !g.answersTo(r.Host):
		return problemf(http.StatusForbidden, "unknown_host", "this server does not answer to %.100q; list the name in allowed_hosts", r.Host)
	case needs == visitor:
		return nil
	// Every request is judged as a POST, because a GET through the proxy spends quota too.
	case g.origins.Check(&http.Request{Method: http.MethodPost, Host: r.Host, URL: r.URL, Header: r.Header}) != nil:
		return problemf(http.StatusForbidden, "cross_origin", "a web page on another origin may not call this server")
	}
	return g.checkToken(r, needs)
}

func (g *guard) checkToken(r *http.Request, needs access) error {
	token := r.Header.Get(tokenHeader)
	if needs == scraper && token == "" {
		if scheme, bearer, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
			token = bearer
		}
	}
	switch sent := newSecret(token); {
	case g.adminToken.is(sent):
		return nil
	case g.token != nil && !g.token.is(sent):
		return problemf(http.StatusUnauthorized, "unauthorized", "send ratebudget's token in the %s header", tokenHeader)
	case needs == admin && g.adminToken != nil:
		return problemf(http.StatusForbidden, "admin_only", "send ratebudget's admin token in the %s header", tokenHeader)
	}
	return nil
}

// answersTo keeps out a page whose DNS name was rebound to this host. Such a page
// has no token, so with one any name will do, unless allowed_hosts narrows them.
func (g *guard) answersTo(hostPort string) bool {
	if g.token != nil && len(g.hosts) == 0 {
		return true
	}
	host := strings.TrimSuffix(strings.ToLower((&url.URL{Host: hostPort}).Hostname()), ".")
	if host == "localhost" || strings.HasSuffix(host, ".localhost") || slices.Contains(g.hosts, host) {
		return true
	}
	// Browsers reach loopback by 0.0.0.0 and ::ffff:127.0.0.1 too, but do not then say which site asks.
	ip, err := netip.ParseAddr(host)
	return err == nil && (g.token != nil || !ip.IsUnspecified() && !ip.Is4In6())
}

// originForm refuses what a client sends to a forward proxy: that request, and
// its key, are meant for a host that may not be the configured one.
func originForm(next http.HandlerFunc) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodConnect || !strings.HasPrefix(r.RequestURI, "/") {
			fail(w, invalidf("this is no forward proxy; make it the client's base URL instead"))
			return
		}
		next(w, r)
	})
}
