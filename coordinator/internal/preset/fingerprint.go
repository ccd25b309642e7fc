package preset

import (
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"strings"
)

// Fingerprint identifies the credential that r carries, in whichever form, or
// is empty when it carries none.
func Fingerprint(r *http.Request) string {
	return FingerprintOf(Credential(r))
}

// FingerprintOf returns a short hash of a bare credential, or "" for "".
func FingerprintOf(credential string) string {
	credential = strings.TrimSpace(credential)
	if credential == "" {
		return ""
	}
	sum := sha256.Sum256([]byte(credential))
	return hex.EncodeToString(sum[:6])
}

// Credential returns the bare credential that r carries, or "".
func Credential(r *http.Request) string {
	for _, name := range [...]string{"X-Api-Key", "Api-Key", "X-Goog-Api-Key"} {
		if key := r.Header.Get(name); key != "" {
			return key
		}
	}
	if user, password, ok := r.BasicAuth(); ok {
		// Some APIs take the key as the user name, with a placeholder for a password.
		if len(password) <= 1 || password == "x-oauth-basic" {
			return user
		}
		return password
	}
	// A list of parameters is a signature, which differs in every request.
	if auth := strings.TrimSpace(r.Header.Get("Authorization")); auth != "" && !strings.Contains(auth, ",") {
		return auth[strings.LastIndexByte(auth, ' ')+1:]
	}
	if strings.Contains(r.URL.RawQuery, "key=") {
		return r.URL.Query().Get("key")
	}
	return ""
}
