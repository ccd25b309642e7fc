package config

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ratebudget/ratebudget/bucket"
	"github.com/ratebudget/ratebudget/coordinator"
	"github.com/ratebudget/ratebudget/lua/redistest"
)

func TestRedisURLsAreDescribedWithoutTheirCredentials(t *testing.T) {
	for url, want := range map[string]struct{ shown, data, sentinels string }{
		"h:7000":                        {"redis://h:7000/0", ":", ":"},
		":7000":                         {"redis://localhost:7000/0", ":", ":"},
		"REDIS://p@h/":                  {"redis://h:6379/0", ":p", ":"},
		"valkeys://u:p%2F@+@[::1]/3":    {"rediss://[::1]:6379/3", "u:p/@+", ":"},
		"redis://h?password=p&db=2":     {"redis://h:6379/2", ":p", ":"},
		"/run/r.sock":                   {"unix:///run/r.sock?db=0", ":", ":"},
		"unix://u:p@/run/r.sock?db=1":   {"unix:///run/r.sock?db=1", "u:p", ":"},
		"rediss+cluster://u:p@a, b:1/0": {"rediss+cluster://a:6379,b:1", "u:p", ":"},
		"redis://a:1?addr=b:2":          {"redis+cluster://a:1,b:2", ":", ":"},

		"redis+sentinel://u:p@a,b:1/m/2?sentinel_password=s":   {"redis+sentinel://a:26379,b:1/m/2", "u:p", ":s"},
		"redis://:s@a:1/2?master_name=m&addr=b:2&password=p":   {"redis+sentinel://a:1,b:2/m/2", ":p", ":s"},
		"redis+sentinel://:p@a?master_name=m&read_timeout=2s&": {"redis+sentinel://a:26379/m/0", ":p", ":"},
	} {
		r, err := parseRedis(url)
		if err != nil {
			t.Fatalf("%s: %v", url, err)
		}
		o := r.options
		if r.String() != want.shown || o.Username+":"+o.Password != want.data || o.SentinelUsername+":"+o.SentinelPassword != want.sentinels {
			t.Errorf("%s: got %s with %+v", url, r, o)
		}
	}
}

func TestAWrongRedisURLIsExplainedAndNeverQuoted(t *testing.T) {
	isolate(t)
	for url, want := range map[string]string{
		"$://h":                          "start the URL",
		"redis://$/x@h":                  "in a password",
		"redis://$#x@h":                  "in a password",
		"redis://u:$?x@h":                "in a password",
		"redis://:$%zz@h":                "in a password",
		"redis://u:$":                    "HOST:PORT",
		"redis://":                       "HOST:PORT",
		"h:6379,password=$":              "HOST:PORT",
		"redis://h/$":                    "database number",
		"redis://h?password=a&$":         "unknown parameter",
		"redis://h?db=$":                 "parameter db",
		"redis://:$@a,b":                 "several hosts",
		"redis+sentinel://:$@a":          "name the master",
		"redis+cluster://:$@a/1":         "only database 0",
		"redis://h?sentinel_password=$":  "redis+sentinel://",
		"redis://:$@h?tls_ca=ca.pem":     "need rediss://",
		"rediss://:$@h?tls_cert=one.pem": "together",
		"unix://$":                       "whole path",
	} {
		_, err := Load(Options{Redis: strings.ReplaceAll(url, "$", secret)})
		wantInvalid(t, url, err, want)
	}
}

func connect(t *testing.T, url string) redis.UniversalClient {
	t.Helper()
	rdb, err := mustLoad(t, Options{Redis: url}).Connect()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = rdb.Close() })
	return rdb
}

func wantWrite(t *testing.T, url string) {
	t.Helper()
	if err := connect(t, url).Set(t.Context(), "k", "v", 0).Err(); err != nil {
		t.Errorf("%s: %v", url, err)
	}
}

func TestConnectingTakesOneRoundTripAsAnACLUser(t *testing.T) {
	isolate(t)
	server := redistest.Start(t, "--user", "u", "on", ">p/w", "~*", "+@all")
	rdb := connect(t, "redis://u:p%2Fw@"+server.Addr)
	stats := rdb.Info(t.Context(), "commandstats", "errorstats").Val()
	if !strings.Contains(stats, "cmdstat_hello:calls=1,") || strings.Contains(stats, "cmdstat_client") || strings.Contains(stats, "errorstat_") {
		t.Errorf("the handshake was more than HELLO:\n%s", stats)
	}
	if user, err := rdb.Do(t.Context(), "ACL", "WHOAMI").Text(); user != "u" {
		t.Errorf("connected as %q, %v", user, err)
	}
}

