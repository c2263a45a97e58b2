package law

import (
	"math"
	"time"
)

// alike is the ratio within which two measurements are taken to be the same.
const alike = 0.95

// A sample is what one run shows of the host's rate, or a few runs that are joined.
type sample struct {
	sent, accepted float64
	length, wait   time.Duration // of the run, and imposed at its end
	paused         time.Duration // of its length, in the waits between joined runs
	trip           time.Duration // the round trip of the refusal that ended it
	began, offered float64       // the pace at its start and at its end, a second
	soared         bool          // nothing was refused until the rate had passed its horizon
	echoed         bool          // it is a run and its echo
	thin           int           // its runs, if none of them got more than one request through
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

// blind reports that too little got through to tell a slow host from one that is shut.
func (s sample) blind() bool { return s.accepted == 0 || s.thin > 1 && s.accepted <= 1 }

// then returns s and the run after it as one.
func (s sample) then(next sample) sample {
	next.sent += s.sent
	next.accepted += s.accepted
	next.length += s.length + s.wait
	next.paused += s.paused + s.wait
	next.offered = max(next.offered, s.offered)
	return next
}

// after returns s, joined to the run before it where alone it would mislead.
func (s sample) after(before sample) sample {
	joined := before.then(s)
	switch thin := s.accepted <= 1; {
	case thin && before.thin > 0: // such runs show a rate only together
		joined.thin, joined.offered = before.thin+1, s.offered
		return joined
	case s.echoes(before):
		joined.echoed = true
		return joined
	case thin:
		s.thin = 1
	}
	return s
}

// echoes reports whether s is the tail of an episode that the run before it began,
// as when a sliding window is still full of that run. Alone it would read far too low.
// There is only one such tail: a second shows that the limit has dropped.
func (s sample) echoes(before sample) bool {
	const fraction = 0.25
	return s.wait > 0 && s.wait <= time.Second && !before.echoed && s.accepted < fraction*before.accepted
}

// below reports whether s surely got less through than other.
func (s sample) below(other sample) bool {
	// Two waits are rounded alike, so only the counts are in doubt.
	s.accepted, other.accepted = s.accepted+1, other.accepted-1
	return s.low() < alike*other.low()
}

// sameRate reports that s got as much through a second as a faster run, so that is the limit.
func (s sample) sameRate(faster sample) bool {
	return s.accepted > 0 && faster.accepted > 0 && s.offered < alike*faster.offered && !s.below(faster) && !faster.below(s)
}

// sameWindow reports that s got as many through before its wait as a faster run, and was
// back no later, so the wait is only for a window to end. A few requests could be a
// bucket's, so then the wait must also have shrunk by more than its rounding.
func (s sample) sameWindow(faster sample) bool {
	const rounding = 2 * time.Second
	slower := s.began < alike*faster.offered && alike*s.length.Seconds() > (faster.length-faster.paused).Seconds()
	if !slower || s.wait == 0 || s.paused > 0 || s.length+s.wait >= faster.length+faster.wait+rounding {
		return false
	}
	apart := math.Abs(s.accepted - faster.accepted)
	return faster.accepted >= largeWindow && apart <= (1-alike)*faster.accepted ||
		s.accepted >= smallestWindow && apart <= 1 && s.wait+rounding <= faster.paused+faster.wait
}
