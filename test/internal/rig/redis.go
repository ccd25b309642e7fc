package rig

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ratebudget/ratebudget/lua/redistest"
)

// Client connects to a server until the test ends.
func Client(tb testing.TB, server *redistest.Server) *redis.Client {
	tb.Helper()
	options, err := redis.ParseURL(server.URL)
	check(tb, err)
	rdb := redis.NewClient(options)
	tb.Cleanup(func() { rdb.Close() })
	return rdb
}

// Stats is what Redis says that it has done and holds.
type Stats struct {
	ScriptCalls int
	ScriptTime  time.Duration
	CPU         time.Duration
	Memory      int // bytes
}

// ReadStats asks a server for its totals.
func ReadStats(tb testing.TB, rdb *redis.Client) Stats {
	tb.Helper()
	info := rdb.InfoMap(tb.Context(), "commandstats", "cpu", "memory")
	check(tb, info.Err())
	number := func(section, name string) float64 {
		n, err := strconv.ParseFloat(info.Item(section, name), 64)
		check(tb, err)
		return n
	}
	stats := Stats{
		CPU:    time.Duration((number("CPU", "used_cpu_sys") + number("CPU", "used_cpu_user")) * float64(time.Second)),
		Memory: int(number("Memory", "used_memory")),
	}
	for _, command := range []string{"eval", "evalsha", "eval_ro", "evalsha_ro"} {
		if line := info.Item("Commandstats", "cmdstat_"+command); line != "" {
			var calls, micros int
			_, err := fmt.Sscanf(line, "calls=%d,usec=%d", &calls, &micros)
			check(tb, err)
			stats.ScriptCalls += calls
			stats.ScriptTime += time.Duration(micros) * time.Microsecond
		}
	}
	return stats
}

// Since is the change from an earlier reading.
func (s Stats) Since(earlier Stats) Stats {
	return Stats{
		ScriptCalls: s.ScriptCalls - earlier.ScriptCalls,
		ScriptTime:  s.ScriptTime - earlier.ScriptTime,
		CPU:         s.CPU - earlier.CPU,
		Memory:      s.Memory - earlier.Memory,
	}
}

// StartACL starts a Redis whose only user has those rules, such as "~*", "&*",
// "+@all", "-@admin". The server's URL carries the name and password.
func StartACL(tb testing.TB, user, password string, rules ...string) *redistest.Server {
	tb.Helper()
	server := redistest.Start(tb, append([]string{"--user", "default", "off", "--user", user, "on", ">" + password}, rules...)...)
	server.URL = "redis://" + url.UserPassword(user, password).String() + "@" + server.Addr + "/0"
	return server
}

// TLS is a Redis that speaks TLS on a second port.
type TLS struct {
	*redistest.Server

	SecureURL string // rediss://127.0.0.1:PORT/0
	CAFile    string
}

// StartTLS starts a Redis with a certificate of its own.
func StartTLS(tb testing.TB) *TLS {
	tb.Helper()
	cert, key := Certificate(tb)
	port := strconv.Itoa(redistest.FreePort(tb))
	server := redistest.Start(tb, "--tls-port", port, "--tls-cert-file", cert, "--tls-key-file", key, "--tls-auth-clients", "no")
	return &TLS{Server: server, SecureURL: "rediss://127.0.0.1:" + port + "/0", CAFile: cert}
}

// Certificate writes a self-signed certificate for 127.0.0.1, and its key.
func Certificate(tb testing.TB) (certFile, keyFile string) {
	tb.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(tb, err)
	template := &x509.Certificate{
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore:   time.Now().Add(-time.Hour),
		NotAfter:    time.Now().Add(24 * time.Hour),
	}
	template.Subject.CommonName = "ratebudget test"
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	check(tb, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	check(tb, err)

	dir := tb.TempDir()
	certFile, keyFile = filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")
	check(tb, os.WriteFile(certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}), 0o600))
	check(tb, os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}), 0o600))
	return certFile, keyFile
}
