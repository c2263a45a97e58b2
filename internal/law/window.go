package law

import (
	"math"
	"time"
)

const (
	// smallestWindow is the least count that is taken for a window's.
	// From largeWindow, the count alone tells it from a small bucket's.
	smallestWindow, largeWindow = 5, 20
	// edgeSteps times the round trip of a refusal is how long the first step past the edge waits.
	edgeSteps = 2
	// lastStep past the edge, the count no longer holds anything back.
	lastStep = 32
	// overrun stretches the spending of a count, which is not known exactly.
	overrun = 1.02

	// A window is reviewed after so many of its lengths. Its refusals are too many
	// if they are more than both a few for each and a small share.
	reviewAfter, fewRefusals, smallShare = 2, 3, 0.01
	// shortfall of the goodput that showed a window is more than its rounding loses.
	shortfall = 0.75
	// provenAfter so many lengths, the ledger can afford a rate that is kept for two.
	provenAfter = 2 / stake
)

// A window is a limit of so many requests, and then a wait for the window to end.
// That wait loses nothing, so there is no call to go any slower. The count is spent at
// the same pace each time, which suits a window that slides too, and then one request
// goes to fetch the wait. If it is accepted instead, the steps quicken and soon end.
type window struct {
	length    time.Duration // 0: none has been found
	perSecond float64       // 0: unpaced
	goodput   float64       // the lower of the two runs that showed it
	failed    bool          // and none is looked for again

	reviewed float64 // lengths
	total    sample  // since the last review
	episodes float64 // likewise

	count, most int // of the last window, and the highest seen
	early, sent int // in this one: accepted before a refusal that came early, and all that count
	step        time.Duration
	next        time.Duration // when the next request may leave
}

// newWindow returns the window that two runs have shown.
// It keeps about the pace of the slower, unless that lost time. A wait is rounded up to a
// second, so the count is spent in just over a whole number of them, and with one to spare.
func newWindow(slower, faster sample) window {
	w := window{length: slower.length + slower.wait, goodput: min(slower.low(), faster.low())}
	if slower.below(faster) {
		return w
	}
	w.perSecond = slower.began
	if spare := math.Floor(w.length.Seconds()) - 1; spare >= 1 {
		seconds := min(max(1, math.Floor(slower.accepted/slower.began)), spare)
		w.perSecond = slower.accepted / (overrun*seconds + slower.trip.Seconds()/2)
	}
	return w
}

// refused takes in a run, in which so many have not yet been refused.
// It returns s, or if the window has failed, all that it has seen since its last review.
func (w *window) refused(s sample, accepted int) sample {
	if total, failed := w.review(s); failed {
		*w = window{failed: true}
		return total
	}
	w.early += accepted
	if s.wait > time.Second || float64(w.early) >= alike*float64(w.count) { // or else it slides, and has more to give
		w.count, w.most, w.early, w.next, w.step = w.early, max(w.most, w.early), 0, 0, edgeSteps*s.trip
	}
	w.sent = w.early
	return s
}

// review reports whether a rate would do better. Finding one costs time, so a
// new window is given up only if its count comes in many pieces, or less gets through.
func (w *window) review(s sample) (total sample, failed bool) {
	w.total = w.total.then(s)
	w.episodes++
	total, episodes := w.total, w.episodes
	lengths := float64(total.length+total.wait) / float64(w.length)
	if lengths < reviewAfter {
		return total, false
	}
	w.reviewed, w.total, w.episodes = w.reviewed+lengths, sample{}, 0
	tooMany := total.sent-total.accepted > max(fewRefusals*lengths, smallShare*total.sent)
	return total, tooMany && (w.reviewed > provenAfter || episodes > fewRefusals*lengths || total.low() < shortfall*w.goodput)
}

// follow takes in one more refusal from the run before.
func (w *window) follow() {
	if w.early > 0 {
		w.early, w.sent = w.early-1, w.sent-1
	} else {
		w.count = max(0, w.count-1)
	}
	if w.total.sent > 0 {
		w.total.sent++
	}
}

// left counts a request, and reports whether the limit now seems to have gone.
func (w *window) left(now time.Duration) (gone bool) {
	w.sent++
	if past := w.sent - w.count; past > 0 && past < lastStep && w.count >= largeWindow {
		w.next = now + w.step/time.Duration(past)
	}
	return w.length > 0 && w.sent > w.most+min(w.most/2, lastStep)
}
