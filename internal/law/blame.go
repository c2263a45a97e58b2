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
	capShown, capDoubted = 0.2, 0.55
	// rankWeight averages over the last few episodes.
	rankWeight = 0.3
	// coarse is the level under which one slot is too large a step to stand in for a rate.
	coarse = 8
)

// blame tells a cap on concurrency from a limit on rate, by how many requests
// were in flight when each left. A cap refuses only at the top of that range.
// In doubt it blames the rate, which is the cheaper mistake.
type blame struct {
	levels [history]uint16
	n      int
	lean   float64 // how far above the middle refusals have ranked
	capped bool
}

func (b *blame) succeeded(level int) {
	b.levels[b.n%history] = uint16(min(level, math.MaxUint16))
	b.n++
}

// concurrency reports whether a refusal at level is better put down to a cap.
func (b *blame) concurrency(level int, probe bool) bool {
	var above, equal float64
	known := b.levels[:min(b.n, history)]
	for _, l := range known {
		if int(l) > level {
			above++
		} else if int(l) == level {
			equal++
		}
	}
	n := float64(max(len(known), 1))
	rank := (above + equal/2) / n // 0 is the top
	if len(known) >= fairSample {
		b.lean += rankWeight * (0.5 - rank - b.lean)
	}
	mean := 0.5 - b.lean
	b.capped = mean < capShown || b.capped && level >= coarse && mean < capDoubted
	reached := (above + equal) / n
	return b.capped || reached < rareLevel || probe && reached < rareProbe
}
