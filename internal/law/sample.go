package law

import "time"

// alike is the ratio within which two measurements are taken to be the same.
const alike = 0.95

// A sample is what one run shows of the host's rate.
type sample struct {
	sent, accepted float64
	length, wait   time.Duration // of the run, and imposed at its end
	offered        float64       // the pace at its end, a second
	echoed         bool          // it is a run and its echo
	lasted         bool          // the last cut stopped the refusals for a good part of its horizon
}

// high is the most that the goodput could have been. A bucket may have been about to
// hold one more request, and a wait is rounded up to a second.
func (s sample) high() float64 {
	s.accepted, s.wait = s.accepted+1, max(0, s.wait-time.Second)
	return s.low()
}

// low is the goodput: what got through, a second. The limit is no lower.
func (s sample) low() float64 {
	return s.accepted / max(s.length+s.wait, time.Millisecond).Seconds()
}

// then returns s and the run after it as one.
func (s sample) then(next sample) sample {
	next.sent += s.sent
	next.accepted += s.accepted
	next.length += s.length + s.wait
	next.offered, next.lasted = max(next.offered, s.offered), false
	return next
}

// echoes reports whether s is the tail of an episode that the run before it began,
// as when a sliding window is still full of that run. Alone it would read far too low.
// There is only one such tail: a second shows that the limit has dropped.
func (s sample) echoes(before sample) bool {
	const fraction = 0.25
	return s.wait > 0 && s.wait <= time.Second && !before.lasted && !before.echoed && s.accepted < fraction*before.accepted
}

// below reports whether s surely got less through than other.
func (s sample) below(other sample) bool {
	// Two waits are rounded alike, so only the counts are in doubt.
	s.accepted, other.accepted = s.accepted+1, other.accepted-1
	return s.low() < alike*other.low()
}

// A match is how a run compares with a faster one before it.
type match uint8

const (
	differs    match = iota
	sameRate         // as much got through a second, so that is the limit
	sameWindow       // as many got through before a wait, so the wait is only for a window to end
)

func (s sample) match(faster sample) match {
	switch {
	case s.accepted == 0 || faster.accepted == 0 || s.offered >= alike*faster.offered:
		return differs
	case s.wait > 0 && sameCount(s.accepted, faster.accepted) && s.length+s.wait < faster.length+faster.wait+2*time.Second:
		return sameWindow
	case !s.below(faster) && !faster.below(s):
		return sameRate
	}
	return differs
}
