package dialect

import (
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

const sec = time.Second

// noon is 1773144000 in epoch seconds.
func noon() time.Time { return time.Date(2026, 3, 10, 12, 0, 0, 0, time.UTC) }

// headers builds a Header from "Name: value" lines, and keeps each name's case.
func headers(lines ...string) http.Header {
	h := http.Header{}
	for _, line := range lines {
		name, value, _ := strings.Cut(line, ": ")
		h[name] = append(h[name], value)
	}
	return h
}

// An outcome is the part of a Reading that decides a retry.
type outcome struct {
	throttled, final, named bool
	wait                    time.Duration
}

func outcomeOf(r Reading) outcome { return outcome{r.Throttled, r.Final, r.Named, r.Wait} }

var (
	plain     = outcome{wait: Unknown}
	throttled = outcome{throttled: true, wait: Unknown}
	final     = outcome{throttled: true, final: true, wait: Unknown}
)

func named(wait time.Duration) outcome    { return outcome{throttled: true, named: true, wait: wait} }
func inferred(wait time.Duration) outcome { return outcome{throttled: true, wait: wait} }

func TestWait(t *testing.T) {
	for _, c := range []struct {
		name   string
		status int
		h      http.Header
		want   outcome
	}{
		{"nil headers", 429, nil, throttled},
		{"no name and no lines", 429, http.Header{"": {"1"}, "Retry-After": {}}, throttled},
		{"asctime", 429, headers("Retry-After: Tue Mar 10 12:00:09 2026"), named(9 * sec)},
		{"numeric zone", 429, headers("Retry-After: Tue, 10 Mar 2026 13:00:09 +0100"), named(9 * sec)},
		{"unknown zone", 429, headers("Retry-After: Tue, 10 Mar 2026 13:00:09 XYZ"), throttled},
		{"30 February", 429, headers("Retry-After: Tue, 30 Feb 2027 12:00:00 GMT"), throttled},
		{"date and seconds joined", 429, headers("Retry-After: 5, Tue, 10 Mar 2026 12:00:09 GMT"), named(9 * sec)},
		{"two spellings", 429, headers("Retry-After: 5", "retry-after: 7"), named(7 * sec)},
		{"Date in UTC", 429, headers("Retry-After: 1773144070", "Date: Tue, 10 Mar 2026 12:01:00 UTC"), named(10 * sec)},
		{"days", 429, headers("Retry-After: 1d2h"), named(26 * time.Hour)},
		{"order of hints", 429, headers("X-Amz-Retry-After: 900", "x-ms-retry-after-ms: 20.5"), named(20500 * time.Microsecond)},
		{"lone reset", 429, headers("X-RateLimit-Reset: 1773144030"), inferred(30 * sec)},
		{"lone reset, draft -07", 429, headers("RateLimit: limit=10, reset=4"), inferred(4 * sec)},
		{"lone reset on a permission error", 403, headers("X-RateLimit-Reset: 30"), plain},
		{"spent quota on an outage", 503, headers("RateLimit: a;r=0;t=3"), outcome{wait: 3 * sec}},
		{"hint on a 500", 500, headers("Retry-After: 5"), plain},
		{"hint on a redirect", 302, headers("Retry-After: 5"), outcome{named: true, wait: 5 * sec}},
		{"hint on a 304", 304, headers("Retry-After: 5"), plain},
		{"Envoy with another status", 503, headers("x-envoy-ratelimited: true"), throttled},
		{"AWS code with a URL", 400, headers("X-Amzn-ErrorType: Throttling:http://example.com/#x", "X-Amz-Retry-After: 2000"), named(2 * sec)},
		{"another AWS code", 400, headers("X-Amzn-ErrorType: ValidationException"), plain},
	} {
		if got := outcomeOf(Read(c.status, c.h, noon)); got != c.want {
			t.Errorf("%s: got %+v, want %+v", c.name, got, c.want)
		}
	}
}

func TestQuotas(t *testing.T) {
	for _, c := range []struct {
		name string
		h    http.Header
		want Quota
	}{
		{"OpenAI refills", headers("x-ratelimit-remaining-tokens: 5", "x-ratelimit-reset-tokens: 2m59.56s"),
			Quota{"x-ratelimit-tokens", Tokens, Unknown, 5, 179560 * time.Millisecond, true}},
		{"Azure does not", headers("x-ratelimit-remaining-tokens: 5", "x-ratelimit-reset-tokens: 55"),
			Quota{"x-ratelimit-tokens", Tokens, Unknown, 5, 55 * sec, false}},
		{"Anthropic refills", headers("anthropic-ratelimit-requests-remaining: 5", "anthropic-ratelimit-requests-reset: 2026-03-10T14:00:01.5+02:00"),
			Quota{"anthropic-ratelimit-requests", Requests, Unknown, 5, 1500 * time.Millisecond, true}},
		{"Discord's delta comes first", headers("X-RateLimit-Remaining: 1", "X-RateLimit-Reset: 1773144099", "X-RateLimit-Reset-After: 2.5"),
			Quota{"x-ratelimit", Requests, Unknown, 1, 2500 * time.Millisecond, false}},
		{"GitLab's date comes second", headers("RateLimit-Remaining: 1", "RateLimit-Reset: soon", "RateLimit-ResetTime: Tue, 10 Mar 2026 12:00:26 GMT"),
			Quota{"ratelimit", Requests, Unknown, 1, 26 * sec, false}},
		{"draft -07", headers("RateLimit: limit=100, remaining=5, reset=30", "RateLimit-Policy: 100;w=60"),
			Quota{"ratelimit", Requests, 100, 5, 30 * sec, false}},
		{"draft -07 beside -06", headers("RateLimit: limit=9, remaining=5, reset=3", "RateLimit-Remaining: 5"),
			Quota{"ratelimit", Requests, 9, 5, 3 * sec, false}},
		{"policies over lines", headers(`RateLimit: "c";r=1, b;r=2`, `RateLimit-Policy: "c";q=4;qu="concurrent-requests"`, `RateLimit-Policy: "b";q=7;qu="requests"`),
			Quota{"b", Requests, 7, 2, Unknown, false}},
		{"one name twice", headers(`RateLimit: "a";r=4;t=1;pk=:YQ==:, "a";r=2;t=9;pk=:Yg==:`),
			Quota{"a", Requests, Unknown, 2, 9 * sec, false}},
		{"escaped quote", headers(`RateLimit: "a\",b";r=4`),
			Quota{`a\",b`, Requests, Unknown, 4, Unknown, false}},
		{"Atlassian", headers(`Beta-RateLimit: "app";r=0;t=600`, `Beta-RateLimit-Policy: "app";q=65000;w=3600`),
			Quota{"app", Requests, 65000, 0, 600 * sec, false}},
		{"Shopify overdrawn", headers("X-Shopify-Shop-Api-Call-Limit: 41/40"),
			Quota{"x-shopify-shop-api-call-limit", Requests, 40, 0, Unknown, false}},
		{"fresh from a cache", headers("X-App-Limit-24hour-Remaining: 3", "Age: 0"),
			Quota{"x-app-limit-24hour", Requests, Unknown, 3, Unknown, false}},
	} {
		if got := Read(200, c.h, noon).Quotas; !slices.Equal(got, []Quota{c.want}) {
			t.Errorf("%s: got %+v, want %+v", c.name, got, c.want)
		}
	}
}

func TestScope(t *testing.T) {
	for line, want := range map[string]string{
		"x-ratelimit-resource: search":   "search",
		"X-RateLimit-Bucket: abcd1234":   "abcd1234",
		"RateLimit-Name: throttle_api":   "throttle_api",
		"x-rate-limit-limit: 300":        "300",
		"x-ratelimit-limit: 300":         "",
		"x-user-limit-24hour-limit: 300": "",
	} {
		if got := Read(200, headers(line), noon).Scope; got != want {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
}

func TestNowIsALastResort(t *testing.T) {
	for _, c := range []struct {
		h    http.Header
		want int
	}{
		{headers("Retry-After: 5", "RateLimit: a;r=1;t=5"), 0},
		{headers("Retry-After: 1773144030", "Date: Tue, 10 Mar 2026 12:00:00 GMT"), 0},
		{headers("Retry-After: 1773144030", "Retry-After: 1773144031", "Date: yesterday"), 1},
	} {
		calls := 0
		Read(429, c.h, func() time.Time { calls++; return noon() })
		if calls != c.want {
			t.Errorf("%v: %d calls, want %d", c.h, calls, c.want)
		}
	}
}

func TestAppendLeavesEarlierQuotasAlone(t *testing.T) {
	earlier := Quota{Name: "a", Reset: time.Hour}
	r := Append([]Quota{earlier}, 403, headers("RateLimit: a;r=1"), noon)
	want := []Quota{earlier, {Name: "a", Limit: Unknown, Remaining: 1, Reset: Unknown}}
	if outcomeOf(r) != plain || !slices.Equal(r.Quotas, want) {
		t.Errorf("got %+v", r)
	}
}

func TestReadDoesNotWriteToHeaders(t *testing.T) {
	// Spare capacity, as net/http's shared backing array has, invites an append.
	a, b := []string{"9", "a"}, []string{"1", "b"}
	h := http.Header{"Retry-After": a[:1], "retry-after": b[:1]}
	before := h.Clone()
	Read(429, h, noon)
	if !reflect.DeepEqual(h, before) || a[1] != "a" || b[1] != "b" {
		t.Errorf("headers became %v, over %q and %q", h, a, b)
	}
}
