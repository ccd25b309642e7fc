//go:build unix

package faults

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/ratebudget/ratebudget/lua/redistest"
	"github.com/ratebudget/ratebudget/test/internal/rig"
	"github.com/ratebudget/ratebudget/test/internal/upstream"
)

const marker = "MarkerCredential4f9a17c2"

// wantNoMarker also knows the marker in base64, wherever in a text it begins.
func wantNoMarker(t *testing.T, where, text string) {
	t.Helper()
	forms := []string{marker, strings.ToLower(marker)}
	for skip := range 3 {
		forms = append(forms, base64.StdEncoding.EncodeToString([]byte(marker[skip:skip+18])))
	}
	for _, form := range forms {
		if i := strings.Index(text, form); i >= 0 {
			t.Errorf("%s has the credential: %q", where, text[max(0, i-200):min(len(text), i+100)])
			return
		}
	}
}

// A carrier is one way to send a credential.
type carrier struct{ header, value, query string }

var carriers = []carrier{
	{header: "Authorization", value: "Bearer " + marker},
	{header: "Authorization", value: "token " + marker},
	{header: "Authorization", value: "Basic " + base64.StdEncoding.EncodeToString([]byte("me:"+marker))},
	{header: "Authorization", value: "AWS4-HMAC-SHA256 Credential=" + marker + "/20270101, Signature=0a1b2c3d4e"},
	{header: "X-Api-Key", value: marker},
	{header: "X-Goog-Api-Key", value: marker},
	{header: "Private-Token", value: marker},
	{header: "Cookie", value: "session=" + marker + "; theme=dark"},
	{header: "X-Unheard-Of", value: marker},
	{query: "key=" + marker},
	{query: "access_token=" + marker},
	{query: "unheard_of=" + marker},
	{query: marker},
}

// echo answers with the status that ends the path, and repeats the credential wherever it can.
func echo(_ int, a upstream.Arrival) *upstream.Reply {
	path, _, _ := strings.Cut(a.Path, "?")
	reply := &upstream.Reply{Header: http.Header{"X-Request-Id": {marker}, "Www-Authenticate": {marker}}}
	code := "rate_limit_exceeded"
	switch path[strings.LastIndexByte(path, '/')+1:] {
	case "throttled":
		reply.Status = http.StatusTooManyRequests
		reply.Header.Set("Retry-After", "3600")
	case "garbled":
		reply.Status = http.StatusTooManyRequests
		for _, name := range []string{"Retry-After", "X-Ratelimit-Reset", "X-Ratelimit-Resource", "X-Ratelimit-Scope", "Ratelimit-Policy"} {
			reply.Header.Set(name, marker)
		}
	case "unpaid":
		reply.Status, code = http.StatusTooManyRequests, "insufficient_quota"
	case "denied":
		reply.Status, code = http.StatusUnauthorized, marker
	case "broken":
		reply.Status, code = http.StatusInternalServerError, marker
	default:
		return nil
	}
	reply.Body = fmt.Sprintf(`{"error":{"message":"Rate limit reached for key %s","type":%q,"code":%[2]q}}`, marker, code)
	return reply
}

// overhear returns a function that gives every command that Redis has run since.
func overhear(t *testing.T, server *redistest.Server) func() string {
	conn, err := net.Dial("tcp", server.Addr)
	check(t, err)
	t.Cleanup(func() { conn.Close() })
	_, err = io.WriteString(conn, "AUTH admin admin\r\nMONITOR\r\n")
	check(t, err)
	_, err = io.ReadFull(conn, make([]byte, len("+OK\r\n+OK\r\n")))
	check(t, err)
	heard := make(chan []byte, 1)
	go func() {
		all, _ := io.ReadAll(conn) // it ends with the server
		heard <- all
	}()
	return func() string {
		server.Stop()
		return string(<-heard)
	}
}

