package dialect

import "time"

// A header's name does not give its unit, but a number's size does: no one
// asks for a wait of 31 years, and no reset lies before 2001.
const (
	minEpochSeconds = 1e9
	minEpochMillis  = 1e12
	maxEpochMillis  = 1e15 // keeps time.Unix in range, and is long past MaxDuration
)

// A clock turns the times in one response into durations. It prefers the
// response's Date to the local time, so that skew between the two cancels.
type clock struct {
	date   string
	now    func() time.Time
	origin time.Time
	set    bool // origin is; most responses never need it
}

func (c *clock) until(t time.Time) time.Duration {
	if !c.set {
		if c.origin, c.set = parseDate(c.date); !c.set {
			c.origin, c.set = c.now(), true
		}
	}
	return min(max(t.Sub(c.origin), 0), MaxDuration)
}

// parse reads a time in any form: seconds from now, an epoch, a duration with
// units (which it reports) or a date. Anything else is Unknown.
func (c *clock) parse(s string) (d time.Duration, units bool) {
	if n, rest, ok := cutDecimal(s); ok && (rest == "" || rest[0] == ';') {
		switch {
		case n.whole >= minEpochMillis:
			return c.until(time.UnixMilli(min(n.whole, maxEpochMillis))), false
		case n.whole >= minEpochSeconds:
			return c.until(time.Unix(n.whole, n.nanos)), false
		}
		return n.times(time.Second), false
	}
	if d := parseDuration(s); d != Unknown {
		return d, true
	}
	if t, ok := parseDate(s); ok {
		return c.until(t), false
	}
	return Unknown, false
}

// latest parses each item and returns the latest.
func (c *clock) latest(items list) (d time.Duration, units bool) {
	d = Unknown
	for item, ok := items.next(); ok; item, ok = items.next() {
		if t, u := c.parse(item); t > d {
			d, units = t, u
		}
	}
	return d, units
}
