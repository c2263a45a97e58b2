package law

import "time"

const (
	// probePrice is how many successes pay for one refusal, which holds the
	// refusals that probing causes to about one in as many.
	probePrice = 64
	// maxDebt keeps a bad start from delaying recovery for long.
	maxDebt = 2 * probePrice
	// longestRound is the most successes that a level needs. Refusals are back sooner than they are.
	longestRound = 64
	// provingRounds without a refusal show that a cut has worked.
	provingRounds = 4
	// maxSlips cuts in a row are more than the network's jitter explains.
	maxSlips = 3
	// steepFall of a level is further under it than that jitter reaches.
	steepFall = 0.7
	// slowProbe forgives the debt where calls are too slow to pay it.
	slowProbe = time.Minute
	// finestStep: once a raise by one has held, the next is by at least one part in so many.
	finestStep = 16
	// unbounded is where a limit with no configured ceiling is dropped.
	unbounded = 1 << 14
)

// A ceiling is a limit on concurrency. A refusal cuts it; a round of successes
// raises it by one, and by more while the raises keep holding.
type ceiling struct {
	limit     int // 0: none
	held      int // the last level to pass a whole round
	raises    int // since the last cut
	slips     int // cuts in a row, with no raise between
	after     uint64
	successes int // of requests sent after that seq
	debt      int
	accepted  int           // of those in flight at the cut, the ones not yet refused
	floor     int           // under which follow does not take it
	quiet     time.Duration // no raise before this

	peak int  // the level of the last refused probe, until there is a fall from it
	fell bool // there was a fall from the peak before
}

// probedBy reports whether s left at a level that has yet to hold.
func (c *ceiling) probedBy(s Stamp) bool { return c.raises > 0 && s.level > c.held }

// slipping reports that cut after cut has not stopped the refusals, as they would at a cap.
func (c *ceiling) slipping() bool { return c.slips >= maxSlips }

// falls reports a refusal far under the last refused probe.
func (c *ceiling) falls(s Stamp) bool {
	return !c.probedBy(s) && float64(s.level) <= steepFall*float64(c.peak)
}

// seesaws reports the second fall in a row. A cap does not move so, but a bucket does:
// it fills under a low limit, and lets the raises through until it is empty.
func (c *ceiling) seesaws(s Stamp) bool { return c.fell && c.falls(s) }

// cut lowers the limit under the level that o met. A timeout does not say how
// far off that was, and so halves it.
func (c *ceiling) cut(now time.Duration, o Outcome, least int, latest uint64, quiet time.Duration) {
	limit := o.level - 1
	if o.Kind == TimedOut {
		limit = o.level / 2
	}
	debt := min(c.debt+probePrice, maxDebt)
	if c.limit == 0 && o.Wait == 0 {
		debt = 0 // one refusal more will show whether there is a cap at all
	}
	peak, fell := c.peak, c.fell
	if c.probedBy(o.Stamp) {
		peak, fell = o.level, fell && peak == 0
	} else {
		if c.falls(o.Stamp) {
			peak, fell = 0, true
		}
		// It may not be a cap at all, so it is tried again soon however dear that is.
		c.held, quiet = 0, now
	}
	if o.Wait > 0 {
		debt = max(debt, provingRounds*o.level)
	}
	*c = ceiling{
		slips: c.slips + 1,
		limit: max(lower(limit, c.limit), c.held, least), held: c.held,
		after: latest, debt: debt, quiet: quiet, accepted: o.InFlight, floor: least, peak: peak, fell: fell,
	}
}

// follow takes in one more refusal from the episode of the last cut. When they
// have all come back, the rest of what was in flight is what the host accepted.
func (c *ceiling) follow() {
	if c.limit > 0 && c.raises == 0 {
		c.accepted--
		c.limit = max(min(c.limit, c.accepted), c.held, c.floor)
	}
}

// shut takes in that a whole crowd of the given size was refused. That shows
// no cap, and so the episode only halves the concurrency.
func (c *ceiling) shut(crowd int) {
	if c.limit > 0 && c.raises == 0 {
		c.floor = max(c.floor, crowd/2)
		c.limit = max(c.limit, c.floor)
	}
}

// succeeded counts a success. The limit ends once most, if that is not 0, has held.
func (c *ceiling) succeeded(now time.Duration, s Stamp, latest uint64, most int) {
	if c.limit == 0 || s.seq <= c.after {
		return
	}
	c.successes++
	c.debt = max(0, c.debt-1)
	if c.successes >= min(c.limit, longestRound) && now >= c.quiet && (c.debt == 0 || now >= c.quiet+slowProbe) {
		c.raise(latest)
	}
	if most = lower(most, unbounded); c.held >= most {
		*c = ceiling{}
	}
	c.limit = min(c.limit, most)
}

func (c *ceiling) raise(latest uint64) {
	c.held, c.after, c.successes, c.slips = c.limit, latest, 0, 0
	if c.raises == 0 {
		c.limit++
	} else {
		c.limit += max(1, c.limit/finestStep) << (c.raises - 1)
	}
	c.raises++
}
