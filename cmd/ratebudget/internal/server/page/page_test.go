package page

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"testing"
)

func get(target string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	Handler().ServeHTTP(w, httptest.NewRequest(http.MethodGet, target, nil))
	return w
}

func TestServesEveryFileUnderThePolicy(t *testing.T) {
	names, _ := fs.Glob(files, "static/*")
	targets := map[string]string{"/": "static/page.html"}
	for _, name := range names {
		targets["/-/page/"+path.Base(name)] = name
	}
	for target, name := range targets {
		want, _ := files.ReadFile(name)
		w := get(target)
		if w.Code != http.StatusOK || w.Body.String() != string(want) {
			t.Errorf("%s: status %d, %d bytes of %d", target, w.Code, w.Body.Len(), len(want))
		}
		if got := w.Header().Get("Content-Security-Policy"); !strings.HasPrefix(got, "default-src 'none'") {
			t.Errorf("%s: policy %q", target, got)
		}
	}
}

func TestServesNothingElse(t *testing.T) {
	for _, target := range []string{"/-/page/", "/-/page/missing.js", "/-/page/page.go", "/main.js"} {
		if w := get(target); w.Code != http.StatusNotFound {
			t.Errorf("%s: status %d", target, w.Code)
		}
	}
}