func TestConnectsOverASocket(t *testing.T) {
	isolate(t)
	dir, err := os.MkdirTemp("", "r") //nolint:usetesting // a socket's path must be short
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	redistest.Start(t, "--unixsocket", filepath.Join(dir, "s"))
	wantWrite(t, "unix://"+filepath.Join(dir, "s"))
}

// selfSigned writes a certificate for 127.0.0.1 that is its own authority.
func selfSigned(t *testing.T, dir string) (certFile, keyFile string) {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: true, BasicConstraintsValid: true}
	template.Subject.CommonName = "test"
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		t.Fatal(err)
	}
	der, _ := x509.MarshalPKCS8PrivateKey(key)
	return write(t, filepath.Join(dir, "cert.pem"), string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}))),
		write(t, filepath.Join(dir, "key.pem"), string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})))
}

func TestConnectsWithMutualTLSAndChecksTheServer(t *testing.T) {
	cert, key := selfSigned(t, isolate(t))
	port := strconv.Itoa(redistest.FreePort(t))
	redistest.Start(t, "--tls-port", port, "--tls-cert-file", cert, "--tls-key-file", key, "--tls-ca-cert-file", cert)
	url := fmt.Sprintf("rediss://127.0.0.1:%s?tls_cert=%s&tls_key=%s", port, cert, key)
	wantWrite(t, url+"&tls_ca="+cert)
	for _, untrusted := range []string{url, url + "&tls_server_name=other&tls_ca=" + cert} {
		if err := connect(t, untrusted).Ping(t.Context()).Err(); err == nil || !strings.Contains(err.Error(), "certificate") {
			t.Errorf("%s: got %v", untrusted, err)
		}
	}
}

func TestConnectsThroughSentinel(t *testing.T) {
	dir := isolate(t)
	master, port := redistest.Start(t, "--requirepass", "p"), redistest.FreePort(t)
	conf := write(t, filepath.Join(dir, "sentinel.conf"), fmt.Sprintf(
		"bind 127.0.0.1\nport %d\nrequirepass s\nsentinel monitor m 127.0.0.1 %d 1\nsentinel auth-pass m p\n", port, master.Port))
	redistest.Spawn(t, exec.CommandContext(t.Context(), redistest.Need(t, "redis-server"), conf, "--sentinel")).AwaitOutput("+monitor")
	wantWrite(t, fmt.Sprintf("redis+sentinel://:p@127.0.0.1:%d/m/1?sentinel_password=s", port))
	wantWrite(t, fmt.Sprintf("redis://:s@127.0.0.1:%d?master_name=m&password=p", port))
}

func TestOneClusterEndpointGivesAClusterClient(t *testing.T) {
	isolate(t)
	node := redistest.Start(t, "--cluster-enabled", "yes", "--cluster-port", strconv.Itoa(redistest.FreePort(t)))
	if err := connect(t, node.URL).ClusterAddSlotsRange(t.Context(), 0, 16383).Err(); err != nil {
		t.Fatal(err)
	}
	rdb, ok := connect(t, "redis+cluster://"+node.Addr).(*redis.ClusterClient)
	if !ok {
		t.Fatal("not a cluster client")
	}
	if master, err := rdb.MasterForKey(t.Context(), "k"); err != nil || master.Options().Addr != node.Addr {
		t.Errorf("got %v, %v", master, err)
	}
}

func TestOpenGivesACoordinatorOnTheEmbeddedStore(t *testing.T) {
	isolate(t)
	c := mustLoad(t, Options{})
	coord, closeAll, err := c.Open()
	if err != nil {
		t.Fatal(err)
	}
	if _, err := coord.Declare(t.Context(), coordinator.Spec{Name: "a", Limits: bucket.MustParse("5/s")}); err != nil {
		t.Error(err)
	}
	if err := closeAll(); err != nil {
		t.Error(err)
	}
	if files, err := os.ReadDir(c.State); len(files) == 0 {
		t.Errorf("nothing in %s: %v", c.State, err)
	}
}
