package coordinator

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/ratebudget/ratebudget/coordinator/internal/preset"
)

// shortestSecret keeps a placeholder such as "x" from matching everything.
const shortestSecret = 8

// namesSecret reports whether a header or query parameter may hold a credential.
func namesSecret(name string) bool {
	name = strings.ToLower(name)
	has := func(word string) bool { return strings.Contains(name, word) }
	switch {
	case slices.ContainsFunc([]string{"idempotency", "page", "continuation", "next", "sort", "partition"}, has), name == "author":
		return false
	case strings.HasSuffix(name, "key"), strings.HasSuffix(name, "token"), strings.HasSuffix(name, "sig"):
		return true
	}
	return slices.ContainsFunc([]string{"auth", "cookie", "credential", "jwt", "passw", "secret", "signature"}, has)
}

// secrets are the credentials that one request carries.
type secrets []string

func secretsOf(r *http.Request) secrets {
	password, _ := r.URL.User.Password()
	found := secrets{preset.Credential(r), password}
	for _, fields := range []map[string][]string{r.Header, r.URL.Query()} {
		for name, values := range fields {
			if !namesSecret(name) {
				continue
			}
			for _, value := range values {
				bare := value[strings.LastIndexByte(value, ' ')+1:]
				found = append(found, bare, url.QueryEscape(bare))
			}
		}
	}
	return slices.DeleteFunc(found, func(secret string) bool { return len(secret) < shortestSecret })
}

func (s secrets) in(text string) bool {
	return slices.ContainsFunc(s, func(secret string) bool { return strings.Contains(text, secret) })
}

// withoutSecrets cleans an error that quotes the request, or an upstream's echo of it.
func withoutSecrets(err error, r *http.Request) error {
	text := err.Error()
	clean := text
	if r.URL.RawQuery != "" {
		clean = strings.ReplaceAll(clean, "?"+r.URL.RawQuery, "")
	}
	for _, secret := range secretsOf(r) {
		clean = strings.ReplaceAll(clean, secret, "[redacted]")
	}
	if clean == text {
		return err
	}
	return redactedError{clean, err}
}

type redactedError struct {
	text  string
	cause error
}

func (e redactedError) Error() string { return e.text }
func (e redactedError) Unwrap() error { return e.cause }
