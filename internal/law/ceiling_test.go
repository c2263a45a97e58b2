package law

import (
	"slices"
	"testing"
	"time"
)

// A capped is a ceiling that numbers its own requests.
type capped struct {
	ceiling
	seq uint64
}

// cappedAt returns a ceiling that a refusal has just cut to limit.
func cappedAt(limit int) *capped {
	c := new(capped)
	c.refuse(Throttled, limit+1, start)
	return c
}

func (c *capped) refuse(kind Kind, level int, quiet time.Duration) {
	c.seq++
	c.cut(start, Outcome{Stamp: Stamp{c.seq, start, level}, Kind: kind, InFlight: level - 1}, 1, c.seq, quiet)
}

// untilRaised returns how many successes it takes to move the limit, or 0 if 5,000 do not.
func (c *capped) untilRaised(now time.Duration, most int) int {
	for n, was := 1, c.limit; n <= 5000; n++ {
		c.seq++
		if c.succeeded(now, Stamp{c.seq, now, was}, c.seq, most); c.limit != was {
			return n
		}
	}
	return 0
}

func TestACutGoesUnderTheLevelThatWasRefused(t *testing.T) {
	for name, c := range map[string]struct {
		was, level, least, want int
		kind                    Kind
	}{
		"by one for a throttle": {0, 20, 1, 19, Throttled},
		"by half for a timeout": {0, 20, 1, 10, TimedOut},
		"and never up":          {5, 20, 1, 5, Throttled},
		"but not under Min":     {0, 20, 12, 12, TimedOut},
	} {
		l := ceiling{limit: c.was}
		if l.cut(start, Outcome{Stamp: Stamp{1, start, c.level}, Kind: c.kind}, c.least, 1, start); l.limit != c.want {
			t.Errorf("%s: the limit is %d, want %d", name, l.limit, c.want)
		}
	}
}

func TestACutFollowsItsEpisodeDownToWhatWasAccepted(t *testing.T) {
	for refusals, want := range map[int]int{53: 10, 70: 1} {
		c := cappedAt(63)
		for range refusals {
			c.follow()
		}
		if c.limit != want {
			t.Errorf("after %d more refusals the limit is %d, want %d", refusals, c.limit, want)
		}
	}
}

func TestAnEpisodeThatRefusedEverythingOnlyHalves(t *testing.T) {
	c := cappedAt(63)
	for range 63 {
		c.follow()
	}
	c.shut(64)
	if c.follow(); c.limit != 32 {
		t.Errorf("the limit is %d, want 32", c.limit)
	}
}

func TestRaisesQuickenWhileTheyHoldAndEndWhenTheConfiguredCapHas(t *testing.T) {
	c := cappedAt(10)
	var limits, prices []int
	for range 8 {
		prices = append(prices, c.untilRaised(start, 64))
		limits = append(limits, c.limit)
	}
	if want := []int{11, 12, 14, 18, 26, 42, 64, 0}; !slices.Equal(limits, want) {
		t.Errorf("the limit went %v, want %v", limits, want)
	}
	if want := []int{10, 11, 12, 14, 18, 26, 42, 64}; !slices.Equal(prices, want) {
		t.Errorf("the raises took %v successes, want %v", prices, want)
	}
}

func TestAHighLimitNeedsOnlyPartOfARound(t *testing.T) {
	if got := cappedAt(1000).untilRaised(start, 0); got != longestRound {
		t.Errorf("a raise took %d successes", got)
	}
}

func TestARefusedProbeFallsBackToWhatHeldAndWaitsItsTurn(t *testing.T) {
	c := cappedAt(10)
	c.untilRaised(start, 0)
	c.refuse(TimedOut, 11, start+time.Minute)
	if c.follow(); c.limit != 10 {
		t.Errorf("the limit is %d, want the 10 that held", c.limit)
	}
	if early, late := c.untilRaised(start+59*sec, 0), c.untilRaised(start+time.Minute, 0); early != 0 || late != 1 {
		t.Errorf("a raise took %d successes while it should be quiet and %d afterwards", early, late)
	}
}

func TestARefusalAtALevelThatHeldIsCutAndSoonTriedAgain(t *testing.T) {
	c := cappedAt(10)
	c.untilRaised(start, 0)
	c.refuse(Throttled, 6, start+time.Hour)
	limit := c.limit
	if price := c.untilRaised(start, 0); limit != 5 || price != probePrice {
		t.Errorf("cut to %d and raised after %d successes", limit, price)
	}
}

func TestOnlyTwoSteepFallsInARowAreASeesaw(t *testing.T) {
	for name, c := range map[string]struct {
		falls []int // the level refused after each probe is; 0: none
		want  bool
	}{
		"two":              {[]int{5, 5}, true},
		"one":              {[]int{5}, false},
		"two that are far": {[]int{5, 0, 5}, false},
		"two slight ones":  {[]int{9, 9}, false},
	} {
		limit, got := cappedAt(10), false
		for _, level := range c.falls {
			limit.held, limit.limit, limit.raises = 10, 11, 1
			if limit.refuse(Throttled, 11, start); level > 0 {
				got = limit.seesaws(Stamp{level: level})
				limit.refuse(Throttled, level, start)
			}
		}
		if got != c.want {
			t.Errorf("%s: seesaws is %t", name, got)
		}
	}
}

func TestABadStartDoesNotDelayTheFirstRaiseForLong(t *testing.T) {
	for after, want := range map[time.Duration]int{0: 2 * probePrice, time.Minute: 4} {
		c := cappedAt(4)
		for range 50 {
			c.refuse(Throttled, 5, start)
		}
		if got := c.untilRaised(start+after, 0); got != want {
			t.Errorf("%v later a raise takes %d successes, want %d", after, got, want)
		}
	}
}

func TestSuccessesFromBeforeACutEarnNoRaise(t *testing.T) {
	c := cappedAt(4)
	for range 500 {
		c.succeeded(start, Stamp{c.seq, start, 4}, c.seq, 0)
	}
	if c.limit != 4 {
		t.Errorf("the limit is %d", c.limit)
	}
}
