// Package upstream plays a rate-limited API on loopback. It enforces its own
// quotas, sharing no code with ratebudget, and logs every arrival, so that
// tests can judge by what a provider would have received.
package upstream

import (
	"bytes"
	"cmp"
	"context"
	"hash/crc32"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"
)

// Config describes an upstream. The zero value accepts everything at once.
type Config struct {
	Quotas   []Quota
	Dialect  Dialect
	Outsider float64 // the share of every quota that another client takes

	Jitter     time.Duration // a request spends up to this long on the way here
	Latency    time.Duration // from admission to the answer
	ChunkDelay time.Duration // between the events of a stream
	ClockSkew  time.Duration // added to Date and to reset times

	// Usage says what a call consumes. By default that is an input token for
	// four bytes of body, and max_tokens (or 16) of output.
	Usage func(Arrival) Usage
	// Script may answer arrival n (from 0) before the quotas are asked. Calls
	// to it do not overlap.
	Script func(n int, a Arrival) *Reply
	// Handler, if set, answers the admitted calls.
	Handler http.Handler
}

// Reply is an answer in place of the usual one.
type Reply struct {
	Status int
	Header http.Header
	Body   string
}

// Server is a running upstream. Paths that end in /chat/completions,
// /responses and /messages answer as those model APIs do, and others with a
// small JSON object.
type Server struct {
	URL string

	config Config
	start  time.Time

	mu        sync.Mutex
	accounts  map[scope]*account
	outsider  float64
	throttle  time.Duration
	shutUntil time.Time
	open      int
	log       Log
}

type scope struct {
	quota      int
	key, model string
}

// Start serves until the test ends.
func Start(tb testing.TB, config Config) *Server {
	s := newServer(config)
	listener := httptest.NewServer(s)
	tb.Cleanup(func() {
		listener.CloseClientConnections()
		listener.Close()
	})
	s.URL = listener.URL
	return s
}

func newServer(config Config) *Server {
	return &Server{config: config, start: time.Now(), accounts: map[scope]*account{}, outsider: config.Outsider}
}

// Log returns the arrivals so far.
func (s *Server) Log() Log {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clip(s.log)
}

// Throttle refuses the next request, and that one only, telling it to wait.
func (s *Server) Throttle(wait time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.throttle = wait
}

// Shut refuses everything for a while, and returns when that ends. The token
// buckets in use reopen empty.
func (s *Server) Shut(d time.Duration) time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	s.shutUntil = now.Add(d)
	for _, a := range s.accounts {
		if bucket, ok := a.meter.(*tokenBucket); ok {
			a.chargeOutsider(now, s.outsider)
			bucket.take(now, bucket.room(now)+bucket.rate*(1-s.outsider)*d.Seconds())
		}
	}
	return s.shutUntil
}

// SetOutsider changes the outsider's share from now on.
func (s *Server) SetOutsider(share float64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	for _, a := range s.accounts {
		a.chargeOutsider(now, s.outsider)
		a.outsiderAt = now
	}
	s.outsider = share
}

// ServeHTTP implements http.Handler.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return // the request never arrived whole
	}
	if s.config.Jitter > 0 {
		time.Sleep(rand.N(s.config.Jitter))
	}
	call := s.describe(r, body)
	refusal := s.arrive(call, w.Header())
	defer s.leave()

	if refusal != nil {
		maps.Copy(w.Header(), refusal.Header)
		w.WriteHeader(refusal.Status)
		_, _ = io.WriteString(w, refusal.Body)
		return
	}
	if !sleep(r.Context(), s.config.Latency) {
		return
	}
	if s.config.Handler != nil {
		r.Body = io.NopCloser(bytes.NewReader(body))
		s.config.Handler.ServeHTTP(w, r)
		return
	}
	answerTo(r.URL.Path, call, body).write(r.Context(), w, s.config.ChunkDelay)
}

func (s *Server) describe(r *http.Request, body []byte) Arrival {
	credential := cmp.Or(r.Header.Get("X-Api-Key"), r.Header.Get("Authorization"))
	field := gjson.GetManyBytes(body, "model", "stream", "max_tokens", "max_completion_tokens", "max_output_tokens")
	a := Arrival{
		Method:    r.Method,
		Path:      r.RequestURI,
		Header:    r.Header,
		Checksum:  crc32.ChecksumIEEE(body),
		Key:       credential[strings.LastIndex(credential, " ")+1:],
		Model:     field[0].String(),
		Stream:    field[1].Bool(),
		MaxTokens: int(cmp.Or(field[2].Int(), field[3].Int(), field[4].Int())),
	}
	a.Usage = Usage{Input: len(body) / 4, Output: cmp.Or(a.MaxTokens, 16)}
	if s.config.Usage != nil {
		a.Usage = s.config.Usage(a)
	}
	return a
}

// arrive judges and logs a request. It returns nil if the request is admitted.
func (s *Server) arrive(a Arrival, header http.Header) *Reply {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open++
	a.Time, a.Open, a.Status = time.Now(), s.open, http.StatusOK
	header.Set("Content-Type", "application/json")
	header.Set("Date", a.Time.Add(s.config.ClockSkew).UTC().Format(http.TimeFormat))

	var refusal *Reply
	if s.config.Script != nil {
		refusal = s.config.Script(len(s.log), a)
	}
	if refusal == nil {
		refusal = s.enforce(a, header)
	}
	if refusal != nil {
		a.Status = refusal.Status
	}
	s.log = append(s.log, a)
	return refusal
}

func (s *Server) leave() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open--
}

// enforce charges every quota or none, and reports their state in header.
func (s *Server) enforce(a Arrival, header http.Header) *Reply {
	v := verdict{wait: max(s.throttle, s.shutUntil.Sub(a.Time)), scripted: true}
	s.throttle = 0
	accounts := s.accountsOf(a)
	for _, account := range accounts {
		if cost := float64(a.Cost(account.Unit)); account.room(a.Time) < cost {
			if wait := max(account.until(a.Time, cost), time.Millisecond); wait > v.wait {
				v = verdict{wait: wait, unit: account.Unit}
			}
		}
	}
	for _, account := range accounts {
		if v.wait == 0 {
			account.take(a.Time, float64(a.Cost(account.Unit)))
		}
		refill := account.until(a.Time, account.capacity())
		s.config.Dialect.report(header, reading{
			unit:      account.Unit,
			limit:     account.Limit,
			remaining: max(0, int(account.room(a.Time))),
			refill:    refill,
			reset:     a.Time.Add(refill + s.config.ClockSkew),
		})
	}
	if v.wait == 0 {
		return nil
	}
	return s.config.Dialect.refuse(v)
}

func (s *Server) accountsOf(a Arrival) []*account {
	accounts := make([]*account, len(s.config.Quotas))
	for i, q := range s.config.Quotas {
		id := scope{quota: i}
		if q.PerKey {
			id.key = a.Key
		}
		if q.PerModel {
			id.model = a.Model
		}
		if s.accounts[id] == nil {
			s.accounts[id] = newAccount(q, s.start)
		}
		accounts[i] = s.accounts[id]
		accounts[i].chargeOutsider(a.Time, s.outsider)
	}
	return accounts
}

// sleep reports whether the client is still there after d.
func sleep(ctx context.Context, d time.Duration) bool {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}
