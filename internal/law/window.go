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

	// A window is reviewed after so many of its lengths. It fails if it has had more
	// refusals than both a few for each and a small share.
	reviewAfter, fewRefusals, smallShare = 2, 3, 0.01
)

// A window is a limit of so many requests, and then a wait for the window to end.
// That wait loses nothing, so there is no call to go any slower. The count is spent at
// the same pace each time, which suits a window that slides too, and then one request
// goes to fetch the wait. If it is accepted instead, the steps quicken and soon end.
type window struct {
	length    time.Duration // 0: none has been found
	perSecond float64       // 0: unpaced
	failed    bool          // and none is looked for again
	total     sample        // since the last review

	count, sent int
	most        int // the highest count seen
	step        time.Duration
	next        time.Duration // when the next request may leave
}

// newWindow returns the window that two runs have shown. It keeps the pace of the
// slower, unless that lost time: a wait is rounded up, and may eat into the next window.
func newWindow(slower, faster sample) window {
	w := window{length: slower.length + slower.wait, perSecond: slower.offered}
	if slower.low() < alike*faster.low() {
		w.perSecond = 0
	}
	return w
}

// refused takes in the run that o ended, in which so many have not yet been refused.
// It returns s, or if the window has failed, all that it has seen since its last review.
func (w *window) refused(now time.Duration, o Outcome, s sample, accepted int) sample {
	w.total = w.total.then(s)
	if lengths := float64(w.total.length+w.total.wait) / float64(w.length); lengths >= reviewAfter {
		total := w.total
		w.total = sample{}
		if total.sent-total.accepted > max(fewRefusals*lengths, smallShare*total.sent) {
			*w = window{failed: true}
			return total
		}
	}
	w.most = max(w.most, accepted)
	w.count, w.sent, w.next, w.step = accepted, 0, 0, edgeSteps*(now-o.At)
	return s
}

// follow takes in one more refusal from the run before.
func (w *window) follow() {
	w.count = max(0, w.count-1)
	if w.total.sent > 0 {
		w.total.sent++
	}
}

// left counts a request, and reports whether the limit now seems to have gone.
func (w *window) left(now time.Duration) (gone bool) {
	w.sent++
	if past := w.sent - w.count; past > 0 && past < lastStep && w.count >= smallestWindow {
		w.next = now + w.step/time.Duration(past)
	}
	return w.length > 0 && w.sent > w.most+lastStep
}

func sameCount(a, b float64) bool { return b >= smallestWindow && math.Abs(a-b) <= (1-alike)*b }
