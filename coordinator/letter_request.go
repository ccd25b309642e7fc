package coordinator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// maxStoredHead bounds a stored request without its body, which listings read.
const maxStoredHead = 64 << 10

// StoredRequest is an HTTP request in a dead letter. It names no host, and holds
// only headers and query parameters that are known to be safe.
type StoredRequest struct {
	Method string `json:"method"`
	// Path is escaped as it was sent. It follows the upstream's own path, unless
	// FromRoot says that Transport was not told of one: see WithBasePath.
	Path     string      `json:"path"`
	FromRoot bool        `json:"from_root,omitempty"`
	Query    url.Values  `json:"query,omitempty"`
	Header   http.Header `json:"header,omitempty"`
	// Omitted names the query parameters, credentials aside, that were not kept.
	Omitted []string `json:"omitted_query,omitempty"`
	Body    []byte   `json:"body,omitempty"`
}

type basePathKey struct{}

// WithBasePath returns a context for requests to an upstream whose URL has a path
// of its own, given escaped. Their dead letters leave that path out: it can hold
// a secret, and can differ at the replay.
func WithBasePath(ctx context.Context, path string) context.Context {
	return context.WithValue(ctx, basePathKey{}, path)
}

// What is stored unasked: it says what a request means, and not who sent it.
var (
	safeHeaders = []string{
		"Accept", "Accept-Language", "Content-Encoding", "Content-Language", "Content-Range", "Content-Type", "Prefer", "Range", "User-Agent",
		"Idempotency-Key", "X-Idempotency-Key", "If-Match", "If-Modified-Since", "If-None-Match", "If-Unmodified-Since",
		"Anthropic-Beta", "Anthropic-Version", "Openai-Beta", "Openai-Organization", "Openai-Project",
		"Stripe-Account", "Stripe-Context", "Stripe-Version", "X-Github-Api-Version", "X-Goog-User-Project",
	}
	safeQuery = []string{
		"after", "after_id", "alt", "api-version", "before", "before_id", "beta", "direction", "ending_before", "expand[]", "include", "include[]",
		"limit", "model", "offset", "order", "page", "pageSize", "per_page", "q", "ref", "since", "sort", "starting_after", "stream",
	}
)

// bury stores the trip's request, and adds the outcome to cause.
func (x *trip) bury(ctx context.Context, v *view, cause error) error {
	request, err := x.storable(v)
	if err != nil {
		return x.budget.unburied(cause, err)
	}
	l := newLetter(&x.labels, x.attempts)
	l.Cost, l.Request = x.told, request
	l.IdempotencyKey = cmp.Or(request.Header.Get("Idempotency-Key"), request.Header.Get("X-Idempotency-Key"))
	return x.budget.bury(ctx, l, cause)
}

func (x *trip) storable(v *view) (*StoredRequest, error) {
	in, secrets := x.in, secretsOf(x.in)
	r := &StoredRequest{Method: cmp.Or(in.Method, http.MethodGet), Body: x.body.whole, Header: http.Header{}}
	path := cmp.Or(in.URL.EscapedPath(), "/")
	base, told := in.Context().Value(basePathKey{}).(string)
	rest, under := cutBase(path, base)
	r.Path, r.FromRoot = rest, !told || !under

	headers, _ := keepSafe(in.Header, slices.Concat(safeHeaders, v.KeepHeaders), secrets)
	size := len(path) + len(in.URL.RawQuery)
	for name, values := range headers {
		r.Header[http.CanonicalHeaderKey(name)] = values
		size += len(strings.Join(values, ""))
	}
	r.Query, r.Omitted = keepSafe(in.URL.Query(), slices.Concat(safeQuery, v.KeepQuery), secrets)

	switch {
	case x.body.streamed:
		return nil, fmt.Errorf("its body is above %d MiB", maxBody>>20)
	case size > maxStoredHead:
		return nil, fmt.Errorf("its address and headers are above %d KiB", maxStoredHead>>10)
	case in.Header.Get("Upgrade") != "":
		return nil, errors.New("a connection upgrade cannot be replayed")
	case secrets.in(r.Path) || secrets.in(string(r.Body)):
		return nil, errors.New("its path or body holds its credential")
	}
	return r, nil
}

// keepSafe returns the listed fields, and the names of the others. A credential
// is in neither, whatever the list says.
func keepSafe(fields map[string][]string, listed []string, secrets secrets) (kept map[string][]string, omitted []string) {
	kept = map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		values := fields[name]
		switch {
		case namesSecret(name) || labelOf(name) != "" || secrets.in(name) || slices.ContainsFunc(values, secrets.in):
		case slices.ContainsFunc(listed, func(safe string) bool { return strings.EqualFold(safe, name) }):
			kept[name] = values
		case strings.Join(values, "") == "":
			omitted = append(omitted, unnamed) // a bare word can itself be a secret
		default:
			omitted = append(omitted, name)
		}
	}
	return kept, omitted
}

const unnamed = "(unnamed)"

// cutBase removes whole leading segments from a path, if they are base.
func cutBase(path, base string) (rest string, found bool) {
	rest, found = strings.CutPrefix(path, strings.TrimSuffix(base, "/"))
	if !found || rest != "" && rest[0] != '/' {
		return path, false
	}
	return rest, true
}

// address returns where to replay the request: always at or below upstream,
// whatever the store holds.
func (r *StoredRequest) address(upstream *url.URL) (*url.URL, error) {
	rest := r.Path
	if r.FromRoot {
		rest, _ = cutBase(rest, upstream.EscapedPath())
	}
	plain, err := url.PathUnescape(rest)
	segments := strings.FieldsFunc(plain, func(c rune) bool { return c == '/' || c == '\\' || c == ';' })
	if err != nil || rest != "" && rest[0] != '/' || slices.Contains(segments, "..") {
		return nil, fmt.Errorf("its path %.100q does not stay below the upstream's", r.Path)
	}
	to := &url.URL{Scheme: upstream.Scheme, Host: upstream.Host, Path: upstream.Path, RawPath: upstream.RawPath}
	if rest != "" {
		to.Path, to.RawPath = strings.TrimSuffix(upstream.Path, "/")+plain, strings.TrimSuffix(upstream.EscapedPath(), "/")+rest
	}

	query := url.Values{}
	maps.Copy(query, r.Query)
	maps.Copy(query, upstream.Query())
	to.RawQuery = query.Encode()
	// Without the parameters that narrowed it, a change could reach more than was meant.
	if r.Method == http.MethodDelete || r.Method == http.MethodPut || r.Method == http.MethodPatch {
		if i := slices.IndexFunc(r.Omitted, func(name string) bool { return !query.Has(name) }); i >= 0 {
			return nil, fmt.Errorf("this %s had the query parameter %.64q, which was not stored: list such parameters in keep_query", r.Method, r.Omitted[i])
		}
	}
	return to, nil
}
