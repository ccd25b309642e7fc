package server

import (
	"net/http"

	"github.com/ratebudget/ratebudget/coordinator"
)

// transportOf refuses every call if the coordinator has no Transport.
func transportOf(b *coordinator.Budget, base http.RoundTripper) http.RoundTripper {
	if t, ok := any(b).(interface {
		Transport(http.RoundTripper) http.RoundTripper
	}); ok {
		return t.Transport(base)
	}
	return noTransport{}
}

type noTransport struct{}

func (noTransport) RoundTrip(*http.Request) (*http.Response, error) {
	return nil, problemf(http.StatusNotImplemented, "internal", "this build has no Budget.Transport")
}
