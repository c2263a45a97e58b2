package law

import (
	"testing"
	"time"
)

func TestARateIsBelievedForAsLongAsItHasEarned(t *testing.T) {
	unpaced := sample{sent: 101, accepted: 100, length: sec, wait: 9 * sec, offered: 100} // 10 a second in all
	for name, c := range map[string]struct {
		accepted, episodes, perSecond float64
		since, age, want              time.Duration
	}{
		"at first, for its stake":              {0, 0, 50, 0, 100 * sec, 14 * sec},
		"for less if it is much slower":        {0, 0, 12.5, 0, 100 * sec, 8 * sec},
		"for the unpaced run's length or more": {0, 0, 50, 0, sec, sec},
		"also for the time that it has saved":  {300, 2, 50, 20 * sec, 100 * sec, 34 * sec},
		"for its stake though it has lost":     {100, 2, 50, 20 * sec, 100 * sec, 14 * sec},
		"for any, once it halves the episodes": {600, 2, 50, 60 * sec, 100 * sec, Never},
	} {
		var g ledger
		g.open(start, unpaced)
		g.accepted, g.episodes = c.accepted, c.episodes
		g.open(start+c.since, ran(5, sec, sec)) // a later cut
		if got := g.affords(start+c.since, c.age, c.perSecond); got != c.want && got.Round(ms) != c.want {
			t.Errorf("%s: %v, want %v", name, got, c.want)
		}
	}
}

func TestARunThatGotNothingThroughOpensNoLedger(t *testing.T) {
	var g ledger
	if g.open(start, ran(0, sec, sec)); g.affords(start, sec, 1) != Never {
		t.Error("it holds the rate to a run that measured nothing")
	}
}

func TestALimitThatIsLiftedAsItIsLearnedCostsLittle(t *testing.T) {
	for name, limit := range map[string]func() server{
		"a bucket":         func() server { return bucketOf(50, 200, Throttled, 10*sec) },
		"a fixed window":   func() server { return fixedWindowOf(400, 10*sec) },
		"a sliding window": func() server { return slidingWindowOf(400, 10*sec) },
	} {
		l, s := newLoop(Options{}, Given{Workers: 32}, 200*ms), limit()
		for l.PerSecond(l.now) == 0 && l.now < start+time.Minute {
			l.run(s, 100*ms)
		}
		l.run(healthy, l.held-l.now)
		age := l.now - start
		goodput, _ := l.run(healthy, time.Minute)
		if lost := (1 - goodput/160) * 60; age >= time.Minute || lost > 0.15*age.Seconds() {
			t.Errorf("%s: %.1f s were lost to a rate that was learned in %v", name, lost, age)
		}
	}
}
