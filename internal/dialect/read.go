package dialect

import (
	"net/http"
	"time"
)

// Read returns what a response's status and headers say. It calls now only to
// measure an absolute time in a response with no readable Date. It does not
// change h, which may be nil.
func Read(status int, h http.Header, now func() time.Time) Reading {
	return Append(nil, status, h, now)
}

// Append is like Read, but the Reading's Quotas are appended to quotas. Given
// room for MaxQuotas, it allocates nothing for an ordinary response.
func Append(quotas []Quota, status int, h http.Header, now func() time.Time) Reading {
	r := Reading{Throttled: status == http.StatusTooManyRequests, Wait: Unknown, Quotas: quotas}
	if len(h) == 0 {
		return r
	}
	var s sheet
	if !s.fill(h) {
		return r
	}
	c := clock{date: s.text(date), now: now}

	// A cache replays the counts of some earlier moment, and perhaps of someone else.
	if cached := parseCount(s.text(age)) > 0; !cached {
		r.Quotas = s.appendQuotas(quotas, &c)
		r.Scope = s.scope()
	}
	var spent bool
	r.Wait, spent = spentUntil(r.Quotas[len(quotas):])
	if status < 300 {
		return r // here Retry-After is advice on polling
	}

	r.Throttled = r.Throttled || status >= 400 && s.flagsThrottle() || status == http.StatusForbidden && spent
	mayThrottle := status == http.StatusForbidden || status == http.StatusServiceUnavailable
	redirect := status < 400 && status != http.StatusNotModified
	if r.Throttled || mayThrottle || redirect {
		if wait := s.hint(&c); wait != Unknown {
			r.Throttled, r.Wait, r.Named = !redirect, wait, true
		}
	}
	if r.Throttled && r.Wait == Unknown {
		r.Wait = s.loneReset(&c)
	}
	return r
}

// spentUntil reports whether any quota is spent, and the latest reset of those that are.
func spentUntil(quotas []Quota) (wait time.Duration, spent bool) {
	wait = Unknown
	for i := range quotas {
		if q := &quotas[i]; q.Remaining == 0 {
			wait, spent = max(wait, q.Reset), true
		}
	}
	return wait, spent
}

// hint returns the wait that the server asks for outright, or Unknown.
func (s *sheet) hint(c *clock) time.Duration {
	wait := time.Duration(Unknown)
	for _, f := range milliHints {
		items := s.list(f)
		for item, ok := items.next(); ok; item, ok = items.next() {
			wait = max(wait, parseAmount(item, time.Millisecond))
		}
		if wait != Unknown {
			return wait
		}
	}
	wait, _ = c.latest(s.list(retryAfter))
	return wait
}

// flagsThrottle reports a header that marks a throttle whatever the error status.
func (s *sheet) flagsThrottle() bool {
	return s.has(envoyLimited) && s.text(envoyLimited) != "false" || isAWSThrottle(s.text(awsErrorType))
}

func (s *sheet) scope() string {
	for _, f := range scopes {
		if name := s.text(f); name != "" {
			return shorten(name)
		}
	}
	return ""
}
