package law

import (
	"math"
	"time"
)

const (
	// smallestWindow is the least count that can be told from a small bucket's.
	smallestWindow = 20
	// edgeSteps times the round trip of a refusal is how long the first step past the edge waits.
	edgeSteps = 2
	// lastStep past the edge, the count no longer holds anything back.
	lastStep = 32
	// A window is doubted when so many runs get less than this share of its goodput through.
	windowRuns, windowFallen = 4, 0.6
)

// A window is a limit of so many requests, and then a wait for the window to end.
// That wait loses nothing, so there is no call to pace: the count is spent freely,
// and then one request goes to fetch the wait. If it is accepted instead, the steps
// quicken and soon end.
type window struct {
	perSecond float64 // its goodput when it was found; 0: none
	total     sample  // of the latest runs
	runs      int

	count int
	sent  int
	step  time.Duration
	next  time.Duration // when the next request may leave
}

// refused takes in the run that o ended, and reports whether it is still a window.
// One that slides refuses at odd counts, so only a fall in goodput disproves it.
func (w *window) refused(now time.Duration, o Outcome, s sample, accepted int) bool {
	w.total.accepted += s.accepted
	w.total.length += s.length + s.wait
	if w.runs++; w.runs == windowRuns {
		if w.total.low() < windowFallen*w.perSecond {
			return false
		}
		w.runs, w.total = 0, sample{}
	}
	w.count, w.sent, w.next, w.step = accepted, 0, 0, edgeSteps*(now-o.At)
	return true
}

// follow takes in one more refusal from the window before.
func (w *window) follow() { w.count = max(0, w.count-1) }

func (w *window) left(now time.Duration) {
	w.sent++
	if past := w.sent - w.count; past > 0 && past < lastStep && w.count >= smallestWindow {
		w.next = now + w.step/time.Duration(past)
	}
}

func sameCount(a, b float64) bool { return b >= smallestWindow && math.Abs(a-b) <= (1-alike)*b }