func TestCredentialsAreKeptNowhere(t *testing.T) {
	t.Parallel()
	for _, letters := range []bool{true, false} {
		t.Run(fmt.Sprint("redis with dead letters ", letters), func(t *testing.T) {
			t.Parallel()
			s := restricted(t)
			commands := overhear(t, s.server)
			sendCredentials(t, s.url, letters)
			s.wantNothingDenied(t)
			heard := commands()
			if !strings.Contains(heard, "pause:") {
				t.Errorf("no pause was stored: %.500s", heard)
			}
			wantNoMarker(t, "a command to Redis", heard)
		})
		t.Run(fmt.Sprint("embedded with dead letters ", letters), func(t *testing.T) {
			t.Parallel()
			state := os.DirFS(sendCredentials(t, "", letters).State)
			var all []byte
			check(t, fs.WalkDir(state, ".", func(path string, entry fs.DirEntry, err error) error {
				if err != nil || !entry.Type().IsRegular() {
					return err
				}
				data, err := fs.ReadFile(state, path)
				all = append(append(all, path...), data...)
				return err
			}))
			if !bytes.Contains(all, []byte("pause:")) {
				t.Errorf("no pause was stored: %.500s", all)
			}
			wantNoMarker(t, "a state file", string(all))
		})
	}
}

// sendCredentials sends the marker in every form to every kind of answer, and
// looks for it in all that the server and the commands then say.
func sendCredentials(t *testing.T, store string, letters bool) *rig.Host {
	api := upstream.Start(t, upstream.Config{Script: echo})
	budget := func(name, url string) rig.Budget {
		return rig.Budget{
			Name: name, Preset: "openai", URL: url, Limits: []string{"1000 requests/s per key"},
			Settings: []string{fmt.Sprint("dead_letters: ", letters), "max_attempts: 1", "separate_keys: true"},
		}
	}
	budgets := []rig.Budget{budget("gone", fmt.Sprintf("http://127.0.0.1:%d", redistest.FreePort(t))), budget("direct", api.URL)}
	for n := range carriers { // each has its own, since it ends up stopped
		budgets = append(budgets, budget(fmt.Sprint("api", n), api.URL))
	}
	host := rig.NewHost(t, rig.Config(store, budgets...)+"log_level: debug\n")
	server := host.Serve()
	admin := server.URL + "/-/v1/budgets"

	for n, c := range carriers {
		for _, answer := range []string{"v1/chat/completions", "denied", "broken", "garbled", "throttled", "unpaid"} {
			arrived, url := len(api.Log()), fmt.Sprintf("%s/api%d/%s", server.URL, n, answer)
			rig.Eventually(t, url, func() bool {
				c.send(t, url, answer)
				return len(api.Log()) > arrived
			})
			c.send(t, url, answer) // into the pause, if that began one
		}
		c.send(t, server.URL+"/gone/", "m")
		c.send(t, server.URL+"/nobody/", "m")
	}
	key, echoed := fmt.Sprintf(`{"key":%q`, marker), echo(0, upstream.Arrival{Path: "/throttled"}).Body
	check(t, rig.Request{Body: key + "}"}.Send(t.Context(), admin+"/direct/record"))
	check(t, rig.Request{Body: fmt.Sprintf(`%s,"response":{"status":429,"body":%q}}`, key, echoed)}.Send(t.Context(), admin+"/direct/observe"))
	wantOwnWordsClean(t, rig.Request{Body: key + `,"try":true}`}.Send(t.Context(), admin+"/direct/acquire"))

	for _, b := range budgets {
		wantNoMarker(t, "the status of "+b.Name, get(t, admin+"/"+b.Name))
		wantNoMarker(t, "the log of "+b.Name, get(t, admin+"/"+b.Name+"/log"))
	}
	wantNoMarker(t, "the metrics", get(t, server.URL+"/metrics"))
	runWithCredential(t, host, letters)
	server.Terminate()
	server.Wait()
	wantNoMarker(t, "the server's log", server.Output())
	return host
}

