package law

import "math"

const (
	// history is how many successes a refusal is compared with.
	history = 96
	// rareLevel: a refusal at a level that so few successes reached met a cap.
	// A probe is given more room, since over a network a few slip past any cap.
	rareLevel, rareProbe = 0.03, 0.1
	// A cap is taken as shown when refusals rank this high among successes on average,
	// and dropped when they rank this low. Under a rate they rank anywhere.
	capShown, capDoubted = 0.22, 0.55
	// rankWeight averages over the last few refusals.
	rankWeight = 0.25
	// Over some dozens of refusals, chance is five standard errors short of this.
	capCertain, steadyWeight = 0.32, 1.0 / 32
	// coarse is the level under which one slot is too large a step to stand in for a rate.
	coarse = 8
)

// blame tells a cap on concurrency from a limit on rate, by how many requests
// were in flight when each left. A cap refuses only at the top of that range.
// In doubt it blames the rate, which is the cheaper mistake.
type blame struct {
	levels [history]uint16
	n      int
	since  int     // n when the rate was last cut
	from   int     // n from which refusals are ranked
	lean   float64 // how far above the middle refusals have ranked
	steady float64 // the same, over many more
	capped bool

	highest int // the level of any success
}

func (b *blame) succeeded(level int) {
	b.levels[b.n%history] = uint16(min(level, math.MaxUint16))
	b.n++
	b.highest = max(b.highest, level)
}

// shares returns the shares of the last n successes that left above level, and at it.
func (b *blame) shares(level, n int) (above, equal float64) {
	n = min(n, b.n, history)
	for i := b.n - n; i < b.n; i++ {
		if l := int(b.levels[i%history]); l > level {
			above += 1 / float64(n)
		} else if l == level {
			equal += 1 / float64(n)
		}
	}
	return above, equal
}

// refused ranks a refusal among the successes. Those from before the rate was
// cut left at higher levels, so as few of them are used as will do.
func (b *blame) refused(level int) {
	if b.n < max(b.from, fairSample/2) {
		return
	}
	above, equal := b.shares(level, max(b.n-b.since, fairSample/2))
	lean := 0.5 - (above + equal/2)
	b.lean += rankWeight * (lean - b.lean)
	b.steady += steadyWeight * (lean - b.steady)
	mean := 0.5 - b.lean // 0 is the top
	b.capped = mean < capShown || b.certain() || b.capped && level >= coarse && mean < capDoubted
}

// certain reports that refusals follow the level beyond doubt, and so are not noise.
func (b *blame) certain() bool { return 0.5-b.steady < capCertain }

func (b *blame) rateCut() { b.since = b.n }

// lifted starts afresh once the limits are dropped. Until the history has caught up with
// the higher level, every refusal would rank at the top, and pass for a cap's.
func (b *blame) lifted() {
	b.from = b.n + history
	b.acquit()
}

// acquit forgets how refusals have ranked.
func (b *blame) acquit() { b.lean, b.steady, b.capped = 0, 0, false }

// reached returns the share of the successes that left at level, or above.
func (b *blame) reached(level int) float64 {
	above, equal := b.shares(level, history)
	return above + equal
}

// concurrency reports whether a refusal at level is better put down to a cap.
func (b *blame) concurrency(level int, probe bool) bool {
	share := b.reached(level)
	return b.capped || share < rareLevel || probe && share < rareProbe
}
