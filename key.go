package polite

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
	"strings"
)

// ByHeader returns a Config.Key that makes one "host" of each value of the
// named request header, such as a credential or a tenant.
func ByHeader(name string) func(*http.Request) string {
	name = http.CanonicalHeaderKey(name)
	return func(req *http.Request) string { return req.Header.Get(name) }
}

// key returns what counts as req's host, and whether Config.Key chose it.
func (c *Config) key(req *http.Request) (key string, custom bool) {
	if c.Key != nil {
		if key := c.Key(req); key != "" {
			return key, true
		}
	}
	key = strings.ToLower(req.URL.Host)
	if req.URL.Scheme == "https" {
		return strings.TrimSuffix(key, ":443"), false
	}
	return strings.TrimSuffix(key, ":80"), false
}

// checkKey refuses a key, called field, that no request could have.
func (c *Config) checkKey(field, key string) error {
	if key == "" || c.Key == nil && strings.ContainsAny(key, "/*@ ") {
		return fmt.Errorf(`polite: %s can match no request; use a bare host, such as "api.example.com" or "localhost:8080"`, field)
	}
	return nil
}

// spellings returns the keys that one written by a user stands for.
func (c *Config) spellings(key string) []string {
	if c.Key != nil {
		return []string{key}
	}
	key = strings.ToLower(key)
	if bare := strings.TrimSuffix(strings.TrimSuffix(key, ":443"), ":80"); bare != key {
		return []string{key, bare}
	}
	return []string{key}
}

// hashKey returns so many bytes of a key's hash, in hex.
func hashKey(key string, bytes int) string {
	sum := sha256.Sum256([]byte(key))
	return hex.EncodeToString(sum[:bytes])
}
