package server

import (
	"io"
	"net/http"
	"strings"

	"github.com/ratebudget/ratebudget/cmd/ratebudget/internal/server/page"
)

const budgetPath = "/-/v1/budgets/{name}"

// A route is one operation of docs/openapi.yaml.
type route struct {
	method, path string
	needs        access
	handler      http.Handler
}

func (s *server) routes() []route {
	return []route{
		{"GET", "/-/healthy", anyone, http.HandlerFunc(healthy)},
		{"GET", "/-/ready", anyone, http.HandlerFunc(s.ready)},
		{"GET", "/metrics", scraper, s.metrics.handler},

		{"GET", "/-/v1/budgets", client, answer(s.list)},
		{"GET", budgetPath, client, onBudget(s, s.status)},
		{"GET", budgetPath + "/log", client, onBudget(s, events)},
		{"GET", budgetPath + "/dead", client, onBudget(s, letters)},

		{"POST", budgetPath + "/acquire", client, onBudget(s, acquire)},
		{"POST", budgetPath + "/renew", client, onBudget(s, renew)},
		{"POST", budgetPath + "/done", client, onBudget(s, done)},
		{"POST", budgetPath + "/observe", client, onBudget(s, observe)},
		{"POST", budgetPath + "/record", client, onBudget(s, record)},

		{"PUT", budgetPath, admin, answer(s.apply)},
		{"DELETE", budgetPath, admin, onBudget(s, remove)},
		{"POST", budgetPath + "/pause", admin, onBudget(s, pause)},
		{"POST", budgetPath + "/resume", admin, onBudget(s, resume)},
		{"POST", budgetPath + "/set-limit", admin, onBudget(s, setLimit)},
		{"DELETE", budgetPath + "/overrides", admin, onBudget(s, clearOverrides)},
		{"POST", budgetPath + "/reset", admin, onBudget(s, reset)},
		{"GET", budgetPath + "/dead/{id}", admin, onBudget(s, showLetter)}, // its body is private
		{"DELETE", budgetPath + "/dead/{id}", admin, onBudget(s, dropLetter)},
	}
}

// mainHandler keeps proxied paths away from the mux, which would clean them.
func (s *server) mainHandler() http.Handler {
	own, proxy := s.ownPaths(), s.guard.protect(client, http.HandlerFunc(s.proxyByName))
	return originForm(func(w http.ResponseWriter, r *http.Request) {
		if path := r.URL.Path; path == "/" || path == "/metrics" || strings.HasPrefix(path, "/-/") {
			own.ServeHTTP(w, r)
		} else {
			proxy.ServeHTTP(w, r)
		}
	})
}

func (s *server) prefixFreeHandler(u *upstream) http.Handler {
	return originForm(s.guard.protect(client, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.proxy(w, r, &exchange{upstream: u, path: rawPath(r.URL)})
	})).ServeHTTP)
}

func (s *server) ownPaths() http.Handler {
	mux := http.NewServeMux()
	methods := map[string][]string{}
	for _, r := range s.routes() {
		mux.Handle(r.method+" "+r.path, s.guard.protect(r.needs, r.handler))
		methods[r.path] = append(methods[r.path], r.method)
	}
	for path, allowed := range methods {
		allow := strings.Join(allowed, ", ")
		mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Allow", allow)
			fail(w, problemf(http.StatusMethodNotAllowed, "method_not_allowed", "this path takes %s", allow))
		})
	}
	files := s.guard.protect(visitor, page.Handler())
	mux.Handle("/{$}", files)
	mux.Handle("/-/page/", files)
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		fail(w, problemf(http.StatusNotFound, "not_found", "there is no such path; the API starts at /-/v1/budgets"))
	})
	return mux
}

func healthy(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") }

// ready ignores the store. An outage strikes every replica at once, and each
// either goes on with its share or tells its callers when to come back.
func (s *server) ready(w http.ResponseWriter, r *http.Request) {
	if s.draining.Load() {
		http.Error(w, "draining", http.StatusServiceUnavailable)
		return
	}
	healthy(w, r)
}
