package server

import (
	"cmp"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
)

// rawPath is the path as the client escaped it.
func rawPath(u *url.URL) string {
	path := u.EscapedPath()
	if u.RawPath == "" || path == u.RawPath {
		return path
	}
	// For one bare character such as |, EscapedPath starts anew and turns %2F into a slash.
	segments := strings.Split(u.RawPath, "/")
	for i, segment := range segments {
		segments[i] = url.PathEscape(unescape(segment))
	}
	return strings.Join(segments, "/")
}

// unescape is for parts of a path that has been parsed, and so cannot fail.
func unescape(path string) string {
	plain, _ := url.PathUnescape(path)
	return plain
}

// hasDotSegment reports whether some server could read an unescaped path as
// leading out of the configured one. Some split at \, and some ignore ;parameters.
func hasDotSegment(path string) bool {
	for segment := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '/' || r == '\\' }) {
		if name, _, _ := strings.Cut(segment, ";"); name == "." || name == ".." {
			return true
		}
	}
	return false
}

// below returns the rest of path if it is dir or lies in it.
func below(path, dir string) (rest string, ok bool) {
	rest, ok = strings.CutPrefix(path, dir)
	return rest, ok && (rest == "" || rest[0] == '/')
}

// gitHubREST is what GitHub's clients add to any base URL but the public one.
const gitHubREST = "/api/v3"

func (x *exchange) upstreamPath() string {
	path := x.path
	if x.gitHub {
		if rest, ok := below(path, gitHubREST); ok {
			path = rest
		}
		if path == "/graphql" || path == "/api/graphql" {
			if host, enterprise := strings.CutSuffix(x.base, gitHubREST); enterprise {
				return host + "/api/graphql"
			}
			path = "/graphql"
		}
	}
	return cmp.Or(x.base+path, "/")
}

// linkParts matches a Link header's targets, and its quoted strings so as to pass over them.
var linkParts = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`<[^>]*>|"(?:[^"\\]|\\.)*"`) })

// relink keeps a client that follows pages and redirects on the proxy.
func (x *exchange) relink(h http.Header) {
	for i, location := range h["Location"] {
		h["Location"][i] = x.throughProxy(location)
	}
	for i, links := range h["Link"] {
		h["Link"][i] = linkParts().ReplaceAllStringFunc(links, func(part string) string {
			if part[0] != '<' {
				return part
			}
			return "<" + x.throughProxy(part[1:len(part)-1]) + ">"
		})
	}
}

// throughProxy gives the URL by which the client reaches what the upstream referred to.
func (x *exchange) throughProxy(reference string) string {
	u, err := x.target.Parse(reference)
	if err != nil {
		return reference
	}
	rest, ok := below(rawPath(u), x.base)
	if !ok || !sameOrigin(u, x.url) {
		if strings.Contains(reference, "://") && strings.HasPrefix(reference, u.Scheme) {
			return reference
		}
		return u.String() // left relative, it could lead the client and its key to another budget
	}
	prefix := x.prefix
	if _, ok := below(x.path, gitHubREST); ok && x.gitHub {
		prefix += gitHubREST
	}
	u.Scheme, u.Host, u.User = "http", x.in.Host, nil
	if x.in.TLS != nil || x.in.Header.Get("X-Forwarded-Proto") == "https" {
		u.Scheme = "https"
	}
	u.Path, u.RawPath = unescape(prefix+rest), prefix+rest
	return u.String()
}

func sameOrigin(a, b *url.URL) bool {
	usual := "80"
	if a.Scheme == "https" {
		usual = "443"
	}
	return a.Scheme == b.Scheme && strings.EqualFold(a.Hostname(), b.Hostname()) && cmp.Or(a.Port(), usual) == cmp.Or(b.Port(), usual)
}
