package polite

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/http"
	"strings"
	"time"

	"github.com/hashicorp/go-retryablehttp"
)

// ErrPoolUnknown is returned by CheckPool when no *http.Transport is in sight.
var ErrPoolUnknown = errors.New("polite: no *http.Transport in sight, so its pool cannot be checked")

// maxUnwraps ends the search for an *http.Transport among wrappers that form a loop.
const maxUnwraps = 16

// CheckPool reports whether rt's connection pool can keep so many workers busy on
// one host over HTTP/1.1, and if not, which field to set to what. Nil means
// http.DefaultTransport. It looks through a Transport, a retryablehttp.RoundTripper,
// and any wrapper with a method Unwrap or WrappedRoundTripper that returns the next.
func CheckPool(rt http.RoundTripper, workers int) error { return checkPool(rt, workers, workers) }

func checkPool(rt http.RoundTripper, perHost, total int) error {
	pool := findPool(rt)
	if pool == nil {
		return ErrPoolUnknown
	}
	var faults []string
	small := func(field string, is, want int, harm string) {
		if is != 0 && is < want {
			faults = append(faults, fmt.Sprintf("%s is %d, so %s: set it to %d", field, is, harm, want))
		}
	}
	small("MaxConnsPerHost", max(pool.MaxConnsPerHost, 0), perHost, "requests queue for a connection and then leave in bursts")
	if pool.DisableKeepAlives {
		faults = append(faults, "DisableKeepAlives is set, so every request dials: set it to false")
	} else {
		const redial = "connections are closed and dialled again"
		small("MaxIdleConnsPerHost", cmp.Or(pool.MaxIdleConnsPerHost, http.DefaultMaxIdleConnsPerHost), perHost, redial)
		small("MaxIdleConns", pool.MaxIdleConns, total, redial)
	}
	if pool.HTTP2 != nil && pool.HTTP2.StrictMaxConcurrentRequests {
		faults = append(faults, "HTTP2.StrictMaxConcurrentRequests can stall requests beyond the server's stream limit: set it to false")
	}
	if faults == nil {
		return nil
	}
	return fmt.Errorf("polite: the connection pool does not fit %d workers over HTTP/1.1: %s", total, strings.Join(faults, "; "))
}

func findPool(rt http.RoundTripper) *http.Transport {
	for range maxUnwraps {
		switch v := rt.(type) {
		case *http.Transport:
			return v
		case nil:
			rt = http.DefaultTransport
		case *Transport:
			rt = v.chain
		case *chain:
			rt = v.base
		case attached:
			rt = v.RoundTripper
		case *defaultBase:
			if rt = replacement(); rt == nil {
				return v.own
			}
		case *retryablehttp.RoundTripper:
			if v.Client == nil || v.Client.HTTPClient == nil {
				return nil
			}
			rt = v.Client.HTTPClient.Transport
		case interface{ Unwrap() http.RoundTripper }:
			rt = v.Unwrap()
		case interface{ WrappedRoundTripper() http.RoundTripper }:
			rt = v.WrappedRoundTripper()
		default:
			return nil
		}
	}
	return nil
}

// poolNeeds returns the most requests that may be in flight to one host, and in all.
func (t *Transport) poolNeeds() (perHost, total int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	total = t.shared.Workers
	needs := func(l *Limits) int { return cmp.Or(t.hostWorkers(l), total, defaultHostWorkers) }
	perHost = needs(t.hosts.perHost)
	for _, l := range t.hosts.exceptions {
		perHost = max(perHost, needs(l))
	}
	total = cmp.Or(total, perHost)
	return min(perHost, total), total
}

// checkPool logs a mismatch between base and t's limits, or if strict returns it.
func (t *Transport) checkPool(base http.RoundTripper, strict bool) error {
	perHost, total := t.poolNeeds()
	err := checkPool(base, perHost, total)
	switch {
	case err == nil || errors.Is(err, ErrPoolUnknown):
		return nil
	case strict:
		return err
	}
	t.logger().Warn(err.Error())
	return nil
}

// WorkersFor returns the workers needed to reach r when 95% of calls take no
// longer than p95: Little's law, with 20% headroom. It is at least 1.
func WorkersFor(r Rate, p95 time.Duration) int {
	const headroom, rounding = 1.2, 1e-9
	workers := math.Ceil(r.perSecond()*p95.Seconds()*headroom - rounding)
	return int(min(max(workers, 1), math.MaxInt32))
}