func (c carrier) send(t *testing.T, url, model string) {
	t.Helper()
	request := rig.Request{Body: fmt.Sprintf(`{"model":%q,"messages":[]}`, model), Header: impatient.Header.Clone()}
	if c.header != "" {
		request.Header.Set(c.header, c.value)
	}
	wantOwnWordsClean(t, request.Send(t.Context(), url+"?"+c.query))
}

// runWithCredential runs the commands that take a credential or show what became of one.
func runWithCredential(t *testing.T, host *rig.Host, letters bool) {
	host.Env = append(host.Env, "RATEBUDGET_BUDGET=api0", "RATEBUDGET_KEY="+marker)
	commands := []string{"status", "list", "log", "check", "dead list", "gate", "record", "wait --max-wait 1s", "resume --force"}
	listed := host.Run("dead", "list").Stdout
	id := cmp.Or(gjson.Get(listed, "0.id").Str, gjson.Get(listed, "id").Str)
	if letters != (id != "") {
		t.Errorf("with dead_letters %v, the letters are %s", letters, listed)
	} else if letters {
		commands = append(commands, "dead show "+id, "dead replay "+id+" -H X-Api-Key:"+marker, "dead list")
	}
	for _, command := range commands {
		out := host.Run(strings.Fields(command)...)
		if out.Code == 64 {
			t.Errorf("%s: %+v", command, out)
		}
		wantNoMarker(t, command, out.Stdout+out.Stderr)
	}
}

// wantOwnWordsClean leaves out the upstream's echo, which goes back to the credential's owner.
func wantOwnWordsClean(t *testing.T, err error) {
	t.Helper()
	e, ok := errors.AsType[*rig.StatusError](err)
	if !ok {
		check(t, err)
		return
	}
	passedOn := e.Header.Get("Www-Authenticate") == marker
	if !passedOn {
		wantNoMarker(t, "an error", e.Body)
	}
	for name, values := range e.Header {
		if !passedOn || strings.HasPrefix(name, "Ratebudget-") {
			wantNoMarker(t, name, strings.Join(values, " "))
		}
	}
}

func TestStoreErrorsHaveNoPassword(t *testing.T) {
	t.Parallel()
	strict, gone := rig.StartACL(t, "worker", "another", "+@all").Addr, fmt.Sprintf("127.0.0.1:%d", redistest.FreePort(t))
	// A server without HELLO and AUTH quotes their arguments in its errors.
	quoting := redistest.Start(t, "--rename-command", "HELLO", "", "--rename-command", "AUTH", "").Addr
	for _, url := range []string{
		"redis://worker:%s@" + strict, "rediss://worker:%s@" + strict, "redis://:%s@" + gone, "redis://" + gone + "?password=%s", "redis://:%s@" + quoting,
		"redis+cluster://worker:%s@" + strict, "redis+sentinel://:%[1]s@" + gone + "/m?sentinel_password=%[1]s",
		"redis://:%s%%zz@" + gone, "redis://:%[1]s/%[1]s@" + gone, "redis://:%s@" + gone + "/x", "http://:%s@" + gone, "worker:%s@" + gone,
	} {
		t.Run(strings.NewReplacer(strict, "strict", gone, "gone", quoting, "quoting").Replace(url), func(t *testing.T) {
			t.Parallel()
			host := rig.NewHost(t, rig.Config(fmt.Sprintf(url, marker), rig.Budget{Name: "api", URL: "http://" + gone}))
			for _, command := range []string{"gate", "check", fmt.Sprint("serve --listen ", redistest.FreePort(t))} {
				out := host.Run(strings.Fields(command)...)
				if out.Code == 0 || out.Stderr == "" {
					t.Errorf("%s did not fail: %+v", command, out)
				}
				wantNoMarker(t, command, out.Stdout+out.Stderr)
			}
		})
	}
}
